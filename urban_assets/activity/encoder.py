"""Encoding of stays as the graph that a network takes as input."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import pandas as pd
import torch
from scipy.special import log_softmax

from urban_assets.activity.chains import (
    SHOPPING,
    Indices,
    Matrix,
    decode_activities,
    encode_one_hot,
)
from urban_assets.activity.density import PeerGrid
from urban_assets.activity.features import build_default_features, build_paper_features
from urban_assets.activity.graph import EDGE_RULES, EDGE_TYPES, build_edge_index, resolve_links
from urban_assets.activity.mixture import Mixture
from urban_assets.activity.networks import Graph
from urban_assets.activity.priors import COMPONENT_CLASSES, COMPONENT_NAMES, Priors, load_components
from urban_assets.activity.propagation import compute_place_messages, propagate_beliefs
from urban_assets.activity.spatial_context import SpatialContext, identify_places
from urban_assets.activity.training_data import TrainingData
from urban_assets.geo.land_cover import LandCover

MIN_FEATURE_STD = 0.15
MAX_Z_SCORE = 5


def build_paper_graph(
    chains: pd.DataFrame, nodes: pd.DataFrame, cover: LandCover, device: torch.device
) -> Graph:
    """Return the graph of all stays of `chains`. `nodes` are their rows of `graph_shards`."""
    features = torch.as_tensor(build_paper_features(chains, cover), device=device)
    edge_index = build_edge_index(resolve_links(chains, nodes), EDGE_RULES)
    return Graph(
        torch.nn.functional.normalize(features, p=1), [torch.as_tensor(edge_index, device=device)]
    )


@dataclass(frozen=True)
class Encoding:
    """What fitting an `Encoder` gives for the visits of the training data."""

    graph: Graph
    beliefs: Matrix
    """The class probabilities after propagation over all dates, which the networks learn."""
    wait_probabilities: Matrix
    """The probability that the visit is only a wait during a trip."""


@dataclass(frozen=True)
class Encoder:
    """The parts of the default model that are fitted before its networks."""

    context: SpatialContext
    mixture: Mixture
    shared_places: PeerGrid
    scaling: Matrix
    """Two rows: each feature's mean, and the reciprocal of its standard deviation."""

    @classmethod
    def fit(
        cls, data: TrainingData, priors: Priors, seed: int, device: torch.device
    ) -> tuple[Self, Encoding]:
        visits, selected_labels = data.visits, data.selected_labels[data.visits.index]
        venues = pd.concat([data.venues, _build_label_venues(visits, selected_labels)])
        context = SpatialContext.from_chains(data.chains, venues)
        densities = context.compute_densities(data.cover, visits)
        background = context.estimate_background(data.cover, visits, seed)
        components = load_components(priors)
        mixture = Mixture.fit(
            visits, densities, background, components, data.checkin_counts, selected_labels
        )
        probabilities = mixture.predict_components(visits, densities)
        expected, observed = map(_sum_by_class, probabilities)
        labels = data.unbiased_labels[visits.index]
        beliefs, shared_places = propagate_beliefs(visits, expected, observed, labels)
        encoder = cls(context, mixture, shared_places, np.empty(0, np.float32))
        features, prior_logits = encoder._build_features(visits, densities, expected, observed)
        scales = (np.ptp(features, axis=0) > 0) / np.maximum(features.std(axis=0), MIN_FEATURE_STD)
        encoder = replace(encoder, scaling=np.array([features.mean(axis=0), scales], np.float32))
        graph = encoder._assemble_graph(visits, data.nodes, features, prior_logits, device)
        waits = probabilities[1][:, COMPONENT_NAMES.index("wait_on_the_way")]
        return encoder, Encoding(graph, beliefs, waits)

    def build_graph(
        self, visits: pd.DataFrame, nodes: pd.DataFrame, cover: LandCover, device: torch.device
    ) -> Graph:
        """Return the graph of `visits`. `nodes` include their rows of `graph_shards`."""
        densities = self.context.compute_densities(cover, visits)
        expected, observed = map(_sum_by_class, self.mixture.predict_components(visits, densities))
        features, prior_logits = self._build_features(visits, densities, expected, observed)
        return self._assemble_graph(visits, nodes, features, prior_logits, device)

    def _build_features(
        self, visits: pd.DataFrame, densities: Matrix, expected: Matrix, observed: Matrix
    ) -> tuple[Matrix, Matrix]:
        """Return the features, and the mixture's logits given the messages of shared places."""
        messages = compute_place_messages(self.shared_places, visits)
        prior_logits = log_softmax(np.log(observed + 1e-6) + messages, axis=1)
        log_lifts = np.log1p(densities * self.mixture.lift_scales)
        features = build_default_features(visits, prior_logits, expected, log_lifts, messages)
        return features, prior_logits

    def _assemble_graph(
        self,
        visits: pd.DataFrame,
        nodes: pd.DataFrame,
        features: Matrix,
        prior_logits: Matrix,
        device: torch.device,
    ) -> Graph:
        to_tensor, links = partial(torch.as_tensor, device=device), resolve_links(visits, nodes)
        mean, scale = to_tensor(self.scaling)
        z_scores = to_tensor(features).sub_(mean).mul_(scale).clamp_(-MAX_Z_SCORE, MAX_Z_SCORE)
        relations = [to_tensor(build_edge_index(links, rules)) for rules in EDGE_TYPES]
        return Graph(z_scores, relations, to_tensor(prior_logits))


def _build_label_venues(visits: pd.DataFrame, labels: Indices) -> pd.DataFrame:
    """Return a venue for each labelled place. Labels selected by class only locate that class."""
    is_repeated = pd.MultiIndex.from_arrays([identify_places(visits), labels]).duplicated()
    venues = visits[["lon", "lat"]].assign(
        activity=decode_activities(labels), kind=None, weight=1.0
    )
    return venues[(labels >= SHOPPING) & ~is_repeated]


def _sum_by_class(component_probabilities: Matrix) -> Matrix:
    return component_probabilities @ encode_one_hot(COMPONENT_CLASSES)
