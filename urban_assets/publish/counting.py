"""Computing the subjects' `Counts` from all people, in one pass over the batches of a source."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date, timedelta
from functools import partial

import pandas as pd

from urban_assets.publish.batches import Batch
from urban_assets.publish.context import Context
from urban_assets.publish.declarations import Counts
from urban_assets.publish.disclosure.cell_sums import CellSums, sum_records
from urban_assets.publish.disclosure.control import ProtectedTable
from urban_assets.publish.disclosure.record_store import RecordStore, prepare_records
from urban_assets.publish.provenance import describe_provenance
from urban_assets.publish.subjects import load_subjects
from urban_assets.publish.sum_cache import SumCache
from urban_resources.dataset import Dataset

BATCH_TABLES = {"signalling": ("user_days", 5000), "checkins": ("raw_checkins", 300)}
"""For each source, the table that sets the size of a batch, and the peak bytes for each row."""
CHUNK_ROWS = 150_000
"""A batch has consecutive dates until they hold this many rows, of all people."""
CITY_TABLES = ["zones", "land_cover", "calibration_factors"]
"""The city-wide tables that a batch of the private report can read. They seldom change."""


def protect_counts(context: Context, cache: SumCache | None = None) -> dict[str, ProtectedTable]:
    """Return the protected table of each subject's `counts` that has any record.

    Args:
        context: The publication.
        cache: For the private report, the sums of earlier runs.
    """
    tables = {}
    for source in BATCH_TABLES:
        reader = _SourceReader(context, source)
        results = reader.sum_cells(cache) if context.is_private else reader.merge_cells()
        for counts, groups in results:
            if len(groups):
                tables[counts.name] = _protect_groups(context, counts, groups)
    return tables


def _protect_groups(context: Context, counts: Counts, groups: pd.DataFrame) -> ProtectedTable:
    is_mean = counts.is_daily_mean and "day" not in counts.hierarchy.record_keys
    date_count = len(context.average_dates) if is_mean else 1
    estimate_errors = partial(counts.estimate_errors, context) if counts.estimate_errors else None
    return context.control.protect_groups(groups, counts.hierarchy, date_count, estimate_errors)


class _SourceReader:
    """Reads one source by chunk of dates and range of people, for all of its `Counts`."""

    def __init__(self, context: Context, source: str) -> None:
        self.context, self.source = context, source
        self.counts = [
            replace(counts, hierarchy=replace(counts.hierarchy, zoning=context.zoning))
            for subject in load_subjects().values()
            for counts in subject.counts
            if counts.source == source and (counts.is_reported or not context.is_private)
        ]
        table, self._bytes_per_row = BATCH_TABLES[source]
        self._dataset = context.datasets[table]
        self._datasets = {
            name: dataset
            if not context.is_private or name in CITY_TABLES or None not in dataset.partitions
            else replace(dataset, partitions={})
            for name, dataset in context.datasets.items()
        }

    def merge_cells(self) -> Iterator[tuple[Counts, pd.DataFrame]]:
        """Yield each table's groups of at least `min_people`."""
        engine, min_people = self._dataset.engine, self.context.control.min_people
        stores = {counts.name: RecordStore(counts.hierarchy, engine) for counts in self.counts}
        for dates in _split_dates(self._dataset):
            for frames in self._read_batches(dates):
                for name in list(frames):
                    stores[name].add_records(frames.pop(name))
        lifetimes = self.context.load_lifetimes(self.source)
        for counts in self.counts:
            yield counts, stores.pop(counts.name).merge_small_cells(lifetimes, min_people)

    def sum_cells(self, cache: SumCache | None) -> Iterator[tuple[Counts, pd.DataFrame]]:
        """Yield each table's exact cells. A city of one chunk is not worth caching."""
        sums = {item.name: CellSums(item.hierarchy, is_same_people=True) for item in self.counts}
        chunks = list(_split_dates(self._dataset))
        for dates in chunks:
            sum_chunk = partial(self._sum_chunk, dates)
            if cache and len(chunks) > 1:
                inputs = self._describe_inputs(dates)
                frames = cache.load_frames(dates[0], inputs, list(sums), sum_chunk)
            else:
                frames = sum_chunk()
            for name, cells in frames.items():
                sums[name].add_cells(cells)
        for counts in self.counts:
            yield counts, sums.pop(counts.name).combine_cells()

    def _sum_chunk(self, dates: Sequence[date]) -> Mapping[str, pd.DataFrame]:
        sums = {item.name: CellSums(item.hierarchy, is_same_people=False) for item in self.counts}
        for frames in self._read_batches(dates):
            for name, cells in frames.items():
                sums[name].add_cells(cells)
        return {name: table.combine_cells() for name, table in sums.items()}

    def _read_batches(self, dates: Sequence[date]) -> Iterator[dict[str, pd.DataFrame]]:
        context, dataset = self.context, self._dataset
        ranges = dataset.select_dates(dates).split_buckets(self._bytes_per_row)
        shared = self._datasets, context.settings, context.day_types, context.min_residents
        batches = (Batch(*shared, dates, buckets) for buckets in ranges)
        read_batch = partial(_read_batch, self.counts, context.is_private)
        return iter((dataset.engine.cluster.map if len(ranges) > 1 else map)(read_batch, batches))

    def _describe_inputs(self, dates: Sequence[date]) -> object:
        """Return all that the sums of `dates` depend on. A trip may start on the date before."""
        context, window = self.context, [dates[0] - timedelta(1), *dates]
        parts = {
            name: list(dataset.select_dates(window).partitions.values())
            for name, dataset in self._datasets.items()
        }
        versions = {name: subject.version for name, subject in load_subjects().items()}
        day_types = [context.day_types.get(day) for day in window]
        return (
            self.source,
            window,
            day_types,
            parts,
            versions,
            describe_provenance(context.settings),
        )


def _split_dates(dataset: Dataset) -> Iterator[list[date]]:
    dates, row_count = [], 0
    for day, day_row_count in dataset.count_rows_by_date().items():
        dates.append(day)
        if (row_count := row_count + day_row_count) >= CHUNK_ROWS:
            yield dates
            dates, row_count = [], 0
    if dates:
        yield dates


def _read_batch(
    declared: Sequence[Counts], is_private: bool, batch: Batch
) -> dict[str, pd.DataFrame]:
    """Return each table's records, or for the private report their sums by cell."""
    frames = {}
    for counts in declared:
        if counts.is_daily_mean and not batch.average_dates:
            continue
        if len(rows := counts.read_records(batch)):
            records = prepare_records(rows, counts.hierarchy)
            frames[counts.name] = sum_records(records, counts.hierarchy) if is_private else records
    return frames
