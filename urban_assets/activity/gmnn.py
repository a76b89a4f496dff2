"""Variational EM for a graph Markov neural network (Qu, Bengio and Tang, 2019).

The network q predicts a node's label from features, and p from its neighbours' labels.
"""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot

from urban_assets.activity.networks import Graph, NodeClassifier


@dataclass(frozen=True)
class Schedule:
    step_count: int
    """Full-batch steps in pre-training, and for each of p and q in each iteration."""
    em_iterations: int
    optimiser: Callable[..., torch.optim.Optimizer]
    learning_rate: float
    weight_decay: float
    sampling: Literal["max", "sample", "mean"]
    """How q gives pseudo-labels. `max` is table 2's "max-pooling"; `mean` gives soft labels."""
    temperature: float = 1


@dataclass(frozen=True)
class Supervision:
    targets: Tensor
    """A distribution for each node: its one-hot label, or else zeros."""
    is_labelled: Tensor
    pretraining_weights: Tensor
    """Each node's weight in the loss while q is pre-trained."""
    em_weights: Tensor
    """Each node's weight in the loss during EM."""
    validation_nodes: Tensor
    validation_labels: Tensor


def fit_gmnn(
    q: NodeClassifier, p: NodeClassifier, graph: Graph, supervision: Supervision, schedule: Schedule
) -> list[float]:
    """Train both networks, and return q's validation accuracy after each of its steps.

    q ends at its best checkpoint. With no validation nodes it has none, and the list is empty.
    """
    q_trainer, p_trainer = _Trainer(q, graph, schedule, supervision), _Trainer(p, graph, schedule)
    features, is_labelled = graph.features, supervision.is_labelled[:, None]
    targets, weights = supervision.targets, supervision.em_weights
    q_trainer.run_steps(features, targets, supervision.pretraining_weights)
    q_trainer.restore_checkpoint()
    for _ in range(schedule.em_iterations):
        pseudo_labels = _sample_labels(q.predict_logits(features, graph), schedule, q.generator)
        labels = torch.where(is_labelled, targets, pseudo_labels)
        p_trainer.run_steps(labels, labels, weights)
        q_targets = torch.where(is_labelled, targets, p.predict_logits(labels, graph).softmax(1))
        q_trainer.run_steps(features, q_targets, weights)
    q_trainer.restore_checkpoint()
    return q_trainer.accuracies


def _sample_labels(logits: Tensor, schedule: Schedule, generator: torch.Generator) -> Tensor:
    probabilities = (logits / schedule.temperature).softmax(1)
    if schedule.sampling == "mean":
        return probabilities
    if schedule.sampling == "sample":
        classes = torch.multinomial(probabilities, 1, generator=generator)[:, 0]
    else:
        classes = probabilities.argmax(1)
    return one_hot(classes, logits.shape[1]).float()


class _Trainer:
    def __init__(
        self,
        network: NodeClassifier,
        graph: Graph,
        schedule: Schedule,
        validation: Supervision | None = None,
    ) -> None:
        self.network, self.graph, self.schedule = network, graph, schedule
        self.validation = validation
        self.optimiser = schedule.optimiser(
            network.parameters(), lr=schedule.learning_rate, weight_decay=schedule.weight_decay
        )
        self.accuracies: list[float] = []
        self.checkpoint: list[dict[str, Tensor]] = []

    def run_steps(self, inputs: Tensor, targets: Tensor, weights: Tensor) -> None:
        nodes = weights.nonzero()[:, 0]
        for _ in range(self.schedule.step_count):
            self.network.train()
            self.optimiser.zero_grad()
            logits = self.network(inputs, self.graph, nodes)
            losses = cross_entropy(logits, targets[nodes], reduction="none")
            (losses @ weights[nodes] / weights[nodes].sum()).backward()
            self.optimiser.step()
            self._save_checkpoint_if_best(inputs)

    def restore_checkpoint(self) -> None:
        if self.checkpoint:
            self.network.load_state_dict(self.checkpoint[0])
            self.optimiser.load_state_dict(deepcopy(self.checkpoint[1]))

    def _save_checkpoint_if_best(self, inputs: Tensor) -> None:
        if not (self.validation and len(self.validation.validation_nodes)):
            return
        logits = self.network.predict_logits(inputs, self.graph, self.validation.validation_nodes)
        accuracy = (logits.argmax(1) == self.validation.validation_labels).float().mean().item()
        if accuracy > max(self.accuracies, default=-1):
            self.checkpoint = deepcopy([self.network.state_dict(), self.optimiser.state_dict()])
        self.accuracies.append(accuracy)
