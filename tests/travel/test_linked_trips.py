from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
import shapely
from pydantic import ValidationError

from benchmarks.trips import compute_minutes, link_simulated_stays, summarise_trips
from tests.datasets import make_dataset
from tests.mobility.factories import TIMEZONE, concat_frames, make_records, parse_time
from tests.travel.itinerary_factories import (
    DEMO_FAN_SHARE,
    HOME_SITE,
    WORK_SITE,
    get_site,
    make_journey,
    make_stays,
    simulate_city,
)
from urban_assets.errors import UserError
from urban_assets.mobility import frames
from urban_assets.mobility.tracks import Tracks
from urban_assets.mobility.waypoints import build_waypoints
from urban_assets.settings import Settings
from urban_assets.settings.travel import TripSettings
from urban_assets.tables import TABLES
from urban_assets.tables.travel import LINKED_TRIPS, TOURS
from urban_assets.travel import trip_tables
from urban_assets.travel.api import find_activity_chains, find_linked_trips, find_tours
from urban_resources.buckets import ALL_BUCKETS

MORNING_AT_HOME = "H", HOME_SITE, "00:00", "08:00"
DAY_AT_WORK = "W", WORK_SITE, "09:00", "17:00"
EVENING_AT_HOME = "H", HOME_SITE, "19:00", "2 00:00"
ZONES = pd.DataFrame(
    {
        "zone_id": ["west", "east"],
        "geometry": shapely.to_wkb(shapely.box([119, 120.05], -1, [120.05, 121], 1)),
        "zone_level": 0,
    }
)


def get_chain(*rows, records=None, **settings):
    chains = find_activity_chains(
        make_stays(*rows), TIMEZONE, records=records, settings=TripSettings(**settings)
    )
    return chains["chain"].item()


@pytest.fixture
def build_tables(tmp_path):
    """Return a function that computes the stored tables date by date, as the assets do."""

    def store_rows(name, rows, time_column=None):
        if time_column:
            rows = rows.assign(date=rows[time_column].dt.tz_convert(TIMEZONE).dt.date)
        return make_dataset(tmp_path, TABLES[name], rows)

    def build(stays, records, range_count=1, zones=None):
        stays = stays.assign(stay_id=np.arange(len(stays)))
        tracks = Tracks.from_table(frames.parse_records(records, TIMEZONE))
        waypoints = build_waypoints(tracks, frames.parse_stays(stays, TIMEZONE).stays, 0, 2**62)
        users = stays[["user_id", "started_at"]].assign(user_group="resident", zone_id="west")
        users["date"] = users["started_at"].dt.tz_convert(TIMEZONE).dt.date
        datasets = [
            store_rows("uaim_predictions", stays, "started_at"),
            store_rows("stay_chains", stays, "started_at"),
            store_rows("waypoints", waypoints.to_pandas(), "time"),
            store_rows("user_anchors", users.drop_duplicates(["user_id", "date"])),
            store_rows("census_weights", None),
            store_rows("zones", zones),
        ]
        dates, parts = datasets[0].dates, []
        for day in dates:
            window = [day + timedelta(offset) for offset in (-1, 0, 1)]
            for buckets in ALL_BUCKETS.split(range_count):
                inputs = trip_tables.TripInputs(
                    *(dataset.select_dates(window).select_buckets(buckets) for dataset in datasets)
                )
                tables = trip_tables.build_trip_tables(inputs, day, Settings(timezone=TIMEZONE))
                parts.append(convert_to_frame(LINKED_TRIPS, tables["linked_trips"], day))
        trips = concat_frames(*parts).sort_values(["user_id", "started_at"], ignore_index=True)
        dataset = store_rows("linked_trips", trips)
        tours = [
            convert_to_frame(
                TOURS,
                trip_tables.build_tours(dataset.select_dates([day - timedelta(1), day]), day),
                day,
            )
            for day in dates
        ]
        return trips, concat_frames(*tours)

    return build


def convert_to_frame(table, rows, day):
    return rows.select(table.schema.names).cast(table.schema).to_pandas().assign(date=day)


def test_wait_and_transfer_are_absorbed_into_one_commute():
    waits = ("O", get_site(0.4, 0.3), "08:05", "08:17"), ("S", get_site(5, 1), "08:30", "08:45")
    stays = make_stays(MORNING_AT_HOME, *waits, DAY_AT_WORK)
    [trip] = find_linked_trips(stays, TIMEZONE).itertuples()
    assert (trip.trip_purpose, trip.leg_count, trip.distance_m) == ("HBW", 3, 10_000)
    assert (trip.origin_stay_id, trip.destination_stay_id) == (0, 3)
    assert (trip.started_at, trip.finished_at) == (parse_time("08:00"), parse_time("09:00"))


@pytest.mark.parametrize(
    ("site", "end", "settings", "expected_chain"),
    [
        (get_site(5), "08:22", {}, "HW"),
        (get_site(5), "08:40", {}, "HSW"),
        (get_site(5), "08:40", {"max_wait_minutes": 45}, "HW"),
        (get_site(5), "08:22", {"max_wait_minutes": 0}, "HSW"),
        (get_site(5, 5), "08:22", {}, "HW"),
        (get_site(5, 5), "08:30", {}, "HSW"),
        (get_site(5, 10), "08:11", {}, "HSW"),
    ],
)
def test_stop_is_a_visit_if_long_or_far_off_the_route(site, end, settings, expected_chain):
    stop = "S", site, "08:10", end
    assert get_chain(MORNING_AT_HOME, stop, DAY_AT_WORK, **settings) == expected_chain


def test_brief_errand_is_kept_and_the_wait_beside_it_is_absorbed():
    errand, wait = ("S", get_site(4), "08:30", "08:50"), ("O", get_site(3.7), "08:55", "09:07")
    assert get_chain(MORNING_AT_HOME, errand, wait, ("H", HOME_SITE, "09:30", "23:00")) == "HSH"


def test_round_trip_without_a_stay_is_located_at_its_turning_point():
    school = get_site(3)
    records = concat_frames(
        make_journey(HOME_SITE, school, "08:01", "08:20"),
        make_journey(school, HOME_SITE, "08:21", "08:39"),
    )
    stays = make_stays(MORNING_AT_HOME, ("H", HOME_SITE, "08:40", "23:00"))
    trips = find_linked_trips(stays, TIMEZONE, records=records)
    assert trips["trip_purpose"].tolist() == ["HBO", "HBO"]
    assert trips["distance_m"].tolist() == [3000, 3000]
    assert trips["destination_stay_id"].isna().tolist() == [True, False]
    assert find_tours(trips)["chain"].tolist() == ["HOH"]


def test_turning_point_within_the_place_makes_no_trip():
    records = make_records(get_site(0.1), "08:10", "08:20")
    stays = make_stays(MORNING_AT_HOME, ("H", HOME_SITE, "08:40", "23:00")).assign(radius_m=20)
    assert find_linked_trips(stays, TIMEZONE, records=records).empty


def test_one_distant_record_is_not_a_turning_point():
    journey = make_journey(HOME_SITE, WORK_SITE, "08:01", "08:59")
    records = concat_frames(journey, make_records(get_site(5, 30), "08:30:10"))
    assert get_chain(MORNING_AT_HOME, DAY_AT_WORK, records=records) == "HW"


def test_leaving_the_coverage_overnight_is_not_a_turning_point():
    records = concat_frames(
        make_journey(WORK_SITE, get_site(15), "17:01", "17:30"),
        make_journey(get_site(15), WORK_SITE, "2 08:30", "2 08:59"),
    )
    stays = make_stays(DAY_AT_WORK, ("W", WORK_SITE, "2 09:00", "2 17:00"))
    assert find_linked_trips(stays, TIMEZONE, records=records).empty


@pytest.mark.parametrize(("hour", "expected_chain"), [(2, "H"), (10, "HOH")])
def test_stay_between_two_at_home_is_an_outing_only_by_day(hour, expected_chain):
    rows = (
        ("H", HOME_SITE, "00:00", f"{hour}:00"),
        ("H", get_site(0.3), f"{hour}:05", f"{hour + 1}:00"),
        ("H", HOME_SITE, f"{hour + 1}:05", "23:00"),
    )
    assert get_chain(*rows) == expected_chain


def test_travel_time_inside_the_stays_is_restored():
    records = make_journey(get_site(1), get_site(9), "08:01", "08:59")
    trips = find_linked_trips(make_stays(MORNING_AT_HOME, DAY_AT_WORK), TIMEZONE, records=records)
    # The observed 8 km take 58 minutes, so 10 km take 72.5 at that speed and more near the doors.
    assert 72.5 < compute_minutes(trips).item() < 80
    assert trips["started_at"].item() < parse_time("07:55")


def test_silence_is_not_travel_time():
    stays = make_stays(MORNING_AT_HOME, ("W", WORK_SITE, "14:00", "17:00"))
    trips = find_linked_trips(stays, TIMEZONE, records=make_records(HOME_SITE, "08:00"))
    assert 40 < compute_minutes(trips).item() < 70


def test_unobserved_trip_takes_the_time_of_the_observed_ones_in_its_city():
    rows = MORNING_AT_HOME, ("W", WORK_SITE, "08:20", "17:00")
    stays = concat_frames(*(make_stays(*rows, user_id=user_id) for user_id in range(101)))
    journey = get_site(0.5), get_site(9.5), "08:01", "08:19"
    records = concat_frames(
        *(make_journey(*journey, user_id) for user_id in range(100)),
        make_records(HOME_SITE, "08:00", user_id=100),
    )
    minutes = compute_minutes(find_linked_trips(stays, TIMEZONE, records=records))
    assert minutes[100] == pytest.approx(minutes[0], rel=0.15)


def test_zones_purposes_periods_and_tour_of_a_workday(build_tables):
    shop = "S", get_site(10, 2), "17:30", "18:15"
    stays = make_stays(MORNING_AT_HOME, DAY_AT_WORK, shop, EVENING_AT_HOME)
    trips, tours = build_tables(stays, make_records(HOME_SITE, "08:00"), zones=ZONES)
    columns = ["trip_purpose", "origin", "destination", "production_zone", "attraction_zone"]
    assert trips[[*columns, "time_period"]].to_numpy().tolist() == [
        ["HBW", "west", "east", "west", "east", "am_peak"],
        ["NHB", "east", "east", "east", "east", "pm_peak"],
        ["HBO", "east", "west", "west", "east", "pm_peak"],
    ]
    [tour] = tours.itertuples()
    assert (tour.chain, tour.primary_activity, tour.primary_zone) == ("HWSH", "W", "east")
    assert (tour.day_type, tour.weight, tour.home_zone_id) == ("weekday", 1, "west")
    assert (tour.started_at, tour.finished_at) == (trips["started_at"][0], trips["finished_at"][2])
    assert tour.distance_m == trips["distance_m"].sum()


@pytest.mark.parametrize(
    "wait_times",
    [
        [("23:40", "23:52")],
        [("23:55", "2 00:00"), ("2 00:00", "2 00:08")],
        [("2 00:05", "2 00:18")],
    ],
)
def test_commute_across_midnight_is_one_trip_on_the_date_of_arrival(build_tables, wait_times):
    stays = make_stays(
        MORNING_AT_HOME,
        ("W", WORK_SITE, "09:00", "23:30"),
        *(("O", get_site(6), *times) for times in wait_times),
        ("H", HOME_SITE, "2 00:40", "2 09:00"),
    )
    trips, tours = build_tables(stays, make_records(HOME_SITE, "08:00"))
    assert trips[["trip_purpose", "date", "leg_count"]].to_numpy().tolist() == [
        ["HBW", date(2019, 4, 1), 1],
        ["HBW", date(2019, 4, 2), 2],
    ]
    assert tours[["chain", "date"]].to_numpy().tolist() == [["HWH", date(2019, 4, 2)]]


def test_stored_trips_equal_those_of_the_api_for_any_bucket_ranges(build_tables):
    _, records, stays, _ = simulate_city(users=60, days=3, seed=21)
    stays = stays.drop(columns="stay_id")
    expected = find_linked_trips(stays, TIMEZONE, records=records)
    trips, tours = build_tables(stays, records, range_count=3)
    for name in ("started_at", "finished_at"):
        trips[name] = trips[name].dt.tz_convert(TIMEZONE)
    assert len(trips) > 300
    pd.testing.assert_frame_equal(trips[expected.columns], expected, check_dtype=False)
    assert sorted(tours["tour_id"]) == sorted(find_tours(expected)["tour_id"])


@pytest.mark.parametrize("seed", range(4))
def test_random_trips_are_contiguous_ordered_and_independent_of_row_order(seed):
    rng, count = np.random.default_rng(seed), 400
    minutes = np.ceil(rng.lognormal(3.3, 1.3, (count, 2))).cumsum().reshape(count, 2)
    times = [parse_time("00:00") + pd.to_timedelta(column, "min") for column in minutes.T]
    lon, lat = get_site(*rng.integers(0, 4, (2, count)))
    stays = pd.DataFrame(dict(zip(["started_at", "finished_at"], times, strict=True))).assign(
        user_id=np.arange(count) // 80,
        lon=lon,
        lat=lat,
        activity=rng.choice(list("HWSOO"), count),
        stay_id=np.arange(count) * 7,
    )
    records = stays.assign(time=stays["finished_at"] + pd.Timedelta(seconds=30))
    timezone = ["America/Santiago", "Europe/London"][seed % 2]  # Clocks change on 7 April in Chile.
    trips = find_linked_trips(stays, timezone, records=records)
    shuffled = [frame.sample(frac=1, random_state=seed) for frame in (stays, records)]
    pd.testing.assert_frame_equal(
        find_linked_trips(shuffled[0], timezone, records=shuffled[1]), trips
    )
    previous = trips.groupby("user_id").shift().dropna(subset="finished_at")
    following = trips.loc[previous.index]
    assert len(following) > 150
    assert (trips["started_at"] <= trips["finished_at"]).all()
    assert (trips["finished_at"].dt.date == trips["date"]).all()
    assert (following["started_at"] >= previous["finished_at"]).all()
    is_tracked = following["started_at"] - previous["finished_at"] < pd.Timedelta(hours=12)
    assert (following["origin_lon"] == previous["destination_lon"])[is_tracked].all()
    assert find_tours(trips)["chain"].str.fullmatch("H[^H]*H").all()


@pytest.mark.parametrize("records", [None, make_records(HOME_SITE, "08:00")])
def test_no_stays_give_the_same_columns(records):
    stays = make_stays(MORNING_AT_HOME, DAY_AT_WORK, EVENING_AT_HOME)
    for find in (find_linked_trips, find_activity_chains):
        empty, full = (find(rows, TIMEZONE, records=records) for rows in (stays[:0], stays))
        assert (len(empty), list(empty)) == (0, list(full))
    assert find_tours(find_linked_trips(stays[:0], TIMEZONE)).empty


@pytest.mark.parametrize("activity", ["work", None])
def test_invalid_activity_is_an_error(activity):
    with pytest.raises(UserError, match="`activity` must be one of H W S T G M O"):
        find_linked_trips(make_stays(MORNING_AT_HOME).assign(activity=activity), TIMEZONE)


def test_time_periods_wrap_at_midnight():
    periods = TripSettings(time_periods={"night": 22, "day": 7}).list_hour_periods()
    assert periods == ["night"] * 7 + ["day"] * 15 + ["night"] * 2


@pytest.mark.parametrize("periods", [{}, {"day": 24}, {"day": 7, "peak": 7}, {"=a/b": 7}])
def test_invalid_time_periods_are_refused(periods):
    with pytest.raises(ValidationError):
        TripSettings(time_periods=periods)


def score_simulated_trips(**parameters):
    city, records, stays, _ = simulate_city(**parameters)
    truth = summarise_trips(link_simulated_stays(city.stays(), TIMEZONE), TIMEZONE)
    return truth, summarise_trips(find_linked_trips(stays, TIMEZONE, records=records), TIMEZONE)


def test_demo_city_has_its_true_trips_by_purpose_and_commute_times():
    truth, scores = score_simulated_trips(fan_share=DEMO_FAN_SHARE)
    counts = ["HBW", "HBO", "NHB", "peak HBW", "peak HBO"]
    assert scores[counts].to_dict() == pytest.approx(truth[counts].to_dict(), rel=0.15)
    # Without the purpose model, a day at another worksite is not work, and the count is small.
    assert scores["peak NHB"] == pytest.approx(truth["peak NHB"], rel=0.25)
    assert scores["commute minutes"] == pytest.approx(truth["commute minutes"], rel=0.08)
    share = "commutes within 45 minutes"
    assert scores[share] == pytest.approx(truth[share], abs=0.04)


@pytest.mark.parametrize(("sampling_rate", "tower_density"), [(0.25, 1), (2, 3)])
def test_commute_times_hold_in_sparser_and_denser_feeds(sampling_rate, tower_density):
    truth, scores = score_simulated_trips(
        users=250, days=7, seed=22, sampling_rate=sampling_rate, tower_density=tower_density
    )
    assert scores["commute minutes"] == pytest.approx(truth["commute minutes"], rel=0.15)
