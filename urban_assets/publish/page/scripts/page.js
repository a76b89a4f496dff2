// Sets up each figure's controls, legend, downloads and printed form.
const MAX_PRINTED_OPTIONS = 12;
// The width and height of a static picture in pixels, before it is scaled to the paper.
const PICTURE_SIZES = { wide: [880, 520], half: [440, 300], third: [340, 280], printedSummary: [880, 400] };
const MAX_CHART_HEIGHT = 300;

function fillLegend(legend, entries) {
  legend.replaceChildren();
  for (const [label, colour, shape, size] of entries) {
    const entry = appendElement(legend, shape === "heading" ? "b" : "span");
    if (shape !== "heading") {
      const { style } = appendElement(entry, "i", { className: shape });
      style.background = colour;
      if (size) style.setProperty("--size", `${size}px`);
    }
    entry.append(label);
  }
}

// Each of `panels` has `rows`, whose first is the header, and may have a `chart` below them.
function fillDetails(details, panels = []) {
  details.replaceChildren();
  for (const { rows, chart } of panels) {
    const panel = appendElement(details, "div");
    const table = appendElement(panel, "table");
    if (chart) Object.assign(panel.appendChild(drawChartSvg(chart, 340)), { role: "img", ariaLabel: rows[0][0] });
    for (const [rowIndex, cells] of rows.entries()) {
      const row = appendElement(table, "tr");
      cells.forEach((textContent, index) => appendElement(row, rowIndex ? "td" : "th", { textContent, className: index ? "number" : "" }));
    }
  }
}

function appendDownloadButton(figure, format, onclick) {
  const ariaLabel = _("Download {format}: {title}", { format, title: figure.querySelector(".figure-title").textContent });
  appendElement(figure.querySelector(".downloads"), "button", { type: "button", textContent: format, ariaLabel, onclick });
}

// The views that Python built, with the interface of ZoneViews.
class EmbeddedViews {
  constructor(views) {
    this.views = views;
  }

  // Returns the options of control `index` that have a view, given the choices before it.
  listOptions(index, choices) {
    const views = this.views.filter((view) => choices.slice(0, index).every((choice, position) => choice === view.choices[position]));
    return [...new Set(views.map((view) => view.choices[index]))];
  }

  getView(choices) {
    return this.views.find((view) => view.choices.every((choice, index) => choice === choices[index]));
  }
}

class PageFigure {
  constructor(element, spec, map) {
    Object.assign(this, { element, spec, map, plot: element.querySelector(".plot") });
    this.views = spec.explorer ? new ZoneViews(spec.explorer) : new EmbeddedViews(spec.views);
    this.choices = this.views.initialChoices ?? [];
    const controls = element.querySelector(".controls");
    this.selects = spec.controls.map((name, index) => {
      const label = appendElement(controls, "label", { textContent: name });
      return appendElement(label, "select", { ariaLabel: name, onchange: (event) => this.selectOption(index, event.target.value) });
    });
    if (map) this.setUpMap(controls);
    else new ResizeObserver(() => this.view && this.plot.clientWidth && this.plot.clientWidth !== this.plot.layout.width && this.draw()).observe(this.plot);
    appendDownloadButton(element, "SVG", () => saveSvg(this.getTitle(), element.querySelector("figcaption").textContent, this.drawSvg(this.view, "wide"), this.getLegend(this.view)));
    appendDownloadButton(element, "CSV", () => saveCsv(this.getTitle(), listViewRows(this.view)));
  }

  setUpMap(controls) {
    const { map, spec } = this;
    // The colours of land use would mix with those of the data.
    const hasLandUse = map.basemap.land_use_legend.length > 0;
    map.toggles.land_use = hasLandUse && !spec.explorer && !spec.views.some(({ layers }) => layers.some(({ kind }) => ["fill", "line"].includes(kind))) && !map.basemap.sources.has("local_street");
    for (const [name, title] of [["land_use", _("Land use")], ["zone", _("Zones")], ["venue", _("Venues, when zoomed in")]]) {
      if (!map.basemap.sources.has(name) || (name === "land_use" && !hasLandUse)) continue;
      const label = appendElement(controls, "label");
      const onchange = ({ target }) => (map.setToggle(name, target.checked), this.draw());
      appendElement(label, "input", { type: "checkbox", checked: map.toggles[name], onchange });
      label.append(title);
    }
    map.onselect = ({ option }) => option && this.selectOption(0, option);
  }

  // Returns the choices after one changes. A later choice that then has no view takes its first option.
  resolveChoices(changedIndex, option) {
    const choices = [];
    for (const index of this.selects.keys()) {
      const [options, choice] = [this.views.listOptions(index, choices), index === changedIndex ? option : this.choices[index]];
      choices.push(options.includes(choice) ? choice : options[0]);
    }
    return choices;
  }

  selectOption(changedIndex, option) {
    this.choices = this.resolveChoices(changedIndex, option);
    for (const [index, select] of this.selects.entries()) {
      if (index > changedIndex) select.replaceChildren(...this.views.listOptions(index, this.choices).map((choice) => new Option(choice, choice)));
      select.value = this.choices[index];
    }
    const [previousView, view] = [this.view, (this.view = this.views.getView(this.choices))];
    if (this.map && (!previousView || `${this.getBounds(view)}` !== `${this.getBounds(previousView)}`)) this.map.fitBounds(this.getBounds(view));
    return this.draw();
  }

  draw() {
    fillLegend(this.element.querySelector(":scope > .legend"), this.getLegend(this.view));
    fillDetails(this.element.querySelector(".details"), this.view.details);
    return this.map ? this.map.showLayers(this.view.layers) : drawChart(this.plot, this.view, this.plot.clientWidth);
  }

  getBounds({ bounds, layers }) {
    const markers = layers.filter(({ kind }) => kind === "marker").flatMap((layer) => decodeLayer(layer).features);
    return bounds ?? extendBounds(this.map.basemap.bounds, markers);
  }

  getLegend(view) {
    const landUse = this.map?.toggles.land_use ? this.map.basemap.land_use_legend : [];
    return [...view.legend, ...(landUse.length ? [[_("Land use"), "", "heading"], ...landUse] : [])];
  }

  getTitle() {
    return [this.element.querySelector(".figure-title").textContent, ...this.choices].join(" · ");
  }

  drawSvg(view, size) {
    const [width, height] = PICTURE_SIZES[size] ?? size;
    if (!this.map) return drawChartSvg(view, width, Math.min(height, MAX_CHART_HEIGHT));
    return view === this.view ? this.map.drawSvg(width, height) : this.map.drawSvg(width, height, view.layers, this.getBounds(view));
  }

  appendPicture(parent, choices, size) {
    const view = choices === this.choices ? this.view : this.views.getView(choices);
    if (choices.length) appendElement(parent, "p", { className: "choices", textContent: choices.join(" · ") });
    const svg = parent.appendChild(this.drawSvg(view, size));
    Object.assign(svg, { role: "img", ariaLabel: this.getTitle() });
    fillLegend(appendElement(parent, "div", { className: "legend" }), this.getLegend(view));
    fillDetails(appendElement(parent, "div", { className: "details" }), view.details);
  }

  // Prints the chosen view in place. At the end of the section, prints each other option of each control.
  appendPrintedViews() {
    const [printed, isWide] = [appendElement(this.element, "div", { className: "printed" }), this.element.classList.contains("wide")];
    this.element.querySelector(".frame").after(printed);
    this.appendPicture(printed, this.choices, isWide ? "wide" : "half");
    const otherChoices = this.choices.flatMap((choice, index) => {
      const options = this.spec.explorer ? [] : this.views.listOptions(index, this.choices);
      return options.length > MAX_PRINTED_OPTIONS ? [] : options.filter((option) => option !== choice).map((option) => this.resolveChoices(index, option));
    });
    if (!otherChoices.length) return;
    const [others, size] = [appendElement(this.element.parentElement, "div", { className: "printed other-views" }), isWide && !this.map ? "wide" : "third"];
    const textContent = _("{title}: the other views", { title: this.element.querySelector(".figure-title").textContent });
    appendElement(others, "p", { className: "figure-title", textContent });
    for (const choices of otherChoices) this.appendPicture(appendElement(others, "div", { className: size }), choices, size);
  }
}

function setUpKeyFigure(figure) {
  const [parent, choices] = [document.getElementById("key-figure"), [...figure.choices]];
  const width = parent.clientWidth;
  figure.appendPicture(parent, choices, [width, Math.max(400, Math.round(0.95 * width))]);
  addEventListener("beforeprint", () => figure.appendPicture(appendElement(parent, "div", { className: "printed" }), choices, "printedSummary"));
}

async function setUpFigure(element, isFeatured) {
  const [spec, mapElement] = [await readEmbeddedJson(element.querySelector("script")), element.querySelector(".map")];
  const figure = new PageFigure(element, spec, mapElement && (await createMap(mapElement)));
  await figure.selectOption(-1);
  addEventListener("beforeprint", () => figure.appendPrintedViews());
  if (isFeatured) setUpKeyFigure(figure);
}

async function setUpPage() {
  const removePrintedViews = () => document.querySelectorAll(".printed").forEach((element) => element.remove());
  addEventListener("beforeprint", removePrintedViews);
  addEventListener("afterprint", removePrintedViews);
  for (const listing of document.querySelectorAll("figure.listing")) {
    appendDownloadButton(listing, "CSV", () => saveCsv(listing.querySelector(".figure-title").textContent, listTableRows(listing.querySelector("table"))));
  }
  const featured = document.getElementById("key-figure") && document.getElementById("featured");
  for (const element of new Set([featured, ...document.querySelectorAll("figure.figure")].filter(Boolean))) {
    await new Promise((resolve) => setTimeout(resolve)); // Lets the browser paint and scroll between figures.
    await setUpFigure(element, element === featured).catch(reportError);
  }
  document.body.dataset.drawn = "true";
}

setUpPage();
