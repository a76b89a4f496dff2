import numpy as np
import pandas as pd
import pytest

from tests.activity.factories import (
    CALENDAR,
    build_graph_shards,
    make_cover,
    make_stays,
    make_visit_chains,
)
from urban_assets.activity.chains import Calendar, build_chains
from urban_assets.activity.density import DensityGrid
from urban_assets.activity.features import build_paper_features
from urban_assets.activity.graph import EDGE_RULES, build_edge_index, link_stays
from urban_assets.geo.plane import compute_distance_m


def test_edge_rules_match_figure_4(tmp_path):
    stays = make_stays(
        {
            "a": [(0, 0, 8, "H"), (5000, 9, 10, None), (5400, 11, 12, None), (9000, 13, 18, "W")],
            "b": [(2000, 0, 8, "H"), (5100, 9, 10, None), (2000, 11, 24, "H")],
            "c": [(20000, 0, 8, "W"), (5600, 9, 10, None), (20000, 11, 24, "W")],
        }
    )
    nodes = build_graph_shards(tmp_path, stays)
    easting_m = nodes["stay_id"].map(stays.set_index("stay_id")["place"]).to_numpy()

    def get_edges(rule):
        return {tuple(sorted(easting_m[edge])) for edge in build_edge_index(nodes, [rule]).T}

    anchor_edges = {(2000, 2000), (20000, 20000)}
    assert get_edges("nearby") == {(5000, 5100), (5100, 5400), (5400, 5600)} | anchor_edges
    assert get_edges("same_origin") == {(5000, 5100)}  # Both follow home.
    assert get_edges("same_destination") == {(5400, 5600)}  # Both precede work.
    assert get_edges("consecutive") == {(5000, 5400)}
    assert nodes["node"].tolist() == list(range(10))
    assert set(nodes["shard"]) == {0}


def test_shards_contain_complete_chains_and_are_near_target_size(tmp_path):
    nodes = build_graph_shards(tmp_path, make_visit_chains("B", 300), 100)
    assert nodes.groupby("user_id")["shard"].nunique().max() == 1
    assert nodes.groupby("shard")["user_id"].nunique().between(75, 125).tolist() == [True] * 3


@pytest.mark.parametrize("seed", range(3))
def test_edges_have_bounded_degree_and_length_and_ignore_row_order(seed):
    rng = np.random.default_rng(seed)
    hours, towers, anchors = (
        range(0, 24, 4),
        rng.uniform(0, 4000, 6).round(),
        [None, None, "H", "W"],
    )
    stays = make_stays(
        {
            str(index): [
                (rng.choice(towers), hour, hour + 3, rng.choice(anchors)) for hour in hours
            ]
            for index in range(100)
        }
    )
    chains = build_chains(stays, CALENDAR)
    links = link_stays(chains)
    sources, targets = (chains.iloc[nodes] for nodes in build_edge_index(links, EDGE_RULES))
    assert len(sources) / len(chains) > 3 and sources.index.value_counts().max() <= 8
    assert (
        compute_distance_m(sources["lon"], sources["lat"], targets["lon"], targets["lat"]).max()
        <= 500
    )
    pd.testing.assert_frame_equal(link_stays(build_chains(stays.sample(frac=1), CALENDAR)), links)


def test_paper_features_are_land_shares_and_ten_minute_slots():
    chains = build_chains(make_stays({"a": [("H", 8.25, 9, None)]}), CALENDAR)
    (features,) = build_paper_features(chains, make_cover())
    assert features[:8] == pytest.approx([0, 0, 0, 0, 0, 0, 1, 0], abs=0.01)
    assert np.flatnonzero(features[8:]).tolist() == [49, 50, 51, 52, 53]


@pytest.mark.parametrize(
    ("timezone", "midnight", "hour_count"),
    [
        ("Europe/Berlin", "2024-03-30T23:00Z", 23),
        ("Europe/Berlin", "2024-10-26T22:00Z", 25),
        ("America/Santiago", "2024-04-06T03:00Z", 25),
    ],
)
def test_dst_transition_day_has_true_duration_and_144_slots(timezone, midnight, hour_count):
    start = pd.Timestamp(midnight)
    stays = make_stays({"a": [("R", 0, 24, "H")]})
    stays = stays.assign(started_at=start, finished_at=start + pd.Timedelta(hours=hour_count))
    chains = build_chains(stays, Calendar(timezone))
    assert chains["duration_min"].item() == hour_count * 60
    assert build_paper_features(chains, make_cover())[0, 8:].tolist() == [1] * 144


@pytest.mark.parametrize("latitude", [0, -33, 64])
def test_density_grid_matches_direct_sum_and_stays_sparse_with_outlier(latitude):
    points, queries = np.random.default_rng(0).normal((10, latitude), 0.005, (2, 400, 2))
    grid = DensityGrid.from_points(np.vstack([points, [-170, 5]]), np.ones((401, 1), "f4"), 200)
    distances_m = compute_distance_m(queries[:, :1], queries[:, 1:], *points.T)
    expected = np.exp(-0.5 * (distances_m / 200) ** 2).sum(axis=1)
    # Positions are quantised to cells of two thirds of a sigma, which adds variance but no bias.
    error = (grid.get_values(*queries.T)[:, 0] - expected) / expected.mean()
    assert abs(error.mean()) < 0.04 and error.std() < 0.1
    assert grid.get_values(np.array([100.0]), np.array([80.0])).item() == 0
    assert len(grid.keys) < 3000
