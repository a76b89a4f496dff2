"""Temporal coherence (TCV, eq. 4 to 8), and the CV coherence that it extends."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from urban_assets.culture.corpus import SLOT_COUNT, SLOT_PERIODS, Corpus
from urban_assets.culture.tlda import TldaModel
from urban_assets.geo.plane import FloatArray
from urban_assets.settings.culture import PatternSettings

type TokenIndices = NDArray[np.intp]

TOP_CATEGORY_PROBABILITY = 0.1
"""The paper's threshold for a pattern's top categories."""
TCV_SLOT_COUNT = 10
CV_CATEGORY_COUNT = 5
EPSILON = 1e-12


class CoherenceScorer:
    """Co-occurrence of tokens (categories, then slots) in a sliding window over a fan's visits."""

    def __init__(self, corpus: Corpus, settings: PatternSettings) -> None:
        self._tau, window_size = settings.tau, settings.window_size
        remaining = corpus.fan_visit_counts[corpus.fan_indices] - corpus.visit_ranks
        starts = np.flatnonzero((remaining >= window_size) | (corpus.visit_ranks == 0))
        visits = starts[:, None] + np.minimum(np.arange(window_size), remaining[starts, None] - 1)
        self._slot_offset = len(corpus.categories)
        tokens = np.hstack(
            [corpus.category_indices[visits], self._slot_offset + corpus.slot_indices[visits]]
        )
        window_indices = np.arange(len(starts)).repeat(tokens.shape[1])
        shape = len(starts), self._slot_offset + SLOT_COUNT
        self._occurrences = sparse.csc_array(
            (np.ones(tokens.size), (window_indices, tokens.ravel())), shape
        ).sign()

    def compute_tcv(self, model: TldaModel) -> float:
        """Return the coherence of each pattern's top categories with its top slots."""
        slot_scores = SLOT_PERIODS @ np.log(model.period_probabilities)
        token_pairs = (
            (
                np.flatnonzero(categories >= min(TOP_CATEGORY_PROBABILITY, categories.max())),
                self._slot_offset + find_top_indices(slots, TCV_SLOT_COUNT),
            )
            for categories, slots in zip(model.category_probabilities.T, slot_scores.T, strict=True)
        )
        return self._compute_mean_cosine(token_pairs, self._tau)

    def compute_cv(self, model: TldaModel) -> float:
        """Return the coherence among each pattern's top categories (Röder et al., 2015)."""
        tokens = [
            find_top_indices(probabilities, CV_CATEGORY_COUNT)
            for probabilities in model.category_probabilities.T
        ]
        return self._compute_mean_cosine(zip(tokens, tokens, strict=True))

    def compute_npmi(self, tokens: TokenIndices, context_tokens: TokenIndices) -> FloatArray:
        """Evaluate eq. 5 with τ = 1. A token in all windows or in none has an NPMI of 0."""
        first, second = self._occurrences[:, tokens], self._occurrences[:, context_tokens]
        window_count = first.shape[0]
        joint = (first.T @ second).toarray() / window_count + EPSILON
        expected = np.outer(first.sum(axis=0), second.sum(axis=0)) / window_count**2
        is_defined = (expected > 0) & (joint < 1)
        joint, npmi = joint[is_defined], np.zeros(expected.shape)
        npmi[is_defined] = np.log(joint / expected[is_defined]) / -np.log(joint)
        return npmi

    def _compute_mean_cosine(
        self, pairs: Iterable[tuple[TokenIndices, TokenIndices]], tau: float = 1
    ) -> float:
        """The power `tau` keeps the sign, so that tokens that avoid each other stay incoherent."""
        cosines = []
        for tokens, context_tokens in pairs:
            npmi = self.compute_npmi(tokens, context_tokens)
            vectors = np.sign(npmi) * np.abs(npmi) ** tau
            vector_sum = vectors.sum(axis=0)
            norms = np.linalg.norm(vectors, axis=1) * np.linalg.norm(vector_sum)
            cosines.append(vectors @ vector_sum / np.where(norms > 0, norms, 1))
        return float(np.concatenate(cosines).mean())


def find_top_indices(values: NDArray[np.floating | np.signedinteger], count: int) -> TokenIndices:
    """Return the indices of the `count` largest `values`, in descending order and stably."""
    return np.argsort(-values, kind="stable")[:count]
