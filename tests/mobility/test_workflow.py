"""The daily mobility tables: midnight cuts, daylight saving transitions and bucket ranges."""

import time
from datetime import date

import duckdb
import pandas as pd
import pytest
import shapely

from tests.datasets import make_dataset
from tests.mobility.factories import (
    COMMUTE,
    SITE_A,
    SITE_B,
    SITE_C,
    TIMEZONE,
    get_anchors,
    make_days,
    make_records,
    make_visit,
    parse_time,
    summarise_stays,
)
from urban_assets.mobility.workflow import build_trips
from urban_assets.simulate.city import City
from urban_assets.simulate.scenario import Scenario
from urban_assets.tables.mobility import (
    ANCHOR_LABELS,
    STAY_CHAINS,
    STAY_PLACES,
    TOWERS,
    TRIPS,
    USER_ANCHORS,
    USER_DAYS,
)
from urban_resources.notes import collect_notes


def test_commuter_day_has_expected_rows_in_every_table(build_tables):
    with collect_notes() as notes:
        tables = build_tables(make_days([1], *COMMUTE))
    # The sites are 4,815 m apart, so each 1 h gap is 1,042 s of travel and 1,278 s for each stay.
    assert summarise_stays(tables["stay_chains"]) == [
        (SITE_A, "01 00:00", "01 08:21"),
        (SITE_B, "01 08:38", "01 17:21"),
        (SITE_A, "01 17:38", "01 23:30"),
    ]
    first_id, second_id, third_id = tables["stay_chains"]["stay_id"]
    assert tables["trips"].drop(columns="date").to_numpy().tolist() == [
        ["u", first_id, second_id, parse_time("08:21:18"), parse_time("08:38:42"), 4815],
        ["u", second_id, third_id, parse_time("17:21:18"), parse_time("17:38:42"), 4815],
    ]
    # 14.21 h at SITE_A and 8.71 h at SITE_B are shares of 0.62 and 0.38.
    indicators = tables["user_days"].drop(columns=["user_id", "date"]).iloc[0].to_dict()
    assert indicators == pytest.approx(
        {
            "records": 46,
            "hours_heard": 2**24 - 1,
            "coverage": 1,
            "present_hours": 23.5,
            "stays": 3,
            "stay_hours": 22.92,
            "distance_m": 9630,
            "gyration_m": 4815 * (0.62 * 0.38) ** 0.5,
            "entropy_bits": 0.958,
            "hours_irregular": 1 << 9 | 1 << 18,  # the first records after the two 1 h gaps
            "overnight_hours": 0,
        },
        rel=1e-3,
    )
    assert get_anchors(tables) == ("resident", SITE_A, SITE_B)
    assert tables["anchor_labels"][["stay_id", "activity"]].to_numpy().tolist() == [
        [first_id, "H"],
        [second_id, "W"],
        [third_id, "H"],
    ]
    places = tables["stay_places"].loc[:, "place":"work_distance_m"].round(2)
    assert places.to_numpy().tolist()[:2] == [
        [0, 2, 1, 14.21, 7, 0, 1, True, "H", 0, 4815],
        [1, 1, 1, 8.71, 0, 8, 1, True, "W", 4815, 0],
    ]
    assert "under a week" in notes[0]


def test_overnight_gap_is_one_stay_cut_at_midnight(build_tables):
    tables = build_tables(make_records(SITE_A, "22:00", "23:30", "2 06:30", "2 07:00"))
    assert summarise_stays(tables["stay_chains"]) == [
        (SITE_A, "01 22:00", "02 00:00"),
        (SITE_A, "02 00:00", "02 07:00"),
    ]
    assert tables["trips"].empty
    assert tables["stay_chains"]["stay_id"].is_unique


def test_trip_across_midnight_references_stored_stays(build_tables):
    tables = build_tables(
        make_visit(SITE_A, "20:55", "23:55"), make_visit(SITE_B, "2 00:10", "2 02:10")
    )
    [trip] = tables["trips"].itertuples()
    stay_ids = tables["stay_chains"]["stay_id"].tolist()
    assert [trip.origin_stay_id, trip.destination_stay_id] == stay_ids
    assert (trip.started_at, trip.finished_at, trip.date) == (
        parse_time("23:55"),
        parse_time("2 00:10"),
        date(2019, 4, 2),
    )


def test_single_record_counts_in_coverage_only(build_tables):
    tables = build_tables(make_records(SITE_A, "12:10"))
    assert tables["stay_chains"].empty
    assert tables["user_days"][["records", "coverage", "stays"]].to_numpy().tolist() == [
        [1, 1 / 24, 0]
    ]
    assert get_anchors(tables) == ("visitor", None, None)


def test_move_across_midnight_counts_on_arrival_date(build_tables):
    tables = build_tables(
        make_visit(SITE_A, "20:00", "23:30"), make_visit(SITE_B, "2 00:30", "2 03:00")
    )
    assert tables["user_days"]["distance_m"].tolist() == [0, 4815]


def test_displaced_parts_of_one_stay_make_no_trip(tmp_path):
    parts = pd.DataFrame(
        {
            "user_id": "u",
            "stay_id": [1, 2],
            "date": [date(2019, 4, 1), date(2019, 4, 2)],
            "started_at": [parse_time("20:00"), parse_time("2 00:00")],
            "finished_at": [parse_time("2 00:00"), parse_time("2 07:00")],
            "lon": [120, 120.004],
            "lat": 30.0,
            "radius_m": 500.0,
        }
    )
    stay_chains = make_dataset(tmp_path, STAY_CHAINS, parts)
    assert len(build_trips(stay_chains, date(2019, 4, 2), TIMEZONE)) == 0


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="time.tzset is not available on Windows")
def test_results_are_independent_of_host_timezone(build_tables, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "America/Los_Angeles")
        time.tzset()
        tables = build_tables(make_visit(SITE_A, "17:00", "20:00", timezone="UTC"))
    time.tzset()
    assert summarise_stays(tables["stay_chains"]) == [(SITE_A, "02 01:00", "02 04:00")]
    assert tables["stay_places"][["date", "place_night_hours"]].to_numpy().tolist() == [
        [date(2019, 4, 2), 3]
    ]


@pytest.mark.parametrize(
    ("timezone", "start_date", "hours", "night_hours"),
    [
        ("Europe/Helsinki", "2019-03-30", [12, 23, 12], 13),
        ("Europe/Helsinki", "2019-10-26", [12, 25, 12], 15),
        ("America/Santiago", "2019-09-07", [12, 23, 12], 13),  # 00:00 is skipped
        ("America/Santiago", "2019-04-05", [12, 25, 12], 14),  # 23:00 is repeated
        ("America/Havana", "2019-11-02", [12, 25, 12], 15),  # 00:00 is repeated
    ],
)
def test_daylight_saving_transition_preserves_durations(
    build_tables, timezone, start_date, hours, night_hours
):
    end_time = pd.Timestamp(start_date) + pd.Timedelta(days=2, hours=12)
    tables = build_tables(
        make_visit(SITE_A, f"{start_date} 12:00", str(end_time), timezone=timezone),
        timezone=timezone,
    )
    stays = tables["stay_chains"]
    assert ((stays["finished_at"] - stays["started_at"]) / pd.Timedelta(hours=1)).tolist() == hours
    assert tables["user_days"]["coverage"][1] == 1
    assert tables["stay_places"]["place_night_hours"].tolist() == [night_hours]
    assert tables["trips"].empty


def test_tables_are_valid_and_independent_of_bucket_ranges(build_tables):
    records = City(Scenario(users=60, days=3, seed=7)).signalling()
    expected, actual = build_tables(records), build_tables(records, range_count=4)
    for table in (TOWERS, STAY_CHAINS, USER_DAYS, TRIPS, USER_ANCHORS, ANCHOR_LABELS, STAY_PLACES):
        rows, split_rows = (
            tables[table.name].sort_values(list(tables[table.name]), ignore_index=True)
            for tables in (expected, actual)
        )
        pd.testing.assert_frame_equal(split_rows, rows, check_exact=True)
        assert duckdb.sql(f"SELECT bool_and({table.rule}) FROM rows").fetchall() == [(True,)]
    trip_stay_ids = expected["trips"][["origin_stay_id", "destination_stay_id"]]
    assert trip_stay_ids.isin(set(expected["stay_chains"]["stay_id"])).all(axis=None)


def test_stays_and_anchors_have_zone_ids(build_tables):
    shapes = [shapely.Point(site).buffer(0.01).wkb for site in (SITE_A, SITE_B)]
    zones = pd.DataFrame({"zone_id": ["a", "b"], "geometry": shapes, "zone_level": 0})
    outing = make_visit(SITE_C, "3 00:30", "3 02:00")
    tables = build_tables(
        make_days([1, 2], *COMMUTE), outing, zones=zones, anchor_date=date(2019, 4, 2)
    )
    zone_ids = tables["stay_chains"].set_index(["lon", "lat"])["zone_id"].astype("str").fillna("")
    assert zone_ids.to_dict() == {SITE_A: "a", SITE_B: "b", SITE_C: ""}
    assert tables["stay_places"]["zone_id"].tolist() == ["a", "b", "a"]
    assert tables["user_anchors"][["zone_id", "work_zone_id"]].values.tolist() == [["a", "b"]]
