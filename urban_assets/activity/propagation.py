"""Belief propagation between visits, through the places that they share.

The graph has three types of node: visits, each user's own places, and shared places, which are the
cells of a grid. A visit sends the evidence of its timing: its probabilities relative to those that
its location and chain alone predict. Thus the map, which neighbours have in common, counts once.
"""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import softmax

from urban_assets.activity.chains import MISSING, Indices, Matrix, encode_one_hot
from urban_assets.activity.density import PeerGrid
from urban_assets.activity.spatial_context import identify_places

ITERATIONS = 2
SHARED_PLACE_RADII = 0.2
"""The bandwidth of a shared place, in median radii of the potential active area."""
SHARED_PLACE_PSEUDO_COUNT = 0.7
REPEAT_PROBABILITY = 0.7
"""The probability that another visit to a user's place is tied to the same class."""
MIN_PROBABILITY = 0.02
"""The floor on an expected probability, which bounds the ratio that one visit can send."""


def propagate_beliefs(
    visits: pd.DataFrame, expected: Matrix, observed: Matrix, labels: Indices
) -> tuple[Matrix, PeerGrid]:
    """Return each visit's class probabilities given all visits, and the shared places.

    Args:
        visits: The visits of every date.
        expected: The mixture's probabilities without the visit's timing.
        observed: The same with it.
        labels: Each visit's class, or `MISSING`.
    """
    is_labelled = (labels != MISSING)[:, None]
    observed = np.where(is_labelled, encode_one_hot(labels), observed)
    places = identify_places(visits)
    membership = sparse.csr_array(
        (np.ones(len(places), np.float32), (places, np.arange(len(places))))
    )
    other_visit_counts = np.bincount(places)[places, None].astype(np.float32) - 1
    ratios = (observed + MIN_PROBABILITY) / (expected + MIN_PROBABILITY)
    messages = np.log(1 - REPEAT_PROBABILITY + REPEAT_PROBABILITY * ratios)
    # One user's visits follow a routine, so their messages are averaged and not summed.
    own_messages = ((membership @ messages)[places] - messages) / other_visit_counts.clip(1)
    logits = np.log(observed + 1e-6) + own_messages
    weights = 1 / np.sqrt(other_visit_counts + 1)
    sigma_m = SHARED_PLACE_RADII * float(visits["radius_m"].median())
    first_visits = visits.iloc[np.unique(places, return_index=True)[1]]
    beliefs = softmax(logits, axis=1)
    for _ in range(ITERATIONS):
        sums = membership @ (weights * np.hstack([beliefs, expected]))
        shared_places = PeerGrid.from_stays(first_visits, sums, sigma_m)
        beliefs = softmax(logits + compute_place_messages(shared_places, visits), axis=1)
    return beliefs, shared_places


def compute_place_messages(shared_places: PeerGrid, visits: pd.DataFrame) -> Matrix:
    """Return the log ratio of each class's count to its expectation, among other users nearby."""
    counts, expected_counts = np.hsplit(
        shared_places.sum_other_users(visits) + np.float32(SHARED_PLACE_PSEUDO_COUNT), 2
    )
    return np.asarray(np.log(counts / expected_counts))
