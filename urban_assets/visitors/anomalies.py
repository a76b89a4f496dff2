"""Hours in which a zone is unusually full or empty, against like days."""

from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import ndimage

from urban_assets.day_types import select_like_dates
from urban_assets.geo.plane import FloatArray
from urban_assets.geo.zoning import load_zoning, make_distinct_name
from urban_assets.settings import Settings
from urban_assets.tables.visitors import ZONE_ANOMALIES
from urban_assets.visitors.outages import drop_local_outages, find_outage_hours
from urban_resources.dataset import Dataset

MIN_LIKE_DATES = 3
PEAK_SCORE, SPAN_SCORE = 5, 3
"""A span has an hour above the first score, and extends over its neighbours above the second."""
POISSON_DEVIATION = 0.5  # of the square root of a count
MAD_TO_DEVIATION, QUARTILE_TO_DEVIATION = 1.4826, 3.1383
"""For the median and the lower quartile of the absolute value of a normal variable."""
NEIGHBOUR_HOURS = 2
LARGE_CELL_QUANTILE, MIN_CELL_COUNT = 0.9, 10 * 24


class AnomalyInputs(NamedTuple):
    """The anchor window of each table, by table name."""

    population_present: Dataset
    signalling_tally: Dataset
    raw_mps: Dataset
    zones: Dataset


def build_zone_anomalies(
    inputs: AnomalyInputs, day: date, settings: Settings
) -> pd.DataFrame | None:
    """Return `zone_anomalies` for `day`, or None with too few like days or nobody in a zone."""
    row_counts = inputs.population_present.count_rows_by_date()
    like_dates = select_like_dates(
        [day], filter(row_counts.get, row_counts), settings.activity.weekend, settings.holidays
    )
    if len(like_dates) < MIN_LIKE_DATES or not row_counts.get(day):
        return None
    dates, zoning = [day, *like_dates], load_zoning(inputs.zones, settings.flows.cell_m)
    columns = ["date", "zone", "hour", "people", "population"]
    presence = inputs.population_present.select_dates(dates).to_pandas(columns, ["zone"])
    presence = presence[presence["zone"] != make_distinct_name(zoning, "outside")]
    if presence.empty:
        return None
    is_outage = find_outage_hours(inputs.signalling_tally, dates, settings.timezone)
    spans = detect_anomalies(presence, dates, is_outage)
    return drop_local_outages(spans, inputs.raw_mps, zoning, dates, settings.timezone)


def detect_anomalies(
    presence: pd.DataFrame, dates: Sequence[date], is_outage: np.ndarray
) -> pd.DataFrame:
    """Compare the first of `dates` with the others.

    Args:
        presence: Rows of `population_present` on `dates`.
        dates: The date to test, and then its like days.
        is_outage: The hours to ignore, by date and hour.

    Returns:
        The rows of `zone_anomalies`.
    """
    zone_indices, zone_ids = pd.factorize(presence["zone"].astype("str"), sort=True)
    shape = len(dates), len(zone_ids), 24
    date_indices = pd.Index(dates).get_indexer(presence["date"])
    cells = np.ravel_multi_index((date_indices, zone_indices, presence["hour"]), shape)
    counts, populations = (
        np.bincount(cells, presence[name], np.prod(shape)).reshape(shape)
        for name in ("people", "population")
    )
    is_same_weekday = np.array([day.weekday() == dates[0].weekday() for day in dates[1:]])
    is_testable = ~is_outage[0] & (np.sum(~is_outage[1:], axis=0) >= MIN_LIKE_DATES)
    is_valid = ~is_outage[1:, None] | ~is_testable  # Untestable hours keep values, to avoid NaN.

    # A large event raises the city's total, so the second pass scales by the other zones alone.
    scores = np.zeros(shape[1:])
    for _ in range(2):
        is_usual = np.abs(scores) < PEAK_SCORE
        like_counts = _scale_like_days(counts, is_usual, is_valid)
        scores = _compute_scores(counts[0], like_counts, is_same_weekday) * is_testable
    expected_counts = np.nanmedian(like_counts, axis=0)
    expected_populations = np.nanmedian(_scale_like_days(populations, is_usual, is_valid), axis=0)

    rows = []
    for sign in (1, -1):
        labels, _ = ndimage.label(sign * scores >= SPAN_SCORE, [[0, 0, 0], [1, 1, 1], [0, 0, 0]])
        rows += [
            {
                "zone_id": zone_ids[span[0].start],
                "hour_from": span[1].start,
                "hour_to": span[1].stop,
                "observed_population": populations[0][span].mean(),
                "expected_population": expected_populations[span].mean(),
                "score": sign * peak_score,
                "people": int(counts[0][span].max()),
                "expected_people": round(expected_counts[span].max()),
            }
            for span in ndimage.find_objects(labels)
            if (peak_score := (sign * scores[span]).max()) >= PEAK_SCORE
        ]
    return pd.DataFrame(rows, columns=list(ZONE_ANOMALIES.columns))


def _scale_like_days(values: FloatArray, is_usual: np.ndarray, is_valid: np.ndarray) -> FloatArray:
    """Scale `values[1:]`, hour by hour, to the total of `values[0]` over the usual zones."""
    totals = np.sum(values * is_usual, axis=1, keepdims=True) + 1
    return np.where(is_valid, values[1:] * totals[0] / totals[1:], np.nan)


def _compute_scores(
    counts: FloatArray, like_counts: FloatArray, is_same_weekday: np.ndarray
) -> FloatArray:
    """Return the excess of `counts` over the median like day, in standard deviations.

    It is 0 where the same weekday was about as full, as at a weekly market, or where any like day
    was about as empty.
    """
    roots, like_roots = np.sqrt(counts + 3 / 8), np.sqrt(like_counts + 3 / 8)  # Anscombe
    expected = np.nanmedian(like_roots, axis=0)
    deviations = np.maximum(
        _fit_city_deviations(roots - expected, expected),
        _estimate_zone_deviations(like_roots) * np.sqrt(1 + np.pi / 2 / len(like_roots)),
    )
    scores = (roots - expected) / deviations
    weekly_maximum = np.nanmax(like_roots[is_same_weekday], axis=0, initial=0)
    margins = np.where(scores > 0, roots - weekly_maximum, np.nanmin(like_roots, axis=0) - roots)
    return np.where(margins >= SPAN_SCORE * deviations / 2, scores, 0)


def _fit_city_deviations(residuals: FloatArray, expected: FloatArray) -> FloatArray:
    """Fit the variance of `residuals` as a constant, plus a term that grows with the count.

    Most zones are usual on any date, so the medians of the emptier and the fullest cells give both.
    """
    is_large = expected >= np.quantile(expected, LARGE_CELL_QUANTILE)
    if expected.size < MIN_CELL_COUNT or is_large.all():
        return np.zeros(expected.shape)
    constant = (MAD_TO_DEVIATION * np.median(np.abs(residuals[~is_large]))) ** 2
    slopes = (MAD_TO_DEVIATION * residuals[is_large]) ** 2 - constant
    slope = max(np.median(slopes / expected[is_large] ** 2), 0)
    return np.asarray(np.sqrt(constant + slope * expected**2))


def _estimate_zone_deviations(like_roots: FloatArray) -> FloatArray:
    """Return how much each zone varies between like days around each hour, or by chance."""
    first, second = np.triu_indices(len(like_roots), 1)
    differences = np.abs(like_roots[first] - like_roots[second]) / np.sqrt(2)
    offsets = range(-NEIGHBOUR_HOURS, NEIGHBOUR_HOURS + 1)
    nearby = np.concatenate([np.roll(differences, offset, axis=2) for offset in offsets])
    # An event on one of three like days is in two thirds of the pairs, so the median would be high.
    indices = np.sum(~np.isnan(nearby), axis=0, keepdims=True) // 4  # `nanquantile` is very slow.
    quartiles = np.take_along_axis(np.sort(nearby, axis=0), indices, axis=0)[0]
    return np.asarray(np.maximum(QUARTILE_TO_DEVIATION * quartiles, POISSON_DEVIATION))
