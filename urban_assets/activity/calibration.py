"""Calibration of class probabilities to labels and to surveys, and the choice of one class."""

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import log_softmax

from urban_assets.activity.chains import (
    CLASS_COUNT,
    LEISURE,
    OTHER,
    SHOPPING,
    SPORTS,
    Indices,
    Mask,
    Matrix,
    encode_activities,
    encode_one_hot,
)
from urban_assets.activity.priors import normalise_sum
from urban_assets.geo.plane import FloatArray

TEMPERATURE_PRIOR_STD, OFFSET_PRIOR_STD = 0.15, 0.2
MAX_CLASS_WEIGHT = 3.0
COUNT_TOLERANCE = 4
"""A count this near its expectation is accepted, so a few visits keep their likeliest class."""
MAX_SURVEY_FACTOR = 50.0
SCALING_ITERATIONS = 40
ANCHOR_PRIORS = np.array([[985, 8, 2, 1, 0.5, 0.5, 3], [14, 971, 4, 2, 0.5, 0.5, 8]]) / 1000
"""P(class | anchor) at home and at work. A visit next to an anchor is often merged into it."""
ANCHOR_PSEUDO_COUNT = 100
DAYS_OFF_BY_DAY_TYPE = {"all": [False, True], "weekday": [False], "weekend": [True]}


def fit_vector_scaling(logits: Matrix, labels: Indices, weights: FloatArray) -> Matrix:
    """Return an inverse temperature and class offsets, shrunk to 1 and 0 where labels are few.

    The likelihood is conditional on `logits`, so it holds for visits selected by their features.
    """
    identity, targets = np.eye(CLASS_COUNT + 1)[0], encode_one_hot(labels) * weights[:, None]
    precisions = np.array([TEMPERATURE_PRIOR_STD, *[OFFSET_PRIOR_STD] * CLASS_COUNT]) ** -2

    def compute_loss(parameters: FloatArray) -> tuple[float, FloatArray]:
        log_probabilities = log_softmax(logits * parameters[0] + parameters[1:], axis=1)
        residuals, deviations = (
            np.exp(log_probabilities) * weights[:, None] - targets,
            parameters - identity,
        )
        loss = precisions @ deviations**2 / 2 - (targets * log_probabilities).sum()
        gradient = np.append((residuals * logits).sum(), residuals.sum(axis=0))
        return loss, gradient + precisions * deviations

    return np.asarray(minimize(compute_loss, identity, jac=True, method="L-BFGS-B").x, np.float32)


def estimate_anchor_probabilities(anchor_class: Indices, labels: Indices) -> Matrix:
    """Return P(class | anchor), with a row for home and one for work."""
    counts = encode_one_hot(anchor_class, 2).T @ encode_one_hot(labels)
    return normalise_sum(counts + ANCHOR_PSEUDO_COUNT * ANCHOR_PRIORS, axis=1).astype(np.float32)


def fit_survey_factors(
    probabilities: Matrix, visit_weights: Matrix, is_day_off: Mask, survey_shares: pd.DataFrame
) -> Matrix:
    """Return class factors for workdays and for days off, under which totals match the surveys.

    Only the split between the surveyed classes of visit is matched. Anchors determine home and
    work, and surveys also count the short visits that signalling misses. Sports count as leisure
    where a survey has none, and a class that has no probability counts as Other.
    """
    factors = np.ones((2, CLASS_COUNT), np.float32)
    rows = survey_shares[survey_shares["kind"] == "activity"].fillna({"day_type": "all"})
    rows = rows.assign(index=encode_activities(rows["purpose"])).query(f"index >= {SHOPPING}")
    constraints = []
    for day_type, days_off in DAYS_OFF_BY_DAY_TYPE.items():
        shares = rows[rows["day_type"] == day_type].groupby("index")["share"].mean()
        if shares.sum():
            groups = np.where(probabilities.any(axis=0), np.arange(CLASS_COUNT), OTHER)
            if SPORTS not in shares.index and groups[SPORTS] == SPORTS:
                groups[SPORTS] = LEISURE
            shares = shares.groupby(groups[shares.index]).sum()
            membership = groups[:, None] == shares.index.to_numpy()
            weights = visit_weights * np.isin(is_day_off, days_off)
            targets = (
                normalise_sum(shares.to_numpy()) * (weights @ probabilities @ membership).sum()
            )
            constraints.append((np.array(days_off, int), weights, membership, targets))
    for day_rows, weights, membership, targets in constraints * SCALING_ITERATIONS:
        adjusted = normalise_sum(probabilities * factors[is_day_off.astype(int)], axis=1)
        ratios = (targets + 0.01) / (weights @ adjusted @ membership + 0.01)
        factors[day_rows] *= np.exp(membership @ np.log(ratios))
        factors = factors.clip(1 / MAX_SURVEY_FACTOR, MAX_SURVEY_FACTOR)
    return factors


def fit_day_class_weights(probabilities: Matrix, is_day_off: Mask) -> Matrix:
    """Return `fit_class_weights` for workdays and for days off, so that each is unbiased.

    A day type with no visits gets the weights of the other.
    """
    masks = [mask | ~mask.any() for mask in (~is_day_off, is_day_off)]
    return np.array([fit_class_weights(probabilities[mask]) for mask in masks])


def fit_class_weights(probabilities: Matrix) -> Matrix:
    """Fit weights under which each class's predicted count is near its expected count.

    A plain argmax almost never predicts a rare class. The weights are bounded, so that a class
    with no evidence is not assigned at random.
    """
    expected_counts = probabilities.sum(axis=0, dtype=float)
    weights = np.ones(len(expected_counts), np.float32)
    for _ in range(SCALING_ITERATIONS):
        counts = np.bincount(select_classes(probabilities, weights), minlength=len(weights))
        targets = counts.clip(expected_counts - COUNT_TOLERANCE, expected_counts + COUNT_TOLERANCE)
        weights *= np.clip((targets + 5) / (counts + 5), 0.5, 2) ** 0.3
        weights = weights.clip(1 / MAX_CLASS_WEIGHT, MAX_CLASS_WEIGHT)
    return weights


def select_classes(probabilities: Matrix, class_weights: Matrix) -> Indices:
    return np.asarray((probabilities * class_weights).argmax(axis=1))
