// Saves a figure as SVG or CSV, with its provenance.
const PROVENANCE = readJson("provenance");
const FORMULA_PATTERN = /^(\s*[=+\-@]|[\t\r])/;
const NUMBER_PATTERN = /^[+-]?\d+(\.\d+)?%?$/;
const SVG_MARGIN = 16;

function saveFile(title, extension, type, content) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([content], { type }));
  link.download = `${title.toLowerCase().replace(/[^\p{L}\p{N}]+/gu, "-").replace(/^-|-$/g, "").slice(0, 80)}.${extension}`;
  link.click();
}

function listProvenance() {
  const source = [...document.querySelector(".masthead").children].map((element) => element.textContent).join(" · ");
  const warning = document.querySelector(".private")?.textContent;
  const { version, seed, settings } = PROVENANCE;
  const entries = { source, version, seed, settings: settings && JSON.stringify(settings), warning };
  return Object.entries(entries).filter(([, value]) => value !== undefined);
}

function formatCsvCell(value) {
  let text = String(value ?? "");
  if (typeof value === "string" && FORMULA_PATTERN.test(text) && !NUMBER_PATTERN.test(text)) text = `'${text}`;
  return /[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

// The provenance is in extra columns of the first row, so that the file stays a plain table.
function saveCsv(title, [header, ...rows]) {
  const provenance = [["figure", title], ...listProvenance()];
  const lines = [
    [...header, ...provenance.map(([name]) => name)],
    ...rows.map((row, index) => [...row, ...provenance.map(([, value]) => (index ? "" : value))]),
  ];
  // Excel needs the byte order mark to read UTF-8.
  saveFile(title, "csv", "text/csv", `\ufeff${lines.map((line) => line.map(formatCsvCell).join(",")).join("\r\n")}\r\n`);
}

// Returns the header and rows of a view's table, or else of its map features.
function listViewRows({ table, layers }) {
  if (table) return [table.header, ...table.columns[0].map((unused, index) => table.columns.map((column) => column[index]))];
  const records = layers.flatMap((layer) => decodeLayer(layer).features).map(({ geometry, properties }) => {
    const { title: layer, label, name, side_m, value, className } = properties;
    const [[lon, lat], [to_lon, to_lat]] = properties.is_arc ? [geometry.coordinates[0], geometry.coordinates.at(-1)] : [[properties.lon, properties.lat], []];
    const [roundedLon, roundedToLon] = [lon, to_lon].map((degrees) => degrees && +wrapLongitude(degrees).toFixed(5));
    return { layer, label, name, lon: roundedLon, lat, to_lon: roundedToLon, to_lat: to_lat && +to_lat.toFixed(5), side_m, value, class: className };
  });
  const header = Object.keys(records[0] ?? {}).filter((name) => records.some((record) => record[name] !== undefined));
  return [header, ...records.map((record) => header.map((name) => record[name]))];
}

function listTableRows(table) {
  const parseCell = ({ textContent, className }) => (className === "number" && /^[+-]?[\d,.]+$/.test(textContent) ? textContent.replaceAll(",", "") : textContent);
  return [...table.rows].map((row) => [...row.cells].map(parseCell));
}

// Appends `legend` in rows from `top`, and returns the y below them.
function appendSvgLegend(svg, legend, top, width) {
  let [x, y] = [0, top];
  for (const [label, colour, shape, size] of legend) {
    const [weight, swatchWidth] = shape === "heading" ? [650, 0] : [400, 26];
    const entryWidth = swatchWidth + measureText(label, 12, weight) + 14;
    if (x && x + entryWidth > width) [x, y] = [0, y + 20];
    const [swatchHeight, left] = [size || { line: 3, dot: 13 }[shape] || 12, SVG_MARGIN + x];
    const box = shape === "dot" ? { x: left + 20 - swatchHeight, width: swatchHeight, rx: swatchHeight } : { x: left, width: 20 };
    if (swatchWidth) appendSvgElement(svg, "rect", { ...box, y: y + 10 - swatchHeight / 2, height: swatchHeight, fill: colour });
    appendSvgElement(svg, "text", { x: left + swatchWidth, y: y + 14, "font-size": 12, "font-weight": weight, fill: INK }, label);
    x += entryWidth;
  }
  return legend.length ? y + 24 : y;
}

function saveSvg(title, caption, picture, legend) {
  const [width, pictureHeight] = ["width", "height"].map((name) => parseFloat(picture.getAttribute(name)));
  const [content, provenance] = [appendSvgElement(null, "g"), listProvenance()];
  let y = SVG_MARGIN;
  const appendParagraph = (text, size, weight, fill) => {
    for (const line of wrapText(text, size, width, weight)) {
      appendSvgElement(content, "text", { x: SVG_MARGIN, y: (y += 1.4 * size) - 0.4 * size, "font-size": size, "font-weight": weight, fill }, line);
    }
    y += 6;
  };
  appendParagraph(title, 16, 650, INK);
  picture.setAttribute("x", SVG_MARGIN);
  picture.setAttribute("y", y);
  content.append(picture);
  y = appendSvgLegend(content, legend, y + pictureHeight + 6, width);
  appendParagraph(caption, 11.5, 400, SOFT_INK);
  appendParagraph(provenance.map(([name, value]) => `${name}: ${value}`).join(" · "), 9, 400, SOFT_INK);
  const svg = createSvg(width + 2 * SVG_MARGIN, Math.ceil(y + SVG_MARGIN));
  appendSvgElement(svg, "title", {}, title);
  appendSvgElement(svg, "metadata", {}, JSON.stringify({ ...Object.fromEntries(provenance), ...PROVENANCE }));
  appendSvgElement(svg, "rect", { width: "100%", height: "100%", fill: "#fff" });
  svg.append(content);
  saveFile(title, "svg", "image/svg+xml", new XMLSerializer().serializeToString(svg));
}
