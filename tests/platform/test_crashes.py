"""Every table stays consistent under kills, a full disk and concurrent access."""

import multiprocessing
import random
import shutil
import subprocess
import sys
import time

import duckdb
import pandas as pd
import pytest

from tests.platform.helpers import assert_tables_equal, make_commuter_records, read_tables
from tests.support import run_cli, shorten_training, write_inbox_file, write_settings
from urban_resources.home import Home

TABLES = ["raw_mps", "stay_chains", "trips", "user_anchors", "uaim_predictions", "od_flows"]

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("short_training")]


def write_input_revision(home, revision):
    daily_records = [make_commuter_records(day_number, seed=revision) for day_number in (1, 2)]
    write_inbox_file(home, "town", "signalling/a.csv", pd.concat(daily_records))


def run_with_short_training(home):
    with shorten_training():
        run_cli(home, "run")


def start_run(home):
    # Preload the libraries, so that a kill interrupts the run and not its imports.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        [
            "tests.platform.test_crashes",
            "urban_assets.defs.update",
            "urban_assets.activity.model",
            "urban_assets.landing.release_builder",
            "torch._dynamo",
        ]
    )
    process = context.Process(target=run_with_short_training, args=(home,))
    process.start()
    return process


def read_catalog_tables(connection):
    connection.execute("SET TimeZone = 'Asia/Shanghai'")
    return {name: connection.sql(f"FROM {name} ORDER BY ALL").df() for name in TABLES}


def assert_tables_consistent(home, revisions):
    with duckdb.connect(home.catalog, read_only=True) as connection:
        assert_match_any_revision(read_catalog_tables(connection), revisions)
    assert_match_any_revision(read_tables(home, TABLES), revisions)


def assert_match_any_revision(tables, revisions):
    for name, frame in tables.items():
        assert any(frame.equals(revision[name]) for revision in revisions), name


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    """A home built from revision 0 of the input, and the expected tables of both revisions."""
    home, revisions = Home(tmp_path_factory.mktemp("home")), {}
    write_settings(home, "town")
    for revision in (1, 0):
        write_input_revision(home, revision)
        run_cli(home, "run")
        revisions[revision] = read_tables(home, TABLES)
    return home, [revisions[0], revisions[1]]


def copy_reference_home(reference, directory):
    home = Home(shutil.copytree(reference[0].root, directory / "home"))
    run_cli(home, "status")
    return home


def test_tables_stay_consistent_after_random_kills(reference, tmp_path):
    home, revisions = copy_reference_home(reference, tmp_path), reference[1]
    start_run(home).join()
    write_input_revision(home, revision := 1)
    start_time = time.monotonic()
    start_run(home).join()
    duration_s = time.monotonic() - start_time

    rng, kill_count, has_finished = random.Random(0), 0, True
    while kill_count < 20:
        if has_finished:
            assert_tables_equal(read_tables(home, TABLES), revisions[revision])
            write_input_revision(home, revision := 1 - revision)
        process = start_run(home)
        process.join(rng.uniform(0, 0.6 * duration_s))
        process.kill()
        process.join()
        assert process.exitcode in (0, -9)
        has_finished = process.exitcode == 0
        kill_count += not has_finished
        assert_tables_consistent(home, revisions)
    run_cli(home, "run")
    assert_tables_equal(read_tables(home, TABLES), revisions[revision])


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    mount_command = ["mount", "-t", "tmpfs", "-o", "size=120m", "tmpfs", disk]
    if not shutil.which("mount") or subprocess.run(mount_command, capture_output=True).returncode:
        pytest.skip("This account cannot mount a tmpfs")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_run_recovers_from_full_disk(reference, small_disk):
    home, revisions = copy_reference_home(reference, small_disk), reference[1]
    write_input_revision(home, 1)
    padding_file = small_disk / "padding_file"
    for free_kb in (0, 150, 600, 1200, 2500):
        padding_file.write_bytes(b"")
        padding_file.write_bytes(bytes(shutil.disk_usage(small_disk).free - free_kb * 1024))
        output = run_cli(home, "run", fails=True)
        assert "space" in output or "disk" in output
        padding_file.unlink()
        assert_tables_consistent(home, revisions)
    run_cli(home, "run")
    assert_tables_equal(read_tables(home, TABLES), revisions[1])


def test_concurrent_runs_do_not_disturb_open_catalog(reference, tmp_path):
    home, revisions = copy_reference_home(reference, tmp_path), reference[1]
    with duckdb.connect(home.catalog) as connection:
        write_input_revision(home, 1)
        runs = [start_run(home), start_run(home)]
        while any(run.is_alive() for run in runs):
            assert_match_any_revision(read_catalog_tables(connection), revisions)
            time.sleep(0.2)
        assert_tables_equal(read_catalog_tables(connection), revisions[1])
    assert [run.exitcode for run in runs] == [0, 0]
    with duckdb.connect(home.catalog, read_only=True) as connection:
        assert_tables_equal(read_catalog_tables(connection), revisions[1])


def test_background_run_stops_on_sigterm(reference, tmp_path):
    home = copy_reference_home(reference, tmp_path)
    write_input_revision(home, 1)
    command = ["sh", "-c", 'trap "" INT; exec "$@"', "sh", sys.executable, "-m", "urban_assets"]
    with subprocess.Popen([*command, "run", "--home", home.root], stderr=subprocess.PIPE) as run:
        next(line for line in run.stderr if b"stay_chains" in line)
        run.terminate()
        remaining_output = run.stderr.read().decode()
    assert (
        run.returncode == 1
        and "Aborted" in remaining_output
        and "published_files" not in remaining_output
    )
    assert_tables_consistent(home, reference[1])
