"""The relational Markov network that the paper compares its model with (section 3.4).

Its cliques link a stay's class to its anchor, land use, arrival hour and duration, and to the
previous and next classes. The paper gives no potentials, so they are fitted to the labels by
pseudo-likelihood. Inference is by mean field.
"""

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from urban_assets.activity.chains import (
    CLASS_COUNT,
    MISSING,
    Indices,
    Matrix,
    encode_one_hot,
    select_whole_chains,
)
from urban_assets.activity.priors import DURATION_EDGES_MIN, HOUR_COUNT, get_hours
from urban_assets.geo.land_cover import LandCover
from urban_assets.geo.plane import FloatArray

MAX_FIT_ITERATIONS = 100
MEAN_FIELD_ITERATIONS = 10


def fit_potentials(chains: pd.DataFrame, labels: Indices, cover: LandCover) -> Matrix:
    """Return log-potentials by clique state and class, or no rows if no stay has a label."""
    is_in_sample = select_whole_chains(chains, labels != MISSING)
    if not is_in_sample.any():
        return np.empty((0, CLASS_COUNT), np.float32)
    chains, labels = chains[is_in_sample], labels[is_in_sample]
    known_classes = encode_one_hot(np.where(labels == MISSING, chains["anchor_class"], labels))
    states = np.hstack([_encode_unary(chains, cover), _encode_neighbours(chains, known_classes)])
    states, targets = states[labels != MISSING].astype(float), known_classes[labels != MISSING]

    def compute_loss(potentials: FloatArray) -> tuple[float, FloatArray]:
        log_probabilities = log_softmax(states @ potentials.reshape(-1, CLASS_COUNT), axis=1)
        loss = potentials @ potentials / 2 - (targets * log_probabilities).sum()
        return loss, potentials + (states.T @ (np.exp(log_probabilities) - targets)).ravel()

    initial, options = np.zeros(states.shape[1] * CLASS_COUNT), {"maxiter": MAX_FIT_ITERATIONS}
    result = minimize(compute_loss, initial, jac=True, method="L-BFGS-B", options=options)
    return np.asarray(result.x.reshape(-1, CLASS_COUNT), np.float32)


def predict_marginals(chains: pd.DataFrame, potentials: Matrix, cover: LandCover) -> Matrix:
    """Return the class probabilities of every stay of `chains`."""
    unary_logits = _encode_unary(chains, cover) @ potentials[: -2 * CLASS_COUNT]
    marginals = softmax(unary_logits, axis=1)
    for _ in range(MEAN_FIELD_ITERATIONS):
        pair_logits = _encode_neighbours(chains, marginals) @ potentials[-2 * CLASS_COUNT :]
        marginals = (marginals + softmax(unary_logits + pair_logits, axis=1)) / 2
    return np.asarray(marginals)


def _encode_unary(chains: pd.DataFrame, cover: LandCover) -> Matrix:
    durations = np.digitize(chains["duration_min"], DURATION_EDGES_MIN)
    return np.hstack(
        [
            encode_one_hot(chains["stay_type"].to_numpy(), 3),
            cover.compute_shares(chains["lon"], chains["lat"], chains["radius_m"]),
            encode_one_hot(get_hours(chains["start_min"].to_numpy()), HOUR_COUNT),
            encode_one_hot(durations, len(DURATION_EDGES_MIN) + 1),
        ]
    )


def _encode_neighbours(chains: pd.DataFrame, marginals: Matrix) -> Matrix:
    """Return the `marginals` of each stay's predecessor and successor, or zeros for none."""
    has_previous = ~chains[["starts_chain"]].to_numpy()
    predecessors = np.roll(marginals, 1, axis=0) * has_previous
    return np.hstack([predecessors, np.roll(marginals * has_previous, -1, axis=0)])
