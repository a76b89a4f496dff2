"""Changes in zone indicators between two periods, within each day type."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from urban_assets.errors import UserError
from urban_assets.geo.plane import FloatArray
from urban_assets.tables.indicators import INDICATORS
from urban_assets.travel import intervals
from urban_assets.travel.indicators import RATIOS, ZoneSums, count_supporting_people
from urban_assets.travel.periods import Period

ZONE_FALSE_ALARM_RATE = 0.04
"""The probability that any figure of an unchanged zone is significant (Bonferroni)."""
MIN_RELATIVE_CHANGE = 0.05
"""A smaller change is not flagged, since with millions of phones every change is significant."""
NON_WORKING_DAY_INDICATORS = "resident_count", "day_population", "night_population", "arrival_count"
CHANGE_COLUMNS = ["change", "change_low", "change_high", "relative_change"]


def select_comparable_sums(
    periods: tuple[Period, Period], before: Mapping[str, ZoneSums], after: Mapping[str, ZoneSums]
) -> dict[str, tuple[ZoneSums, ZoneSums]]:
    """Pair the results of `sum_by_day_type` for two periods.

    Raises:
        UserError: The periods overlap, one has no complete date, only one is weighted to the
            census, or they have no day type in common.
    """
    first, second = periods
    if first.first_date in second or second.first_date in first:
        raise UserError(
            f"The periods {first.name} and {second.name} overlap; choose disjoint ones."
        )
    for period, sums_by_type in zip(periods, (before, after), strict=True):
        if not any(sums.is_complete for sums in sums_by_type.values()):
            cause = "Every date has an outage" if sums_by_type else "There is no signalling"
            raise UserError(f"{cause} from {period.first_date} to {period.last_date}.")
    if len({sums.is_weighted for sums in (*before.values(), *after.values())}) > 1:
        raise UserError(f"Only one of {first.name} and {second.name} is weighted to the census.")
    if before.keys().isdisjoint(after):
        raise UserError(
            f"The periods have no day type in common: {first.name} has {' and '.join(before)} "
            f"dates, and {second.name} has {' and '.join(after)} dates."
        )
    return {name: (sums, after[name]) for name, sums in before.items() if name in after}


def compare_zone_sums(
    sums_by_day_type: Mapping[str, tuple[ZoneSums, ZoneSums]], min_people: int = 1
) -> pd.DataFrame:
    """Return a row for each zone, day type and indicator, with the flagged changes first.

    A value that rests on some people, but fewer than `min_people`, is NaN, and so is its change.
    A row is dropped if neither period has `min_people`.
    """
    tables = []
    for index, (day_type, pair) in enumerate(sums_by_day_type.items()):
        zone_ids = pair[0].totals.index.union(pair[1].totals.index)
        before, after = (sums.select_zones(zone_ids) for sums in pair)
        tables += [
            _compare_indicator(before, after, name, min_people).assign(day_type=day_type)
            for name in (NON_WORKING_DAY_INDICATORS if index else INDICATORS)
        ]
    rows = pd.concat(tables, ignore_index=True)
    is_significant = rows.pop("p_value") < ZONE_FALSE_ALARM_RATE / len(tables)
    rows["direction"] = rows["direction"].where(is_significant, "")
    rows["is_unchanged"] = rows["direction"] == ""
    rows = rows.sort_values(["is_unchanged", "zone_id"], kind="stable", ignore_index=True)
    return rows[
        ["zone_id", "day_type", "indicator", "before", "after", *CHANGE_COLUMNS, "direction"]
    ]


def _compare_indicator(
    before: ZoneSums, after: ZoneSums, indicator: str, min_people: int
) -> pd.DataFrame:
    """A person is in the same replicate group in both periods, so the comparison is paired."""
    if indicator in RATIOS:
        (old_values, old_groups), (new_values, new_groups) = (
            sums.estimate_ratio(indicator) for sums in (before, after)
        )
    else:
        old_groups, new_groups = _apply_common_weights(before, after, indicator)
        old_values, new_values = old_groups.sum(axis=1), new_groups.sum(axis=1)
    changes = new_values - old_values
    variances = intervals.estimate_variance(new_groups - old_groups)
    people = (np.minimum if indicator in RATIOS else np.maximum)(
        before.get_people(indicator), after.get_people(indicator)
    )
    low, high = intervals.compute_mean_interval(changes, variances, people)
    is_large = np.abs(changes) >= MIN_RELATIVE_CHANGE * old_values
    rows = pd.DataFrame(
        {
            "zone_id": before.totals.index,
            "indicator": indicator,
            "before": old_values,
            "after": new_values,
            "change": changes,
            "change_low": low,
            "change_high": high,
            "relative_change": changes / np.where(old_values > 0, old_values, np.nan),
            "direction": np.where(is_large, np.where(changes > 0, "up", "down"), ""),
            "p_value": intervals.compute_p_values(changes, variances, people),
        }
    )
    counts = np.array([count_supporting_people(sums, indicator) for sums in (before, after)])
    is_suppressed = (counts > 0) & (np.ceil(counts) < min_people)
    for column, mask in zip(("before", "after"), is_suppressed, strict=True):
        rows.loc[mask, [column, *CHANGE_COLUMNS]] = np.nan
    return rows[np.ceil(counts).max(axis=0) >= min_people]


def _apply_common_weights(
    before: ZoneSums, after: ZoneSums, indicator: str
) -> tuple[FloatArray, FloatArray]:
    """Return both periods' group totals at each zone's mean weight in the first period.

    Census weights are refitted on every date, which would hide a lasting change in residents.
    """
    old_groups, new_groups = (
        sums.get_group_means(f"{indicator}_uniform") for sums in (before, after)
    )
    weighted, uniform = before.get_group_means(indicator).sum(axis=1), old_groups.sum(axis=1)
    scales = np.divide(weighted, uniform, out=np.ones_like(uniform), where=uniform > 0)[:, None]
    return old_groups * scales, new_groups * scales
