"""The commands, through Dagster, on a small simulated city."""

import json
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import dagster as dg
import duckdb
import pandas as pd
import pytest

from tests.landing.helpers import find_text
from tests.platform.helpers import (
    CHECKINS_HEADER,
    HEADER,
    assert_tables_equal,
    list_table_files,
    make_commuter_records,
    query_rows,
    read_tables,
)
from tests.storage.helpers import truncate_file
from tests.support import run_cli, write_inbox_file, write_settings
from urban_assets.definitions import build_definitions
from urban_assets.defs.partitions import build_city_date_partitions, list_home_dates
from urban_assets.landing.warehouse import SCHEMAS
from urban_resources.home import Home

REQUIRED_COLUMNS = {
    "raw_mps": "date user_id time cell_id lon lat",
    "raw_checkins": "date user_id time venue_id category lon lat",
    "stay_chains": "date user_id stay_id started_at finished_at lon lat radius_m",
    "trips": "date user_id origin_stay_id destination_stay_id started_at finished_at",
    "user_anchors": "date user_id user_group home_lon home_lat work_lon work_lat",
    "anchor_labels": "date stay_id activity",
    "graph_shards": "date shard",
    "uaim_predictions": "date user_id stay_id started_at finished_at lon lat activity confidence",
    "tlda_patterns": "pattern category probability",
    "tlda_times": "pattern month weekday hour probability",
    "user_patterns": "user_id pattern",
    "poptics_centres": "user_id lon lat radius_m",
    "dsr_grids": "pattern lon lat demand supply dsr",
    "site_priorities": "pattern rank lon lat gain",
    "od_flows": "date origin destination hour activity trips people",
}

pytestmark = pytest.mark.usefixtures("short_training")


@pytest.fixture(scope="module")
def built_home(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("home"))
    run_cli(home, "simulate", "xi'an", "--users", 300, "--days", 5, "--labelled", 0.1)
    write_settings(home, "xi'an", "culture: {fans: {min_checkins: 5}}")
    assert str(home.get_published_directory("xi'an") / "report.html") in run_cli(home, "run")
    return home


@pytest.fixture
def copied_home(built_home, tmp_path):
    return Home(shutil.copytree(built_home.root, tmp_path / "it's [moved] *"))


def open_instance(home):
    return dg.DagsterInstance.from_config(str(home.dagster))


def test_catalog_has_rows_and_required_columns(built_home):
    with duckdb.connect(built_home.catalog, read_only=True) as connection:
        assert {name for (name,) in connection.sql("SHOW TABLES").fetchall()} == set(SCHEMAS)
        for table, columns in REQUIRED_COLUMNS.items():
            relation = connection.sql(f"SELECT city, {columns.replace(' ', ', ')} FROM {table}")
            assert relation.limit(1).fetchall()[0][0] == "xi'an", table


def test_assets_have_description_row_count_and_passing_check(built_home):
    graph = build_definitions(built_home).resolve_asset_graph()
    with open_instance(built_home) as instance:
        for name in SCHEMAS.keys() - {"survey_trips", "survey_shares"}:  # It has no surveys/.
            asset = graph.get(dg.AssetKey(name))
            event = instance.get_latest_materialization_event(asset.key).asset_materialization
            check = instance.get_latest_asset_check_evaluation_record(
                dg.AssetCheckKey(asset.key, "rows_are_valid")
            )
            assert asset.description and "dagster/row_count" in event.metadata
            assert check.evaluation.passed, name


def test_second_run_computes_nothing(built_home):
    previous_paths = list_table_files(built_home, "xi'an")
    with open_instance(built_home) as instance:
        run_count = instance.get_runs_count()
        assert "nothing to compute" in run_cli(built_home, "run")
        assert instance.get_runs_count() == run_count
    assert list_table_files(built_home, "xi'an") == previous_paths


def test_published_files_and_dagster_history_have_no_user_id(built_home):
    user_ids = [
        user_id for (user_id,) in query_rows(built_home, "SELECT DISTINCT user_id FROM raw_mps")
    ]
    for directory in (built_home.dagster, built_home.root / "published"):
        assert find_text(directory, *user_ids) == []
    assert stat.S_IMODE(built_home.warehouse.stat().st_mode) == 0o700


def test_downstream_asset_loads_partition_through_io_manager(built_home):
    @dg.asset(partitions_def=build_city_date_partitions(list_home_dates(built_home)))
    def custom_asset(stay_chains: pd.DataFrame) -> None:
        loaded_frames.append(stay_chains)

    loaded_frames, definitions = [], build_definitions(built_home)
    with open_instance(built_home) as instance:
        dg.materialize(
            [*definitions.assets, custom_asset],
            selection=[custom_asset],
            resources=definitions.resources,
            partition_key="xi'an|2019-04-02",
            instance=instance,
        )
    assert [(len(loaded_frames[0]),)] == query_rows(
        built_home, "SELECT count(*) FROM stay_chains WHERE date = '2019-04-02'"
    )


def test_moved_home_needs_no_recomputation(built_home, copied_home):
    output = run_cli(copied_home, "run")
    assert "raw_mps" not in output and "Telemetry" not in output
    with duckdb.connect(copied_home.catalog, read_only=True) as connection:
        assert connection.sql("SELECT count(*) FROM trips").fetchall() == query_rows(
            built_home, "SELECT count(*) FROM trips"
        )
        assert str(built_home.root) not in str(connection.sql("FROM duckdb_views()").fetchall())


@pytest.mark.parametrize("damage_file", [Path.unlink, truncate_file])
def test_damaged_table_is_rebuilt_after_idle_run(copied_home, damage_file):
    run_cli(copied_home, "run")
    expected = read_tables(copied_home, ["trips"])
    damage_file(min(copied_home.get_table_directory("xi'an", "trips").glob("*.parquet")))
    assert "trips" in run_cli(copied_home, "run")
    assert_tables_equal(read_tables(copied_home, ["trips"]), expected)


def test_deleted_report_is_restored(copied_home):
    run_cli(copied_home, "run")
    shutil.rmtree(copied_home.root / "published")
    run_cli(copied_home, "run")
    assert (copied_home.get_published_directory("xi'an") / "report.html").exists()


def test_newer_format_version_is_rejected(copied_home):
    format_path = copied_home.warehouse / "format.json"
    assert json.loads(format_path.read_text()) == {"version": 2}
    format_path.write_text('{"version": 3}')
    assert "Upgrade urban-assets" in run_cli(copied_home, "run", fails=True)


def test_retraining_moves_the_baseline(copied_home):
    previous_paths = list_table_files(copied_home, "xi'an")
    assert "only 3 of its 14 dates" in run_cli(copied_home, "retrain", "--start", "2019-04-03")
    current_paths = list_table_files(copied_home, "xi'an")
    assert (
        current_paths["raw_mps"] == previous_paths["raw_mps"]
        and current_paths["uaim_model"] != previous_paths["uaim_model"]
    )
    assert "no signalling" in run_cli(copied_home, "retrain", "--start", "2020-01-01", fails=True)


def test_erased_user_is_absent_from_warehouse_and_later_files(copied_home):
    ((user_id,),) = query_rows(
        copied_home,
        "SELECT min(user_id) FROM user_patterns SEMI JOIN uaim_predictions USING (user_id)",
    )
    ((other_row_count,),) = query_rows(
        copied_home, f"SELECT count(*) FROM raw_mps WHERE user_id <> '{user_id}'"
    )
    output = run_cli(copied_home, "erase", user_id)
    assert "still in" in output and "signalling" in output and "checkins" in output

    row_suffix = "2019-04-05 12:00,118.8,32\n"
    later_rows = f"{user_id},{row_suffix}{user_id},never,118.8,32\nnew,{row_suffix}"
    write_inbox_file(copied_home, "xi'an", "signalling/later.csv", HEADER + later_rows)
    run_cli(copied_home, "run")
    assert find_text(copied_home.warehouse, user_id) == []
    assert query_rows(copied_home, "SELECT count(*) FROM raw_mps") == [(other_row_count + 1,)]
    assert (
        query_rows(copied_home, "SELECT reason FROM rejected_rows WHERE file = 'later.csv'")
        == [("erased",)] * 2
    )


def test_city_errors_are_reported_and_isolated(home):
    write_settings(home, "南京")
    write_inbox_file(home, "南京", "signalling/good.csv", make_commuter_records(1))
    write_inbox_file(home, "南京", "signalling/bad.csv", "who,when\n1,2\n")
    write_inbox_file(home, "南京", "check-ins/a.csv", CHECKINS_HEADER)
    write_inbox_file(home, "typo", "city.yaml", "timezon: UTC")
    write_inbox_file(home, "a|b", "city.yaml", "timezone: UTC")
    output = run_cli(home, "run", fails=True)
    for message in ("南京/signalling/bad.csv", "Rename it to checkins", "`timezone`?", "`|`"):
        assert message in output
    # Only `files_are_readable` stores file names, and not in the per-run databases.
    assert {path.name for path in find_text(home.dagster, "bad.csv")} == {"index.db", ".db"}
    assert find_text(home.dagster, "good.csv") == []
    assert query_rows(home, "SELECT DISTINCT city FROM uaim_predictions") == [("南京",)]

    write_inbox_file(home, "南京", "signalling/good.csv", make_commuter_records(3))
    status = run_cli(home, "status", "--city", "南京")
    for message in ("576 rows kept, 0 rejected", "1 day present", "not read yet", "bad.csv"):
        assert message in status
    good_path = home.inbox / "南京/signalling/good.csv"
    assert "--city is other" in run_cli(home, "withdraw", good_path, "--city", "other", fails=True)
    run_cli(home, "withdraw", good_path, fails=True)
    assert query_rows(home, "SELECT DISTINCT date::TEXT FROM uaim_predictions") == [("2019-04-03",)]


def test_sql_prints_csv_and_saves_parquet(built_home, tmp_path):
    query = "SELECT '=1+1' AS category, '+8613' AS user_id, -1.5 AS lon"
    assert run_cli(built_home, "sql", query) == "category,user_id,lon\n'=1+1,+8613,-1.5\n"
    run_cli(built_home, "sql", query, "--out", tmp_path / "a.parquet")
    assert pd.read_parquet(tmp_path / "a.parquet")["category"].tolist() == ["=1+1"]
    run_cli(built_home, "sql", query, "--out", tmp_path / "a.csv")
    assert {(tmp_path / name).stat().st_mode & 0o077 for name in ("a.csv", "a.parquet")} == {0}
    assert "stay_chains" in run_cli(built_home, "sql", "FROM stay_chain", fails=True)
    run_cli(
        built_home,
        "sql",
        "FROM raw_mps",
        "--out",
        built_home.get_published_directory("xi'an") / "a.csv",
        fails=True,
    )
    assert not (built_home.get_published_directory("xi'an") / "a.csv").exists()


def test_simulate_rejects_existing_or_invalid_city(built_home):
    assert "already" in run_cli(built_home, "simulate", "xi'an", fails=True)
    assert "cannot name a city" in run_cli(built_home, "simulate", "../up", fails=True)


def test_help_imports_no_heavy_library():
    code = "import sys, urban_assets.cli.main; print(*sys.modules)"
    module_names = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"dagster", "pandas", "numba", "torch", "duckdb"} & set(module_names)
