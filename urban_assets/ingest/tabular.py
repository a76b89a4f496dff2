"""A tabular file of any format as column names and batches of rows."""

import csv
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError

from urban_assets.errors import UserError
from urban_assets.ingest import formats, limits
from urban_assets.ingest.delimited import open_delimited
from urban_assets.ingest.raw_table import (
    ROW_NUMBER_COLUMN,
    ParseTask,
    RawTable,
    count_known_names,
    normalise_column_name,
    normalise_name,
)
from urban_assets.ingest.streams import HEAD_BYTES, Stream, list_streams, translate_read_errors
from urban_assets.settings.sources import Layout

THREAD_COUNT = 2
_UNSUPPORTED_PREFIXES = (b"{", b"[{", b"[\n", b"[\r", b"<", b"%PDF", b"ORC\n", b"Obj\x01")
_DATE_PARTITION_NAMES = {"date", "day", "days", "dt", "ds", "t", "ts", "time", "timestamp", "日期"}
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_PARSER_ERRORS = (pa.ArrowInvalid, CalamineError, csv.Error)


@dataclass
class TabularFile:
    tables: list[RawTable]
    notes: list[str]
    """Warnings for the user. Reading may append more."""
    skipped_tables: list[RawTable] = field(default_factory=list)
    """Hidden sheets, and sheets or archive members with no known columns."""

    @property
    def names(self) -> list[str]:
        """The column names. An empty file has none."""
        return self.tables[0].names if self.tables else []

    def iter_batches(self, columns: list[str] | None = None) -> Iterator[pa.Table]:
        """Yield `columns`, by default all, with the row numbers and any parse errors.

        Columns are strings, with null for an empty value, unless the format has its own types.
        """
        row_count = 0
        for table in self.map_batches(lambda table: table, columns or self.names):
            if ROW_NUMBER_COLUMN not in table.column_names:
                table = table.append_column(
                    ROW_NUMBER_COLUMN, pa.array(np.arange(len(table)) + row_count + 1)
                )
            row_count += len(table)
            yield table

    def map_batches[Result](
        self, convert: Callable[[pa.Table], Result], columns: list[str]
    ) -> Iterator[Result]:
        """Parse and convert batches on threads, in order. Only redacted copies have row numbers."""
        with (
            translate_read_errors(*_PARSER_ERRORS),
            closing(task for table in self.tables for task in table.iter_tasks(columns)) as tasks,
            ThreadPoolExecutor(THREAD_COUNT) as executor,
        ):
            # The first batch runs alone: a small file needs no thread, and an invalid one fails.
            yield from (convert(task()) for task in islice(tasks, 1))
            yield from executor.map(lambda task: convert(task()), tasks, buffersize=THREAD_COUNT)


def list_tables(
    path: Path, layout: Layout, aliases: Collection[str], notes: list[str]
) -> list[RawTable]:
    """Open `path` by its content. Each table's header is its row with the most `aliases`."""
    aliases = _add_configured_aliases(aliases, layout)
    with translate_read_errors(*_PARSER_ERRORS):
        limits.check_bytes(path.stat().st_size, limits.MAX_FILE_BYTES, "The file", "Split it.")
        streams = list_streams(path, layout.encoding, notes)
        tables_by_stream = [_open_stream(stream, aliases, layout) for stream in streams]
    if tables_by_stream == [None]:
        raise UserError(
            "The file's format is not supported. Save it as CSV, Parquet, xlsx or JSON Lines "
            "(one object per line), optionally compressed with gzip or zip."
        )
    return [
        replace(table, title=table.title or Path(stream.name).stem)
        for stream, tables in zip(streams, tables_by_stream, strict=True)
        for table in tables or ()
        if table.names
    ]


def open_table(path: Path, layout: Layout, aliases: Collection[str]) -> TabularFile:
    """Open the tables of `path` that have known columns as one."""
    notes: list[str] = []
    tables = list_tables(path, layout, aliases, notes)
    aliases = _add_configured_aliases(aliases, layout)
    known = [table for table in tables if count_known_names(table.names, aliases) >= 2]
    visible = [table for table in tables if not table.hidden]
    for table in visible:
        limits.check_count(len(table.names), limits.MAX_COLUMNS, "columns", "Export fewer.")
    selected = [table for table in visible if table in known] or visible[:1]
    if len({frozenset(table.names) for table in selected}) > 1:
        raise UserError("The file contains tables whose columns differ. Save each separately.")
    if skipped_count := len(visible) - len(selected):
        notes.append(f"Skipped {skipped_count} sheets or archive members with no known columns.")
    if any(table.hidden for table in known):
        notes.append("Skipped a hidden sheet that contains data. Unhide it to include it.")
    skipped_tables = [table for table in tables if table not in selected]
    # `TimeColumn` applies a date partition where needed. As a column, it could be a second time.
    aliases = aliases - _DATE_PARTITION_NAMES | _list_configured_names(layout)
    partitions = {
        k: value for k, value in layout.partitions.items() if normalise_name(k) in aliases
    }
    return TabularFile(
        [_add_partitions(table, partitions) for table in selected], notes, skipped_tables
    )


def _list_configured_names(layout: Layout) -> set[str]:
    specs = [spec for spec in layout.columns.values() if isinstance(spec, str | list)]
    names = chain.from_iterable([spec] if isinstance(spec, str) else spec for spec in specs)
    return set(map(normalise_column_name, chain(names, layout.attributes)))


def _add_configured_aliases(aliases: Collection[str], layout: Layout) -> set[str]:
    names = set(map(normalise_column_name, chain(aliases, layout.header or ())))
    return (names | _list_configured_names(layout)) - {""}


def _add_partitions(table: RawTable, partitions: dict[str, str]) -> RawTable:
    """Add a constant column for each of `partitions` that `table` does not have."""
    stored_names = set(map(normalise_name, table.names))
    values = {
        name: pa.scalar(None if value == _NULL_PARTITION else value, pa.string())
        for name, value in partitions.items()
        if normalise_name(name) not in stored_names
    }

    def append_values(task: ParseTask) -> pa.Table:
        batch = task()
        for name, value in values.items():
            batch = batch.append_column(name, pa.repeat(value, len(batch)))
        return batch

    def iter_tasks(columns: list[str]) -> Iterator[ParseTask]:
        stored_columns = [name for name in columns if name not in values] or table.names[:1]
        return (partial(append_values, task) for task in table.iter_tasks(stored_columns))

    return replace(table, names=[*table.names, *values], iter_tasks=iter_tasks) if values else table


def _open_stream(stream: Stream, aliases: Collection[str], layout: Layout) -> list[RawTable] | None:
    """Return the tables of `stream`, or None if its format is not supported."""
    match stream.detect_mime_type():
        case "application/vnd.apache.parquet":
            return [formats.open_parquet(stream, layout)]
        case "application/zip" | "application/x-ole-storage":
            return formats.open_workbook(stream, aliases, layout.header)
    head = next(stream.iter_blocks(HEAD_BYTES), b"").lstrip()
    if formats.is_json_lines(head):
        return [formats.open_json_lines(stream)]
    if head.startswith(_UNSUPPORTED_PREFIXES) or head[:400].count(b"\0") >= 4:
        return None
    return [open_delimited(stream, aliases, layout.header)]
