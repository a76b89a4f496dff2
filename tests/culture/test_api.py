import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from tests.culture.factories import (
    make_checkins,
    make_points,
    make_three_pattern_checkins,
    sample_visits,
)
from tests.datasets import make_dataset
from urban_assets.culture import api, workflow
from urban_assets.culture.site_cells import SiteLayers
from urban_assets.errors import UserError
from urban_assets.settings import Settings
from urban_assets.tables.activity import UAIM_PREDICTIONS
from urban_assets.tables.inputs import RAW_CHECKINS

TIMEZONE = "Asia/Shanghai"
CATEGORIES = ["Gym", "Pool", "Stadium", "Library", "Art Museum", "Park"]
TABLES_BY_ATTRIBUTE = {
    "patterns_": "tlda_patterns",
    "times_": "tlda_times",
    "user_patterns_": "user_patterns",
    "user_mixtures_": "user_mixtures",
    "names_": "pattern_names",
    "profiles_": "pattern_profiles",
    "scores_": "pattern_scores",
    "similarity_": "category_similarity",
    "visits_": "fan_visits",
    "locations_": "fan_places",
    "venues_": "cultural_venues",
}
POINTS = make_points([0, 800, 9000], 0, sigma_m=500)


@pytest.fixture(scope="module")
def checkins():
    """Return cultural visits of 60 fans and one non-fan, and check-ins at the fans' homes."""
    rng = np.random.default_rng(0)
    visits, _ = sample_visits(0, 3, fan_count=60)
    venues = make_points(*rng.normal(0, 2000, (2, 60))).iloc[visits.venue_id.astype(int)]
    visits = visits.assign(
        user_id=visits.user_id.astype(int).astype(str),
        time=visits.time.dt.round("s"),
        category=np.take(CATEGORIES, visits.category.astype(int)),
        lon=venues.lon.to_numpy(),
        lat=venues.lat.to_numpy(),
    )
    homes = [make_checkins(str(i), "Bakery", *rng.normal(0, 3000, 2), 30) for i in range(60)]
    return pd.concat([visits, *homes, make_checkins("60", "Gym", 0, 0, 3)]).drop_duplicates()


@pytest.fixture(scope="module")
def expected_tables(checkins, tmp_path_factory):
    directory = tmp_path_factory.mktemp("datasets")
    datasets = (
        make_dataset(directory, RAW_CHECKINS, checkins),
        make_dataset(directory, UAIM_PREDICTIONS),
    )
    tables = workflow.build_cultural_tables(
        *datasets, SiteLayers.from_frames(), Settings(timezone=TIMEZONE)
    )
    return {
        name: rows.astype({"user_id": int}) if "user_id" in rows else rows
        for name, rows in tables.items()
    }


@pytest.fixture(scope="module")
def raw_checkins(checkins):
    """Return `checkins` shuffled, with duplicates, integer ids, naive times and an extra column."""
    rows = pd.concat([checkins, checkins.head(50)]).sample(frac=1, random_state=0)
    local_times = rows.time.dt.tz_convert(TIMEZONE).dt.tz_localize(None)
    return rows.assign(user_id=rows.user_id.astype(int), time=local_times, extra=range(len(rows)))


@pytest.fixture(scope="module")
def model(raw_checkins):
    return api.TLDA().fit(raw_checkins, timezone=TIMEZONE)


def assert_identical(actual, expected):
    assert len(expected)
    pd.testing.assert_frame_equal(actual.reset_index(drop=True), expected, check_exact=True)


@pytest.mark.parametrize(("attribute", "table_name"), TABLES_BY_ATTRIBUTE.items())
def test_fitted_attributes_match_workflow(model, expected_tables, attribute, table_name):
    assert_identical(getattr(model, attribute), expected_tables[table_name])


def test_kernels_grids_and_sites_match_workflow(model, expected_tables):
    demand, supply, validation = api.estimate_kernels(model)
    assert_identical(demand, expected_tables["demand_kernels"])
    assert_identical(supply, expected_tables["supply_kernels"])
    assert_identical(validation, expected_tables["dsr_validation"])
    assert_identical(api.compute_dsr_grids(demand, supply), expected_tables["dsr_grids"])
    sites = api.rank_sites(demand, supply, locations=model.locations_)
    assert_identical(sites, expected_tables["site_priorities"])


def test_centres_from_checkins_match_workflow(raw_checkins, expected_tables):
    centres = api.find_activity_centres(raw_checkins)
    assert_identical(centres[centres.user_id != 60], expected_tables["poptics_centres"])


def test_building_ranked_sites_reduces_unmet_demand_by_their_gain(expected_tables):
    demand, supply = expected_tables["demand_kernels"], expected_tables["supply_kernels"]
    sites = api.rank_sites(demand, supply, count=3, reach_m=1000)
    new_supply = pd.concat([supply, sites.assign(weight=1.0, sigma_m=400)])
    before, after = (api.compute_access(demand, s, reach_m=1000) for s in (supply, new_supply))
    assert before.unmet.sum() - after.unmet.sum() == pytest.approx(sites.gain.sum())


def test_transform_reproduces_fans_and_includes_other_users(model, raw_checkins):
    mixtures = pickle.loads(pickle.dumps(model)).transform(raw_checkins)
    assert_identical(mixtures[mixtures.user_id != 60], model.user_mixtures_)
    assert mixtures[mixtures.user_id == 60].probability.sum() == pytest.approx(1)


def test_transform_uses_fitted_vocabulary():
    model = api.TLDA(sweeps=10).fit(make_three_pattern_checkins(), "UTC")
    checkins = pd.concat(
        [make_checkins("a", "Library", 0, 0, 9, 15), make_checkins("b", "Zoo", 0, 0, 9)]
    )
    mixtures = model.transform(checkins)
    assert set(mixtures.user_id) == {"a"}
    assert mixtures.set_index("pattern").probability[2] > 0.9
    assert model.transform(checkins.head(0)).empty


@pytest.mark.parametrize(
    ("categories", "expected"),
    [(None, {"Gym"}), (["bakery"], {"Bakery"}), ("*", {"Bakery", "Gym"})],
)
def test_categories_parameter_selects_checkins(categories, expected):
    checkins = pd.concat(
        [make_checkins("a", "Gym", 0, 0, 5), make_checkins("b", "Bakery", 0, 0, 5)]
    )
    model = api.TLDA(min_k=1, max_k=1, sweeps=10, min_checkins=5, categories=categories)
    assert set(model.fit(checkins.drop(columns="venue_id"), "UTC").patterns_.category) == expected


def test_estimator_supports_clone_and_set_params(model):
    copy = clone(model).set_params(max_k=5)
    assert copy.get_params() == model.get_params() | {"max_k": 5}
    with pytest.raises(UserError, match="not fitted"):
        copy.transform(POINTS)
    with pytest.raises(ValueError, match="n_components"):
        copy.set_params(n_components=3)
    with pytest.raises(ValueError, match="min_k"):
        copy.set_params(min_k=6).fit(POINTS, "UTC")


@pytest.mark.parametrize(
    ("modify", "expected_message"),
    [
        (lambda rows: rows.drop(columns=["category", "lat"]), "columns: category, lat"),
        (lambda rows: rows.head(0), "Only 0 users"),
        (lambda rows: rows.assign(lon=None), "Only 0 users"),
        (lambda rows: rows.assign(lon=rows.lat, lat=rows.lon), "not in degrees"),
        (lambda rows: rows.assign(user_id=None), "`user_id` is null"),
        (lambda rows: rows.assign(time="noon"), "`time` must hold timestamps"),
    ],
)
def test_fit_rejects_invalid_checkins(modify, expected_message):
    with pytest.raises(UserError, match=expected_message):
        api.TLDA().fit(modify(make_three_pattern_checkins()), "UTC")


@pytest.mark.parametrize(
    ("demand", "supply", "expected_message"),
    [
        (POINTS.drop(columns="sigma_m"), POINTS, "`demand` is missing the columns: sigma_m"),
        (POINTS, POINTS.assign(sigma_m=0), "`sigma_m` must be finite and above 0"),
        (POINTS.assign(weight=np.nan), POINTS, "`weight` must be finite"),
        (POINTS, POINTS.assign(weight=2), "`weight` must be at most 1"),
        (POINTS.assign(lon=[116.4, 116.4, 0]), POINTS, "1 rows of `demand` are over 300 km"),
    ],
)
def test_grids_reject_invalid_kernels(demand, supply, expected_message):
    with pytest.raises(UserError, match=expected_message):
        api.compute_dsr_grids(demand, supply)


def test_supply_without_pattern_serves_every_pattern():
    demand = POINTS.assign(pattern=[1, 2, 2], weight=[0, 2, 2]).set_axis([5, 5, 3])
    access = api.compute_access(demand, POINTS.head(1), reach_m=800)
    assert access.index.tolist() == [5, 5, 3]
    assert access.service.tolist() == pytest.approx([1, np.exp(-1 / 2), 0])
    assert access.unmet.tolist() == pytest.approx([0, 2 - 2 * np.exp(-1 / 2), 2])


def test_empty_inputs_give_empty_tables_with_columns():
    empty = pd.DataFrame(columns=["user_id", "category", "lon", "lat", "sigma_m"])
    assert api.find_activity_centres(empty).radius_m.empty
    assert api.compute_dsr_grids(empty, POINTS).dsr.empty
    assert api.compute_access(empty, POINTS).service.empty
    assert api.rank_sites(empty, POINTS).gain.empty
    assert api.compute_access(POINTS, empty).service.tolist() == [0, 0, 0]
