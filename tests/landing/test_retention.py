"""`retention.raw_record_days`."""

import shutil
from datetime import datetime, time, timedelta
from functools import cache
from zoneinfo import ZoneInfo

import pandas as pd
import pytest

from tests.landing.helpers import (
    CITY,
    find_text,
    list_originals,
    make_days,
    query_records,
    query_rejection_counts,
    run_until,
    to_records,
)
from tests.platform.helpers import assert_tables_equal, list_table_files, query_rows, read_tables
from tests.support import run_cli, write_inbox_file, write_settings
from urban_assets.landing import retention
from urban_assets.landing.ledger import Ledger, get_ledger_paths
from urban_assets.running import run
from urban_resources.home import Home

AGGREGATES = ["od_flows", "population_present", "census_weights"]
OLD_USER = "user-777"

pytestmark = pytest.mark.usefixtures("short_training")


@cache
def get_today():
    """Read the date on first use, since midnight may pass between collection and this module."""
    return datetime.now(ZoneInfo("Asia/Shanghai")).date()


def make_day(age_days, users=range(12)):
    """Return the records of commuters `age_days` before today."""
    records = make_days(
        1, 1, users=users, start=datetime.combine(get_today() - timedelta(age_days), time())
    )
    return records.assign(lon=records["lon"].mask(records["time"].dt.hour.between(9, 17), 118.85))


def set_retention(home, day_count):
    write_settings(home, CITY, f"retention: {{raw_record_days: {day_count}}}")


@pytest.fixture(scope="module")
def built_home(tmp_path_factory):
    """A complete home with 12 to 9 days ago. `OLD_USER` occurs only on the first two."""
    home = Home(tmp_path_factory.mktemp("home"))
    write_settings(home, CITY)
    old_records = pd.concat(make_day(age, users=[777]) for age in (12, 11))
    invalid_record = make_day(12, users=[777])[:1].assign(lat=999)
    records = pd.concat([old_records, invalid_record, *map(make_day, (12, 11, 10, 9))])
    old_date, recent_date = (get_today() - timedelta(age) for age in (12, 9))
    label = f"{OLD_USER},{old_date} 12:00,W\nuser-001,{recent_date} 12:00,W\n"
    write_inbox_file(home, CITY, "labels/a.csv", f"user_id,time,activity\n{label}")
    write_inbox_file(home, CITY, "signalling/a.csv", old_records)
    run_until(home, "input_files")
    write_inbox_file(home, CITY, "signalling/a.csv", records)
    run_until(home, None)
    shutil.rmtree(home.inbox)
    return home


@pytest.fixture
def home(built_home, tmp_path):
    return Home(shutil.copytree(built_home.root, tmp_path / "home"))


def test_expiry_deletes_records_and_keeps_aggregates(home, tmp_path):
    aggregates, paths = read_tables(home, AGGREGATES), list_table_files(home, CITY)
    assert len(aggregates["od_flows"]) and find_text(home.warehouse, OLD_USER)
    set_retention(home, 10)
    run_cli(home, "run")
    assert find_text(home.warehouse, OLD_USER) == []
    assert query_records(home) == to_records(make_day(10), make_day(9))
    assert query_rows(home, "SELECT user_id FROM labels") == [("user-001",)]
    assert query_rejection_counts(home) == {"expired": 2 * 13 * 24 + 2}
    assert_tables_equal(read_tables(home, AGGREGATES), aggregates)
    for table in ("stay_chains", "uaim_predictions", "uaim_model", "towers"):
        assert set(list_table_files(home, CITY)[table]) <= set(paths[table]), table
    assert (home.get_city_directory(CITY) / "report.html").exists()
    assert run_until(home, None).steps == []

    write_inbox_file(home, CITY, "signalling/late.csv", make_day(12, users=[777]))
    run_until(home, "rejected_rows")
    assert query_rows(home, "SELECT DISTINCT reason FROM rejected_rows") == [("expired",)]
    assert find_text(home.warehouse, OLD_USER) == []

    rebuilt_home = Home(tmp_path / "rebuilt")
    shutil.copytree(home.get_originals_directory(CITY), rebuilt_home.get_originals_directory(CITY))
    shutil.copy(get_ledger_paths(home, CITY)[0], rebuilt_home.get_city_directory(CITY))
    run_until(rebuilt_home, None)
    sql = f"FROM od_flows WHERE date < '{get_today() - timedelta(10)}' ORDER BY ALL"
    assert query_rows(rebuilt_home, sql) == query_rows(home, sql) != []
    assert query_rows(rebuilt_home, "SELECT count(DISTINCT date) FROM od_flows") == [(4,)]


def test_interrupted_expiry_of_all_records_is_completed(home, monkeypatch):
    expected = read_tables(home, [*AGGREGATES, "towers", "model_quality"])
    set_retention(home, 1)
    with monkeypatch.context() as patch:
        patch.setattr(retention, "purge_expired_partitions", lambda *_: 1 / 0)
        assert run(home)[CITY].problems
    run_cli(home, "run")
    assert find_text(home.warehouse, "user-0") == []
    assert_tables_equal(read_tables(home, list(expected)), expected)
    assert run_until(home, None).steps == []

    write_inbox_file(home, CITY, "signalling/older.csv", make_day(20))
    run_cli(home, "run")
    assert query_rows(home, "SELECT count(DISTINCT date) FROM od_flows") == [(5,)]
    assert find_text(home.warehouse, "user-0") == []


def test_blocked_expiry_is_an_error(home):
    set_retention(home, 10)
    write_inbox_file(home, CITY, "zones/a.gpkg", b"not a database")
    assert "raw_record_days are still stored" in run_cli(home, "run", fails=True)
    assert Ledger.load(home, CITY).expired_dates == {}


def test_unreadable_file_expires_by_date_of_receipt(home, monkeypatch):
    set_retention(home, 30)
    path = write_inbox_file(home, CITY, "signalling/unknown.csv", "who,when\nuser-888,2\n")
    run(home)
    path.unlink()
    assert "unknown.csv" in [path.name for path in list_originals(home)]
    monkeypatch.setattr(retention, "get_expiry_cutoff", lambda settings: get_today() + timedelta(1))
    run_until(home, None)
    assert find_text(home.warehouse, "user-888") == []
