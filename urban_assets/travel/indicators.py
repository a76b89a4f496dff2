"""Zone indicators for a period, with their intervals, from `daily_zone_totals`."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from urban_assets.geo.plane import FloatArray
from urban_assets.geo.zoning import Zones, load_zoning
from urban_assets.tables.indicators import COUNT_INDICATORS, INDICATORS, ZONE_PEOPLE, ZONE_SUMS
from urban_assets.travel import intervals
from urban_assets.travel.periods import list_periods
from urban_assets.travel.position_errors import get_relative_errors
from urban_assets.vocabulary import DAY_TYPES
from urban_resources.dataset import Dataset

type DailyTotals = Iterable[tuple[date, pd.DataFrame]]


class Ratio(NamedTuple):
    numerator: str
    denominator: str
    is_share: bool


RATIOS = {
    "self_containment": Ratio("local_worker_count", "worker_count", is_share=True),
    "mean_commute_km": Ratio("commute_km", "commute_count", is_share=False),
    "mean_commute_minutes": Ratio("commute_minutes", "commute_count", is_share=False),
    "short_commute_share": Ratio("short_commute_count", "commute_count", is_share=True),
}
ROW_KEYS = ["zone_id", "first_date", "last_date", "date_count", "day_type"]
ESTIMATES = {"value": "", "low": "_low", "high": "_high"}
"""The suffix that each has in `zone_indicators`."""
DETECTION_ERRORS = {
    "resident_count": 0.01,
    "job_count": 0.02,
    "day_population": 0.03,
    "night_population": 0.015,
    "arrival_count": 0.055,
    "self_containment": 0.15,
    "mean_commute_km": 0.01,
    "mean_commute_minutes": 0.02,
    "short_commute_share": 0.025,
}
"""The relative standard errors from missed or mistimed stays, fitted on a simulated city."""


@dataclass(frozen=True, eq=False)
class ZoneSums:
    """The sums of `daily_zone_totals` over `dates`.

    Attributes:
        totals: Indexed by zone, with a column for each of `ZONE_SUMS` and each replicate group.
        maxima: The same index, with the maximum over the dates of each of `ZONE_PEOPLE` and of
            `has_census`. A maximum is a lower bound on the distinct people, even if ids rotate.
        is_complete: Whether the dates have no outage.
    """

    dates: list[date]
    totals: pd.DataFrame
    maxima: pd.DataFrame
    is_complete: bool

    @classmethod
    def from_rows(cls, day: date, rows: pd.DataFrame) -> Self:
        """Pivot one date's rows. Those with the same zone and group are summed."""
        zone_index, zone_ids = pd.factorize(rows["zone_id"], sort=True)
        totals = np.zeros((len(zone_ids), len(ZONE_SUMS), intervals.REPLICATE_COUNT))
        cells = zone_index, rows["replicate_group"].to_numpy()
        np.add.at(totals.swapaxes(1, 2), cells, rows[list(ZONE_SUMS)].to_numpy(float))
        columns = pd.MultiIndex.from_product([list(ZONE_SUMS), range(intervals.REPLICATE_COUNT)])
        maxima = rows[[*ZONE_PEOPLE, "has_census"]].astype(float).groupby(rows["zone_id"]).sum()
        totals_by_zone = pd.DataFrame(totals.reshape(len(zone_ids), -1), zone_ids, columns)
        return cls([day], totals_by_zone, maxima, bool(rows["is_complete"].all()))

    def __add__(self, other: Self) -> Self:
        totals = self.totals.add(other.totals, fill_value=0)
        maxima = np.maximum(*self.maxima.align(other.maxima, fill_value=0))
        return type(self)(self.dates + other.dates, totals, maxima, self.is_complete)

    @property
    def is_weighted(self) -> bool:
        return bool(self.maxima["has_census"].any())

    def select_zones(self, zone_ids: Iterable[str]) -> Self:
        """Return `zone_ids` in that order, with zeros for a zone in which no one was seen."""
        index = pd.Index(list(zone_ids), name="zone_id")
        totals, maxima = (rows.reindex(index, fill_value=0) for rows in (self.totals, self.maxima))
        return type(self)(self.dates, totals, maxima, self.is_complete)

    def get_group_means(self, column: str) -> FloatArray:
        """Return the mean over the dates of `column`, as a zone by replicate group matrix."""
        return np.asarray(self.totals[column] / len(self.dates))

    def get_people(self, indicator: str) -> FloatArray:
        column = RATIOS[indicator].denominator if indicator in RATIOS else indicator
        return np.asarray(self.maxima[f"{column}_people"])

    def estimate_ratio(self, indicator: str) -> tuple[FloatArray, FloatArray]:
        """Return `intervals.linearise_ratio` for one of `RATIOS`."""
        return intervals.linearise_ratio(*map(self.get_group_means, RATIOS[indicator][:2]))


def read_daily_totals(
    dataset: Dataset, dates: Iterable[date]
) -> Iterator[tuple[date, pd.DataFrame]]:
    """Yield the rows of `daily_zone_totals` one date at a time."""
    return ((day, dataset.select_dates([day]).to_pandas()) for day in dates)


def sum_by_day_type(daily_totals: DailyTotals) -> dict[str, ZoneSums]:
    """Sum the dates of each day type, in the order of `DAY_TYPES`.

    Incomplete dates are left out unless all are, and then so are unweighted dates.
    """
    sums: dict[tuple[tuple[bool, bool], str], ZoneSums] = {}
    for day, rows in daily_totals:
        if len(rows):
            day_sums = ZoneSums.from_rows(day, rows)
            key = (day_sums.is_complete, day_sums.is_weighted), rows["day_type"].iloc[0]
            sums[key] = sums[key] + day_sums if key in sums else day_sums
    best_quality = max((quality for quality, _ in sums), default=(True, True))
    return {name: sums[best_quality, name] for name in DAY_TYPES if (best_quality, name) in sums}


def list_usable_dates(daily_zone_totals: Dataset) -> list[date]:
    """Return the dates that `sum_by_day_type` keeps."""
    flags = daily_zone_totals.to_pandas(["date", "is_complete", "has_census"]).groupby("date").any()
    qualities = 2 * flags["is_complete"] + flags["has_census"]
    return list(flags.index[qualities == qualities.max()])


def compute_zone_indicators(
    daily_zone_totals: Dataset,
    position_errors: Dataset,
    zones: Dataset,
    named_periods: Mapping[str, tuple[date, date]],
) -> pd.DataFrame | None:
    """Compute `zone_indicators`, with a row for each of the user's zones in each period."""
    zoning, errors, tables = load_zoning(zones), position_errors.to_pandas(), []
    for period in list_periods(daily_zone_totals.dates, named_periods):
        dates = [day for day in daily_zone_totals.dates if day in period]
        if sums_by_type := sum_by_day_type(read_daily_totals(daily_zone_totals, dates)):
            day_type, sums = next(iter(sums_by_type.items()))
            if isinstance(zoning, Zones):  # Expired dates may have zones that were since removed.
                sums = sums.select_zones(
                    dict.fromkeys([*zoning.table["zone_id"], *sums.totals.index])
                )
            rows = estimate_indicators(sums, day_type, errors)
            tables.append(pivot_indicators(rows).assign(period=period.name))
    return pd.concat(tables) if tables else None


def estimate_indicators(
    sums: ZoneSums,
    day_type: str,
    position_errors: pd.DataFrame,
    indicators: Iterable[str] = INDICATORS,
) -> pd.DataFrame:
    """Return a row for each zone and `indicator`, with `ROW_KEYS`, `ESTIMATES` and `people`.

    `people` is the number that disclosure control should apply its threshold to.
    """
    tables = {name: _estimate_indicator(sums, name, position_errors) for name in indicators}
    rows = pd.concat(tables, names=["indicator", "zone_id"]).reset_index()
    values = min(sums.dates), max(sums.dates), len(sums.dates), day_type
    return rows.assign(**dict(zip(ROW_KEYS[1:], values, strict=True)))


def pivot_indicators(rows: pd.DataFrame) -> pd.DataFrame:
    """Turn the result of `estimate_indicators` into the columns of `zone_indicators`."""
    table = rows.pivot(index=ROW_KEYS, columns="indicator", values=list(ESTIMATES))
    table.columns = [name + ESTIMATES[estimate] for estimate, name in table.columns]
    names = [name + suffix for name in INDICATORS for suffix in ESTIMATES.values()]
    return table.reindex(columns=names).reset_index()


def _estimate_indicator(
    sums: ZoneSums, indicator: str, position_errors: pd.DataFrame
) -> pd.DataFrame:
    zone_ids, people = sums.totals.index, sums.get_people(indicator)
    relative_errors = np.full(len(zone_ids), DETECTION_ERRORS[indicator])
    if indicator in COUNT_INDICATORS:
        errors = get_relative_errors(position_errors, zone_ids, indicator)
        group_totals = sums.get_group_means(indicator)
        values = group_totals.sum(axis=1)
        variances = intervals.estimate_variance(_remove_census_part(sums, group_totals))
        unit_weight = values.sum() / max(people.sum(), 1)
        interval = intervals.compute_total_interval(
            values, variances, unit_weight, np.hypot(relative_errors, errors)
        )
    else:
        values, residuals = sums.estimate_ratio(indicator)
        variances = intervals.estimate_variance(residuals) + (values * relative_errors) ** 2
        if RATIOS[indicator].is_share:
            interval = intervals.compute_share_interval(values, variances, people)
        else:
            low, high = intervals.compute_mean_interval(values, variances, people)
            interval = intervals.Interval(low.clip(min=0), high)
    people = count_supporting_people(sums, indicator)
    return pd.DataFrame({"value": values, **interval._asdict(), "people": people}, zone_ids)


def count_supporting_people(sums: ZoneSums, indicator: str) -> FloatArray:
    """Return the people that each zone's `indicator` rests on, for disclosure control.

    For a count, it is lower where one heavily weighted person dominates. For a share, it is the
    smaller part, unless that is empty.
    """
    people = sums.get_people(indicator)
    if indicator in COUNT_INDICATORS:
        # A replicate group with most of the total is treated as one person.
        group_totals = sums.get_group_means(indicator)
        is_dominated = group_totals.max(axis=1) > group_totals.sum(axis=1) / 2
        return np.where(is_dominated, np.minimum(people, 1), people)
    if RATIOS[indicator].is_share:
        shares, _ = sums.estimate_ratio(indicator)
        smaller_shares = np.minimum(shares, 1 - shares)
        return np.where(smaller_shares > 1e-6, smaller_shares * people, people)
    return people


def _remove_census_part(sums: ZoneSums, group_totals: FloatArray) -> FloatArray:
    """Return the residuals of a regression on each group's residents, in zones with a census.

    The weights fix those zones' residents, so the part that follows them has no variance.
    """
    residents = (
        sums.get_group_means("resident_count") * sums.maxima[["has_census"]].gt(0).to_numpy()
    )
    residents = residents - residents.mean(axis=1, keepdims=True)
    slopes = (residents * group_totals).sum(axis=1) / (residents**2).sum(axis=1).clip(min=1e-12)
    return np.asarray(group_totals - slopes[:, None] * residents)
