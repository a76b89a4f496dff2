"""Figures come from all people, however their records are split into batches and shards."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from tests.publish.factories import make_input_datasets
from tests.publish.table_factories import DAY, make_commute_schedule, make_signalling_tables
from urban_assets.hashing import hash_texts
from urban_assets.publish import counting
from urban_assets.publish.context import Context
from urban_assets.publish.disclosure import cell_sums, record_store
from urban_assets.publish.disclosure.cell_sums import CellSums, sum_records
from urban_assets.publish.disclosure.control import DisclosureControl
from urban_assets.publish.disclosure.hierarchy import Hierarchy
from urban_assets.publish.disclosure.lifetimes import Lifetimes
from urban_assets.publish.disclosure.record_store import RecordStore
from urban_assets.publish.subjects import load_subjects
from urban_assets.publish.sum_cache import SumCache
from urban_assets.settings import Settings
from urban_resources.cluster import Cluster
from urban_resources.dataset import Engine

ID_HASHES = hash_texts([f"user-{index}" for index in range(200)])
LIFETIMES = Lifetimes(pd.DataFrame({"start": 0, "stop": 1}, index=ID_HASHES))
HIERARCHY = Hierarchy(
    ["hour", "purpose", "district", "zone"],
    {"district": lambda cells: cells["zone"] // 3},
    known_totals=["hour", "purpose"],
    known_sums=[["purpose"]],
    shard_key="district",
)


def make_records(seed, row_count=600):
    rng = np.random.default_rng(seed)
    columns = {"hour": rng.geometric(0.6, row_count), "zone": rng.geometric(0.15, row_count)}
    purposes = rng.choice(["work", "shop", "clinic"], row_count, p=[0.8, 0.17, 0.03])
    return pd.DataFrame(columns).assign(
        purpose=purposes, person=rng.choice(ID_HASHES, row_count), weight=1.0
    )


def merge_batches(directory, records, batch_count):
    store = RecordStore(HIERARCHY, Engine(Cluster(threads=2), 4, directory))
    for index in range(batch_count):
        store.add_records(records[index::batch_count])
    return HIERARCHY.label_groups(store.merge_small_cells(LIFETIMES, min_people=5))


@pytest.mark.parametrize("seed", range(3))
def test_shards_on_disk_give_the_same_groups(tmp_path, monkeypatch, seed):
    records = make_records(seed)
    expected = merge_batches(tmp_path, records, 1)
    monkeypatch.setattr(record_store, "MAX_BUFFERED_RECORDS", 150)
    monkeypatch.setattr(record_store, "MAX_REPEATED_RECORDS", 150)
    actual, rebatched = (merge_batches(tmp_path, records, count) for count in (3, 7))
    pd.testing.assert_frame_equal(actual, rebatched)
    columns = [*HIERARCHY.list_keys(), "depth", "value"]
    pd.testing.assert_frame_equal(actual[columns], expected[columns])
    # A group that is suppressed above the shard level has no ids, so `people` is a lower bound.
    assert actual["people"].between(5, expected["people"]).all()
    assert not list(tmp_path.iterdir())


def test_exact_sums_drop_levels_and_keep_totals(monkeypatch):
    records = make_records(0)
    cell_count = len(records.groupby(["hour", "purpose"]))
    monkeypatch.setattr(cell_sums, "MAX_EXACT_CELLS", cell_count)
    sums = CellSums(HIERARCHY, is_same_people=False)
    for _, batch in records.groupby(records["person"] % 4):
        sums.add_cells(sum_records(batch, HIERARCHY))
    rows = HIERARCHY.label_groups(sums.combine_cells())
    assert rows["district"].isna().all()
    assert rows["value"].tolist() == records.groupby(["hour", "purpose"]).size().tolist()


def make_commuters(user_count, day_count=3):
    schedule = [
        (activity, point, 24 * day + start, 24 * day + end)
        for day in range(day_count)
        for activity, point, start, end in make_commute_schedule()
    ]
    return make_signalling_tables({f"user-{index}": schedule for index in range(user_count)})


def count_flows(datasets, min_people, cache=None):
    context = Context("city", Settings(timezone="UTC"), datasets, DisclosureControl(min_people))
    return counting.protect_counts(context, cache)["flows"].rows


@pytest.fixture
def flows_only(monkeypatch):
    monkeypatch.setattr(counting, "load_subjects", lambda: {"flows": load_subjects()["flows"]})


@pytest.mark.usefixtures("flows_only")
@pytest.mark.parametrize("min_people", [1, 10])
def test_figures_do_not_depend_on_ranges_or_chunks(tmp_path, monkeypatch, min_people):
    frames = make_commuters(40)
    expected = count_flows(make_input_datasets(tmp_path, frames), min_people)
    assert expected[["value", "people"]].to_numpy().tolist() == [[40, 40]] * 2
    monkeypatch.setattr(counting, "CHUNK_ROWS", 80)
    datasets = make_input_datasets(tmp_path, frames, memory_gb=0.001)
    assert len(datasets["user_days"].split_buckets(counting.BATCH_TABLES["signalling"][1], 80)) > 1
    pd.testing.assert_frame_equal(count_flows(datasets, min_people), expected)


@pytest.mark.usefixtures("flows_only")
def test_private_report_reads_only_new_or_changed_dates(tmp_path, monkeypatch):
    monkeypatch.setattr(counting, "CHUNK_ROWS", 1)
    read_dates, read_batch = [], counting._read_batch
    monkeypatch.setattr(
        counting,
        "_read_batch",
        lambda *arguments: read_dates.extend(arguments[-1].dates) or read_batch(*arguments),
    )
    dates, directory = [DAY + timedelta(offset) for offset in range(3)], tmp_path / "sums"

    def count_trips(datasets, day_count):
        read_dates.clear()
        cache = SumCache(directory)
        selected = {name: rows.select_dates(dates[:day_count]) for name, rows in datasets.items()}
        trip_count = count_flows(selected, 1, cache)["value"].sum()
        cache.delete_unused()
        return trip_count, read_dates, len(list(directory.iterdir()))

    datasets = make_input_datasets(tmp_path, make_commuters(40))
    assert count_trips(datasets, 2) == (80, dates[:2], 2)
    assert count_trips(datasets, 3) == (80, dates[2:], 3)
    next(directory.iterdir()).write_bytes(b"corrupt")
    assert count_trips(datasets, 3)[0] == 80 and len(read_dates) == 1
    assert count_trips(make_input_datasets(tmp_path, make_commuters(39)), 2) == (78, dates[:2], 2)
