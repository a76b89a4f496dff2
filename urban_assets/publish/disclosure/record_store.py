"""Disclosure control of any number of records, which arrive in batches, in bounded memory."""

from dataclasses import replace
from functools import partial
from uuid import uuid4

import numpy as np
import pandas as pd
import pyarrow as pa

from urban_assets.publish.disclosure.count_tree import CountTree
from urban_assets.publish.disclosure.hierarchy import Hierarchy
from urban_assets.publish.disclosure.lifetimes import Indices, Lifetimes
from urban_resources.dataset import Engine
from urban_resources.sql import open_cursor

WEIGHT_RESOLUTION = 2.0**-24
"""Sums of multiples of this are exact, so they do not depend on the order of the records."""
MAX_BUFFERED_RECORDS, SHARD_COUNT = 500_000, 512
MAX_REPEATED_RECORDS, BYTES_PER_RECORD = 3_000_000, 200
"""A larger shard is summed by cell and id while it is read, since people repeat their days."""


def prepare_records(rows: pd.DataFrame, hierarchy: Hierarchy) -> pd.DataFrame:
    """Select the record keys, `person` and `weight`. A row with no weight is not a person."""
    columns = {name: rows[name] for name in [*hierarchy.record_keys, "person"]}
    weights = np.round(rows["weight"].to_numpy(float) / WEIGHT_RESOLUTION) * WEIGHT_RESOLUTION
    arrays = {
        name: column.astype("str").array if column.dtype.kind == "O" else column.to_numpy()
        for name, column in columns.items()
    }
    records = pd.DataFrame(arrays | {"weight": weights}, copy=False)
    return records if (weights > 0).all() else records[weights > 0]


class RecordStore:
    """The records of one table. Beyond `MAX_BUFFERED_RECORDS` they are written to disk by shard.

    Args:
        hierarchy: The table's tree.
        engine: Provides the scratch directory, and the number of shards to merge in parallel.
    """

    def __init__(self, hierarchy: Hierarchy, engine: Engine) -> None:
        self.hierarchy, self._cluster = hierarchy, replace(engine.cluster, scheduler=None)
        self._memory_gb = engine.memory_gb
        self._path = engine.scratch_directory / f"{uuid4().hex}.arrow"
        self._buffer: list[pd.DataFrame] = []
        self._writer: pa.ipc.RecordBatchFileWriter | None = None
        self._blocks: list[Indices] = []  # The shard and the row count of each written block.

    def add_records(self, records: pd.DataFrame) -> None:
        if len(records):
            self._buffer.append(records)
        if sum(map(len, self._buffer)) > MAX_BUFFERED_RECORDS:
            self._flush_buffer()

    def merge_small_cells(self, lifetimes: Lifetimes, min_people: int) -> pd.DataFrame:
        """Consume the records, and return the groups of `CountTree`."""
        build_tree = partial(
            CountTree, hierarchy=self.hierarchy, lifetimes=lifetimes, min_people=min_people
        )
        if not self._writer:
            frames, self._buffer = self._buffer, []
            return build_tree(pd.concat(frames)).merge_small_cells() if frames else pd.DataFrame()
        if self._buffer:
            self._flush_buffer()
        self._writer.close()
        depth = self.hierarchy.get_depth(self.hierarchy.shard_key)

        def merge_blocks(task: tuple[Indices, int]) -> tuple[pd.DataFrame, pd.DataFrame]:
            tree = build_tree(self._read_blocks(*task))
            return tree.merge_small_cells(last_depth=depth), tree.list_unassigned_records()

        tasks = self._split_blocks()
        peak_gb = max(row_count for _, row_count in tasks) * BYTES_PER_RECORD / 2**30
        thread_count = np.clip(self._memory_gb / 2 // peak_gb, 1, self._cluster.thread_count)
        results = replace(self._cluster, threads=int(thread_count)).map(merge_blocks, tasks)
        groups, remainders = map(pd.concat, zip(*results, strict=True))
        self._path.unlink()
        return build_tree(remainders, groups=groups).merge_small_cells(first_depth=depth - 1)

    def _flush_buffer(self) -> None:
        records, self._buffer = pd.concat(self._buffer, ignore_index=True), []
        hashes = np.zeros(len(records), np.uint16)
        for key in self.hierarchy.list_shard_keys():
            index, values = self.hierarchy.factorize_key(records, key)
            hashes = hashes * np.uint16(31) + pd.util.hash_array(values).astype(np.uint16)[index]
        shards = hashes % SHARD_COUNT
        rows = pa.Table.from_pandas(records, preserve_index=False).combine_chunks()
        if not self._writer:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            options = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
            self._writer = pa.ipc.new_file(self._path, rows.schema, options=options)
        sizes, (batch,) = np.bincount(shards), rows.to_batches()
        self._blocks.append(np.column_stack([np.flatnonzero(sizes), sizes[sizes > 0]]))
        order = np.argsort(shards, kind="stable")
        for index in np.split(order, np.cumsum(sizes[sizes > 0])[:-1]):
            self._writer.write_batch(batch.take(index))

    def _split_blocks(self) -> list[tuple[Indices, int]]:
        """Return the blocks and the row count of a few whole shards at a time."""
        shards, sizes = np.concatenate(self._blocks).T
        tasks = (np.cumsum(np.bincount(shards, sizes)) // MAX_BUFFERED_RECORDS)[shards]
        blocks = pd.Series(tasks).groupby(tasks).indices.values()
        return [(index, int(sizes[index].sum())) for index in blocks]

    def _read_blocks(self, block_index: Indices, row_count: int) -> pd.DataFrame:
        with pa.OSFile(str(self._path)) as file:
            reader = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(use_threads=False))
            batches = map(reader.get_batch, block_index)
            rows = pa.RecordBatchReader.from_batches(reader.schema, batches)
            if row_count <= MAX_REPEATED_RECORDS:
                return rows.read_all().to_pandas(use_threads=False)
            with open_cursor() as cursor:
                query = "SELECT * EXCLUDE weight, sum(weight) AS weight FROM rows GROUP BY ALL"
                return cursor.register("rows", rows).sql(query).to_arrow_table().to_pandas()
