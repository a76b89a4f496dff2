"""Origin-destination flows, and the population present in each zone by hour."""

from collections.abc import Sequence
from datetime import date, timedelta
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from urban_assets.clock import HOUR_US, get_local_hour_starts
from urban_assets.day_types import get_day_type
from urban_assets.geo.plane import FloatArray
from urban_assets.geo.zoning import Zoning, load_zoning
from urban_assets.settings import Settings
from urban_assets.tables.mobility import RESIDENT
from urban_assets.travel.census import list_weighted_dates, read_weighted_users
from urban_assets.travel.panel import read_user_rows
from urban_assets.vocabulary import ACTIVITIES
from urban_resources.buckets import BucketRange
from urban_resources.dataset import Dataset

ENDPOINTS = ["origin", "destination"]
GROUP_KEYS = {
    "od_flows": [*ENDPOINTS, "hour", "activity"],
    "population_present": ["zone", "hour", "activity"],
}
BYTES_PER_STAY = 500
MAX_TRAVEL_TIME = pd.Timedelta(minutes=90)
"""A longer gap between two stays counts as missing data, and not as travel."""
MAX_COVERAGE_FACTOR = 10


class FlowInputs(NamedTuple):
    """The datasets that flows are computed from, by table name."""

    uaim_predictions: Dataset
    trips: Dataset
    user_anchors: Dataset
    census_weights: Dataset
    zones: Dataset


class DailyRows(NamedTuple):
    """One date's rows for a range of users, with `person` and the census `weight`.

    `activity` is an index into `ACTIVITIES`, and zones are codes.

    Attributes:
        presence: A row for each stay and each half past the hour that it spans.
        coverage: By hour, the weight of the residents `seen` on the date, and of those `located`
            in a stay or a trip. It is additive over ranges, and is 0 on an unweighted date.
    """

    stays: pd.DataFrame
    trips: pd.DataFrame
    presence: pd.DataFrame
    coverage: pd.DataFrame


def compute_flows(inputs: FlowInputs, day: date, settings: Settings) -> dict[str, pd.DataFrame]:
    """Compute `od_flows` and `population_present` for `day`, without disclosure control.

    `inputs.uaim_predictions` should include the previous date, on which a trip may start.
    """
    stays, *other_inputs = inputs
    count_range = partial(_count_bucket_range, day, settings)
    range_counts = list(
        stays.map_buckets(count_range, stays.split_buckets(BYTES_PER_STAY), *other_inputs)
    )
    zoning = load_zoning(inputs.zones, settings.flows.cell_m)
    day_type = get_day_type(day, settings.activity.weekend, settings.holidays)
    tables = {}
    for name, keys in GROUP_KEYS.items():
        # The ranges are disjoint, so counts of distinct users are additive too.
        table = pd.concat(counts[name] for counts in range_counts).groupby(keys).sum().reset_index()
        table["activity"] = np.array(list(ACTIVITIES))[table["activity"]]
        for column in table.columns.intersection([*ENDPOINTS, "zone"]):
            table[column] = zoning.get_names(table[column])
        tables[name] = table.assign(day_type=day_type)
    factors = compute_coverage_factors(sum(counts["coverage"] for counts in range_counts))
    presence = tables["population_present"]
    presence["coverage_factor"] = factors[presence["hour"]]
    presence["population"] *= presence["coverage_factor"]
    return tables


def read_daily_rows(
    inputs: FlowInputs, day: date, buckets: BucketRange, settings: Settings
) -> DailyRows:
    """Read the users in `buckets` on `day`."""
    inputs = FlowInputs(*(dataset.select_buckets(buckets) for dataset in inputs))
    zoning, timezone = load_zoning(inputs.zones, settings.flows.cell_m), settings.timezone
    position_columns, span_columns = ["stay_id", "lon", "lat"], ["started_at", "finished_at"]
    stays = read_user_rows(
        inputs.uaim_predictions, day, [*position_columns, "user_id", *span_columns, "activity"]
    )
    stays["activity"] = stays["activity"].cat.set_categories(list(ACTIVITIES)).cat.codes
    stays["zone"] = zoning.locate_points(stays["lon"], stays["lat"])
    stays["day"] = np.int32(day.toordinal())
    stays["weight"], resident_weights = 1.0, pd.Series(dtype=float)
    if day in list_weighted_dates(inputs.census_weights.select_dates([day])):
        users = read_weighted_users(inputs.user_anchors, inputs.census_weights, inputs.zones, day)
        stays["weight"] = users["weight"].reindex(stays["person"]).to_numpy()
        resident_weights = users["weight"][users["user_group"] == RESIDENT]
    trip_columns = ["origin_stay_id", "destination_stay_id", *span_columns]
    trips = read_user_rows(inputs.trips, day, trip_columns)
    previous_stays = read_user_rows(inputs.uaim_predictions, day - timedelta(1), position_columns)
    trips = _assign_trip_zones(trips, stays, previous_stays, zoning, timezone)

    presence = expand_hours(stays, ["person", "weight", "zone", "activity"], day, timezone)
    is_travel = trips["finished_at"] - trips["started_at"] <= MAX_TRAVEL_TIME
    travel = expand_hours(trips[is_travel], ["person", "weight"], day, timezone)
    located_weights = sum(
        np.bincount(rows["hour"], rows["weight"] * rows["person"].isin(resident_weights.index), 24)
        for rows in (presence, travel)
    )
    coverage = pd.DataFrame({"seen": resident_weights.sum(), "located": located_weights})
    return DailyRows(stays, trips, presence, coverage)


def compute_coverage_factors(coverage: pd.DataFrame) -> FloatArray:
    """Return for each hour the inverse of the probability that a resident who is seen is located.

    It is estimated on the date itself, so it follows a change in the rate of records at once.
    """
    factors = (coverage["seen"] / coverage["located"]).fillna(1)
    return np.asarray(factors.clip(1, MAX_COVERAGE_FACTOR))


def expand_hours(
    spans: pd.DataFrame, columns: Sequence[str], day: date, timezone: str
) -> pd.DataFrame:
    """Return `columns` and `hour` for each row of `spans` and each half past the hour within it."""
    bounds = get_local_hour_starts(day, range(25), timezone)
    hours = np.flatnonzero(np.diff(bounds) > 0)  # A DST transition may skip an hour.
    start, stop = (
        np.searchsorted(bounds[hours] + HOUR_US // 2, spans[name].dt.as_unit("us").astype(np.int64))
        for name in ("started_at", "finished_at")
    )
    span_index = np.repeat(np.arange(len(spans)), stop - start)
    hour_index = np.arange(len(span_index)) + (stop - np.cumsum(stop - start))[span_index]
    values = {name: spans[name].to_numpy()[span_index] for name in columns}
    return pd.DataFrame(values | {"hour": hours.astype(np.int8)[hour_index]}, copy=False)


def _assign_trip_zones(
    trips: pd.DataFrame,
    stays: pd.DataFrame,
    previous_stays: pd.DataFrame,
    zoning: Zoning,
    timezone: str,
) -> pd.DataFrame:
    """Return each trip's zones and hour, with its destination's `person`, `weight` and `activity`.

    A trip is dropped if its origin is in neither `stays` nor `previous_stays`, as when that date
    has expired or is outside the release. So is a device's, since `stays` has no devices.
    """
    trips = trips[trips["destination_stay_id"].isin(stays["stay_id"])]
    stay_ids, origin_ids = pd.Index(stays["stay_id"]), trips["origin_stay_id"]
    origin_index = stay_ids.get_indexer(origin_ids)
    destination_index = stay_ids.get_indexer(trips["destination_stay_id"])
    overnight_origins = previous_stays[previous_stays["stay_id"].isin(origin_ids[origin_index < 0])]
    previous_index = pd.Index(overnight_origins["stay_id"]).get_indexer(origin_ids)
    zones = np.append(
        stays["zone"], zoning.locate_points(overnight_origins["lon"], overnight_origins["lat"])
    )
    origin_index = np.where(previous_index < 0, origin_index, len(stays) + previous_index)
    zoned_trips = stays[["person", "weight", "activity"]].take(destination_index)
    return zoned_trips.assign(
        started_at=trips["started_at"].array,
        finished_at=trips["finished_at"].array,
        origin=zones[origin_index],
        destination=zones[destination_index],
        hour=trips["started_at"].dt.tz_convert(timezone).dt.hour.to_numpy(),
    )[origin_index >= 0]


def _count_bucket_range(
    day: date, settings: Settings, *datasets: Dataset
) -> dict[str, pd.DataFrame]:
    """Return both tables, indexed by `GROUP_KEYS`, and `coverage`, for the datasets' buckets."""
    inputs = FlowInputs(*datasets)
    rows = read_daily_rows(inputs, day, inputs.trips.buckets, settings)
    return {
        "od_flows": rows.trips.groupby(GROUP_KEYS["od_flows"]).agg(
            trips=("weight", "sum"), trips_seen=("weight", "size"), people=("person", "nunique")
        ),
        "population_present": rows.presence.groupby(GROUP_KEYS["population_present"]).agg(
            population=("weight", "sum"), people=("weight", "size")
        ),
        "coverage": rows.coverage,
    }
