"""Trip linking: which stays are destinations, and which are waits or slow travel on the way.

A user's stays and waypoints form one sequence of nodes. The nodes that are destinations become
visits, and the nodes between two visits are the observed part of the trip that joins them.
"""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from urban_assets.clock import HOUR_US, SECOND_US, to_microseconds
from urban_assets.geo.plane import FloatArray, compute_distance_m
from urban_assets.mobility.encoding import BoolArray, Int32Array, Int64Array, encode_sorted
from urban_assets.mobility.towers import MIN_RADIUS_M
from urban_assets.mobility.trips import MAX_TRIP_US, MIN_TRIP_RADII
from urban_assets.travel.sequences import find_group_maxima, find_previous_marks, mark_group_starts
from urban_assets.vocabulary import ACTIVITIES

STAY_COLUMNS = ["user_id", "stay_id", "started_at", "finished_at", "lon", "lat", "activity"]
ACTIVITY_CODES = pa.array(list(ACTIVITIES))
HOME, WORK, OTHER = map(list(ACTIVITIES).index, "HWO")
NO_ACTIVITY = -1  # of a waypoint that is not a turn
NO_STAY = -1
MINUTE_US = HOUR_US // 60

DAY_START_US = 6 * HOUR_US
MIN_DIRECTNESS = 0.5
"""A stop that doubles the length of a trip is a destination, however brief."""
SAME_PLACE_M = MIN_TRIP_RADII * MIN_RADIUS_M
SAME_ANCHOR_M = 1000.0
"""A phone at home or work is at times served by other towers, up to this far away."""


def build_nodes(stays: pa.Table, waypoints: pa.Table) -> tuple[pa.Array, pd.DataFrame]:
    """Return the sorted user ids, and their stays and waypoints in order of `user` and time.

    Args:
        stays: `STAY_COLUMNS`, in any order. `stay_id` must not be negative.
        waypoints: Rows of the `waypoints` table. Those within a stay are ignored.

    Returns:
        The nodes have `user`, `start_us`, `end_us`, `lon`, `lat`, `activity` (an index into
        `ACTIVITIES`), and the `first_stay_id` and `last_stay_id` of a stay's parts.
    """
    user_ids, users = encode_sorted([*stays["user_id"].chunks, *waypoints["user_id"].chunks])
    times_us = to_microseconds(waypoints["time"])
    turns = np.where(waypoints["is_turn"].to_numpy(), OTHER, NO_ACTIVITY)
    columns: dict[str, np.ndarray] = {
        "user": users,
        "start_us": np.append(to_microseconds(stays["started_at"]), times_us),
        "end_us": np.append(to_microseconds(stays["finished_at"]), times_us),
        **{name: np.append(stays[name], waypoints[name]) for name in ("lon", "lat")},
        "activity": np.append(encode_activities(stays["activity"]), turns).astype(np.int8),
        "first_stay_id": np.append(stays["stay_id"], np.full(len(waypoints), NO_STAY)),
    }
    seconds = (columns["start_us"] - columns["start_us"].min(initial=0)) // SECOND_US
    order = np.argsort(users.astype(np.int64) << 33 | seconds, kind="stable")
    previous_stays = order[find_previous_marks(order < len(stays))]
    is_in_gap = (previous_stays < len(stays)) & (users[previous_stays] == users[order])
    is_in_gap &= columns["end_us"][previous_stays] < columns["start_us"][order]
    order = order[(order < len(stays)) | is_in_gap]
    nodes = pd.DataFrame({name: values[order] for name, values in columns.items()}, copy=False)
    return user_ids, nodes.assign(last_stay_id=nodes["first_stay_id"])


def link_nodes(
    nodes: pd.DataFrame, positions: pa.Table, midnights_us: Int64Array, max_wait_minutes: float
) -> pd.DataFrame:
    """Return the visits: the `nodes` that are destinations, each with the trip that reaches it.

    Args:
        nodes: The result of `build_nodes`.
        positions: The `lon` and `lat` of each `stay_id` as detected, and not those of its place.
        midnights_us: The start of each date that has a node, in ascending order.
        max_wait_minutes: The setting `trips.max_wait_minutes`.

    Returns:
        Nodes with `has_trip`, which is set if the previous row is the trip's origin. The trip has
        `leg_count`, `distance_m` and its observed part: the times `first_us` and `last_us`, and the
        distances `access_m` before it, `tracked_m` along it and `egress_m` after it. If nothing is
        observed, that part is a point halfway.
    """
    nodes = _join_parts(nodes, midnights_us)
    users, starts_us, ends_us = (nodes[name].to_numpy() for name in ("user", "start_us", "end_us"))
    is_stay = nodes["first_stay_id"].to_numpy() != NO_STAY
    stays = np.flatnonzero(is_stay)
    starts_track = np.zeros(len(nodes), bool)
    starts_track[stays] = mark_group_starts(users[stays]) | (
        starts_us[stays] - np.roll(ends_us[stays], 1) > MAX_TRIP_US
    )
    is_destination = _select_destinations(nodes, stays, starts_track, max_wait_minutes * MINUTE_US)

    targets = np.flatnonzero(is_destination)
    origins = np.roll(targets, 1)
    first, last = origins + is_stay[origins], targets - is_stay[targets]  # A turn is a record.
    is_observed = ~starts_track[targets] & (first <= last)
    first, last = np.where(is_observed, [first, last], targets)
    midpoints_us = (ends_us[origins] + starts_us[targets]) // 2
    stay_counts = np.cumsum(is_stay)
    visits = nodes.take(targets).reset_index(drop=True)
    visits = visits.assign(
        has_trip=~starts_track[targets],
        leg_count=stay_counts[targets - 1] - stay_counts[origins] + 1,
        first_us=np.where(is_observed, starts_us[first], midpoints_us),
        last_us=np.where(is_observed, ends_us[last], midpoints_us),
        access_m=np.where(is_observed, _compute_node_distances_m(nodes, origins, first), 1),
        tracked_m=_compute_node_distances_m(nodes, first, last),
        egress_m=np.where(is_observed, _compute_node_distances_m(nodes, last, targets), 1),
    )
    return _merge_repeated_visits(visits, midnights_us, positions)


def _join_parts(nodes: pd.DataFrame, midnights_us: Int64Array) -> pd.DataFrame:
    """Join the stays that touch at one of `midnights_us`."""
    starts_us, ends_us = nodes["start_us"].to_numpy(), nodes["end_us"].to_numpy()
    is_continuation = ~mark_group_starts(nodes["user"].to_numpy()) & (
        starts_us == np.roll(ends_us, 1)
    )
    is_continuation &= np.isin(starts_us, midnights_us)
    return _merge_rows(nodes, is_continuation)


def _select_destinations(
    nodes: pd.DataFrame, stays: Int64Array, starts_track: BoolArray, max_wait_us: float
) -> BoolArray:
    """Return which `nodes` are destinations, by recursive subdivision as in Douglas-Peucker.

    Home, work, long stays and the ends of a track are destinations. Between two destinations, a
    stop's directness is the straight line over the path through it. It is on the way if it is
    shorter than `max_wait_us` times its directness. Otherwise the longest such stop is a
    destination too, and the rest are tested again, since they may be on the way to that one.
    """
    activities = nodes["activity"].to_numpy()
    durations_us = (nodes["end_us"] - nodes["start_us"]).to_numpy()
    is_destination = np.isin(activities, [HOME, WORK]) | (durations_us >= max_wait_us)
    is_destination &= durations_us > 0
    is_destination[stays] |= starts_track[stays] | np.roll(starts_track[stays], -1)
    candidates = np.flatnonzero(~is_destination & (activities != NO_ACTIVITY))
    # A turn after a track's last stay has no next destination.
    next_stays = np.append(stays, stays[:1])[np.searchsorted(stays, candidates)]
    candidates = candidates[~starts_track[next_stays]]
    while len(candidates):
        destinations = np.flatnonzero(is_destination)
        trips = np.searchsorted(destinations, candidates)
        origins, targets = destinations[trips - 1], destinations[trips]
        path_m = sum(
            _compute_node_distances_m(nodes, candidates, end) for end in (origins, targets)
        )
        directness = _compute_node_distances_m(nodes, origins, targets) / np.maximum(path_m, 1)
        is_off_route = directness < MIN_DIRECTNESS
        is_off_route |= durations_us[candidates] >= max_wait_us * directness
        order = np.lexsort((directness, -durations_us[candidates], trips))
        order = order[is_off_route[order]]
        is_destination[candidates[order[mark_group_starts(trips[order])]]] = True
        candidates = candidates[np.isin(trips, trips[order]) & ~is_destination[candidates]]
    return np.asarray(is_destination)


def _merge_repeated_visits(
    visits: pd.DataFrame, midnights_us: Int64Array, positions: pa.Table
) -> pd.DataFrame:
    """Merge consecutive visits to one place, except around outings.

    An outing is a daytime stay between two others at the same place. Stay detection separated it,
    but it is too near to be a place of its own. At night such a stay is a change of tower.
    """
    activities, starts_us = visits["activity"].to_numpy(), visits["start_us"].to_numpy()
    rows, is_anchor = np.arange(len(visits)), np.isin(activities, [HOME, WORK])
    is_same_anchor = is_anchor & (activities == np.roll(activities, 1))
    max_distances_m = np.where(is_same_anchor, SAME_ANCHOR_M, SAME_PLACE_M)
    is_repeated = _compute_node_distances_m(visits, rows - 1, rows) < max_distances_m
    is_repeated &= visits["has_trip"].to_numpy()

    days = np.searchsorted(midnights_us, starts_us, "right") - 1
    times_of_day_us = starts_us - midnights_us[days]
    is_outing = is_repeated & np.roll(is_repeated, -1) & (times_of_day_us >= DAY_START_US)
    is_outing &= times_of_day_us + visits["end_us"].to_numpy() - starts_us < 24 * HOUR_US
    is_outing &= visits["first_stay_id"].to_numpy() != NO_STAY
    # Consecutive candidates alternate between outings and returns.
    is_outing &= (rows - find_previous_marks(~is_outing)) % 2 == 1
    stay_ids = pa.array(visits["first_stay_id"][is_outing])
    positions = positions.filter(pc.is_in(positions["stay_id"], stay_ids))
    positions = positions.take(pc.index_in(stay_ids, positions["stay_id"]))
    visits.loc[is_outing, ["lon", "lat"]] = np.column_stack([positions["lon"], positions["lat"]])
    visits.loc[is_outing & is_anchor, "activity"] = OTHER

    visits = _merge_rows(visits, is_repeated & ~is_outing & ~np.roll(is_outing, 1))
    rows = np.arange(len(visits))
    return visits.assign(distance_m=_compute_node_distances_m(visits, rows - 1, rows).round())


def _merge_rows(rows: pd.DataFrame, is_continuation: BoolArray) -> pd.DataFrame:
    """Extend each row by its continuations. The position and activity are those of the longest."""
    first = np.flatnonzero(~is_continuation)
    last = np.flatnonzero(~np.roll(is_continuation, -1))
    longest = find_group_maxima((rows["end_us"] - rows["start_us"]).to_numpy(), ~is_continuation)
    sources = dict.fromkeys(["lon", "lat", "activity"], longest)
    sources |= dict.fromkeys(["end_us", "last_stay_id"], last)
    merged = {name: values.to_numpy()[sources.get(name, first)] for name, values in rows.items()}
    return pd.DataFrame(merged, copy=False)


def _compute_node_distances_m(
    nodes: pd.DataFrame, rows: Int64Array, other_rows: Int64Array
) -> FloatArray:
    lon, lat = nodes["lon"].to_numpy(), nodes["lat"].to_numpy()
    return compute_distance_m(lon[rows], lat[rows], lon[other_rows], lat[other_rows])


def encode_activities(letters: pa.ChunkedArray) -> Int32Array:
    """Return the index in `ACTIVITIES` of each of `letters`."""
    return np.asarray(pc.index_in(letters, ACTIVITY_CODES).to_numpy())
