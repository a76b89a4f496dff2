"""Fitting TLDA to a corpus: initialisation, model selection, sampling and scoring."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from urban_assets.culture.coherence import CoherenceScorer
from urban_assets.culture.corpus import HOUR_PERIODS, WEEKDAY_PERIODS, Corpus
from urban_assets.culture.initialisation import MapFunction, initialise_models
from urban_assets.culture.selection import compute_held_out_scores, meets_min_share, select_k
from urban_assets.culture.tlda import Matrix, TldaModel, run_gibbs_chain
from urban_assets.geo.plane import FloatArray
from urban_assets.settings.culture import PatternSettings

MAX_TRAINING_FANS = 20_000
MAX_SCORING_FANS = 3000
MIN_CHECKPOINT_FANS = 30
NEAR_TIE_RATIO = 0.9
DAY_START_HOUR = 4


@dataclass(frozen=True)
class PatternFit:
    """A fitted model, with patterns in the order of `find_stable_order`."""

    corpus: Corpus
    """The corpus after capping each fan's visits."""
    uncapped_visit_counts: NDArray[np.int64]
    mixtures: FloatArray
    """Each fan's distribution over patterns, from their uncapped visits."""
    model: TldaModel
    responsibilities: Matrix
    """The distribution over patterns of each visit in `corpus`."""
    scores: pd.DataFrame


def fit_patterns(
    corpus: Corpus,
    settings: PatternSettings,
    seed: int = 0,
    parallel_map: MapFunction = map,
    min_visits: int = 1,
) -> PatternFit:
    """Select k and fit TLDA. `corpus` must have at least `settings.min_k` fans.

    The chains run on all dates. Their initial models, and with them k and the order of patterns,
    come from `corpus.select_checkpoint(min_visits)`, so that another date rarely changes them.
    If `min_k < max_k` and every k in that range leaves a pattern too small, k is below `min_k`.
    """
    checkpoint = corpus.select_checkpoint(min_visits)
    if checkpoint.fan_count < MIN_CHECKPOINT_FANS:
        checkpoint = corpus
    checkpoint = checkpoint.cap_visits_per_fan().sample_fans(MAX_SCORING_FANS)
    ks = _list_scored_ks(settings, checkpoint.fan_count)
    initial_models = initialise_models(checkpoint, ks[-1], settings, parallel_map)
    # Scoring the initial models, not the chains, makes k independent of the seed.
    scores = {k: compute_held_out_scores(checkpoint, initial_models[k]) for k in ks}
    is_k_fixed = settings.min_k == settings.max_k
    best_k = settings.min_k if is_k_fixed else select_k(checkpoint, initial_models, scores)
    if best_k is None and settings.criterion == "prediction":
        smaller_ks = range(1, settings.min_k)
        best_k = max(k for k in smaller_ks if meets_min_share(checkpoint, initial_models[k]))
        ks.insert(0, best_k)
        scores[best_k] = compute_held_out_scores(checkpoint, initial_models[best_k])

    capped_corpus = corpus.cap_visits_per_fan()
    training_corpus = capped_corpus.sample_fans(MAX_TRAINING_FANS)
    lda_settings = settings.model_copy(update={"time_weight": 0})
    initial_lda_models = initialise_models(checkpoint, ks[-1], lda_settings)
    chain_models = [models[k] for models in (initial_models, initial_lda_models) for k in ks]
    means = run_chains(training_corpus, chain_models, settings.sweeps, seed, parallel_map)
    tlda_models, lda_models = means[: len(ks)], means[len(ks) :]
    scorer = CoherenceScorer(training_corpus.sample_fans(MAX_SCORING_FANS), settings)
    tcv_values = list(map(scorer.compute_tcv, tlda_models))
    if best_k is None or (settings.criterion == "tcv" and not is_k_fixed):
        best_k = ks[np.argmax(tcv_values)]
    score_table = pd.DataFrame(
        {
            "k": ks,
            "tcv": tcv_values,
            "cv": map(scorer.compute_cv, tlda_models),
            "lda_cv": map(scorer.compute_cv, lda_models),
            "score": [scores[k].sum() for k in ks],
            "chosen": np.equal(ks, best_k),
        }
    )
    model = tlda_models[ks.index(best_k)].reorder_patterns(
        find_stable_order(initial_models[best_k])
    )
    mixtures = model.infer_mixtures(corpus)
    responsibilities = model.infer_responsibilities(capped_corpus)
    return PatternFit(
        capped_corpus, corpus.fan_visit_counts, mixtures, model, responsibilities, score_table
    )


def run_chains(
    corpus: Corpus,
    initial_models: Sequence[TldaModel],
    sweep_count: int,
    seed: int,
    parallel_map: MapFunction = map,
) -> list[TldaModel]:
    """Return the posterior mean of one Gibbs chain per initial model."""
    run_chain = partial(run_gibbs_chain, corpus, sweep_count=sweep_count, seed=seed)
    return list(map(TldaModel.average_samples, parallel_map(run_chain, initial_models)))


def find_stable_order(model: TldaModel) -> NDArray[np.intp]:
    """Order the patterns by the name of their leading category, and then by their times.

    An order by share would swap patterns of similar size whenever visits are added. The leading
    category is the first by name among those nearly tied for the highest probability.
    """
    probabilities, periods = model.category_probabilities, model.period_probabilities
    leading_indices = (probabilities >= NEAR_TIE_RATIO * probabilities.max(axis=0)).argmax(axis=0)
    mean_hours = (np.arange(24) - DAY_START_HOUR) % 24 @ periods[HOUR_PERIODS]
    weekend_shares = periods[WEEKDAY_PERIODS][5:].sum(axis=0)
    return np.lexsort((mean_hours + 12 * weekend_shares, leading_indices))


def _list_scored_ks(settings: PatternSettings, fan_count: int) -> list[int]:
    """Return the range of k in `settings`. If it is one value, add the default range."""
    k_range = PatternSettings() if settings.min_k == settings.max_k else settings
    return sorted({settings.min_k, *range(k_range.min_k, min(k_range.max_k, fan_count) + 1)})
