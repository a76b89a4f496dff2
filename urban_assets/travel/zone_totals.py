"""One date's sums by zone and replicate group. They add over bucket ranges, zones and dates."""

from collections.abc import Mapping, Sequence
from datetime import date
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from urban_assets.day_types import get_day_type
from urban_assets.geo.plane import FloatArray
from urban_assets.geo.squares import Codes
from urban_assets.geo.zoning import OUTSIDE, Zoning, load_zoning
from urban_assets.settings import Settings
from urban_assets.tables.indicators import COUNT_INDICATORS, ZONE_PEOPLE, ZONE_SUMS
from urban_assets.tables.mobility import RESIDENT
from urban_assets.tables.travel import HBW
from urban_assets.travel.census import compute_mean_weight, read_weighted_users
from urban_assets.travel.flows import expand_hours
from urban_assets.travel.intervals import REPLICATE_COUNT, assign_replicate_groups
from urban_assets.travel.panel import read_user_rows
from urban_resources.dataset import Dataset

POPULATION_HOURS = {"day_population": range(10, 16), "night_population": range(1, 5)}
SHORT_COMMUTE_MINUTES = 45
BYTES_PER_STAY = 600
FACTOR_RESOLUTION = 2.0**-10  # See `census.WEIGHT_RESOLUTION`.
SPAN_COLUMNS = ["user_id", "started_at", "finished_at"]
TRIP_COLUMNS = [*SPAN_COLUMNS, "trip_purpose", "distance_m", "destination_lon", "destination_lat"]
COLUMNS = [*ZONE_SUMS, *ZONE_PEOPLE]


class TotalsInputs(NamedTuple):
    """The datasets that `daily_zone_totals` is computed from, by table name."""

    uaim_predictions: Dataset
    linked_trips: Dataset
    user_anchors: Dataset
    census_weights: Dataset
    population_present: Dataset
    zones: Dataset


class _Records(NamedTuple):
    """Rows to sum, as arrays of equal length."""

    zones: Codes
    user_indices: Codes
    values: Mapping[str, ArrayLike]
    """What each row adds to a column, before weighting. The first is a count."""


def compute_zone_totals(inputs: TotalsInputs, day: date, settings: Settings) -> pd.DataFrame:
    """Compute `daily_zone_totals` for `day`, except for the column `is_complete`."""
    presence = inputs.population_present.select_dates([day]).to_pandas(["hour", "coverage_factor"])
    factors = np.zeros(24)
    factors[presence["hour"]] = np.round(presence["coverage_factor"] / FACTOR_RESOLUTION)
    sum_range = partial(_sum_range, day, settings, factors * FACTOR_RESOLUTION)
    stays, *other_inputs = inputs
    parts = stays.map_buckets(sum_range, stays.split_buckets(BYTES_PER_STAY), *other_inputs)
    totals = pd.concat(parts).groupby(level=0).sum()

    weights = inputs.census_weights.select_dates([day]).to_pandas()
    weights = weights[weights["weight"] > 0]
    scales = pd.Series(1.0, COLUMNS)
    scales[["commute_km", "commute_minutes"]] = 1 / 1000, 1 / 60
    if len(weights):
        scales[[f"{name}_uniform" for name in COUNT_INDICATORS]] = compute_mean_weight(weights)
    for name, hours in POPULATION_HOURS.items():
        scales[scales.index.str.startswith(name)] /= len(hours)

    zone_codes, groups = np.divmod(totals.index.to_numpy(), REPLICATE_COUNT)
    zone_ids = load_zoning(inputs.zones, settings.flows.cell_m).get_names(zone_codes)
    return (totals * scales).assign(
        zone_id=zone_ids,
        replicate_group=groups,
        day_type=get_day_type(day, settings.activity.weekend, settings.holidays),
        has_census=pd.Index(zone_ids).isin(weights["zone_id"]),
    )


def _sum_range(
    day: date, settings: Settings, coverage_factors: FloatArray, *datasets: Dataset
) -> pd.DataFrame:
    """Sum one bucket range, in metres and seconds: sums of whole numbers are exact."""
    inputs = TotalsInputs(*datasets)
    zoning = load_zoning(inputs.zones, settings.flows.cell_m)
    users = read_weighted_users(
        inputs.user_anchors, inputs.census_weights, inputs.zones, day, ["work_lon", "work_lat"]
    )
    home_zones, work_zones = (_locate_rows(users, kind, zoning) for kind in ("home_", "work_"))
    home_zones = np.where(users["user_group"] == RESIDENT, home_zones, OUTSIDE)
    user_indices = np.arange(len(users))
    worker_zones = np.where(users["work_lon"].notna(), home_zones, OUTSIDE)
    workers = {"worker_count": 1, "local_worker_count": home_zones == work_zones}
    records = [
        _Records(home_zones, user_indices, {"resident_count": 1}),
        _Records(work_zones, user_indices, {"job_count": 1}),
        _Records(worker_zones, user_indices, workers),
    ]

    trips = read_user_rows(inputs.linked_trips, day, TRIP_COLUMNS)
    user_indices = users.index.get_indexer(trips["person"])
    durations_s = np.round((trips["finished_at"] - trips["started_at"]).dt.total_seconds())
    commutes = {
        "commute_count": 1,
        "short_commute_count": durations_s < 60 * SHORT_COMMUTE_MINUTES,
        "commute_km": trips["distance_m"].round(),
        "commute_minutes": durations_s,
    }
    commuter_zones = np.where(trips["trip_purpose"] == HBW, home_zones[user_indices], OUTSIDE)
    records += [
        _Records(_locate_rows(trips, "destination_", zoning), user_indices, {"arrival_count": 1}),
        _Records(commuter_zones, user_indices, commutes),
    ]

    stays = read_user_rows(inputs.uaim_predictions, day, [*SPAN_COLUMNS, "lon", "lat"])
    stays["zone"] = _locate_rows(stays, "", zoning)
    stays["user_index"] = users.index.get_indexer(stays["person"])
    presence = expand_hours(stays, ["zone", "user_index"], day, settings.timezone)
    for name, hours in POPULATION_HOURS.items():
        zones, user_indices, row_hours = presence[presence["hour"].isin(hours)].to_numpy().T
        records.append(_Records(zones, user_indices, {name: coverage_factors[row_hours]}))
    return _sum_records(records, users)


def _locate_rows(rows: pd.DataFrame, prefix: str, zoning: Zoning) -> Codes:
    """Return the zone of each row's `<prefix>lon` and `<prefix>lat`, or `OUTSIDE` if it is null."""
    lon, lat = (rows[prefix + name].to_numpy(float) for name in ("lon", "lat"))
    codes, has_position = np.full(len(rows), OUTSIDE), ~np.isnan(lon)
    codes[has_position] = zoning.locate_points(lon[has_position], lat[has_position])
    return codes


def _sum_records(records: Sequence[_Records], users: pd.DataFrame) -> pd.DataFrame:
    """Return `COLUMNS`, indexed by the zone's code times `REPLICATE_COUNT` plus the group."""
    user_weights, user_groups = users["weight"].to_numpy(), assign_replicate_groups(users.index)
    tables = []
    for all_zones, all_user_indices, values in records:
        is_counted = (all_zones != OUTSIDE) & (user_weights[all_user_indices] > 0)
        zones, user_indices = all_zones[is_counted], all_user_indices[is_counted]
        cell_indices, cells = pd.factorize(zones * REPLICATE_COUNT + user_groups[user_indices])
        arrays = {
            name: np.broadcast_to(value, len(is_counted))[is_counted]
            for name, value in values.items()
        }
        columns = {name: array * user_weights[user_indices] for name, array in arrays.items()}
        count_name = next(iter(values))
        columns[f"{count_name}_uniform"] = arrays[count_name]
        # A person counts in each hour of a population, so its mean is of simultaneous people.
        is_repeat = pd.Index(cell_indices * len(users) + user_indices).duplicated()
        columns[f"{count_name}_people"] = ~is_repeat | (count_name in POPULATION_HOURS)
        sums = {
            name: np.bincount(cell_indices, array, len(cells)) for name, array in columns.items()
        }
        tables.append(pd.DataFrame(sums, cells))
    return pd.concat(tables, axis=1)[COLUMNS].fillna(0)
