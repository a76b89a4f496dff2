"""Each user's mobility indicators for one local date, and the hours that have records."""

import numpy as np
import pandas as pd
import pyarrow as pa

from urban_assets.clock import HOUR_US, SECOND_US
from urban_assets.geo.plane import FloatArray, compute_distance_m
from urban_assets.jit import compile_kernel
from urban_assets.mobility.dispersion import compute_entropy_bits, compute_gyration_m
from urban_assets.mobility.encoding import Int64Array, StructArray
from urban_assets.mobility.place_usage import BAND_HOURS, NIGHT
from urban_assets.mobility.places import cluster_stays
from urban_assets.mobility.stay_arrays import clip_stays
from urban_assets.mobility.tracks import RECORD_DTYPE, Tracks
from urban_assets.mobility.trips import MAX_TRIP_US

PRESENCE_DTYPE = np.dtype(
    [
        (name, "i8")
        for name in ("record_count", "hour_mask", "irregular_mask", "first_us", "last_us")
    ]
)
NIGHT_US = int(BAND_HOURS[NIGHT]) * HOUR_US
HOUR_MASK_BITS = 63
PERIOD_TOLERANCE = 0.15
BURST_GAP_US = 240 * SECOND_US
MAX_LOOKBACK_US = 23 * HOUR_US  # a partition reads only one earlier date


def build_user_days(
    tracks: Tracks,
    stays: StructArray,
    start_us: int,
    end_us: int,
    irregular_tracks: Tracks | None = None,
) -> pa.Table:
    """Return the `user_days` table for the date from `start_us` to `end_us`.

    `irregular_tracks` gives `hours_irregular` if `tracks` lacks the exact times of the records.
    """
    parts, indices = clip_stays(stays, start_us, end_us)
    user_count, users = len(tracks.user_ids), parts["user"].copy()

    def sum_by_user(values: FloatArray) -> FloatArray:
        return np.asarray(np.bincount(users, values, user_count), float)

    presence = np.zeros(user_count, PRESENCE_DTYPE)
    _summarise_records(tracks.offsets, tracks.records, start_us, end_us, presence)
    if irregular_tracks is not None:
        irregular = np.zeros(user_count, PRESENCE_DTYPE)
        _summarise_records(
            irregular_tracks.offsets, irregular_tracks.records, start_us, end_us, irregular
        )
        presence["irregular_mask"] = irregular["hour_mask"]
    np.minimum.at(presence["first_us"], users, parts["start_us"])
    np.maximum.at(presence["last_us"], users, parts["end_us"])
    stay_counts = np.bincount(users, minlength=user_count)
    hours = (parts["end_us"] - parts["start_us"]) / HOUR_US

    # A move belongs to the date of its arrival, as in `trips`.
    origins, lon, lat = stays.take(indices - 1), parts["lon"], parts["lat"]
    arrivals_us = stays["start_us"][indices]
    gaps_us = arrivals_us - origins["end_us"]
    is_move = (origins["user"] == users) & (gaps_us >= 0) & (gaps_us <= MAX_TRIP_US)
    is_move &= arrivals_us >= start_us
    moves_m = compute_distance_m(origins["lon"], origins["lat"], lon, lat) * is_move

    places, stay_places = cluster_stays(parts)
    overnight_us = (stays["end_us"][indices] - end_us).clip(0, NIGHT_US)
    table = pa.table(
        {
            "user_id": tracks.user_ids,
            "records": presence["record_count"],
            "hours_heard": presence["hour_mask"],
            "coverage": np.bitwise_count(presence["hour_mask"])
            / np.ceil((end_us - start_us) / HOUR_US),
            "present_hours": (presence["last_us"] - presence["first_us"]) / HOUR_US,
            "stays": stay_counts,
            "stay_hours": sum_by_user(hours),
            "distance_m": sum_by_user(moves_m).round(),
            "gyration_m": compute_gyration_m(parts, hours, user_count),
            "entropy_bits": compute_entropy_bits(
                places, np.bincount(stay_places, hours), user_count
            ),
            "hours_irregular": presence["irregular_mask"],
            "overnight_hours": sum_by_user(overnight_us / HOUR_US),
        }
    )
    return table.filter(presence["record_count"] + stay_counts > 0)


@compile_kernel
def _is_irregular(records: StructArray, row: int, first_row: int) -> bool:
    """Return whether `row` starts a burst of records at another interval than the previous burst.

    A timer repeats its interval, whereas use of a phone interrupts it. Ping-pong adds only to a
    burst.
    """
    if row == first_row or records[row].time_us - records[row - 1].time_us < BURST_GAP_US:
        return False
    previous_row = _find_burst_start(records, row - 1, first_row)
    if previous_row == first_row:
        return False
    interval_us = records[row].time_us - records[previous_row].time_us
    earlier_row = _find_burst_start(records, previous_row - 1, first_row)
    total_us = records[row].time_us - records[earlier_row].time_us
    is_different = abs(total_us - 2 * interval_us) > PERIOD_TOLERANCE * interval_us
    return bool(is_different and total_us <= MAX_LOOKBACK_US)


@compile_kernel
def _find_burst_start(records: StructArray, row: int, first_row: int) -> int:
    while row > first_row and records[row].time_us - records[row - 1].time_us < BURST_GAP_US:
        row -= 1
    return row


@compile_kernel
def _summarise_records(
    offsets: Int64Array, records: StructArray, start_us: int, end_us: int, presence: StructArray
) -> None:
    for user in range(len(presence)):
        summary = presence[user]
        summary.first_us, summary.last_us = end_us, start_us
        for row in range(offsets[user], offsets[user + 1]):
            time_us = records[row].time_us
            if start_us <= time_us < end_us:
                summary.record_count += 1
                hour = (time_us - start_us) // HOUR_US
                summary.hour_mask |= 1 << hour
                summary.irregular_mask |= _is_irregular(records, row, offsets[user]) << hour
                summary.first_us, summary.last_us = min(summary.first_us, time_us), time_us


@compile_kernel
def encode_hour_masks(offsets: Int64Array, records: StructArray, stays: StructArray) -> Int64Array:
    """Return two rows with a mask for each stay, whose bit h is its h-th UTC clock hour.

    The first row marks the hours with a record, and the second those with an irregular record.
    """
    masks, first_row = np.zeros((2, len(stays)), np.int64), 0
    for index, stay in enumerate(stays):
        start_us = stay.start_us // HOUR_US * HOUR_US
        end_us = min(-(-stay.end_us // HOUR_US) * HOUR_US, start_us + HOUR_MASK_BITS * HOUR_US)
        first_row = max(first_row, offsets[stay.user])
        for row in range(first_row, offsets[stay.user + 1]):
            time_us = records[row].time_us
            if time_us >= end_us:
                break
            if time_us < end_us - HOUR_US:  # the next stay can share only the last hour
                first_row = row
            if time_us >= start_us:
                hour = (time_us - start_us) // HOUR_US
                masks[0, index] |= 1 << hour
                masks[1, index] |= _is_irregular(records, row, offsets[stay.user]) << hour
    return masks


def decode_hour_masks(masks: Int64Array, stays: StructArray, user_ids: pa.Array) -> Tracks:
    """Return tracks with no sites and one record for each bit that is set in `masks`.

    A stay's hours after the first `HOUR_MASK_BITS` are assumed to have records.
    """
    first_hours = stays["start_us"] // HOUR_US
    hour_counts = (stays["end_us"] - 1) // HOUR_US - first_hours + 1
    indices = np.repeat(np.arange(len(stays)), hour_counts)
    bits = np.arange(len(indices)) - (hour_counts.cumsum() - hour_counts)[indices]
    has_record = (bits >= HOUR_MASK_BITS) | (masks[indices] >> bits & 1 == 1)
    indices, bits = indices[has_record], bits[has_record]
    records = np.zeros(len(indices), RECORD_DTYPE)
    records["time_us"] = np.maximum(
        (first_hours[indices] + bits) * HOUR_US, stays["start_us"][indices]
    )
    offsets = np.searchsorted(stays["user"][indices], np.arange(len(user_ids) + 1))
    return Tracks(user_ids, offsets, records, pd.DataFrame())
