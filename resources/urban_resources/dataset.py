"""Lazy, read-only views of a city's stored partitions."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from glob import escape
from pathlib import Path
from threading import RLock
from typing import Any, Self

import pandas as pd
import pyarrow as pa
from cachetools import LRUCache

from urban_resources.buckets import ALL_BUCKETS, BucketRange
from urban_resources.cluster import Cluster
from urban_resources.parts import BUCKET_COLUMN, Part, read_part
from urban_resources.sql import open_cursor

_cache: LRUCache[Any, Any] = LRUCache(8)
_cache_lock = RLock()


@dataclass(frozen=True)
class Engine:
    """The cluster, memory limit and scratch directory with which datasets are processed."""

    cluster: Cluster
    memory_gb: float
    scratch_directory: Path

    def split_buckets(self, buckets: BucketRange, peak_bytes: int) -> list[BucketRange]:
        """Split `buckets`, which need `peak_bytes` in total, so that one range per thread fits."""
        # Half of `memory_gb` is reserved for libraries. The 512 MiB cap improves cache locality.
        budget_bytes = min(self.memory_gb * 2**29 / self.cluster.thread_count, 2**29)
        return buckets.split(2 ** math.ceil(math.log2(max(1, peak_bytes / budget_bytes))))


@dataclass(frozen=True)
class Dataset:
    """A picklable selection of partitions and user buckets from one table of one city.

    Attributes:
        name: The table's name, by which SQL refers to it.
        schema: The table's declared columns, without `city`, `date` and `bucket`.
        partitions: The files for each date, in date order. A city-wide table has the key None.
        buckets: The users to read. It has no effect on a table without `user_id`.
    """

    name: str
    schema: pa.Schema
    directory: Path
    partitions: Mapping[date | None, Sequence[Part]]
    engine: Engine
    buckets: BucketRange = ALL_BUCKETS

    @property
    def dates(self) -> list[date]:
        return [day for day in self.partitions if day]

    @property
    def row_count(self) -> int:
        """The row count of all users, regardless of `buckets`."""
        return sum(part.row_count for part in self._parts)

    def count_rows_by_date(self) -> dict[date, int]:
        """Return `row_count` for each date, including dates with no rows."""
        return {day: sum(part.row_count for part in self.partitions[day]) for day in self.dates}

    def select_dates(self, dates: Collection[date]) -> Self:
        """Keep only `dates`. A city-wide table is returned unchanged."""
        partitions = {
            day: parts for day, parts in self.partitions.items() if not day or day in dates
        }
        return replace(self, partitions=partitions)

    def select_buckets(self, buckets: BucketRange) -> Self:
        return replace(self, buckets=buckets)

    def to_arrow(
        self, columns: Sequence[str] | None = None, dictionary_columns: Sequence[str] = ()
    ) -> pa.Table:
        """Read rows in order of date, then bucket. `columns` may include `date` and `bucket`.

        `dictionary_columns` are read dictionary-encoded, which is much faster where values
        repeat. Their dictionaries may hold values that no row has.
        """
        names = list(columns or self.schema.names)
        buckets = self.buckets if "user_id" in self.schema.names else ALL_BUCKETS
        tables = [
            read_part(self.directory, part, names, buckets, dictionary_columns)
            for part in self._parts
            if part.buckets.overlaps(buckets)
        ]
        types = {"date": pa.date32(), BUCKET_COLUMN: pa.uint16()}
        types |= {field.name: field.type for field in self.schema}
        types |= dict.fromkeys(dictionary_columns, pa.dictionary(pa.int32(), pa.string()))
        empty_table = pa.schema(types).empty_table().select(names)
        if any(table.num_columns < len(names) for table in tables):  # Written before an upgrade.
            return pa.concat_tables([empty_table, *tables], promote_options="default")
        return pa.concat_tables(tables) if tables else empty_table

    def to_pandas(
        self, columns: Sequence[str] | None = None, dictionary_columns: Sequence[str] = ()
    ) -> pd.DataFrame:
        """Read as `to_arrow` does. `dictionary_columns` become categorical."""
        return self.to_arrow(columns, dictionary_columns).to_pandas(use_threads=False)

    def load_cached[Result](self, build: Callable[..., Result], *arguments: Any) -> Result:
        """Return `build(all rows as a DataFrame, *arguments)`, computed once in each process."""
        key = (build, arguments, self.name, *(part.name for part in self._parts))
        with _cache_lock:
            if key not in _cache:
                _cache[key] = build(self.select_buckets(ALL_BUCKETS).to_pandas(), *arguments)
            result: Result = _cache[key]
        return result

    def split_buckets(self, bytes_per_row: int, row_count: int | None = None) -> list[BucketRange]:
        """Split `buckets` so that one range on each thread fits in `engine.memory_gb`.

        Args:
            bytes_per_row: The peak memory that processing one row takes.
            row_count: The number of rows in `buckets`. By default, `self.row_count`.
        """
        row_count = self.row_count if row_count is None else row_count
        return self.engine.split_buckets(self.buckets, row_count * bytes_per_row)

    def map_buckets[Result](
        self,
        function: Callable[..., Result],
        ranges: Sequence[BucketRange],
        *other_datasets: Dataset,
    ) -> Iterator[Result]:
        """Yield `function(self, *other_datasets)` for each range in order, computed in parallel."""
        calls = [
            (function, [dataset.select_buckets(buckets) for dataset in (self, *other_datasets)])
            for buckets in ranges
        ]
        if len(calls) == 1 and not self.engine.cluster.scheduler:
            return map(_apply_function, calls)
        return self.engine.cluster.map(_apply_function, calls)

    def query(self, sql: str, *parameters: Any, **tables: Any) -> pd.DataFrame:
        """Stream DuckDB `sql` over this dataset, by its name, and over `tables`.

        `tables` are other datasets, DataFrames or Arrow tables, under their keywords.
        """
        with open_cursor(
            threads=self.engine.cluster.thread_count,
            memory_limit=f"{max(256, int(self.engine.memory_gb * 400))}MB",
            temp_directory=str(self.engine.scratch_directory),
        ) as connection:
            for name, table in {self.name: self, **tables}.items():
                if not isinstance(table, Dataset):
                    connection.register(name, table)
                elif name not in sql:
                    continue
                elif table._parts and table.buckets == ALL_BUCKETS:
                    paths = [escape(str(table.directory / part.name)) for part in table._parts]
                    # Parts written before an upgrade may lack columns.
                    files = connection.read_parquet(
                        paths, hive_partitioning=False, union_by_name=True
                    )
                    connection.register(name, files)
                else:
                    key_columns = [] if None in table.partitions else ["date"]
                    connection.register(name, table.to_arrow([*table.schema.names, *key_columns]))
            return connection.sql(sql, params=parameters or None).to_arrow_table().to_pandas()

    @property
    def _parts(self) -> list[Part]:
        return [part for parts in self.partitions.values() for part in parts]


def _apply_function[Result](call: tuple[Callable[..., Result], Iterable[Dataset]]) -> Result:
    function, datasets = call
    return function(*datasets)
