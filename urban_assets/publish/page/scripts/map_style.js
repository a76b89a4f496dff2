// The drawing rules of every map, from the bottom up. MapLibre and the SVG renderer both follow them.
// `source` is a layer's kind. `size` is a line's width, a circle's radius or a font's size: a number,
// or [zoom, size] stops. A rule with no `colour` or `size` uses the feature's `colour` or `width`.
// A rule with a `toggle` is drawn only while that checkbox is on.
const LAND_COLOUR = "#f7f6f2";
const STREET_STYLES = [
  { source: "path", minzoom: 14, size: [[14, 0.4], [17, 2.5]], labelZoom: 16 },
  { source: "local_street", minzoom: 10.8, size: [[11, 0.05], [13, 0.3], [15, 2.8], [17, 10]], labelZoom: 14 },
  { source: "main_street", minzoom: 9, size: [[9, 0.1], [12, 0.7], [15, 4.5], [17, 14]], labelZoom: 12.8 },
  { source: "major_street", size: [[8, 0.4], [12, 1.5], [15, 6], [17, 17]], labelZoom: 11.8 },
];
const DOT_RADII = [[10, 2.4], [13, 4], [16, 6]];

// Of two labels that collide, the later rule's is drawn.
function buildMapRules(basemap) {
  const hasSource = (source) => basemap.sources.has(source);
  const hasPlaceNames = hasSource("place_2") || hasSource("place_3");
  const casingRules = STREET_STYLES.map((style) => ({
    ...style,
    ...{ type: "line", colour: "#6b7580", opacity: 0.4 },
    size: style.size.map(([zoom, width]) => [zoom, width + Math.min(1.2, 0.2 + width)]),
  }));
  return [
    { source: "land_use", type: "fill", colour: "#e9e7e0", opacity: basemap.tiles ? 0 : 1 },
    { source: "land_use", type: "fill", toggle: "land_use", opacity: basemap.tiles ? 0.6 : 1 },
    { source: "fill", type: "fill", opacity: 0.76 },
    { source: "outside", type: "fill", colour: "#dfe5ea", opacity: hasSource("water") ? 0.45 : 0.7 },
    { source: "water", type: "fill", colour: "#c6dbe8" },
    { source: "zone", type: "line", toggle: "zone", colour: "#46525e", opacity: 0.4, size: [[9, 0.15], [12, 0.6], [15, 1.4]] },
    { source: "outside", type: "line", colour: "#46525e", opacity: 0.6, size: 0.8 },
    ...casingRules,
    ...STREET_STYLES.map((style) => ({ ...style, type: "line", colour: "#ffffff", opacity: 0.75 })),
    { source: "venue", type: "circle", toggle: "venue", minzoom: 15.5, colour: "#7a6a8f", size: [[15, 2], [17, 3.5]] },
    { source: "line", type: "line", opacity: 0.8 },
    { source: "dot", type: "circle", size: DOT_RADII },
    { source: "venue", type: "text", toggle: "venue", minzoom: 15.8, colour: "#5d4d73", size: 10.5, offset: 6 },
    { source: "zone_label", type: "text", toggle: "zone", minzoom: hasPlaceNames ? 13.5 : 10, colour: "#46525e", size: 10.5, spacing: 12 },
    ...STREET_STYLES.map(({ source, labelZoom }) => ({ source, type: "text", minzoom: labelZoom, colour: "#3d4853", size: 11, isAlongLine: true })),
    { source: "place_3", type: "text", minzoom: 9.5, colour: "#2c3844", size: [[11, 10.5], [14, 13]], weight: 600, spacing: 10 },
    { source: "dot", type: "text", minzoom: 13.5, size: 11, offset: 8 },
    { source: "place_2", type: "text", colour: "#2c3844", size: [[10, 11.5], [14, 14.5]], weight: 600, spacing: 8 },
    { source: "place_1", type: "text", maxzoom: 13, colour: INK, size: 14.5, weight: 700, spacing: 6 },
    { source: "marker", type: "text", colour: INK, size: 12, weight: 700, offset: 15, spacing: 2 },
    { source: "marker", type: "circle", size: 11 },
    { source: "marker", type: "text", field: "label", colour: "#ffffff", size: 12, weight: 700, spacing: 4, isInsideDisc: true },
  ];
}

function interpolateSize(size, zoom) {
  if (!Array.isArray(size)) return size;
  const upperIndex = size.findIndex(([stopZoom]) => stopZoom > zoom);
  if (upperIndex <= 0) return size.at(upperIndex)[1];
  const [[lowZoom, lowSize], [highZoom, highSize]] = size.slice(upperIndex - 1);
  return lowSize + ((highSize - lowSize) * (zoom - lowZoom)) / (highZoom - lowZoom);
}

function convertRuleToMapLibre(rule) {
  const colour = rule.colour ?? ["get", "colour"];
  const size = Array.isArray(rule.size) ? ["interpolate", ["linear"], ["zoom"], ...rule.size.flat()] : (rule.size ?? ["coalesce", ["get", "width"], 2]);
  const opacity = rule.opacity ?? 1;
  const layer = { source: rule.source, type: rule.type, minzoom: rule.minzoom ?? 0, maxzoom: rule.maxzoom ?? 24, layout: {} };
  if (rule.type === "fill") return { ...layer, paint: { "fill-color": colour, "fill-layer-opacity": opacity, "fill-antialias": false } };
  if (rule.type === "line") {
    const paint = { "line-color": colour, "line-width": size, "line-layer-opacity": opacity };
    return { ...layer, paint, layout: { "line-join": "round", "line-cap": rule.colour ? "butt" : "round" } };
  }
  if (rule.type === "circle") {
    return { ...layer, paint: { "circle-color": colour, "circle-radius": size, "circle-stroke-color": "#fff", "circle-stroke-width": 1.2 } };
  }
  // With no `glyphs` in the style, MapLibre uses local fonts, and reads the weight from the first name.
  const weightName = { 600: "Semibold", 700: "Bold" }[rule.weight] ?? "Regular";
  const layout = {
    ...{ "text-field": ["get", rule.field ?? "name"], "text-font": [weightName, ...FONT_FAMILIES], "text-size": size },
    ...{ "text-padding": rule.spacing ?? 2, "text-max-width": rule.offset ? 10 : 8 },
    ...(rule.isAlongLine && { "symbol-placement": "line", "symbol-spacing": 320, "text-max-angle": 30 }),
    ...(rule.offset && { "text-variable-anchor": ["left", "right", "top", "bottom", "top-left", "top-right", "bottom-left", "bottom-right"], "text-radial-offset": (rule.offset + 3) / rule.size, "text-justify": "auto" }),
  };
  const halo = rule.isInsideDisc ? {} : { "text-halo-color": "rgba(255,255,255,0.9)", "text-halo-width": 1.4 };
  return { ...layer, type: "symbol", layout, paint: { "text-color": colour, ...halo } };
}
