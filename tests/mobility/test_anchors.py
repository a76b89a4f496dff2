"""Classification of residents, and selection of homes and workplaces."""

from datetime import date

import pandas as pd
import pytest

from benchmarks.stays_scores import compute_anchors, score_anchors, score_false_workplaces
from tests.mobility.factories import (
    COMMUTE,
    SITE_A,
    SITE_B,
    SITE_C,
    concat_frames,
    get_anchors,
    make_days,
    make_records,
    make_visit,
)
from urban_assets.geo.plane import compute_distance_m
from urban_assets.simulate.city import City
from urban_assets.simulate.scenario import Scenario

WEEK, WEEKDAYS, WEEKEND = range(1, 8), range(1, 6), (6, 7)
NIGHT_SHIFT = (SITE_A, "00:00", "07:00"), (SITE_B, "08:00", "18:00"), (SITE_A, "19:00", "23:30")
ALL_DAY_AT_A = (SITE_A, "00:00", "23:30")


def test_stationary_user_has_home_and_no_workplace(build_tables):
    tables = build_tables(make_days([1, 2, 3], ALL_DAY_AT_A))
    assert get_anchors(tables) == ("resident", SITE_A, None)
    assert tables["user_anchors"]["routine"].tolist() == ["H-H"]


@pytest.mark.parametrize(
    ("land_use", "expected"),
    [
        ({SITE_A: "M", SITE_B: "R"}, (SITE_B, SITE_A, "W-H")),
        ({SITE_A: "R", SITE_B: "M"}, (SITE_A, SITE_B, "H-W")),
        ({SITE_A: "M", SITE_B: "M"}, (SITE_A, SITE_B, "H-W")),
        ({SITE_A: "R", SITE_B: "R"}, (SITE_A, SITE_B, "H-W")),
        ({SITE_B: "R"}, (SITE_A, SITE_B, "H-W")),
        (None, (SITE_A, SITE_B, "H-W")),
    ],
)
def test_night_worker_requires_unambiguous_land_use(build_tables, land_use, expected):
    tables = build_tables(make_days([1, 2], *NIGHT_SHIFT), land_use=land_use)
    assert (*get_anchors(tables)[1:], *tables["user_anchors"]["routine"]) == expected


def test_days_off_identify_night_worker_without_land_use(build_tables):
    shifts = make_days(
        WEEKDAYS, (SITE_B, "00:00", "06:00"), (SITE_A, "07:00", "21:00"), (SITE_B, "22:00", "23:30")
    )
    tables = build_tables(shifts, make_days(WEEKEND, ALL_DAY_AT_A))
    assert get_anchors(tables) == ("resident", SITE_A, SITE_B)


def test_days_off_override_misleading_land_use(build_tables):
    tables = build_tables(
        make_days(WEEKDAYS, *COMMUTE),
        make_days(WEEKEND, ALL_DAY_AT_A),
        land_use={SITE_A: "M", SITE_B: "R"},
    )
    assert get_anchors(tables) == ("resident", SITE_A, SITE_B)


def test_unobserved_night_is_not_home_evidence(build_tables):
    office_days, evenings = (
        make_days(WEEKDAYS, (SITE_B, "09:00", "17:00")),
        make_days([3, 5], (SITE_A, "20:00", "23:00")),
    )
    tables = build_tables(office_days, evenings, make_visit(SITE_A, "6 05:00", "6 12:00"))
    assert get_anchors(tables) == ("resident", SITE_A, SITE_B)


def test_short_visits_are_not_work(build_tables):
    records = make_days(
        [1, 2, 3],
        (SITE_A, "00:00", "10:00"),
        (SITE_B, "10:30", "12:00"),
        (SITE_A, "12:30", "23:30"),
    )
    assert get_anchors(build_tables(records)) == ("resident", SITE_A, None)


def test_multi_day_absence_does_not_change_workplace(build_tables):
    travel_records = (
        make_visit(SITE_C, "6 10:00", "10 20:00"),
        make_visit(SITE_A, "10 21:00", "10 23:30"),
    )
    prior_records = make_visit(SITE_A, "6 00:00", "6 09:00")
    non_worker, worker = (make_days(WEEKDAYS, *day) for day in ([ALL_DAY_AT_A], COMMUTE))
    tables = build_tables(
        worker,
        prior_records,
        *travel_records,
        concat_frames(non_worker, prior_records, *travel_records).assign(user_id="non-worker"),
    )
    assert get_anchors(tables) == ("resident", SITE_A, SITE_B)
    assert get_anchors(tables, "non-worker") == ("resident", SITE_A, None)


@pytest.mark.parametrize(
    ("days", "weekend", "expected_work"),
    [
        ([6, 7], ["Sat", "Sun"], None),
        ([6, 7], ["Thu", "Fri"], SITE_B),
        ([2, 4], ["Sat", "Sun"], SITE_B),
        ([2], ["Sat", "Sun"], None),
    ],
)
def test_workplace_requires_minimum_share_of_dates_with_weekends_halved(
    build_tables, days, weekend, expected_work
):
    week = make_days(days, *COMMUTE), make_days(sorted({*WEEK} - {*days}), ALL_DAY_AT_A)
    tables = build_tables(*week, activity={"weekend": weekend})
    assert get_anchors(tables) == ("resident", SITE_A, expected_work)


def test_employment_land_allows_weekend_and_full_day_work(build_tables):
    weekends = make_days(WEEKDAYS, ALL_DAY_AT_A), make_days(WEEKEND, *COMMUTE)
    overnight_shift = (
        make_days([1, 4, 5, 6, 7], ALL_DAY_AT_A),
        make_days([2], *COMMUTE[:1]),
        make_visit(SITE_B, "2 09:00", "3 17:00"),
    )
    for week in (weekends, overnight_shift):
        tables = build_tables(*week, land_use={SITE_A: "R", SITE_B: "M"})
        assert get_anchors(tables) == ("resident", SITE_A, SITE_B)


@pytest.mark.parametrize(("start_hour", "end_hour"), [(4, 12), (2, 14)])
def test_early_shift_is_day_work(build_tables, start_hour, end_hour):
    shift = SITE_B, f"{start_hour}:00", f"{end_hour}:00"
    visits = (SITE_A, "00:00", f"{start_hour - 1}:30"), shift, (SITE_A, f"{end_hour}:30", "23:30")
    tables = build_tables(make_days(WEEKDAYS, *visits), make_days(WEEKEND, ALL_DAY_AT_A))
    assert (*get_anchors(tables)[1:], *tables["user_anchors"]["routine"]) == (SITE_A, SITE_B, "H-W")


def test_resident_rule_uses_stays_span_and_coverage(build_tables):
    days = range(1, 15)
    transit_records = [
        make_records((121 + day / 10, 30), f"{day} 08:00", user_id="transit") for day in days
    ]
    transit_records += [
        make_records((121 + day / 10, 31), f"{day} 18:00", user_id="transit") for day in days
    ]
    sparse_records = [
        make_records(SITE_A, f"{day} 19:00", f"{day} 22:00", user_id="sparse")
        for day in (6, 8, 10, 12, 14)
    ]
    repeat_visitor = make_days([1, 13, 14], ALL_DAY_AT_A, user_id="repeat visitor")
    residents = [make_days(days, ALL_DAY_AT_A, user_id=f"resident {index}") for index in range(12)]
    tables = build_tables(*transit_records, *sparse_records, repeat_visitor, *residents)
    groups = tables["user_anchors"].set_index("user_id")["user_group"]
    assert groups[["transit", "sparse", "repeat visitor"]].tolist() == [
        "visitor",
        "resident",
        "visitor",
    ]


def test_anchor_accuracy_on_simulated_city():
    city = City(Scenario(users=600, seed=6))
    users, anchors = city.people(), compute_anchors(city, city.signalling())
    assert score_anchors(users, anchors, "home") >= 0.97
    assert score_anchors(users, anchors, "work") >= 0.94
    assert score_false_workplaces(users, anchors) <= 0.1
    groups = users.merge(anchors, on="user_id")
    assert (groups["user_group_x"] == groups["user_group_y"]).mean() >= 0.98


@pytest.mark.parametrize(
    ("hours", "expected_work"), [([10] * 6, SITE_B), ([9, 14, 10, 15, 11, 16], None)]
)
def test_short_visits_are_work_only_with_regular_arrivals(build_tables, hours, expected_work):
    days = [
        make_days(
            [day],
            (SITE_A, "00:00", f"{hour - 1}:30"),
            (SITE_B, f"{hour}:00", f"{hour + 2}:30"),
            (SITE_A, f"{hour + 3}:00", "23:30"),
        )
        for day, hour in enumerate(hours, 1)
    ]
    assert get_anchors(build_tables(*days)) == ("resident", SITE_A, expected_work)


@pytest.mark.parametrize(
    ("land_use", "expected_group", "expected_work"),
    [
        ({SITE_C: "M"}, "commuter", SITE_C),
        ({SITE_C: "R"}, "resident", None),
        (None, "commuter", SITE_C),
    ],
)
def test_daytime_only_user_has_no_home(build_tables, land_use, expected_group, expected_work):
    tables = build_tables(make_days([1, 2, 3], (SITE_C, "09:00", "17:00")), land_use=land_use)
    assert get_anchors(tables) == (expected_group, None, expected_work)


@pytest.mark.parametrize(
    ("land_use_code", "expected_work", "expected_routine"),
    [("R", None, "H-H"), ("M", SITE_B, "W-H")],
)
def test_occasional_nights_are_work_except_on_residential_land(
    build_tables, land_use_code, expected_work, expected_routine
):
    night_shifts = make_days([2, 4], (SITE_B, "00:00", "06:30"), (SITE_A, "07:30", "23:30"))
    tables = build_tables(
        night_shifts, make_days([1, 3, 5], ALL_DAY_AT_A), land_use={SITE_B: land_use_code}
    )
    assert get_anchors(tables) == ("resident", SITE_A, expected_work)
    assert tables["user_anchors"]["routine"].tolist() == [expected_routine]


def test_home_served_by_two_towers_is_one_place(build_tables):
    second_site = (120.0, 30.007)  # 780 m
    tables = build_tables(
        make_days([1, 2], ALL_DAY_AT_A), make_days([3, 4], (second_site, "00:00", "23:30"))
    )
    group, home, workplace = get_anchors(tables)
    assert (group, workplace) == ("resident", None)
    assert home == pytest.approx((120.0, 30.0035), abs=1e-4)


def test_visitor_has_lodging_and_no_workplace(build_tables):
    visitor, resident = (
        make_days([3, 4, 5], *COMMUTE, user_id="visitor"),
        make_days([1, 3, 4, 7], *COMMUTE),
    )
    tables = build_tables(
        visitor,
        resident,
        make_days(WEEK, ALL_DAY_AT_A, user_id="resident"),
        anchor_date=date(2019, 4, 4),
    )
    assert get_anchors(tables, "visitor") == ("visitor", SITE_A, None)
    assert get_anchors(tables) == ("resident", SITE_A, SITE_B)


def test_resident_rule_is_robust_to_visitor_peak_and_outage(build_tables):
    visitors = [
        make_days([3, 4, 5], ALL_DAY_AT_A, user_id=f"visitor {index}") for index in range(9)
    ]
    residents = [make_days(range(3, 10), *COMMUTE, user_id=user_id) for user_id in "uvwx"]
    tables = build_tables(
        *visitors,
        *residents,
        make_records(SITE_A, "1 12:00", "2 12:00", user_id="outlier"),
        anchor_date=date(2019, 4, 4),
    )
    groups = tables["user_anchors"].groupby("user_group")["user_id"].agg(set)
    assert groups["resident"] == set("uvwx")


def test_home_tie_break_is_independent_of_row_order(build_tables):
    records = concat_frames(
        make_visit(SITE_B, "00:00", "06:00"), make_visit(SITE_A, "3 00:00", "3 06:00")
    )
    for seed in range(2):
        tables = build_tables(records.sample(frac=1, random_state=seed))
        assert get_anchors(tables)[1] == SITE_B


def test_anchors_are_plausible_on_sparse_real_records(build_tables, real_data):
    rows = pd.read_csv(real_data / "hangzhou-signalling/movement.csv", dtype={"id": str})
    records = rows.assign(
        user_id=rows["id"], time=pd.to_datetime(rows["time"].round(), unit="s", utc=True)
    )
    tables = build_tables(records[["user_id", "time", "lon", "lat"]], anchor_date=date(2012, 8, 23))
    users = tables["user_anchors"]
    assert len(users) == 96
    assert (users["user_group"] == "resident").mean() > 0.9
    assert users["home_lon"].notna().mean() > 0.9
    assert (users["routine"] == "W-H").mean() < 0.1
    workers = users.dropna(subset=["home_lon", "work_lon"])
    assert 0.4 < len(workers) / len(users) < 0.8
    commutes_m = compute_distance_m(
        *(workers[name] for name in ("home_lon", "home_lat", "work_lon", "work_lat"))
    )
    assert 2000 < pd.Series(commutes_m).median() < 8000
