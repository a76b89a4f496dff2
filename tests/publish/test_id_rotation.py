"""The threshold counts people when the operator replaces their ids periodically."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.publish.factories import make_input_datasets, make_publication
from tests.publish.table_factories import (
    DAY,
    EAST,
    WEST,
    fill_missing_columns,
    make_commute_schedule,
    make_signalling_tables,
    make_zones,
)
from urban_assets.publish.batches import Batch
from urban_assets.publish.context import Context
from urban_assets.publish.disclosure.control import DisclosureControl
from urban_assets.publish.disclosure.hierarchy import get_finest_area
from urban_assets.publish.disclosure.lifetimes import Lifetimes
from urban_assets.publish.disclosure.mobility import MAP_SQUARES
from urban_assets.settings import Settings
from urban_assets.tables import activity, culture
from urban_assets.tables.indicators import CENSUS_WEIGHTS
from urban_assets.tables.inputs import RAW_CHECKINS
from urban_assets.tables.places import ZONES
from urban_resources.buckets import ALL_BUCKETS

# The period and phase of the rotation, in hours. A phase of None is random for each person.
ROTATIONS = {"daily": (24, 0), "utc": (24, 8), "staggered": (24, None), "monthly": (720, 48)}
STABLE = (10_000, 0)


def make_rotating_schedules(daily_schedules, rotation, day_offsets, seed=0):
    """Repeat each person's schedule on `day_offsets`, and split it by the id that they have."""
    period, fixed_phase = rotation
    rng, schedules = np.random.default_rng(seed), {}
    for person, schedule in enumerate(daily_schedules):
        phase = int(rng.integers(period)) if fixed_phase is None else fixed_phase
        for offset in day_offsets:
            for purpose, point, start_hour, end_hour in schedule:
                start, end = 24 * offset + start_hour, 24 * offset + end_hour
                while start < end:
                    generation = (start - phase) // period
                    stop = min(end, phase + (generation + 1) * period)
                    stay = (purpose, point, start, stop)
                    schedules.setdefault(f"{person}:{generation}", []).append(stay)
                    start = stop
    return schedules


def make_frames(daily_schedules, rotation, day_offsets=(0, 1, 2, 3, 40, 70), seed=0):
    """Return signalling tables, and a check-in at the start of each stay."""
    frames = make_signalling_tables(
        make_rotating_schedules(daily_schedules, rotation, day_offsets, seed)
    )
    checkins = frames[activity.UAIM_PREDICTIONS].rename(columns={"started_at": "time"})
    return frames | {RAW_CHECKINS: checkins.assign(venue_id="gym", category="Gym")}


def make_model_and_culture_frames(frames):
    """Return model scores and one pattern, in which every id is a fan with demand at `WEST`."""
    user_ids = frames[RAW_CHECKINS]["user_id"].unique()
    id_count, position = len(user_ids), {"lon": WEST[0], "lat": WEST[1]}
    columns_by_table = {
        activity.MODEL_QUALITY: {"people": [id_count], "told_apart": "HWO"},
        culture.CULTURE_SOURCE: {"source": ["checkins"], "fans": id_count},
        culture.PATTERN_NAMES: {"name": ["Gym"]},
        culture.TLDA_PATTERNS: {"category": ["Gym"], "people": id_count},
        culture.PATTERN_PROFILES: {"people": [id_count]},
        culture.PATTERN_SCORES: {"k": [1]},
        culture.DSR_VALIDATION: {"fans": [id_count]},
        culture.DEMAND_KERNELS: {"user_id": user_ids, "sigma_m": 400.0, **position},
        culture.SUPPLY_KERNELS: {"sigma_m": [400.0], **position, "weight": 0.5},
        culture.SITE_CELLS: {"site_lon": [WEST[0]], "site_lat": WEST[1], **position},
        culture.SITE_PRIORITIES: {"people": [float(id_count)], **position},
    }
    tables = {
        table: fill_missing_columns(table, pd.DataFrame(c)) for table, c in columns_by_table.items()
    }
    return tables | {culture.FAN_VISITS: frames[RAW_CHECKINS]}


def list_published_tables(publication):
    return {name for name in publication.tables if publication.has_rows(name)}


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 9), st.integers(1, 5)), min_size=1))
def test_count_people_matches_brute_force(rows):
    groups, starts, lengths = np.array(rows).T
    stops = starts + lengths
    lifetimes = Lifetimes(pd.DataFrame({"start": starts, "stop": stops}))
    expected = [
        max(np.sum((groups == group) & (starts <= time) & (time < stops)) for time in range(10))
        for group in range(groups.max() + 1)
    ]
    assert lifetimes.count_people(groups, np.arange(len(rows))).tolist() == expected


@pytest.mark.parametrize("rotation", ROTATIONS)
def test_nine_people_with_rotating_ids_publish_nothing(tmp_path, rotation):
    frames = make_frames([make_commute_schedule()] * 9, ROTATIONS[rotation])
    frames |= make_model_and_culture_frames(frames)
    assert list_published_tables(make_publication(tmp_path, frames)) == set()


def test_twelve_people_with_stable_ids_publish_every_kind_of_table(tmp_path):
    frames = make_frames([make_commute_schedule()] * 12, STABLE)
    frames |= make_model_and_culture_frames(frames)
    assert list_published_tables(make_publication(tmp_path, frames)) >= {
        *("flows", "visits", "checkins", "calendar", "coverage", "model"),
        *("patterns", "categories", "profiles", "scores", "validation", "surfaces", "sites"),
    }


@pytest.mark.parametrize("seed, rotation", list(enumerate(ROTATIONS)))
def test_every_published_square_has_ten_people(tmp_path, seed, rotation):
    """Thirty people share a home, and the other 20 are spread over up to 8 homes."""
    rng = np.random.default_rng(seed)
    homes = [WEST] * 30 + [(WEST[0], WEST[1] + 0.004 * i) for i in rng.integers(1, 9, 20)]
    frames = make_frames([[("H", home, 0, 24)] for home in homes], ROTATIONS[rotation], seed=seed)
    stays = frames[activity.UAIM_PREDICTIONS]
    stays = stays.assign(
        person=stays["user_id"].str.partition(":")[0],
        square=MAP_SQUARES.locate_points(stays["lon"], stays["lat"]),
    )
    rows = make_publication(tmp_path, frames).get_rows("visits")
    assert rows["square"].notna().any()
    # A merged row contains only the stays that are in no finer row.
    rows = rows.assign(area=get_finest_area(rows, "square")).dropna(subset="area")
    for row in rows.sort_values("depth", ascending=False).itertuples():
        level = rows["depth"].max() - row.depth
        is_member = MAP_SQUARES.merge_to_level(stays["square"], level) == row.area
        people = stays["person"][is_member].nunique()
        assert people >= 10
        assert row.people < people + 10
        stays = stays[~is_member]


def test_daily_ids_publish_same_flows_as_stable_ids(tmp_path):
    expected, actual = (
        make_publication(tmp_path, make_frames([make_commute_schedule()] * 20, rotation)).get_rows(
            "flows"
        )
        for rotation in (STABLE, ROTATIONS["daily"])
    )
    assert expected["people"].tolist() == [20] * 4  # Two trips on each of two day types.
    pd.testing.assert_frame_equal(actual, expected)


def test_secondary_suppression_counts_people(tmp_path):
    """The 3 patients have 18 ids, and would be the total minus the 97 workers."""
    schedules = [make_commute_schedule()] * 97 + [make_commute_schedule(activity="M")] * 3
    rows = make_publication(tmp_path, make_frames(schedules, ROTATIONS["daily"])).get_rows(
        "presence"
    )
    noon = rows[(rows["hour"] == 12) & (rows["day_type"] == 0)]
    assert noon["activity"].isna().tolist() == [True]
    assert noon["people"].tolist() == [100]


def test_census_trimming_counts_people(tmp_path):
    """Six residents with 12 ids on the date have their weight capped at 3 times the others'."""
    frames = make_frames([[("H", WEST, 0, 24)]] * 94 + [[("H", EAST, 0, 24)]] * 6, (24, 8), [0])
    frames[ZONES] = make_zones(188, 12_000)
    frames[CENSUS_WEIGHTS] = frames[ZONES][:2].assign(
        residents=[188, 12], panel_size=[188, 12], weight=[1, 1000], date=DAY
    )
    datasets, settings = make_input_datasets(tmp_path, frames), Settings(timezone="UTC")
    context = Context("city", settings, datasets, DisclosureControl(10))
    batch = Batch(datasets, settings, context.day_types, context.min_residents, [DAY], ALL_BUCKETS)
    west, east = batch.presence.query("hour == 12").groupby("zone")["weight"].sum()
    assert (east / 6) / (west / 94) == pytest.approx(3, rel=1e-5)


def test_lifetimes_ignore_dates_outside_publication(tmp_path):
    """Each id is seen at a different hour of `DAY`, and all overlap only on the next date."""
    schedules = {f"user_{i}": [("H", WEST, i, i + 1), ("H", WEST, 24, 48)] for i in range(20)}
    frames = make_signalling_tables(schedules)
    assert make_publication(tmp_path, frames, dates=[DAY + timedelta(1)]).has_rows("visits")
    assert not make_publication(tmp_path, frames, dates=[DAY]).has_rows("visits")
