"""What the graph and the network add without labels, and how `graph_shards` reaches the model."""

import numpy as np
import pandas as pd
import pytest
import torch

from benchmarks import purposes_methods as methods
from tests.activity.factories import (
    CALENDAR,
    apply_model,
    build_graph_shards,
    load_training_data,
    make_stays,
    make_tiles,
    train_model,
)
from urban_assets.activity.chains import MEDICAL, MISSING, PROBABILITY_COLUMNS, build_chains
from urban_assets.activity.graph import EDGE_RULES, link_stays, resolve_links
from urban_assets.activity.networks import Graph
from urban_assets.activity.propagation import propagate_beliefs
from urban_assets.settings.activity import ActivitySettings
from urban_assets.tables.activity import GRAPH_SHARDS
from urban_assets.tables.places import LAND_COVER

LAND = {LAND_COVER: make_tiles()}


def make_random_stays(user_count, seed=0):
    """Return chains of two adjacent visits, around the boundaries of the land-use blocks."""
    rng, chains = np.random.default_rng(seed), {}
    for index in range(user_count):
        easting_m = rng.integers(2, 7) * 3000 + rng.uniform(300, 700)
        hours = (rng.integers(28, 56) + np.cumsum(rng.integers(1, 8, 5))) / 4
        visits = [(easting_m + 150 * step, *hours[2 * step :][:2], None) for step in range(2)]
        chains[f"user{index}"] = [("R", 0, 7, "H"), *visits, ("R", hours[4], 24, "H")]
    return make_stays(chains)


def test_answers_without_labels_depend_on_the_network_and_on_the_graph(tmp_path):
    data, settings = load_training_data(tmp_path, make_random_stays(400), LAND), ActivitySettings()
    answers = methods.predict_default(data, settings)["predicted"]
    ablations = [methods.predict_without_network, methods.predict_without_edges]
    for ablation in [*ablations, methods.predict_without_graph]:
        assert (ablation(data, settings)["predicted"] != answers).any(), ablation.__name__


def test_training_and_inference_read_stored_edges_by_stay_id(tmp_path):
    stays = make_random_stays(60)
    nodes, model = build_graph_shards(tmp_path, stays), train_model(tmp_path, stays, LAND)

    def predict(shard_rows):
        frames = LAND | {GRAPH_SHARDS: shard_rows}
        return apply_model(tmp_path, stays, frames, model)[PROBABILITY_COLUMNS]

    expected = predict(nodes)
    assert predict(nodes.sample(frac=1, random_state=0)).equals(expected)
    for rule in EDGE_RULES:
        assert not predict(nodes.assign(**{rule: MISSING})).equals(expected), rule
    frames = LAND | {GRAPH_SHARDS: nodes.assign(consecutive=MISSING)}
    assert not train_model(tmp_path, stays, frames).equals(model)


@pytest.mark.parametrize("seed", range(2))
def test_links_resolve_within_each_shard_and_drop_absent_stays(tmp_path, seed):
    stays = make_random_stays(40, seed)
    nodes = build_graph_shards(tmp_path, stays, chains_per_shard=20)
    chains = build_chains(stays, CALENDAR)
    shards = chains["stay_id"].map(nodes.set_index("stay_id")["shard"])
    expected_edges = set()
    for _, shard in chains.groupby(shards):
        stay_ids, targets = shard["stay_id"].to_numpy(), link_stays(shard)["nearby"].to_numpy()
        expected_edges |= set(
            zip(stay_ids[targets >= 0], stay_ids[targets[targets >= 0]], strict=True)
        )
    sample = chains.sample(frac=0.7, random_state=seed)
    stay_ids, targets = (
        sample["stay_id"].to_numpy(),
        resolve_links(sample, nodes)["nearby"].to_numpy(),
    )
    edges = set(zip(stay_ids[targets >= 0], stay_ids[targets[targets >= 0]], strict=True))
    assert edges and edges == {edge for edge in expected_edges if set(edge) <= set(stay_ids)}


def test_select_edges_equals_filtering_every_edge():
    generator = torch.Generator().manual_seed(0)
    relations = list(torch.randint(20, (2, 2, 30), generator=generator))
    nodes = torch.tensor([7, 3, 7, 19, 0])
    edge_index, edge_types = Graph(torch.zeros(20, 1), relations).select_edges(nodes)
    expected = [
        (source, row, edge_type)
        for row, node in enumerate(nodes.tolist())
        for edge_type, edges in enumerate(relations)
        for source, target in edges.T.tolist()
        if target == node
    ]
    assert list(zip(*edge_index.tolist(), edge_types.tolist(), strict=True)) == expected


@pytest.mark.parametrize(
    ("user", "lon", "is_informed"),
    [(1, 0.0, True), (0, 0.0, True), (1, 0.1, False)],
    ids=["other_user_at_same_place", "repeat_visit", "other_place"],
)
def test_evidence_of_a_visit_reaches_only_visits_to_its_place(user, lon, is_informed):
    visits = pd.DataFrame({"group_hash": [0, user], "lon": [0.0, lon], "lat": 0.0})
    expected = np.full((2, 7), 1 / 7, np.float32)
    observed = np.array([np.eye(7)[MEDICAL], expected[1]], np.float32)
    visits = visits.assign(stay_type=2, radius_m=500.0)
    beliefs, _ = propagate_beliefs(visits, expected, observed, np.full(2, MISSING))
    assert beliefs[1, MEDICAL] > 0.2 if is_informed else beliefs[1] == pytest.approx(expected[1])
