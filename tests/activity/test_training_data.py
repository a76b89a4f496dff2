"""The stays, labels and check-ins that the model is trained on."""

from datetime import timedelta

import pandas as pd
import pytest

from tests.activity.factories import (
    DATE,
    load_training_data,
    make_time,
    make_visit_chains,
    make_visit_labels,
)
from tests.support import run_cli, write_inbox_file, write_settings
from urban_assets.activity import training_data
from urban_assets.activity.chains import MEDICAL, MISSING
from urban_assets.planner.windows import DateIndex
from urban_assets.querying import query
from urban_assets.tables.inputs import LABELS, RAW_CHECKINS


def get_date(day_number):
    return DATE + timedelta(day_number - 1)


def make_checkins(times, category):
    columns = {"user_id": "c", "venue_id": "v", "category": category, "lon": 0.05, "lat": 0.01}
    return pd.DataFrame({"time": times, **columns})


def test_sample_is_bounded_and_includes_labelled_chains_of_any_date(tmp_path, monkeypatch):
    monkeypatch.setattr(training_data, "SAMPLE_STAY_COUNT", 60)
    stays = pd.concat([make_visit_chains("B", 200), make_visit_chains("B", 200, get_date(30))])
    labels = [make_visit_labels({"B": "S"}, range(5), day) for day in (DATE, get_date(30))]
    data = load_training_data(tmp_path, stays, {LABELS: pd.concat(labels)})
    assert (data.labels != MISSING).sum() == 10
    assert 45 < len(data.chains) < 130
    assert (data.chains["started_at"] >= make_time(24)).sum() == 5 * 3
    assert set(data.chains.groupby(["user_id", "epoch_day"]).size()) == {3}


def test_labelled_chains_are_capped_on_dates_that_have_stays(monkeypatch):
    monkeypatch.setattr(training_data, "MAX_LABELLED_CHAINS", 4)
    labels = pd.concat(make_visit_labels({"B": "S"}, range(9), get_date(n)) for n in (1, 1, 2))
    days = training_data.select_labelled_days(labels, [DATE], "UTC")
    assert days["user_id"].nunique() == len(days) == 4 and set(days["date"].dt.date) == {DATE}


def test_checkins_are_counted_by_local_hour(tmp_path):
    # In UTC+05:45, these are Wednesday 09:55, Wednesday 10:00 twice, and Saturday 00:45.
    times = [make_time(hour) for hour in (4 + 1 / 6, 4.25, 4.25, 48 + 19)]
    frames = {RAW_CHECKINS: make_checkins(times, "Hospital")}
    data = load_training_data(tmp_path, make_visit_chains("B"), frames, "Asia/Kathmandu")
    assert data.checkin_counts[[9, 10, 0], MEDICAL].tolist() == [1, 2, 1]
    assert data.checkin_counts.sum() == 4
    assert data.venues[["activity", "weight"]].to_numpy().tolist() == [["M", 1]]


@pytest.mark.slow
def test_labels_after_baseline_train_model_and_later_checkins_do_not(home):
    def write_day(day_number, category):
        day = get_date(day_number)
        times = pd.Series([make_time(hour, day) for hour in range(24)])
        lon = 0.01 + 0.04 * times.dt.hour.between(15, 17)
        records = [
            pd.DataFrame({"user_id": u, "time": times, "lon": lon, "lat": 0.01}) for u in "abc"
        ]
        write_inbox_file(home, "city", f"signalling/{day}.csv", pd.concat(records))
        write_inbox_file(
            home, "city", f"checkins/{day}.csv", make_checkins([make_time(9, day)], category)
        )

    def run_and_read_model():
        run_cli(home, "run", "--until", "uaim_model")
        return query(home, "SELECT told_apart, md5(weights) AS digest FROM uaim_model")

    write_settings(home, "city", timezone="UTC")
    for day_number in range(1, 17):
        write_day(day_number, "Hospital")
    labels = pd.DataFrame({"user_id": list("abc"), "time": make_time(16, get_date(15))})
    write_inbox_file(home, "city", "labels/a.csv", labels.assign(activity="T"))
    model = run_and_read_model()
    assert model["told_apart"].item() == "HWTMO"
    write_day(17, "Gym")
    pd.testing.assert_frame_equal(run_and_read_model(), model)


@pytest.mark.parametrize(
    ("first_day", "day_count", "expected_count"),
    [(-399, 420, 414), (1, 44, 14), (1, 365, 360), (100, 20, 14), (100, 179, 90), (1, 0, 0)],
)
def test_checkin_history_ends_at_baseline_or_last_step(first_day, day_count, expected_count):
    checkins = DateIndex({get_date(first_day + offset): 9 for offset in range(day_count)})
    signalling = DateIndex({get_date(day_number): 9 for day_number in range(1, 31)})
    assert checkins.select_history(signalling) == checkins.dates[:expected_count]
