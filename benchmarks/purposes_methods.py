"""Classifiers of stays on the same training data: the default model, ablations and baselines."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

import duckdb
import numpy as np
import pandas as pd
import torch
from scipy.special import softmax

from urban_assets import running
from urban_assets.activity import markov, propagation, training
from urban_assets.activity.calibration import fit_day_class_weights, select_classes
from urban_assets.activity.chains import (
    CLASS_COUNT,
    MISSING,
    OTHER,
    PROBABILITY_COLUMNS,
    Calendar,
    Mask,
    Matrix,
    decode_activities,
    encode_activities,
    encode_one_hot,
)
from urban_assets.activity.encoder import Encoder
from urban_assets.activity.features import MESSAGE_WIDTH
from urban_assets.activity.graph import EDGE_RULES
from urban_assets.activity.model import PurposeModel
from urban_assets.activity.sampling import sample_chains
from urban_assets.activity.training_data import TrainingData
from urban_assets.activity.workflow import TrainingInputs, load_training_data
from urban_assets.landing.ledger import Ledger
from urban_assets.landing.warehouse import open_dataset
from urban_assets.planner.windows import get_baseline_dates
from urban_assets.settings.activity import ActivitySettings
from urban_resources.home import Home

VISIT_CLASS_BY_LAND_USE = encode_activities(list("OSOOTGMO"))  # For R B M E T S H U.
LIGHTGBM_PARAMETERS = {
    "objective": "multiclass",
    "num_class": CLASS_COUNT,
    "learning_rate": 0.05,
    "num_leaves": 12,
    "min_data_in_leaf": 10,
    "lambda_l2": 5,
    "feature_fraction": 0.3,
    "bagging_fraction": 0.8,
    "bagging_freq": 1,
    "max_bin": 63,
    "num_threads": 1,
    "verbose": -1,
}

type Method = Callable[[TrainingData, ActivitySettings], pd.DataFrame]
"""Trains a classifier, and returns the result of `tabulate_predictions`."""


def load_city(directory: Path, city: str, true_stays: pd.DataFrame) -> TrainingData:
    """Run the pipeline, and add to each stay the columns of the true one that it overlaps most.

    They have the prefix `true_`, and are null for a stay that was detected during a trip.
    """
    home = Home(directory)
    running.run(home, [city], until="uaim_model")
    ledger = Ledger.load(home, city)
    settings = ledger.get_settings()
    open_table = partial(open_dataset, home, city, settings=settings.compute)
    inputs = TrainingInputs.from_tables(open_table, get_baseline_dates(ledger))
    data = load_training_data(inputs, Calendar.from_settings(settings), settings.categories)
    with duckdb.connect() as connection:
        connection.register("detected", data.chains)
        connection.register("truth", true_stays.add_prefix("true_"))
        matches = connection.sql("""
            SELECT stay_id, truth.* FROM detected JOIN truth ON user_id = true_user_id
                AND started_at < true_finished_at AND true_started_at < finished_at
            QUALIFY 1 = row_number() OVER (
                PARTITION BY stay_id ORDER BY least(finished_at, true_finished_at)
                    - greatest(started_at, true_started_at) DESC, true_activity, true_started_at
            )
        """).df()
    return replace(data, chains=data.chains.merge(matches, "left", "stay_id"))


def label_stays(data: TrainingData, is_labelled: Mask | pd.Series) -> TrainingData:
    """Give the stays of `is_labelled` their true class, and the others no label."""
    classes = encode_activities(data.chains["true_activity"])
    return replace(data, labels=np.where(is_labelled, classes, MISSING))


def select_label_samples(
    data: TrainingData, predictions: pd.DataFrame, is_candidate: Mask, seed: int
) -> dict[str, Mask]:
    """Select one day each of 300 users at random, and of the 150 that `urban label` chooses."""
    candidates = data.chains.join(predictions[PROBABILITY_COLUMNS])[is_candidate]
    days = candidates.groupby(["user_id", "epoch_day"]).ngroup()
    first_stays = candidates[candidates["starts_chain"]].sample(frac=1, random_state=seed)
    random_days = days[first_stays.drop_duplicates("user_id").index[:300]]
    samples = {
        "300 at random": candidates[days.isin(random_days)],
        "150 chosen": sample_chains(candidates, data.cover, 150, seed),
    }
    return {name: data.chains.index.isin(sample.index) for name, sample in samples.items()}


def tabulate_predictions(
    data: TrainingData, probabilities: Matrix, class_weights: Matrix | None = None
) -> pd.DataFrame:
    """Return `predicted`, `confidence` and `PROBABILITY_COLUMNS`, by the model's decision rule."""
    is_day_off, visit_rows = data.chains["is_day_off"].to_numpy(), data.visits.index
    if class_weights is None:
        class_weights = fit_day_class_weights(probabilities[visit_rows], is_day_off[visit_rows])
    classes = select_classes(probabilities, class_weights[is_day_off.astype(int)])
    return pd.DataFrame(probabilities, columns=PROBABILITY_COLUMNS).assign(
        predicted=decode_activities(classes).to_pylist(),
        confidence=probabilities[np.arange(len(classes)), classes],
    )


def predict_default(data: TrainingData, settings: ActivitySettings) -> pd.DataFrame:
    model, _ = PurposeModel.fit(data, settings, device_name="cpu")
    probabilities = model.predict_probabilities(data.chains, data.nodes, data.cover)
    return tabulate_predictions(data, probabilities, model.output.class_weights)


def predict_without_edges(data: TrainingData, settings: ActivitySettings) -> pd.DataFrame:
    """Remove the edges of `graph_shards`, and keep the places."""
    nodes = data.nodes.assign(**dict.fromkeys(EDGE_RULES, MISSING))
    return predict_default(replace(data, nodes=nodes), settings)


def predict_without_graph(data: TrainingData, settings: ActivitySettings) -> pd.DataFrame:
    """Also remove every message through shared places and through a user's own places."""
    with patch.multiple(propagation, REPEAT_PROBABILITY=0, SHARED_PLACE_PSEUDO_COUNT=1e12):
        return predict_without_edges(data, settings)


def predict_without_network(data: TrainingData, settings: ActivitySettings) -> pd.DataFrame:
    """Leave the networks as initialised, which is the identity on the prior logits."""
    with patch.object(training, "LEARNING_RATE", 0):
        return predict_default(data, settings)


def predict_paper_preset(data: TrainingData, settings: ActivitySettings) -> pd.DataFrame:
    return predict_default(data, settings.model_copy(update={"model": "paper"}))


def predict_lightgbm(data: TrainingData, settings: ActivitySettings) -> pd.DataFrame:
    """Average a model for each fold, on the visits' features without the mixture or messages."""
    import lightgbm

    _, encoding = Encoder.fit(data, settings.priors, 0, torch.device("cpu"))
    features = encoding.graph.features[:, MESSAGE_WIDTH + CLASS_COUNT : -CLASS_COUNT].numpy()
    labels, logits = data.training_labels[data.visits.index], []
    for split in training.split_folds(labels, data.folds[data.visits.index]):
        training_set, validation_set = (
            lightgbm.Dataset(features[rows], labels[rows]) for rows in split
        )
        callbacks = [lightgbm.early_stopping(20, verbose=False)]
        model = lightgbm.train(
            LIGHTGBM_PARAMETERS, training_set, 500, [validation_set], callbacks=callbacks
        )
        logits.append(model.predict(features, raw_score=True, num_threads=1))
    probabilities = encode_one_hot(data.chains["anchor_class"].to_numpy())
    probabilities[data.visits.index] = softmax(np.mean(logits, axis=0), axis=1)
    return tabulate_predictions(data, probabilities)


def predict_markov_network(data: TrainingData, settings: ActivitySettings) -> pd.DataFrame:
    potentials = markov.fit_potentials(data.chains, data.training_labels, data.cover)
    return tabulate_predictions(data, markov.predict_marginals(data.chains, potentials, data.cover))


def predict_land_use_rule(data: TrainingData, settings: ActivitySettings) -> pd.DataFrame:
    """Predict the anchor's class, or else the class for the dominant land use."""
    chains, anchor_class = data.chains, data.chains["anchor_class"].to_numpy()
    shares = data.cover.compute_shares(chains["lon"], chains["lat"], chains["radius_m"])
    classes = np.where(shares.any(axis=1), VISIT_CLASS_BY_LAND_USE[shares.argmax(axis=1)], OTHER)
    return tabulate_predictions(
        data, encode_one_hot(np.where(anchor_class == MISSING, classes, anchor_class))
    )


UNSUPERVISED_METHODS: list[Method] = [
    predict_default,
    predict_without_network,
    predict_without_edges,
    predict_without_graph,
    predict_land_use_rule,
]
SUPERVISED_METHODS: list[Method] = [predict_default, predict_lightgbm, predict_markov_network]


def print_results(rows: list[dict[str, object]]) -> None:
    """Print the mean over seeds, and the standard deviation of macro-F1, by inputs and method."""
    groups = pd.DataFrame(rows).groupby(["inputs", "method"], sort=False)
    print(groups.mean().assign(macro_f1_std=groups["macro_f1"].std()).round(3).to_string())
