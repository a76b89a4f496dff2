// Reads what embedding.py wrote, and decodes the layers of layers.py into GeoJSON features.
const COORDINATE_SCALE = 1e5;
const OFF_SCALE = 1e30;
const METRES_PER_DEGREE = 111195;
const DEGREE = Math.PI / 180;
const ARC_BEND = 0.14;

const arraysPromise = (() => {
  const bytes = Uint8Array.from(atob(document.getElementById("arrays").textContent), (byte) => byte.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
})();

async function readEmbeddedJson(script) {
  const arrays = await arraysPromise;
  return JSON.parse(script.textContent, (key, value) => (value?.$array === undefined ? value : arrays[value.$array]));
}

// Longitudes are unwrapped around the basemap's west edge, so a map can cross the antimeridian.
const referenceLon = readJson("basemap")?.bounds[0] ?? 0;
const unwrapLongitude = (lon) => lon + 360 * Math.round((referenceLon - lon) / 360);
const wrapLongitude = (lon) => lon - 360 * Math.round(lon / 360);

// Returns the GeoJSON coordinates of each feature.
function decodeGeometry({ deltas, lengths }) {
  let items = [];
  for (let index = 0, lon = 0, lat = 0; index < deltas.length; index += 2) {
    lon += deltas[index];
    lat += deltas[index + 1];
    items.push([unwrapLongitude(lon / COORDINATE_SCALE), lat / COORDINATE_SCALE]);
  }
  for (const counts of lengths) {
    let end = 0;
    items = counts.map((count) => items.slice(end, (end += count)));
  }
  return items;
}

function offsetPoint([lon, lat], eastM, northM) {
  return [lon + eastM / METRES_PER_DEGREE / Math.cos(lat * DEGREE), lat + northM / METRES_PER_DEGREE];
}

// Squares overlap slightly, which hides the seams that rounded centres would leave.
function buildSquare(centre, sideM) {
  const halfM = 0.503 * sideM + 1;
  return [[-1, -1], [1, -1], [1, 1], [-1, 1], [-1, -1]].map(([east, north]) => offsetPoint(centre, east * halfM, north * halfM));
}

function buildCircle(lon, lat, radiusM) {
  const angles = Array.from({ length: 49 }, (unused, index) => ((index % 48) * Math.PI) / 24);
  return angles.map((angle) => offsetPoint([lon, lat], radiusM * Math.cos(angle), radiusM * Math.sin(angle)));
}

// Returns a parabola that bends to the right of its direction, so that opposite flows do not overlap.
function buildArc([startLon, startLat], [endLon, endLat]) {
  const [east, north, cosine] = [endLon - startLon, endLat - startLat, Math.cos(startLat * DEGREE)];
  return Array.from({ length: 17 }, (unused, index) => {
    const share = index / 16;
    const bend = 2 * ARC_BEND * share * (1 - share);
    return [startLon + share * east + (bend * north) / cosine, startLat + share * north - bend * east * cosine];
  });
}

function buildFeature(type, coordinates, properties) {
  return { type: "Feature", geometry: { type, coordinates }, properties };
}

// Returns the layer with `features`. A feature whose value is below its classes has no colour.
function decodeLayer(layer) {
  const { geometry, classes, title } = layer;
  const columns = Object.entries(layer.properties ?? {});
  layer.features ??= decodeGeometry(geometry).flatMap((coordinates, index) => {
    const properties = title ? { title } : {};
    for (const [name, values] of columns) properties[name] = Array.isArray(values) ? values[index] : values;
    if (properties.value === null || !coordinates.length) return [];
    if (classes) {
      const classIndex = classes.edges.findLastIndex((edge) => edge <= properties.value);
      Object.assign(properties, { colour: classes.colours[classIndex], className: classes.labels[classIndex] });
      if (properties.is_band || Math.abs(properties.value) >= OFF_SCALE) delete properties.value;
    }
    if (geometry.type === "Point" && title) [properties.lon, properties.lat] = coordinates;
    if (properties.side_m) return buildFeature("Polygon", [buildSquare(coordinates, properties.side_m)], properties);
    if (properties.is_arc) return buildFeature("LineString", buildArc(...coordinates[0]), properties);
    return buildFeature(geometry.type, coordinates, properties);
  });
  return layer;
}

// Returns the lines or rings of `geometry`, or its point as a line of one vertex.
function listLines({ type, coordinates }) {
  if (type === "Point") return [[coordinates]];
  return type === "LineString" ? [coordinates] : type === "MultiPolygon" ? coordinates.flat() : coordinates;
}

function extendBounds(bounds, features) {
  let [west, south, east, north] = bounds ?? [Infinity, Infinity, -Infinity, -Infinity];
  for (const [lon, lat] of features.flatMap(({ geometry }) => listLines(geometry).flat())) {
    [west, south, east, north] = [Math.min(west, lon), Math.min(south, lat), Math.max(east, lon), Math.max(north, lat)];
  }
  return [west, south, east, north];
}
