from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest

from tests.datasets import make_dataset, make_datasets
from tests.publish.table_factories import DAY, EAST, WEST, make_signalling_tables, make_zones
from tests.travel.zone_totals import MONDAY, make_people, make_totals
from urban_assets.settings import Settings
from urban_assets.tables import TABLES
from urban_assets.tables.indicators import (
    CENSUS_WEIGHTS,
    DAILY_ZONE_TOTALS,
    POPULATION_PRESENT,
    POSITION_ERRORS,
)
from urban_assets.tables.mobility import STAY_PLACES, USER_ANCHORS
from urban_assets.tables.places import ZONES
from urban_assets.tables.travel import LINKED_TRIPS
from urban_assets.travel.census import compute_census_weights
from urban_assets.travel.indicators import compute_zone_indicators
from urban_assets.travel.position_errors import estimate_position_errors
from urban_assets.travel.zone_totals import TotalsInputs, compute_zone_totals

SETTINGS = Settings(timezone="UTC")
NEAR_WEST = WEST[0] + 0.001, WEST[1]
COMMUTES = {  # The workplace, and the trip's minutes and metres.
    "local": (NEAR_WEST, 10, 500),
    "remote_1": (EAST, 40, 3500),
    "remote_2": (EAST, 70, 5000),
    "visitor": (EAST, 120, 9000),
}


def compute_totals(directory, zone_rows, memory_gb=4):
    schedules = {
        user_id: [("H", WEST, 0, 7), ("W", workplace, 9, 24)]
        for user_id, (workplace, _, _) in COMMUTES.items()
    }
    frames = make_signalling_tables(schedules, ["visitor"]) | {ZONES: zone_rows}
    workplaces, minutes, distances_m = zip(*COMMUTES.values(), strict=True)
    frames[USER_ANCHORS][["work_lon", "work_lat"]] = [*workplaces[:-1], (np.nan, np.nan)]
    arrival = pd.Timestamp(DAY, tz="UTC") + pd.Timedelta(hours=9)
    trips = pd.DataFrame(workplaces, columns=["destination_lon", "destination_lat"])
    frames[LINKED_TRIPS] = trips.assign(
        user_id=list(COMMUTES),
        started_at=arrival - pd.to_timedelta(minutes, "min"),
        finished_at=arrival,
        trip_purpose="HBW",
        distance_m=distances_m,
    )
    frames[POPULATION_PRESENT] = pd.DataFrame({"hour": range(24), "coverage_factor": 1.0})
    frames[POPULATION_PRESENT].loc[:6, "coverage_factor"] = 1.5
    tables = [TABLES[name] for name in TotalsInputs._fields]
    datasets = make_datasets(directory, tables, frames, day=DAY, memory_gb=memory_gb)
    weights = compute_census_weights(datasets["user_anchors"], datasets["zones"], DAY)
    datasets["census_weights"] = make_dataset(
        directory, CENSUS_WEIGHTS, weights.get("census_weights"), DAY
    )
    totals = compute_zone_totals(TotalsInputs(**datasets), DAY, SETTINGS)
    return totals.assign(is_complete=True, date=DAY)


def compute_indicators(directory, totals, zone_rows=None, periods=None):
    frames = {DAILY_ZONE_TOTALS: totals, POSITION_ERRORS: None, ZONES: zone_rows}
    datasets = make_datasets(directory, frames, frames)
    return compute_zone_indicators(*datasets.values(), periods or {})


def test_indicators_match_a_direct_calculation(tmp_path):
    zone_rows = make_zones(300, 0, 0)
    rows = compute_indicators(tmp_path, compute_totals(tmp_path, zone_rows), zone_rows)
    rows = rows.set_index("zone_id")
    counts = ["resident_count", "job_count", "day_population", "night_population", "arrival_count"]
    assert rows.loc["west", counts].tolist() == [300, 100, 100, 400 * 1.5, 100]
    assert rows.loc["east", counts].tolist() == [0, 200, 300, 0, 300]
    assert rows.loc["far", counts].tolist() == [0] * 5
    assert rows.loc["far", "job_count_high"] > 0
    ratios = ["self_containment", "mean_commute_km", "mean_commute_minutes", "short_commute_share"]
    assert rows.loc["west", ratios].tolist() == pytest.approx([1 / 3, 3, 40, 2 / 3])
    assert rows.loc["east", ratios].isna().all()
    assert set(rows["period"]) == {"2024-03"}


def test_indicators_count_phones_in_squares_without_zones(tmp_path):
    rows = compute_indicators(tmp_path, compute_totals(tmp_path, None))
    assert rows["zone_id"].str.startswith("1000m_").all()
    assert rows[["resident_count", "job_count", "day_population"]].sum().tolist() == [3, 3, 4]


def test_totals_do_not_depend_on_bucket_ranges(tmp_path):
    expected = compute_totals(tmp_path / "whole", make_zones(100, 0, 0))
    totals = compute_totals(tmp_path / "split", make_zones(100, 0, 0), memory_gb=4e-6)
    pd.testing.assert_frame_equal(totals, expected, check_exact=True)


def test_periods_average_complete_weekdays(tmp_path):
    people = make_people(zone_count=1, mean_people=50)
    friday, saturday, thursday = (MONDAY + timedelta(offset) for offset in (4, 5, 3))
    totals = pd.concat(
        [
            make_totals(people[:20], [MONDAY]),
            make_totals(people[:30], [friday]),
            make_totals(people[:5], [saturday]),
            make_totals(people[:1], [thursday]).assign(is_complete=False),
            make_totals(people[:8], [date(2019, 5, 1)]),
        ]
    )
    periods = {"fair": (saturday, saturday), "future": (date(2030, 1, 1), date(2030, 1, 2))}
    rows = compute_indicators(tmp_path, totals, periods=periods)
    assert rows[["period", "day_type", "date_count", "resident_count"]].to_numpy().tolist() == [
        ["2019-04", "weekday", 2, 25 * 3],
        ["2019-05", "weekday", 1, 8 * 3],
        ["fair", "weekend", 1, 5 * 3],
    ]


def test_repeated_dates_do_not_narrow_the_interval_of_the_same_people(tmp_path):
    people, dates = make_people(1, 200), [MONDAY + timedelta(offset) for offset in range(5)]
    totals = make_totals(people, dates).assign(has_census=False)
    rows = compute_indicators(tmp_path, totals, periods={"monday": (MONDAY, MONDAY)})
    widths = rows["job_count_high"] - rows["job_count_low"]
    assert widths.iloc[0] == pytest.approx(widths.iloc[1])
    assert widths.iloc[0] == pytest.approx(2 * 1.645 * 3 * np.sqrt(len(people)), rel=0.3)


def test_position_error_is_large_only_for_a_venue_near_a_border(tmp_path):
    border_lon, midnight = WEST[0] + 0.0199, pd.Timestamp(DAY, tz="UTC")
    stays = pd.DataFrame({"user_id": list(map(str, range(100))), "lon": [border_lon, EAST[0]] * 50})
    stays = stays.assign(lat=WEST[1], radius_m=500.0, anchor="W", started_at=midnight)
    stays["finished_at"] = midnight + pd.Timedelta(hours=17)
    frames = {STAY_PLACES: stays, ZONES: make_zones()}
    datasets = make_datasets(tmp_path, frames, frames, day=DAY)
    errors = estimate_position_errors(*datasets.values(), SETTINGS).set_index("zone_id")
    assert errors["job_count"].to_dict() == pytest.approx({"west": 0.7, "east": 0}, abs=0.01)
