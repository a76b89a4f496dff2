"""The urban activity inference model. It is trained once for a city and applied to every shard."""

import io
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import torch

from urban_assets.activity import markov
from urban_assets.activity.archive import flatten_arrays, restore_arrays
from urban_assets.activity.chains import (
    ACTIVITY_CODES,
    CLASS_COUNT,
    MISSING,
    PROBABILITY_COLUMNS,
    VISIT,
    Matrix,
    decode_activities,
    extract_visits,
    select_whole_chains,
)
from urban_assets.activity.device import enable_determinism, select_device
from urban_assets.activity.encoder import Encoder, build_paper_graph
from urban_assets.activity.labels import resolve_labels
from urban_assets.activity.networks import Gcn, NodeClassifier, ResidualNetwork
from urban_assets.activity.output_layer import OutputLayer
from urban_assets.activity.spatial_context import REQUIRED_LAYERS
from urban_assets.activity.training import Curve, Ensemble, train_default_ensemble, train_paper_gmnn
from urban_assets.activity.training_data import TrainingData
from urban_assets.errors import UserError
from urban_assets.geo.land_cover import LandCover
from urban_assets.settings.activity import ActivitySettings


@dataclass(frozen=True)
class PurposeModel:
    encoder: Encoder | None
    """None for the paper's model, whose features need no fitting."""
    ensemble: Ensemble
    output: OutputLayer
    markov_potentials: Matrix
    device: torch.device

    @classmethod
    def fit(
        cls,
        data: TrainingData,
        settings: ActivitySettings,
        seed: int = 0,
        device_name: str = "auto",
    ) -> tuple[Self, Curve]:
        """Return a model and its training curve. `device_name` is `compute.device`."""
        device = select_device(device_name)
        enable_determinism(device)
        potentials = markov.fit_potentials(data.chains, data.training_labels, data.cover)
        is_supported = np.array([code not in REQUIRED_LAYERS for code in ACTIVITY_CODES])
        is_supported |= np.isin(range(CLASS_COUNT), data.training_labels)
        if settings.model == "paper":
            if (data.training_labels[data.chains["stay_type"] == VISIT] == MISSING).all():
                raise UserError(
                    "`activity.model: paper` requires labelled stays other than home and work, and "
                    "there are none. Create labels with `urban label`, or remove that setting."
                )
            graph = build_paper_graph(data.chains, data.nodes, data.cover, device)
            ensemble, curve = train_paper_gmnn(graph, data, settings.paper, seed)
            return cls(None, ensemble, OutputLayer(is_supported), potentials, device), curve
        encoder, encoding = Encoder.fit(data, settings.priors, seed, device)
        ensemble, curve = train_default_ensemble(encoding, data, seed)
        for code, layers in REQUIRED_LAYERS.items():
            is_supported[ACTIVITY_CODES.index(code)] |= encoder.mixture.has_any_layer(layers)
        probabilities = ensemble.predict_probabilities(encoding.graph)
        output = OutputLayer.fit(data, is_supported, probabilities, encoding.wait_probabilities)
        return cls(encoder, ensemble, output, potentials, device), curve

    @property
    def supported_codes(self) -> str:
        return "".join(np.array(ACTIVITY_CODES)[self.output.is_supported])

    def predict_probabilities(
        self, chains: pd.DataFrame, nodes: pd.DataFrame, cover: LandCover
    ) -> Matrix:
        """Return a row for each stay and a column for each of `ACTIVITY_CODES`.

        `nodes` are the stays' rows of `graph_shards`, in any order.
        """
        enable_determinism(self.device)
        if self.encoder:
            graph = self.encoder.build_graph(extract_visits(chains), nodes, cover, self.device)
            probabilities = self.ensemble.predict_probabilities(graph)
        else:
            graph = build_paper_graph(chains, nodes, cover, self.device)
            probabilities = self.ensemble.predict_probabilities(graph)[chains["stay_type"] == VISIT]
        return self.output.adjust_probabilities(chains, probabilities)

    def predict_purposes(
        self, chains: pd.DataFrame, nodes: pd.DataFrame, cover: LandCover, labels: pd.DataFrame
    ) -> dict[str, Any]:
        """Return the model's columns of `uaim_predictions`. A label overrides the prediction."""
        probabilities = self.predict_probabilities(chains, nodes, cover)
        predicted = self.output.select_classes(chains, probabilities)
        label_classes = resolve_labels(labels, chains)
        is_labelled, markov_classes = label_classes != MISSING, np.full(len(chains), MISSING)
        if len(self.markov_potentials) and is_labelled.any():
            rows = select_whole_chains(chains, is_labelled)
            marginals = markov.predict_marginals(chains[rows], self.markov_potentials, cover)
            markov_classes[rows] = marginals.argmax(axis=1)
        confidence = probabilities[np.arange(len(chains)), predicted]
        return {
            "activity": decode_activities(np.where(is_labelled, label_classes, predicted)),
            "confidence": np.where(is_labelled, 1, confidence),
            "labelled": is_labelled,
            "predicted": decode_activities(predicted),
            **dict(zip(PROBABILITY_COLUMNS, probabilities.T, strict=True)),
            "markov_predicted": decode_activities(markov_classes),
            "shard": np.full(len(chains), nodes["shard"].iloc[0]),
        }

    def to_bytes(self) -> bytes:
        """Serialise to an `.npz` archive without pickles, so that loading executes no code."""
        states = [member.state_dict() for member in self.ensemble.members]
        parts = {
            "networks": {
                key: torch.stack([state[key] for state in states]).cpu().numpy()
                for key in states[0]
            },
            "calibration": self.ensemble.calibration,
            "output": self.output,
            "markov_potentials": self.markov_potentials,
            "encoder": self.encoder or {},
        }
        np.savez(buffer := io.BytesIO(), allow_pickle=False, **flatten_arrays(parts, "model"))
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, archive: bytes, device_name: str = "auto") -> Self:
        arrays = dict(np.load(io.BytesIO(archive), allow_pickle=False))
        if "model.calibration" not in arrays:
            raise UserError(
                "`uaim_model` was stored by an earlier version. `urban run` retrains it."
            )
        device, states = (
            select_device(device_name),
            restore_arrays(dict[str, Any], arrays, "model.networks"),
        )
        encoder = (
            restore_arrays(Encoder, arrays, "model.encoder") if "first.root" in states else None
        )
        members: list[NodeClassifier] = []
        for index in range(len(next(iter(states.values())))):
            if encoder:
                member: NodeClassifier = ResidualNetwork(
                    encoder.scaling.shape[1], CLASS_COUNT, torch.Generator(device)
                )
            else:
                hidden_size, input_size = states["first.lin.weight"].shape[1:]
                member = Gcn(input_size, CLASS_COUNT, torch.Generator(device), hidden_size)
            member.load_state_dict(
                {key: torch.from_numpy(state[index]) for key, state in states.items()}
            )
            members.append(member)
        ensemble = Ensemble(members, arrays["model.calibration"])
        output = restore_arrays(OutputLayer, arrays, "model.output")
        return cls(encoder, ensemble, output, arrays["model.markov_potentials"], device)
