"""Deterministic initial models for the Gibbs chains.

A randomly initialised chain converges to one of many poor local optima, so the patterns and their
number depend on the seed. Instead, fans are over-clustered and the clusters are merged pairwise.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.special import xlogy

from urban_assets.culture.corpus import SLOT_PERIODS, Corpus, Indices
from urban_assets.culture.tlda import INITIAL_ALPHA, Matrix, PatternCounts, TldaModel
from urban_assets.settings.culture import PatternSettings

type MapFunction = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]

FAN_SAMPLE_SIZE = 1000
K_BANDS = {16: range(1, 10), 22: range(10, 16)}
"""The values of k that are taken from merge paths with each initial cluster count."""
ITERATIONS_PER_MERGE = 10
MERGE_PATH_COUNT = 4


def initialise_models(
    corpus: Corpus, max_k: int, settings: PatternSettings, parallel_map: MapFunction = map
) -> dict[int, TldaModel]:
    """Return, for each k up to `max_k`, the best model on any merge path.

    Each path uses a different time weight in [0, `settings.time_weight`]. The model for a given k
    does not depend on `max_k`.
    """
    path_weights = np.unique(np.linspace(0, settings.time_weight, MERGE_PATH_COUNT)).tolist()
    sample, models = corpus.sample_fans(FAN_SAMPLE_SIZE), dict[int, TldaModel]()
    for initial_k, ks in K_BANDS.items():
        if ks[0] <= max_k:
            score_path = partial(_score_merge_path, sample, initial_k, ks, settings)
            paths = list(parallel_map(score_path, path_weights))
            models |= {k: max((path[k] for path in paths), key=itemgetter(0))[1] for k in ks}
    return models


def _score_merge_path(
    corpus: Corpus, initial_k: int, ks: range, settings: PatternSettings, path_time_weight: float
) -> dict[int, tuple[float, TldaModel]]:
    """Return the leave-one-visit-out log-likelihood and the model for each k."""
    scored_models = {}
    path_settings = settings.model_copy(update={"time_weight": path_time_weight})
    for model, responsibilities, fan_counts in _iterate_merges(corpus, initial_k, path_settings):
        if model.k in ks:
            model = replace(model, settings=settings)
            category_likelihoods, slot_likelihoods = model.compute_likelihoods()
            likelihoods = np.einsum(
                "ik,ik,ik->i",
                fan_counts[corpus.fan_indices] - responsibilities + INITIAL_ALPHA,
                category_likelihoods[corpus.category_indices],
                slot_likelihoods[corpus.slot_indices],
            )
            scored_models[model.k] = float(np.log(likelihoods).sum(dtype=float)), model
    return scored_models


def _iterate_merges(
    corpus: Corpus, initial_k: int, settings: PatternSettings
) -> Iterator[tuple[TldaModel, Matrix, Matrix]]:
    """Yield the model, responsibilities and fan counts for each k, in descending order."""
    cluster_labels = _cluster_fans(corpus, initial_k, settings.time_weight)
    responsibilities = np.eye(initial_k, dtype=np.float32)[cluster_labels[corpus.fan_indices]]
    for k in range(initial_k, 0, -1):
        for _ in range(ITERATIONS_PER_MERGE):
            counts = PatternCounts.from_responsibilities(corpus, responsibilities)
            model = TldaModel.from_counts(counts, np.full(k, INITIAL_ALPHA), settings)
            model.update_responsibilities(corpus, responsibilities, counts.by_fan)
        yield model, responsibilities, counts.by_fan
        if k > 1:
            counts = PatternCounts.from_responsibilities(corpus, responsibilities)
            target, source = _find_closest_pair(counts, settings.time_weight)
            responsibilities[:, target] += responsibilities[:, source]
            responsibilities = np.ascontiguousarray(np.delete(responsibilities, source, axis=1))


def _cluster_fans(corpus: Corpus, k: int, time_weight: float) -> NDArray[np.intp]:
    """Apply Ward's method to the Hellinger distances of category, hour and weekday profiles."""
    if corpus.fan_count <= k:
        return np.arange(corpus.fan_count)
    hours = _count_by_fan(corpus, corpus.slot_indices % 24, 24)
    smoothed_hours = (np.roll(hours, 1, axis=1) + 2 * hours + np.roll(hours, -1, axis=1)) / 4
    weekdays = _count_by_fan(corpus, corpus.slot_indices // 24 % 7, 7)
    categories = _count_by_fan(corpus, corpus.category_indices, len(corpus.categories))
    profiles = np.hstack([categories, time_weight * smoothed_hours, time_weight * weekdays])
    profiles = np.sqrt(profiles / corpus.fan_visit_counts[:, None])
    return np.asarray(fcluster(linkage(profiles, "ward"), k, "maxclust") - 1)


def _count_by_fan(corpus: Corpus, column_indices: Indices, column_count: int) -> NDArray[np.int64]:
    flat_indices = corpus.fan_indices.astype(np.int64) * column_count + column_indices
    counts = np.bincount(flat_indices, minlength=corpus.fan_count * column_count)
    return counts.reshape(-1, column_count)


def _find_closest_pair(counts: PatternCounts, time_weight: float) -> tuple[int, int]:
    """Return the two patterns whose merge reduces the complete-data log-likelihood least."""
    by_period, totals = SLOT_PERIODS.T @ counts.by_slot, counts.by_fan.sum(axis=0)
    stacked = np.vstack([counts.by_fan, counts.by_category, by_period, totals]).astype(float)
    block_sizes = [len(counts.by_fan) + len(counts.by_category), len(by_period), 1]
    row_weights = np.repeat([1, time_weight, -1 - 3 * time_weight], block_sizes)
    scores = row_weights @ xlogy(stacked, stacked)
    first, second = np.triu_indices(len(scores), 1)
    merged = stacked[:, first] + stacked[:, second]
    best_index = np.argmax(row_weights @ xlogy(merged, merged) - scores[first] - scores[second])
    return first[best_index], second[best_index]
