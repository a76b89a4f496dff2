from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from tests.datasets import make_datasets
from tests.publish.table_factories import DAY, make_zones
from urban_assets.errors import UserError
from urban_assets.settings import Settings
from urban_assets.settings.indicators import CalibrationSettings
from urban_assets.tables.places import ZONES
from urban_assets.tables.surveys import SURVEY_SHARES, SURVEY_TRIPS
from urban_assets.tables.travel import LINKED_TRIPS, TRIP_PURPOSES
from urban_assets.travel.calibration import get_trip_factors
from urban_assets.travel.indicator_api import calibrate_trips, compare_with_survey
from urban_assets.travel.survey_comparison import SurveyInputs, build_survey_tables
from urban_resources.notes import collect_notes

KEYS = ["origin", "destination", "trip_purpose"]
TRIPS = pd.DataFrame(
    [
        ("a", "west", "east", "HBW", "W", "am_peak"),
        ("a", "east", "west", "HBW", "H", "pm_peak"),
        ("b", "west", "west", "HBO", "S", "am_peak"),
        ("c", "west", "far", "NHB", "S", "midday"),
    ],
    columns=["user_id", *KEYS, "destination_activity", "time_period"],
).assign(weight=10.0)


def make_random_trips(seed, row_count):
    rng = np.random.default_rng(seed)
    zones = rng.choice(12, (row_count, 2), p=rng.dirichlet(np.full(12, 20)))
    rows = pd.DataFrame(zones, columns=KEYS[:2])
    return rows.assign(
        trip_purpose=rng.choice(TRIP_PURPOSES, row_count), trips=rng.random(row_count)
    )


def build_tables(directory, cells=None, shares=None, zones=None, period=None, **settings):
    """Compare two identical weekdays and a Saturday with one trip."""
    dates = DAY, DAY + timedelta(1), DAY + timedelta(4)
    trips = pd.concat(TRIPS[: 1 if day.weekday() == 5 else None].assign(date=day) for day in dates)
    survey_trips = pd.DataFrame(cells, columns=[*KEYS, "trips"]).assign(period=period)
    survey_shares = pd.DataFrame(shares, columns=["kind", "purpose", "share"])
    frames = {
        LINKED_TRIPS: trips,
        SURVEY_TRIPS: survey_trips.assign(file="od.csv"),
        SURVEY_SHARES: survey_shares.assign(file="shares.csv"),
        ZONES: make_zones() if zones is None else zones,
    }
    inputs = SurveyInputs(**make_datasets(directory, frames, frames))
    return build_survey_tables(inputs, dates, Settings(timezone="UTC", **settings))


def test_scores_match_dense_formulas():
    trips, survey = make_random_trips(0, 200), make_random_trips(1, 100)
    survey["trips"] *= 100
    scores = compare_with_survey(trips, survey).set_index("trip_purpose").loc["all"]
    observed, expected = np.zeros((2, 12, 12))
    np.add.at(observed, (trips["origin"], trips["destination"]), 1)
    np.add.at(expected, (survey["origin"], survey["destination"]), survey["trips"])
    assert scores["trip_ratio"] == pytest.approx(200 / expected.sum())
    observed /= scores["trip_ratio"]
    assert scores["r_squared"] == pytest.approx(
        np.corrcoef(observed.flat, expected.flat)[0, 1] ** 2
    )
    assert scores["common_part"] == pytest.approx(
        np.minimum(observed, expected).sum() / expected.sum()
    )
    has_trips = observed + expected > 0
    geh = np.sqrt(2 * (observed - expected)[has_trips] ** 2 / (observed + expected)[has_trips])
    assert scores["geh_share"] == pytest.approx((geh < 5).mean())


@pytest.mark.parametrize("seed", range(3))
def test_calibration_matches_the_margins_of_each_purpose(seed):
    survey = make_random_trips(seed + 10, 3000).eval("trips = 50 * trips")
    calibrated = calibrate_trips(make_random_trips(seed, 2000), survey)
    for rows in (survey, calibrated):
        rows["is_within_zone"] = rows["origin"] == rows["destination"]
    for key in ("origin", "destination", "is_within_zone"):
        totals = calibrated.groupby(["trip_purpose", key])["weight"].sum()
        expected = survey.groupby(["trip_purpose", key])["trips"].sum()
        np.testing.assert_allclose(totals, expected, rtol=0.01)


def test_calibration_bounds_a_zone_that_the_survey_missed():
    trips, survey = (
        make_random_trips(0, 2000).drop(columns="trip_purpose"),
        make_random_trips(0, 2000),
    )
    survey = survey.query("origin != 0").drop(columns="trip_purpose")
    weights = calibrate_trips(trips, survey, settings=CalibrationSettings(max_factor=2))["weight"]
    assert weights.sum() == pytest.approx(survey["trips"].sum())
    assert 0.3 < weights[trips["origin"] == 0].mean() / weights.mean() < 0.6


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"origin": 99, "destination": 98}, "ids match"),
        ({"trips": -1}, "negative"),
        ({"trip_purpose": "work"}, "trip_purpose 'work'"),
    ],
)
def test_invalid_survey_is_refused(changes, message):
    with pytest.raises(UserError, match=message):
        compare_with_survey(make_random_trips(0, 20), make_random_trips(1, 20).assign(**changes))


def test_comparison_is_limited_to_the_surveys_zones_period_and_day_type(tmp_path):
    cells = [("west", "east", None, 30), ("west", "west", None, 10), ("typo", "west", None, 99)]
    tables = build_tables(tmp_path, cells, period="am")
    (scores,) = tables["survey_scores"].to_dict("records")
    assert (scores["trip_ratio"], scores["common_part"], scores["people"]) == (0.5, 0.75, 1)
    shares = tables["survey_comparison"].query("dimension == 'distance_km'")
    assert shares[["category", "survey_share", "observed_share"]].to_numpy().tolist() == [
        ["1-2", 0.25, 0.5],
        ["2-5", 0.75, 0.5],
    ]
    assert "calibration_factors" not in tables


def test_part_of_a_day_is_not_taken_for_the_whole(tmp_path):
    cells = [("west", "east", None, 30)]
    with collect_notes() as notes:
        assert build_tables(tmp_path, cells, period="07:00-09:00")["survey_scores"].empty
    assert "not in `trips.time_periods`" in notes[0]
    with pytest.raises(UserError, match="covers only am_peak"):
        build_tables(tmp_path, cells, period="am", calibration={"survey": "od.csv"})


def test_census_commutes_get_return_trips(tmp_path):
    with collect_notes() as notes:
        scores = build_tables(tmp_path, [("west", "east", "HBW", 10)])["survey_scores"]
    assert scores[["trip_purpose", "trip_ratio", "common_part"]].to_numpy().tolist() == [
        ["HBW", 1, 1]
    ]
    assert "one direction" in notes[0]


def test_survey_of_parent_zones_calibrates_their_children(tmp_path):
    zones = make_zones().assign(parent_zone_id=["town", "town", None], zone_level=[1, 1, 0])
    zones = pd.concat([zones, zones[:1].assign(zone_id="town", parent_zone_id=None, zone_level=0)])
    cells = [("town", "town", None, 90), ("town", "far", None, 15)]
    tables = build_tables(tmp_path, cells, zones=zones, calibration={"survey": "od.csv"})
    factors = get_trip_factors(TRIPS, tables["calibration_factors"])
    assert factors == pytest.approx([3, 3, 3, 1.5], rel=0.01)


def test_shares_calibrate_purposes_and_keep_the_total(tmp_path):
    shares = [("trip_purpose", name, 1 / 3) for name in TRIP_PURPOSES] + [("activity", "S", 1)]
    tables = build_tables(tmp_path, shares=shares, calibration={"survey": "shares.csv"})
    factors = get_trip_factors(TRIPS, tables["calibration_factors"])
    assert factors == pytest.approx([2 / 3, 2 / 3, 4 / 3, 4 / 3])
    observed_shares = tables["survey_comparison"].set_index("category")["observed_share"]
    assert observed_shares[["S", "H", "HBW"]].tolist() == [0.5, 0.25, 0.5]
    with pytest.raises(UserError, match=r"'od.cvs'.*\(shares.csv\)"):
        build_tables(tmp_path, shares=shares, calibration={"survey": "od.cvs"})
