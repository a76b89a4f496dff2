import numpy as np
import pandas as pd
import pytest

from urban_assets.travel.intervals import (
    REPLICATE_COUNT,
    assign_replicate_groups,
    compute_mean_interval,
    compute_p_values,
    compute_share_interval,
    compute_total_interval,
    estimate_variance,
    linearise_ratio,
    sum_by_person,
)

CELL_COUNT = 2000


def sample_persons(mean_people):
    """Return each sampled person's `cell`, their hash and their correlated total over 10 days."""
    rng = np.random.default_rng(mean_people)
    expected_people = rng.uniform(0.5, 1.5, CELL_COUNT) * mean_people
    cells = np.repeat(range(CELL_COUNT), rng.poisson(expected_people))
    persons = rng.integers(2**64, size=len(cells), dtype=np.uint64)
    day_counts = rng.binomial(10, rng.beta(2, 2, len(cells)))
    rows = pd.DataFrame({"cell": cells, "person": persons, "day_count": day_counts, "weight": 20.0})
    return rows, expected_people


def sum_replicate_groups(rows, values):
    totals = np.zeros((CELL_COUNT, REPLICATE_COUNT))
    np.add.at(totals, (rows["cell"], assign_replicate_groups(rows["person"])), values)
    return totals


def measure_coverage(interval, expected):
    is_defined = ~np.isnan(interval.low)
    return ((interval.low <= expected) & (expected <= interval.high))[is_defined].mean()


@pytest.mark.parametrize("mean_people", [3, 10, 100])
def test_total_interval_has_nominal_coverage_with_correlated_days(mean_people):
    rows, expected_people = sample_persons(mean_people)
    daily_rows = rows.loc[rows.index.repeat(rows["day_count"])]
    sums = sum_by_person(daily_rows, ["cell"]).reindex(range(CELL_COUNT), fill_value=0)
    interval = compute_total_interval(sums["total"], sums["variance"], unit_weight=100)
    assert 0.86 < measure_coverage(interval, 100 * expected_people) < 0.94
    assert (interval.low >= 0).all()


@pytest.mark.parametrize("mean_people", [10, 100])
def test_mean_and_share_intervals_have_nominal_coverage(mean_people):
    rows, _ = sample_persons(mean_people)
    counts = sum_replicate_groups(rows, 1)
    people = counts.sum(axis=1)
    means, residuals = linearise_ratio(sum_replicate_groups(rows, rows["day_count"]), counts)
    interval = compute_mean_interval(means, estimate_variance(residuals), people)
    assert 0.86 < measure_coverage(interval, 5) < 0.94
    is_frequent = rows["day_count"] >= 8
    shares, residuals = linearise_ratio(sum_replicate_groups(rows, is_frequent), counts)
    interval = compute_share_interval(shares, estimate_variance(residuals), people)
    assert 0.86 < measure_coverage(interval, is_frequent.mean()) < 0.95


def test_person_sums_are_additive_over_bucket_ranges():
    rows, _ = sample_persons(3)
    rows = pd.concat([rows, rows])
    parts = [sum_by_person(part, ["cell"]) for _, part in rows.groupby(rows["person"] >= 2**63)]
    expected = sum_by_person(rows, ["cell"])
    pd.testing.assert_frame_equal(pd.concat(parts).groupby("cell").sum(), expected)
    assert (expected["variance"] == 40**2 * expected["people"]).all()


def test_relative_error_bounds_the_width_of_a_large_total():
    low, high = compute_total_interval([1e6], [1e6], relative_error=0.1)
    assert (high - low) / 1e6 == pytest.approx(2 * 0.1645, rel=0.02)


def test_one_person_gives_no_mean_interval_and_no_significance():
    assert np.isnan(compute_mean_interval([5.0], [0.0], [1])).all()
    assert compute_p_values([5.0, 0.0], [0.0, 0.0], [1, 50]).tolist() == [1, 1]
