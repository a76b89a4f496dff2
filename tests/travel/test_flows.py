from datetime import date

import pandas as pd
import pytest

from tests.datasets import make_datasets
from tests.publish.table_factories import (
    DAY,
    EAST,
    FAR,
    WEST,
    make_commute_schedule,
    make_signalling_tables,
    make_zones,
)
from urban_assets.settings import Settings
from urban_assets.tables.activity import UAIM_PREDICTIONS
from urban_assets.tables.indicators import CENSUS_WEIGHTS
from urban_assets.tables.mobility import TRIPS, USER_ANCHORS
from urban_assets.tables.places import ZONES
from urban_assets.travel.census import compute_census_weights, trim_weights
from urban_assets.travel.flows import FlowInputs, compute_flows, expand_hours
from urban_resources.notes import collect_notes

INPUT_TABLES = [UAIM_PREDICTIONS, TRIPS, USER_ANCHORS, CENSUS_WEIGHTS, ZONES]
SCHEDULES = {
    "west_1": make_commute_schedule(),
    "west_2": make_commute_schedule(),
    "east_1": make_commute_schedule(EAST, WEST, "S"),
    "visitor": make_commute_schedule(),
    "no_home": make_commute_schedule(),
}
OVERNIGHT_SCHEDULES = {"user": [("W", EAST, -8, -0.5), ("H", WEST, 0.5, 8), ("S", EAST, 9, 10)]}


def compute_tables(directory, frames, zone_rows=None, timezone="UTC", memory_gb=4):
    """Return `census_weights`, `od_flows` and `population_present` for `DAY`."""
    frames = frames | {ZONES: zone_rows}
    datasets = make_datasets(directory, INPUT_TABLES, frames, memory_gb=memory_gb)
    tables = compute_census_weights(datasets["user_anchors"], datasets["zones"], DAY)
    weights = {CENSUS_WEIGHTS: tables.get("census_weights")}
    datasets |= make_datasets(directory, weights, weights, day=DAY)
    return tables | compute_flows(FlowInputs(**datasets), DAY, Settings(timezone=timezone))


def to_sorted_rows(table):
    table = table.drop(columns=["day_type", "coverage_factor"], errors="ignore")
    return sorted(map(tuple, table.to_numpy().tolist()))


def test_residents_are_weighted_by_home_zone(tmp_path):
    frames = make_signalling_tables(SCHEDULES, ["visitor"], ["no_home"])
    tables = compute_tables(tmp_path, frames, make_zones(200, 40, 0))
    assert to_sorted_rows(tables["census_weights"].fillna(-1)) == [
        ("east", 40, 1, 40, 1),
        ("far", 0, 0, -1, 0),
        ("west", 200, 2, 100, 2),
    ]
    # The weights are 100 for west_1 and west_2, the mean 240 / 3 for visitor, and 0 for no_home.
    assert to_sorted_rows(tables["od_flows"]) == [
        ("east", "west", 8, "S", 40, 1, 1),
        ("east", "west", 17, "H", 280, 4, 4),
        ("west", "east", 8, "W", 280, 4, 4),
        ("west", "east", 17, "H", 40, 1, 1),
    ]
    population = tables["population_present"]
    assert to_sorted_rows(population.query("hour in (7, 9)")) == [
        ("east", 7, "H", 40, 1),
        ("east", 9, "W", 280, 4),
        ("west", 7, "H", 280, 4),
        ("west", 9, "S", 40, 1),
    ]
    assert set(range(24)) - set(population["hour"]) == {8, 17}


def test_unobserved_population_is_redistributed_with_warning(tmp_path):
    with collect_notes() as notes:
        tables = compute_tables(tmp_path, make_signalling_tables(SCHEDULES), make_zones(2, 2, 7))
    assert tables["population_present"].query("hour == 3")["population"].sum() == pytest.approx(11)
    assert "no resident was seen" in notes[0]


def test_census_outside_feed_coverage_is_not_redistributed(tmp_path):
    with collect_notes() as notes:
        tables = compute_tables(tmp_path, make_signalling_tables(SCHEDULES), make_zones(4, 1, 900))
    assert tables["census_weights"]["weight"].dropna().tolist() == [1, 1]
    assert "outside the signalling's coverage" in notes[0]


def test_flows_count_distinct_users_and_name_unzoned_points_outside(tmp_path):
    points = [WEST, (11, 51)] * 3
    schedule = [("O", point, 8 + i / 10, 8.05 + i / 10) for i, point in enumerate(points)]
    flows = compute_tables(tmp_path, make_signalling_tables({"user": schedule}), make_zones())[
        "od_flows"
    ]
    assert to_sorted_rows(flows) == [
        ("outside", "west", 8, "O", 2, 2, 1),
        ("west", "outside", 8, "O", 3, 3, 1),
    ]


def test_trip_from_previous_date_uses_local_departure_hour(tmp_path):
    frames = make_signalling_tables(OVERNIGHT_SCHEDULES)
    flows = compute_tables(tmp_path, frames, make_zones(), "Atlantic/Cape_Verde")["od_flows"]
    assert to_sorted_rows(flows) == [
        ("east", "west", 22, "H", 1, 1, 1),
        ("west", "east", 7, "S", 1, 1, 1),
    ]


def test_trip_from_deleted_date_is_dropped(tmp_path):
    frames = make_signalling_tables(OVERNIGHT_SCHEDULES)
    frames = {table: rows[rows["date"] == DAY] for table, rows in frames.items()}
    flows = compute_tables(tmp_path, frames, make_zones())["od_flows"]
    assert to_sorted_rows(flows) == [("west", "east", 8, "S", 1, 1, 1)]


def test_grid_squares_are_independent_of_other_users(tmp_path):
    other_users = {f"user_{i}": make_commute_schedule(FAR, (11, 51)) for i in range(9)}
    single_flows, all_flows = (
        compute_tables(
            tmp_path, make_signalling_tables({"user": make_commute_schedule()} | others)
        )["od_flows"]
        for others in ({}, other_users)
    )
    assert len(single_flows) == 2
    assert set(to_sorted_rows(single_flows)) < set(to_sorted_rows(all_flows))


def test_flows_are_independent_of_bucket_split(tmp_path):
    frames = make_signalling_tables(
        {
            f"user_{i}": make_commute_schedule() if i % 3 else make_commute_schedule(EAST, WEST)
            for i in range(60)
        }
    )
    expected, actual = (
        compute_tables(tmp_path, frames, make_zones(1001, 70.7), memory_gb=memory_gb)
        for memory_gb in (4, 1e-4)
    )
    for name in "od_flows", "population_present":
        pd.testing.assert_frame_equal(actual[name], expected[name], check_exact=True)


def test_empty_input_returns_empty_tables(tmp_path):
    assert [len(table) for table in compute_tables(tmp_path, {}).values()] == [0, 0]


@pytest.mark.parametrize("day, skipped", [(date(2024, 3, 31), {2}), (date(2024, 10, 27), set())])
def test_presence_has_one_row_per_hour_across_dst(day, skipped):
    start, end = pd.date_range(day, periods=2, tz="Europe/Berlin")
    stays = pd.DataFrame({"started_at": [start], "finished_at": end})
    hours = expand_hours(stays, [], day, "Europe/Berlin")["hour"]
    assert hours.tolist() == sorted(set(range(24)) - skipped)


def test_trim_weights_caps_only_zones_below_threshold_and_preserves_total():
    counts = [100, 10, 1]
    weights = pd.DataFrame({"panel_size": counts, "residents": counts, "weight": [2.0, 50, 712]})
    assert trim_weights(weights, 10)["weight"].tolist() == [4, 100, 12]
