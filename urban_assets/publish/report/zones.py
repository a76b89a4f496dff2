"""The zone explorer: a zone's profile, and its flows by direction, period and day type.

`page/scripts/zones.js` builds each view from the arrays that are made here.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import coo_array, csr_array

from urban_assets.geo.plane import FloatArray
from urban_assets.geo.squares import Codes
from urban_assets.geo.zoning import OUTSIDE, Zones
from urban_assets.publish.disclosure.publication import Publication
from urban_assets.publish.matrices import MAX_ESTIMATED_ZONES, estimate_zone_matrices
from urban_assets.publish.page.basemap import Basemap
from urban_assets.publish.page.blocks import Question, Section
from urban_assets.publish.page.layers import Geometry, Json, simplify_shapes
from urban_assets.publish.page.maps import MAX_VERTICES, round_values
from urban_assets.publish.report.formatting import (
    DAY_TYPE_LABELS,
    format_count,
    format_percent,
    format_zone_label,
)
from urban_assets.translation import mark_message as N_
from urban_assets.translation import translate as _
from urban_assets.travel.flows import ENDPOINTS

PERIOD_NAMES = {
    "am_peak": N_("Morning peak"),
    "midday": N_("Midday"),
    "pm_peak": N_("Evening peak"),
    "evening": N_("Evening"),
    "night": N_("Night"),
}
PROFILE_LABELS = {
    "resident_count": N_("Residents"),
    "job_count": N_("Jobs and places of study"),
    "mean_commute_minutes": N_("Mean commute in minutes"),
    "self_containment": N_("Residents who work in their own zone"),
}
MAX_ZONES = 5000
MAX_LINKS, MAX_LINKS_PER_VIEW = 400_000, 20
"""A link takes about 3 bytes of the page."""


def build_sections(publication: Publication, basemap: Basemap | None) -> Iterator[Section]:
    if not basemap or not publication.has_rows("zone_trips"):
        return
    title, zoning = _("Each zone"), publication.metadata.zoning
    totals = publication.get_rows("zone_trips").groupby("zone")["value"].sum()
    if isinstance(zoning, Zones):
        totals = totals.reindex(range(len(zoning.table)), fill_value=0)
    if totals.empty:
        text = _("Zones in the folder zones/, or more phones, would add this.")
        yield Section(title, question=Question.TRAVEL, missing=text)
        return
    codes = totals.nlargest(MAX_ZONES).index.to_numpy(np.int64)
    explorer = _describe_zones(publication, basemap, codes) | _tabulate_trips(publication, codes)
    caption = _(
        "Door-to-door trips on an average day of the chosen type. Only the zone's busiest links "
        "are drawn. A dash means too few people to show."
    )
    if _is_estimated(publication):
        caption += " " + _(
            "Where too few people make a journey, its figure is an estimate from merged areas, "
            "as in zone_matrices.omx."
        )
    controls = [_("Zone"), _("Direction"), _("Time"), _("Days")]
    figure = basemap.build_figure(_("The profile and flows of one zone"), caption, {}, controls)
    paragraph = _("Choose a zone from the list, or click one on the map.")
    blocks = [replace(figure, explorer=explorer)]
    yield Section(title, [paragraph], blocks, question=Question.TRAVEL, order=40)


def _describe_zones(publication: Publication, basemap: Basemap, codes: Codes) -> Json:
    """Return the zones' labels, shapes, profiles, and `population` by day type, zone and hour."""
    zoning, day_types = publication.metadata.zoning, list(publication.metadata.date_counts)
    areas = basemap.find_areas(*zoning.get_centres(codes))
    if isinstance(zoning, Zones):
        names = zoning.get_names(codes).tolist()
    else:
        names = [f"{area.lat:.3f}, {area.lon:.3f}" for area in areas.itertuples()]
    population = _build_array(
        publication, "zone_population", day_type=day_types, zone=codes, hour=range(24)
    )
    return {
        "labels": list(map(format_zone_label, names, areas["neighbourhood"], strict=True)),
        "shapes": Geometry.from_polygons(simplify_shapes(zoning.get_shapes(codes), MAX_VERTICES)),
        "centres": Geometry.from_points(areas["lon"], areas["lat"]),
        "profile": list(_iterate_profile(publication, codes)),
        "population": round_values(population),
    }


def _iterate_profile(publication: Publication, codes: Codes) -> Iterator[tuple[str, pd.Series]]:
    """Yield the label of each indicator, and its formatted value in each zone; NaN if withheld."""
    if not publication.has_rows("zone_indicators"):
        return
    rows, zoning = publication.get_rows("zone_indicators"), publication.metadata.zoning
    values = rows.pivot(index="zone_id", columns="indicator", values="value")
    values = values.reindex(zoning.get_names(codes))
    for indicator, label in PROFILE_LABELS.items():
        if indicator in values:
            format_value = format_percent if indicator == "self_containment" else format_count
            yield _(label), values[indicator].map(format_value, na_action="ignore")


def _build_array(publication: Publication, table_name: str, **axes: object) -> FloatArray:
    """Return the table's `value` with an axis for each key in `axes`; NaN where it has no row."""
    index = pd.MultiIndex.from_product(axes.values(), names=list(axes))
    if not publication.has_rows(table_name):
        return np.full(index.levshape, np.nan)
    values = publication.get_day_type_rows(table_name).groupby(list(axes))["value"].sum()
    return np.reshape(values.reindex(index).to_numpy(float, copy=True), index.levshape)


def _tabulate_trips(publication: Publication, codes: Codes) -> Json:
    """Return arrays by day type, period, direction and zone. Period 0 is the whole day.

    A partner is an index into `codes`. The index `len(codes)` stands for outside the zones.
    """
    day_types, hour_periods = (
        list(publication.metadata.date_counts),
        publication.metadata.hour_periods,
    )
    starts = [hour for hour in range(24) if hour_periods[hour] != hour_periods[hour - 1]] or [0]
    periods = [hour_periods[hour] for hour in starts]
    shape = len(day_types), 1 + len(periods), 2, len(codes)
    link_count = int(np.clip(MAX_LINKS // np.prod(shape), 3, MAX_LINKS_PER_VIEW))
    partners, trips = np.zeros((*shape, link_count), int), np.zeros((*shape, link_count))
    sums, inner_trips = np.zeros(shape), np.zeros(shape)

    def store_matrix(day_index: int, period_index: int, matrix: csr_array) -> None:
        for direction, oriented in enumerate([matrix, matrix.T.tocsr()]):
            key = day_index, period_index, direction
            sums[key], inner_trips[key] = oriented.sum(axis=1)[:-1], oriented.diagonal()[:-1]
            partners[key], trips[key] = _find_top_links(oriented, link_count)

    day_matrices: dict[str, csr_array] = {}
    for day_type, period, matrix in _iterate_matrices(publication, codes):
        day_matrices[day_type] = day_matrices.get(day_type, 0) + matrix
        if period:
            store_matrix(day_types.index(day_type), 1 + periods.index(period), matrix)
    for day_type, matrix in day_matrices.items():
        store_matrix(day_types.index(day_type), 0, matrix)
    totals = _build_array(
        publication,
        "zone_trips",
        day_type=day_types,
        time_period=periods,
        direction=[0, 1],
        zone=codes,
    )
    if _is_estimated(publication):
        totals = np.where(np.isnan(totals), sums[:, 1:], totals)
    totals = np.concatenate([np.nansum(totals, axis=1, keepdims=True), totals], axis=1)
    period_labels = [
        f"{_(PERIOD_NAMES.get(period, period))} {start:02}:00–{end:02}:00"
        for period, start, end in zip(periods, starts, np.roll(starts, -1), strict=True)
    ]
    return {
        "day_types": [_(DAY_TYPE_LABELS[day_type]) for day_type in day_types],
        "periods": [_("Whole day"), *period_labels],
        "link_count": link_count,
        "partners": partners.ravel(),
        **{
            name: round_values(values.round(1)).ravel()
            for name, values in [("trips", trips), ("inner_trips", inner_trips), ("totals", totals)]
        },
    }


def _is_estimated(publication: Publication) -> bool:
    """Return whether merged rows are spread over their zones. Private rows are never merged."""
    zoning = publication.metadata.zoning
    has_few_zones = isinstance(zoning, Zones) and len(zoning.table) <= MAX_ESTIMATED_ZONES
    return publication.min_people > 1 and has_few_zones


def _iterate_matrices(
    publication: Publication, codes: Codes
) -> Iterator[tuple[str, str | None, csr_array]]:
    """Yield each day type and period, None if merged, with its matrix over `codes` and outside."""
    index = pd.Index([*codes, OUTSIDE])

    def build_matrix(origins: ArrayLike, destinations: ArrayLike, values: FloatArray) -> csr_array:
        cells = np.array([index.get_indexer(origins), index.get_indexer(destinations)])
        is_listed = (cells >= 0).all(axis=0)
        return csr_array((values[is_listed], tuple(cells[:, is_listed])), (len(index),) * 2)

    if _is_estimated(publication):
        for day_type, period, zones, matrix in estimate_zone_matrices(publication):
            cells = coo_array(matrix)
            yield day_type, period, build_matrix(zones[cells.row], zones[cells.col], cells.data)
    elif publication.has_rows("linked_flows"):
        rows = publication.get_day_type_rows("linked_flows").dropna(subset=ENDPOINTS)
        for (day_type, period), links in rows.groupby(["day_type", "time_period"]):
            origins, destinations = links[ENDPOINTS].to_numpy(np.int64).T
            yield day_type, period, build_matrix(origins, destinations, links["value"].to_numpy())


def _find_top_links(matrix: csr_array, link_count: int) -> tuple[Codes, FloatArray]:
    """Return the columns and values of the largest off-diagonal cells of each row but the last."""
    columns, values = np.zeros((2, matrix.shape[0] - 1, link_count))
    for row in range(len(columns)):
        span = slice(*matrix.indptr[row : row + 2])
        row_values = np.where(matrix.indices[span] == row, 0, matrix.data[span])
        top = np.arange(len(row_values))
        if len(top) > link_count:
            top = np.argpartition(-row_values, link_count)[:link_count]
        top = top[np.argsort(-row_values[top], stable=True)]
        columns[row, : len(top)], values[row, : len(top)] = (
            matrix.indices[span][top],
            row_values[top],
        )
    return columns.astype(np.int64), values
