"""90% confidence intervals of weighted figures, with the person as the sampling unit.

A person's days are correlated, so a variance is estimated from per-person totals, or from the
totals of replicate groups of persons. Both are additive over bucket ranges, and the second is also
additive over dates and cells.

There is no finite population correction. It would remove the variance of the persons who are
observed, but their zones and times are measured with an error of about that size.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import betaincinv, gammaincinv, stdtr, stdtrit

from urban_assets.geo.plane import FloatArray

CONFIDENCE = 0.9
QUANTILES = (1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2
REPLICATE_COUNT = 32
JEFFREYS_PRIOR = 0.5


class Interval(NamedTuple):
    low: FloatArray
    high: FloatArray


def sum_by_person(rows: pd.DataFrame, keys: Sequence[str], column: str = "weight") -> pd.DataFrame:
    """Return the `total` of `column`, its `variance` and the distinct `people`, indexed by `keys`.

    `rows` must have all rows of each `person` in it. The result is additive over bucket ranges.
    """
    totals = rows.groupby([*keys, "person"], observed=True, sort=False)[column].sum()
    moments = pd.DataFrame({"total": totals, "variance": totals**2, "people": 1})
    return moments.groupby(level=list(keys), observed=True).sum()


def assign_replicate_groups(persons: ArrayLike) -> NDArray[np.int8]:
    """Return the replicate group of each hashed user id, which is the same on every date."""
    return (np.asarray(persons, np.uint64) % np.uint64(REPLICATE_COUNT)).astype(np.int8)


def estimate_variance(group_totals: ArrayLike) -> FloatArray:
    """Return the variance of the sum over the last axis, which has a total per replicate group."""
    return np.asarray(REPLICATE_COUNT * np.var(np.asarray(group_totals, float), axis=-1, ddof=1))


def linearise_ratio(
    numerators: FloatArray, denominators: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the ratio of the sums over the last axis, and group totals with the same variance.

    Both are NaN where the denominators sum to 0.
    """
    totals = denominators.sum(axis=-1, keepdims=True)
    totals = np.where(totals > 0, totals, np.nan)
    ratios = numerators.sum(axis=-1, keepdims=True) / totals
    return ratios[..., 0], (numerators - ratios * denominators) / totals


def compute_total_interval(
    total: ArrayLike, variance: ArrayLike, unit_weight: ArrayLike = 0, relative_error: ArrayLike = 0
) -> Interval:
    """Return the Jeffreys interval of a scaled Poisson count with this `total` and `variance`.

    Args:
        total: A sum of non-negative weights.
        variance: Its sampling variance.
        unit_weight: What a typical person adds to `total`. It raises the upper bound of a total
            of few persons, and without it the interval of a zero total has no width.
        relative_error: The standard deviation of the systematic error, as a share of `total`.
    """
    totals, variances, unit_weights, relative_errors = (
        np.asarray(values, float) for values in (total, variance, unit_weight, relative_error)
    )
    # The prior is half a person, who is no lighter than the observed ones.
    prior_weights = np.maximum(variances / totals.clip(min=1e-12), unit_weights).clip(min=1e-6)
    variances = variances + (totals * relative_errors) ** 2
    means = totals + JEFFREYS_PRIOR * prior_weights
    scales = (variances + JEFFREYS_PRIOR * prior_weights**2) / means
    low, high = (scales * gammaincinv(means / scales, quantile) for quantile in QUANTILES)
    return Interval(np.minimum(low, totals), high)


def compute_share_interval(share: ArrayLike, variance: ArrayLike, people: ArrayLike) -> Interval:
    """Return the Jeffreys interval of `share` at its effective sample size.

    That size is `people`, the persons in the denominator, where `variance` is 0.
    """
    shares, variances = np.clip(share, 0, 1), np.asarray(variance, float)
    has_variance = variances > 1e-12
    sizes = np.where(
        has_variance, shares * (1 - shares) / np.where(has_variance, variances, 1), people
    )
    alpha, beta = sizes * shares + JEFFREYS_PRIOR, sizes * (1 - shares) + JEFFREYS_PRIOR
    low, high = (betaincinv(alpha, beta, quantile) for quantile in QUANTILES)
    return Interval(np.minimum(low, shares), np.maximum(high, shares))


def compute_mean_interval(value: ArrayLike, variance: ArrayLike, people: ArrayLike) -> Interval:
    """Return Student's interval of a mean or a difference. It is NaN for fewer than 2 `people`."""
    margin = stdtrit(_count_degrees_of_freedom(people), QUANTILES[1]) * np.sqrt(variance)
    return Interval(np.subtract(value, margin), np.add(value, margin))


def compute_p_values(difference: ArrayLike, variance: ArrayLike, people: ArrayLike) -> FloatArray:
    """Return the two-sided p-value of each `difference`, or 1 where it cannot be tested."""
    with np.errstate(divide="ignore", invalid="ignore"):
        statistics = np.abs(difference) / np.sqrt(variance)
    p_values = 2 * stdtr(_count_degrees_of_freedom(people), -statistics)
    return np.asarray(np.nan_to_num(p_values, nan=1))


def _count_degrees_of_freedom(people: ArrayLike) -> FloatArray:
    counts = np.minimum(people, REPLICATE_COUNT) - 1
    return np.where(counts >= 1, counts, np.nan)
