"""The GMNN on the Cora citation graph, with the settings of Qu, Bengio and Tang (2019)."""

import os
from pathlib import Path

import numpy as np
import torch
from torch.nn.functional import normalize, one_hot

from urban_assets.activity import gmnn
from urban_assets.activity.networks import Gcn, Graph

PUBLISHED_SCHEDULE = gmnn.Schedule(100, 1, torch.optim.RMSprop, 0.05, 5e-4, "sample", 0.1)
NODE_COUNT, WORD_COUNT, CLASS_COUNT = 2708, 1433, 7


def measure_accuracy(directory: Path, seed: int) -> float:
    def read_integers(name: str) -> torch.Tensor:
        return torch.from_numpy(np.loadtxt(directory / f"{name}.txt", np.int64))

    labels = torch.zeros(NODE_COUNT, dtype=torch.int64).put_(*read_integers("label").T)
    training_nodes, validation_nodes, test_nodes = map(read_integers, ("train", "dev", "test"))
    features = torch.zeros(NODE_COUNT, WORD_COUNT)
    for line in (directory / "feature.txt").read_text("utf-8").splitlines():
        node, *entries = line.split()
        features[int(node), [int(entry.partition(":")[0]) for entry in entries]] = 1
    graph = Graph(normalize(features, p=1), [read_integers("net")[:, :2].T])
    is_labelled = torch.zeros(NODE_COUNT, dtype=torch.bool).index_fill(0, training_nodes, True)
    supervision = gmnn.Supervision(
        targets=one_hot(labels).float() * is_labelled[:, None],
        is_labelled=is_labelled,
        pretraining_weights=is_labelled.float(),
        em_weights=torch.ones(NODE_COUNT),
        validation_nodes=validation_nodes,
        validation_labels=labels[validation_nodes],
    )
    generator = torch.Generator().manual_seed(seed)
    q, p = (
        Gcn(input_size, CLASS_COUNT, generator, dropout_rates=(0.5, 0))
        for input_size in (WORD_COUNT, CLASS_COUNT)
    )
    gmnn.fit_gmnn(q, p, graph, supervision, PUBLISHED_SCHEDULE)
    predicted = q.predict_logits(graph.features, graph, test_nodes).argmax(1)
    return (predicted == labels[test_nodes]).float().mean().item()


if __name__ == "__main__":
    cora_directory = Path(os.environ["URBAN_REAL_DATA"]) / "cora"
    scores = [measure_accuracy(cora_directory, seed) for seed in range(10)]
    print(f"Test accuracy over 10 seeds: {np.mean(scores):.1%} (sd {np.std(scores, ddof=1):.1%})")
