// Builds the views of the zone explorer from the arrays of report/zones.py.
const MAX_LISTED_LINKS = 8;
const MAX_LINK_WIDTH = 8;
const [SELECTED_COLOUR, PARTNER_COLOUR, TRANSPARENT] = ["#f2a65a", "#b9d8ec", "rgba(0,0,0,0)"];

const formatTrips = (value) => (!value ? "–" : value < 0.5 ? "<1" : formatNumber(Math.round(value)));

class ZoneViews {
  constructor(explorer) {
    Object.assign(this, { explorer, shapes: decodeGeometry(explorer.shapes), centres: decodeGeometry(explorer.centres) });
    const sortedLabels = explorer.labels.toSorted(new Intl.Collator(document.documentElement.lang, { numeric: true }).compare);
    this.options = [sortedLabels, [_("Trips from it"), _("Trips to it")], explorer.periods, explorer.day_types];
    this.initialChoices = explorer.labels.slice(0, 1); // The busiest zone.
  }

  listOptions(index) {
    return this.options[index];
  }

  getOffset(zone, direction, period, dayType) {
    return ((dayType * this.explorer.periods.length + period) * 2 + direction) * this.explorer.labels.length + zone;
  }

  listLinks(offset) {
    const { partners, trips, link_count: count, labels } = this.explorer;
    const links = partners.slice(offset * count, (offset + 1) * count).map((partner, rank) => ({ partner, value: trips[offset * count + rank] }));
    return links.filter(({ value }) => value > 0).map((link) => ({ ...link, name: labels[link.partner] ?? _("Outside the zones") }));
  }

  buildPopulationChart(population) {
    const hours = [0, 6, 12, 18, 24];
    return {
      data: [{ type: "bar", x: population.map((unused, hour) => hour + 0.5), y: population, marker: { color: ACCENT } }],
      layout: { height: 110, bargap: 0.15, font: { size: 11 }, xaxis: { range: [0, 24], showgrid: false, tickvals: hours, ticktext: hours.map(formatHour) }, yaxis: { nticks: 3 } },
    };
  }

  getView([label, ...choices]) {
    const { labels, totals, inner_trips: innerTrips, profile, population } = this.explorer;
    const [zone, [direction, period, dayType]] = [labels.indexOf(label), choices.map((choice, index) => this.options[index + 1].indexOf(choice))];
    const [offset, unit] = [this.getOffset(zone, direction, period, dayType), _("Trips")];
    const [links, hourlyPopulation] = [this.listLinks(offset), population[dayType][zone]];
    const drawnLinks = links.filter(({ partner }) => partner in labels);

    const linksByPartner = new Map(drawnLinks.map((link) => [link.partner, link]));
    const polygons = this.shapes.map((coordinates, index) => {
      const colour = index === zone ? SELECTED_COLOUR : linksByPartner.has(index) ? PARTNER_COLOUR : TRANSPARENT;
      const values = linksByPartner.has(index) && { title: unit, value: linksByPartner.get(index).value };
      return buildFeature("MultiPolygon", coordinates, { colour, name: labels[index], option: labels[index], ...values });
    });
    const maxValue = drawnLinks[0]?.value;
    const getWidth = (value) => Math.max(1, Math.round((10 * MAX_LINK_WIDTH * value) / maxValue) / 10);
    const arcs = drawnLinks.map(({ partner, name, value }) => {
      const ends = (direction ? [partner, zone] : [zone, partner]).map((index) => this.centres[index]);
      return buildFeature("LineString", buildArc(...ends), { colour: ACCENT, width: getWidth(value), name, option: name, title: unit, value });
    });
    const markers = links.slice(0, MAX_LISTED_LINKS).flatMap(({ partner, name }, rank) =>
      partner in labels ? buildFeature("Point", this.centres[partner], { colour: INK, label: `${rank + 1}`, option: name }) : []);
    const legendValues = maxValue ? [maxValue / 4, maxValue].map(floorToRoundNumber) : [];

    // The extent is that of the zone's whole day, so that it holds still as the other choices change.
    const nearbyZones = [zone, ...this.listLinks(this.getOffset(zone, 0, 0, 0)).map(({ partner }) => partner)].filter((index) => index in labels);
    const profileRows = profile.map(([name, texts]) => [name, texts[zone]]).filter(([, text]) => text);
    const totalRows = [[_("All trips"), totals[offset]], [_("Within the zone"), innerTrips[offset]]];
    const csvRows = [
      ...profileRows.map(([name, text]) => [name, label, text.replaceAll(",", "")]),
      ...hourlyPopulation.map((value, hour) => [_("People present"), formatHour(hour + 0.5), value]),
      ...[...totalRows, ...links.map(({ name, value }) => [name, value])].map((row) => [choices[0], ...row]),
    ];
    return {
      layers: [{ kind: "fill", features: polygons }, { kind: "line", features: arcs }, { kind: "marker", features: markers }],
      bounds: extendBounds(null, nearbyZones.map((index) => polygons[index])),
      legend: [[label, SELECTED_COLOUR, "box"], ...(maxValue ? [[unit, "", "heading"]] : []), ...legendValues.map((value) => [formatNumber(value), ACCENT, "line", getWidth(value)])],
      details: [
        ...(profileRows.length ? [{ rows: [[label, _("Profile")], ...profileRows] }] : []),
        ...(hourlyPopulation.some(Boolean) ? [{ rows: [[_("People present, by hour")]], chart: this.buildPopulationChart(hourlyPopulation) }] : []),
        { rows: [[choices[0], unit], ...[...totalRows, ...links.slice(0, MAX_LISTED_LINKS).map(({ name, value }, rank) => [`${rank + 1}. ${name}`, value])].map(([name, value]) => [name, formatTrips(value)])] },
      ],
      table: { header: ["measure", "item", "value"], columns: [0, 1, 2].map((index) => csvRows.map((row) => row[index])) },
    };
  }
}

function formatHour(hour) {
  return [Math.floor(hour), (hour % 1) * 60].map((part) => `${part}`.padStart(2, "0")).join(":");
}
