"""The sample of chains to label: a random part to score the model, and a part to train it."""

from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd
from scipy import sparse

from urban_assets.activity.chains import PROBABILITY_COLUMNS, VISIT, Indices
from urban_assets.activity.labels import FOLD_COUNT, TEST_FOLD, assign_folds
from urban_assets.geo.land_cover import LandCover

CANDIDATES_PER_CHAIN = 10
"""The number of users to choose among, for each chain of the sample."""
PLACE_CELL_DEGREES = 0.003
AREA_CELL_DEGREES = 0.02
MAX_LENGTH_STRATUM = 6
MAX_COUNTED_VISITS = 6
"""Bounds a chain's value, so that the long chains of drivers and noisy phones do not dominate."""


def collect_candidates(
    batches: Iterable[pd.DataFrame], excluded_user_ids: Collection[str], user_count: int
) -> pd.DataFrame:
    """Return the stays of users who have a visit, reading `batches` until `user_count` is met."""
    candidates, candidate_count = [], 0
    for stays in batches:
        is_eligible = stays["anchor"].isna() & ~stays["user_id"].isin(excluded_user_ids)
        user_ids = stays["user_id"][is_eligible].unique()
        candidates.append(stays[stays["user_id"].isin(user_ids)])
        candidate_count += len(user_ids)
        if candidate_count >= user_count:
            break
    return pd.concat(candidates, ignore_index=True)


def sample_chains(
    chains: pd.DataFrame, cover: LandCover, chain_count: int, seed: int
) -> pd.DataFrame:
    """Return the stays of `chain_count` chains that have a visit, numbered by `chain_index`.

    Every fifth chain is drawn at random from the test fold, which alone is scored. The others are
    the most informative, if `chains` has `PROBABILITY_COLUMNS`, and else stratified. Every prefix
    of the sample has both parts, and a user is sampled at most once.
    """
    chain_ids = chains["starts_chain"].cumsum()
    stays = chains.assign(chain_id=chain_ids, length=chain_ids.groupby(chain_ids).transform("size"))
    visits = stays[stays["stay_type"] == VISIT]
    is_test = assign_folds(visits["user_id"]) == TEST_FOLD
    test_chains = visits[is_test].drop_duplicates("chain_id").sample(frac=1, random_state=seed)
    test_ids = test_chains.drop_duplicates("user_id")["chain_id"].to_numpy()
    visits = visits[~is_test].sample(frac=1, random_state=seed)
    if PROBABILITY_COLUMNS[0] in visits:
        training_ids = _order_by_information(visits, chain_count)
    else:
        training_ids = _order_by_strata(visits, cover)
    ranks = np.r_[np.arange(len(training_ids)) / (FOLD_COUNT - 1), np.arange(len(test_ids)) + 0.9]
    sampled_ids = np.r_[training_ids, test_ids][np.argsort(ranks)[:chain_count]]
    chain_index = pd.Index(sampled_ids).get_indexer(chain_ids)
    sample = chains.assign(chain_index=chain_index)[chain_index >= 0]
    return sample.sort_values(["chain_index", "started_at"])


def _order_by_information(visits: pd.DataFrame, chain_count: int) -> Indices:
    """Greedily select the chains whose visits are uncertain, and at places that many users visit.

    A label informs the other visits to its place, so each further label there is worth less.
    """
    impurity = 1 - (visits[PROBABILITY_COLUMNS] ** 2).sum(axis=1)
    cells = visits.groupby([visits[axis] // PLACE_CELL_DEGREES for axis in ("lon", "lat")]).ngroup()
    cell_values = np.sqrt(visits["user_id"].groupby(cells).nunique().to_numpy())
    rows, chain_ids = pd.factorize(visits["chain_id"])
    users = pd.factorize(visits.drop_duplicates("chain_id")["user_id"])[0]
    visit_values = impurity * np.minimum(MAX_COUNTED_VISITS / np.bincount(rows)[rows], 1)
    values = sparse.csr_array((visit_values, (rows, cells)), (len(chain_ids), len(cell_values)))
    label_counts, is_available = np.zeros(len(cell_values)), np.ones(len(chain_ids), bool)
    selected: list[int] = []
    while len(selected) < chain_count and is_available.any():
        gains = values @ (cell_values / (1 + label_counts))
        selected.append(row := int(np.where(is_available, gains, -1).argmax()))
        label_counts[values.indices[values.indptr[row] : values.indptr[row + 1]]] += 1
        is_available &= users != users[row]
    return np.asarray(chain_ids[selected], np.int64)


def _order_by_strata(visits: pd.DataFrame, cover: LandCover) -> Indices:
    """Take chain lengths in turn, and areas and land uses within each (the paper's section 2.3)."""
    visits = visits.drop_duplicates("chain_id")
    length = visits["length"].clip(2, MAX_LENGTH_STRATUM)
    land_use = cover.compute_shares(visits["lon"], visits["lat"], visits["radius_m"]).argmax(axis=1)
    area = [visits[axis] // AREA_CELL_DEGREES for axis in ("lon", "lat")]
    ranks = [visits.groupby([length, *stratum]).cumcount() for stratum in ([land_use], area)]
    visits = visits.assign(length=length, rank=np.minimum(*ranks))
    visits = visits.sort_values("rank", kind="stable").drop_duplicates("user_id")
    order = np.argsort(visits.groupby("length").cumcount(), kind="stable")
    return np.asarray(visits["chain_id"].iloc[order], np.int64)
