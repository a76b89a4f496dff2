import numpy as np
import pandas as pd
import pytest

from benchmarks.replay import TIMEZONE, Replay
from benchmarks.replay_diaries import read_diaries, split_households
from benchmarks.trips import summarise_trips
from tests.travel.itinerary_factories import detect_stays
from urban_assets.travel.api import find_linked_trips


@pytest.fixture(scope="module")
def replay(real_data):
    return Replay(person_count=500, day_count=7, seed=2)


def test_reported_stays_are_those_of_the_diaries(replay):
    diaries = pd.read_csv(replay.directory / "stays.csv").query("activity != 'H'")
    diaries = diaries.assign(user_id="p" + diaries["person"].astype(str)).dropna(subset="leave_min")
    diaries = diaries.merge(replay.people[["user_id", "reported_date"]])
    stays = replay.stays.query("is_reported and activity != 'H'")
    stays = stays.sort_values("user_id", kind="stable")
    diaries = diaries.sort_values(["user_id", "seq"])
    midnights = pd.to_datetime(diaries["reported_date"]).dt.tz_localize(TIMEZONE)
    assert set(diaries["fold"]) == {"few", "rest"}
    assert stays["activity"].tolist() == diaries["activity"].tolist()
    assert stays["lon"].to_numpy() == pytest.approx(diaries["lon"].to_numpy(), abs=1e-6)
    expected_starts = midnights + pd.to_timedelta(diaries["arrive_min"], "min")
    assert stays["started_at"].tolist() == expected_starts.tolist()


def test_neighbours_share_no_household_with_replayed_people(replay):
    diaries = read_diaries(replay.directory, ["few"])
    people, neighbours = split_households(diaries, 200, np.random.default_rng(0))
    assert len(people) == 200
    assert {diary.household for diary in people}.isdisjoint(diary.household for diary in neighbours)


def test_replayed_commutes_have_their_reported_times(replay):
    records = pd.concat(map(replay.simulate_records, range(replay.day_count)))
    trips = find_linked_trips(detect_stays(records, TIMEZONE)[0], TIMEZONE, records=records)
    truth, scores = (summarise_trips(rows, TIMEZONE) for rows in (replay.trips, trips))
    assert scores["commute minutes"] == pytest.approx(truth["commute minutes"], rel=0.08)
    share = "commutes under 45 minutes"
    assert scores[share] == pytest.approx(truth[share], abs=0.04)
