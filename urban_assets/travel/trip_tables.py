"""The tables of linked trips, tours, activity chains and segments, computed from stored datasets.

The functions process the buckets that their datasets select. The `BYTES_PER_*` constants are the
peak memory for each row of a function's first dataset, for `Dataset.split_buckets`.
"""

from datetime import date
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from urban_assets.clock import get_local_hour_starts, to_timestamps
from urban_assets.day_types import get_day_type
from urban_assets.geo.land_cover import LandCover
from urban_assets.geo.zoning import Zoning, load_zoning
from urban_assets.hashing import hash_texts
from urban_assets.settings import Settings
from urban_assets.tables.mobility import RESIDENT
from urban_assets.tables.travel import PERSON_COLUMNS
from urban_assets.travel import segments, tours
from urban_assets.travel.census import read_weighted_users
from urban_assets.travel.itineraries import Itineraries
from urban_assets.travel.linking import STAY_COLUMNS
from urban_resources.buckets import ALL_BUCKETS, BucketRange
from urban_resources.dataset import Dataset

BYTES_PER_STAY, BYTES_PER_TRIP, BYTES_PER_CHAIN = 800, 400, 200
MAX_SAMPLE_STAYS = 50_000
LOOKAHEAD_HOURS = 6
"""The part of the next date that decides whether a stop before midnight is a wait."""


class TripInputs(NamedTuple):
    """The datasets by table name. The first three cover the date and both adjacent dates."""

    uaim_predictions: Dataset
    stay_chains: Dataset
    waypoints: Dataset
    user_anchors: Dataset
    census_weights: Dataset
    zones: Dataset


def build_trip_tables(inputs: TripInputs, day: date, settings: Settings) -> dict[str, pa.Table]:
    """Return `linked_trips` and `activity_chains` for `day`."""
    buckets = inputs.uaim_predictions.buckets
    itineraries = _load_itineraries(inputs, day, buckets, settings)
    # The sample is independent of `buckets`, so that every range gets the same time scale.
    sample_buckets = ALL_BUCKETS.split(inputs.uaim_predictions.row_count // MAX_SAMPLE_STAYS + 1)[0]
    is_sample = sample_buckets == buckets
    sample = itineraries if is_sample else _load_itineraries(inputs, day, sample_buckets, settings)
    trips = itineraries.build_trips(day, sample.estimate_time_scale(day))
    tables = {
        "linked_trips": _append_zones(trips, load_zoning(inputs.zones, settings.flows.cell_m)),
        "activity_chains": itineraries.build_chains(day),
    }
    users = read_weighted_users(
        inputs.user_anchors, inputs.census_weights, inputs.zones, day, ["zone_id"]
    )
    users["day_type"] = get_day_type(day, settings.activity.weekend, settings.holidays)
    people = pa.table(users.rename(columns={"zone_id": "home_zone_id"})[list(PERSON_COLUMNS)])
    for name, rows in tables.items():
        indices = users.index.get_indexer(hash_texts(rows["user_id"]))
        # A turning point may be on a date on which its user is a device, and so has no stays.
        rows, indices = rows.filter(indices >= 0), indices[indices >= 0]
        for column in PERSON_COLUMNS:
            rows = rows.append_column(column, people[column].take(indices))
        tables[name] = rows
    return tables


def build_tours(linked_trips: Dataset, day: date) -> pa.Table:
    """Return the `tours` that end on `day`. `linked_trips` covers it and the previous date."""
    return_columns = [*PERSON_COLUMNS, "date"]
    columns = [*tours.TRIP_COLUMNS, "destination", *return_columns]
    rows = tours.build_tours(linked_trips.to_arrow(columns), return_columns)
    return rows.filter(pc.field("date") == day)


def build_user_segments(
    activity_chains: Dataset,
    user_anchors: Dataset,
    census_weights: Dataset,
    zones: Dataset,
    venues: Dataset,
    land_cover: Dataset,
    day: date,
) -> pd.DataFrame:
    """Return `user_segments` for `day`. `activity_chains` covers its anchor window."""
    columns = ["zone_id", *segments.ANCHOR_COLUMNS]
    users = read_weighted_users(user_anchors, census_weights, zones, day, columns)
    users["user_id"] = user_anchors.to_pandas(["user_id"])["user_id"].array
    chains = activity_chains.to_arrow(["user_id", *segments.CHAIN_COLUMNS], ["user_id", "day_type"])
    chains = chains.set_column(0, "person", pa.array(hash_texts(chains["user_id"])))
    people = segments.assign_segments(
        chains.to_pandas(use_threads=False),
        users[users["user_group"] == RESIDENT],
        segments.Schools(
            venues.load_cached(segments.index_schools), land_cover.load_cached(LandCover.from_frame)
        ),
    )
    return people.rename(columns={"zone_id": "home_zone_id"})


def _load_itineraries(
    inputs: TripInputs, day: date, buckets: BucketRange, settings: Settings
) -> Itineraries:
    stays, positions, waypoints = (dataset.select_buckets(buckets) for dataset in inputs[:3])
    [end] = to_timestamps(get_local_hour_starts(day, [24 + LOOKAHEAD_HOURS], settings.timezone))
    return Itineraries.from_stays(
        stays.to_arrow(STAY_COLUMNS, ["user_id"]).filter(pc.field("started_at") < end),
        positions.to_arrow(["stay_id", "lon", "lat"]),
        waypoints.to_arrow(None, ["user_id"]).filter(pc.field("time") < end),
        stays.dates,
        settings.timezone,
        settings.trips,
    )


def _append_zones(trips: pa.Table, zoning: Zoning) -> pa.Table:
    lon, lat = (
        np.append(trips[f"origin_{axis}"], trips[f"destination_{axis}"]) for axis in ("lon", "lat")
    )
    codes, indices = np.unique(zoning.locate_points(lon, lat), return_inverse=True)
    names, ends = pa.array(zoning.get_names(codes), pa.string()), indices.reshape(2, -1)
    is_return = pc.equal(trips["destination_activity"], "H").to_numpy()
    columns = zip(
        ("origin", "destination", "production_zone", "attraction_zone"),
        (*ends, *np.where(is_return, ends[::-1], ends)),
        strict=True,
    )
    for name, end_indices in columns:
        trips = trips.append_column(name, pa.DictionaryArray.from_arrays(end_indices, names))
    return trips
