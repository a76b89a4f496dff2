"""Who comes to a set of places, from where, when and for how long, after disclosure control."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from urban_assets.errors import UserError
from urban_assets.geo.zoning import OUTSIDE, Zones, Zoning
from urban_assets.publish.context import Context
from urban_assets.publish.disclosure.hierarchy import Areas, Hierarchy, get_finest_area
from urban_assets.visitors.catchment_areas import build_catchment_areas
from urban_assets.visitors.catchment_visits import CatchmentInputs, VisitOptions, read_visits
from urban_assets.visitors.time_spans import (
    TimeSpan,
    assign_spans,
    compute_usual_shares,
    list_like_spans,
)
from urban_assets.vocabulary import ACTIVITIES

COLUMNS = ["place", "figure", "group", "key", "value", "low", "high", "people"]
ALL, OTHER, AREA_SEPARATOR = "all", "merged", " + "
DURATION_BANDS: dict[str, float] = {
    "under 30 min": 0,
    "30 to 60 min": 30,
    "1 to 2 h": 60,
    "2 to 4 h": 120,
    "4 to 8 h": 240,
    "over 8 h": 480,
}
DISTANCE_BANDS = {
    "under 1 km": 0,
    "1 to 2 km": 1000,
    "2 to 5 km": 2000,
    "5 to 10 km": 5000,
    "over 10 km": 10_000,
    "no home in the city": np.inf,
}
BANDS = {"duration": DURATION_BANDS, "home_distance": DISTANCE_BANDS}
ZONE_FIGURES = "home_zone", "zone_before", "zone_after"
ACTIVITY_FIGURES = "activity", "activity_before", "activity_after"
FIGURES = "arrival_hour", *BANDS, *ACTIVITY_FIGURES, *ZONE_FIGURES


@dataclass(frozen=True)
class Catchment:
    """`rows` have `COLUMNS`. `value` is the people in the span, or else on an average date."""

    rows: pd.DataFrame
    span_count: int
    like_span_count: int


def compute_catchment(
    context: Context,
    shapes: pd.Series,
    span: TimeSpan | None = None,
    radius_m: float | None = None,
    attribute: str | None = None,
) -> Catchment:
    """Count the people who come to `shapes`, which are in WGS84 and indexed by name.

    Args:
        context: The city's tables and disclosure control.
        shapes: The places.
        span: An event's time, which is compared with like days. By default, every date.
        radius_m: See `build_catchment_areas`.
        attribute: The attribute by which to group people, in place of their user group.
    """
    settings, dates = context.settings, context.average_dates
    if missing_dates := [day for day in span.dates if day not in dates] if span else []:
        raise UserError(
            f"The signalling of {missing_dates[0]} is missing or incomplete. See `urban status`."
        )
    if not dates:
        raise UserError("The city has no stays yet. Put files in signalling/ and use `urban run`.")
    spans = [span] if span else list(map(TimeSpan.from_date, dates))
    like_spans = list_like_spans(span, dates, settings) if span else []
    areas = build_catchment_areas(shapes, context.datasets["towers"].to_pandas(), radius_m)
    visits = read_visits(
        CatchmentInputs(*(context.datasets[name] for name in CatchmentInputs._fields)),
        sorted({day for each_span in (*spans, *like_spans) for day in each_span.dates}),
        VisitOptions(areas, settings.flows.cell_m, context.min_residents, attribute),
    )
    visits = visits[visits["weight"] > 0]
    rows = _drop_small_places(context, assign_spans(visits, spans, settings.timezone))
    rows["duration"] = rows["duration"].dt.total_seconds() / 60
    for key, bands in BANDS.items():
        rows[key] = np.digitize(rows[key].fillna(np.inf), list(bands.values())) - 1
    rows["weight"] /= len(spans)
    tables = [
        _count_people(context, rows, "people"),
        *(_count_by_group(context, rows, figure) for figure in FIGURES),
    ]
    if like_spans:
        like_rows = assign_spans(visits, like_spans, settings.timezone)
        shares = compute_usual_shares(like_rows, len(shapes), len(like_spans))
        like_rows["weight"] *= shares[like_rows["place"], like_rows["span"]]
        like_rows = _drop_small_places(context, like_rows[like_rows["weight"] > 0])
        expected = _count_people(context, like_rows, "expected_people")
        tables[1:1] = expected, _subtract_expected(tables[0], expected)
    if not span:
        day_types = pd.Series([context.day_types[day] for day in dates])
        rows["day_type"] = day_types[rows["span"]].array
        date_counts = day_types.map(day_types.value_counts()).to_numpy()
        rows["weight"] *= len(dates) / date_counts[rows["span"]]
        tables.insert(1, _count_day_types(context, rows))
    table = pd.concat(tables).sort_values("place", kind="stable", ignore_index=True)
    table["place"] = shapes.index[table["place"].astype(int)]
    return Catchment(table[COLUMNS], len(spans), len(like_spans))


def _count_cell_people(context: Context, rows: pd.DataFrame, keys: list[str]) -> pd.Series:
    """Return the people in each row's cell of `keys`, as the threshold counts them."""
    cells = rows.groupby(keys, dropna=False).ngroup().to_numpy(np.int64)
    id_indices, id_hashes = pd.factorize(rows["person"].to_numpy())
    pairs = np.unique(cells << 32 | id_indices)
    lifetimes = context.load_lifetimes("signalling").select_ids(id_hashes)
    return pd.Series(lifetimes.count_people(pairs >> 32, pairs % 2**32)[cells], rows.index)


def _drop_small_places(context: Context, rows: pd.DataFrame) -> pd.DataFrame:
    """No total over places is known, so a small place needs no secondary suppression."""
    return rows[_count_cell_people(context, rows, ["place"]) >= context.control.min_people]


def _protect_counts(
    context: Context, rows: pd.DataFrame, steps: Sequence[str | Sequence[str] | Areas]
) -> pd.DataFrame:
    """Count `rows` by `steps`. The totals of all but the last are also in the result."""
    totals = [key for key in ("place", "group") if key in steps[:-1]]
    if not rows["weight"].any():
        keys = Hierarchy(steps).list_keys()
        return pd.DataFrame(columns=[*keys, "value", "low", "high", "people"], dtype=float)
    return context.protect_counts(rows, Hierarchy(steps, known_totals=totals)).rows


def _merge_small_remainders(
    context: Context, rows: pd.DataFrame, parent_keys: list[str], key: str
) -> pd.DataFrame:
    """Give the commonest `key` to a parent's small cells, if even together they are too small.

    Secondary suppression would otherwise hide a crowd for the sake of one person who differs.
    The error is below the threshold, as that of rounding is.
    """
    min_people = context.control.min_people
    sizes = _count_cell_people(context, rows, [*parent_keys, key])
    remainders = _count_cell_people(context, rows[sizes < min_people], parent_keys)
    ordered = rows.assign(size=sizes).sort_values(["size", key])
    commonest = ordered.groupby(parent_keys)[key].transform("last")
    return rows.assign(
        **{key: rows[key].mask(remainders.reindex(rows.index) < min_people, commonest)}
    )


def _name_area(zoning: Zoning, code: int) -> str:
    """Name a merged area by the ids of its zones."""
    if isinstance(zoning, Zones) and code != OUTSIDE:
        return AREA_SEPARATOR.join(zoning.get_names(zoning.get_members(code)))
    return str(zoning.get_names([code])[0])


def _count_people(context: Context, rows: pd.DataFrame, figure: str) -> pd.DataFrame:
    totals = _protect_counts(context, rows, ["place"]).assign(group=ALL)
    rows = _merge_small_remainders(context, rows, ["place"], "group")
    groups = _protect_counts(context, rows, ["place", "group"]).astype({"group": "str"})
    return pd.concat([totals, groups.fillna({"group": OTHER})]).assign(figure=figure, key="")


def _count_day_types(context: Context, rows: pd.DataFrame) -> pd.DataFrame:
    """A merged row would add means over different dates, so it is left out."""
    table = _protect_counts(context, rows, ["place", "day_type"]).dropna(subset="day_type")
    return table.assign(figure="day_type", group=ALL, key=table["day_type"])


def _count_by_group(context: Context, rows: pd.DataFrame, key: str) -> pd.DataFrame:
    rows = _merge_small_remainders(context, rows, ["place"], "group")
    rows = _merge_small_remainders(context, rows, ["place", "group"], key)
    table = _protect_counts(
        context, rows, ["place", "group", Areas(key) if key in ZONE_FIGURES else key]
    )
    if key in ZONE_FIGURES:
        codes = get_finest_area(table, key).dropna().astype(np.int64)
        labels = codes.map(partial(_name_area, context.zoning))
    else:
        table = table.sort_values(["group", key])
        names: Mapping[Any, str] = dict(enumerate(BANDS[key])) if key in BANDS else ACTIVITIES
        labels = table[key].dropna().astype(object).map(lambda value: names.get(value, str(value)))
    labels = labels.astype("str").reindex(table.index, fill_value=OTHER)
    return table.assign(figure=key, group=table["group"].astype("str").fillna(OTHER), key=labels)


def _subtract_expected(observed: pd.DataFrame, expected: pd.DataFrame) -> pd.DataFrame:
    """Return `extra_people`. An expected value that is withheld is small, and counts as 0."""
    keys, columns = ["place", "group"], ["value", "low", "high"]
    observed = observed[observed["group"] != OTHER].set_index(keys)
    expected = expected.set_index(keys)[columns].reindex(observed.index, fill_value=0)
    value = observed["value"] - expected["value"]
    margin = np.hypot(observed["high"] - observed["low"], expected["high"] - expected["low"]) / 2
    extra = observed.assign(value=value, low=value - margin, high=value + margin)
    return extra.reset_index().assign(figure="extra_people").round(1)
