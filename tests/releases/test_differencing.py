"""Differencing between all that is ever in `published/`, and between the tables of one release.

A run with new signalling takes several seconds, so by default the records arrive only on the nights
around an event. Set URBAN_TEST_NIGHTLY=1 to deliver one date every night.
"""

import os
from dataclasses import replace
from datetime import date
from itertools import combinations, product
from typing import NamedTuple

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

from tests.publish.factories import make_input_datasets
from tests.publish.table_factories import make_linked_trips, make_signalling_tables, make_zones
from tests.releases.helpers import CITY, get_date, make_range, read_files, read_report_range
from tests.support import run_cli, write_inbox_file, write_settings
from urban_assets.landing import release_builder
from urban_assets.publish.batches import Batch
from urban_assets.publish.context import Context
from urban_assets.publish.disclosure.control import DisclosureControl
from urban_assets.publish.subjects import load_subjects
from urban_assets.settings import Settings
from urban_assets.tables.activity import UAIM_PREDICTIONS
from urban_assets.tables.places import ZONES
from urban_assets.tables.travel import LINKED_TRIPS
from urban_resources.buckets import ALL_BUCKETS

MIN_PEOPLE = 10
WEST, HAMLET, EAST = (118.701, 32.001), (118.731, 32.001), (118.801, 32.001)
CLINIC, GYM = (118.801, 32.201), (118.801, 31.801)
RESIDENCES = {f"user-{index}": HAMLET if index < 3 else WEST for index in range(25)}
# Scattered users make each table's suppressed remainder large, as in a real city. Otherwise
# secondary suppression would hide the cells that the attack needs.
FARMS = {f"farmer-{index}": (119.2 + 0.2 * index, 32.001) for index in range(12)}
HAMLET_USERS = frozenset(user for user, position in RESIDENCES.items() if position == HAMLET)
ERASED_USER, TENTH_PATIENT = "user-24", "user-12"
FIRST_DAY, FIRST_NIGHT, LAST_NIGHT = -6, -2, 8  # Days 0 and 7 are Sundays, which end a week.
ZONE_CHANGE_NIGHT, ERASURE_NIGHT = 2, 4
DELIVERY_NIGHTS = [FIRST_NIGHT, FIRST_NIGHT + 1, ZONE_CHANGE_NIGHT, LAST_NIGHT]
# The clinic reaches the threshold just after the first release. The erasure takes the gym below it.
EVENING_VISITS = {
    **{(f"user-{index}", FIRST_DAY + 1): CLINIC for index in range(3, 12)},
    (TENTH_PATIENT, FIRST_NIGHT + 1): CLINIC,
    **{(f"user-{index}", FIRST_DAY + 2): GYM for index in range(15, 25)},
    **{(user, FIRST_DAY + 3): (lon, lat + 0.03) for user, (lon, lat) in FARMS.items()},
}


class Visit(NamedTuple):
    user_id: str
    day_number: int
    position: tuple[float, float]


class Snapshot(NamedTuple):
    """One publication, with the visits that the warehouse held for its dates when it was seen."""

    visits: list[Visit]
    cells: dict[str, dict[shapely.Geometry, float]]

    def find_visits(self, area):
        positions = {visit.position for visit in self.visits}
        inside = {position for position in positions if area.contains(shapely.Point(position))}
        return {visit for visit in self.visits if visit.position in inside}


def write_signalling(home, day_number):
    """Write one day of hourly records, and return its visits."""
    records, visits = [], set()
    for (user, residence), hour in product((RESIDENCES | FARMS).items(), range(24)):
        # Farmers commute too, since an id that never moves is classified as a device.
        workplace = (residence[0], residence[1] - 0.03) if user in FARMS else EAST
        position = workplace if 8 <= hour < 17 else residence
        if 18 <= hour < 21:
            position = EVENING_VISITS.get((user, day_number), residence)
        records.append((user, f"{get_date(day_number)} {hour:02}:30:00", *position))
        visits.add(Visit(user, day_number, position))
    frame = pd.DataFrame(records, columns=["user_id", "time", "lon", "lat"])
    write_inbox_file(home, CITY, f"signalling/{get_date(day_number)}.csv", frame)
    return visits


def write_zones(home, border_lon):
    boxes = [shapely.box(118.6, 31.9, border_lon, 32.1), shapely.box(118.79, 31.9, 118.9, 32.1)]
    zones = gpd.GeoDataFrame({"zone_id": ["west", "east"]}, geometry=boxes, crs=4326)
    write_inbox_file(home, CITY, "zones/zones.geojson", zones.to_json(drop_id=True))


def record_snapshots(home, visits, snapshots):
    """Add each publication whose files differ in any byte from all of those seen before."""
    for report_path in home.get_published_directory(CITY).rglob("report.html"):
        directory = report_path.parent
        key = hash(frozenset(read_files(directory).items()))
        if key in snapshots:
            continue
        areas = gpd.read_parquet(directory / "areas.parquet").dropna(subset="geometry")
        tables = {
            "stays": gpd.read_parquet(directory / "activity_grid.parquet"),
            **{
                name: areas.merge(
                    pd.read_csv(directory / f"{name}.csv"), left_on="area", right_on="zone"
                )
                for name in ("population_present", "zone_population", "daily_population")
            },
        }
        cells = {
            name: dict(
                rows.groupby("geometry", sort=False)[name if name == "stays" else "population"]
                .sum()
                .items()
            )
            for name, rows in tables.items()
        }
        dates = read_report_range(directory)
        snapshots[key] = Snapshot([v for v in visits if get_date(v.day_number) in dates], cells)


def find_isolated_groups(snapshots):
    """Return each group under the threshold that alone explains the difference of two cells."""
    groups = set()
    for pair in combinations(snapshots.values(), 2):
        for (left, right), column in product([pair, pair[::-1]], pair[0].cells):
            for area, value in left.cells[column].items():
                # A cell that the other publication suppresses is compared with its absence.
                others = [cell for cell in right.cells[column].items() if cell[0].intersects(area)]
                for other_area, other_value in others or [(area, None)]:
                    left_visits, right_visits = (
                        left.find_visits(area),
                        right.find_visits(other_area),
                    )
                    if left_visits & right_visits and (area, value) != (other_area, other_value):
                        groups.add(frozenset(visit.user_id for visit in left_visits ^ right_visits))
    return {group for group in groups if 0 < len(group) < MIN_PEOPLE}


def check_exported_rows(directory, dates):
    """Every export of every subject has rounded counts of people, and only the release's dates."""
    tables = {path.stem: pd.read_csv(path) for path in directory.glob("*.csv")}
    assert "date" in tables["daily_population"]
    for table in tables.values():
        people = table.get("people", pd.Series(dtype=float)).dropna()
        assert (people >= MIN_PEOPLE).all() and (people % MIN_PEOPLE == 0).all()
        assert all(date.fromisoformat(text) in dates for text in set(table.get("date", [])))


def write_empty_private_report(home, city, *_arguments):
    """It is never published, and would take a third of each run."""
    (home.get_city_directory(city) / "report.html").write_text("private")


@pytest.mark.slow
@pytest.mark.usefixtures("short_training")
def test_differencing_isolates_no_group_unless_dates_are_republished(home, monkeypatch):
    monkeypatch.setattr(release_builder, "_write_private_report", write_empty_private_report)
    write_settings(home, CITY, "publish: {interval: week}")
    write_zones(home, border_lon=118.75)
    visits, snapshots, next_day = set(), {}, FIRST_DAY
    for night in range(FIRST_NIGHT, LAST_NIGHT + 1):
        if night in DELIVERY_NIGHTS or os.environ.get("URBAN_TEST_NIGHTLY"):
            visits.update(*(write_signalling(home, day) for day in range(next_day, night + 1)))
            next_day = night + 1
        if night == ZONE_CHANGE_NIGHT:
            write_zones(home, border_lon=118.72)
        if night >= ERASURE_NIGHT:
            visits = {visit for visit in visits if visit.user_id != ERASED_USER}
        run_cli(home, *(["erase", ERASED_USER] if night == ERASURE_NIGHT else ["run"]))
        record_snapshots(home, visits, snapshots)

    assert find_isolated_groups(snapshots) == set()
    directories = sorted(home.get_published_directory(CITY).glob("releases/*"))
    expected = [
        make_range(FIRST_DAY, FIRST_NIGHT),
        make_range(FIRST_NIGHT + 1, 0),
        make_range(1, 7),
    ]
    assert list(map(read_report_range, directories)) == expected
    assert len(snapshots) == len(expected)
    for directory, dates in zip(directories, expected, strict=True):
        check_exported_rows(directory, dates)

    # The control: the same attack succeeds once dates are republished, as a nightly report would.
    for last_day in FIRST_NIGHT, 0:
        run_cli(
            home, "release", "--replace", "--from", get_date(FIRST_DAY), "--to", get_date(last_day)
        )
        record_snapshots(home, visits, snapshots)
    expected_groups = {frozenset([ERASED_USER]), frozenset([TENTH_PATIENT])}
    assert find_isolated_groups(snapshots) >= {*expected_groups, HAMLET_USERS | {ERASED_USER}}


# A finer table, the keys by which another table or a reader knows its totals, and that table.
KNOWN_TOTALS = [
    ("presence", ["day_type", "hour", "zone"], "zone_population"),
    ("daily_population", ["day_type", "hour", "zone"], "zone_population"),
    ("daily_population", ["day", "hour", "zone"], "the date's zone"),
    ("daily_population", ["day", "hour"], "the date's city"),
    ("daily_people", ["day"], "signalling_days"),
    ("daily_trips", ["day_type", "trip_purpose", "time_period"], "linked_flows"),
    ("daily_trips", ["day", "user_group"], "the date's group"),
    ("linked_flows", ["day_type", "time_period", "origin"], "zone_trips"),
    ("linked_flows", ["day_type", "time_period", "destination"], "zone_trips"),
    ("zone_hourly_trips", ["direction", "day_type", "time_period", "zone"], "zone_trips"),
]


@pytest.fixture(scope="module")
def small_group_city(tmp_path_factory):
    """Return the context and the batch of three weekdays with a small group beside each crowd."""
    west, east, far = (10.005, 50.005), (10.055, 50.005), (10.505, 50.305)
    commute = [("H", west, 0, 8), ("W", east, 9, 17), ("H", west, 18, 24)]
    groups = {  # The count, the days and the daily schedule.
        "commuter": (40, [0, 1, 2], commute),
        "colleague": (15, [0, 1, 2], [("H", west, 0, 8), ("W", east, 9, 13), ("H", west, 14, 24)]),
        "patient": (3, [0, 1, 2], [("H", west, 0, 7), ("M", east, 8, 17), ("H", west, 18, 24)]),
        "guard": (2, [0, 2], [("H", west, 0, 8), ("W", far, 9, 22), ("H", west, 23, 24)]),
        "fan": (20, [1], [("H", west, 0, 18), ("T", far, 19, 22), ("H", west, 23, 24)]),
        "visitor": (4, [1], [("H", east, 0, 8), ("S", west, 9, 24)]),
    }
    schedules = {
        f"{name}-{index}": [
            (activity, point, 24 * day + start, 24 * day + end)
            for day in days
            for activity, point, start, end in schedule
        ]
        for name, (count, days, schedule) in groups.items()
        for index in range(count)
    }
    frames = make_signalling_tables(schedules, [f"visitor-{index}" for index in range(4)])
    frames[ZONES] = make_zones()
    frames[LINKED_TRIPS] = make_linked_trips(frames[UAIM_PREDICTIONS], frames[ZONES])
    datasets = make_input_datasets(tmp_path_factory.mktemp("groups"), frames)
    context = Context("city", Settings(timezone="UTC"), datasets, DisclosureControl(MIN_PEOPLE))
    return context, Batch(
        datasets, context.settings, context.day_types, 1, context.dates, ALL_BUCKETS
    )


def count_remainders(context, records, hierarchy, total_keys):
    """Subtract from each total the rows within it, and count the people who then remain."""
    hierarchy = replace(hierarchy, zoning=context.zoning)
    rows = context.protect_counts(records, hierarchy).rows.dropna(subset=total_keys)
    labels = pd.DataFrame({"person": records["person"].to_numpy(), "is_shown": False})
    for key in hierarchy.list_keys():
        index, values = hierarchy.factorize_key(records, key)
        labels[key] = values[index]
    for depth, depth_rows in rows.groupby("depth"):
        keys = hierarchy.list_keys(depth)
        labels["is_shown"] |= pd.MultiIndex.from_frame(labels[keys]).isin(
            list(depth_rows[keys].itertuples(index=False))
        )
    labels = labels[labels.groupby(total_keys)["is_shown"].transform("any") & ~labels["is_shown"]]
    return labels.groupby(total_keys)["person"].nunique().to_numpy()


@pytest.mark.parametrize("name, total_keys, _source", KNOWN_TOTALS)
def test_no_total_of_a_release_isolates_a_group(small_group_city, name, total_keys, _source):
    context, batch = small_group_city
    counts = next(
        counts
        for subject in load_subjects().values()
        for counts in subject.counts
        if counts.name == name
    )
    records, hierarchy = counts.read_records(batch), counts.hierarchy
    assert np.all(count_remainders(context, records, hierarchy, total_keys) >= MIN_PEOPLE)
    # The control: the same subtraction succeeds where the totals are not declared.
    unguarded = replace(hierarchy, known_totals=(), known_sums=())
    assert count_remainders(context, records, unguarded, total_keys).min(initial=99) < MIN_PEOPLE
