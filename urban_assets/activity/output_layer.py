"""The step from the networks' probabilities for visits to the purposes of all stays."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from urban_assets.activity.calibration import (
    estimate_anchor_probabilities,
    fit_day_class_weights,
    fit_survey_factors,
    select_classes,
)
from urban_assets.activity.chains import CLASS_COUNT, HOME, OTHER, VISIT, Indices, Mask, Matrix
from urban_assets.activity.priors import normalise_sum
from urban_assets.activity.training_data import TrainingData


@dataclass(frozen=True)
class OutputLayer:
    is_supported: Mask
    """Whether the training data has evidence of each class. The other classes merge into Other."""
    anchor_probabilities: Matrix = field(default_factory=lambda: np.eye(2, CLASS_COUNT, dtype="f4"))
    """P(class | anchor), with a row for home and one for work."""
    survey_factors: Matrix = field(default_factory=lambda: np.ones((2, CLASS_COUNT), "f4"))
    """Each class's factor for visits, with a row for workdays and one for days off."""
    class_weights: Matrix = field(default_factory=lambda: np.ones((2, CLASS_COUNT), "f4"))
    """The factors, in the same rows, under which the likeliest class gives unbiased counts."""

    @classmethod
    def fit(
        cls,
        data: TrainingData,
        is_supported: Mask,
        probabilities: Matrix,
        wait_probabilities: Matrix,
    ) -> Self:
        """Fit the layer. Both arrays of probabilities have a row for each of `data.visits`."""
        anchor_class, visits = (
            data.chains["anchor_class"].to_numpy(),
            data.visits.assign(stay_type=VISIT),
        )
        layer = cls(is_supported, estimate_anchor_probabilities(anchor_class, data.unbiased_labels))
        is_day_off = visits["is_day_off"].to_numpy()
        survey_factors = fit_survey_factors(
            layer.adjust_probabilities(visits, probabilities),
            1 - wait_probabilities,
            is_day_off,
            data.survey_shares,
        )
        layer = replace(layer, survey_factors=survey_factors)
        class_weights = fit_day_class_weights(
            layer.adjust_probabilities(visits, probabilities), is_day_off
        )
        return replace(layer, class_weights=class_weights)

    def select_classes(self, stays: pd.DataFrame, probabilities: Matrix) -> Indices:
        """Return each anchor's class, and each visit's likeliest class under `class_weights`."""
        weights = self.class_weights[stays["is_day_off"].to_numpy(int)]
        visit_classes = select_classes(probabilities, weights)
        return np.where(stays["stay_type"] == VISIT, visit_classes, stays["anchor_class"])

    def adjust_probabilities(self, stays: pd.DataFrame, visit_probabilities: Matrix) -> Matrix:
        """Return a row for each of `stays`. `visit_probabilities` has one for each visit."""
        is_visit = stays["stay_type"].to_numpy() == VISIT
        probabilities = self.anchor_probabilities[stays["anchor_class"].to_numpy()]
        probabilities[is_visit] = visit_probabilities
        probabilities[:, OTHER] += probabilities[:, ~self.is_supported].sum(axis=1)
        probabilities[:, ~self.is_supported] = 0
        probabilities[is_visit] *= self.survey_factors[stays["is_day_off"].to_numpy(int)[is_visit]]
        # A non-resident with no lodging, such as a commuter, is never at home in the city.
        has_no_home = (~stays["resident"] & stays["home_distance_m"].isna()).to_numpy()
        probabilities[has_no_home, HOME] = 0
        probabilities[has_no_home, OTHER] += 1e-6  # Home can have all of the probability.
        return normalise_sum(probabilities, axis=1).astype(np.float32, copy=False)
