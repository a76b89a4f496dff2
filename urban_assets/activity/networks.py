"""The graph networks. Each takes its device and its randomness from a generator."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from unittest.mock import patch

import torch
from torch import Tensor, nn

from urban_assets.activity.features import MESSAGE_WIDTH
from urban_assets.activity.graph import EDGE_TYPES

# torch-geometric 2.8 calls `torch.jit.script` at import time, and torch 2.16 has removed it.
with patch.object(torch.jit, "script", lambda target: target, create=True):
    from torch_geometric.nn import GCNConv, RGCNConv
    from torch_geometric.nn.conv.gcn_conv import gcn_norm
    from torch_geometric.utils import coalesce, cumsum

# Its layers also call a private function of `typing` in a form that Python 3.14 deprecates.
warnings.filterwarnings("ignore", ".*typing._eval_type", DeprecationWarning, "torch_geometric")

DROPOUT_RATE = 0.2


@dataclass(frozen=True)
class Graph:
    features: Tensor
    relations: Sequence[Tensor]
    """An edge index for each edge type."""
    prior_logits: Tensor | None = None
    """Each node's log-probabilities, which a `ResidualNetwork` corrects."""

    def select_edges(self, nodes: Tensor) -> tuple[Tensor, Tensor]:
        """Return the edges into `nodes`, with targets as indices in `nodes`, and their types."""
        sources, edge_types, offsets = self._edges_by_target
        degrees = offsets[nodes + 1] - offsets[nodes]
        targets = torch.repeat_interleave(degrees)
        rows = (offsets[nodes] - cumsum(degrees)[:-1])[targets]
        rows += torch.arange(len(rows), device=rows.device)
        return torch.stack([sources[rows], targets]), edge_types[rows]

    @cached_property
    def _edges_by_target(self) -> tuple[Tensor, Tensor, Tensor]:
        """The sources and types of all edges in compressed sparse column order, and the offsets."""
        sources, targets = torch.cat(list(self.relations), 1)
        types = torch.cat(
            [torch.full_like(edges[0], index) for index, edges in enumerate(self.relations)]
        )
        targets, order = targets.sort(stable=True)
        boundaries = torch.arange(len(self.features) + 1, device=targets.device)
        return sources[order], types[order], torch.searchsorted(targets, boundaries)

    @cached_property
    def normalised_edges(self) -> tuple[Tensor, Tensor]:
        """The edge index of all relations with self-loops, and its GCN weights."""
        node_count = len(self.features)
        edge_index = coalesce(torch.cat(list(self.relations), 1), num_nodes=node_count)
        edge_index, edge_weights = gcn_norm(edge_index, num_nodes=node_count)
        return edge_index, edge_weights


class NodeClassifier(nn.Module):
    def __init__(self, generator: torch.Generator) -> None:
        super().__init__()
        self.generator = generator

    @torch.no_grad()
    def predict_logits(self, inputs: Tensor, graph: Graph, nodes: Tensor | None = None) -> Tensor:
        """Return the logits of `nodes`, by default all. `inputs` has a row for every node."""
        nodes = torch.arange(len(inputs), device=inputs.device) if nodes is None else nodes
        logits: Tensor = self.eval()(inputs, graph, nodes)
        return logits

    def apply_dropout(self, values: Tensor, rate: float) -> Tensor:
        if not (self.training and rate):
            return values
        noise = torch.rand(values.shape, generator=self.generator, device=values.device)
        return values * noise.ge_(rate).div_(1 - rate)

    def initialise_weights(self, weights: Tensor, fan: int) -> None:
        nn.init.uniform_(weights, -(fan**-0.5), fan**-0.5, self.generator)


class Gcn(NodeClassifier):
    """The paper's network: two GCN layers without bias."""

    def __init__(
        self,
        input_size: int,
        class_count: int,
        generator: torch.Generator,
        hidden_size: int = 16,
        dropout_rates: tuple[float, float] = (0.5, 0.5),
    ) -> None:
        super().__init__(generator)
        self.dropout_rates = dropout_rates
        self.first = GCNConv(input_size, hidden_size, normalize=False, bias=False)
        self.second = GCNConv(hidden_size, class_count, normalize=False, bias=False)
        for weights in self.to(generator.device).parameters():
            self.initialise_weights(weights, len(weights))

    def forward(self, inputs: Tensor, graph: Graph, nodes: Tensor) -> Tensor:
        edges = graph.normalised_edges
        hidden = self.first(self.apply_dropout(inputs, self.dropout_rates[0]), *edges).relu()
        logits: Tensor = self.second(self.apply_dropout(hidden, self.dropout_rates[1]), *edges)
        return logits[nodes]


class ResidualNetwork(NodeClassifier):
    """A relational GCN layer (Schlichtkrull et al., 2018) and a linear layer, for minibatches.

    They scale and shift the prior logits. A node's features have separate weights from those of
    each type of neighbour, which prevents over-smoothing.
    """

    HIDDEN_SIZE = 48

    def __init__(self, input_size: int, class_count: int, generator: torch.Generator) -> None:
        super().__init__(generator)
        self.first = RGCNConv((MESSAGE_WIDTH, input_size), self.HIDDEN_SIZE, len(EDGE_TYPES))
        self.second = nn.Linear(self.HIDDEN_SIZE, class_count + 1)
        self.to(generator.device)
        for weights in self.first.parameters():
            self.initialise_weights(weights, input_size)
        for weights in self.second.parameters():
            nn.init.zeros_(weights)

    def forward(self, inputs: Tensor, graph: Graph, nodes: Tensor) -> Tensor:
        hidden = self.first((inputs[:, :MESSAGE_WIDTH], inputs[nodes]), *graph.select_edges(nodes))
        output: Tensor = self.second(self.apply_dropout(hidden.relu_(), DROPOUT_RATE))
        scale, shift = 1 + output[:, :1], output[:, 1:]
        assert graph.prior_logits is not None
        return scale * graph.prior_logits[nodes] + shift
