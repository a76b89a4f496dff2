"""Trip matrices for a transport model: as published, and estimated for every pair of zones."""

from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import coo_array

from urban_assets.geo.plane import FloatArray
from urban_assets.geo.squares import Codes
from urban_assets.geo.zoning import Zones
from urban_assets.publish.allocation import Allocator
from urban_assets.publish.area_numbers import list_areas
from urban_assets.publish.disclosure.hierarchy import get_finest_area
from urban_assets.publish.disclosure.mobility import decode_key
from urban_assets.publish.disclosure.publication import Publication
from urban_assets.publish.omx import Matrix, write_omx
from urban_assets.tables.travel import TRIP_PURPOSES
from urban_assets.travel.flows import ENDPOINTS
from urban_assets.vocabulary import ACTIVITIES

MAX_ESTIMATED_ZONES = 3000
"""Estimated matrices are dense. For this many zones they take about 1.5 GB to compute."""
ESTIMATE_DECIMALS = 4
DIRECTIONS = ["departures", "arrivals"]
CLASS_KEYS = ["trip_purpose", "is_to_home"]
ALL_PURPOSES = "all"

type Values = coo_array | FloatArray
type Classes = Mapping[tuple[str | None, bool], Values]
"""One period's matrix for each trip purpose, None if merged, and whether its trips end at home."""


def write_published_matrices(publication: Publication, path: Path) -> dict[str, str]:
    """Write the published rows over all areas. A merged area has a row and a column of its own."""
    areas = list_areas(publication)

    def build_matrix(rows: pd.DataFrame) -> coo_array:
        index = pd.Index(areas["code"])
        cells = tuple(index.get_indexer(get_finest_area(rows, end)) for end in ENDPOINTS)
        return coo_array((rows["value"].to_numpy(), cells), shape=(len(areas),) * 2)

    matrices: list[Iterator[Matrix]] = []
    if publication.has_rows("flows"):
        flows = publication.get_rows("flows")
        activities = flows.groupby(decode_key(flows["activity"], list(ACTIVITIES)))
        matrices.append(
            Matrix(name, f"Moves to `{name}` activities on an average day", build_matrix(rows))
            for name, rows in [("all", flows), *activities]
        )
    for day_type, day_rows in _group_day_types(publication):
        periods = (
            (period, {key: build_matrix(rows) for key, rows in classes.items()})
            for period, classes in _group_periods(day_rows)
        )
        matrices.append(_combine_classes(day_type, periods))
    return write_omx(path, "area", areas["number"], chain.from_iterable(matrices))


def write_estimated_matrices(publication: Publication, path: Path) -> dict[str, str]:
    """Write matrices over the user's zones alone, and `outside` if it has a published row."""
    if not (allocator := _build_allocator(publication)):
        return {}
    matrices = chain.from_iterable(
        _combine_classes(
            day_type, _estimate_periods(publication, allocator, day_type, rows), "Estimated trips"
        )
        for day_type, rows in _group_day_types(publication)
    )
    rounded = (item._replace(values=item.values.round(ESTIMATE_DECIMALS)) for item in matrices)
    numbers = list_areas(publication).set_index("code")["number"][allocator.codes]
    return write_omx(path, "zone", numbers, rounded)


def estimate_zone_matrices(
    publication: Publication,
) -> Iterator[tuple[str, str | None, Codes, FloatArray]]:
    """Yield each day type, period (None if merged), zone codes and estimate for all purposes.

    It yields nothing for a city with no zones, or with over `MAX_ESTIMATED_ZONES`.
    """
    if allocator := _build_allocator(publication):
        for day_type, rows in _group_day_types(publication):
            for period, classes in _estimate_periods(publication, allocator, day_type, rows):
                yield day_type, period, allocator.codes, np.asarray(sum(classes.values()))


def _build_allocator(publication: Publication) -> Allocator | None:
    zoning = publication.metadata.zoning
    if not isinstance(zoning, Zones) or len(zoning.table) > MAX_ESTIMATED_ZONES:
        return None
    areas = list_areas(publication).query("kind in ('zone', 'outside')")
    return Allocator(zoning, areas["code"].to_numpy(np.int64))


def _estimate_periods(
    publication: Publication, allocator: Allocator, day_type: str, day_rows: pd.DataFrame
) -> Iterator[tuple[str | None, Classes]]:
    ends = publication.get_day_type_rows("zone_trips").query("day_type == @day_type")
    for period, classes in _group_periods(day_rows):
        rows = ends[ends["time_period"] == period] if period else ends.dropna(subset="time_period")
        departures, arrivals = (
            sum(
                (
                    allocator.allocate_totals(period_rows)
                    for _, period_rows in rows[rows["direction"] == index].groupby("time_period")
                ),
                np.zeros(len(allocator.codes)),
            )
            for index in range(len(DIRECTIONS))
        )
        matrices = allocator.allocate_trips(list(classes.values()), departures, arrivals)
        yield period, dict(zip(classes, matrices, strict=True))


def _group_day_types(publication: Publication) -> list[tuple[str, pd.DataFrame]]:
    if not publication.has_rows("linked_flows"):
        return []
    return list(publication.get_day_type_rows("linked_flows").groupby("day_type"))


def _group_periods(
    rows: pd.DataFrame,
) -> Iterator[tuple[str | None, dict[tuple[str | None, bool], pd.DataFrame]]]:
    """Yield each period, None if merged, with its rows by the keys of `Classes`."""
    rows = rows.fillna({"time_period": "", "trip_purpose": "", "is_to_home": 0})
    for period, period_rows in rows.groupby("time_period"):
        classes = period_rows.groupby(CLASS_KEYS)
        yield (
            period or None,
            {(name or None, bool(to_home)): rows for (name, to_home), rows in classes},
        )


def _combine_classes(
    day_type: str, periods: Iterator[tuple[str | None, Classes]], subject: str = "Trips"
) -> Iterator[Matrix]:
    """Yield the matrices of each period, and then of the whole day, in both forms."""
    day_classes: dict[tuple[str | None, bool], Values] = {}
    for period, classes in periods:
        for key, values in classes.items():
            day_classes[key] = day_classes[key] + values if key in day_classes else values
        if period:
            yield from _list_purpose_matrices(day_type, period, classes, subject)
    yield from _list_purpose_matrices(day_type, None, day_classes, subject)


def _list_purpose_matrices(
    day_type: str, period: str | None, classes: Classes, subject: str
) -> Iterator[Matrix]:
    prefix = f"{day_type}_{period}" if period else day_type
    span = f"leaving in `{period}` of" if period else "in the whole of"
    for purpose in ALL_PURPOSES, *TRIP_PURPOSES:
        selected = {key: classes[key] for key in classes if purpose in (ALL_PURPOSES, key[0])}
        text = f"{subject} of purpose `{purpose}` {span} an average {day_type} date"
        forms = {"": ("origin to destination", list(selected.values()))}
        if purpose != ALL_PURPOSES:
            terms = [values.T if to_home else values for (_, to_home), values in selected.items()]
            forms["_PA"] = "production to attraction", terms
        for suffix, (form, terms) in forms.items():
            total = sum(terms, 0 * next(iter(classes.values())))
            values = total if isinstance(total, np.ndarray) else coo_array(total)
            yield Matrix(f"{prefix}_{purpose}{suffix}", f"{text}, from {form}", values)
