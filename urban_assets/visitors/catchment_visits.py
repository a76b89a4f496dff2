"""The visits to a set of areas, with each visitor's home and their stays before and after."""

from collections.abc import Sequence
from datetime import date
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from urban_assets.errors import UserError
from urban_assets.geo.plane import compute_distance_m
from urban_assets.geo.zoning import OUTSIDE, load_zoning
from urban_assets.hashing import hash_texts
from urban_assets.tables.mobility import RESIDENT, VISITOR
from urban_assets.travel.census import read_weighted_users
from urban_assets.travel.panel import read_user_rows
from urban_resources.dataset import Dataset

STAY_COLUMNS = ["user_id", "started_at", "finished_at", "lon", "lat", "activity"]
BYTES_PER_STAY = 400
MAX_STAY_COUNT = 10_000_000
MAX_BREAK = pd.Timedelta(minutes=30)
"""Successive stays in one area are one visit if they are at most this far apart."""
MIN_STOP = pd.Timedelta(minutes=20)
"""A shorter stay before or after a visit is taken for a wait on the way."""
NO_STOP, UNKNOWN_VALUE = "none", "unknown"


class CatchmentInputs(NamedTuple):
    """The datasets that visits are read from, by table name."""

    uaim_predictions: Dataset
    user_anchors: Dataset
    user_attributes: Dataset
    returning_residents: Dataset
    census_weights: Dataset
    zones: Dataset


class VisitOptions(NamedTuple):
    """`attribute` replaces the user group. `min_residents` is passed to `read_weighted_users`."""

    areas: NDArray[np.object_]
    cell_m: int
    min_residents: int
    attribute: str | None = None


def read_visits(
    inputs: CatchmentInputs, dates: Sequence[date], options: VisitOptions
) -> pd.DataFrame:
    """Return the visits on `dates`. A stay at one's own home or lodging is none.

    The columns are `place` (an index into `options.areas`), `person`, `weight`, `group`, the times,
    `activity`, `activity_before`, `activity_after`, `home_distance` in metres, and the zone codes
    `home_zone`, `zone_before` and `zone_after`.

    Raises:
        UserError: The areas hold more than `MAX_STAY_COUNT` stays.
    """
    frames: list[pd.DataFrame] = []
    for day in dates:
        stays = inputs.uaim_predictions.select_dates([day])
        read_range = partial(_read_stays_in_areas, day, options)
        frames += stays.map_buckets(read_range, stays.split_buckets(BYTES_PER_STAY), *inputs[1:])
        if sum(map(len, frames)) * len(dates) / (dates.index(day) + 1) > MAX_STAY_COUNT:
            raise UserError(
                f"These places hold over {MAX_STAY_COUNT:,} stays on these dates. Use fewer "
                "places, or a shorter span with --from and --to."
            )
    stays = pd.concat(frames).sort_values(["place", "person", "started_at"], ignore_index=True)
    previous_ends = stays.groupby(["place", "person"])["finished_at"].shift()
    is_continuation = stays["started_at"] - previous_ends <= MAX_BREAK
    is_last = ~is_continuation.shift(-1, fill_value=False)
    final_values = stays.loc[is_last, ["finished_at", "activity_after", "zone_after"]]
    visits = stays[~is_continuation].reset_index(drop=True)
    return visits.assign(**final_values.reset_index(drop=True))


def _read_stays_in_areas(day: date, options: VisitOptions, *datasets: Dataset) -> pd.DataFrame:
    inputs = CatchmentInputs(*datasets)
    zoning = load_zoning(inputs.zones, options.cell_m)
    stays = read_user_rows(inputs.uaim_predictions, day, STAY_COLUMNS)
    stays["activity"] = stays["activity"].astype("str")
    west, south, east, north = shapely.total_bounds(options.areas)
    is_near = stays["lon"].between(west, east) & stays["lat"].between(south, north)
    candidates = stays[is_near & (stays["activity"] != "H")]
    points = shapely.points(candidates[["lon", "lat"]].to_numpy())
    # Copies, since a query prepares its geometries, which is not thread-safe.
    areas = shapely.from_wkb(shapely.to_wkb(options.areas))
    places, indices = shapely.STRtree(points).query(areas, "intersects")
    visits = candidates.iloc[indices].assign(place=places)

    is_stop = stays["finished_at"] - stays["started_at"] >= MIN_STOP
    stops = stays[is_stop & stays["person"].isin(visits["person"])]
    stops = stops[["person", "started_at", "activity"]].assign(
        zone=zoning.locate_points(stops["lon"], stops["lat"])
    )
    for suffix, direction in (("_before", "backward"), ("_after", "forward")):
        visits = pd.merge_asof(
            visits.sort_values("started_at"),
            stops.sort_values("started_at")
            .rename(columns={"activity": f"activity{suffix}", "zone": f"zone{suffix}"})
            .astype({f"zone{suffix}": "Int64"}),
            on="started_at",
            by="person",
            direction=direction,
            allow_exact_matches=False,
        ).fillna({f"activity{suffix}": NO_STOP, f"zone{suffix}": OUTSIDE})
    users = _read_users(inputs, day, options).reindex(visits["person"])
    homes = users[["home_lon", "home_lat"]].reset_index(drop=True).dropna()
    home_zones = np.full(len(users), OUTSIDE)
    home_zones[homes.index] = zoning.locate_points(homes["home_lon"], homes["home_lat"])
    visits["home_distance"] = compute_distance_m(
        visits["lon"], visits["lat"], users["home_lon"], users["home_lat"]
    )
    visits = visits.drop(columns=["lon", "lat"]).astype({"zone_before": int, "zone_after": int})
    return visits.assign(
        weight=users["weight"].to_numpy(), group=users["group"].array, home_zone=home_zones
    )


def _read_users(inputs: CatchmentInputs, day: date, options: VisitOptions) -> pd.DataFrame:
    weighting = inputs.user_anchors, inputs.census_weights, inputs.zones
    users = read_weighted_users(*weighting, day, (), options.min_residents)
    if options.attribute:
        rows = read_user_rows(inputs.user_attributes, day, ["user_id", "attribute", "value"])
        values = rows[rows["attribute"] == options.attribute].set_index("person")["value"]
        return users.assign(group=values.reindex(users.index, fill_value=UNKNOWN_VALUE))
    return users.assign(group=correct_user_groups(users, inputs.returning_residents))


def correct_user_groups(users: pd.DataFrame, returning_residents: Dataset) -> pd.Series:
    """Return the `user_group` of `users`, indexed by `person`, as their whole history shows it."""
    groups = users["user_group"].astype("str")
    is_returning = users.index.isin(hash_texts(returning_residents.to_arrow()["user_id"]))
    return groups.mask(is_returning & (groups == VISITOR), RESIDENT)
