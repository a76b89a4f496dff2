from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from tests.activity.factories import (
    DATE,
    make_cover,
    make_labels,
    make_stays,
    make_time,
    make_visit_chains,
)
from tests.datasets import make_datasets
from tests.publish.table_factories import (
    fill_missing_columns,
    make_commute_schedule,
    make_signalling_tables,
)
from tests.releases.helpers import CITY, publish_frames, read_report
from urban_assets.activity import metrics, summary
from urban_assets.activity.chains import ACTIVITY_CODES, PROBABILITY_COLUMNS
from urban_assets.activity.evaluation import EVALUATION_TABLES, evaluate_model
from urban_assets.activity.labels import TEST_FOLD, assign_folds
from urban_assets.activity.training_data import TrainingData
from urban_assets.tables.activity import (
    MODEL_QUALITY,
    MODEL_SHARD_ACCURACY,
    MODEL_TRAINING_CURVE,
    UAIM_MODEL,
    UAIM_PREDICTIONS,
)
from urban_assets.tables.inputs import LABELS
from urban_assets.tables.mobility import ANCHOR_LABELS
from urban_assets.tables.table import NUMBER
from urban_resources.notes import collect_notes

USER_IDS = np.array([f"user{index}" for index in range(120)])
TEST_USERS = USER_IDS[assign_folds(USER_IDS) == TEST_FOLD].tolist()
TRAINING_USER = str(USER_IDS[assign_folds(USER_IDS) != TEST_FOLD][0])
INPUT_TABLES = UAIM_PREDICTIONS, ANCHOR_LABELS, UAIM_MODEL, LABELS
MODEL = {
    "weights": b"",
    "summary": "S.",
    "told_apart": "HWO",
    "first_date": DATE,
    "last_date": DATE,
    "training_curve": "[[20, 0.5, 12], [40, 0.625, 12]]",
}


@pytest.fixture
def no_minimum_sample(monkeypatch):
    monkeypatch.setattr(metrics, "has_minimum_sample", len)


def make_scored_chain(user_id, label_codes, predicted_codes, day=DATE):
    """Return predictions and labels for one stay an hour, each predicted with probability 0.75."""
    hours = range(len(label_codes))
    stays = make_stays({user_id: [(0, hour, hour + 0.9, None) for hour in hours]}, day)
    stays = stays.assign(activity=list(label_codes), predicted=list(predicted_codes))
    is_predicted = stays[["predicted"]].to_numpy() == np.array(ACTIVITY_CODES)
    stays[PROBABILITY_COLUMNS] = np.where(is_predicted, 0.75, 0.25 / 6)
    rows = [(user_id, make_time(hour + 0.5, day), label_codes[hour], "a.csv") for hour in hours]
    return stays.assign(confidence=1.0, labelled=True, shard=0, markov_predicted="H"), make_labels(
        *rows
    )


def evaluate_chains(directory, *chains, extra_labels=None, home_stay_ids=(), dates=None):
    stays, labels = zip(*chains, strict=True)
    stays = pd.concat(stays, ignore_index=True)
    frames = {
        UAIM_PREDICTIONS: stays.assign(stay_id=stays.index),
        LABELS: pd.concat([*labels, extra_labels]),
        UAIM_MODEL: pd.DataFrame([MODEL]),
        ANCHOR_LABELS: pd.DataFrame({"stay_id": home_stay_ids, "activity": "H", "user_id": "a"}),
    }
    datasets = make_datasets(directory, INPUT_TABLES, frames, day=DATE)
    return evaluate_model(**datasets, timezone="UTC", dates=dates)


def test_scores_use_only_test_fold(tmp_path, no_minimum_sample):
    tables = evaluate_chains(
        tmp_path,
        make_scored_chain(TEST_USERS[0], "HWSS", "HWSO"),
        make_scored_chain(TEST_USERS[1], "HSOM", "HSOS"),
        make_scored_chain(TRAINING_USER, "TT", "GG"),
    )
    scores = tables["model_quality"].iloc[0]
    assert scores[["measured", "stays", "people", "labelled_stays"]].tolist() == [True, 8, 2, 10]
    assert scores["accuracy"] == 6 / 8
    assert scores["accuracy_without_home_work"] == 3 / 5
    assert scores["macro_f1"] == pytest.approx((1 + 1 + 2 / 3 + 2 / 3 + 0) / 5)
    assert scores["calibration_error"] == pytest.approx(0)
    recall = tables["model_recall"].set_index("activity")["recall"].to_dict()
    assert recall == pytest.approx({"H": 1, "W": 1, "S": 2 / 3, "O": 1, "M": 0})
    confusion = tables["model_confusion"].set_index(["activity", "predicted"])["stays"]
    counts = {"".join(codes): stay_count for codes, stay_count in confusion.items()}
    assert counts == {"HH": 2, "WW": 1, "SS": 2, "SO": 1, "OO": 1, "MS": 1}


def test_dates_restrict_scores_and_label_counts(tmp_path, no_minimum_sample):
    later_date = DATE + timedelta(20)
    chains = [
        make_scored_chain(TEST_USERS[0], "HSH", "HSH"),
        make_scored_chain(TEST_USERS[0], "SS", "TT", later_date),
    ]
    columns = ["stays", "accuracy", "labelled_stays", "unmatched_labels"]
    for dates, expected in [(None, [5, 0.6, 5, 0]), ([later_date], [2, 0, 2, 0])]:
        scores = evaluate_chains(tmp_path, *chains, dates=dates)["model_quality"].iloc[0]
        assert scores[columns].tolist() == expected


def test_markov_network_shards_and_training_curve_are_reported(tmp_path, no_minimum_sample):
    stays, labels = make_scored_chain(TEST_USERS[1], "HSOM", "HSTT")
    tables = evaluate_chains(
        tmp_path,
        make_scored_chain(TEST_USERS[0], "HWSH", "HWSH"),
        (stays.assign(shard=1), labels),
        make_scored_chain(TRAINING_USER, "HH", "GG"),
    )
    scores = tables["model_quality"].iloc[0]
    assert scores[["markov_accuracy", "markov_accuracy_without_home_work"]].tolist() == [3 / 8, 0]
    shards = tables["model_shard_accuracy"][["shard_date", "shard", "stays", "accuracy"]]
    assert shards.to_numpy().tolist() == [[DATE, 0, 4, 1], [DATE, 1, 4, 0.5]]
    assert tables["model_training_curve"].to_numpy().tolist() == [[20, 0.5, 12], [40, 0.625, 12]]


def test_missing_model_gives_empty_tables(tmp_path):
    tables = evaluate_model(**make_datasets(tmp_path, INPUT_TABLES, {}), timezone="UTC")
    row_counts = {name: len(rows) for name, rows in tables.items()}
    assert row_counts == {table.name: 0 for table in EVALUATION_TABLES}


@pytest.mark.parametrize(
    ("user_count", "codes", "is_measured"),
    [(10, "HSO", True), (9, "HSOH", False), (14, "HS", False)],
)
def test_accuracy_requires_minimum_stays_and_users(tmp_path, user_count, codes, is_measured):
    chains = [make_scored_chain(user_id, codes, codes) for user_id in TEST_USERS[:user_count]]
    tables = evaluate_chains(tmp_path, *chains)
    scores = tables["model_quality"].iloc[0]
    assert scores[["measured", "people", "one_sided"]].tolist() == [is_measured, user_count, False]
    assert len(tables["model_recall"]) == (3 if is_measured else 0)
    expected = pytest.approx([0.722, 1, 1] if is_measured else [np.nan] * 3, 1e-3, nan_ok=True)
    assert scores[["accuracy_low", "accuracy", "accuracy_high"]].tolist() == expected


@pytest.mark.parametrize(("stays_per_user", "lower_bound"), [(1, 0.404), (10, 0.237)])
def test_accuracy_interval_widens_when_errors_cluster_by_user(stays_per_user, lower_bound):
    stays = pd.DataFrame({"activity": "S", "predicted": list("S" * 50 + "T" * 50)})
    interval = metrics.compute_accuracy_interval(
        stays.assign(user_id=stays.index // stays_per_user)
    )
    assert list(interval.values()) == pytest.approx([lower_bound, 1 - lower_bound], abs=1e-3)


@pytest.mark.parametrize(("codes", "unlabelled_rows"), [("MMM", []), ("HWH", []), ("HSMH", [0, 3])])
def test_one_sided_labels_add_warning(tmp_path, codes, unlabelled_rows):
    stays, labels = make_scored_chain(TRAINING_USER, codes, codes)
    stays.loc[unlabelled_rows, "labelled"] = False
    with collect_notes() as notes:
        tables = evaluate_chains(tmp_path, (stays, labels.drop(unlabelled_rows)))
    assert tables["model_quality"]["one_sided"].item()
    assert "one-sided" in notes[1]


def test_labels_contradicting_anchor_add_timezone_warning(tmp_path):
    chain = make_scored_chain(TRAINING_USER, "HMS", "HHS")
    with collect_notes() as notes:
        tables = evaluate_chains(tmp_path, chain, home_stay_ids=[0, 1])
    assert tables["model_quality"]["labels_against_anchors"].item() == 1
    assert notes[1].startswith("1 labels give another") and "`labels.timezone`" in notes[1]


def test_agreement_conflicts_and_unmatched_labels_are_counted(tmp_path):
    votes = {0.2: "H", 1.2: "T", 9: "S"}
    rows = [(TRAINING_USER, make_time(hour), code, "b.csv") for hour, code in votes.items()]
    chain = make_scored_chain(TRAINING_USER, "HSW", "HSW")
    with collect_notes() as notes:
        tables = evaluate_chains(tmp_path, chain, extra_labels=make_labels(*rows))
    scores = tables["model_quality"].iloc[0]
    assert scores[["stays_labelled_twice", "agreement", "unmatched_labels"]].tolist() == [2, 0.5, 1]
    conflicts = tables["label_conflicts"][["stay_id", "activity", "file"]]
    assert conflicts.to_numpy().tolist() == [[1, "S", "a.csv"], [1, "T", "b.csv"]]
    assert not scores["measured"] and np.isnan(scores["accuracy"])
    assert scores["summary"] == "S. Their accuracy was not measured in this city."
    assert len(notes) == 3 and not any(TRAINING_USER in note for note in notes)


def test_summary_depends_on_preset():
    venues = pd.DataFrame({"activity": ["S"]})
    data = TrainingData(
        make_visit_chains("B"), None, np.zeros(1), np.zeros(1), make_cover("RM"), venues
    )
    assert "venues" in summary.describe_inputs(data, "default")
    assert "venues" not in summary.describe_inputs(data, "paper")
    for preset, cause in [("default", "Nothing in the land use"), ("paper", "The paper's model")]:
        (sentence,) = summary.explain_unsupported_classes("HWO", data, preset)
        assert sentence.startswith(f"Only home, work and other can be told apart. {cause}")


@pytest.mark.parametrize(("user_count", "is_shown"), [(40, True), (3, False)])
def test_report_shows_table_3_and_figure_5_only_for_enough_people(home, user_count, is_shown):
    scores = {name: 0.5 for name, column in MODEL_QUALITY.columns.items() if column.type == NUMBER}
    scores |= {"markov_accuracy": 0.37, "told_apart": "HWO", "people": 40}
    accuracies = pd.DataFrame({"accuracy": [0.5, 0.6], "people": user_count})
    frames = {
        MODEL_QUALITY: pd.DataFrame([scores]),
        MODEL_SHARD_ACCURACY: accuracies.assign(shard_date=DATE, shard=[0, 1], stays=99),
        MODEL_TRAINING_CURVE: accuracies.assign(step=[20, 40]),
    }
    frames = {table: fill_missing_columns(table, rows) for table, rows in frames.items()}
    schedules = {f"user{index}": make_commute_schedule() for index in range(20)}
    publish_frames(home, make_signalling_tables(schedules) | frames)
    report = read_report(home.get_published_directory(CITY))
    assert "Markov network" in report and "37%" in report
    assert ("Accuracy by shard" in report) == ("Accuracy during training" in report) == is_shown
