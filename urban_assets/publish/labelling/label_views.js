// The timeline and the two maps. `indices` are the stays of the day that holds `currentIndex`.
const { stays } = data;
const [STROKE_COLOUR, UNLABELLED_COLOUR] = ["#1c2733", "#6b7580"];
const [DAY_MINUTES, MIN_VIEW_RADIUS_M, VENUE_RADIUS_M] = [1440, 400, 800];
const PIXELS_PER_VENUE = 1000;
const getElement = (id) => document.getElementById(id);
const mapsPromise = Promise.all(["stay-map", "day-map"].map((id) => createMap(getElement(id))));

function appendShape(svg, tag, attributes, text = "") {
  const element = document.createElementNS(svg.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  svg.appendChild(element).textContent = text;
}

function renderTimeline(store, indices, currentIndex) {
  const [svg, toPercent] = [getElement("timeline"), (minutes) => `${(100 * minutes) / DAY_MINUTES}%`];
  svg.replaceChildren();
  for (let hour = 0; hour <= 24; hour += 4) {
    appendShape(svg, "text", { x: toPercent(60 * hour), y: 64 }, `${String(hour).padStart(2, "0")}:00`);
  }
  for (const index of indices) {
    const [{ start_min: start, end_min: end }, activity] = [stays[index], store.getLabel(index)];
    appendShape(svg, "rect", {
      ...{ x: toPercent(start), y: 19, width: toPercent(Math.max(end - start, 6)), height: 28, "data-stay": index },
      ...{ fill: data.activityColours[activity] ?? "white", stroke: STROKE_COLOUR, "stroke-width": index === currentIndex ? 4 : 1 },
    });
    appendShape(svg, "text", { x: toPercent((start + end) / 2), y: 12 }, `${index - indices[0] + 1}${activity ?? ""}`);
  }
}

const createFeature = (type, coordinates, properties) => ({ type: "Feature", geometry: { type, coordinates }, properties });
const createRing = ({ lon, lat, radius_m }) => createFeature("LineString", buildCircle(lon, lat, radius_m), { colour: STROKE_COLOUR, width: 2.5 });

function computeBounds(shownStays) {
  const points = shownStays.flatMap(({ lon, lat, radius_m }) => buildCircle(lon, lat, Math.max(MIN_VIEW_RADIUS_M, 1.1 * radius_m)));
  return [Math.min, Math.max].flatMap((reduce) => [0, 1].map((axis) => reduce(...points.map((point) => point[axis]))));
}

function renderStayMap(map, stay) {
  const [west, south, east, north] = computeBounds([{ ...stay, radius_m: Math.max(stay.radius_m, VENUE_RADIUS_M) }]);
  const venues = data.venues.filter(([lon, lat]) => south <= lat && lat <= north && (((lon - west) % 360) + 360) % 360 <= east - west);
  // In a crowded area, an even sample keeps the mix of purposes and leaves the streets visible.
  const step = Math.ceil((venues.length * PIXELS_PER_VENUE) / (map.element.clientWidth * map.element.clientHeight));
  const dots = venues
    .filter((venue, index) => index % step === 0)
    .map(([lon, lat, name, activity]) => createFeature("Point", [lon, lat], { name, colour: data.activityColours[activity] ?? STROKE_COLOUR }));
  map.showLayers([{ kind: "line", features: [createRing(stay)] }, { kind: "dot", features: dots }]);
  map.fitBounds(computeBounds([stay]));
}

function renderDayMap(map, store, indices, currentIndex) {
  const getPosition = (index) => [stays[index].lon, stays[index].lat];
  const markers = [...Map.groupBy(indices, (index) => getPosition(index).join()).values()].map((group) => {
    const index = group.includes(currentIndex) ? currentIndex : group[0];
    const numbers = group.map((member) => member - indices[0] + 1);
    const colour = data.activityColours[store.getLabel(index)] ?? UNLABELLED_COLOUR;
    const properties = { index, colour, label: `${index - indices[0] + 1}`, name: numbers.length > 1 ? numbers.join(", ") : "" };
    return createFeature("Point", getPosition(index), properties);
  });
  const route = createFeature("LineString", [indices[0], ...indices].map(getPosition), { colour: UNLABELLED_COLOUR, width: 1.5 });
  map.showLayers([{ kind: "line", features: [route, createRing(stays[currentIndex])] }, { kind: "marker", features: markers }]);
  map.fitBounds(computeBounds(indices.map((index) => stays[index])));
}
