"""Census weights over a window of dates: absences, feed changes, sparse tracks and devices."""

from datetime import timedelta

import pandas as pd
import pytest

from tests.datasets import make_datasets
from tests.publish.factories import build_section, make_publication
from tests.publish.table_factories import (
    DAY,
    EAST,
    WEST,
    make_commute_schedule,
    make_signalling_tables,
    make_zones,
)
from urban_assets.settings import Settings
from urban_assets.tables.activity import UAIM_PREDICTIONS
from urban_assets.tables.indicators import CENSUS_WEIGHTS
from urban_assets.tables.mobility import TRIPS, USER_ANCHORS, USER_DAYS
from urban_assets.tables.places import ZONES
from urban_assets.travel.census import compute_census_weights
from urban_assets.travel.flows import FlowInputs, compute_flows
from urban_resources.notes import collect_notes

CENSUS = 1000
INPUT_TABLES = [UAIM_PREDICTIONS, TRIPS, USER_ANCHORS, ZONES]


def make_frames(daily_ids, schedules=None, visitors=()):
    """Return tables in which each date's ids commute, except for those that have `schedules`."""
    stays = {}
    for offset, ids in enumerate(daily_ids):
        for user in ids:
            stays.setdefault(str(user), []).extend(
                (activity, point, 24 * offset + start, 24 * offset + end)
                for activity, point, start, end in (schedules or {}).get(
                    user, make_commute_schedule()
                )
            )
    return make_signalling_tables(stays, set(map(str, visitors))) | {ZONES: make_zones(CENSUS)}


def compute_population(directory, frames, offset, memory_gb=4):
    """Return the population by hour on the date at `offset`, with all dates as its window."""
    day = DAY + timedelta(offset)
    datasets = make_datasets(directory, INPUT_TABLES, frames, memory_gb=memory_gb)
    tables = compute_census_weights(datasets["user_anchors"], datasets["zones"], day)
    weights = {CENSUS_WEIGHTS: tables["census_weights"]}
    datasets |= make_datasets(directory, weights, weights, day=day)
    presence = compute_flows(FlowInputs(**datasets), day, Settings(timezone="UTC"))
    return presence["population_present"].groupby("hour")["population"].sum()


def set_user_group(frames, users, user_group):
    anchors = frames[USER_ANCHORS]
    is_selected = anchors["user_id"].isin(map(str, users))
    anchors.loc[is_selected, ["user_group", "home_lon", "home_lat"]] = user_group, None, None


@pytest.mark.parametrize("first_offset", [0, 3, 7])
@pytest.mark.parametrize("visitors", [(), range(7, 10)], ids=["residents", "misclassified"])
def test_absence_lowers_night_population(tmp_path, first_offset, visitors):
    absence = range(first_offset, first_offset + 7)
    frames = make_frames([range(7 if i in absence else 10) for i in range(14)], visitors=visitors)
    assert compute_population(tmp_path, frames, absence[-1])[3] == pytest.approx(0.7 * CENSUS)
    assert compute_population(tmp_path, frames, absence.stop % 14)[3] == pytest.approx(CENSUS)


@pytest.mark.parametrize(
    "daily_ids",
    [
        pytest.param([range(10)] * 6 + [range(10, 20)], id="ids_change"),
        pytest.param([range(10 * i, 10 * i + 10) for i in range(7)], id="daily_ids"),
        pytest.param([range(2 * i, 2 * i + 10) for i in range(7)], id="staggered_ids"),
        pytest.param([range(10)] * 3 + [range(20)] + [range(10, 20)] * 3, id="mid_date_change"),
        pytest.param([range(10)] * 6 + [range(30)], id="feed_triples"),
        pytest.param([range(30)] * 6 + [range(10)], id="feed_shrinks"),
    ],
)
def test_feed_change_preserves_night_population(tmp_path, daily_ids):
    frames = make_frames(daily_ids)
    for offset in 0, 6:
        assert compute_population(tmp_path, frames, offset)[3] == pytest.approx(CENSUS)


def test_feed_change_adds_note(tmp_path):
    with collect_notes() as notes:
        compute_population(tmp_path, make_frames([range(10), range(30)]), 1)
    assert "changes sharply on 2024-03-06" in notes[0]


def test_absence_is_measured_across_id_change(tmp_path):
    frames = make_frames([range(10)] * 6 + [range(10, 17)])
    assert compute_population(tmp_path, frames, 6)[3] == pytest.approx(0.7 * CENSUS)


def test_visitors_add_to_census(tmp_path):
    frames = make_frames([range(10)] * 4 + [range(13)] * 3, visitors=range(10, 13))
    assert compute_population(tmp_path, frames, 0)[3] == pytest.approx(CENSUS)
    assert compute_population(tmp_path, frames, 6)[3] == pytest.approx(1.3 * CENSUS)


def test_coverage_factor_corrects_record_gaps_and_not_travel(tmp_path):
    schedules = {user: [("H", WEST, 6, 22)] for user in range(6)}
    frames = make_frames([range(10)], schedules)
    population = compute_population(tmp_path, frames, 0)
    assert population[[3, 8, 12]].tolist() == pytest.approx([CENSUS, 0.6 * CENSUS, CENSUS])
    split_population = compute_population(tmp_path, frames, 0, memory_gb=1e-5)
    pd.testing.assert_series_equal(split_population, population, check_exact=True)


def test_commuters_take_mean_weight(tmp_path):
    frames = make_frames([range(12)], {user: [("W", EAST, 9, 17)] for user in (10, 11)})
    set_user_group(frames, [10, 11], "commuter")
    population = compute_population(tmp_path, frames, 0)
    assert population[[3, 12]].tolist() == pytest.approx([CENSUS, 1.2 * CENSUS])


def test_devices_are_not_counted(tmp_path):
    frames, devices = make_frames([range(30)]), range(5, 30)
    set_user_group(frames, devices, "device")
    stays = frames[UAIM_PREDICTIONS]
    frames[UAIM_PREDICTIONS] = stays[~stays["user_id"].isin(map(str, devices))]
    assert len(frames[USER_DAYS]) == 30
    assert compute_population(tmp_path, frames, 0)[12] == pytest.approx(CENSUS)
    private = make_publication(tmp_path, frames, min_people=1)
    assert private.get_rows("signalling_days")["value"].tolist() == [5]
    assert private.get_rows("flows")["value"].sum() == 10
    public = make_publication(tmp_path, frames)
    assert not any(map(public.has_rows, public.tables))


def test_unweighted_date_is_excluded_from_weighted_average(tmp_path):
    frames = make_frames([range(10)] * 2)
    weights = {"zone_id": "west", "population": CENSUS, "residents": 10, "panel_size": 10}
    dates = [DAY, DAY + timedelta(1)]
    frames[CENSUS_WEIGHTS] = pd.DataFrame(weights | {"weight": [100, None], "date": dates})
    publication = make_publication(tmp_path, frames)
    assert publication.get_rows("presence").query("hour == 3")["value"].sum() == CENSUS
    assert "leaves out 1 date" in build_section(publication, "Daily life").paragraphs[0]
