"""Tours: the linked trips from leaving home to returning there."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from urban_assets.clock import to_microseconds
from urban_assets.mobility.encoding import encode_sorted
from urban_assets.tables.table import SPAN
from urban_assets.travel.itineraries import format_chains
from urban_assets.travel.linking import HOME, WORK, encode_activities
from urban_assets.travel.sequences import find_group_maxima, mark_group_starts

ACTIVITY_COLUMNS = ["origin_activity", "destination_activity"]
TRIP_COLUMNS = ["user_id", "tour_id", *SPAN, "distance_m", *ACTIVITY_COLUMNS]
WORK_PRIORITY_US = 1 << 50  # exceeds the duration of any stop


def build_tours(trips: pa.Table, return_columns: Sequence[str]) -> pa.Table:
    """Return the tours that are complete in `trips`, sorted by user and time.

    Args:
        trips: `TRIP_COLUMNS` in any order, and optionally `destination`, for `primary_zone`.
        return_columns: Other columns of `trips`, which are taken from each tour's last trip.
    """
    trips = trips.filter(trips["tour_id"].is_valid())
    users = encode_sorted(trips["user_id"].chunks)[1]
    departures_us, arrivals_us = (to_microseconds(trips[name]) for name in SPAN)
    order = np.lexsort([arrivals_us, departures_us, users.astype(np.int64)])
    trips, departures_us, arrivals_us = trips.take(order), departures_us[order], arrivals_us[order]
    origins, targets = (encode_activities(trips[name]) for name in ACTIVITY_COLUMNS)
    starts_tour = mark_group_starts(trips["tour_id"].to_numpy()) | mark_group_starts(users[order])
    first, last = np.flatnonzero(starts_tour), np.flatnonzero(np.roll(starts_tour, -1))

    priorities = np.roll(departures_us, -1) - arrivals_us + WORK_PRIORITY_US * (targets == WORK)
    priorities[last] = -1
    primary = find_group_maxima(priorities, starts_tour)
    columns = {
        **{name: trips[name].take(first) for name in ("user_id", "tour_id", "started_at")},
        "finished_at": trips["finished_at"].take(last),
        "chain": format_chains(np.insert(targets, first, HOME), first + np.arange(len(first))),
        "trip_count": last - first + 1,
        "distance_m": np.add.reduceat(trips["distance_m"].to_numpy(), first),
        "primary_activity": trips["destination_activity"].take(primary),
    }
    if "destination" in trips.column_names:
        columns["primary_zone"] = trips["destination"].take(primary)
    columns |= {name: trips[name].take(last) for name in return_columns}
    return pa.table(columns).filter((origins[first] == HOME) & (targets[last] == HOME))
