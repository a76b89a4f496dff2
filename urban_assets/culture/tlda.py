"""Temporal latent Dirichlet allocation (eq. 1 to 3).

A visit's pattern is sampled from its fan's mixture, and emits the category and the time slot.
Eq. 1 instead multiplies two distributions over patterns, which counts a pattern's prior twice and
collapses the model to one pattern. A slot's probability factorises into month, weekday and hour,
since 2,016 free parameters are too sparse. It is tempered by `time_weight`, since the times of a
fan's visits are correlated.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import digamma

from urban_assets.culture.corpus import SLOT_COUNT, SLOT_PERIODS, SLOT_SHAPE, Corpus, Indices
from urban_assets.culture.simd import LANE_COUNT, sample_pattern
from urban_assets.geo.plane import FloatArray
from urban_assets.hashing import mix_bits
from urban_assets.jit import compile_fastmath_kernel
from urban_assets.settings.culture import PatternSettings

type Matrix = NDArray[np.float32]

INITIAL_ALPHA = 0.1
"""The Dirichlet prior of a fan's mixture, before it is estimated."""
ALPHA_SAMPLE_SIZE = 1000
THINNING_INTERVAL = 5
INFERENCE_ITERATIONS = 8

_IS_SAME_SCALE = np.equal.outer(*[np.repeat([0, 1, 2], SLOT_SHAPE)] * 2).astype(float)
_PATTERN_PARAMETERS = ("alpha", "category_probabilities", "period_probabilities")


class PatternCounts(NamedTuple):
    """Visit counts, with one column per pattern."""

    by_fan: Matrix
    by_category: Matrix
    by_slot: Matrix

    @classmethod
    def allocate_zeros(cls, corpus: Corpus, k: int) -> Self:
        row_counts = corpus.fan_count, len(corpus.categories), SLOT_COUNT
        return cls(*(np.zeros((row_count, k), np.float32) for row_count in row_counts))

    @classmethod
    def from_responsibilities(cls, corpus: Corpus, responsibilities: Matrix) -> Self:
        counts = cls.allocate_zeros(corpus, responsibilities.shape[1])
        for row_indices, matrix in zip(corpus.count_indices, counts, strict=True):
            _accumulate_rows(row_indices, responsibilities, matrix)
        return counts


@dataclass(frozen=True)
class TldaModel:
    """The model's parameters. The last axis of each array is the pattern."""

    alpha: FloatArray
    category_probabilities: FloatArray
    period_probabilities: FloatArray
    """Three stacked distributions: over months, weekdays and hours."""
    baseline_period_probabilities: FloatArray
    """The period distributions of all visits, in one column."""
    settings: PatternSettings

    @classmethod
    def from_counts(
        cls,
        counts: PatternCounts,
        alpha: FloatArray,
        settings: PatternSettings,
        rng: np.random.Generator | None = None,
    ) -> Self:
        """Return the posterior mean given `counts`, or a posterior sample if `rng` is given."""
        periods = (SLOT_PERIODS.T @ counts.by_slot).astype(float)
        baseline = periods.sum(axis=1, keepdims=True) + 1
        baseline /= _IS_SAME_SCALE @ baseline
        categories = counts.by_category.astype(float) + settings.beta
        periods += settings.gamma * baseline
        if rng:
            categories, periods = (
                rng.standard_gamma(counts) + 1e-9 for counts in (categories, periods)
            )
        categories /= categories.sum(axis=0)
        return cls(alpha, categories, periods / (_IS_SAME_SCALE @ periods), baseline, settings)

    @classmethod
    def average_samples(cls, samples: Sequence[Self]) -> Self:
        means: dict[str, Any] = {
            name: np.mean([getattr(sample, name) for sample in samples], axis=0)
            for name in _PATTERN_PARAMETERS
        }
        return replace(samples[0], **means)

    @property
    def k(self) -> int:
        """The number of patterns."""
        return len(self.alpha)

    def reorder_patterns(self, order: NDArray[np.intp]) -> Self:
        arrays = {name: getattr(self, name).take(order, axis=-1) for name in _PATTERN_PARAMETERS}
        return replace(self, **arrays)

    def compute_likelihoods(self) -> tuple[Matrix, Matrix]:
        """Return each category's likelihood and each slot's tempered ratio to the baseline."""
        lift = self.period_probabilities / self.baseline_period_probabilities
        log_lift = (self.settings.time_weight * np.log(lift)).astype(np.float32)
        return self.category_probabilities.astype(np.float32), np.exp(SLOT_PERIODS @ log_lift)

    def update_responsibilities(
        self, corpus: Corpus, responsibilities: Matrix, fan_counts: Matrix
    ) -> None:
        """Set each visit's row to its Gibbs conditional, and update `fan_counts`, in place."""
        alpha, likelihoods = self.alpha.astype(np.float32), self.compute_likelihoods()
        _update_responsibilities(
            *corpus.count_indices, alpha, *likelihoods, fan_counts, responsibilities
        )

    def infer_responsibilities(self, corpus: Corpus) -> Matrix:
        """Return each visit's distribution over patterns, with the parameters held fixed."""
        responsibilities = np.zeros((len(corpus), self.k), np.float32)
        fan_counts = np.zeros((corpus.fan_count, self.k), np.float32)
        for _ in range(INFERENCE_ITERATIONS):
            self.update_responsibilities(corpus, responsibilities, fan_counts)
        return responsibilities

    def infer_fan_counts(self, corpus: Corpus) -> Matrix:
        """Return each fan's expected number of visits in each pattern."""
        responsibilities = self.infer_responsibilities(corpus)
        return PatternCounts.from_responsibilities(corpus, responsibilities).by_fan

    def infer_mixtures(self, corpus: Corpus) -> FloatArray:
        """Return each fan's posterior mean distribution over patterns."""
        concentrations = self.infer_fan_counts(corpus) + self.alpha
        return np.asarray(concentrations / concentrations.sum(axis=1, keepdims=True))


def run_gibbs_chain(
    corpus: Corpus, initial_model: TldaModel, sweep_count: int, seed: int
) -> list[TldaModel]:
    """Return every fifth state of the chain's second half.

    Mixtures are integrated out, and category and period parameters are sampled once per sweep.
    The posterior is that of the fully collapsed chain, with no division per visit.
    """
    model, k, settings = initial_model, initial_model.k, initial_model.settings
    alpha = np.full(k, settings.alpha) if settings.alpha else model.alpha
    rng = np.random.default_rng([seed, k])
    # All visits start in the last lane, which has zero probability, so sweep 1 reassigns them.
    assignments = np.full(len(corpus), LANE_COUNT - 1, np.uint8)
    padded_counts = PatternCounts.allocate_zeros(corpus, LANE_COUNT)
    for row_indices, matrix in zip(corpus.count_indices, padded_counts, strict=True):
        matrix[:, -1] = np.bincount(row_indices, minlength=len(matrix))
    counts = PatternCounts(*(matrix[:, :k] for matrix in padded_counts))
    samples = []
    for remaining_sweeps in reversed(range(sweep_count)):
        rng_key = np.uint64(rng.integers(2**63))
        category_likelihoods, slot_likelihoods = map(_pad_to_lanes, model.compute_likelihoods())
        parameters = _pad_to_lanes(alpha), category_likelihoods, slot_likelihoods
        _run_sweep(*corpus.count_indices, assignments, k, rng_key, *parameters, *padded_counts)
        if not settings.alpha and remaining_sweeps % (2 * THINNING_INTERVAL) == 0:
            alpha = estimate_alpha(alpha, counts.by_fan)
        if remaining_sweeps % THINNING_INTERVAL == 0 and 2 * remaining_sweeps < sweep_count:
            samples.append(TldaModel.from_counts(counts, alpha, settings))
        model = TldaModel.from_counts(counts, alpha, settings, rng)
    return samples


def estimate_alpha(alpha: FloatArray, fan_counts: Matrix) -> FloatArray:
    """Run Minka's Dirichlet-multinomial fixed-point iteration on a strided sample of the fans."""
    counts = fan_counts[:: math.ceil(len(fan_counts) / ALPHA_SAMPLE_SIZE)].astype(float)
    totals = counts.sum(axis=1)
    for _ in range(5):
        numerator = (digamma(counts + alpha) - digamma(alpha)).sum(axis=0)
        denominator = (digamma(totals + alpha.sum()) - digamma(alpha.sum())).sum()
        alpha = np.maximum(alpha * numerator / denominator, 1e-3)
    return alpha


def _pad_to_lanes(values: NDArray[np.floating]) -> Matrix:
    padded = np.zeros((*values.shape[:-1], LANE_COUNT), np.float32)
    padded[..., : values.shape[-1]] = values
    return padded


@compile_fastmath_kernel
def _run_sweep(
    fan_indices: Indices,
    category_indices: Indices,
    slot_indices: Indices,
    assignments: NDArray[np.uint8],
    k: int,
    rng_key: np.uint64,
    alpha: Matrix,
    category_likelihoods: Matrix,
    slot_likelihoods: Matrix,
    fan_counts: Matrix,
    category_counts: Matrix,
    slot_counts: Matrix,
) -> None:
    increment = np.float32(1)
    for visit in range(len(assignments)):
        fan, category, slot = fan_indices[visit], category_indices[visit], slot_indices[visit]
        random_bits = np.int32(mix_bits(rng_key + np.uint64(visit)) >> np.uint64(40))
        uniform = np.float32(random_bits) * np.float32(2.0**-24)
        category_row, slot_row = category_likelihoods[category], slot_likelihoods[slot]
        previous = assignments[visit]
        pattern = sample_pattern(fan_counts[fan], alpha, category_row, slot_row, previous, uniform)
        if pattern != previous:
            # Rounding error can select a padding lane.
            assignments[visit] = pattern = min(pattern, np.uint16(k - 1))
            fan_counts[fan, previous] -= increment
            fan_counts[fan, pattern] += increment
            category_counts[category, previous] -= increment
            category_counts[category, pattern] += increment
            slot_counts[slot, previous] -= increment
            slot_counts[slot, pattern] += increment


@compile_fastmath_kernel
def _update_responsibilities(
    fan_indices: Indices,
    category_indices: Indices,
    slot_indices: Indices,
    alpha: Matrix,
    category_likelihoods: Matrix,
    slot_likelihoods: Matrix,
    fan_counts: Matrix,
    responsibilities: Matrix,
) -> None:
    for visit in range(len(fan_indices)):
        fan, category, slot = fan_indices[visit], category_indices[visit], slot_indices[visit]
        total = np.float32(0)
        for z in range(len(alpha)):
            fan_counts[fan, z] = max(fan_counts[fan, z] - responsibilities[visit, z], np.float32(0))
            prior = fan_counts[fan, z] + alpha[z]
            weight = prior * category_likelihoods[category, z] * slot_likelihoods[slot, z]
            responsibilities[visit, z] = weight
            total += weight
        for z in range(len(alpha)):
            responsibilities[visit, z] /= total
            fan_counts[fan, z] += responsibilities[visit, z]


@compile_fastmath_kernel
def _accumulate_rows(row_indices: Indices, responsibilities: Matrix, counts: Matrix) -> None:
    for visit in range(len(row_indices)):
        for z in range(responsibilities.shape[1]):
            counts[row_indices[visit], z] += responsibilities[visit, z]
