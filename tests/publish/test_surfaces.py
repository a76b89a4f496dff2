import numpy as np
import pandas as pd
import pytest

from urban_assets.culture.dsr import build_dsr_cells
from urban_assets.culture.grid import Grid
from urban_assets.culture.site_cells import SiteLayers
from urban_assets.culture.workflow import build_site_tables
from urban_assets.geo.plane import Plane, compute_distance_m
from urban_assets.publish.disclosure import surfaces
from urban_assets.publish.disclosure.control import DisclosureControl
from urban_assets.publish.disclosure.surfaces import protect_surfaces
from urban_assets.settings import Settings
from urban_assets.settings.culture import SiteSettings

PLANE = Plane(10, 50)
SITES = SiteSettings(min_fans=1)
NO_PRIVATE_VENUES = pd.DataFrame({"venue_id": ["none"], "user_id": "none"})


def make_kernels(points, name):
    lon, lat = PLANE.to_degrees(*np.transpose(points))
    ids = [f"{name}{index}" for index in range(len(lon))]
    return pd.DataFrame(
        {"pattern": 1, "lon": lon, "lat": lat, "sigma_m": 400.0, "weight": 1.0, name: ids}
    )


def publish_surfaces(fans, venues=((0, 0),), private_venues=NO_PRIVATE_VENUES, min_people=10):
    demand, supply = (
        make_kernels(fans, "user_id"),
        make_kernels(venues, "venue_id").assign(visitors=20),
    )
    grid = Grid.from_kernels(demand)
    tables = {
        "demand_kernels": demand,
        "supply_kernels": supply,
        "dsr_grids": build_dsr_cells(grid, demand, supply),
        **build_site_tables(demand, supply, demand[:0], SiteLayers.from_frames(), SITES, 400, 0),
    }
    return protect_surfaces(
        DisclosureControl(min_people), tables, private_venues, Settings(timezone="UTC")
    )


def measure_distance_to(rows, point):
    return compute_distance_m(rows["lon"], rows["lat"], *PLANE.to_degrees(*point))


@pytest.fixture
def fan_positions():
    return np.random.default_rng(0).normal(0, 1500, (80, 2))


def test_isolated_user_is_only_in_private_tables(fan_positions):
    isolated_position = (25_000, 0)
    public, private = (
        publish_surfaces([*fan_positions, isolated_position], min_people=min_people)
        for min_people in (10, 1)
    )
    for name in "surfaces", "sites":
        assert measure_distance_to(private[name].rows, isolated_position).min() < 400
        assert measure_distance_to(public[name].rows, isolated_position).min() > 15_000
    assert public["surfaces"].suppressed_share < 0.25


def test_user_between_clusters_leaves_no_peak_or_hole(fan_positions):
    clusters = [*(fan_positions / 2 - (4000, 0)), *(fan_positions / 2 + (4000, 0))]
    public, private = (
        publish_surfaces([*clusters, (0, 0)], min_people=min_people)["surfaces"].rows
        for min_people in (10, 1)
    )
    baseline = publish_surfaces(clusters)["surfaces"].rows
    centre_demand = [
        rows["demand"][measure_distance_to(rows, (0, 0)) < 1000]
        for rows in (private, public, baseline)
    ]
    assert centre_demand[0].max() > 0.7
    assert (centre_demand[1] < 0.3).all()
    assert len(centre_demand[1]) >= len(centre_demand[2])


def test_small_group_inside_ring_leaves_no_hole():
    angles = np.linspace(0, 2 * np.pi, 80, endpoint=False)
    ring = 1700 * np.column_stack([np.cos(angles), np.sin(angles)])
    cells = publish_surfaces([*ring, *[(0, 0)] * 8])["surfaces"].rows
    assert measure_distance_to(cells, (0, 0)).min() < 300


def test_surface_with_hole_is_suppressed(monkeypatch):
    monkeypatch.setattr(surfaces, "BANDWIDTH_FACTORS", (0,))
    angles = np.linspace(0, 2 * np.pi, 400, endpoint=False)
    ring = 1700 * np.column_stack([np.cos(angles), np.sin(angles)])
    assert not publish_surfaces(ring, min_people=20)["surfaces"].rows.empty
    assert publish_surfaces([*ring, *[(0, 0)] * 15], min_people=20)["surfaces"].rows.empty


def test_small_group_gets_no_site():
    rng = np.random.default_rng(1)
    served, small_group = rng.normal(0, 300, (100, 2)), rng.normal((5000, 0), 50, (3, 2))
    public, private = (
        publish_surfaces([*served, *small_group], min_people=min_people)["sites"].rows
        for min_people in (10, 1)
    )
    assert measure_distance_to(private, (5000, 0)).min() < 400
    assert (measure_distance_to(public, (5000, 0)) > 2000).all()


def test_unserved_cluster_keeps_its_site():
    rng = np.random.default_rng(2)
    fans = [*rng.normal(0, 300, (40, 2)), *rng.normal((6000, 0), 300, (40, 2))]
    sites = publish_surfaces(fans)["sites"].rows
    assert measure_distance_to(sites[sites["rank"] == 1], (6000, 0)).item() < 500


def test_private_venue_is_excluded_from_supply(fan_positions):
    private_venues = pd.DataFrame({"venue_id": ["venue_id1"], "user_id": "user_id0"})
    actual, expected = (
        publish_surfaces(fan_positions, [(0, 0), (2000, 0)], private_venues),
        publish_surfaces(fan_positions),
    )
    pd.testing.assert_frame_equal(actual["surfaces"].rows, expected["surfaces"].rows)


def test_fans_below_threshold_publish_nothing(fan_positions):
    tables = publish_surfaces(fan_positions[:9])
    assert tables["surfaces"].rows.empty
    assert tables["sites"].rows.empty
    assert tables["surfaces"].suppressed_share == 1
