"""Waypoints: the few records between two stays from which a trip's route and time are estimated."""

import math

import numpy as np
import pyarrow as pa

from urban_assets.clock import SECOND_US, to_timestamps
from urban_assets.geo.geocentric import to_geocentric
from urban_assets.geo.plane import FloatArray
from urban_assets.jit import compile_fastmath_kernel
from urban_assets.mobility.arrivals import MAX_ALLOCATED_GAP_S
from urban_assets.mobility.encoding import Int64Array, StructArray
from urban_assets.mobility.tracks import Tracks

FIRST, TURN, LAST = range(3)
MIN_DETOUR_RADII = 4.0
"""Out and back by two radii. A shorter detour is within the scatter of serving towers."""


def build_waypoints(tracks: Tracks, stays: StructArray, start_us: int, end_us: int) -> pa.Table:
    """Return the rows of `waypoints` from `start_us` to `end_us`.

    Args:
        tracks: The records.
        stays: The stays of `tracks`, sorted by user and time.
        start_us: The first time to include, in epoch microseconds.
        end_us: The first time to exclude.
    """
    lon, lat = (tracks.sites[name].to_numpy() for name in ("lon", "lat"))
    points = to_geocentric(lon, lat), to_geocentric(stays["lon"], stays["lat"])
    rows = np.full((len(stays), 3), -1)
    _find_waypoint_rows(tracks.offsets, tracks.records, stays, *points, rows)
    indices, kinds = np.nonzero(rows >= 0)
    records = tracks.records.take(rows[indices, kinds])
    is_in_period = (records["time_us"] >= start_us) & (records["time_us"] < end_us)
    records = records[is_in_period]
    return pa.table(
        {
            "user_id": tracks.user_ids.take(stays["user"][indices[is_in_period]]),
            "time": to_timestamps(records["time_us"]),
            "lon": lon[records["site"]],
            "lat": lat[records["site"]],
            "is_turn": kinds[is_in_period] == TURN,
        }
    )


@compile_fastmath_kernel
def _find_waypoint_rows(
    offsets: Int64Array,
    records: StructArray,
    stays: StructArray,
    site_points: FloatArray,
    stay_points: FloatArray,
    rows: Int64Array,
) -> None:
    """Set `rows[i]` to the distinct first, turning and last records on the way to `stays[i]`."""
    row = 0
    for index in range(1, len(stays)):
        origin, target = stays[index - 1], stays[index]
        if origin.user != target.user:
            continue
        row, end_row = max(row, offsets[target.user]), offsets[target.user + 1]
        while row < end_row and records[row].time_us <= origin.end_us:
            row += 1
        first_row, turn_row, previous_path_m = row, -1, 0.0
        previous_us, max_silence_us = origin.end_us, 0
        max_path_m = _compute_distance_m(stay_points, index - 1, stay_points, index)
        max_path_m += MIN_DETOUR_RADII * min(origin.radius_m, target.radius_m)
        while row < end_row and records[row].time_us < target.start_us:
            path_m = _compute_distance_m(site_points, records[row].site, stay_points, index - 1)
            path_m += _compute_distance_m(site_points, records[row].site, stay_points, index)
            if min(path_m, previous_path_m) > max_path_m:  # One distant record may be drift.
                max_path_m = min(path_m, previous_path_m)
                turn_row = row if path_m <= previous_path_m else row - 1
            max_silence_us = max(max_silence_us, records[row].time_us - previous_us)
            row, previous_us, previous_path_m = row + 1, records[row].time_us, path_m
        # Before a long silence, the farthest record may only be where the feed's coverage ends.
        if max(max_silence_us, target.start_us - previous_us) > MAX_ALLOCATED_GAP_S * SECOND_US:
            turn_row = -1
        rows[index, TURN] = turn_row
        if row > first_row != turn_row:
            rows[index, FIRST] = first_row
        if first_row < row - 1 != turn_row:
            rows[index, LAST] = row - 1


@compile_fastmath_kernel
def _compute_distance_m(
    points: FloatArray, index: int, other_points: FloatArray, other_index: int
) -> float:
    distance_m2 = 0.0
    for axis in range(3):
        distance_m2 += (points[index, axis] - other_points[other_index, axis]) ** 2
    return math.sqrt(distance_m2)
