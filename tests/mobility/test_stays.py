import numpy as np
import pandas as pd
import pytest

from benchmarks.noise_models import NoiseModel, simulate_records
from benchmarks.stays_scores import (
    count_covered_stops,
    find_gps_stops,
    read_gps_track,
    score_stays,
    score_travel_in_stays,
    to_naive_times,
)
from tests.mobility.factories import (
    FAR_SITE,
    NEAR_SITE,
    SITE_A,
    SITE_B,
    SITE_C,
    TIMEZONE,
    concat_frames,
    make_days,
    make_records,
    make_visit,
    parse_time,
    summarise_stays,
)
from urban_assets.errors import UserError
from urban_assets.mobility import outings
from urban_assets.mobility.stays import find_stays
from urban_assets.settings.mobility import StaySettings
from urban_assets.simulate.city import City
from urban_assets.simulate.scenario import Scenario


def find_stay_summaries(*frames, **settings):
    return summarise_stays(find_stays(concat_frames(*frames), StaySettings(**settings)))


def test_last_stay_of_track_is_kept():
    stays = find_stay_summaries(make_records(SITE_A, "20:00", "20:30", "21:00"))
    assert stays == [(SITE_A, "01 20:00", "01 21:00")]


def test_stay_is_not_extended_across_long_gap():
    stays = find_stay_summaries(make_visit(SITE_A, "08:00", "09:00"), make_records(SITE_B, "20:00"))
    assert stays == [(SITE_A, "01 08:00", "01 09:00")]


@pytest.mark.parametrize(
    "records",
    [
        make_records(SITE_A, "12:00"),
        concat_frames(make_records(SITE_A, "09:00"), make_records(SITE_B, "12:00")),
    ],
)
def test_isolated_records_produce_no_stay(records):
    assert find_stay_summaries(records) == []


def test_empty_input_returns_typed_frame():
    stays = find_stays(make_records(SITE_A, "12:00")[:0])
    assert stays.empty
    assert stays["started_at"].dtype == "datetime64[us, UTC]"


def test_ping_pong_and_drift_do_not_split_stay():
    noise_records = (
        make_records(NEAR_SITE, "03:10", "09:10", "09:12", "15:40"),
        make_records(FAR_SITE, "12:10:00"),
    )
    [(position, *times)] = find_stay_summaries(
        make_visit(SITE_A, "00:00", "23:30"), *noise_records, make_records(SITE_A, "12:10:20")
    )
    assert times == ["01 00:00", "01 23:30"]
    assert position == pytest.approx(SITE_A, abs=0.001)


def test_drift_burst_does_not_split_stay():
    burst = (
        make_records(FAR_SITE, "12:10:00"),
        make_records(SITE_B, "12:10:30"),
        make_records(SITE_C, "12:11:00"),
    )
    stays = find_stay_summaries(make_visit(SITE_A, "08:00", "18:00"), *burst)
    assert stays == [(SITE_A, "01 08:00", "01 18:00")]


@pytest.mark.parametrize("interval", ["1min", "5min", "15min", "30min", "60min"])
@pytest.mark.parametrize("lon_offset", [0.002, 0.004, 0.007])
def test_isolated_hops_do_not_split_stay(interval, lon_offset):
    rng = np.random.default_rng(0)
    day = make_visit(SITE_A, "00:00", "23:00", interval=interval)
    days = [
        day.assign(
            user_id=user_id,
            lon=SITE_A[0] + lon_offset * np.isin(day.index, rng.choice(day.index[2::3], 3)),
        )
        for user_id in range(50)
    ]
    assert find_stays(concat_frames(*days))["user_id"].tolist() == list(range(50))


@pytest.mark.parametrize("interval", ["1min", "5min", "9min", "30min"])
@pytest.mark.parametrize(("jitter_m", "hop_m"), [(10, 0), (50, 0), (150, 0), (0, 1500), (0, 2000)])
def test_jittered_positions_produce_one_stay(interval, jitter_m, hop_m):
    day = make_visit(SITE_A, "08:00", "17:00", interval=interval)
    x_m, y_m = np.random.default_rng(0).normal(0, jitter_m, (2, len(day)))
    x_m += day.index % 2 * hop_m
    stays = find_stays(day.assign(lon=SITE_A[0] + x_m / 96_300, lat=SITE_A[1] + y_m / 111_200))
    [duration] = stays["finished_at"] - stays["started_at"]
    assert duration >= pd.Timedelta(hours=8.3)


@pytest.mark.parametrize("interval", ["15min", "30min", "120min"])
@pytest.mark.parametrize("lon_offset", [0.004, 0.006, 0.009])
def test_ping_pong_burst_does_not_split_stay(interval, lon_offset):
    hop_records = make_visit((SITE_A[0] + lon_offset, SITE_A[1]), "12:01", "12:21", interval="1min")
    return_records = make_visit(SITE_A, "12:01:30", "12:20:30", interval="1min")
    stays = find_stay_summaries(
        make_visit(SITE_A, "00:00", "22:00", interval=interval), hop_records, return_records
    )
    assert len(stays) == 1


def test_short_commute_is_detected_every_day():
    work_site = (120.0125, 30.0)  # 1,200 m
    days = make_days(
        [1, 2, 3],
        (SITE_A, "00:00", "08:00"),
        (work_site, "08:30", "17:00"),
        (SITE_A, "17:30", "23:30"),
    )
    stays = find_stay_summaries(days)
    assert [position for position, *_ in stays] == [SITE_A, work_site] * 3 + [SITE_A]


@pytest.mark.parametrize("record_count", [1, 2, 10])
def test_distant_records_between_long_gaps_split_stay(record_count):
    distant_records = make_records(
        FAR_SITE, *pd.date_range(parse_time("13:00"), periods=record_count, freq="20s")
    )
    stays = find_stay_summaries(
        make_visit(SITE_A, "06:00", "08:00"), distant_records, make_visit(SITE_A, "19:00", "21:00")
    )
    assert stays == [(SITE_A, "01 06:00", "01 08:00"), (SITE_A, "01 19:00", "01 21:00")]


def test_round_trip_without_stay_splits_stay():
    outing = (
        make_records(SITE_B, "12:15"),
        make_records(FAR_SITE, "12:22"),
        make_records(SITE_C, "12:40"),
    )
    stays = find_stay_summaries(
        make_visit(SITE_A, "08:00", "12:00"), *outing, make_visit(SITE_A, "12:52", "17:52")
    )
    assert [position for position, *_ in stays] == [SITE_A, SITE_A]


def test_places_within_walking_distance_are_not_merged():
    work_site = (120.0, 30.018)  # 2,001 m: 574 s of travel, and 613 s for each stay
    stays = find_stay_summaries(
        make_visit(SITE_A, "00:00", "08:00"), make_visit(work_site, "08:30", "17:00")
    )
    assert stays == [(SITE_A, "01 00:00", "01 08:10"), (work_site, "01 08:19", "01 17:00")]


def test_transit_records_are_excluded_from_stays():
    times = pd.date_range(parse_time("08:02"), periods=12, freq="2min")
    transit_records = make_records((np.linspace(120.004, 120.046, 12), 30.0), *times)
    stays = find_stay_summaries(
        make_visit(SITE_A, "06:00", "08:00"), transit_records, make_visit(SITE_B, "08:26", "10:26")
    )
    assert [span for _, *span in stays] == [["01 06:00", "01 07:59"], ["01 08:27", "01 10:26"]]


def test_single_detour_record_is_short_stay():
    stays = find_stay_summaries(
        make_visit(SITE_A, "08:00", "12:00"),
        make_records(SITE_C, "12:45"),
        make_visit(SITE_B, "13:30", "17:00"),
    )
    assert [position for position, *_ in stays] == [SITE_A, SITE_C, SITE_B]


@pytest.mark.parametrize(
    ("return_time", "hours", "expected_count"),
    [("09:00", 24, 1), ("09:01", 24, 2), ("09:00", 6, 2)],
)
def test_max_silence_hours_limits_gap_within_stay(return_time, hours, expected_count):
    later_records = make_records(SITE_A, f"2 {return_time}", "2 10:00")
    stays = find_stay_summaries(
        make_visit(SITE_A, "08:00", "09:00"), later_records, max_silence_hours=hours
    )
    assert len(stays) == expected_count


@pytest.mark.parametrize(("minutes", "expected_count"), [(5, 1), (12, 1), (13, 0)])
def test_min_minutes_sets_minimum_duration(minutes, expected_count):
    stays = find_stay_summaries(make_records(SITE_A, "08:00", "08:12"), min_minutes=minutes)
    assert len(stays) == expected_count


def test_low_min_minutes_detects_stop_with_two_towers():
    records = (
        make_records(SITE_A, "08:00", "08:04", "08:08"),
        make_records(NEAR_SITE, "08:02", "08:06"),
    )
    stays = find_stay_summaries(*records, min_minutes=5)
    assert [times for _, *times in stays] == [["01 08:00", "01 08:08"]]


def test_simultaneous_records_are_independent_of_row_order():
    records = concat_frames(
        make_visit(SITE_A, "08:00", "12:00"), make_visit(SITE_B, "12:00", "16:00")
    )
    for reordered in (
        records,
        records[::-1],
        records.sort_values(["time", "lon"], ascending=[True, False]),
    ):
        stays = find_stay_summaries(reordered)
        assert stays == [(SITE_A, "01 08:00", "01 11:59"), (SITE_B, "01 12:01", "01 16:00")]


def test_stay_across_antimeridian_is_not_split():
    east_site, west_site = (179.999, -16.8), (-179.999, -16.8)
    [((lon, lat), *_)] = find_stay_summaries(
        make_visit(east_site, "08:00", "12:00"), make_visit(west_site, "08:15", "12:15")
    )
    assert (abs(lon), lat) == pytest.approx((180, -16.8), abs=1e-4)


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda rows: rows.drop(columns="lat"), "columns: lat"),
        (lambda rows: rows.assign(time="08:00"), "timestamps"),
        (lambda rows: rows.assign(user_id=["u", None]), "`user_id` is null"),
        (lambda rows: rows.assign(time=rows["time"].shift()), "`time` is null"),
        (lambda rows: rows.assign(lon=[120, np.nan]), "missing or not in degrees"),
        (lambda rows: rows.assign(lat=3_300_000), "missing or not in degrees"),
    ],
)
def test_invalid_records_raise_user_error(corrupt, message):
    with pytest.raises(UserError, match=message):
        find_stays(corrupt(make_records(SITE_A, "08:00", "09:00")))


@pytest.fixture(scope="module")
def city():
    return City(Scenario(users=150, days=4, seed=5, timezone="UTC"))


def test_stays_are_independent_of_row_order_threads_and_id_dtype(city):
    records = city.signalling()
    expected = find_stays(records, threads=1)
    pd.testing.assert_frame_equal(
        find_stays(records.sample(frac=1, random_state=0), threads=8), expected
    )
    for id_dtype in (int, "category", object):
        stays = find_stays(records.astype({"user_id": id_dtype}), threads=3)
        pd.testing.assert_frame_equal(stays.astype({"user_id": str}), expected)


def test_outing_detection_improves_f1_on_simulated_city(monkeypatch):
    city = City(Scenario(users=400, days=4, seed=5))
    records, truth = city.signalling(), to_naive_times(city.stays(), TIMEZONE)
    f1_score = score_stays(truth, to_naive_times(find_stays(records), TIMEZONE))
    monkeypatch.setattr(
        outings, "classify_absences", lambda features: np.zeros(len(features), bool)
    )
    baseline_f1_score = score_stays(truth, to_naive_times(find_stays(records), TIMEZONE))
    assert f1_score > max(0.9, baseline_f1_score + 0.005)


def test_real_track_stops_are_found_and_travel_is_excluded(real_data):
    fixes, records = read_gps_track(real_data)
    stays = to_naive_times(find_stays(records), "UTC")
    assert score_travel_in_stays(fixes, stays) < 0.02
    assert count_covered_stops(find_gps_stops(fixes, pd.Timedelta(minutes=15)), stays) == 7


def test_slow_fading_produces_few_false_outings():
    city = City(Scenario(seed=7, days=3))
    truth = city.stays(people=range(300))
    end_times = truth.groupby("user_id")["finished_at"].transform("max")
    stationary_stays = truth.assign(finished_at=end_times).drop_duplicates("user_id")
    records = simulate_records(
        city,
        stationary_stays,
        NoiseModel(slow_fading=0.25, slow_fading_s=7200),
        np.random.default_rng(0),
    )
    false_stays_per_user = len(find_stays(records)) / len(stationary_stays) - 1
    assert false_stays_per_user / city.scenario.days < 0.16


def test_fixed_radius_decides_whether_two_sites_are_one_stay():
    visits = make_visit(SITE_A, "08:00", "10:00"), make_visit(NEAR_SITE, "10:30", "12:30")
    small, large = (
        find_stays(concat_frames(*visits), StaySettings(radius_m=radius_m))
        for radius_m in (100, 900)
    )
    assert (small["radius_m"].tolist(), large["radius_m"].tolist()) == ([100, 100], [900])
