"""Parquet, workbooks and JSON Lines as raw tables."""

import fnmatch
import json
import re
import zipfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from datetime import date, time
from functools import partial, reduce
from itertools import batched, islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json
import pyarrow.parquet as pq
from python_calamine import CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from urban_assets.ingest import limits
from urban_assets.ingest.raw_table import (
    HAS_SCHEMA_KEY,
    HEAD_ROWS,
    HEADERLESS_KEY,
    PARSE_ERROR_COLUMN,
    ROW_NUMBER_COLUMN,
    ParseTask,
    RawTable,
    build_text_table,
    deduplicate_names,
    find_header,
)
from urban_assets.ingest.streams import Stream
from urban_assets.settings.sources import Layout

_PARQUET_BATCH_ROWS = 500_000
_SHEET_BATCH_ROWS = 50_000  # fewer, because the cells are Python objects
_JSON_SAMPLE_LINES = 1000
_JSON_TYPES = {int: pa.int64(), float: pa.float64()}
_INT96_NOTE = "UTC, as Spark and Hive write them. If they are local times, set `timezone`."
_WORKBOOK_HINT = "Delete the rows and columns beyond the table, or save it as CSV."


def open_parquet(stream: Stream, layout: Layout) -> RawTable:
    """Open a Parquet file, which may be the redacted copy of a file in any format.

    A field of a struct is named by its path, as `location.lat`.
    """
    with stream.open() as file:
        # Spark's INT96 timestamps overflow as nanoseconds in a year such as 9999.
        reader = pq.ParquetFile(file, coerce_int96_timestamp_unit="us")
        schema = reader.schema_arrow
        int96_paths = {column.path for column in reader.schema if column.physical_type == "INT96"}
    if int96_paths:
        stream.notes.append(
            f"The INT96 times in {', '.join(sorted(int96_paths))} were read as "
            + (f"{layout.timezone}, the `timezone` setting." if layout.timezone else _INT96_NOTE)
        )
    metadata = schema.metadata or {}
    internal_names = [
        name for name in schema.names if name in (ROW_NUMBER_COLUMN, PARSE_ERROR_COLUMN)
    ]
    leaves = list(_iter_leaves(field for field in schema if field.name not in internal_names))
    names = [".".join(path) for path, _ in leaves]
    if layout.header and HEADERLESS_KEY in metadata and len(layout.header) == len(names):
        names = layout.header
    paths, types = {}, {}
    for name, (path, data_type) in zip(deduplicate_names(names), leaves, strict=True):
        is_utc = ".".join(path) in int96_paths and not layout.timezone
        paths[name], types[name] = path, pa.timestamp("us", "UTC") if is_utc else data_type

    def select_leaves(batch: pa.RecordBatch, columns: list[str]) -> pa.Table:
        arrays = {name: batch[name] for name in internal_names}
        for name in columns:
            root, *children = paths[name]
            array = pc.struct_field(batch[root], children) if children else batch[root]
            arrays[name] = array if array.type == types[name] else array.cast(types[name])
        return pa.table(arrays, metadata={HAS_SCHEMA_KEY: ""}).select(columns + internal_names)

    def iter_tasks(columns: list[str]) -> Iterator[ParseTask]:
        roots = list(dict.fromkeys(paths[name][0] for name in columns)) + internal_names
        with stream.open() as file:
            reader = pq.ParquetFile(
                file, buffer_size=limits.MB, pre_buffer=False, coerce_int96_timestamp_unit="us"
            )
            for batch in reader.iter_batches(_PARQUET_BATCH_ROWS, None, roots, False):
                yield partial(select_leaves, batch, columns)

    return RawTable(list(paths), iter_tasks, types, metadata)


def _iter_leaves(
    fields: Iterable[pa.Field], *prefix: str
) -> Iterator[tuple[list[str], pa.DataType]]:
    for field in fields:
        if pa.types.is_struct(field.type):
            yield from _iter_leaves(field.type, *prefix, field.name)
        else:
            yield [*prefix, field.name], field.type


def open_workbook(
    stream: Stream, aliases: Collection[str], names: list[str] | None
) -> list[RawTable]:
    """Return a table for each sheet that is not empty."""

    def open_sheet(sheet: CalamineSheet, is_hidden: bool) -> RawTable:
        header = find_header(list(islice(_iter_sheet_rows(sheet), HEAD_ROWS)), aliases, names)

        def iter_tasks(columns: list[str]) -> Iterator[ParseTask]:
            rows = islice(_iter_sheet_rows(sheet), header.first_data_index, None)
            for batch in batched(rows, _SHEET_BATCH_ROWS, strict=False):
                yield partial(build_text_table, batch, header.names, columns)

        return RawTable(header.names, iter_tasks, hidden=is_hidden, title=sheet.name)

    with stream.open() as file:
        size = stream.compressed_size
        if zipfile.is_zipfile(file):
            size = _check_sheet_dimensions(zipfile.ZipFile(file))
        limits.check_bytes(size, limits.MAX_WORKBOOK_BYTES, "The workbook", _WORKBOOK_HINT)
        file.seek(0)
        workbook = CalamineWorkbook.from_filelike(file)
    return [
        open_sheet(sheet, metadata.visible != SheetVisibleEnum.Visible)
        for metadata in workbook.sheets_metadata
        if (sheet := workbook.get_sheet_by_name(metadata.name, load_merged_cells=False)).height
    ]


def _check_sheet_dimensions(archive: zipfile.ZipFile) -> int:
    """Return the uncompressed size. Sheets load as dense arrays, so their extent is limited too."""
    for name in fnmatch.filter(archive.namelist(), "xl/worksheets/*.xml"):
        with archive.open(name) as sheet:
            if corner := re.search(rb'dimension ref="\w+:([A-Z]+)(\d+)"', sheet.read(4096)):
                width = reduce(lambda number, letter: 26 * number + letter - 64, corner[1], 0)
                cell_count = width * int(corner[2])
                limits.check_count(cell_count, limits.MAX_SHEET_CELLS, "cells", _WORKBOOK_HINT)
    return sum(member.file_size for member in archive.infolist())


def _iter_sheet_rows(sheet: CalamineSheet) -> Iterator[list[str]]:
    rows = (list(map(_format_value, row)) for row in sheet.iter_rows())
    return (row for row in rows if "".join(row).strip())


def _format_value(value: object) -> str:
    """Format a spreadsheet or JSON value as a CSV field."""
    if isinstance(value, float) and value.is_integer():
        # Spreadsheets store 15 digits. The exponent marks a longer id as rounded.
        return str(int(value)) if abs(value) < 1e15 else f"{value:.16E}"
    if isinstance(value, date | time):
        return value.isoformat()
    return "" if value is None else str(value)


def is_json_lines(head: bytes) -> bool:
    """Return whether one of the first lines is an object. A comment or bracket may precede it."""
    return any(map(_parse_json_line, head.splitlines()[:3]))


def open_json_lines(stream: Stream) -> RawTable:
    """Infer the columns from a sample. A nested key is named by its path, as `location.lat`."""
    lines = b"".join(islice(stream.iter_blocks(), 2)).splitlines()
    types: dict[str, pa.DataType] = {}
    for line in lines[:_JSON_SAMPLE_LINES] + lines[_JSON_SAMPLE_LINES::100]:
        for key, value in (_parse_json_line(line) or {}).items():
            if value is not None or key not in types:
                types[key] = _JSON_TYPES.get(type(value), pa.string())

    def iter_tasks(columns: list[str]) -> Iterator[ParseTask]:
        schema = pa.schema({name: types[name] for name in columns})
        return (partial(_parse_json_block, block, schema) for block in stream.iter_blocks())

    return RawTable(list(types), iter_tasks)


def _parse_json_block(block: bytes, schema: pa.Schema) -> pa.Table:
    if not any("." in name for name in schema.names):
        with suppress(pa.ArrowInvalid):  # a malformed line, or a key whose type varies
            table = pa.json.read_json(
                pa.py_buffer(block),
                pa.json.ReadOptions(use_threads=False, block_size=len(block) + 1),
                pa.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore"),
            )
            if len(table) == block.count(b"\n"):
                return table
    lines = [line for line in block.splitlines() if line.strip(b" \t[]")]
    records = list(map(_parse_json_line, lines))
    rows = [[_format_value((record or {}).get(key)) for key in schema.names] for record in records]
    reason = "bad_json" if block.endswith((b"\n", b"\r")) else "cut_row"
    errors = {i: (reason, lines[i].decode()) for i, record in enumerate(records) if record is None}
    return build_text_table(rows, schema.names, schema.names, errors)


def _parse_json_line(line: bytes) -> dict[str, Any] | None:
    try:
        value = json.loads(line.rstrip(b", \t"))
        return dict(_flatten_record(value)) if isinstance(value, dict) else None
    except ValueError, RecursionError:
        return None


def _flatten_record(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flatten_record(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
