"""Feature vectors of stays: the paper's (equation 4), and the default model's."""

import numpy as np
import pandas as pd

from urban_assets.activity.chains import (
    CLASS_COUNT,
    DAY_MINUTES,
    Matrix,
    encode_one_hot,
    get_numeric_columns,
)
from urban_assets.geo.land_cover import LandCover
from urban_assets.geo.plane import FloatArray

SLOT_MINUTES = 10
HOUR_KNOTS = np.array([0, 5, 7, 8.5, 10, 12, 14, 16, 18, 20, 22, 24])
DURATION_KNOTS_MIN = np.array([1, 7, 15, 30, 60, 120, 240, 480, 960])
MESSAGE_WIDTH = 2 * CLASS_COUNT
"""The number of leading default features that a node passes to its neighbours."""


def build_paper_features(chains: pd.DataFrame, cover: LandCover) -> Matrix:
    """Return eight land-use shares, then a 1 for each of the 144 slots that the stay overlaps."""
    slot_starts = np.arange(0, DAY_MINUTES, SLOT_MINUTES)
    start_min = chains[["start_min"]].to_numpy()
    # When daylight saving time ends, `end_min` can be less than `start_min`.
    end_min = np.maximum(chains[["end_min"]].to_numpy(), start_min + 1e-6)
    overlaps = (start_min < slot_starts + SLOT_MINUTES) & (end_min > slot_starts)
    land_shares = cover.compute_shares(chains["lon"], chains["lat"], chains["radius_m"])
    return np.hstack([land_shares, overlaps], dtype=np.float32)


def build_default_features(
    visits: pd.DataFrame, prior_logits: Matrix, expected: Matrix, *spatial_features: Matrix
) -> Matrix:
    """Return a row for each visit. `expected` are the mixture's probabilities without its timing.

    The first `MESSAGE_WIDTH` columns, and the next seven, depend on the mixture.
    """
    stays, probabilities = get_numeric_columns(visits), np.exp(prior_logits)
    log_duration, place_hours = np.log1p(stays["duration_min"]), stays["place_hours"] + 1e-3
    other_visit_count = stays["place_visits"] - 1
    other_hours = np.maximum(place_hours - stays["duration_min"] / 60, 0.1 * other_visit_count)
    daytime_hours = (stays["end_min"].clip(540, 1020) - stays["start_min"].clip(540, 1020)) / 60
    other_day_share = ((stays["place_day_hours"] - daytime_hours) / (other_hours + 1e-3)).clip(0, 1)
    other_log_duration = np.log1p(60 * other_hours / np.maximum(other_visit_count, 1))
    is_repeated = other_visit_count > 0
    distances_m = [stays[f"{name}_distance_m"] for name in ("previous", "next", "home", "work")]
    columns = [
        *probabilities.T,
        *(probabilities - expected).T,
        *np.maximum(prior_logits, -8).T,
        *_encode_piecewise_linear(stays["start_min"] / 60, HOUR_KNOTS),
        *_encode_piecewise_linear(stays["end_min"] / 60, HOUR_KNOTS[::2]),
        *_encode_piecewise_linear(log_duration, np.log1p(DURATION_KNOTS_MIN)),
        *(np.log1p(np.nan_to_num(metres) / 200) for metres in distances_m),
        *map(np.isnan, distances_m),
        *(np.log1p(np.nan_to_num(stays[f"{name}_gap_min"]) / 5) for name in ("previous", "next")),
        *encode_one_hot(stays["previous_type"], 3).T,
        *encode_one_hot(stays["next_type"], 3).T,
        np.nan_to_num(stays["detour_ratio"], nan=1),
        stays["is_day_off"],
        stays["resident"],
        stays["has_work_stay"],
        np.log(stays["chain_length"]),
        np.log(stays["radius_m"]),
        np.log(stays["days_seen"]),
        stays["place_days"] / stays["days_seen"],
        # The user's other visits to the place.
        is_repeated,
        np.log(stays["place_visits"]),
        *_encode_piecewise_linear(other_log_duration, np.log1p(DURATION_KNOTS_MIN[1:]))
        * is_repeated,
        other_day_share * is_repeated,
        (1 - other_day_share) * is_repeated,
        stays["place_night_hours"] / place_hours,
    ]
    return np.hstack([np.array(columns, np.float32).T, *spatial_features])


def _encode_piecewise_linear(values: FloatArray, knots: FloatArray) -> Matrix:
    """Return a row for each interval between `knots`, rising from 0 to 1 across that interval."""
    starts, widths = np.array([knots[:-1], np.diff(knots)], np.float32)[..., None]
    return np.asarray(np.clip((values.astype(np.float32) - starts) / widths, 0, 1))
