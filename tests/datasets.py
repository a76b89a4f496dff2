"""Build `Dataset`s from DataFrames, without a warehouse."""

from datetime import date

import numpy as np
import pyarrow as pa

from urban_assets.hashing import assign_buckets
from urban_resources.cluster import Cluster
from urban_resources.dataset import Dataset, Engine
from urban_resources.parts import BUCKET_COLUMN, write_part

DEFAULT_DATE = date(2024, 1, 1)


def make_dataset(directory, table, rows=None, day=DEFAULT_DATE, memory_gb=4):
    """Store `rows` of `table` under `directory`. With no `rows`, the dataset is empty.

    A daily table is partitioned by the `date` column of `rows`, or else stored under `day`.
    """
    table_directory = directory / table.name
    if rows is None or len(rows) == 0:
        frames = {}
    elif table.date_source and "date" in rows:
        frames = dict(iter(rows.groupby("date")))
    else:
        frames = {day if table.date_source else None: rows}
    partitions = {
        key: [write_part(table_directory, _to_stored_table(table, frame, key))]
        for key, frame in frames.items()
    }
    engine = Engine(Cluster(threads=2), memory_gb, directory)
    return Dataset(table.name, table.schema, table_directory, partitions, engine)


def make_datasets(directory, tables, frames, **options):
    """Return a dataset by name for each of `tables`. `frames` maps a `Table` to its rows."""
    return {
        table.name: make_dataset(directory, table, frames.get(table), **options) for table in tables
    }


def _to_stored_table(table, frame, day):
    """Cast `frame` to the schema, with nulls in absent columns, and add `date` and `bucket`."""
    frame = frame.assign(**{name: None for name in table.columns if name not in frame})
    rows = pa.Table.from_pandas(frame[table.schema.names], preserve_index=False).cast(table.schema)
    if day:
        rows = rows.append_column("date", pa.repeat(day, len(rows)))
    if "user_id" in table.columns:
        buckets = assign_buckets(rows["user_id"])
        rows = rows.append_column(BUCKET_COLUMN, pa.array(buckets))
        rows = rows.take(np.argsort(buckets, kind="stable"))
    return rows
