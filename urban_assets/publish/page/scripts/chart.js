// Draws the views of charts.py with Plotly.
const NARROW_WIDTH = 410;
const DEFAULT_AXIS = { automargin: true, fixedrange: true, zeroline: false, zerolinecolor: "#a9b1b8", gridcolor: "#e9edf0", ticklabelstandoff: 4, separatethousands: true, exponentformat: "none" };
const DEFAULT_LAYOUT = {
  font: { family: FONT, size: 12.5, color: INK },
  margin: { l: 4, r: 8, t: 8, b: 8 },
  showlegend: false,
  hoverlabel: { bgcolor: "#fff", bordercolor: "#b8c2cb", font: { color: INK }, namelength: -1 },
  xaxis: DEFAULT_AXIS,
  yaxis: DEFAULT_AXIS,
};

// Returns a deep copy of the plain objects, in which later ones take precedence. Arrays are replaced.
function mergeOptions(...objects) {
  const merged = {};
  for (const [name, value] of objects.flatMap((object) => Object.entries(object ?? {}))) {
    merged[name] = value?.constructor === Object ? mergeOptions(merged[name], value) : value;
  }
  return merged;
}

function drawChart(plot, view, width, defaultHeight = 320) {
  const narrow = (width < NARROW_WIDTH && view.narrow) || {};
  const layout = mergeOptions(DEFAULT_LAYOUT, { height: defaultHeight }, view.layout, narrow.layout, { width });
  for (const axis of [layout.xaxis, layout.yaxis].filter(({ type }) => type === "date")) {
    // Plotly's month names are in English.
    if (document.documentElement.lang !== "en") Object.assign(axis, { tickformat: "%Y-%m-%d", hoverformat: "%Y-%m-%d" });
  }
  plot.style.height = `${layout.height}px`;
  return Plotly.react(plot, view.data.map((trace) => mergeOptions(trace, narrow.trace)), layout, { displayModeBar: false });
}

// Plotly draws SVG traces before it returns, which printing depends on.
function drawChartSvg(view, width, defaultHeight) {
  const plot = appendElement(document.body, "div", { style: "position: fixed; top: 0; left: -9999px" });
  const drawing = drawChart(plot, view, width, defaultHeight);
  const svg = new DOMParser().parseFromString(Plotly.Snapshot.toSVG(plot), "image/svg+xml").documentElement;
  svg.setAttribute("viewBox", `0 0 ${width} ${plot.layout.height}`);
  drawing.then(() => Plotly.purge(plot));
  plot.remove();
  return svg;
}
