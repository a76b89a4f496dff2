"""Label resolution, folds, and the sample of chains to label."""

import numpy as np
import pandas as pd
import pytest

from tests.activity.factories import (
    CALENDAR,
    COMMUTE_CHAIN,
    make_cover,
    make_labels,
    make_stays,
    make_time,
    make_visit_chains,
)
from urban_assets.activity.chains import PROBABILITY_COLUMNS, build_chains, decode_activities
from urban_assets.activity.labels import (
    TEST_FOLD,
    assign_folds,
    match_labels,
    resolve_labels,
    select_votes,
)
from urban_assets.activity.metrics import find_conflicts
from urban_assets.activity.sampling import collect_candidates, sample_chains
from urban_assets.ingest.labels import assign_labellers


def test_latest_revision_replaces_labellers_vote_without_conflict():
    stays = make_stays({"7": [(0, hour, hour + 1, None) for hour in (1, 3, 5)]})
    earlier, later = "2024-02-01T10:00:00.000Z", "2024-02-02T10:00:00.000Z"
    rows = [
        (1.5, "S", "typed.csv", "Ana", None),
        (1.6, "T", "Ana.jsonl", "Ana", earlier),
        (3.5, "G", "renamed.jsonl", "ANA", later),
        (3.5, "S", "Ana.jsonl", "Ana", earlier),
        (5.5, "O", "labels.csv", None, None),
        (5.5, "O", "labels (1).csv", None, None),
    ]
    labels = pd.DataFrame(rows, columns=["hour", "activity", "file", "labeller", "saved_at"])
    labels = assign_labellers(labels.assign(user_id="7", time=labels["hour"].map(make_time)))
    assert decode_activities(resolve_labels(labels, stays)).to_pylist() == ["T", "G", "O"]
    conflicts, agreement = find_conflicts(select_votes(match_labels(labels, stays)))
    assert conflicts.empty and agreement == {"stays_labelled_twice": 1, "agreement": 1}


def test_labels_match_by_user_and_time_and_resolve_by_plurality():
    chain = [(0, hour, hour + 1, None) for hour in (1, 3, 5, 7)]
    stays = make_stays({"7": chain, "007": chain[:1]})
    votes = [(1, "S", "a"), (3.5, "S", "a"), (3.6, "T", "b"), (4, "T", "c"), (6.5, "M", "a")]
    tie = [(7.1, "G", "a"), (7.2, "G", "a"), (7.3, "M", "b")]  # A labeller has one vote.
    labels = make_labels(*(("7", make_time(hour), *fields) for hour, *fields in votes + tie))
    codes = decode_activities(resolve_labels(labels, stays)).to_pylist()
    assert codes == ["S", "T", None, None, None]


def test_folds_are_uniform():
    folds = assign_folds([str(index) for index in range(5000)])
    assert np.bincount(folds) / 5000 == pytest.approx([0.2] * 5, abs=0.02)


def test_collect_candidates_stops_at_first_sufficient_batch():
    batches = [make_visit_chains(code) for code in "BTSH"]
    batches[0] = pd.concat([batches[0], make_stays({"commuter": COMMUTE_CHAIN})])
    user_ids = set(collect_candidates(batches, ["B0"], 8)["user_id"])
    assert user_ids == {f"{code}{index}" for code in "BTS" for index in range(4)} - {"B0"}


def test_sample_without_predictions_balances_chain_lengths_and_includes_rare_land_use():
    def make_chain(code, length):
        return [
            ("R", 0, 8, "H"),
            *((code, hour, hour + 0.5, None) for hour in range(9, 8 + length)),
        ]

    chains = {
        f"{length}-{index}": make_chain("B", length)
        for length in range(2, 9)
        for index in range(200 if length == 3 else 9)
    }
    chains |= {"patient": make_chain("H", 3), "commuter": COMMUTE_CHAIN}
    sample = sample_chains(build_chains(make_stays(chains), CALENDAR), make_cover(), 25, seed=0)
    sample = sample[assign_folds(sample["user_id"]) != TEST_FOLD]
    lengths = sample.groupby("chain_index").size().clip(upper=6)
    assert lengths.value_counts().to_dict() == dict.fromkeys(range(2, 7), 4)
    assert "patient" in set(sample["user_id"]) and "commuter" not in set(sample["user_id"])


def sample_by_information(chain_count):
    """Sample users of whom only those at land use B or T are uncertain. B has more of them."""
    stays = pd.concat(
        [make_visit_chains("SHU", 60), make_visit_chains("B", 30), make_visit_chains("T", 20)]
    )
    is_uncertain = stays["user_id"].str[0].isin(["B", "T"]).to_numpy()[:, None]
    stays[PROBABILITY_COLUMNS] = np.where(is_uncertain, 1 / 7, np.eye(7)[6])
    sample = sample_chains(build_chains(stays, CALENDAR), make_cover(), chain_count, seed=0)
    return sample.drop_duplicates("chain_index")["user_id"]


def test_sample_starts_with_uncertain_visits_and_spreads_over_places():
    user_ids = sample_by_information(20)
    codes = user_ids[assign_folds(user_ids) != TEST_FOLD].str[0].tolist()
    assert codes[:2] == ["B", "T"] and set(codes) == {"B", "T"}


def test_every_fifth_chain_is_a_random_user_of_the_test_fold():
    user_ids = sample_by_information(100)
    is_test = assign_folds(user_ids) == TEST_FOLD
    assert np.flatnonzero(is_test).tolist() == list(range(4, 100, 5))
    assert user_ids[is_test].str[0].isin(["B", "T"]).mean() < 0.5 and user_ids.is_unique
