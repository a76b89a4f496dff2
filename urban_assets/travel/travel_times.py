"""Door-to-door departure and arrival times, which the gap between two stays does not give.

A stay includes the time to cross its towers' area, so the gap is too short; after a silence it is
too long. The observed part of a trip is therefore extrapolated to both doors. The less of it is
observed, the more the estimate relies on the duration that is typical of its distance in the city.
"""

import numpy as np
import pandas as pd

from urban_assets.clock import SECOND_US
from urban_assets.geo.plane import FloatArray
from urban_assets.mobility.encoding import Int64Array
from urban_assets.travel.linking import MINUTE_US

TERMINAL_MINUTES, MINUTES_PER_KM, DISTANCE_EXPONENT = 8.0, 12.0, 0.62
TIME_SHARE_EXPONENT = 4 / 3
"""A trip is slowest at its ends, so the middle half of its distance takes 40% of its time."""
PRIOR_TIME_SHARE = 0.1
"""The typical duration weighs as much as the observation of this share of a trip."""
MAX_DURATION_RATIO = 4.0
"""An observed part that is this many times the typical duration includes an undetected stay."""
MAX_OVERLAP_US = 20 * MINUTE_US
MIN_CALIBRATION_TIME_SHARE = 0.25
PRIOR_CALIBRATION_MINUTES = 300.0


def estimate_time_scale(visits: pd.DataFrame) -> float:
    """Return the ratio of the observed durations of the trips to `visits` to the reference ones."""
    observed_minutes, time_shares, reference_minutes = _measure_trips(visits)
    is_used = time_shares >= MIN_CALIBRATION_TIME_SHARE
    expected_minutes = (time_shares * reference_minutes)[is_used].sum() + PRIOR_CALIBRATION_MINUTES
    return float((observed_minutes[is_used].sum() + PRIOR_CALIBRATION_MINUTES) / expected_minutes)


def estimate_trip_times(
    origins: pd.DataFrame, targets: pd.DataFrame, time_scale: float, start_us: int, end_us: int
) -> tuple[Int64Array, Int64Array]:
    """Return the departure and arrival of each trip, in epoch microseconds.

    A trip takes at most `MAX_OVERLAP_US` of the visit at either end, and at most half of it, so
    that trips never overlap.

    Args:
        origins: The visits that are left.
        targets: The visits that are reached.
        time_scale: The result of `estimate_time_scale`.
        start_us: The start of the date of arrival. A trip is shifted to arrive on that date.
        end_us: Its end.
    """
    observed_minutes, time_shares, reference_minutes = _measure_trips(targets)
    minutes = observed_minutes + PRIOR_TIME_SHARE * time_scale * reference_minutes
    hidden_us = MINUTE_US * (1 - time_shares) * minutes / (time_shares + PRIOR_TIME_SHARE)
    durations_us = _round_to_seconds(MINUTE_US * observed_minutes + hidden_us)
    hidden_m = targets["access_m"] + targets["egress_m"] + targets["tracked_m"] * (time_shares == 0)
    egress_shares = (targets["egress_m"] / hidden_m).fillna(0).to_numpy()
    arrivals_us = _round_to_seconds(targets["last_us"].to_numpy() + hidden_us * egress_shares)

    earliest_us = origins["end_us"].to_numpy() - _compute_max_overlaps_us(origins)
    latest_us = targets["start_us"].to_numpy() + _compute_max_overlaps_us(targets)
    arrivals_us = np.minimum(np.maximum(arrivals_us, earliest_us + durations_us), latest_us)
    arrivals_us = arrivals_us.clip(start_us, end_us - SECOND_US)
    return np.maximum(arrivals_us - durations_us, earliest_us), arrivals_us


def _compute_max_overlaps_us(visits: pd.DataFrame) -> Int64Array:
    return np.asarray(np.minimum((visits["end_us"] - visits["start_us"]) // 2, MAX_OVERLAP_US))


def _measure_trips(visits: pd.DataFrame) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return each trip's observed minutes, their expected share, and its reference minutes."""
    distances_km = visits["distance_m"].to_numpy() / 1000
    reference_minutes = TERMINAL_MINUTES + MINUTES_PER_KM * distances_km**DISTANCE_EXPONENT
    observed_minutes = ((visits["last_us"] - visits["first_us"]) / MINUTE_US).to_numpy()
    path_m = visits["access_m"] + visits["tracked_m"] + visits["egress_m"]
    time_shares = (visits["tracked_m"] / path_m.clip(lower=1)).to_numpy() ** TIME_SHARE_EXPONENT
    is_plausible = observed_minutes <= MAX_DURATION_RATIO * reference_minutes
    return observed_minutes * is_plausible, time_shares * is_plausible, reference_minutes


def _round_to_seconds(times_us: FloatArray) -> Int64Array:
    return np.asarray(np.rint(times_us / SECOND_US).astype(np.int64) * SECOND_US)
