from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import shapely
from scipy.sparse import csr_array

from tests.access.factories import make_layer, make_river_city, make_streets
from tests.culture.factories import make_points, project_points
from urban_assets.access import siting
from urban_assets.access.api import compute_facility_access, propose_facility_sites
from urban_assets.access.optimiser import select_sites


@pytest.mark.parametrize("is_coverage", [False, True])
def test_optimum_lies_between_value_and_bound(is_coverage):
    shares = []
    for seed in range(15):
        rng = np.random.default_rng(seed)
        distances = np.linalg.norm(rng.random((14, 1, 2)) - rng.random((60, 2)), axis=2)
        benefits = rng.random(60) * ((distances < 0.3) if is_coverage else 2 - distances)
        optimum = max(benefits[list(rows)].max(axis=0).sum() for rows in combinations(range(14), 4))
        solution = select_sites(csr_array(benefits), 4)
        assert benefits[solution.sites].max(axis=0).sum() == pytest.approx(solution.value)
        assert optimum - 1e-9 <= solution.upper_bound <= 1.05 * optimum
        shares.append(solution.value / optimum)
    assert min(shares) > 0.995


@pytest.mark.parametrize(
    ("objective", "expected_x"), [("coverage", 1200), ("travel", -4000), ("worst_served", 12_000)]
)
def test_each_objective_picks_its_own_village(objective, expected_x):
    villages = make_points([1200, -4000, 12_000], 0, population=[1000, 600, 100])
    sites = propose_facility_sites(
        villages, make_points(0, 0), site_count=1, objective=objective, candidates=villages
    )
    assert project_points(sites)[0, 0] == pytest.approx(expected_x)
    assert sites.optimum_share[0] > 0.999


def test_site_goes_to_the_bank_without_a_library():
    """In a straight line, the library already serves both banks."""
    streets, water = make_river_city()
    homes = make_points([-160, 110], 0, population=[900, 400])
    sites = propose_facility_sites(homes, homes[:1], streets=streets, water=water)
    assert sites[["street", "added_population"]].to_numpy().tolist() == [["East Road", 400]]
    assert project_points(sites)[0] == pytest.approx([400, 0], abs=100)
    assert propose_facility_sites(homes, homes[:1], water=water).empty


@pytest.mark.parametrize("has_candidates", [False, True])
def test_sites_obey_boundary_water_and_exclusions(has_candidates):
    shapes = {
        "boundary": shapely.box(-2000, -2000, 2000, 300),
        "water": shapely.box(-2000, -2000, 2000, -300),
        "exclusions": shapely.box(-600, -300, 400, 300),
    }
    candidates = make_points([0, 0, 0, 500], [400, -400, 0, 0]) if has_candidates else None
    layers = {name: make_layer([shape]) for name, shape in shapes.items()}
    home = make_points(0, 0)
    sites = propose_facility_sites(home, home[:0], candidates=candidates, **layers)
    assert project_points(sites).ravel() == pytest.approx([500, 0], abs=60)
    assert sites.candidate_id.tolist() == [3 if has_candidates else None]


@pytest.mark.parametrize("objective", ["coverage", "travel", "worst_served"])
def test_added_population_matches_a_recount_after_thinning(objective, monkeypatch):
    monkeypatch.setattr(siting, "MAX_MATRIX_ENTRIES", 5000)
    rng = np.random.default_rng(1)
    homes = make_points(*rng.uniform(0, 5000, (2, 400)), population=rng.integers(0, 50, 400))
    sites = propose_facility_sites(homes, homes[:2], site_count=3, objective=objective)
    covered = [
        compute_facility_access(homes, pd.concat([homes[:2], sites[:count]]))
        .query("travel_minutes <= 15")
        .population.sum()
        for count in range(4)
    ]
    assert sites.added_population.tolist() == np.diff(covered).tolist()
    assert sites.added_population.min() > 500


@pytest.mark.parametrize("objective", ["coverage", "travel", "worst_served"])
@pytest.mark.parametrize(
    "line", [None, [(0, 0), (900, 0)], [(0, 0), (0, 0)], [(0, 9000), (9, 9000)]]
)
def test_degenerate_cities_give_at_most_one_site(objective, line):
    streets = line and make_streets(line, is_one_way=True)
    options = {"objective": objective, "streets": streets, "travel_mode": "drive"}
    home, nowhere = make_points(0, 0), make_layer([shapely.box(5e4, 0, 6e4, 1)])
    assert len(propose_facility_sites(home, home[:0], **options)) <= 1
    assert propose_facility_sites(home.assign(population=0), home[:0], **options).empty
    assert propose_facility_sites(home, home[:0], boundary=nowhere, **options).empty


@pytest.mark.parametrize("streets", [None, make_streets([(-500, 0), (500, 0)])])
def test_land_with_no_street_or_grid_point_gets_a_site(streets):
    home, boundary = make_points(100, 100), make_layer([shapely.box(80, 80, 120, 120)])
    sites = propose_facility_sites(home, home[:0], boundary=boundary, streets=streets)
    assert project_points(sites).ravel() == pytest.approx([100, 100], abs=1)
