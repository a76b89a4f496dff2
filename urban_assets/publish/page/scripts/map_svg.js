// Draws a map as SVG. It is synchronous and needs no WebGL, so it serves print, downloads, maps that
// are off screen, and browsers without WebGL. A camera is MapLibre's `center` and `zoom`.
const WORLD_SIZE = 512;
const FIT_PADDING = 30;
const MIN_SEGMENT_PIXELS = 0.6;

const toMercator = ([lon, lat]) => [lon / 360, -Math.asinh(Math.tan(lat * DEGREE)) / (2 * Math.PI)];
const fromMercator = ([x, y]) => [x * 360, Math.atan(Math.sinh(-2 * Math.PI * y)) / DEGREE];

function fitCamera([west, south, east, north], width, height) {
  const [[left, bottom], [right, top]] = [toMercator([west, south]), toMercator([east, north])];
  const scale = Math.min((width - 2 * FIT_PADDING) / (right - left), (height - 2 * FIT_PADDING) / (bottom - top));
  const center = fromMercator([(left + right) / 2, (top + bottom) / 2]);
  return { center: [unwrapLongitude(center[0]), center[1]], zoom: Math.min(17, Math.log2(Math.max(scale, WORLD_SIZE) / WORLD_SIZE)) };
}

// Returns a function from a feature to its lines in pixels. Off-screen lines and tiny segments are dropped.
function createProjector({ center, zoom }, width, height) {
  const [[centreX, centreY], scale] = [toMercator(center), WORLD_SIZE * 2 ** zoom];
  const getOutcode = ([x, y]) => (x < -20) | ((x > width + 20) << 1) | ((y < -20) << 2) | ((y > height + 20) << 3);
  const projectLine = (line) => {
    const points = [];
    for (const [index, [mercatorX, mercatorY]] of line.entries()) {
      const [x, y] = [(mercatorX - centreX) * scale + width / 2, (mercatorY - centreY) * scale + height / 2];
      const previous = points.at(-1);
      if (!previous || index === line.length - 1 || Math.abs(x - previous[0]) + Math.abs(y - previous[1]) >= MIN_SEGMENT_PIXELS) points.push([x, y]);
    }
    return points.reduce((outcode, point) => outcode & getOutcode(point), 15) ? [] : [points];
  };
  const cache = new Map();
  return (feature) => {
    if (!mercatorLines.has(feature)) mercatorLines.set(feature, listLines(feature.geometry).map((line) => line.map(toMercator)));
    if (!cache.has(feature)) cache.set(feature, mercatorLines.get(feature).flatMap(projectLine));
    return cache.get(feature);
  };
}
const mercatorLines = new WeakMap();

const roundPixels = (value) => Math.round(value * 10) / 10;
const formatPath = (lines) => lines.map((line) => `M${line.map(([x, y]) => `${roundPixels(x)} ${roundPixels(y)}`).join(" ")}`).join("");

function drawShapes(svg, rule, features, project, size) {
  const group = appendSvgElement(svg, "g", { "data-source": rule.source, opacity: rule.opacity ?? 1 });
  // One path for each style keeps the file small, and leaves no seams between cells.
  const getStyleKey = ({ properties }) => `${rule.colour ?? properties.colour} ${size ?? properties.width} ${properties.side_m}`;
  for (const members of Map.groupBy(features, getStyleKey).values()) {
    const [{ properties }, lines] = [members[0], members.flatMap(project)];
    const colour = rule.colour ?? properties.colour;
    if (!lines.length) continue;
    if (rule.type === "circle") {
      for (const [[x, y]] of lines) {
        appendSvgElement(group, "circle", { cx: roundPixels(x), cy: roundPixels(y), r: roundPixels(size + 0.6), fill: colour, stroke: "#fff", "stroke-width": 1.2 });
      }
    } else {
      const stroke = { stroke: colour, "stroke-width": size ?? properties.width ?? 2, "stroke-linejoin": "round", "stroke-linecap": "round" };
      const seamCover = properties.side_m && { stroke: colour, "stroke-width": 0.4 };
      appendSvgElement(group, "path", { d: formatPath(lines), ...(rule.type === "fill" ? { fill: colour, ...seamCover } : { fill: "none", ...stroke }) });
    }
  }
}

// Yields [x, y, angle] for each nearly straight stretch of `line` that is at least `length` long.
function* iterateStretches(line, length) {
  for (let start = 0, end = 1, travelled = 0; end < line.length; end++) {
    const [[startX, startY], [endX, endY], [previousX, previousY]] = [line[start], line[end], line[end - 1]];
    const chord = Math.hypot(endX - startX, endY - startY);
    travelled += Math.hypot(endX - previousX, endY - previousY);
    if (chord >= length && travelled < 1.02 * chord) {
      for (const share of [0.5, 0.25, 0.75].filter((share) => Math.min(share, 1 - share) * chord >= length / 2)) {
        yield [startX + share * (endX - startX), startY + share * (endY - startY), Math.atan((endY - startY) / (endX - startX))];
      }
    }
    if (chord >= length || travelled >= 1.02 * chord) [start, travelled] = [end, 0];
  }
}

// Yields the candidate positions of a label, as [x, y, angle] of its centre.
function* iterateLabelPositions(rule, lines, textWidth, textHeight) {
  if (rule.isAlongLine) for (const line of lines) yield* iterateStretches(line, textWidth);
  else {
    const [[[x, y]]] = lines;
    if (!rule.offset) return yield [x, y, 0];
    const [shiftX, shiftY] = [rule.offset + textWidth / 2, rule.offset + textHeight / 2];
    for (const [east, south] of [[1, 0], [-1, 0], [0, 1], [0, -1], [1, 0.5], [-1, 0.5], [1, -0.5], [-1, -0.5], [0.8, 1], [-0.8, 1], [0.8, -1], [-0.8, -1]]) {
      yield [x + east * shiftX, y + south * shiftY, 0];
    }
  }
}

// Draws the labels that fit inside the map and miss `occupied`, a list of [left, top, right, bottom].
function drawLabels(group, rule, features, project, size, occupied, [width, height]) {
  for (const feature of features) {
    const [text, lines] = [feature.properties[rule.field ?? "name"], project(feature)];
    if (!text || !lines.length) continue;
    const rows = rule.isAlongLine || rule.isInsideDisc ? [text] : wrapText(text, size, size * (rule.offset ? 10 : 8), rule.weight);
    const [textWidth, textHeight] = [Math.max(...rows.map((row) => measureText(row, size, rule.weight))), 1.15 * size * rows.length];
    for (const [x, y, angle] of iterateLabelPositions(rule, lines, textWidth, textHeight)) {
      // A rotated label is covered by a row of squares.
      const [padding, boxCount] = [rule.spacing ?? 1, angle ? Math.ceil(textWidth / size) : 1];
      const [halfWidth, halfHeight] = [textWidth / boxCount / 2 + padding, textHeight / 2 + padding];
      const boxes = Array.from({ length: boxCount }, (unused, index) => {
        const distance = ((index + 0.5) / boxCount - 0.5) * textWidth;
        const [boxX, boxY] = [x + distance * Math.cos(angle), y + distance * Math.sin(angle)];
        return [boxX - halfWidth, boxY - halfHeight, boxX + halfWidth, boxY + halfHeight];
      });
      const isBlocked = ([left, top, right, bottom]) =>
        left < -padding || top < -padding || right > width + padding || bottom > height + padding ||
        occupied.some((other) => left < other[2] && right > other[0] && top < other[3] && bottom > other[1]);
      if (boxes.some(isBlocked)) continue;
      occupied.push(...boxes);
      const transform = `translate(${roundPixels(x)} ${roundPixels(y)}) rotate(${roundPixels(angle / DEGREE)})`;
      for (const [index, row] of rows.entries()) {
        const position = { transform, y: roundPixels(size * (0.35 + 1.15 * (index - (rows.length - 1) / 2))) };
        // The halo is a separate element, since some SVG editors ignore `paint-order`.
        if (!rule.isInsideDisc) appendSvgElement(group, "text", { ...position, fill: "none", stroke: "#fff", "stroke-width": 2.6, "stroke-opacity": 0.9, "stroke-linejoin": "round" }, row);
        appendSvgElement(group, "text", { ...position, fill: rule.colour ?? feature.properties.colour }, row);
      }
      break;
    }
  }
}

// Draws the scale bar, the north arrow, the coordinates of the centre and the credit. Returns their boxes.
function drawFurniture(svg, { center: [lon, lat], zoom }, credit, [width, height]) {
  const metresPerPixel = (360 * METRES_PER_DEGREE * Math.cos(lat * DEGREE)) / (WORLD_SIZE * 2 ** zoom);
  const metres = floorToRoundNumber(110 * metresPerPixel);
  const scaleText = metres < 1000 ? _("{distance} m", { distance: metres }) : _("{distance} km", { distance: metres / 1000 });
  const position = _("Centre: {lat}, {lon}", { lat: lat.toFixed(3), lon: wrapLongitude(lon).toFixed(3) });
  const [barWidth, footnote] = [metres / metresPerPixel, [position, credit].filter(Boolean).join(" · ")];
  const [group, footnoteWidth] = [appendSvgElement(svg, "g", { "font-size": 11, fill: INK }), measureText(footnote, 10) + 10];
  const [panel, panelWidth] = [{ fill: "#fff", opacity: 0.85 }, barWidth + measureText(scaleText, 11) + 52];
  appendSvgElement(group, "rect", { x: 8, y: 8, width: panelWidth, height: 22, rx: 4, ...panel });
  appendSvgElement(group, "text", { x: 14, y: 23, "font-weight": 700 }, _("↑N"));
  appendSvgElement(group, "path", { d: `M46 15v7h${roundPixels(barWidth)}v-7`, fill: "none", stroke: INK, "stroke-width": 1.5 });
  appendSvgElement(group, "text", { class: "scale", x: 52 + barWidth, y: 23 }, scaleText);
  appendSvgElement(group, "rect", { x: width - footnoteWidth, y: height - 16, width: footnoteWidth, height: 16, ...panel });
  appendSvgElement(group, "text", { class: "footnote", x: width - 5, y: height - 4.5, "font-size": 10, "text-anchor": "end" }, footnote);
  return [[8, 8, 8 + panelWidth, 30], [width - footnoteWidth, height - 16, width, height]];
}

function drawTiles(svg, address, { center, zoom }, [width, height]) {
  const level = Math.max(0, Math.min(19, Math.round(zoom + 1)));
  const [tileCount, tileSize] = [2 ** level, WORLD_SIZE * 2 ** (zoom - level)];
  const [left, top] = toMercator(center).map((value, axis) => (value + 0.5) * tileCount - [width, height][axis] / 2 / tileSize);
  for (let column = Math.floor(left); column < left + width / tileSize; column++) {
    for (let row = Math.floor(top); row < top + height / tileSize; row++) {
      const indices = { z: level, x: (column + tileCount) % tileCount, y: row };
      const href = address.replace(/\{([xyz])\}/g, (field, name) => indices[name]);
      appendSvgElement(svg, "image", { href, x: (column - left) * tileSize, y: (row - top) * tileSize, width: tileSize, height: tileSize });
    }
  }
}

// `sources` maps each kind of layer to its features.
function drawMapSvg(basemap, rules, sources, camera, width, height) {
  const [svg, project] = [createSvg(width, height), createProjector(camera, width, height)];
  appendSvgElement(svg, "rect", { width, height, fill: LAND_COLOUR });
  if (basemap.tiles) drawTiles(svg, basemap.tiles, camera, [width, height]);
  const labelJobs = [];
  for (const rule of rules) {
    const [features, size] = [sources.get(rule.source), interpolateSize(rule.size, camera.zoom)];
    if (!features?.length || camera.zoom < rule.minzoom || camera.zoom >= rule.maxzoom) continue;
    if (rule.type !== "text") drawShapes(svg, rule, features, project, size);
    else {
      const attributes = { "data-source": rule.source, "font-size": roundPixels(size), "font-weight": rule.weight ?? 400, "text-anchor": "middle" };
      labelJobs.unshift([appendSvgElement(svg, "g", attributes), rule, features, project, size]);
    }
  }
  const occupied = drawFurniture(svg, camera, basemap.credit, [width, height]);
  for (const job of labelJobs) drawLabels(...job, occupied, [width, height]);
  return svg;
}
