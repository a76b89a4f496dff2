"""The section on cultural patterns, and the appendix on how their number was chosen."""

import re
from collections.abc import Iterator
from datetime import date

import numpy as np
import pandas as pd

from urban_assets.culture.pattern_tables import TIMES_OF_DAY
from urban_assets.publish.disclosure.patterns import TIME_OF_DAY_BOUNDS
from urban_assets.publish.disclosure.publication import Publication
from urban_assets.publish.page import charts
from urban_assets.publish.page.basemap import Basemap
from urban_assets.publish.page.blocks import Figure, LegendEntry, Question, Section, View, Views
from urban_assets.publish.page.charts import (
    HOUR_AXIS,
    PERCENT_FORMAT,
    build_axis,
    disaggregate_blocks,
)
from urban_assets.publish.page.palette import (
    GREY,
    PRIMARY_COLOUR,
    SECONDARY_COLOUR,
    TEXT_COLOUR,
    get_pattern_colour,
)
from urban_assets.publish.report.formatting import (
    describe_suppression,
    format_count,
    format_list,
    format_percent,
)
from urban_assets.publish.report.missing import explain_missing_patterns
from urban_assets.translation import mark_message as N_
from urban_assets.translation import translate as _

SOURCE_DESCRIPTIONS = {
    "checkins": N_("The visits are check-ins at cultural venues."),
    "signalling": N_(
        "The visits are leisure and sports stays from signalling, attributed to nearby venues, "
        "so their categories are inferred."
    ),
}
SCALE_NAMES = {
    "time of day": N_("Time of day"),
    "weekday": N_("Day of the week"),
    "month": N_("Month"),
}
NAME_SUFFIXES = [
    f"{days} {hours}".strip() + "s"
    for days in ("", "weekday", "weekend")
    for hours in ("", *TIMES_OF_DAY)
    if days or hours
]
"""The words on time that may follow the categories in a pattern's name."""
MAX_CATEGORY_COUNT = 20


def get_pattern_names(publication: Publication) -> dict[int, str]:
    """Return each published pattern's name, with its words on time translated."""
    suffix_pattern = rf", ({'|'.join(NAME_SUFFIXES)})(?= \(peak |$)"
    return {
        row.pattern: re.sub(suffix_pattern, lambda match: _(", {time}", time=_(match[1])), row.name)
        for row in publication.get_rows("patterns").itertuples()
    }


def get_pattern_labels(publication: Publication) -> dict[int, str]:
    return {
        pattern: f"{pattern}. {name}" for pattern, name in get_pattern_names(publication).items()
    }


def build_sections(publication: Publication, basemap: Basemap | None) -> Iterator[Section]:
    title, question = _("Cultural patterns"), Question.ACTIVITIES
    if not publication.has_rows("patterns"):
        yield Section(title, question=question, missing=explain_missing_patterns(publication))
        return
    lead = _(
        "A pattern is a set of venue categories and times that the same people share. Patterns "
        "are learned from fans: people who visit cultural venues often."
    )
    paragraphs = [
        f"{lead} {_(SOURCE_DESCRIPTIONS[publication.metadata.culture_source or 'checkins'])}"
    ]
    shown_count, total_count = len(publication.get_rows("patterns")), _count_patterns(publication)
    headline = str(total_count), _("cultural patterns")
    if shown_count < total_count:
        headline = (
            str(total_count),
            _("cultural patterns, {count} of them shown", count=shown_count),
        )
        paragraphs.append(
            _(
                "Of the {total} patterns, those with too few people to show are withheld. Shares "
                "are of the visits of all {total}.",
                total=total_count,
            )
        )
    builders = {
        "patterns": _build_share_figure,
        "calendar": _build_calendar_figure,
        "categories": _build_category_figure,
        "profiles": _build_profile_figure,
    }
    figures = [build(publication) for name, build in builders.items() if publication.has_rows(name)]
    figures = [figure for figure in figures if figure.views]
    findings = list(_describe_patterns(publication))
    yield Section(title, paragraphs, figures, findings, [headline], question, order=60)

    builders = {"scores": _build_coherence_figure, "similarity": _build_similarity_figure}
    figures = [build(publication) for name, build in builders.items() if publication.has_rows(name)]
    if figures := [figure for figure in figures if figure.views]:
        yield Section(_("How the cultural patterns were found"), blocks=figures, order=45)


def _count_patterns(publication: Publication) -> int:
    """Return the number of patterns that were fitted, including the withheld ones."""
    if not publication.has_rows("scores"):
        return len(publication.get_rows("patterns"))
    return int(publication.get_rows("scores").set_index("k")["chosen"].idxmax())


def _get_shares(publication: Publication) -> pd.Series:
    """Return each published pattern's share of the visits of all patterns, in descending order."""
    shares = publication.get_rows("patterns").set_index("pattern")["share"]
    return shares.sort_values(ascending=False, kind="stable")


def _describe_patterns(publication: Publication) -> Iterator[str]:
    shares = _get_shares(publication)
    values = {
        "name": get_pattern_names(publication)[shares.index[0]],
        "share": format_percent(shares.iloc[0]),
    }
    if publication.has_rows("fans"):
        yield _(
            "The largest pattern of cultural life is “{name}”, with {share} of the visits of about "
            "{count} fans, the people who visit most often.",
            count=format_count(publication.get_rows("fans")["value"].sum()),
            **values,
        )
    else:
        yield _(
            "The largest pattern of cultural life is “{name}”, with {share} of the visits of fans, "
            "the people who visit most often.",
            **values,
        )
    if publication.has_rows("calendar"):
        visits = publication.get_rows("calendar").groupby("time_of_day")["value"].sum()
        peak = (visits / np.diff(TIME_OF_DAY_BOUNDS)[visits.index]).idxmax()
        yield _(
            "Fans' busiest part of the day is from {start} to {end}, when {share} of their visits "
            "begin.",
            start=f"{TIME_OF_DAY_BOUNDS[peak]:02}:00",
            end=f"{TIME_OF_DAY_BOUNDS[peak + 1]:02}:00",
            share=format_percent(visits[peak] / visits.sum()),
        )


def _build_share_figure(publication: Publication) -> Figure:
    shares = _get_shares(publication)
    colours = [*map(get_pattern_colour, shares.index), GREY]
    shares = shares.rename(get_pattern_labels(publication))
    if suppressed_share := publication.tables["patterns"].suppressed_share:
        shares[_("Withheld patterns")] = suppressed_share
    texts = list(map(format_percent, shares))
    view = charts.build_bar_chart(shares, texts, _("Share of visits"), colours)
    return Figure(_("The patterns"), _("Each is named for its main categories."), {(): view})


def _build_coherence_figure(publication: Publication) -> Figure:
    scores = publication.get_rows("scores").set_index("k")
    names = {
        "tcv": _("Categories and times"),
        "cv": _("Categories only"),
        "lda_cv": _("A model that ignores time"),
    }
    colours = dict(zip(names.values(), (PRIMARY_COLOUR, SECONDARY_COLOUR, GREY), strict=True))
    axes = build_axis(_("Number of patterns"), dtick=1), build_axis(_("Coherence"))
    view = charts.build_line_chart(scores[list(names)].rename(columns=names), colours, *axes)
    count = _count_patterns(publication)
    line = {"type": "line", "yref": "paper", "y0": 0, "y1": 1, "x0": count, "x1": count}
    view.layout["shapes"] = [line | {"line": {"color": TEXT_COLOUR, "width": 1, "dash": "dot"}}]
    caption = _(
        "Higher means that a pattern's categories and times go together more. The dotted line "
        "marks the {count} that were chosen. Coherence is unsteady, so the choice is by how well "
        "the patterns predict fans' other venues.",
        count=count,
    )
    return Figure(_("Coherence by number of patterns"), caption, {(): view}, wide=True)


def _build_share_matrix(publication: Publication, shares: pd.DataFrame) -> View:
    """Draw `shares`, which has a column for each pattern, with the names as a legend."""
    labels = get_pattern_labels(publication)
    shares = shares[shares.columns.intersection(list(labels))]
    legend = [
        LegendEntry(labels[number], get_pattern_colour(number), "dot", 8) for number in shares
    ]
    return charts.build_labelled_heatmap(shares, PERCENT_FORMAT) + View(legend=legend)


def _build_category_figure(publication: Publication) -> Figure:
    rows = publication.get_rows("categories")
    shares = rows.pivot(index="category", columns="pattern", values="share")
    caption = _("The main categories' shares of each pattern. Each column is a pattern.")
    if suppressed_share := publication.tables["categories"].suppressed_share:
        caption += " " + _(
            "Shares leave out categories with too few people, which hold {share} of a pattern's "
            "visits on average.",
            share=format_percent(suppressed_share),
        )
    view = _build_share_matrix(publication, shares.loc[_select_top_categories(publication)])
    return Figure(_("Categories by pattern"), caption, {(): view})


def _select_top_categories(publication: Publication) -> list[str]:
    """Return the categories with the largest shares, grouped by the pattern in which each peaks."""
    rows = publication.get_rows("categories").sort_values("share", ascending=False, kind="stable")
    top_categories = rows.drop_duplicates("category")[:MAX_CATEGORY_COUNT]
    return list(top_categories.sort_values("pattern", kind="stable")["category"])


def _build_profile_figure(publication: Publication) -> Figure:
    rows = publication.get_rows("profiles")
    rows = rows[rows["pattern"].isin(get_pattern_labels(publication))]
    views: Views = {}
    for scale, name in SCALE_NAMES.items():
        if (scale_rows := rows[rows["scale"] == scale])["period"].nunique() > 1:
            shares = scale_rows.pivot(
                index=["position", "period"], columns="pattern", values="share"
            )
            shares = shares.sort_index().droplevel("position").rename(index=_)
            views[(_(name),)] = _build_share_matrix(publication, shares)
    caption = _(
        "Each column is a pattern, and sums to 100%. The parts of the day begin at {times}. Months "
        "also reflect how much data each has.",
        times=format_list(f"{hour:02}:00" for hour in TIMES_OF_DAY.values()),
    )
    caption += describe_suppression(publication.tables["profiles"], _("visits"))
    return Figure(_("Times by pattern"), caption, views, [_("By")])


def _build_calendar_figure(publication: Publication) -> Figure:
    title = _("The calendar of visits")
    rows = publication.get_rows("calendar").dropna(subset="weeks_4")
    rows = rows.sort_values("depth", ascending=False)
    days = publication.get_rows(f"{publication.metadata.culture_source}_days").get("day")
    if days is None or days.empty:
        return Figure(title, "", {})
    period = range(days.min(), days.max() + 1)
    start_day = rows["day"].fillna(7 * rows["week"] + 1).fillna(28 * rows["weeks_4"] + 1)
    start_day -= period.start
    stop_day = start_day + np.select([rows["day"].notna(), rows["week"].notna()], [1, 7], 28)
    start_hour, stop_hour = (
        (rows["hour"] + offset).fillna(
            (rows["time_of_day"] + offset).map(TIME_OF_DAY_BOUNDS.__getitem__).astype(int)
        )
        for offset in (0, 1)
    )
    spans = (
        map(slice, start_hour, stop_hour, strict=False),
        map(slice, start_day.clip(lower=0), stop_day.clip(lower=0), strict=False),
    )
    cells = disaggregate_blocks(
        zip(*spans, rows["value"], strict=True), np.tile(np.isin(period, days), (24, 1))
    )
    dates = [date.fromordinal(day).isoformat() for day in period]
    table = pd.DataFrame(np.where(cells > 0, cells, np.nan), np.arange(24) + 0.5, dates)
    axes = build_axis(type="date"), build_axis(range=[24, 0], **HOUR_AXIS)
    view = charts.build_heatmap(table.rename_axis("hour"), *axes, _("Visits an hour"))
    caption = _("Fans' cultural visits by date and local hour. Blank dates have little or no data.")
    caption += describe_suppression(
        publication.tables["calendar"], _("visits"), _("spread over several hours or dates")
    )
    return Figure(title, caption, {(): view})


def _build_similarity_figure(publication: Publication) -> Figure:
    title = _("Which categories go together")
    if not publication.has_rows("categories"):
        return Figure(title, "", {})
    top_categories = _select_top_categories(publication)
    pairs = publication.get_rows("similarity").pivot(
        index="category", columns="other", values="similarity"
    )
    view = charts.build_labelled_heatmap(
        pairs.reindex(top_categories, columns=top_categories), ".1f", rotate_labels=True
    )
    caption = _(
        "Near 1, two categories belong to the same patterns. The main categories are shown, by "
        "pattern."
    )
    return Figure(title, caption, {(): view}, wide=True)
