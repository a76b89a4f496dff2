from datetime import date

import numpy as np
import pandas as pd
import pytest

from benchmarks.segments import compute_purity
from tests.datasets import make_dataset
from tests.mobility.factories import TIMEZONE, concat_frames
from tests.travel.itinerary_factories import (
    DEMO_FAN_SHARE,
    HOME_SITE,
    WORK_SITE,
    get_site,
    make_journey,
    make_stays,
    simulate_city,
)
from urban_assets.mobility.api import find_anchors
from urban_assets.tables import TABLES
from urban_assets.travel.api import find_activity_chains, find_segments
from urban_assets.travel.trip_tables import build_user_segments
from urban_resources.buckets import ALL_BUCKETS

WEEKDAYS = [1, 2, 3, 4, 5, 8, 9, 10, 11, 12]
SCHOOL_SITE, SHOP_SITE = get_site(0, 2), get_site(-3)
VENUES = pd.DataFrame([("School", *SCHOOL_SITE)], columns=["category", "lon", "lat"])
ROUTINES = {  # the days, and on each the stays as an activity, a site, and hours from midnight
    "day_worker": (WEEKDAYS, [("W", WORK_SITE, 8, 17)]),
    "student": (WEEKDAYS, [("W", SCHOOL_SITE, 8, 15)]),
    "part_time_worker": ([1, 3, 5, 8, 10, 12], [("W", SHOP_SITE, 13, 17)]),
    "night_worker": (WEEKDAYS, [("W", WORK_SITE, 22, 30)]),
    "on_the_road": (
        WEEKDAYS,
        [("O", get_site(2 * (hour % 4), hour - 6), hour, hour + 0.5) for hour in range(8, 18)],
    ),
    "mostly_at_home": ([2, 6, 9], [("S", SHOP_SITE, 10, 11)]),
}


def make_fortnight(days, visits, user_id):
    """Return the stays of `visits` on `days` of April, and those at home between them."""

    def format_time(day, hours):
        return str(pd.Timestamp(2019, 4, day) + pd.Timedelta(hours=hours))

    rows, arrival = [], format_time(1, 0)
    for day in days:
        rows.append(("H", HOME_SITE, arrival, format_time(day, visits[0][2] - 0.5)))
        rows += [
            (activity, site, format_time(day, start), format_time(day, end))
            for activity, site, start, end in visits
        ]
        arrival = format_time(day, visits[-1][3] + 0.5)
    return make_stays(*rows, ("H", HOME_SITE, arrival, format_time(15, 0)), user_id=user_id)


@pytest.fixture(scope="module")
def chains_and_anchors():
    stays = concat_frames(*(make_fortnight(*routine, name) for name, routine in ROUTINES.items()))
    return find_activity_chains(stays, TIMEZONE), find_anchors(stays, TIMEZONE)


def test_each_routine_gets_its_segment(chains_and_anchors):
    segments = find_segments(*chains_and_anchors, venues=VENUES).set_index("user_id")
    assert segments["segment"].to_dict() == {name: name for name in ROUTINES}


def test_dispersion_and_hours_match_their_definitions(chains_and_anchors):
    worker = find_segments(*chains_and_anchors).set_index("user_id").loc["day_worker"]
    shares = np.array([90, 336 - 100]) / 326  # at work and at home; 10 hours are travel
    assert worker["radius_of_gyration_m"] == pytest.approx(10_000 * np.sqrt(shares.prod()), abs=1)
    assert worker["location_entropy"] == pytest.approx(-shares @ np.log2(shares), abs=1e-5)
    assert (worker["day_count"], worker["weekly_work_hours"]) == (14, 45)


def test_long_outings_without_work_are_out_and_about(chains_and_anchors):
    chains, anchors = chains_and_anchors
    segments = find_segments(chains.assign(other_hours=5), anchors).set_index("user_id")["segment"]
    assert segments[["mostly_at_home", "day_worker"]].tolist() == ["out_and_about", "day_worker"]


def test_driver_who_never_stops_is_on_the_road():
    stays = make_fortnight(WEEKDAYS, [("O", HOME_SITE, 8, 17)], "u").query("activity == 'H'")
    legs = (HOME_SITE, WORK_SITE, "08:00", "12:00"), (WORK_SITE, HOME_SITE, "12:10", "17:00")
    records = concat_frames(
        *(
            make_journey(origin, target, f"{day} {start}", f"{day} {end}")
            for day in WEEKDAYS
            for origin, target, start, end in legs
        )
    )
    chains = find_activity_chains(stays, TIMEZONE, records=records)
    anchors = find_anchors(stays, TIMEZONE).assign(user_group="resident")
    assert find_segments(chains, anchors)["segment"].item() == "on_the_road"


def test_only_residents_with_chains_have_a_segment(chains_and_anchors):
    chains, anchors = chains_and_anchors
    assert find_segments(chains, anchors.assign(user_group="visitor")).empty
    assert find_segments(chains[:0], anchors).empty


@pytest.mark.parametrize("range_count", [1, 8])
def test_stored_segments_equal_those_of_the_api(tmp_path, chains_and_anchors, range_count):
    (chains, anchors), day = chains_and_anchors, date(2019, 4, 14)
    frames = {
        "activity_chains": chains,
        "user_anchors": anchors.assign(date=day, zone_id="Z1"),
        "census_weights": None,
        "zones": None,
        "venues": VENUES.assign(land_use="E", activity="W"),
        "land_cover": None,
    }
    datasets = [make_dataset(tmp_path, TABLES[name], rows) for name, rows in frames.items()]
    segments = concat_frames(
        *(
            build_user_segments(*(dataset.select_buckets(buckets) for dataset in datasets), day)
            for buckets in ALL_BUCKETS.split(range_count)
        )
    ).sort_values("user_id", ignore_index=True)
    expected = find_segments(chains, anchors, venues=VENUES)
    expected = expected.assign(home_zone_id="Z1", weight=1)
    pd.testing.assert_frame_equal(segments[expected.columns], expected, check_dtype=False)


def test_segments_recover_the_roles_of_the_demo_city():
    city, _, stays, anchors = simulate_city(fan_share=DEMO_FAN_SHARE)
    chains = find_activity_chains(stays, TIMEZONE)
    segments = find_segments(chains, anchors, venues=city.venues, land_use=city.landuse)
    people = city.people().query("user_group == 'resident'").merge(segments, on="user_id")
    assert compute_purity(people["segment"], people["role"]) > 0.88
    majorities = people.groupby("segment")["role"].agg(lambda roles: roles.mode()[0])
    assert majorities.drop("on_the_road", errors="ignore").to_dict() == {
        "day_worker": "commuter",
        "mostly_at_home": "not working",
        "night_worker": "night worker",
        "out_and_about": "not working",
        "part_time_worker": "part-timer",
        "student": "student",
    }
