"""The IO manager loads the mapped partitions, and validates outputs before it commits them."""

import dagster as dg
import pandas as pd
import pytest

from tests.orchestration.helpers import (
    get_check_findings,
    get_date_partitions,
    list_materialised_days,
    materialise_assets,
)
from tests.platform.helpers import get_date, make_commuter_records, query_rows
from tests.support import run_cli, write_inbox_file, write_settings
from urban_assets.defs.assets import ASSETS
from urban_assets.defs.partitions import CITY_PARTITIONS
from urban_assets.mobility import workflow
from urban_assets.running import run
from urban_resources.home import Home

pytestmark = pytest.mark.usefixtures("short_training")


@pytest.fixture
def home(tmp_path):
    """A home with three days of `raw_mps`."""
    home = Home(tmp_path / "home")
    write_settings(home, "town")
    write_inbox_file(
        home, "town", "signalling/a.csv", pd.concat(map(make_commuter_records, (1, 2, 3)))
    )
    assert run(home, until="raw_mps")["town"].problems == []
    return home


def test_every_dependency_is_a_loaded_argument():
    inputs = [definition for asset in ASSETS for definition in asset.op.ins.values()]
    assert len(inputs) > 90
    assert not any(definition.dagster_type.is_nothing for definition in inputs)


def test_missing_input_error_names_table_and_partition(home):
    (message,) = materialise_assets(home, ["trips"], get_date(2))
    assert "trips reads stay_chains, which is missing" in message and "town|2019-04-02" in message
    assert list_materialised_days(home, "trips") == []


def test_input_missing_on_the_previous_date_fails(home):
    run(home, until="towers")
    assert materialise_assets(home, ["stay_chains", "user_days", "waypoints"], get_date(2)) == []
    (message,) = materialise_assets(home, ["trips"], get_date(2))
    assert "missing for town|2019-04-01." in message


def test_release_fails_on_stale_inputs(home):
    run(home)
    write_settings(home, "town", "stays: {min_minutes: 20}")
    run(home, until="input_files")
    (message,) = materialise_assets(home, ["published_files"])
    assert "needs current inputs" in message and "stay_chains" in message


def test_each_date_receives_only_its_window(home, monkeypatch):
    windows, build_trips = {}, workflow.build_trips

    def record_window(stay_chains, date, timezone):
        windows[date] = stay_chains.dates
        return build_trips(stay_chains, date, timezone)

    monkeypatch.setattr(workflow, "build_trips", record_window)
    run(home, until="trips")
    assert windows == {
        get_date(1): [get_date(1)],
        get_date(2): [get_date(1), get_date(2)],
        get_date(3): [get_date(2), get_date(3)],
    }


def test_invalid_rows_are_not_committed(home, monkeypatch):
    build_towers = workflow.build_towers
    monkeypatch.setattr(
        workflow, "build_towers", lambda *inputs: build_towers(*inputs).assign(radius_m=-1.0)
    )
    (problem,) = run(home, until="towers")["town"].problems
    assert "towers was not stored" in problem and "radius_m > 0" in problem
    assert query_rows(home, "FROM towers") == []
    assert get_check_findings(home, "rows_are_valid", "towers").keys() == {"town"}

    monkeypatch.undo()
    run(home, until="towers")
    assert get_check_findings(home, "rows_are_valid", "towers") == {}


def test_exception_message_is_not_stored_by_dagster(home, monkeypatch):
    def raise_key_error(*_):
        raise KeyError("person-" + "001")

    monkeypatch.setattr(workflow, "build_towers", raise_key_error)
    assert "fault.log" in run_cli(home, "run", fails=True)
    assert "person-001" in (home.get_city_directory("town") / "fault.log").read_text()
    files = [path for path in home.dagster.rglob("*") if path.is_file()]
    assert not any(b"person-001" in path.read_bytes() for path in files)


def test_custom_daily_asset_is_stored_queried_and_erased(home):
    partitions = get_date_partitions(home)

    @dg.asset(partitions_def=partitions)
    def record_counts(raw_mps: pd.DataFrame) -> pd.DataFrame:
        counts = raw_mps.groupby(["date", "user_id"]).size().rename("n").to_frame()
        return counts / 2 if len(set(raw_mps["date"])) == 1 else counts

    @dg.asset(partitions_def=CITY_PARTITIONS)
    def record_total(record_counts: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame({"total": [record_counts["n"].sum()]})

    assets = [record_counts, record_total]
    (message,) = materialise_assets(home, [record_total], extra_assets=assets)
    assert "record_counts, which is missing" in message

    assert (
        materialise_assets(home, [record_counts], get_date(1), get_date(2), extra_assets=assets)
        == []
    )
    assert materialise_assets(home, [record_counts], get_date(3), extra_assets=assets) == []
    assert materialise_assets(home, [record_total], extra_assets=assets) == []
    counts_by_date_sql = (
        "SELECT day(date), count(*), max(n) FROM record_counts GROUP BY ALL ORDER BY ALL"
    )
    assert query_rows(home, counts_by_date_sql) == [(1, 12, 48), (2, 12, 48), (3, 12, 24)]
    assert run_cli(home, "sql", "FROM record_total") == f"city,total\ntown,{12 * 120.0}\n"

    run_cli(home, "erase", "person-001")
    assert query_rows(home, "SELECT count(*) FROM record_counts") == [(33,)]


def test_custom_unpartitioned_asset_reads_all_dates(home):
    @dg.asset
    def city_row_counts(raw_mps: pd.DataFrame) -> pd.DataFrame:
        return raw_mps.groupby("city", as_index=False).size()

    assert (
        materialise_assets(home, [city_row_counts], city=None, extra_assets=[city_row_counts]) == []
    )
    assert query_rows(home, "FROM city_row_counts") == [("town", 3 * 12 * 48)]
