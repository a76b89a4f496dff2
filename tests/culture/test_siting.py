import numpy as np
import pandas as pd
import pytest
import shapely

from benchmarks.patterns import compute_optimality_ratio
from tests.culture.factories import make_points, project_points
from urban_assets.culture.api import rank_sites

EMPTY_SUPPLY = make_points([], [], weight=[])


def make_demand(fan_counts_by_x):
    """Return one demand kernel per fan, at cell centres in one grid row."""
    x = np.repeat(list(fan_counts_by_x), list(fan_counts_by_x.values()))
    return make_points(x, 200, user_id=range(len(x)), pattern=1, sigma_m=400, weight=1.0)


def run_siting(demand, supply=EMPTY_SUPPLY, reach_m=800, **options):
    return rank_sites(demand, supply, reach_m=reach_m, **options)


@pytest.mark.parametrize("seed", range(12))
def test_total_gain_is_within_2_percent_of_optimum(seed):
    assert 0.98 <= compute_optimality_ratio(seed) <= 1 + 1e-6


def test_swaps_improve_on_greedy_solution():
    demand = make_demand({-600: 10, 200: 10})
    assert project_points(run_siting(demand, count=1))[0, 0] == pytest.approx(-200)
    assert sorted(project_points(run_siting(demand, count=2))[:, 0]) == pytest.approx([-600, 200])


def test_stability_is_low_for_tied_sites():
    sites = run_siting(make_demand({-3800: 60, 200: 10, 4200: 10}), count=2)
    assert sites.stability[0] == 1
    assert 0.2 < sites.stability[1] < 0.8


def test_low_weight_venue_leaves_demand_partly_unmet():
    sites = run_siting(make_demand({200: 10}), make_points(200, 200, weight=0.3))
    assert sites.gain.tolist() == pytest.approx([7])


def test_fully_served_demand_gives_no_sites():
    assert run_siting(make_demand({200: 10}), make_points(200, 200, weight=1.0)).empty


def test_min_fans_counts_fans_not_centres():
    three_fans = make_demand({-3800: 12}).assign(user_id=[100, 101, 102] * 4)
    demand = pd.concat([three_fans, make_demand({4200: 6})])
    assert run_siting(demand).people.tolist() == pytest.approx([3, 6])
    assert project_points(run_siting(demand, min_fans=5))[:, 0] == pytest.approx([4200])


def test_default_reach_is_median_distance_to_nearest_venue():
    demand = make_demand({-3800: 2, 200: 5, 4200: 2})
    assert run_siting(demand, make_points(1700, 200, weight=1.0), reach_m=None).reach_m[0] == 1500


def make_box(west_x, east_x):
    corners = make_points([west_x, east_x], [-2000, 2000])
    return shapely.box(*corners.to_numpy().ravel())


def test_site_of_too_few_fans_is_not_proposed():
    sites = run_siting(make_demand({-3800: 2, 4200: 3}))
    assert project_points(sites)[:, 0] == pytest.approx([4200])


def test_sites_stay_on_land():
    sites = run_siting(make_demand({200: 10}), land=make_box(800, 3000))
    assert project_points(sites) == pytest.approx(np.array([[1000, 200]]))
    assert sites.gain.tolist() == pytest.approx([10 * np.exp(-1 / 2)])


def test_candidates_on_land_are_the_only_sites_and_are_scored_exactly():
    candidates = make_points([250, 1130, 900_000], 200)
    sites = run_siting(make_demand({200: 10}), candidates=candidates, land=make_box(800, 3000))
    assert sites[["lon", "lat"]].to_numpy().tolist() == candidates[1:2].to_numpy().tolist()
    assert sites.gain.tolist() == pytest.approx([10 * np.exp(-((930 / 800) ** 2) / 2)])
    assert run_siting(
        make_demand({200: 10}), candidates=candidates[:1], land=make_box(800, 3000)
    ).empty


def test_without_land_sites_go_where_several_fans_were_seen():
    locations = make_points([200, 1050, 1050, 1050], 200, user_id=[0, 0, 1, 2])
    demand = make_demand({200: 10})
    sites = run_siting(demand, locations=locations)
    assert (
        sites[["lon", "lat"]].to_numpy().tolist() == locations.round(3).to_numpy()[1:2, :2].tolist()
    )
    # A position with fewer visitors than `min_fans` is not disclosed.
    sites = run_siting(demand, locations=locations, min_fans=4)
    assert project_points(sites) == pytest.approx(np.array([[1000, 200]]))


@pytest.mark.parametrize(("populations", "expected_x"), [([9e5, 1e5], -3800), ([1e5, 9e5], 4200)])
def test_demand_follows_population(populations, expected_x):
    population = make_points([-3800, 4200], 200, population=populations)
    sites = run_siting(make_demand({-3800: 10, 4200: 10}), population=population)
    assert project_points(sites)[0, 0] == pytest.approx(expected_x)
    assert sites.gain.tolist() == pytest.approx([18, 2])


def test_sparse_fans_are_pooled_and_keep_their_total_demand():
    x, y = np.meshgrid(*[np.arange(4) * 2400 - 3800] * 2)
    demand = make_points(x.ravel(), y.ravel())
    land = shapely.MultiPoint(demand.to_numpy()).envelope
    assert run_siting(demand, min_fans=6).empty
    sites = run_siting(demand, min_fans=6, land=land)
    assert len(sites) == 10 and sites.people.min() >= 6
    assert run_siting(demand, land=land, reach_m=20_000).gain.sum() == pytest.approx(16, rel=0.03)
