"""Visits assembled from constructed days."""

from datetime import date

import pandas as pd
import pytest

from tests.datasets import make_dataset
from tests.mobility.factories import SITE_A, SITE_B, TIMEZONE, parse_time
from urban_assets.tables.places import VENUES
from urban_assets.tables.visitors import VISITOR_DAYS
from urban_assets.visitors.trips import build_visit_tables


def make_days(days, start="00:00", end="23:59", lodging=SITE_A, user_id="u", **columns):
    """Return a row for each of `days`. `start` applies to the first, and `end` to the last."""
    lon, lat = lodging or (None, None)
    defaults = {"status": "visitor", "stop_count": 1, "goes_to_work": False, "weight": 1.0}
    return [
        {
            **{
                "user_id": user_id,
                "date": date(2019, 4, day),
                "lodging_lon": lon,
                "lodging_lat": lat,
            },
            "arrived_at": parse_time(f"{day} {start if day == days[0] else '00:00'}"),
            "departed_at": parse_time(f"{day} {end if day == days[-1] else '23:59'}"),
            "visited_zone_ids": [f"zone {day % 2}"],
            **defaults | columns,
        }
        for day in days
    ]


@pytest.fixture
def build_tables(tmp_path):
    def build(rows, hotels=()):
        other_rows = make_days(range(1, 29), user_id="other", status="local")
        days = make_dataset(tmp_path, VISITOR_DAYS, pd.DataFrame(rows + other_rows))
        venues = pd.DataFrame(list(hotels), columns=["lon", "lat"]).assign(category="Hotel")
        return build_visit_tables(days, make_dataset(tmp_path, VENUES, venues), TIMEZONE)

    return build


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (make_days([5, 6, 7], "15:00", "10:00"), [("overnight", 2, True)]),
        (make_days([5, 7], "15:00", "10:00"), [("overnight", 2, True)]),
        (make_days([5], "01:00", "11:00"), [("overnight", 1, True)]),
        (make_days([5, 6], "18:00", "00:40", None), [("day", 0, True)]),
        (
            make_days([5], "10:00", "20:00", None) + make_days([6], "10:00", "20:00", None),
            [("day", 0, True)] * 2,
        ),
        (make_days([1, 2], end="10:00"), [("overnight", 1, False)]),
        (make_days([28], "15:00", lodging=None), [("undetermined", 0, False)]),
    ],
    ids=["nights", "missing date", "late arrival", "late departure", "two days", "start", "end"],
)
def test_visits_are_split_and_typed(build_tables, rows, expected):
    trips = build_tables(rows)["visitor_trips"]
    assert list(trips[["visit_type", "night_count", "is_complete"]].itertuples(False)) == expected


def test_visit_lists_its_zones_once(build_tables):
    trips = build_tables(make_days([5, 6, 7], "15:00", "10:00"))["visitor_trips"]
    assert [list(zones) for zones in trips["visited_zone_ids"]] == [["zone 0", "zone 1"]]


def test_passage_with_no_stop_is_not_a_visit(build_tables):
    tables = build_tables(make_days([5], "03:40", "04:30", None, stop_count=0))
    assert tables["visitor_trips"].empty and len(tables["through_trips"]) == 1


def test_person_who_comes_weekly_is_not_a_visitor(build_tables):
    rows = [row for day in (2, 9, 16, 23) for row in make_days([day], "10:00", "16:00", None)]
    assert build_tables(rows)["visitor_trips"].empty
    assert len(build_tables(rows[:3])["visitor_trips"]) == 3


@pytest.mark.parametrize(
    "rows",
    [
        make_days([8], status="local") + make_days([24, 25, 26], "15:00", "10:00"),
        make_days([25, 26, 27, 28], "15:00", goes_to_work=True),
        make_days([1, 2, 3, 4], end="10:00") + make_days([25, 26, 27, 28], "15:00"),
        make_days(range(1, 8), end="10:00"),
    ],
    ids=["resident before", "worker", "both ends", "a week at one end"],
)
def test_returning_resident_is_not_a_visitor(build_tables, rows):
    tables = build_tables(rows, hotels=[SITE_B])
    assert tables["visitor_trips"].empty and tables["returning_residents"]["user_id"].tolist() == [
        "u"
    ]


def test_hotel_guest_for_a_week_at_one_end_is_a_visitor(build_tables):
    rows = make_days(range(1, 8), end="10:00")
    assert len(build_tables(rows, hotels=[SITE_A])["visitor_trips"]) == 1


def test_hotel_guest_at_both_ends_is_a_visitor(build_tables):
    rows = make_days([1, 2, 3, 4], end="10:00") + make_days([25, 26, 27, 28], "15:00")
    assert len(build_tables(rows, hotels=[SITE_A])["visitor_trips"]) == 2
