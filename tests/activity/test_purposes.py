"""Training and prediction, on a city where land use determines each visit's class."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from tests.activity.factories import (
    COMMUTE_CHAIN,
    DATE,
    EASTINGS_M,
    apply_model,
    get_visit_activities,
    load_training_data,
    make_labels,
    make_stays,
    make_tiles,
    make_time,
    make_visit_chains,
    make_visit_labels,
    to_degrees,
    train_and_predict,
    train_model,
)
from urban_assets.activity.calibration import (
    fit_class_weights,
    fit_day_class_weights,
    select_classes,
)
from urban_assets.activity.chains import MEDICAL, MISSING, PROBABILITY_COLUMNS
from urban_assets.activity.encoder import Encoder
from urban_assets.activity.labels import TEST_FOLD, assign_folds
from urban_assets.activity.model import PurposeModel
from urban_assets.errors import UserError
from urban_assets.tables.activity import UAIM_PREDICTIONS
from urban_assets.tables.inputs import LABELS, RAW_CHECKINS
from urban_assets.tables.places import LAND_COVER, VENUES
from urban_resources.notes import collect_notes

LAND = {LAND_COVER: make_tiles()}


def test_land_use_alone_identifies_every_class(tmp_path):
    predictions = train_and_predict(tmp_path, make_visit_chains("BTSHU"), LAND)
    assert get_visit_activities(predictions) == {"B": "S", "T": "T", "S": "G", "H": "M", "U": "O"}
    assert (predictions["activity"] == "H").sum() == 40
    probabilities = predictions[PROBABILITY_COLUMNS]
    assert probabilities.sum(axis=1).to_numpy() == pytest.approx(1, abs=1e-5)
    assert predictions["confidence"].equals(probabilities.max(axis=1))


def test_venues_and_checkins_substitute_for_land_use(tmp_path):
    clinic_lon, gym_lon = to_degrees([EASTINGS_M["H"], EASTINGS_M["S"]])
    clinic = {"venue_id": "v", "category": "clinic", "lon": clinic_lon, "lat": 0.0, "activity": "M"}
    checkin = clinic | {"user_id": "x", "time": make_time(7), "category": "Gym", "lon": gym_lon}
    frames = {
        VENUES: pd.DataFrame([clinic | {"cultural": False, "land_use": None, "kind": None}]),
        RAW_CHECKINS: pd.DataFrame([checkin]),
    }
    with collect_notes() as notes:
        predictions = train_and_predict(tmp_path, make_visit_chains("SHB"), frames)
    assert get_visit_activities(predictions) == {"S": "G", "H": "M", "B": "O"}
    assert notes == [
        "These purposes count as other: shopping and catering, leisure. "
        "Nothing in the land use, venues or labels shows the rest."
    ]


def test_model_without_map_layers_supports_only_home_work_and_other(tmp_path):
    stays = make_stays({"a": [*COMMUTE_CHAIN, ("B", 18, 19, None)]})
    with collect_notes() as notes:
        predictions = train_and_predict(tmp_path, stays, {})
    assert predictions["activity"].tolist() == ["H", "W", "O"]
    assert not predictions[["p_s", "p_t", "p_g", "p_m"]].any(axis=None)
    assert "only home, work and other can be told apart" in notes[0]


def test_workplace_without_anchor_is_classified_as_work(tmp_path):
    stays = make_stays({"a": [*COMMUTE_CHAIN, ("R", 18, 24, "H")]})
    stays = stays.assign(anchor=stays["anchor"].replace("W", None), work_distance_m=np.nan)
    assert train_and_predict(tmp_path, stays, LAND)["activity"].tolist() == ["H", "W", "H"]


def test_labels_correct_the_prior_for_unlabelled_stays(tmp_path):
    frames = LAND | {LABELS: make_visit_labels({"T": "G", "B": "S"}, range(20))}
    predictions = train_and_predict(tmp_path, make_visit_chains("TB", 40), frames)
    assert get_visit_activities(predictions[~predictions["labelled"]]) == {"T": "G", "B": "S"}


def test_single_class_labels_locate_the_class_without_raising_its_frequency(tmp_path):
    frames = LAND | {LABELS: make_visit_labels({"T": "G"}, range(30))}
    predictions = train_and_predict(tmp_path, make_visit_chains("TBU", 40), frames)
    assert get_visit_activities(predictions, "predicted") == {"T": "G", "B": "S", "U": "O"}
    assert predictions["p_g"][~predictions["user_id"].str.startswith("T")].max() < 0.005


def test_label_informs_other_users_at_its_place_but_not_its_own_features(tmp_path):
    user_ids = np.array([f"B{index}" for index in range(60)])
    rows = [
        (user_id, make_time(hour), activity, "a.csv")
        for user_id in user_ids[assign_folds(user_ids) == 0]
        for hour, activity in {1: "H", 16: "M", 20: "H"}.items()
    ]
    frames = LAND | {LABELS: make_labels(*rows)}
    data = load_training_data(tmp_path, make_visit_chains("B", 60), frames)
    data.chains["group_hash"] = data.folds  # One peer group holds every label.
    _, encoding = Encoder.fit(data, {}, 0, torch.device("cpu"))
    medical_logits = encoding.graph.prior_logits[:, MEDICAL].numpy()
    labels = data.labels[data.visits.index]
    assert medical_logits[labels == MEDICAL].max() < medical_logits[labels == MISSING].min() - 1


def test_identical_visits_without_map_layers_do_not_drift_to_work(tmp_path):
    chain = [("R", 0, 8.5, "H"), ("H", 8.9, 11, None), ("R", 11.5, 24, "H")]
    stays = make_stays({f"user{index}": chain for index in range(10)})
    assert set(train_and_predict(tmp_path, stays, {})["activity"]) == {"H", "O"}


def test_test_fold_label_overrides_prediction_without_affecting_training(tmp_path):
    stays = make_visit_chains("B", 12)
    user_id = stays["user_id"][assign_folds(stays["user_id"]) == TEST_FOLD].iloc[0]
    frames = LAND | {LABELS: make_labels((user_id, make_time(16), "M", "a.csv"))}
    model = train_model(tmp_path, stays, frames)
    assert model.equals(train_model(tmp_path, stays, LAND))
    labelled_stays = apply_model(tmp_path, stays, frames, model).query("labelled")
    columns = ["user_id", "activity", "confidence", "predicted"]
    assert labelled_stays[columns].to_numpy().tolist() == [[user_id, "M", 1, "S"]]


def test_model_is_independent_of_row_order_thread_count_and_global_seed(tmp_path):
    stays, frames = make_visit_chains("BT"), LAND | {LABELS: make_visit_labels({"B": "S"}, [0])}
    model = train_model(tmp_path, stays, frames)
    torch.manual_seed(1)
    torch.set_num_threads(4)
    assert train_model(tmp_path, stays.sample(frac=1), frames).equals(model)
    arrays = np.load(io.BytesIO(model["weights"].item()), allow_pickle=False)
    assert {array.dtype.kind for array in arrays.values()} <= set("fib")
    assert model[["first_date", "last_date"]].to_numpy().tolist() == [[DATE, DATE]]


def test_archive_round_trips_and_first_release_archive_raises_error_naming_run(tmp_path):
    """The asset's version was raised, so a run retrains such a model before it predicts."""
    archive = train_model(tmp_path, make_visit_chains("B"), LAND)["weights"].item()
    rewritten = PurposeModel.from_bytes(archive, "cpu").to_bytes()
    np.testing.assert_equal(*(dict(np.load(io.BytesIO(data))) for data in (rewritten, archive)))
    with pytest.raises(UserError, match="`urban run` retrains it"):
        PurposeModel.from_bytes(Path(__file__).with_name("released_model.npz").read_bytes(), "cpu")


def test_paper_preset_requires_labels_and_fits_them(tmp_path):
    commuters = {f"w{index}": [*COMMUTE_CHAIN, ("R", 18, 24, "H")] for index in range(500)}
    commuter_stays = make_stays(commuters).eval("stay_id = stay_id + 1000")
    stays = pd.concat([make_visit_chains("TB", 20), commuter_stays])
    with pytest.raises(UserError, match="urban label"):
        train_model(tmp_path, stays, LAND, model="paper")
    frames = LAND | {LABELS: make_visit_labels({"T": "T", "B": "S"}, range(15))}
    paper = {"epochs": 60, "iterations": 1, "hidden_size": 12}
    model = train_model(tmp_path, stays, frames, model="paper", paper=paper)
    assert [step for step, *_ in json.loads(model["training_curve"].item())] == list(range(1, 121))
    predictions = apply_model(tmp_path, stays, frames, model)
    assert get_visit_activities(predictions, "predicted") == {"T": "T", "B": "S"}
    assert predictions["predicted"].value_counts()[["H", "W"]].tolist() == [1080, 500]


def test_labels_give_markov_answers_on_their_days_and_a_training_curve(tmp_path):
    stays = make_visit_chains("TBU", 20)
    frames = LAND | {LABELS: make_visit_labels({"T": "G", "B": "S", "U": "O"}, range(15))}
    model = train_model(tmp_path, stays, frames)
    step, accuracy, user_count = json.loads(model["training_curve"].item())[-1]
    assert (step, accuracy) == (40, 1) and 30 < user_count < 45
    predictions = apply_model(tmp_path, stays, frames, model)
    is_labelled_day = predictions.groupby("user_id")["labelled"].transform("any")
    answers = get_visit_activities(predictions[is_labelled_day], "markov_predicted")
    assert answers == {"T": "G", "B": "S", "U": "O"}
    assert predictions["markov_predicted"][~is_labelled_day].isna().all()


def test_labels_that_contradict_anchors_do_not_change_other_users_anchors(tmp_path):
    """Labels in the wrong time zone give most stays at home another class."""
    rows = [
        (f"B{index}", make_time(hour), "S", "a.csv") for index in range(90) for hour in (1, 16, 20)
    ]
    predictions = train_and_predict(
        tmp_path, make_visit_chains("B", 100), LAND | {LABELS: make_labels(*rows)}
    )
    homes = predictions[(predictions["lon"] == 0) & ~predictions["labelled"]]
    assert set(homes["activity"]) == {"H"} and homes["confidence"].max() < 0.5


def test_shard_without_visits_is_predicted_from_anchors(tmp_path):
    model = train_model(tmp_path, make_stays({"a": COMMUTE_CHAIN}), LAND)
    predictions = apply_model(tmp_path, make_stays({"b": COMMUTE_CHAIN}), LAND, model)
    assert predictions["activity"].tolist() == ["H", "W"]


def test_no_stays_give_empty_predictions(tmp_path):
    predictions = train_and_predict(tmp_path, make_visit_chains("B")[:0], {})
    assert predictions.empty and predictions.columns.tolist() == list(UAIM_PREDICTIONS.columns)


def test_prediction_without_model_raises_error_naming_retrain(tmp_path):
    with pytest.raises(UserError, match="urban retrain"):
        apply_model(tmp_path, make_visit_chains("B"), {}, None)


def test_class_weights_match_predicted_count_to_expected_count():
    rare_probability = np.linspace(0, 0.45, 1000, dtype=np.float32)
    probabilities = np.column_stack([1 - rare_probability, rare_probability])
    classes = select_classes(probabilities, fit_class_weights(probabilities))
    assert classes.sum() == pytest.approx(225, abs=10)  # A plain argmax would give 0.
    assert classes[-200:].all()


def test_class_weights_are_unbiased_on_each_day_type():
    rare_probability = np.r_[np.linspace(0, 0.3, 1000), np.linspace(0.2, 0.8, 400)].astype("f4")
    probabilities, is_day_off = (
        np.c_[1 - rare_probability, rare_probability],
        np.arange(1400) >= 1000,
    )
    weights = fit_day_class_weights(probabilities, is_day_off)
    classes = select_classes(probabilities, weights[is_day_off.astype(int)])
    assert np.bincount(is_day_off, classes) == pytest.approx([150, 200], abs=10)
