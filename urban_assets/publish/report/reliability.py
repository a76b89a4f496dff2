"""The appendices on data quality and privacy."""

from collections.abc import Iterator
from datetime import date

import pandas as pd

from urban_assets.publish.disclosure.publication import Publication
from urban_assets.publish.page import charts
from urban_assets.publish.page.basemap import Basemap
from urban_assets.publish.page.blocks import Figure, Section, TableBlock
from urban_assets.publish.page.charts import build_axis
from urban_assets.publish.page.palette import PRIMARY_COLOUR
from urban_assets.publish.report.formatting import (
    SOURCE_NAMES,
    describe_suppression,
    format_count,
    format_date,
    format_list,
    format_percent,
)
from urban_assets.translation import mark_message as N_
from urban_assets.translation import translate as _

MISSING_LAYER_HINTS = {
    "streets": N_(
        "An OpenStreetMap extract in the folder osm/ would give the maps streets, water and names."
    ),
    "venues": N_("A list of venues in the folder venues/ would complete the supply."),
    "zones": N_("Zones with populations, in the folder zones/, would scale counts to the census."),
}
USER_LABELS = {"signalling": N_("phones seen a day"), "checkins": N_("check-in users a day")}
OUTCOME_LABELS = {
    "kept": N_("Rows used"),
    "duplicate": N_("Rows that repeat another"),
    "unknown_cell": N_("Rows at a tower whose position is not known"),
    "unknown_venue": N_("Rows at a venue whose position is not known"),
}
CHECK_LABELS = {
    "volume": N_("Dates with far more or fewer rows than usual"),
    "missing_date": N_("Gaps of one or more dates with no rows"),
    "outage": N_("Dates with some hours missing"),
    "unknown_cells": N_("Dates with many rows at towers whose position is not known"),
}
SPARSE_COVERAGE = 0.6
TABLE_TITLES = {
    "visits": N_("Activity maps"),
    "presence": N_("Population present"),
    "chains": N_("Daily chains"),
    "timing": N_("Start time against duration"),
    "flows": N_("Flows"),
    "calendar": N_("The calendar of visits"),
    "categories": N_("Categories by pattern"),
    "profiles": N_("Times by pattern"),
    "surfaces": N_("Demand and supply"),
}


def build_sections(publication: Publication, basemap: Basemap | None) -> Iterator[Section]:
    sources = [source for source in SOURCE_NAMES if publication.has_rows(f"{source}_days")]
    blocks: list[Figure | TableBlock] = [
        _build_volume_figure(publication, source) for source in sources
    ]
    if publication.has_rows("outcomes"):
        blocks.append(_build_outcome_table(publication))
    layers = publication.metadata.layers
    paragraphs = [
        _(hint) for name, hint in MISSING_LAYER_HINTS.items() if not layers[name].row_count
    ]
    exclusion_text = " ".join(_describe_exclusions(publication))
    findings = [exclusion_text] if exclusion_text else []
    findings += [
        _(
            "A phone is heard in only {share} of a day's hours, so many trips and short stays are "
            "missed, and days look simpler than they are.",
            share=format_percent(share),
        )
        for share in publication.get_rows("coverage").get("share", [])
        if share < SPARSE_COVERAGE
    ]
    headlines = [
        (format_count(counts.median()), _(USER_LABELS[source]))
        for source in sources
        if len(counts := _get_complete_user_counts(publication, source))
    ]
    if paragraphs or blocks or findings:
        yield Section(_("The data"), paragraphs, blocks, findings, headlines, order=20)
    if publication.min_people > 1 and publication.metadata.sources & set(SOURCE_NAMES):
        yield _build_privacy_section(publication)


def _describe_exclusions(publication: Publication) -> Iterator[str]:
    """Yield the findings on the incomplete dates, which are excluded from every average."""
    if not (table := publication.tables.get("incomplete_dates")):
        return
    if len(table.rows):
        yield _(
            "The signalling is incomplete on {dates}: it starts late, stops early, has a gap of "
            "hours or lacks most phones. The average day leaves such dates out.",
            dates=format_list(map(format_date, table.rows["day"])),
        )
    if table.suppressed_share:
        yield _("Dates with too few people to show are left out of the average day.")
    if (len(table.rows) or table.suppressed_share) and "visits" not in publication.tables:
        yield _("No date is complete, so there is no average day and there are no flows.")


def _build_privacy_section(publication: Publication) -> Section:
    text = _(
        "No figure in this report or its exports rests on fewer than {count} distinct people. "
        "Where people are few, areas and periods were merged, and what was still too thin was "
        "withheld. Counts of people are rounded up or down to a multiple of {count}, so small "
        "figures are rough and totals may differ between charts.",
        count=publication.min_people,
    )
    rows = [
        [
            _(title),
            format_percent(table.coarsened_share) if "depth" in table.rows else "",
            format_percent(table.suppressed_share),
        ]
        for name, title in TABLE_TITLES.items()
        if (table := publication.tables.get(name))
    ]
    listing = TableBlock(
        _("What was merged and withheld"),
        _("Shares of what each table counts."),
        [_("Table"), _("Merged"), _("Withheld")],
        rows,
    )
    return Section(_("Privacy"), [text], [listing] if rows else [], order=70)


def _get_daily_user_counts(publication: Publication, source: str) -> pd.Series:
    return publication.get_rows(f"{source}_days").set_index("day")["value"]


def _get_complete_user_counts(publication: Publication, source: str) -> pd.Series:
    incomplete_days = publication.get_rows("incomplete_dates").get("day", [])
    user_counts = _get_daily_user_counts(publication, source)
    return user_counts.drop(incomplete_days if source == "signalling" else [], errors="ignore")


def _build_volume_figure(publication: Publication, source: str) -> Figure:
    user_counts = _get_daily_user_counts(publication, source)
    user_counts.index = [date.fromordinal(day).isoformat() for day in user_counts.index]
    axes = build_axis(type="date"), build_axis(_("People"))
    table = user_counts.rename_axis("date").to_frame("")
    view = charts.build_column_chart(table, {"": PRIMARY_COLOUR}, *axes)
    caption = _("A low or missing bar usually marks a gap in the data.")
    caption += describe_suppression(publication.tables[f"{source}_days"], _("people's days"))
    title = _("{source}: people by date", source=_(SOURCE_NAMES[source]))
    return Figure(title, caption, {(): view})


def _build_outcome_table(publication: Publication) -> TableBlock:
    rows = [
        [
            _(SOURCE_NAMES[row.source]),
            _get_label(OUTCOME_LABELS, row.outcome),
            format_percent(row.share),
        ]
        for row in publication.get_rows("outcomes").itertuples()
    ]
    failures = publication.get_rows("checks").value_counts(["source", "check_name"], sort=False)
    rows += [
        [_(SOURCE_NAMES[source]), _get_label(CHECK_LABELS, check_name), str(count)]
        for (source, check_name), count in failures.items()
    ]
    caption = _("Rows that could not be read, and reasons for under 1% of the rows, are left out.")
    rows.sort(key=lambda row: row[0])
    header = [_("Source"), _("Measure"), _("Value")]
    return TableBlock(_("Rows and checks"), caption, header, rows, text_columns=2, wide=True)


def _get_label(labels: dict[str, str], code: str) -> str:
    return _(labels.get(code, code.replace("_", " ").capitalize()))
