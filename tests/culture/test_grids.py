import numpy as np
import pandas as pd
import pytest

from tests.culture.factories import PLANE, make_points, project_points
from urban_assets.culture.dsr import build_dsr_cells
from urban_assets.culture.grid import Grid
from urban_assets.culture.kernels import assign_venues_to_patterns
from urban_assets.culture.validation import validate_dsr
from urban_assets.geo.plane import Plane, compute_distance_m


def sample_kernels(seed, count, plane=PLANE):
    rng = np.random.default_rng(seed)
    return make_points(
        *rng.normal(0, 4000, (2, count)),
        plane,
        user_id=rng.integers(count // 2, size=count),
        sigma_m=rng.uniform(400, 2500, count),
        weight=rng.random(count),
    )


@pytest.mark.parametrize("plane", [PLANE, Plane(18.9, 69.6), Plane(180, -17)])
def test_density_and_effective_users_match_direct_sum(plane):
    kernels = sample_kernels(0, 250, plane)
    grid = Grid.from_kernels(kernels)
    x, y = grid.project_points(kernels)
    squared_distances = (grid.x[:, None] - x) ** 2 + (grid.y[:, None, None] - y) ** 2
    variances = kernels.sigma_m.to_numpy() ** 2
    peaks = 1e6 * kernels.weight.to_numpy() / (2 * np.pi * variances)
    kernel_densities = peaks * np.exp(-squared_distances / (2 * variances))
    user_densities = kernel_densities @ pd.get_dummies(kernels.user_id, dtype=float).to_numpy()
    expected_density = user_densities.sum(axis=2)
    mask = expected_density > 1e-5 * expected_density.max()
    assert np.allclose(
        grid.compute_density(kernels)[mask], expected_density[mask], rtol=1e-3, atol=0
    )
    expected_users = expected_density[mask] ** 2 / (user_densities[mask] ** 2).sum(axis=1)
    assert np.allclose(grid.count_effective_users(kernels)[mask], expected_users, rtol=1e-3)


@pytest.mark.parametrize("plane", [Plane(103.8, 1.3), Plane(18.9, 69.6)])
def test_cell_size_and_total_mass_are_independent_of_latitude(plane):
    kernels = sample_kernels(1, 20, plane)
    grid = Grid.from_kernels(kernels)
    lon, lat = grid.cell_centres
    for neighbour in (0, 1), (1, 0):
        spacing_m = compute_distance_m(lon[0, 0], lat[0, 0], lon[neighbour], lat[neighbour])
        assert spacing_m == pytest.approx(400, rel=0.007)
    assert grid.compute_density(kernels).sum() * 0.16 == pytest.approx(
        kernels.weight.sum(), rel=0.003
    )


def test_dsr_peaks_at_unserved_demand_not_in_kernel_tails():
    demand = make_points(
        [0] * 10 + [9000] * 10, 0, user_id=range(20), pattern=1, sigma_m=1500, weight=1
    )
    cells = build_dsr_cells(
        Grid.from_kernels(demand), demand, make_points(0, 0, sigma_m=500, weight=1)
    )
    peak_cell = cells.nlargest(1, "dsr")
    assert project_points(peak_cell)[0] == pytest.approx([9000, 0], abs=300)
    assert peak_cell.unserved.all() and not peak_cell.low_evidence.any()
    assert np.isfinite(cells.dsr).all()


def test_venue_weights_follow_category_probability_or_kind():
    patterns = pd.DataFrame(
        {
            "pattern": [1, 1, 1, 2, 2],
            "category": ["Gym", "Yoga", "Park", "Gym", "Park"],
            "probability": [0.945, 0.05, 0.005, 0.3, 0.7],
        }
    )
    kinds = {"Gym": "gym", "Yoga": "sport", "Park": "park", "健身中心": "gym", "Zoo": "zoo"}
    venues = pd.DataFrame(kinds.items(), columns=["category", "kind"])
    assignments = assign_venues_to_patterns(patterns, venues)
    assert assignments.set_index(["pattern", "category"]).weight.to_dict() == {
        (1, "Gym"): 1,
        (1, "健身中心"): 1,
        (1, "Yoga"): 0.5,
        (2, "Gym"): 1,
        (2, "健身中心"): 1,
        (2, "Park"): 1,
    }


def run_validation(select_venues, outlier_x=None):
    """Validate uniformly distributed fans, with venues only in the western half of the area."""
    rng = np.random.default_rng(0)
    user_ids = [str(index) for index in range(200)]
    positions = rng.uniform(0, [[12_000], [3000]], (2, 200))
    demand = make_points(*positions, user_id=user_ids, sigma_m=800, weight=1)
    venues = make_points(np.arange(12) * 500, 1500, venue_id=range(12), pattern=1, weight=1)
    if outlier_x:
        demand.loc[0, ["lon", "lat"]] = make_points(outlier_x, 0).iloc[0]
    distances_m = np.linalg.norm(project_points(demand)[:, None] - project_points(venues), axis=2)
    venue_indices = select_venues(distances_m)
    trips = venues.iloc[venue_indices].assign(
        user_id=user_ids, visits=3, distance_m=distances_m[range(200), venue_indices]
    )
    return validate_dsr(Grid.from_kernels(demand), demand, venues, trips, trips)


def select_nearest_venues(distances_m):
    return distances_m.argmin(axis=1)


def select_random_venues(distances_m):
    return np.random.default_rng(1).integers(12, size=len(distances_m))


def test_validation_fails_for_random_venue_choice():
    result = run_validation(select_random_venues)
    assert result["fans"] == 200
    assert 0.3 < result["null_low"] < result["correlation"] < result["null_high"]
    assert not result["holds"]


def test_validation_holds_for_nearest_venue_choice():
    result = run_validation(select_nearest_venues)
    assert result["correlation"] > result["null_high"]
    assert result["holds"]
    assert result["p_value"] == 1 / 200


def test_validation_is_robust_to_one_outlier():
    expected = run_validation(select_nearest_venues)
    actual = run_validation(select_nearest_venues, 100_000)
    assert actual.pop("pearson") < expected.pop("pearson") - 0.5  # The paper's statistic is not.
    assert actual == pytest.approx(expected, abs=0.05)
