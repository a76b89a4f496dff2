"""Training of the default model's networks, and of the paper's."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from urban_assets.activity import gmnn
from urban_assets.activity.calibration import fit_vector_scaling
from urban_assets.activity.chains import CLASS_COUNT, MISSING, Indices, Mask, Matrix, encode_one_hot
from urban_assets.activity.encoder import Encoding
from urban_assets.activity.labels import TEST_FOLD
from urban_assets.activity.networks import Gcn, Graph, NodeClassifier, ResidualNetwork
from urban_assets.activity.training_data import TrainingData
from urban_assets.settings.activity import PaperSettings

MAX_STEP_COUNT = 300
BATCH_SIZE = 512
LEARNING_RATE, WEIGHT_DECAY = 0.015, 0.2
TOTAL_UNLABELLED_WEIGHT, MAX_UNLABELLED_WEIGHT = 1000, 0.3
"""The weight of all unlabelled visits, and the bound on each. A labelled visit weighs up to 1."""
VALIDATION_INTERVAL = 20
MAX_VALIDATION_NODES = 5000

type Curve = list[tuple[int, float, int]]
"""The rows of `model_training_curve`."""


@dataclass(frozen=True)
class Ensemble:
    members: list[NodeClassifier]
    calibration: Matrix
    """The inverse temperature, then an offset for each class."""

    def predict_probabilities(self, graph: Graph) -> Matrix:
        member_logits = [member.predict_logits(graph.features, graph) for member in self.members]
        calibration = torch.as_tensor(self.calibration, device=graph.features.device)
        logits = torch.stack(member_logits).mean(0) * calibration[0] + calibration[1:]
        return logits.softmax(1).cpu().numpy()


def train_default_ensemble(
    encoding: Encoding, data: TrainingData, seed: int
) -> tuple[Ensemble, Curve]:
    """Train a network for each validation fold, so that every training label fits some member.

    This is the E-step of a GMNN whose p is belief propagation. Propagation reads every date, so a
    network learns to predict its beliefs, and the labels, from what one shard holds.
    """
    graph, labels = encoding.graph, data.unbiased_labels[data.visits.index]
    to_tensor = partial(torch.as_tensor, device=graph.features.device)
    generator = torch.Generator(graph.features.device).manual_seed(seed)
    folds, beliefs = data.folds[data.visits.index], to_tensor(encoding.beliefs)
    users, is_labelled = data.visits["group_hash"], labels != MISSING
    # One user's labelled days repeat each other, so they weigh less than different users' days.
    day_counts = data.visits["epoch_day"].where(is_labelled).groupby(users).transform("nunique")
    label_weights = is_labelled / np.sqrt(day_counts.to_numpy().clip(1))
    unlabelled_weight = min(TOTAL_UNLABELLED_WEIGHT / len(labels), MAX_UNLABELLED_WEIGHT)
    step_count = _choose_step_count(len(labels), is_labelled.sum())
    members: list[NodeClassifier] = []
    fold_logits, fold_nodes = [], []
    for is_training, validation_nodes in split_folds(labels, folds):
        # The beliefs of a validation user's other visits have their labels as evidence.
        is_unlabelled = ~is_labelled & ~users.isin(users.iloc[validation_nodes]).to_numpy()
        weights = to_tensor(is_training * label_weights + is_unlabelled * unlabelled_weight).float()
        batch_size = min(BATCH_SIZE, len(labels))
        sample = torch.multinomial(weights, step_count * batch_size, True, generator=generator)
        members.append(ResidualNetwork(graph.features.shape[1], CLASS_COUNT, generator))
        batches, nodes = sample.view(step_count, batch_size), to_tensor(validation_nodes)
        fold_logits.append(_train_network(members[-1], graph, beliefs, batches, nodes))
        fold_nodes.append(validation_nodes)
    logits, rows = np.concatenate(fold_logits, axis=1), np.concatenate(fold_nodes)
    accuracies = (logits.argmax(2) == labels[rows]).mean(1).tolist() if len(rows) else []
    curve = _build_curve(accuracies, VALIDATION_INTERVAL, data.visits.iloc[rows])
    calibration = fit_vector_scaling(logits[-1], labels[rows], label_weights[rows])
    return Ensemble(members, calibration), curve


def _choose_step_count(visit_count: int, label_count: int) -> int:
    """Return 40 to 100 steps by `visit_count`, and 20 more for every 500 labels."""
    interval_count = min(2 + visit_count // 1000, 5) + label_count // 500
    return min(VALIDATION_INTERVAL * interval_count, MAX_STEP_COUNT)


def _train_network(
    network: NodeClassifier,
    graph: Graph,
    targets: Tensor,
    batches: Tensor,
    validation_nodes: Tensor,
) -> Matrix:
    """Take a step on each row of `batches`. Return the validation logits at each interval."""
    optimiser = torch.optim.AdamW(
        network.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True
    )
    decay = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, len(batches))
    validation_logits = []
    for step, nodes in enumerate(batches, 1):
        optimiser.zero_grad()
        cross_entropy(network.train()(graph.features, graph, nodes), targets[nodes]).backward()
        optimiser.step()
        decay.step()
        if step % VALIDATION_INTERVAL == 0:
            validation_logits.append(
                network.predict_logits(graph.features, graph, validation_nodes)
            )
    return torch.stack(validation_logits).cpu().numpy()


def train_paper_gmnn(
    graph: Graph, data: TrainingData, settings: PaperSettings, seed: int
) -> tuple[Ensemble, Curve]:
    """Train one GMNN on all stays, with a loss over visits only.

    Most stays are at anchors, so a loss over all stays would predict home or work for visits too.
    """
    to_tensor = partial(torch.as_tensor, device=graph.features.device)
    generator = torch.Generator(graph.features.device).manual_seed(seed)
    labels, anchor_class = data.training_labels, data.chains["anchor_class"].to_numpy()
    is_visit = anchor_class == MISSING
    is_training, validation_nodes = split_folds(np.where(is_visit, labels, MISSING), data.folds)[0]
    classes = np.where(is_training, labels, anchor_class)
    supervision = gmnn.Supervision(
        targets=to_tensor(encode_one_hot(classes)),
        is_labelled=to_tensor(classes != MISSING),
        pretraining_weights=to_tensor(is_training).float(),
        em_weights=to_tensor(is_visit).float(),
        validation_nodes=to_tensor(validation_nodes),
        validation_labels=to_tensor(labels[validation_nodes]),
    )
    schedule = gmnn.Schedule(
        settings.epochs,
        settings.iterations,
        getattr(torch.optim, settings.optimiser),
        settings.learning_rate,
        settings.weight_decay,
        settings.draw,
    )
    q, p = (
        Gcn(size, CLASS_COUNT, generator, settings.hidden_size, (settings.dropout,) * 2)
        for size in (graph.features.shape[1], CLASS_COUNT)
    )
    accuracies = gmnn.fit_gmnn(q, p, graph, supervision, schedule)
    ensemble = Ensemble([q], np.eye(CLASS_COUNT + 1, dtype=np.float32)[0])
    return ensemble, _build_curve(accuracies, 1, data.chains.iloc[validation_nodes])


def _build_curve(accuracies: list[float], interval: int, validation_stays: pd.DataFrame) -> Curve:
    user_count = validation_stays["user_id"].nunique()
    return [
        (index * interval, accuracy, user_count) for index, accuracy in enumerate(accuracies, 1)
    ]


def split_folds(labels: Indices, folds: Indices) -> list[tuple[Mask, Indices]]:
    """Return a training mask and validation nodes for each fold where neither is empty.

    If there is no such fold, return one split that trains on every label.
    """
    is_labelled = labels != MISSING
    fold_masks = [is_labelled & (folds == fold) for fold in range(TEST_FOLD)]
    splits = [
        (is_labelled & ~in_fold, np.flatnonzero(in_fold)[:MAX_VALIDATION_NODES])
        for in_fold in fold_masks
        if in_fold.any() and (is_labelled & ~in_fold).any()
    ]
    return splits or [(is_labelled, np.empty(0, np.int64))]
