"""The report's sections on visitors, and on events and other unusual hours."""

from collections.abc import Iterator
from datetime import date

import pandas as pd

from urban_assets.geo.zoning import OUTSIDE
from urban_assets.publish.disclosure.publication import Publication
from urban_assets.publish.page import charts, maps, palette
from urban_assets.publish.page.basemap import Basemap
from urban_assets.publish.page.blocks import Figure, Question, Section, TableBlock, Views
from urban_assets.publish.report.formatting import (
    describe_suppression,
    format_count,
    format_date,
    format_percent,
    format_zone_label,
)
from urban_assets.publish.report.missing import explain_missing_signalling
from urban_assets.publish.subjects.anomalies import build_anomaly_table
from urban_assets.publish.subjects.visitors import MAX_NIGHT_COUNT, NIGHTS, STOPS
from urban_assets.translation import mark_message as N_
from urban_assets.translation import translate as _

MEASURE_LABELS = {
    "overnight_trips": N_("Overnight visits"),
    "day_trips": N_("Day visits"),
    NIGHTS: N_("Visitor nights"),
    "through_trips": N_("Passing through"),
}
ZONE_LABELS = {NIGHTS: N_("Visitor nights"), STOPS: N_("Visits with a stop")}
MAX_LISTED_ROWS = 10


def build_sections(publication: Publication, basemap: Basemap | None) -> Iterator[Section]:
    if not publication.metadata.date_counts or not basemap:
        missing = explain_missing_signalling(publication)
        yield Section(_("Visitors"), question=Question.VISITORS, missing=missing)
        return
    yield _build_visitor_section(publication, basemap)
    yield _build_event_section(publication, basemap)


def _build_visitor_section(publication: Publication, basemap: Basemap) -> Section:
    rows = publication.get_rows("visitor_dates").reindex(columns=["measure", "day", "value"])
    totals = rows.groupby("measure")["value"].sum().reindex(list(MEASURE_LABELS)).dropna()
    if totals.empty:
        missing = _(
            "Too few visitors are seen at once. Signalling of more phones, for two weeks or more "
            "and with ids that do not change daily, would add this."
        )
        return Section(_("Visitors"), question=Question.VISITORS, missing=missing)
    counts = totals.map(format_count)
    findings = []
    if {"overnight_trips", NIGHTS} <= set(counts.index):
        text = _(
            "Visitors made {trips} overnight visits, and spent {nights} nights in the city.",
            trips=counts["overnight_trips"],
            nights=counts[NIGHTS],
        )
        findings.append(text)
    if "day_trips" in counts:
        findings.append(_("{count} visits lasted a day or less.", count=counts["day_trips"]))
    method = _(
        "A visitor neither lives nor works here, and does not come every week. Someone who makes "
        "no stop is only passing through, and is not a visitor. Visitors are weighted as residents "
        "are, which is right if the operator has the same share of both."
    )
    blocks = [
        *_build_date_figures(publication, rows.dropna(subset="day")),
        *_build_length_figures(publication),
        *_build_zone_figures(publication, basemap),
        *_build_attribute_figures(publication),
    ]
    headlines = [(counts[NIGHTS], _("visitor nights"))] if NIGHTS in counts else []
    return Section(_("Visitors"), [method], blocks, findings, headlines, Question.VISITORS, 10)


def _build_date_figures(publication: Publication, rows: pd.DataFrame) -> Iterator[Figure]:
    views: Views = {}
    for measure, label in MEASURE_LABELS.items():
        if len(values := rows[rows["measure"] == measure].set_index("day")["value"].sort_index()):
            table = values.rename(lambda day: date.fromordinal(day).isoformat()).to_frame("")
            axes = charts.build_axis(type="date"), charts.build_axis(_(label))
            views[(_(label),)] = charts.build_column_chart(
                table, {"": palette.PRIMARY_COLOUR}, *axes
            )
    if views:
        caption = _(
            "A visit is counted on the date of arrival, and a night on the date of its morning. "
            "Dates with too few visitors are blank."
        )
        yield Figure(_("Visitors by date"), caption, views, [_("Count")])


def _build_length_figures(publication: Publication) -> Iterator[Figure]:
    if not publication.has_rows("visit_lengths"):
        return
    values = publication.get_rows("visit_lengths").set_index("night_count")["value"].sort_index()
    names = {
        0: _("No night"),
        1: _("1 night"),
        MAX_NIGHT_COUNT: _("{count} nights or more", count=MAX_NIGHT_COUNT),
    }
    values = values.rename(lambda count: names.get(count) or _("{count} nights", count=count))
    view = charts.build_bar_chart(values, list(map(format_count, values)), _("Visits"))
    caption = _("The visits whose start and end were both seen.")
    caption += describe_suppression(publication.tables["visit_lengths"], _("visits"))
    yield Figure(_("How long visitors stay"), caption, {(): view})


def _build_zone_figures(publication: Publication, basemap: Basemap) -> Iterator[Figure]:
    if not publication.has_rows("visitor_zones"):
        return
    rows, zoning = publication.get_rows("visitor_zones"), publication.metadata.zoning
    views: Views = {}
    rows = rows[rows["zone"].fillna(OUTSIDE) != OUTSIDE]
    for measure, label in ZONE_LABELS.items():
        if len(zones := rows[rows["measure"] == measure]):
            codes, classes = zones["zone"], palette.ColourClasses.build_sequential(zones["value"])
            views[(_(label),)] = maps.build_polygon_view(
                zoning.get_shapes(codes), zones["value"], classes, _(label), zoning.get_names(codes)
            )
    if views:
        caption = _("Zones with too few visitors are blank.")
        yield basemap.build_figure(_("Where visitors sleep and stop"), caption, views, [_("Count")])


def _build_attribute_figures(publication: Publication) -> Iterator[Figure]:
    if not publication.has_rows("visitor_attributes"):
        return
    rows = publication.get_rows("visitor_attributes")
    views: Views = {}
    for (attribute, measure), groups in rows.groupby(["attribute", "measure"]):
        values = groups.dropna(subset="group").set_index("group")["value"].nlargest(MAX_LISTED_ROWS)
        if len(values) and measure in MEASURE_LABELS:
            label, shares = _(MEASURE_LABELS[measure]), values / groups["value"].sum()
            texts = list(map(format_percent, shares))
            views[attribute, label] = charts.build_bar_chart(values, texts, label)
    if views:
        caption = _("The largest groups, by the attributes that the signalling carries.")
        yield Figure(_("Who the visitors are"), caption, views, [_("Attribute"), _("Count")])


def _build_event_section(publication: Publication, basemap: Basemap) -> Section:
    title = _("Events and unusual hours")
    method = _(
        "Each zone's hours are compared with at least three like days of the two weeks up to that "
        "date: working days with working days, and days off with days off. Outages of the feed or "
        "of towers are left out."
    )
    if not publication.has_rows("anomaly_spans"):
        paragraphs = [_("No zone was found to be unusually full or empty."), method]
        return Section(title, paragraphs, question=Question.VISITORS, order=20)
    spans = build_anomaly_table(publication)
    observed, expected = spans["observed_population"], spans["expected_population"]
    spans["difference"] = observed.fillna(0) - expected.fillna(0)
    spans = spans.sort_values("difference", key=abs, ascending=False)[:MAX_LISTED_ROWS]
    areas = basemap.find_areas(*publication.metadata.zoning.get_centres(spans["zone"]))
    rows = [
        [
            format_zone_label(span.zone_id, neighbourhood),
            format_date(span.day),
            f"{span.hour_from:02}:00–{span.hour_to:02}:00",
            *(
                _("few") if pd.isna(count) else format_count(count)
                for count in (span.observed_population, span.expected_population)
            ),
        ]
        for span, neighbourhood in zip(spans.itertuples(), areas["neighbourhood"], strict=True)
    ]
    finding = _(
        "{zone} held {observed} people on {date}, {hours}, against {expected} on like days.",
        **dict(zip(("zone", "date", "hours", "observed", "expected"), rows[0], strict=True)),
    )
    header = [_("Zone"), _("Date"), _("Hours"), _("People present"), _("On like days")]
    caption = _("People are averaged over the hours. A crowd near a border shows in several zones.")
    table = TableBlock(_("The largest differences"), caption, header, rows, 3, wide=True)
    return Section(title, [method], [table], [finding], question=Question.VISITORS, order=20)
