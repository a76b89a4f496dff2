// The map component. A map on screen is a live MapLibre map. Off screen it is an SVG, since browsers
// allow few WebGL contexts.
const MAX_LIVE_MAPS = 3;
const ACTIVATION_DELAY_MS = 200;
const VIEW_SOURCES = ["fill", "line", "dot", "marker"];
const liveMaps = new Set();
let basemapPromise, mapLibrePromise;

function groupFeatures(layers) {
  const groups = Map.groupBy(layers.map(decodeLayer), ({ kind }) => kind);
  const isDrawn = ({ properties }) => !("className" in properties) || properties.colour;
  return new Map([...groups].map(([kind, members]) => [kind, members.flatMap(({ features }) => features).filter(isDrawn)]));
}

async function loadBasemap() {
  const spec = await readEmbeddedJson(document.getElementById("basemap"));
  const basemap = { ...spec, sources: groupFeatures(spec.layers) };
  return { ...basemap, rules: buildMapRules(basemap) };
}

// Returns MapLibre's Map class, or null with no WebGL. Plotly bundles it but does not export it.
async function loadMapLibre() {
  const context = document.createElement("canvas").getContext("webgl2");
  if (!context) return null;
  const [plot, style] = [document.createElement("div"), { version: 8, sources: {}, layers: [] }];
  await Plotly.newPlot(plot, [{ type: "scattermap" }], { width: 10, height: 10, margin: { l: 0, r: 0, t: 0, b: 0 }, map: { style } });
  const MapLibreMap = plot._fullLayout.map._subplot.map.constructor;
  Plotly.purge(plot);
  return MapLibreMap;
}

function describeFeature({ name, title, value, className }) {
  const text = value === undefined ? className : formatNumber(value);
  return [name, text ? _("{name}: {value}", { name: title, value: text }) : title].filter(Boolean).join("\n");
}

class UrbanMap {
  /** Called with the properties of the topmost feature of the view that is clicked. */
  onselect = null;
  toggles = { land_use: true, zone: true, venue: true };
  #sources = new Map();
  #movedCamera = null;
  #liveMap = null;
  #isOnScreen = false;
  #isRedrawPending = false;

  constructor(element, basemap) {
    Object.assign(this, { element, basemap, bounds: basemap.bounds });
    element.classList.add("urban-map");
    const classNames = ["map-live", "map-static", "map-furniture", "map-buttons", "map-tooltip"];
    [this.liveLayer, this.staticLayer, this.furniture, this.buttons, this.tooltip] = classNames.map((className) => appendElement(element, "div", { className }));
    this.staticLayer.ariaHidden = true;
    const actions = [["+", _("Zoom in"), () => this.zoomBy(1)], ["−", _("Zoom out"), () => this.zoomBy(-1)], ["↺", _("Reset the map"), () => this.fitBounds(this.bounds)]];
    for (const [textContent, title, onclick] of actions) appendElement(this.buttons, "button", { type: "button", textContent, title, ariaLabel: title, onclick });
    new ResizeObserver(() => this.#moveCamera(this.#movedCamera)).observe(element);
    new IntersectionObserver((entries) => {
      this.#isOnScreen = entries.at(-1).isIntersecting;
      setTimeout(() => (this.#isOnScreen ? this.#activate() : this.#deactivate()), ACTIVATION_DELAY_MS);
    }).observe(element);
  }

  /** Replaces the view's layers. Each has a `kind` of VIEW_SOURCES, and GeoJSON `features`. */
  showLayers(layers) {
    this.#sources = groupFeatures(layers);
    this.#updateLiveMap();
    this.#scheduleRedraw();
  }

  /** Moves to [west, south, east, north], which is also where the reset button returns. */
  fitBounds(bounds) {
    this.bounds = bounds;
    this.#moveCamera(null);
  }

  zoomBy(levels) {
    const { center, zoom } = this.getCamera();
    this.#moveCamera({ center, zoom: Math.max(2, Math.min(18, zoom + levels)) });
  }

  setToggle(name, isOn) {
    this.toggles[name] = isOn;
    this.#updateLiveMap();
    this.#scheduleRedraw();
  }

  /** Returns the camera for a map of the given size, which shows at least what the screen does. */
  getCamera(width = this.element.clientWidth, height = this.element.clientHeight) {
    if (!this.#movedCamera) return fitCamera(this.bounds, width, height);
    const { center, zoom, size } = this.#movedCamera;
    return { center, zoom: zoom + Math.log2(Math.min(width / size[0], height / size[1])) };
  }

  /** Returns an SVG of the current state, or of other `layers` and `bounds`. */
  drawSvg(width, height, layers, bounds) {
    const sources = new Map([...this.basemap.sources, ...(layers ? groupFeatures(layers) : this.#sources)]);
    const camera = bounds ? fitCamera(bounds, width, height) : this.getCamera(width, height);
    return drawMapSvg(this.basemap, this.basemap.rules.filter((rule) => this.#isShown(rule)), sources, camera, width, height);
  }

  #isShown(rule) {
    return !rule.toggle || this.toggles[rule.toggle];
  }

  #rememberCamera(camera) {
    this.#movedCamera = camera && { ...camera, size: [this.element.clientWidth, this.element.clientHeight] };
  }

  #moveCamera(camera) {
    if (!this.element.clientWidth) return;
    this.#rememberCamera(camera);
    this.#liveMap?.resize().jumpTo(this.getCamera());
    this.#scheduleRedraw();
  }

  #scheduleRedraw() {
    if (this.#isRedrawPending) return;
    this.#isRedrawPending = true;
    queueMicrotask(() => {
      this.#isRedrawPending = false;
      const size = [this.element.clientWidth, this.element.clientHeight];
      if (!size[0]) return;
      if (!this.element.dataset.live) {
        this.furniture.replaceChildren();
        return this.staticLayer.replaceChildren(this.drawSvg(...size));
      }
      this.staticLayer.replaceChildren();
      this.furniture.replaceChildren(createSvg(...size));
      drawFurniture(this.furniture.firstChild, this.getCamera(), this.basemap.credit, size);
    });
  }

  #buildStyle() {
    const { sources, rules, tiles } = this.basemap;
    const style = { version: 8, sources: {}, layers: [{ id: "land", type: "background", paint: { "background-color": LAND_COLOUR } }] };
    if (tiles) {
      style.sources.tiles = { type: "raster", tiles: [tiles], tileSize: 256, maxzoom: 19 };
      style.layers.push({ id: "tiles", type: "raster", source: "tiles" });
    }
    for (const name of [...sources.keys(), ...VIEW_SOURCES]) {
      style.sources[name] = { type: "geojson", tolerance: 0.2, data: { type: "FeatureCollection", features: sources.get(name) ?? [] } };
    }
    for (const [index, rule] of rules.entries()) {
      if (rule.source in style.sources) style.layers.push({ id: `${index}`, ...convertRuleToMapLibre(rule) });
    }
    return style;
  }

  #updateLiveMap() {
    const map = this.#liveMap;
    if (!map?.getSource(VIEW_SOURCES[0])) return;
    for (const name of VIEW_SOURCES) map.getSource(name).setData({ type: "FeatureCollection", features: this.#sources.get(name) ?? [] });
    for (const [index, rule] of this.basemap.rules.entries()) {
      if (rule.toggle && map.getLayer(`${index}`)) map.setLayoutProperty(`${index}`, "visibility", this.#isShown(rule) ? "visible" : "none");
    }
  }

  #findFeature({ point }) {
    const features = this.#liveMap.queryRenderedFeatures([[point.x - 2, point.y - 2], [point.x + 2, point.y + 2]]);
    return features.find(({ source }) => VIEW_SOURCES.includes(source))?.properties;
  }

  #showTooltip(event) {
    const [properties, { x, y }] = [this.#findFeature(event), event.point];
    const position = `${event.lngLat.lat.toFixed(4)}, ${wrapLongitude(event.lngLat.lng).toFixed(4)}`;
    const description = properties && describeFeature(properties);
    this.tooltip.textContent = description ? `${description}\n${position}` : "";
    const [isLeft, isTop] = [x < this.element.clientWidth / 2, y < this.element.clientHeight / 2];
    Object.assign(this.tooltip.style, { left: `${x}px`, top: `${y}px`, width: "max-content" });
    this.tooltip.style.translate = [isLeft, isTop].map((isStart) => (isStart ? "12px" : "calc(-100% - 12px)")).join(" ");
  }

  async #activate() {
    const MapLibreMap = await (mapLibrePromise ??= loadMapLibre());
    if (!MapLibreMap || this.#liveMap || !this.#isOnScreen || liveMaps.size >= MAX_LIVE_MAPS) return;
    liveMaps.add(this);
    const map = (this.#liveMap = new MapLibreMap({
      ...{ container: this.liveLayer, style: this.#buildStyle(), ...this.getCamera(), maxZoom: 18, fadeDuration: 0 },
      ...{ attributionControl: false, cooperativeGestures: true, dragRotate: false, touchPitch: false, trackResize: false, validateStyle: false },
      localIdeographFontFamily: FONT,
      locale: {
        "Map.Title": _("Map: {title}. Arrow keys pan, and plus and minus zoom.", { title: this.element.ariaLabel ?? "" }),
        "CooperativeGesturesHandler.WindowsHelpText": _("Hold Ctrl and scroll to zoom"),
        "CooperativeGesturesHandler.MacHelpText": _("Hold ⌘ and scroll to zoom"),
        "CooperativeGesturesHandler.MobileHelpText": _("Use two fingers to move the map"),
      },
    }));
    map.touchZoomRotate.disableRotation();
    map.keyboard.disableRotation();
    map.once("style.load", () => this.#updateLiveMap());
    // The SVG covers the canvas until every tile is drawn.
    map.once("idle", () => {
      this.element.dataset.live = "true";
      this.#scheduleRedraw();
    });
    map.on("move", ({ originalEvent }) => {
      if (originalEvent) this.#rememberCamera({ center: map.getCenter().toArray(), zoom: map.getZoom() });
      this.#scheduleRedraw();
    });
    map.on("mousemove", (event) => this.#showTooltip(event));
    map.on("mouseout", () => this.tooltip.replaceChildren());
    map.on("click", (event) => {
      this.#showTooltip(event);
      const properties = this.#findFeature(event);
      if (properties) this.onselect?.(properties);
    });
  }

  #deactivate() {
    if (!liveMaps.delete(this)) return;
    this.#liveMap.remove();
    this.#liveMap = null;
    delete this.element.dataset.live;
    this.#scheduleRedraw();
  }
}

async function createMap(element) {
  return (element.map = new UrbanMap(element, await (basemapPromise ??= loadBasemap())));
}
