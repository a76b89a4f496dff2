"""Detect dates whose signalling is truncated or interrupted by an outage."""

from collections.abc import Mapping
from datetime import date
from itertools import groupby
from statistics import median

import numpy as np
import pandas as pd

from urban_assets.clock import HOUR_US, get_local_hour_starts
from urban_assets.geo.plane import FloatArray
from urban_resources.dataset import Dataset

HOURLY_COLUMNS = ["date", "hour", "outcome", "rows"]
MIN_USER_COUNT = 10
"""With fewer users on every date, an outage cannot be distinguished from their inactivity."""
MAX_GAP_RATIO = 0.1
"""An hour is part of a gap if it has less than this share of its expected rows."""
MIN_GAP_HOURS, MIN_GAP_ROWS = 2, 20
MIN_USER_RATIO = 0.5
"""A date with less than this share of the median date's users is incomplete."""
MIN_FEED_DATES, MIN_FEED_USER_RATIO = 5, 0.1
"""This many such dates in a row, with at least this share, are a smaller feed, and complete."""
MIN_REFERENCE_RATIO = 0.1
"""A date is not compared with one that has less than this share of its rows."""
DEFAULT_PROFILE = np.isin(range(24), range(8, 22)).astype(float)
"""Used when no other date is comparable. It expects no rows at night, when some feeds have none."""


def find_incomplete_signalling(datasets: Mapping[str, Dataset], timezone: str) -> list[date]:
    """Apply `find_incomplete_dates` to `signalling_tally` and `user_days` in `datasets`."""
    hourly_counts = datasets["signalling_tally"].to_pandas(HOURLY_COLUMNS)
    return find_incomplete_dates(
        hourly_counts, datasets["user_days"].count_rows_by_date(), timezone
    )


def find_incomplete_dates(
    hourly_counts: pd.DataFrame, user_counts: Mapping[date, int], timezone: str
) -> list[date]:
    """Return the dates that start late, stop early, have a gap of hours or lack most users.

    Each date is compared with the hourly profile of the other dates, scaled to its own volume.

    Args:
        hourly_counts: Rows of `signalling_tally`, with `date`.
        user_counts: The number of user ids on each date.
        timezone: The city's IANA time zone.
    """
    user_counts = {day: count for day, count in sorted(user_counts.items()) if count}
    incomplete_dates = _find_low_count_dates(user_counts)
    kept = hourly_counts[hourly_counts["outcome"] == "kept"]
    if kept.empty or max(user_counts.values(), default=0) < MIN_USER_COUNT:
        return sorted(incomplete_dates)
    counts = np.array([_count_by_clock_hour(kept, day, timezone) for day in user_counts])
    totals = np.nansum(counts, axis=1)
    for index, day in enumerate(user_counts):
        is_reference = totals > MIN_REFERENCE_RATIO * totals[index]
        is_reference[index] = False
        references = np.nan_to_num(counts[is_reference])
        # Unlike the median, the upper quartile tolerates the same gap in half of the references.
        profile = np.quantile(references, 0.75, axis=0) if len(references) else DEFAULT_PROFILE
        if _has_gap(counts[index], profile):
            incomplete_dates.add(day)
    return sorted(incomplete_dates)


def _find_low_count_dates(user_counts: Mapping[date, int]) -> set[date]:
    """Return the dates that lack most users, except long runs. `user_counts` is in date order."""
    median_count, low_dates = median(user_counts.values() or [0]), set[date]()
    for is_low, run in groupby(
        user_counts, lambda d: user_counts[d] < MIN_USER_RATIO * median_count
    ):
        dates = list(run)
        min_ratio = MIN_FEED_USER_RATIO if len(dates) >= MIN_FEED_DATES else MIN_USER_RATIO
        if is_low:
            low_dates.update(day for day in dates if user_counts[day] < min_ratio * median_count)
    return low_dates


def _count_by_clock_hour(hourly_counts: pd.DataFrame, day: date, timezone: str) -> FloatArray:
    """Return the row count for each of the 24 clock hours; NaN for one that DST skips."""
    rows = hourly_counts[hourly_counts["date"] == day]
    bounds = get_local_hour_starts(day, range(25), timezone)
    clock_hours = np.searchsorted((bounds[1:-1] - bounds[0]) / HOUR_US, rows["hour"], side="right")
    return np.where(np.diff(bounds) > 0, np.bincount(clock_hours, rows["rows"], 24), np.nan)


def _has_gap(counts: FloatArray, profile: FloatArray) -> bool:
    """Return whether consecutive hours of `counts` lack more rows than chance would explain."""
    hour_exists = ~np.isnan(counts)
    counts, profile = counts[hour_exists], profile[hour_exists]
    # The scale is a median over the hours that have rows, so neither a gap nor a peak biases it.
    has_rows = (counts > 0) & (profile > 0)
    scale = np.median(counts[has_rows] / profile[has_rows]) if has_rows.any() else 1
    is_missing = counts < MAX_GAP_RATIO * scale * profile
    run_index = np.cumsum(~is_missing)[is_missing]
    run_hours = np.bincount(run_index)
    expected_rows = np.bincount(run_index, scale * profile[is_missing])
    return bool(np.any((run_hours >= MIN_GAP_HOURS) & (expected_rows >= MIN_GAP_ROWS)))
