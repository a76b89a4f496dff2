"""The section on the agreement with the totals in surveys/."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from urban_assets.publish.disclosure.publication import Publication
from urban_assets.publish.page import charts, palette
from urban_assets.publish.page.basemap import Basemap
from urban_assets.publish.page.blocks import Figure, Section, TableBlock, View, Views
from urban_assets.publish.report.formatting import (
    DAY_TYPE_LABELS,
    SHORT_ACTIVITY_NAMES,
    format_percent,
)
from urban_assets.translation import mark_message as N_
from urban_assets.translation import translate as _
from urban_assets.travel.flows import ENDPOINTS
from urban_assets.travel.surveys import ALL_PURPOSES, DISTANCE_BANDS_KM

PURPOSE_LABELS = {
    ALL_PURPOSES: N_("All"),
    "HBW": N_("Home and work"),
    "HBO": N_("Home and elsewhere"),
    "NHB": N_("Away from home"),
}
DIMENSION_LABELS = {
    "distance_km": N_("Distance in km"),
    "trip_purpose": N_("Trip purpose"),
    "activity": N_("Activity at the destination"),
    "origin": N_("Departures by zone"),
    "destination": N_("Arrivals by zone"),
}


def build_sections(publication: Publication, basemap: Basemap | None) -> Iterator[Section]:
    if not publication.has_rows("survey_comparison"):
        return
    shares, scores = map(publication.get_rows, ("survey_comparison", "survey_scores"))
    findings, blocks = [], list[Figure | TableBlock]()
    if len(scores):
        first = scores.iloc[0]
        findings.append(
            _(
                "The signalling has {ratio} times the survey's trips. Scaled to the same total, "
                "the two have {share} of their trips between zones in common.",
                ratio=f"{first['trip_ratio']:.2g}",
                share=format_percent(first["common_part"]),
            )
        )
        blocks.append(_build_score_table(scores))
    views: Views = {
        (_format_survey(file, day_type), _(DIMENSION_LABELS[dimension])): _build_view(
            rows, dimension
        )
        for dimension in DIMENSION_LABELS
        for (file, day_type), rows in shares[shares["dimension"] == dimension].groupby(
            ["file", "day_type"]
        )
    }
    caption = _("Distances are between the centres of the survey's zones, in both sources.")
    blocks.append(Figure(_("Shares of trips"), caption, views, [_("Survey"), _("By")], wide=True))
    paragraph = (
        _("The published trips are calibrated to a survey. This comparison is before calibration.")
        if shares["is_calibrated"].any()
        else _("The published trips are not calibrated to a survey.")
    )
    yield Section(_("Agreement with surveys"), [paragraph], blocks, findings, order=20)


def _format_survey(file: str, day_type: str) -> str:
    return _("Survey {name}: {days}", name=file, days=_(DAY_TYPE_LABELS[day_type]))


def _build_score_table(scores: pd.DataFrame) -> TableBlock:
    cells = [
        [
            f"{_format_survey(row.file, row.day_type)}, {_(PURPOSE_LABELS[row.trip_purpose])}",
            f"{row.trip_ratio:.2g}",
            "–" if np.isnan(row.r_squared) else f"{row.r_squared:.2f}",
            format_percent(row.geh_share),
            format_percent(row.common_part),
        ]
        for row in scores.itertuples()
    ]
    caption = _(
        "The ratio is the signalling's trips over the survey's. The other scores are over pairs of "
        "zones, after scaling to the survey's total. A small survey's own noise lowers them."
    )
    header = [_("Trips"), _("Ratio"), "R²", _("GEH under 5"), _("Common part")]
    return TableBlock(_("Trips between zones"), caption, header, cells, wide=True)


def _build_view(rows: pd.DataFrame, dimension: str) -> View:
    survey_label, observed_label = _("Survey"), _("Signalling")
    if dimension in ENDPOINTS:
        axes = (
            charts.build_axis(label, tickformat=".1%") for label in (survey_label, observed_label)
        )
        return charts.build_scatter_chart(
            rows["survey_share"], rows["share"], rows["category"], *axes
        )
    labels = {name: name for name in DISTANCE_BANDS_KM} | {
        name: _(label) for name, label in (PURPOSE_LABELS | SHORT_ACTIVITY_NAMES).items()
    }
    table = rows.set_index("category")[["survey_share", "share"]].reindex(labels).dropna()
    table = table.rename(index=labels).set_axis([survey_label, observed_label], axis=1)
    return charts.build_column_chart(
        table,
        {survey_label: palette.GREY, observed_label: palette.PRIMARY_COLOUR},
        charts.build_axis(_(DIMENSION_LABELS[dimension]), type="category"),
        charts.build_axis(_("Share of trips"), tickformat=".0%"),
        mode="group",
    )
