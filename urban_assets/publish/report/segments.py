"""The section on kinds of resident: the size of each segment, and where its people live."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from urban_assets.geo.zoning import OUTSIDE
from urban_assets.publish.disclosure.hierarchy import Areas
from urban_assets.publish.disclosure.publication import Publication
from urban_assets.publish.page import charts, maps
from urban_assets.publish.page.basemap import Basemap
from urban_assets.publish.page.blocks import Figure, Question, Section, TableBlock, Views
from urban_assets.publish.page.palette import ColourClasses
from urban_assets.publish.report.formatting import (
    describe_suppression,
    format_count,
    format_percent,
    format_share_of,
)
from urban_assets.publish.report.missing import explain_missing_signalling
from urban_assets.publish.subjects.segments import compute_area_shares
from urban_assets.tables import segments as names
from urban_assets.translation import mark_message as N_
from urban_assets.translation import translate as _

LABELS = {
    names.DAY_WORKER: (N_("Day workers"), N_("At one workplace for a full day on most weekdays")),
    names.STUDENT: (N_("Students"), N_("At a school or university on weekdays, for school hours")),
    names.PART_TIME_WORKER: (
        N_("Part-time workers"),
        N_("At work on fewer days, or for less time"),
    ),
    names.NIGHT_WORKER: (N_("Night workers"), N_("At work at night, and at home by day")),
    names.ON_THE_ROAD: (N_("On the road"), N_("Moving for four hours or more on most weekdays")),
    names.OUT_AND_ABOUT: (N_("Out and about"), N_("No workplace, and out for much of the day")),
    names.MOSTLY_AT_HOME: (N_("Mostly at home"), N_("No workplace, and short outings")),
}
MIN_MAPPED_SHARE = 0.8
"""A map uses the finest areas in which this share of the segment is published."""


def build_sections(publication: Publication, basemap: Basemap | None) -> Iterator[Section]:
    title, question = _("Kinds of resident"), Question.HOMES
    if not publication.has_rows("segments"):
        yield Section(title, question=question, missing=explain_missing_signalling(publication))
        return
    table = publication.tables["segments"]
    counts = table.rows.groupby("segment")["value"].sum().sort_values(ascending=False)
    shares = counts / counts.sum() * (1 - table.suppressed_share)
    labels = [_(LABELS[segment][0]) for segment in counts.index]
    texts = list(map(format_share_of, map(format_count, counts), shares, strict=True))
    chart = charts.build_bar_chart(counts.set_axis(labels), texts, _("Residents"))
    caption = _("Each resident is of one kind, judged from up to 14 days of their movements.")
    caption += describe_suppression(table, _("residents"))
    blocks: list[Figure | TableBlock] = [Figure(_("Residents by kind"), caption, {(): chart})]
    if basemap and (views := _build_map_views(publication, counts.index)):
        caption = _(
            "The share of each area's residents. Zones are merged where a kind has too few people, "
            "and an area is blank if it still has too few."
        )
        blocks.append(basemap.build_figure(_("Where each kind lives"), caption, views, [_("Kind")]))
    definitions = [[_(text) for text in LABELS[segment]] for segment in counts.index]
    caption = _("The kinds describe how people move. They are not occupations.")
    blocks.append(
        TableBlock(_("What the kinds mean"), caption, [_("Kind"), _("Routine")], definitions, 2)
    )
    finding = _(
        "The commonest kind of resident is “{kind}”, with {share} of residents.",
        kind=labels[0],
        share=format_percent(shares.iloc[0]),
    )
    yield Section(title, [], blocks, [finding], question=question, order=60)


def _build_map_views(publication: Publication, segments: pd.Index) -> Views:
    rows, zoning = publication.get_rows("segments"), publication.metadata.zoning
    views: Views = {}
    for segment in segments:
        is_segment = rows["segment"] == segment
        for [key] in reversed(Areas("zone").levels):
            is_mapped = is_segment & rows[key].notna() & (rows[key] != OUTSIDE)
            if rows["value"][is_mapped].sum() < MIN_MAPPED_SHARE * rows["value"][is_segment].sum():
                continue
            shares = compute_area_shares(publication, key)[is_mapped].dropna()
            percentages = 100 * shares.groupby(rows[key]).sum().clip(upper=1)
            if len(codes := percentages.index.to_numpy(np.int64)) > 1:
                views[(_(LABELS[segment][0]),)] = maps.build_polygon_view(
                    zoning.get_shapes(codes),
                    percentages.to_numpy(),
                    ColourClasses.build_linear(percentages),
                    _("% of residents"),
                    zoning.get_names(codes),
                )
            break
    return views
