import networkx as nx
import numpy as np
import pandas as pd
import pytest
import shapely

from tests.access.factories import make_layer, make_river_city, make_streets
from tests.culture.factories import PLANE, make_points
from urban_assets.access.api import compute_facility_access, compute_travel_times
from urban_assets.access.network import build_travel_model
from urban_assets.errors import UserError


def measure_minutes(origin, destination, **options):
    access = compute_facility_access(make_points(*origin), make_points(*destination), **options)
    return access.travel_minutes[0]


def make_random_grid(rng, side=7):
    """Return the vertices and streets of a grid with one-way streets and varied speeds."""
    graph = nx.grid_2d_graph(side, side)
    positions = {node: 200 * np.array(node) + rng.uniform(-40, 40, 2) for node in graph}
    pairs = [pair[:: rng.choice([1, -1])] for pair in graph.edges]
    streets = make_streets(
        *([positions[tail], positions[head]] for tail, head in pairs),
        is_one_way=rng.random(len(pairs)) < 0.3,
        speed_kmh=rng.choice([10.0, 30, 50], len(pairs)),
    )
    return positions, pairs, streets


@pytest.mark.parametrize(("mode", "speed"), [("walk", 80), ("bike", 250), ("drive", 500)])
def test_no_streets_uses_detour_factor(mode, speed):
    assert measure_minutes((0, 0), (600, 800), travel_mode=mode) == pytest.approx(1300 / speed)


def test_river_is_crossed_only_by_its_distant_bridge():
    """The home is on the east bank, but nearer to the street on the west bank."""
    streets, water = make_river_city()
    minutes = measure_minutes((110, 0), (-160, 0), streets=streets, water=water)
    assert minutes == pytest.approx((290 + 3000 + 550 + 3000 + 10) / 80)


def test_bank_without_bridge_has_no_route():
    streets, water = make_river_city()
    assert np.isnan(measure_minutes((110, 0), (-160, 0), streets=streets[:2], water=water))


def test_points_on_one_edge_count_the_walk_to_the_street():
    streets = make_streets([(0, 0), (2000, 0)])
    minutes = measure_minutes((900, 80), (1100, -40), streets=streets, travel_mode="bike")
    assert minutes == pytest.approx(120 / 80 + 200 / 250)


@pytest.mark.parametrize(
    ("mode", "expected_minutes"), [("walk", 200 / 80), ("bike", 200 / 250), ("drive", 3800 / 500)]
)
def test_one_way_street_binds_only_its_modes(mode, expected_minutes):
    ring = make_streets([(0, 0), (1000, 0), (1000, 1000), (0, 1000), (0, 0)], is_one_way=True)
    minutes = measure_minutes((600, 0), (400, 0), streets=ring, travel_mode=mode)
    assert minutes == pytest.approx(expected_minutes)


@pytest.mark.parametrize(
    ("line", "columns"),
    [
        ([(0, 95), (50, 95)], {}),
        ([(-2000, 0), (-2000, 95), (50, 95)], {"is_grade_separated": True}),
        ([(-2000, 0), (-2000, 95), (50, 95)], {"is_walkable": False}),
    ],
)
def test_snapping_skips_fragments_bridges_and_closed_streets(line, columns):
    streets = pd.concat([make_streets([(-2000, 0), (2000, 0)]), make_streets(line, **columns)])
    assert measure_minutes((0, 100), (700, 0), streets=streets) == pytest.approx(10)


def test_small_island_uses_its_own_streets():
    streets = make_streets([(-5000, 0), (5000, 0)], [(0, 500), (160, 500)])
    water = make_layer([shapely.box(-9000, 100, 9000, 400)])
    assert measure_minutes((0, 500), (160, 500), streets=streets, water=water) == pytest.approx(2)
    assert np.isnan(measure_minutes((0, 500), (0, 0), streets=streets, water=water))


def test_remote_island_uses_its_own_streets_without_a_water_layer():
    streets = make_streets([(-5000, 0), (5000, 0)], [(0, 1500), (800, 1500)])
    assert measure_minutes((0, 1500), (160, 1500), streets=streets) == pytest.approx(2)


@pytest.mark.parametrize("seed", range(3))
def test_driving_times_match_networkx(seed):
    positions, pairs, streets = make_random_grid(np.random.default_rng(seed))
    graph = nx.DiGraph()
    for (tail, head), street in zip(pairs, streets.itertuples(), strict=True):
        minutes = np.hypot(*(positions[head] - positions[tail])) * 0.06 / street.speed_kmh
        graph.add_edges_from([(tail, head), (head, tail)][: 2 - street.is_one_way], weight=minutes)
    nodes = sorted(max(nx.strongly_connected_components(graph), key=len))
    points = make_points(*np.transpose([positions[node] for node in nodes]))
    times = compute_travel_times(points, points, streets=streets, travel_mode="drive")
    lengths = dict(nx.all_pairs_dijkstra_path_length(graph))
    expected = [lengths[nodes[row.origin]][nodes[row.destination]] for row in times.itertuples()]
    assert len(times) == len(nodes) ** 2
    assert times.travel_minutes.tolist() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("has_streets", [False, True])
def test_limits_and_nearest_agree_with_the_full_matrix(has_streets):
    rng = np.random.default_rng(0)
    streets = make_random_grid(rng)[2].to_wkb()
    model = build_travel_model(PLANE, streets if has_streets else streets[:0], streets[:0], "drive")
    origins, destinations = (
        model.locate_points(make_points(*rng.uniform(0, 1200, (2, count)))) for count in (600, 30)
    )
    router, limits = model.build_router(origins), rng.uniform(-2, 3, 600)
    full = router.compute_matrix(destinations, np.full(600, np.inf)).minutes.toarray()
    limited = router.compute_matrix(destinations, limits).minutes.toarray()
    np.testing.assert_allclose(limited, np.where(full <= limits, full, 0))
    minutes, nearest = router.find_nearest(destinations)
    np.testing.assert_allclose(minutes, full.min(axis=0))
    np.testing.assert_array_equal(nearest, full.argmin(axis=0))


def test_catchment_score_shares_capacity_among_those_in_range():
    homes = make_points([0, 800, 1600, 9000], 0, population=[100, 300, 200, 50])
    clinics = make_points([400, 1200, 5000], 0, capacity=[4, None, 16])
    scores = compute_facility_access(homes, clinics).catchment_score
    assert scores.tolist() == pytest.approx([10, 10 + 20, 20, 0])


def test_empty_frames_and_custom_index_are_accepted():
    homes = make_points([0, 100], 0).set_axis(["first", "second"])
    assert compute_facility_access(homes[:0], homes).empty
    assert compute_travel_times(homes, homes[:0]).empty
    access = compute_facility_access(homes, homes[:0], streets=make_streets([(0, 0), (99, 0)]))
    assert access.travel_minutes.isna().to_dict() == {"first": True, "second": True}
    with pytest.raises(UserError, match="`travel_mode`"):
        compute_facility_access(homes, homes, travel_mode="boat")
