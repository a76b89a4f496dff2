// Translation, number formats and DOM helpers. Text is set with textContent, never parsed as HTML.
const readJson = (id) => JSON.parse(document.getElementById(id).textContent);
const MESSAGES = new Map(Object.entries(readJson("messages")));
const FONT_FAMILIES = ["Inter", "Segoe UI", "Helvetica Neue", "Arial", "PingFang SC", "Microsoft YaHei", "Noto Sans CJK SC"];
const FONT = `${FONT_FAMILIES.map((family) => `'${family}'`).join(", ")}, sans-serif`;
const [INK, SOFT_INK, ACCENT] = ["#1c2733", "#53606c", "#0072b2"];
const textMeasurer = document.createElement("canvas").getContext("2d");

function _(message, values = {}) {
  return (MESSAGES.get(message) ?? message).replace(/\{(\w+)\}/g, (field, name) => values[name] ?? field);
}

function formatNumber(value) {
  return value.toLocaleString("en", { maximumSignificantDigits: 3 });
}

function floorToRoundNumber(limit) {
  const power = 10 ** Math.floor(Math.log10(limit));
  return power * ([5, 2].find((step) => step * power <= limit) ?? 1);
}

function measureText(text, size, weight = 400) {
  textMeasurer.font = `${weight} ${size}px ${FONT}`;
  return textMeasurer.measureText(text).width;
}

function wrapText(text, size, maxWidth, weight = 400) {
  const lines = [""];
  for (const { segment, isWordLike } of new Intl.Segmenter(undefined, { granularity: "word" }).segment(text)) {
    const line = lines.at(-1);
    if (line && (isWordLike || /\p{Ps}/u.test(segment)) && !/\p{Ps}$/u.test(line) && measureText(line + segment, size, weight) > maxWidth) lines.push(segment);
    else lines[lines.length - 1] += segment;
  }
  return lines.map((line) => line.trim()).filter(Boolean);
}

function appendElement(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

function appendSvgElement(parent, tag, attributes = {}, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  parent?.append(element);
  return element;
}

function createSvg(width, height) {
  return appendSvgElement(null, "svg", { width, height, viewBox: `0 0 ${width} ${height}`, "font-family": FONT });
}
