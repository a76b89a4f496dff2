"""Complete runs of the `urban` command, at the sizes of the two papers."""

import shutil
from dataclasses import replace
from datetime import timedelta

import pandas as pd

from benchmarks.commands import CITY, create_temporary_home, measure_run, measure_scan_s
from benchmarks.timing import Comparison
from urban_assets.defs.assets import ASSET_GRAPH
from urban_assets.hashing import assign_buckets
from urban_assets.landing.ledger import Ledger
from urban_assets.landing.warehouse import lock_city
from urban_assets.mobility.workflow import BYTES_PER_STAY_RECORD
from urban_assets.planner.state import CityState
from urban_assets.simulate.city import City
from urban_assets.simulate.scenario import PAPER_1_DAY, PAPER_2_CITY, Scenario
from urban_assets.simulate.write import write_city, write_frames
from urban_assets.tables.mobility import STAY_CHAINS, USER_DAYS, WAYPOINTS
from urban_resources.home import Home
from urban_resources.store import Partition

HISTORY_DAYS = 13
BASELINE_USER_COUNT = 5000
RECORD_COLUMNS = ["user_id", "time", "cell_id"]
BASELINE_NAME, TARGET = "a bare DuckDB scan", "at most 12 scans"


def compare_signalling_day(scale: float) -> Comparison:
    """Time one full day, after a small baseline window and 13 days of full-size stays."""
    scenario = replace(PAPER_1_DAY, users=int(PAPER_1_DAY.users * scale), days=15 + HISTORY_DAYS)
    with create_temporary_home() as home:
        prepare_last_day(home, scenario)
        scan_s = measure_scan_s(home.inbox / CITY / "signalling" / "*.csv")
        usage = measure_run(home, "--until", "raw_mps")
        insert_stay_history(home, scenario)
        usage += measure_run(home, "--until", "uaim_predictions")
    description = f"A day of {scenario.users:,} people, to `uaim_predictions`"
    return Comparison(description, BASELINE_NAME, usage.duration_s, scan_s, TARGET, str(usage))


def prepare_last_day(home: Home, scenario: Scenario) -> None:
    """Run the earlier days for a sample of users, and write all users' last day to the inbox."""
    inbox, city, last_index = home.inbox / CITY, City(scenario), scenario.days - 1
    write_city(replace(scenario, days=1, signalling=False), inbox, None)
    write_frames([city.cells], inbox / "cells" / "cells.csv")
    sample = city.signalling(range(last_index), range(min(BASELINE_USER_COUNT, scenario.users)))
    write_frames([sample[RECORD_COLUMNS]], inbox / "signalling" / "baseline.csv")
    measure_run(home)
    shutil.rmtree(inbox / "signalling")
    chunks = (city.signalling(range(last_index, scenario.days), users) for users in city.chunks())
    write_frames((chunk[RECORD_COLUMNS] for chunk in chunks), inbox / "signalling" / "day.csv")


def insert_stay_history(home: Home, scenario: Scenario) -> None:
    """Store true stays for the 13 days before the last, and mark all earlier dates as current."""
    city, last_date = City(scenario), scenario.start + timedelta(scenario.days - 1)
    with lock_city(home, CITY) as store:
        state = CityState(home, CITY, ASSET_GRAPH, Ledger.load(home, CITY))
        for table in ASSET_GRAPH.producers:
            stored = state.read_partitions(table)
            partitions = {
                day: stored[day].model_copy(
                    update={"fingerprint": state.get_expected_fingerprint(table, day)}
                )
                for day in stored
                if day and day < last_date
            }
            if partitions:
                store.commit_partitions(CITY, table, partitions)
        bucket_ranges = state.open_dataset("raw_mps", [last_date]).split_buckets(
            BYTES_PER_STAY_RECORD
        )
        writers = state.open_writers(STAY_CHAINS.name)
        for day_index in range(scenario.days - 1 - HISTORY_DAYS, scenario.days - 1):
            day = scenario.start + timedelta(day_index)
            chunks = (city.stays(range(day_index, day_index + 1), users) for users in city.chunks())
            stays = pd.concat(chunks, ignore_index=True)
            for table, rows in _build_stay_tables(stays, day_index).items():
                buckets = assign_buckets(rows["user_id"])
                parts = [
                    part
                    for span in bucket_ranges
                    for part in writers[table].write_rows(
                        rows[(buckets >= span.start) & (buckets < span.stop)], day, span
                    )
                ]
                fingerprint = state.get_expected_fingerprint(table, day)
                partition = Partition(day=day, fingerprint=fingerprint, parts=parts)
                store.commit_partitions(CITY, table, {day: partition})


def _build_stay_tables(stays: pd.DataFrame, day_index: int) -> dict[str, pd.DataFrame]:
    stays = stays[stays["finished_at"] > stays["started_at"]]
    stays = stays.astype({"user_id": str}).assign(
        stay_id=stays.index + day_index * 10**9, radius_m=300.0, zone_id=None
    )
    days = stays.groupby("user_id", sort=False, observed=True).size().rename("stays").reset_index()
    full_coverage = {"records": 80, "hours_heard": 2**24 - 1, "coverage": 1, "present_hours": 24}
    days = days.assign(**dict.fromkeys(USER_DAYS.columns.keys() - set(days), 0) | full_coverage)
    return {STAY_CHAINS.name: stays, USER_DAYS.name: days, WAYPOINTS.name: stays[:0]}


def compare_checkin_city(scale: float) -> Comparison:
    scenario = replace(PAPER_2_CITY, users=int(PAPER_2_CITY.users * scale))
    with create_temporary_home() as home:
        write_city(scenario, home.inbox / CITY, None)
        scan_s = measure_scan_s(home.inbox / CITY / "checkins" / "*.csv")
        usage = measure_run(home, "--until", "site_priorities")
        remaining_usage = measure_run(home)
        row_count = sum(Ledger.load(home, CITY).count_rows_by_date("checkins").values())
    remark = f"{usage}. Remaining assets: {remaining_usage.duration_s:.1f} s, {remaining_usage}"
    description = f"{row_count:,} check-ins, to `site_priorities`"
    return Comparison(description, BASELINE_NAME, usage.duration_s, scan_s, TARGET, remark)


COMPARISONS = [compare_signalling_day, compare_checkin_city]
