"""The DataFrame API: agreement with the stored tables, and input handling."""

import geopandas as gpd
import pandas as pd
import pyarrow as pa
import pytest
import shapely

from tests.mobility.factories import (
    COMMUTE,
    SITE_A,
    SITE_B,
    SITE_C,
    TIMEZONE,
    concat_frames,
    get_anchors,
    make_days,
    make_visit,
    summarise_stays,
)
from urban_assets.errors import UserError
from urban_assets.mobility.api import find_anchors, find_stay_places, find_stays, find_trips
from urban_assets.simulate.city import City
from urban_assets.simulate.scenario import Scenario
from urban_assets.tables.mobility import STAY_CHAINS, STAY_PLACES, TRIPS, USER_ANCHORS
from urban_resources.notes import collect_notes

TIME_COLUMNS = ["started_at", "finished_at"]


@pytest.fixture
def commuter_stays():
    return find_stays(make_days([1, 2], *COMMUTE))


def get_api_schema(table):
    return pa.schema(field for field in table.schema if not field.name.endswith("zone_id"))


def assert_tables_equal(table, actual, expected):
    """Compare the declared columns of `table`, ignoring row order and the display time zone."""
    schema = get_api_schema(table)
    actual, expected = (
        pa.table(frame[schema.names].reset_index(drop=True)).cast(schema).to_pandas()
        for frame in (actual, expected)
    )
    assert len(expected) > 0
    pd.testing.assert_frame_equal(
        actual.sort_values(schema.names, ignore_index=True),
        expected.sort_values(schema.names, ignore_index=True),
        check_exact=True,
    )


def summarise_anchors(stays, user_id="u", **options):
    return get_anchors({"user_anchors": find_anchors(stays, TIMEZONE, **options)}, user_id)


def test_api_matches_stored_tables(build_tables):
    records = City(Scenario(users=120, days=5, seed=7)).signalling()
    records = records[["user_id", "time", "lon", "lat"]].drop_duplicates()
    tables = build_tables(records)
    stays = find_stays(records, timezone=TIMEZONE, city="city")
    assert_tables_equal(STAY_CHAINS, stays, tables["stay_chains"])
    assert_tables_equal(TRIPS, find_trips(stays), tables["trips"])

    anchors, expected = find_anchors(stays, TIMEZONE, records=records), tables["user_anchors"]
    assert sorted(anchors["user_id"]) == sorted(set(records["user_id"]))
    assert_tables_equal(USER_ANCHORS, anchors.merge(expected[["user_id"]]), expected)
    places = find_stay_places(stays, anchors, TIMEZONE)
    last_date_places = places[places["date"] == places["date"].max()]
    assert_tables_equal(STAY_PLACES, last_date_places, tables["stay_places"])

    uncut_anchors = expected[["user_id"]].merge(find_anchors(find_stays(records), TIMEZONE))
    assert (uncut_anchors["user_group"] == expected["user_group"]).all()
    for name in ("home_lon", "work_lon"):
        errors = (uncut_anchors[name].fillna(0) - expected[name].fillna(0)).abs()
        assert (errors < 0.001).mean() > 0.97


def test_naive_times_are_local_with_timezone_and_utc_with_a_note_otherwise():
    records = make_visit(SITE_A, "22:00", "2 02:00")
    records["time"] = records["time"].dt.tz_convert(TIMEZONE).dt.tz_localize(None)
    with collect_notes() as notes:
        stays = find_stays(records, timezone=TIMEZONE)
        assert notes == []
        assert summarise_stays(find_stays(records)) == [(SITE_A, "02 06:00", "02 10:00")]
    assert "read as UTC" in notes[0]
    expected = [(SITE_A, "01 22:00", "02 00:00"), (SITE_A, "02 00:00", "02 02:00")]
    assert summarise_stays(stays) == expected


@pytest.mark.parametrize(("day", "expected_hours"), [("2019-03-31", 5), ("2019-10-27", 7)])
def test_naive_times_span_daylight_saving_transition(day, expected_hours):
    times = pd.date_range(day, f"{day} 06:00", freq="30min")
    records = pd.DataFrame({"user_id": 1, "time": times, "lon": 25.0, "lat": 60.2})
    [stay] = find_stays(records, timezone="Europe/Helsinki").itertuples()
    assert stay.finished_at - stay.started_at == pd.Timedelta(hours=expected_hours)


def test_duplicate_records_do_not_change_stays():
    records = City(Scenario(users=100, days=3, seed=2)).signalling()
    pd.testing.assert_frame_equal(find_stays(concat_frames(records, records)), find_stays(records))


def test_cells_locate_records_and_unknown_cells_are_skipped(commuter_stays):
    records = make_days([1, 2], *COMMUTE)
    records = records[["user_id", "time"]].assign(cell_id=(records["lon"] > 120) + 7.0)
    records = concat_frames(records, records[:3].assign(cell_id=[99, 99, None]))
    cells = pd.DataFrame([SITE_C, SITE_A, SITE_B], columns=["lon", "lat"])
    cells["cell_id"] = ["7", "7", "8"]
    with collect_notes() as notes:
        pd.testing.assert_frame_equal(find_stays(records, cells=cells), commuter_stays)
    assert notes == ["Skipped 3 records whose `cell_id` is not in `cells`."]
    with pytest.raises(UserError, match="Pass `cells=`"):
        find_stays(records)
    with pytest.raises(UserError, match="No `cell_id`"):
        find_stays(records, cells=cells.assign(cell_id="other"))


def test_hours_heard_excludes_unobserved_nights_from_home_evidence():
    records = concat_frames(
        make_days(range(1, 6), (SITE_B, "09:00", "17:00")),
        make_days([3, 5], (SITE_A, "20:00", "23:00")),
        make_visit(SITE_A, "6 05:00", "6 12:00"),
    )
    stays = find_stays(records)
    assert summarise_anchors(stays) == ("resident", SITE_A, SITE_B)
    assert summarise_anchors(stays.drop(columns="hours_heard"))[1] == SITE_B


def test_hours_heard_has_one_bit_for_each_of_the_first_63_hours():
    records = make_visit(SITE_A, "00:30", "5 00:30", interval="2h")
    stays = find_stays(records)
    assert stays["hours_heard"].tolist() == [sum(1 << hour for hour in range(0, 63, 2))]
    assert summarise_anchors(stays) == ("resident", SITE_A, None)


@pytest.mark.parametrize(
    "classes", [{"land_use": ["M", "R"]}, {"category": ["office", "residential"]}]
)
def test_land_use_in_any_crs_identifies_night_worker(classes):
    visits = (SITE_A, "00:00", "07:00"), (SITE_B, "08:00", "18:00"), (SITE_A, "19:00", "23:30")
    stays = find_stays(make_days([1, 2], *visits))
    shapes = shapely.buffer(shapely.points([SITE_A, SITE_B]), 0.002)
    land_use = gpd.GeoDataFrame(classes, geometry=shapes, crs=4326).to_crs(32651)
    assert summarise_anchors(stays) == ("resident", SITE_A, SITE_B)
    assert summarise_anchors(stays, land_use=land_use) == ("resident", SITE_B, SITE_A)


def test_long_period_is_split_into_windows():
    records = make_days(range(1, 31), *COMMUTE), make_days([2, 3], *COMMUTE, user_id="visitor")
    stays = find_stays(concat_frames(*records))
    anchors = find_anchors(stays, TIMEZONE)
    assert anchors["user_group"].tolist() == ["resident", "visitor"]
    places = find_stay_places(stays, anchors, TIMEZONE).query("user_id == 'u'")
    assert places["anchor"].tolist() == ["H", "W", "H"] * 30
    assert set(places["days_seen"]) == {14}


@pytest.mark.parametrize("id_dtype", ["int64", "Int32", "category", object])
def test_functions_accept_shuffled_duplicated_naive_stays(commuter_stays, id_dtype):
    stays = commuter_stays[["lon", "lat"]].assign(
        user_id=7,
        comment="extra",
        **{n: commuter_stays[n].dt.tz_convert(TIMEZONE).dt.tz_localize(None) for n in TIME_COLUMNS},
    )
    stays = pd.concat([stays, stays]).sample(frac=1, random_state=0).astype({"user_id": id_dtype})
    assert summarise_anchors(stays, 7) == ("resident", SITE_A, SITE_B)
    places = find_stay_places(stays, find_anchors(stays, TIMEZONE), TIMEZONE)
    assert places["anchor"].tolist() == ["H", "W", "H"] * 2
    assert stays.index[places["source_row"]].tolist() == [0, 1, 2, 2, 3, 4]
    trips = find_trips(stays)
    assert trips["origin_stay_id"].tolist() == [0, 1, 2, 3]
    assert trips["started_at"].dt.hour.tolist() == [8, 17, 8, 17]


def test_stay_places_match_user_supplied_anchors(commuter_stays):
    anchors = find_anchors(commuter_stays, TIMEZONE)
    anchors = anchors.assign(home_lon=SITE_B[0] + 0.001, work_lon=None, work_lat=None)
    stays = concat_frames(commuter_stays, commuter_stays[:1].assign(user_id="unknown"))
    places = find_stay_places(stays, anchors, TIMEZONE)
    assert places["anchor"].fillna("-").tolist() == ["-", "H", "-", "-", "H", "-", "-"]
    assert places["home_distance_m"][1] == 96
    assert places["resident"].tolist() == [True] * 6 + [False]


def test_parts_cut_at_midnight_make_no_trip():
    stays = find_stays(make_visit(SITE_A, "20:00", "2 07:00"), timezone=TIMEZONE)
    stays["lon"] = [120, 120.004]
    utc_stays = stays.assign(**{name: stays[name].dt.tz_convert("UTC") for name in TIME_COLUMNS})
    assert find_trips(stays).empty
    assert find_trips(utc_stays, TIMEZONE).empty
    assert len(find_trips(utc_stays)) == 1


@pytest.mark.parametrize("timezone", [None, TIMEZONE])
def test_empty_input_returns_empty_frames_with_all_columns(timezone):
    stays = find_stays(pd.DataFrame(columns=["user_id", "time", "lon", "lat"]), timezone=timezone)
    anchors = find_anchors(stays, TIMEZONE)
    results = {
        STAY_CHAINS: stays,
        USER_ANCHORS: anchors,
        STAY_PLACES: find_stay_places(stays, anchors, TIMEZONE),
        TRIPS: find_trips(stays),
    }
    for table, frame in results.items():
        assert frame.empty
        assert set(get_api_schema(table).names) <= set(frame)


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda stays: stays.drop(columns=["lat", "finished_at"]), "columns: finished_at, lat"),
        (lambda stays: stays.astype({"started_at": str}), "`started_at` must hold timestamps"),
        (lambda stays: stays.assign(finished_at=stays["started_at"]), "`finished_at` > "),
        (lambda stays: stays.assign(finished_at=stays["finished_at"].max()), "4 rows .* overlap"),
        (lambda stays: stays.assign(lon=500_000), "not in degrees"),
        (lambda stays: stays.assign(lon="east"), "`lon` must be numeric"),
        (lambda stays: stays.assign(user_id=[1, "a", 1, 1, 1]), "mixed types"),
    ],
)
def test_invalid_stays_raise_user_error(commuter_stays, corrupt, message):
    with pytest.raises(UserError, match=message):
        find_anchors(corrupt(commuter_stays), TIMEZONE)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"timezone": "Shanghai"}, "IANA time zone"),
        ({"weekend": ["Sunday"]}, "`weekend`"),
        ({"land_use": pd.DataFrame({"land_use": ["R"]})}, "GeoDataFrame"),
        ({"records": make_days([1], *COMMUTE, user_id="other")}, "not in `records`"),
    ],
)
def test_invalid_anchor_options_raise_user_error(commuter_stays, options, message):
    with pytest.raises(UserError, match=message):
        find_anchors(commuter_stays, **{"timezone": TIMEZONE} | options)
