"""Priors from surveys, the shares that constrain totals, and the evidence that work needs."""

from importlib.resources import files
from typing import get_args

import numpy as np
import pandas as pd
import pytest
import yaml
from pydantic import ValidationError

from benchmarks.purposes_priors import read_diary_stays
from tests.activity.factories import (
    COMMUTE_CHAIN,
    DATE,
    make_stays,
    make_tiles,
    make_visit_chains,
    train_and_predict,
)
from urban_assets.activity.api import fit_purpose_priors, infer_purposes
from urban_assets.activity.calibration import fit_survey_factors, fit_vector_scaling
from urban_assets.activity.chains import LEISURE, MEDICAL, OTHER, SHOPPING, SPORTS, Calendar
from urban_assets.activity.priors import COMPONENT_NAMES, normalise_sum
from urban_assets.activity.training_data import merge_venues
from urban_assets.errors import UserError
from urban_assets.mobility.api import find_anchors
from urban_assets.settings.activity import ActivitySettings, SurveyedComponent
from urban_assets.settings.categories import CategorySettings
from urban_assets.tables.places import LAND_COVER

LAND = {LAND_COVER: make_tiles()}
UNMAPPED_EASTING_M = 30_000


def make_diaries(visits, user_count=100):
    """Return `user_count` days for each (activity, start hour, end hour) of `visits`."""
    chains = {
        f"{code}{index}": [
            ("R", 0, start - 0.5, "H"),
            ("B", start, end, code),
            ("R", end + 0.5, 24, "H"),
        ]
        for code, start, end in visits
        for index in range(user_count)
    }
    stays = make_stays(chains).rename(columns={"anchor": "activity"})
    return stays[["user_id", "started_at", "finished_at", "lon", "lat", "activity"]]


def test_built_in_priors_are_the_fit_to_the_training_folds(real_data):
    diaries = read_diary_stays(real_data / "santiago-diaries", ["few", "rest"])
    stored = yaml.safe_load((files("urban_assets.activity") / "survey_priors.yaml").read_bytes())
    for name, fields in fit_purpose_priors(diaries, "UTC").items():
        for field, value in fields.items():
            assert stored[name][field] == pytest.approx(value, abs=0.011)


def test_fit_recovers_hours_and_weighted_shares_and_omits_absent_classes():
    diaries = make_diaries([("S", 11, 12), ("M", 8, 10)])
    weights = np.where(diaries["user_id"].str.startswith("S"), 3, 1)
    priors = fit_purpose_priors(
        diaries.assign(weight=weights).sample(frac=1, random_state=0), "UTC"
    )
    assert priors["morning_medical"]["arrival_hour"][0] == pytest.approx(8, abs=0.3)
    assert priors["morning_shopping"]["shares"][0] == pytest.approx(75, abs=4)
    assert "errand" not in priors and ActivitySettings(priors=priors).priors
    assert set(get_args(SurveyedComponent.__value__)) < set(COMPONENT_NAMES)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda diaries: diaries[:0], "0 usable visits"),
        (lambda diaries: diaries.query("activity != 'H'"), "0 usable visits"),
        (lambda diaries: diaries.drop(columns="activity"), "missing the columns: activity"),
        (lambda diaries: diaries.assign(weight=-1), "`weight` above 0"),
        (
            lambda diaries: diaries.assign(finished_at=diaries["started_at"].min()),
            "`finished_at` >=",
        ),
    ],
)
def test_invalid_diaries_raise_error_naming_the_cause(change, message):
    with pytest.raises(UserError, match=message):
        fit_purpose_priors(change(make_diaries([("S", 11, 12)], 60)), "UTC")


@pytest.mark.parametrize(
    "priors",
    [{"shoping": {}}, {"lunch": {"duration_min": [30, 0]}}, {"lunch": {"sequences": [0] * 10}}],
)
def test_invalid_priors_setting_is_rejected(priors):
    with pytest.raises(ValidationError):
        ActivitySettings(priors=priors)


def test_priors_setting_replaces_built_in_hours(tmp_path):
    chain = [("R", 0, 19, "H"), (UNMAPPED_EASTING_M, 20, 21, None), ("R", 22, 24, "H")]
    stays = pd.concat(
        [make_visit_chains("BH"), make_stays({"a": chain}).eval("stay_id = stay_id + 99")]
    )
    priors = {"afternoon_medical": {"arrival_hour": [20.5, 0.5], "shares": [300, 300]}}
    for settings, expected in [({}, "HOH"), ({"priors": priors}, "HMH")]:
        predictions = train_and_predict(tmp_path, stays, LAND, **settings)
        assert "".join(predictions.query("user_id == 'a'")["activity"]) == expected


def test_long_visit_is_work_only_if_repeated_or_in_place_of_the_workplace(tmp_path):
    chain = [("R", 0, 8, "H"), (UNMAPPED_EASTING_M, 9, 17, None), ("R", 18, 24, "H")]
    stays = make_stays({"once": chain, "repeated": chain, "absent": chain, "b": COMMUTE_CHAIN})
    stays.loc[stays["user_id"].isin(["once", "repeated"]), "work_distance_m"] = np.nan
    stays.loc[4, ["place_visits", "place_days", "place_hours", "place_day_hours"]] = 9, 9, 72, 72
    visits = train_and_predict(tmp_path, stays, {}).query("activity != 'H'")
    expected = {"once": "O", "repeated": "W", "absent": "W", "b": "W"}
    assert visits.set_index("user_id")["activity"].to_dict() == expected


def test_holiday_is_a_day_off():
    epoch_day = np.datetime64(DATE).astype(int)
    calendar = Calendar("UTC", ["Fri"], [DATE])
    assert calendar.is_day_off(epoch_day + np.array([0, 1, 2, 0])).tolist() == [1, 0, 1, 1]


def test_survey_shares_set_the_counts_of_visits():
    rng = np.random.default_rng(0)
    chains = {
        str(index): [
            ("R", 0, 8, "H"),
            (rng.uniform(3000, 9000), start, start + rng.uniform(0.7, 3), None),
            ("R", 21, 24, "H"),
        ]
        for index, start in enumerate(rng.uniform(9, 17, 400))
    }
    stays = make_stays(chains)[["user_id", "started_at", "finished_at", "lon", "lat"]]
    venues = pd.DataFrame({"category": ["mall", "clinic"], "lon": [0.04, 0.06], "lat": 0.0})
    shares = {"home": 900, "shopping": 20, "M": 50, "O": 30}
    result = infer_purposes(stays, find_anchors(stays, "UTC"), "UTC", venues=venues, shares=shares)
    counts = result["activity"].value_counts()[["S", "M", "O"]]
    assert (counts / counts.sum()).tolist() == pytest.approx([0.2, 0.5, 0.3], abs=0.04)
    assert (result["activity"][result["lon"] == 0] == "H").all()


def test_survey_factors_apply_by_day_type_and_count_sports_as_leisure():
    probabilities = normalise_sum(np.random.default_rng(0).random((200, 7), np.float32), axis=1)
    is_day_off = np.arange(200) % 2 == 1
    rows = pd.DataFrame(
        {"purpose": ["S", "T", "HBW"], "share": [0.8, 0.2, 1], "day_type": "weekend"}
    )
    rows["kind"] = ["activity", "activity", "trip_purpose"]
    factors = fit_survey_factors(probabilities, np.ones(200), is_day_off, rows)
    counts = normalise_sum(probabilities[is_day_off] * factors[1], axis=1).sum(axis=0)
    assert counts[SHOPPING] / counts[[LEISURE, SPORTS]].sum() == pytest.approx(4, rel=0.01)
    assert (factors[0] == 1).all() and (factors[1, [MEDICAL, OTHER]] == 1).all()


def test_vector_scaling_recovers_temperature_and_is_identity_without_labels():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 3, (5000, 7))
    labels = (0.5 * logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    assert fit_vector_scaling(logits, labels, np.ones(5000))[0] == pytest.approx(0.5, abs=0.03)
    assert fit_vector_scaling(logits[:0], labels[:0], np.ones(0)).tolist() == [1] + [0] * 7


def test_venue_weight_follows_capacity_or_else_category():
    categories = ["hospital", "Hospitality school", "clinic", "clinic", "clinic", "clinic"]
    venues = pd.DataFrame({"category": categories, "capacity": [None, None, 0, 10, 20, 80]})
    venues = venues.assign(lon=0.0, lat=0.0, activity="M", kind="medical")
    weights = merge_venues(venues, lambda sql: venues[["category"]][:0], CategorySettings())[
        "weight"
    ]
    assert weights.tolist() == [15, 1, 1, 0.5, 1, 4]
