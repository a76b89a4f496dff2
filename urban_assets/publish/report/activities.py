"""The section on daily activities: their counts, hours, chains, durations and locations."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from urban_assets.publish.disclosure.mobility import decode_chain
from urban_assets.publish.disclosure.publication import Publication
from urban_assets.publish.page import charts, maps
from urban_assets.publish.page.basemap import Basemap
from urban_assets.publish.page.blocks import Figure, Question, Section, TableBlock, Views
from urban_assets.publish.page.charts import HOUR_AXIS, build_axis, disaggregate_blocks
from urban_assets.publish.page.palette import ACTIVITY_COLOURS
from urban_assets.publish.report.basemap import locate_squares
from urban_assets.publish.report.day_types import build_day_type_table, describe_average_day
from urban_assets.publish.report.formatting import (
    DAY_TYPE_LABELS,
    describe_peak,
    describe_suppression,
    format_chain,
    format_count,
    format_percent,
    format_share_of,
    get_activity_name,
)
from urban_assets.publish.report.missing import explain_missing_signalling
from urban_assets.translation import translate as _
from urban_assets.vocabulary import ACTIVITIES

HOME, WORK, SHOPPING, LEISURE = range(4)
MIXED_COLOUR = "#e3e6e9"

FigureAndFindings = tuple[Figure, list[str]]


def build_sections(publication: Publication, basemap: Basemap | None) -> Iterator[Section]:
    title, question = _("Daily life"), Question.ACTIVITIES
    if not publication.has_rows("visits"):
        yield Section(title, question=question, missing=explain_missing_signalling(publication))
        return
    builders = {
        "visits": _build_count_figure,
        "presence": _build_hourly_figure,
        "chains": _build_chain_figure,
        "timing": _build_timing_figure,
    }
    results = [build(publication) for name, build in builders.items() if publication.has_rows(name)]
    if basemap:
        results.append((_build_activity_map(publication, basemap), []))
    weighting_text = (
        _("Figures are for an average day, weighted to the census by home zone.")
        if publication.metadata.is_weighted
        else _(
            "Figures are for an average day, and count the phones seen, not the whole population."
        )
    )
    blocks: list[Figure | TableBlock] = [figure for figure, _findings in results if figure.views]
    if table := build_day_type_table(publication):
        blocks.insert(2, table)
    lead = _("A stay is a stop of a phone in one place. A model infers its purpose.")
    findings = [finding for _figure, findings in results for finding in findings]
    paragraph = f"{lead} {weighting_text} {describe_average_day(publication)}"
    yield Section(title, [paragraph], blocks, findings, question=question, order=30)


def _get_activity_colours() -> dict[str, str]:
    return {_(ACTIVITIES[code]): colour for code, colour in ACTIVITY_COLOURS.items()}


def _build_count_figure(publication: Publication) -> FigureAndFindings:
    stays = publication.get_rows("visits").groupby("activity")["value"].sum()
    stays = stays.rename(get_activity_name)
    texts = [format_share_of(format_count(count), count / stays.sum()) for count in stays]
    colours = list(stays.index.map(_get_activity_colours()))
    view = charts.build_bar_chart(stays, texts, _("Stays a day"), colours)
    caption = _("Stays are cut at midnight, so a night at home counts on both its dates.")
    caption += describe_suppression(publication.tables["visits"], _("stays"))
    return Figure(_("Stays by activity"), caption, {(): view}), []


def _sum_by_hour(rows: pd.DataFrame, mixed_label: str) -> pd.DataFrame:
    """Return the people in `rows` of `presence`, by time of day and activity name."""
    rows = rows.assign(activity=rows["activity"].fillna(len(ACTIVITIES)))
    return rows.pivot_table("value", "hour", "activity", "sum", fill_value=0).rename(
        columns=dict(enumerate([*_get_activity_colours(), mixed_label])),
        index=lambda hour: hour + 0.5,
    )


def _build_hourly_figure(publication: Publication) -> FigureAndFindings:
    mixed_label = _("Too few to tell apart")
    people = _sum_by_hour(publication.get_rows("presence"), mixed_label)
    tables, controls = {_("All days"): people}, [_("Activity")]
    if len(publication.metadata.date_counts) > 1:
        controls.append(_("Days"))
        day_type_rows = publication.get_day_type_rows("presence").groupby("day_type", sort=False)
        for day_type, rows in day_type_rows:
            tables[_(DAY_TYPE_LABELS[day_type])] = _sum_by_hour(rows, mixed_label)
    x_axis, y_axis = build_axis(range=[0, 24], **HOUR_AXIS), build_axis(_("People"))
    colours = _get_activity_colours() | {mixed_label: MIXED_COLOUR}
    views: Views = {
        (name, days)[: len(controls)]: charts.build_column_chart(
            table if name == _("All") else table.reindex(columns=[name], fill_value=0),
            colours,
            x_axis,
            y_axis,
        )
        for name in [_("All"), *people.columns.drop(mixed_label, errors="ignore")]
        for days, table in tables.items()
    }
    if publication.metadata.is_weighted:
        caption = _(
            "People at each activity at half past the hour. Those on the move are not counted. "
            "Those whose phone was silent are assumed to be spread like the others."
        )
    else:
        caption = _(
            "People at each activity at half past the hour. Those on the move are not counted, "
            "nor are those whose phone was silent."
        )
    caption += describe_suppression(publication.tables["presence"], _("person-hours"))
    findings = [
        _(
            "{activity} peaks {hours}, at about {count} people.",
            activity=name,
            hours=describe_peak(people[name]),
            count=format_count(people[name].max()),
        )
        for name in map(get_activity_name, (WORK, SHOPPING, LEISURE))
        if name in people and people[name].any()
    ]
    return Figure(_("Activities by hour"), caption, views, controls, preview=True), findings


def _build_chain_figure(publication: Publication) -> FigureAndFindings:
    table = publication.tables["chains"]
    days = table.rows.set_index("chain")["value"]
    shares = (days / days.sum() * (1 - table.suppressed_share)).nlargest(10)
    shares.index = shares.index.map(decode_chain).map(format_chain)
    texts = list(map(format_percent, shares))
    view = charts.build_bar_chart(shares, texts, _("Share of people's days"))
    caption = _("Each person's stays on one date, in order.")
    caption += describe_suppression(table, _("days"))
    finding = _(
        "The commonest day is “{chain}”, which makes up {share} of people's days.",
        chain=shares.index[0],
        share=texts[0],
    )
    return Figure(_("The ten commonest daily chains"), caption, {(): view}), [finding]


def _build_timing_figure(publication: Publication) -> FigureAndFindings:
    views: Views = {}
    timing = publication.get_rows("timing").dropna(subset="start_12")
    ends_by_midnight = np.add.outer(range(48), range(48)) <= 48
    for activity, rows in sorted(timing.groupby("activity"), key=lambda group: group[0] != WORK):
        cells = disaggregate_blocks(_iterate_timing_blocks(rows), ends_by_midnight)
        table = pd.DataFrame(np.where(cells > 0, cells, np.nan), *[np.arange(48) / 2 + 0.25] * 2)
        max_hours = table.index[np.searchsorted(cells.sum(axis=1).cumsum(), 0.995 * cells.sum())]
        x_axis = build_axis(_("Start"), range=[0, 24], **HOUR_AXIS)
        y_axis = build_axis(_("Duration in hours"), range=[0, max(4, np.ceil(max_hours))])
        views[(get_activity_name(activity),)] = charts.build_heatmap(
            table, x_axis, y_axis, _("Stays a day")
        )
    caption = _("In half hours. No stay runs past midnight, hence the diagonal edge.")
    caption += describe_suppression(
        publication.tables["timing"], _("stays"), _("spread over longer periods")
    )
    return Figure(_("Start time against duration"), caption, views, [_("Activity")]), []


def _iterate_timing_blocks(rows: pd.DataFrame) -> Iterator[tuple[slice, slice, float]]:
    """Yield each row's slices of duration and start, in half hours, and its value; finest first."""
    for _depth, depth_rows in reversed(list(rows.groupby("depth"))):
        key_columns = depth_rows.dropna(axis=1)
        length_step, start_step = (
            min(int(key.removeprefix(prefix)) for key in key_columns if key.startswith(prefix))
            for prefix in ("length_", "start_")
        )
        lengths = depth_rows[f"length_{length_step}"] * length_step
        starts = depth_rows[f"start_{start_step}"] * start_step
        for length, start, value in zip(lengths, starts, depth_rows["value"], strict=True):
            yield slice(length, length + length_step), slice(start, start + start_step), value


def _build_activity_map(publication: Publication, basemap: Basemap) -> Figure:
    views: Views = {
        (get_activity_name(activity),): maps.build_density_view(rows, _("Stays a day per km²"))
        for activity, rows in locate_squares(publication.get_rows("visits")).groupby("activity")
    }
    caption = _(
        "Counted on 200 m squares, with softened edges. Positions come from towers, so they may "
        "be some hundreds of metres off."
    )
    caption += describe_suppression(
        publication.tables["visits"], _("stays"), _("in larger squares")
    )
    title = _("Where each activity takes place")
    return basemap.build_figure(title, caption, views, [_("Activity")], preview=True, featured=True)
