"""Staging: each file is read once into typed Parquet parts, split by date and bucket."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_hexdigest

from urban_assets.ingest import limits
from urban_assets.ingest.batch import Batch
from urban_assets.ingest.days import split_by_day
from urban_assets.landing.fingerprint import compute_fingerprint
from urban_assets.landing.ledger import DAILY_SOURCES, SOURCES, TIMED_SOURCES, Staged, StagedDay
from urban_assets.settings import Settings
from urban_assets.settings.sources import Layout
from urban_resources.atomic import sync_file
from urban_resources.buckets import ALL_BUCKETS
from urban_resources.cluster import Cluster
from urban_resources.parts import BUCKET_COLUMN, write_part

type Buffer = dict[date | Literal["undated_parts", "rejected_parts"], list[pa.Table]]

READER_VERSIONS = dict.fromkeys(SOURCES, 2) | {"labels": 4, "venues": 3, "zones": 3}
"""Increment one when its reader returns other rows for the same file, to restage its files."""
READER_VERSION = sum(READER_VERSIONS.values())
BUFFER_BYTES_PER_GB = 80 << 20
"""The size of the write buffer for each GB of `compute.memory_gb`."""
MAX_ROW_GROUPS = 128
MIN_ROW_GROUP_ROWS = 1 << 15


def hash_timezone_rules(settings: Settings, layouts: Iterable[Layout] | None = None) -> str:
    """Hash the `tzdata` files of the city's zone and of `layouts`, by default all in `settings`."""
    if layouts is None:
        sources = [getattr(settings, source) for source in TIMED_SOURCES]
        layouts = [layout for source in sources for layout in (source, *source.files.values())]
    zones = {settings.timezone, *(layout.timezone for layout in layouts if layout.timezone)}
    return compute_fingerprint(settings.timezone, [_hash_zone_file(zone) for zone in sorted(zones)])


@cache
def _hash_zone_file(zone: str) -> str:
    return xxh3_64_hexdigest(files("tzdata.zoneinfo").joinpath(zone).read_bytes())


def hash_reader_settings(source: str, layout: Layout, settings: Settings) -> str:
    """Hash everything but a file's content that determines its staged rows."""
    timezone_digest = hash_timezone_rules(settings, [layout]) if source in TIMED_SOURCES else None
    layout_values = layout.model_dump(exclude_defaults=True)
    return compute_fingerprint(
        READER_VERSIONS[source], layout_values, settings.timezone, timezone_digest
    )


def check_size(size_bytes: int, source: str, name: str) -> None:
    """Raise `UserError` if a file exceeds its reader's limit, so that it is not copied."""
    if name.lower().endswith(".pbf"):
        limits.check_bytes(size_bytes, limits.MAX_OSM_BYTES, "It", limits.CLIP_HINT)
    max_bytes = (
        limits.MAX_FILE_BYTES if source in (*TIMED_SOURCES, "cells") else limits.MAX_PLACES_BYTES
    )
    limits.check_bytes(size_bytes, max_bytes, "It", "Split it into several files.")


def read_batches(path: Path, source: str, layout: Layout, timezone: str) -> Iterator[Batch]:
    # The readers' libraries are slow to import, and most runs read no file.
    from urban_assets.ingest.files import read_file

    return read_file(path, source, layout, timezone)


def stage_batches(
    batches: Iterator[Batch], source: str, settings: Settings, output_directory: Path
) -> Staged:
    """Write `batches` as parts in `output_directory`, and return their index."""
    staged = Staged(directory_name=output_directory.name)

    def write_buffer(buffer: Buffer) -> None:
        while buffer:
            key, tables = buffer.popitem()
            if isinstance(key, date):
                row_groups = _group_by_bucket_range(tables)
                part = write_part(
                    output_directory, row_groups, plain_encoded_columns=["user_id", "venue_id"]
                )
                staged.days[key].parts.append(part)
            else:
                part = write_part(output_directory, pa.concat_tables(tables))
                getattr(staged, key).append(part)
            sync_file(output_directory / part.name)

    # One thread writes while this one continues to read.
    list(Cluster(threads=1).map(write_buffer, _fill_buffers(batches, source, settings, staged)))
    return staged


def _fill_buffers(
    batches: Iterator[Batch], source: str, settings: Settings, staged: Staged
) -> Iterator[Buffer]:
    """Yield buffers that fit in memory, and record dates, digests and notes in `staged`."""
    buffer: Buffer = defaultdict(list)
    buffered_bytes, max_bytes = 0, min(settings.compute.memory_gb, 8) * BUFFER_BYTES_PER_GB
    for valid_rows, rejected_rows, notes in batches:
        staged.notes += [note for note in notes if note not in staged.notes]
        if len(rejected_rows):
            buffer["rejected_parts"].append(rejected_rows)
        if len(valid_rows) and source in TIMED_SOURCES:
            times = [*pc.min_max(valid_rows["time"]).as_py().values()]
            times += filter(None, (staged.first_time, staged.last_time))
            staged.first_time, staged.last_time = min(times), max(times)
        if len(valid_rows) and source == "labels":
            days = split_by_day(valid_rows.select(["user_id", "time"]), settings.timezone)
            staged.label_dates = sorted({*staged.label_dates, *(day for day, *_ in days)})
        if len(valid_rows) and source in DAILY_SOURCES:
            days = split_by_day(valid_rows.drop_columns("row"), settings.timezone)
            for day, rows, digest in days:
                staged_day = staged.days.setdefault(day, StagedDay())
                staged_day.digest = (staged_day.digest + digest) % 2**64
                buffer[day].append(rows)
        elif len(valid_rows):
            buffer["undated_parts"].append(valid_rows)
        buffered_bytes += valid_rows.nbytes + rejected_rows.nbytes
        if buffered_bytes >= max_bytes:
            yield buffer
            buffer, buffered_bytes = defaultdict(list), 0
    yield buffer


def _group_by_bucket_range(tables: list[pa.Table]) -> list[pa.Table]:
    """Regroup `tables`, each sorted by bucket, into one table per bucket range, without copying.

    Sorting each batch separately keeps the sort in the CPU's cache.
    """
    group_count = sum(map(len, tables)) // MIN_ROW_GROUP_ROWS + 1
    ranges = ALL_BUCKETS.split(min(MAX_ROW_GROUPS, 2 ** (group_count.bit_length() - 1)))
    bounds = [np.searchsorted(table[BUCKET_COLUMN].to_numpy(), ranges) for table in tables]
    return [
        pa.concat_tables(
            table[slice(*offsets[index])] for table, offsets in zip(tables, bounds, strict=True)
        )
        for index in range(len(ranges))
    ]
