"""The error in a published row that does not shrink with more phones."""

import numpy as np
import pandas as pd

from urban_assets.geo.plane import FloatArray
from urban_assets.publish.context import Context
from urban_assets.travel.flows import ENDPOINTS
from urban_assets.travel.position_errors import get_relative_errors

DAY_HOURS = range(8, 19)
MERGED_AREA_RATIO = 0.5
"""The error of a merged area over that of the median zone."""
TRIP_DETECTION_ERROR = 0.06
"""Trips that are missed or put in another period. It was fitted on a simulated city."""
ERROR_STEPS = np.array([0, 0.01, 0.02, 0.03, 0.05, 0.07, 0.1, 0.15, 0.2, 0.3, 0.5, 0.7, 1])
"""Errors are estimated from personal data, so only these values may shape a published interval."""


def estimate_population_errors(context: Context, rows: pd.DataFrame) -> FloatArray:
    """Return the relative standard error of each row, which has `zone` and `hour`."""
    day_errors, night_errors = (
        _look_up_errors(context, rows, "zone", f"{name}_population") for name in ("day", "night")
    )
    return np.where(rows["hour"].isin(DAY_HOURS), day_errors, night_errors)


def estimate_trip_errors(context: Context, rows: pd.DataFrame) -> FloatArray:
    """Return the relative standard error of each row of departures or arrivals in `zone`."""
    return _estimate_end_errors(context, rows, ["zone"])


def estimate_pair_errors(context: Context, rows: pd.DataFrame) -> FloatArray:
    """Return the relative standard error of each row of trips, whose ends are independent."""
    return _estimate_end_errors(context, rows, ENDPOINTS)


def _estimate_end_errors(context: Context, rows: pd.DataFrame, keys: list[str]) -> FloatArray:
    variance = sum(_look_up_errors(context, rows, key, "arrival_count") ** 2 for key in keys)
    return np.asarray(np.sqrt(variance + TRIP_DETECTION_ERROR**2))


def _look_up_errors(context: Context, rows: pd.DataFrame, key: str, indicator: str) -> FloatArray:
    index, codes = pd.factorize(rows[key])  # A merged row has the index -1.
    names = np.array([*context.zoning.get_names(codes.to_numpy(np.int64)), None], object)
    if not (stored := context.datasets["position_errors"]).row_count:
        return np.zeros(len(rows))
    errors = get_relative_errors(stored.to_pandas(), names, indicator)
    errors = np.append(errors[:-1], errors[-1] * MERGED_AREA_RATIO)
    return np.asarray(ERROR_STEPS[np.abs(errors[:, None] - ERROR_STEPS).argmin(axis=1)][index])
