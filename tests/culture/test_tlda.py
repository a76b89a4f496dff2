from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numba
import numpy as np
import pandas as pd
import pytest
from scipy.special import gammaln
from sklearn.metrics import adjusted_rand_score

from tests.culture.factories import MONDAY, make_checkins, sample_visits
from urban_assets.culture import pattern_tables, tlda
from urban_assets.culture.coherence import CoherenceScorer
from urban_assets.culture.corpus import SLOT_PERIODS, Corpus
from urban_assets.culture.patterns import fit_patterns
from urban_assets.culture.simd import LANE_COUNT, sample_pattern
from urban_assets.culture.workflow import tabulate_fit
from urban_assets.settings.culture import PatternSettings


def fit_visits(visits, time_weight=0.75, **options):
    settings = PatternSettings(sweeps=30, time_weight=time_weight)
    return fit_patterns(Corpus.from_visits(visits, "UTC"), settings, **options)


def make_lda_model(category_probabilities, **options):
    settings = PatternSettings(time_weight=0, **options)
    probabilities = np.array(category_probabilities, float)
    k = probabilities.shape[1]
    periods = np.ones((SLOT_PERIODS.shape[1], k))
    return tlda.TldaModel(np.full(k, 0.1), probabilities, periods, periods, settings)


@pytest.mark.parametrize(("k", "repeat_probability"), [(3, 0), (5, 0.6), (8, 0)])
def test_fit_recovers_k_and_assignments(k, repeat_probability):
    visits, true_patterns = sample_visits(k, k, repeat_probability=repeat_probability)
    fit = fit_visits(visits)
    assert fit.model.k == k
    assert adjusted_rand_score(true_patterns, fit.mixtures.argmax(axis=1)) >= 0.9


def test_fit_separates_fans_with_one_venue_each():
    visits = pd.concat(
        make_checkins(str(index), "ABCDE"[index % 5], 0, 0, 20) for index in range(40)
    )
    assert pattern_tables.build_name_table(fit_visits(visits)).fans.tolist() == [8] * 5


def test_zero_time_weight_merges_patterns_that_differ_only_in_time():
    visits, _ = sample_visits(0, 5)
    assert fit_visits(visits, time_weight=0).model.k == 4


def test_fit_is_independent_of_threads_and_row_order():
    visits, _ = sample_visits(1, 4, fan_count=100)
    expected = tabulate_fit(fit_visits(visits, seed=5))
    with ThreadPoolExecutor(8) as pool:
        fit = fit_visits(visits.sample(frac=1, random_state=0), seed=5, parallel_map=pool.map)
    for name, actual in tabulate_fit(fit).items():
        pd.testing.assert_frame_equal(actual, expected[name], check_exact=True)


def test_outlier_with_50000_visits_gets_no_separate_pattern():
    visits, true_patterns = sample_visits(2, 4, fan_count=120)
    fit = fit_visits(pd.concat([visits, make_checkins("outlier", "Arcade", 0, 0, 50_000)]))
    assert fit.model.k == 4
    assert adjusted_rand_score(true_patterns, fit.mixtures.argmax(axis=1)[:-1]) >= 0.95
    assert pattern_tables.build_name_table(fit).share.max() < 0.35
    assert pattern_tables.build_fan_table(fit).visits.max() == 50_000


def test_slots_use_local_time():
    visits = make_checkins("a", "Park", 0, 0, 1).assign(
        time=pd.Timestamp("2024-03-31 17:30", tz="UTC")
    )
    month_index, weekday_index, hour = 3, 0, 1
    expected_slot = (month_index * 7 + weekday_index) * 24 + hour
    assert Corpus.from_visits(visits, "Asia/Shanghai").slot_indices[0] == expected_slot


def test_simd_sampler_matches_numpy():
    compiled_sampler = numba.njit(lambda a, b, c, d, e, f: sample_pattern(a, b, c, d, e, f))
    rng, lanes = np.random.default_rng(0), np.arange(LANE_COUNT)
    for _ in range(500):
        k, uniform = rng.integers(1, LANE_COUNT), np.float32(rng.random())
        rows = (rng.uniform(1, 5, (4, LANE_COUNT)) * (lanes < k)).astype(np.float32)
        fan_counts, alpha, category_row, slot_row = rows
        old_pattern = rng.integers(k)
        weights = (fan_counts - (lanes == old_pattern) + alpha) * category_row * slot_row
        expected = np.sum(weights.cumsum() < uniform * weights.sum())
        assert compiled_sampler(*rows, old_pattern, uniform) == expected


def test_gibbs_chain_matches_enumerated_posterior():
    """Compare the expected range of P(Gym | pattern) with that over all 2⁵ assignments."""
    alpha, beta = 0.3, 0.5
    rows = [("a", "Gym", 0, 0, 2), ("b", "Gym", 0, 0, 1), ("b", "Park", 0, 0, 2)]
    corpus = Corpus.from_visits(pd.concat(make_checkins(*row) for row in rows), "UTC")
    weights, ranges = [], []
    for assignments in product(range(2), repeat=5):
        by_fan, by_category = np.full((2, 2), alpha), np.full((2, 2), beta)
        np.add.at(by_fan, (corpus.fan_indices, assignments), 1)
        np.add.at(by_category, (corpus.category_indices, assignments), 1)
        totals = by_category.sum(axis=0)
        weights.append(np.exp(gammaln([by_fan, by_category]).sum() - gammaln(totals).sum()))
        ranges.append(np.ptp(by_category[0] / totals))
    initial_model = make_lda_model(np.full((2, 2), 0.5), alpha=alpha, beta=beta)
    samples = tlda.run_gibbs_chain(corpus, initial_model, 8000, 0)
    actual = np.mean([np.ptp(sample.category_probabilities[0]) for sample in samples])
    assert actual == pytest.approx(np.average(ranges, weights=weights), abs=0.025)


def test_estimate_alpha_recovers_dirichlet_parameters():
    rng = np.random.default_rng(0)
    counts = rng.multinomial(30, rng.dirichlet([0.2, 0.5, 1], 1000))
    alpha = np.full(3, 0.1)
    for _ in range(20):
        alpha = tlda.estimate_alpha(alpha, counts)
    assert alpha == pytest.approx([0.2, 0.5, 1], rel=0.15)


@pytest.mark.parametrize("tau", [1, 2])
def test_coherence_matches_closed_form(tau):
    """The windows are {Gym, Pool} twice, {Gym} and {Park}. Only the last is in a second slot."""
    pairs = ["a Gym", "a Pool", "b Gym", "b Pool", "c Gym", "d Park"]
    visits = pd.concat(make_checkins(*pair.split(), 0, 0, 1) for pair in pairs)
    visits["time"] = [MONDAY] * 5 + [MONDAY + pd.Timedelta("1h")]
    scorer = CoherenceScorer(Corpus.from_visits(visits, "UTC"), PatternSettings(tau=tau))
    gym, park, pool = range(3)
    gym_pool_npmi = np.log(0.5 / (0.75 * 0.5)) / np.log(2)
    expected = np.array([[1, gym_pool_npmi], [gym_pool_npmi, 1]])
    assert scorer.compute_npmi([gym, pool], [gym, pool]) == pytest.approx(expected)
    assert scorer.compute_npmi([gym], [park]) < -0.9

    # Only the two observed slots have non-zero NPMI, and the model ranks them first.
    model = make_lda_model([[0.6], [0.05], [0.35]])
    model.period_probabilities[[3, 12, 19, 20]] = 2
    disjoint_npmi = [np.log(1e-12 / (share * 0.25)) / -np.log(1e-12) for share in (0.75, 0.5)]
    vectors = np.array([[1, disjoint_npmi[0]], [gym_pool_npmi, disjoint_npmi[1]]])
    vectors = np.sign(vectors) * np.abs(vectors) ** tau
    vector_sum = vectors.sum(axis=0)
    cosines = vectors @ vector_sum / np.linalg.norm(vectors, axis=1) / np.linalg.norm(vector_sum)
    assert scorer.compute_tcv(model) == pytest.approx(cosines.mean())
