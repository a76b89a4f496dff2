"""The second paper's parameters and figures, and the stability of the patterns."""

import numpy as np
import pandas as pd
import pytest

from tests.culture.factories import (
    MONDAY,
    make_checkins,
    make_points,
    make_three_pattern_checkins,
    sample_visits,
)
from tests.datasets import make_dataset
from urban_assets.culture import api, workflow
from urban_assets.culture.corpus import Corpus
from urban_assets.culture.fans import count_unlisted_venue_visitors
from urban_assets.settings.categories import CategorySettings
from urban_assets.settings.culture import FanSettings
from urban_assets.tables.activity import UAIM_PREDICTIONS
from urban_assets.tables.inputs import RAW_CHECKINS
from urban_assets.tables.places import VENUES


def fit_model(checkins, **parameters):
    return api.TLDA(categories=["*"], sweeps=10, thread_count=1, **parameters).fit(checkins, "UTC")


@pytest.fixture(scope="module")
def visits():
    return sample_visits(0, 4, fan_count=40, repeat_probability=0.5)[0]


@pytest.fixture(scope="module")
def tcv_model(visits):
    return fit_model(visits, criterion="tcv")


def test_tcv_criterion_selects_peak_of_curve(tcv_model):
    assert tcv_model.k_ == tcv_model.scores_.set_index("k").tcv.idxmax()


def test_fixed_k_gives_scored_model_and_keeps_curve(visits, tcv_model):
    fixed_model = fit_model(visits, min_k=tcv_model.k_, max_k=tcv_model.k_)
    assert fixed_model.scores_.k.tolist() == list(range(3, 10))
    pd.testing.assert_frame_equal(fixed_model.scores_, tcv_model.scores_, check_exact=True)
    pd.testing.assert_frame_equal(fixed_model.patterns_, tcv_model.patterns_, check_exact=True)


def test_priors_match_closed_form():
    model = fit_model(make_three_pattern_checkins(), max_k=4, alpha=0.002, beta=0.001, gamma=1e6)
    gym_probability = model.patterns_.set_index(["pattern", "category"]).probability[1, "Gym"]
    assert gym_probability == pytest.approx(126.001 / 126.003)
    assert model.user_patterns_.probability.to_numpy() == pytest.approx(21.002 / 21.006, abs=1e-5)
    # With this gamma, each pattern has the times of all 252 visits, with add-one smoothing.
    morning_probabilities = model.times_.query("hour == 7").groupby("pattern").probability.sum()
    assert morning_probabilities.tolist() == pytest.approx([127 / 276] * 3, abs=0.001)


def test_pattern_numbers_survive_reversal_of_shares():
    tastes = [("Gym", 7), ("Gym", 19), ("Library", 15), ("Zoo", 11)]

    def fit_with_fans(fan_counts):
        checkins = pd.concat(
            make_checkins(f"{category}{hour}-{index}", category, 0, 0, 21, hour)
            for (category, hour), fan_count in zip(tastes, fan_counts, strict=True)
            for index in range(fan_count)
        )
        return fit_model(checkins, min_k=4, max_k=4).names_

    before, after = fit_with_fans([6, 5, 4, 3]), fit_with_fans([6, 7, 8, 9])
    assert before.share.is_monotonic_decreasing and after.share.is_monotonic_increasing
    assert before.name.tolist() == after.name.tolist()
    assert after.name.tolist()[:2] == ["Gym, mornings", "Gym, evenings"]


def test_checkpoint_changes_only_when_visits_grow_by_a_tenth(visits):
    sizes, checkpoints = [], []
    for night in range(65, 91):
        rows = visits[visits.time < MONDAY + pd.Timedelta(days=night)]
        corpus = Corpus.from_visits(
            rows[rows.groupby("user_id").time.transform("size") >= 20], "UTC"
        )
        checkpoint = corpus.select_checkpoint(20)
        assert len(checkpoint) * 1.1 > len(corpus) and checkpoint.fan_visit_counts.min() >= 20
        sizes.append(len(corpus))
        checkpoints.append((*checkpoint.user_ids, checkpoint.slot_indices.tobytes()))
    assert len(set(checkpoints)) <= np.log(sizes[-1] / sizes[0]) / np.log(1.1) + 2 < len(set(sizes))


def test_same_as_merges_categories_and_keeps_venues_private(tmp_path):
    names = ["Kirjasto", "Biblioteca", "library", "Gym"]
    checkins = pd.concat(make_checkins(name, name, 0, 0, 20) for name in names)
    dataset = make_dataset(tmp_path, RAW_CHECKINS, checkins)
    settings = CategorySettings(same_as={"kirjasto": "Library", "Biblio*": "library"})
    tables = workflow.build_fan_tables(
        dataset,
        make_dataset(tmp_path, UAIM_PREDICTIONS),
        workflow.conform_rows(VENUES, None),
        settings,
        FanSettings(source="checkins"),
        "UTC",
    )
    assert tables["fan_visits"].category.value_counts().to_dict() == {"Library": 60, "Gym": 20}
    venues = tables["cultural_venues"]
    assert set(venues.category) == {"Library", "Gym"} and set(venues.input_category) == set(names)
    assert count_unlisted_venue_visitors(dataset.query, venues).people.tolist() == [1] * 4


def test_sampled_fans_give_demand_of_all_fans(visits):
    model = fit_model(visits, max_fans=16, max_k=4)
    demand, supply, _ = api.estimate_kernels(model)
    assert demand.user_id.nunique() == 16
    assert api.compute_dsr_grids(demand, supply).demand.sum() * 0.16 == pytest.approx(40, rel=0.01)


def test_dsr_rank_lists_reliable_cells_by_ratio():
    x = [200] * 8 + [-7800] * 6 + [9000]
    demand = make_points(x, 200, user_id=range(len(x)), sigma_m=500)
    cells = api.compute_dsr_grids(demand, make_points(1000, 200, sigma_m=800))
    assert (cells.dsr_rank.isna() == cells.low_evidence).all() and cells.low_evidence.any()
    ranked = cells.dropna().sort_values("dsr_rank")
    assert ranked.dsr_rank.tolist() == list(range(1, len(ranked) + 1))
    assert ranked.dsr.is_monotonic_decreasing


def test_pearson_matches_correlation_on_stored_grid():
    homes = make_points(200 + 400 * np.arange(12), 200, user_id=list("abcdefghijkl"))
    checkins = pd.concat(make_checkins(name, "Gym", -200, 200, 20) for name in homes.user_id)
    demand, supply, validation = api.estimate_kernels(fit_model(checkins, min_k=1, max_k=2), homes)
    cells = api.compute_dsr_grids(demand, supply).round({"lon": 6, "lat": 6})
    dsr = homes.round(6).merge(cells).dsr
    assert validation.pearson.item() == pytest.approx(np.corrcoef(dsr, np.arange(12))[0, 1])
