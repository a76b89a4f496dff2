"""A naive Bayes mixture over visits, which needs no labels.

It starts from `priors` and is fitted to the city by EM. Location and time are separate features, so
each refines the other's tables: stays at hospitals determine the city's hours of medical visits,
which then identify such visits on mixed land use.

That holds only as far as the map explains where people go. On a partial map, clinics and shops also
stand for the unmapped places around them, and EM would inflate their classes. So `map_coverage`
sets the weight of the city's unlabelled visits against the priors, and that of location.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import softmax

from urban_assets.activity.chains import MISSING, Indices, Mask, Matrix, encode_one_hot
from urban_assets.activity.priors import (
    COMPONENT_CLASSES,
    TIME_TABLES,
    Components,
    assign_bins,
    build_initial_tables,
    normalise_sum,
)
from urban_assets.activity.spatial_context import LAYERS, MAP_LAYERS
from urban_assets.geo.plane import FloatArray

EM_ITERATIONS = 12
COVERAGE_ITERATIONS, COVERAGE_PSEUDO_COUNT = 30, 20
SHARE_PSEUDO_COUNT, TABLE_PSEUDO_COUNT, LAYER_PSEUDO_COUNT = 60.0, 70.0, 10.0
"""The weights of the priors, in visits: of each context, of each component, and of its layers."""
MAX_TOTAL_UNLABELLED_WEIGHT = 1000
"""The bound on the total weight of the unlabelled visits, where a labelled visit weighs 1."""
MAX_UNLABELLED_WEIGHT = 0.3
"""The bound on each one's weight, so that a few similar visits cannot reinforce their errors."""
MAX_COVERAGE = 0.95
ADAPTATION_POWER = 2
"""Unlabelled visits adapt the tables with a weight of `map_coverage` to this power."""
MAP_ODDS_SCALE = 2
"""The factor on the map layers' weights in `components.yaml`, where `map_coverage` is a half."""
LIKELIHOOD_EXPONENT = 0.75
"""Features are correlated, so the likelihood is tempered."""
LOCATION_EXPONENTS = (0.55, 1.15)
"""The same for location, where `map_coverage` is 0 and where it is 1."""
IS_MAP_LAYER = np.isin([*LAYERS, "uniform"], MAP_LAYERS)
ANYWHERE_LAYERS = [LAYERS.index("visits"), len(LAYERS)]
"""`anywhere` in `components.yaml` is a mixture of other users' visits and a uniform density."""


@dataclass(frozen=True)
class Mixture:
    tables: dict[str, FloatArray]
    """As from `build_initial_tables`."""
    lift_scales: Matrix
    """The reciprocal of each layer's background density, or zero if the layer is empty."""
    layer_weights: FloatArray
    """By component, with a row for each of `LAYERS` and a last for the uniform density."""
    map_coverage: float
    """The fraction of visits whose locations the land use and venues explain."""

    @classmethod
    def fit(
        cls,
        visits: pd.DataFrame,
        densities: Matrix,
        background: Matrix,
        components: Components,
        checkin_counts: FloatArray,
        labels: Indices,
    ) -> Self:
        """Fit the mixture. `labels` were selected by class, so they inform all but the shares."""
        scales = np.divide(1, background, out=np.zeros_like(background), where=background > 1e-9)
        lifts, bins = _compute_lifts(densities, scales), assign_bins(visits)
        initial_tables = build_initial_tables(components, checkin_counts)
        initial_weights, coverage = _initialise_layer_weights(components, lifts, scales > 0)
        mixture = cls(initial_tables, scales, initial_weights, coverage)
        indicators = {
            name: encode_one_hot(bins[name], len(table)) for name, table in initial_tables.items()
        }
        is_labelled = (labels != MISSING)[:, None]
        log_mask = np.where(
            ~is_labelled | (labels[:, None] == COMPONENT_CLASSES), np.float32(0), -np.inf
        )
        weight = 1 / (1 / MAX_UNLABELLED_WEIGHT + len(visits) / MAX_TOTAL_UNLABELLED_WEIGHT)
        for _ in range(EM_ITERATIONS):
            location_lifts = lifts @ mixture.layer_weights.astype(np.float32)
            log_joint = sum(mixture._look_up_tables(bins).values()) + np.log(location_lifts)
            posterior = softmax(log_joint + log_mask, axis=1)
            labelled, unlabelled = posterior * is_labelled, posterior * ~is_labelled * weight
            tables = {}
            for name, table in initial_tables.items():
                counts = indicators[name].T @ unlabelled
                adapted_counts = counts * coverage**ADAPTATION_POWER
                if name == "shares":
                    tables[name] = normalise_sum(adapted_counts + SHARE_PSEUDO_COUNT * table, 1)
                else:
                    pseudo_counts = TABLE_PSEUDO_COUNT * _match_marginal(table, counts)
                    labelled_counts = indicators[name].T @ labelled
                    tables[name] = normalise_sum(adapted_counts + labelled_counts + pseudo_counts)
            layer_counts = mixture.layer_weights * (
                lifts.T @ ((labelled + unlabelled) / location_lifts)
            )
            layer_weights = normalise_sum(layer_counts + LAYER_PSEUDO_COUNT * initial_weights)
            mixture = replace(mixture, tables=tables, layer_weights=layer_weights)
        return mixture

    def predict_components(self, visits: pd.DataFrame, densities: Matrix) -> tuple[Matrix, Matrix]:
        """Return each component's probability without the visit's timing, and then with it."""
        terms = self._look_up_tables(assign_bins(visits))
        location_lifts = _compute_lifts(densities, self.lift_scales) @ self.layer_weights
        location_exponent = np.interp(self.map_coverage, (0, 1), LOCATION_EXPONENTS)
        location_logits = (location_exponent * np.log(location_lifts)).astype(np.float32)
        logits = terms.pop("shares") + location_logits
        time_logits = LIKELIHOOD_EXPONENT * sum(terms.pop(name) for name in TIME_TABLES)
        logits += LIKELIHOOD_EXPONENT * sum(terms.values())
        return softmax(logits, axis=1), softmax(logits + time_logits, axis=1)

    def has_any_layer(self, layers: list[str]) -> bool:
        """Whether any of `layers` has a place near the city's visits."""
        return bool(self.lift_scales[np.isin(LAYERS, layers)].any())

    def _look_up_tables(self, bins: dict[str, Indices]) -> dict[str, Matrix]:
        """Return log-probabilities by visit and component. `MISSING` selects a row of zeros."""
        return {
            name: np.pad(np.log(table, dtype=np.float32), ((0, 1), (0, 0))).take(bins[name], axis=0)
            for name, table in self.tables.items()
        }


def _compute_lifts(densities: Matrix, scales: Matrix) -> Matrix:
    return np.pad(densities * scales, ((0, 0), (0, 1)), constant_values=1)


def _initialise_layer_weights(
    components: Components, lifts: Matrix, is_available: Mask
) -> tuple[FloatArray, float]:
    """Return the components' layer weights, and the map's coverage.

    The coverage is the map's weight in one mixture of all layers, fitted to all visits. A higher
    coverage moves each component's weight towards its map layers.
    """
    city_weights: NDArray[np.floating] = np.ones(lifts.shape[1], np.float32)
    # A few visits to the same places explain each other, so a small sample defers to the map.
    map_bias = 1 + COVERAGE_PSEUDO_COUNT / len(lifts)
    for _ in range(COVERAGE_ITERATIONS):
        counts = city_weights * (lifts.T @ (1 / (lifts @ city_weights)))
        city_weights = normalise_sum(
            counts * np.where(IS_MAP_LAYER, map_bias, 1) + 0.01 * ~IS_MAP_LAYER
        )
    coverage = min(float(city_weights[IS_MAP_LAYER].sum()), MAX_COVERAGE)
    specified = pd.DataFrame([component["layer_weights"] for component in components.values()])
    weights = specified.reindex(columns=[*LAYERS, "uniform"]).fillna(0).to_numpy(float, copy=True).T
    anywhere_shares = normalise_sum(city_weights[ANYWHERE_LAYERS] + np.array([0, 0.05]))
    weights[ANYWHERE_LAYERS] = np.outer(anywhere_shares, specified["anywhere"])
    weights[IS_MAP_LAYER] *= MAP_ODDS_SCALE * np.sqrt(coverage / (1 - coverage))
    return normalise_sum(weights * np.append(is_available, True)[:, None]), coverage


def _match_marginal(table: FloatArray, counts: Matrix) -> FloatArray:
    """Rescale the rows of `table` to the marginal of all visits in `counts`.

    Otherwise the first component to fit a city-wide pattern, such as late meals, absorbs the rest.
    """
    observed, expected = counts.sum(axis=1), table @ counts.sum(axis=0)
    return normalise_sum(table * ((observed + 0.5) / (expected + 0.5))[:, None])
