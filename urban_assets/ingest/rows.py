"""The reader of signalling, check-ins, labels and cells."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from urban_assets.errors import UserError
from urban_assets.ingest import cells, labels, spans
from urban_assets.ingest.attributes import select_attribute_columns
from urban_assets.ingest.batch import (
    REJECTED_SCHEMA,
    TRUNCATED_ROW_NOTE,
    Batch,
    find_parse_errors,
    split_rejected_rows,
)
from urban_assets.ingest.category_columns import extract_categories, to_labels
from urban_assets.ingest.cell_keys import extract_keys
from urban_assets.ingest.columns import collect_aliases, extract_field, list_selected_columns
from urban_assets.ingest.coordinates import CoordinateReader, convert_coordinates
from urban_assets.ingest.fields import FIELDS
from urban_assets.ingest.path_ids import drop_path_setting
from urban_assets.ingest.raw_table import ROW_NUMBER_COLUMN, RawTable
from urban_assets.ingest.selection import select_columns
from urban_assets.ingest.tabular import TabularFile, open_table
from urban_assets.ingest.time_column import TimeColumn
from urban_assets.ingest.values import (
    Floats,
    Mask,
    find_nulls,
    find_rounded_ids,
    to_numbers,
    to_text,
)
from urban_assets.settings.sources import Constant, Layout
from urban_assets.tables.inputs import CELLS, RAW_CHECKINS, RAW_MPS
from urban_assets.tables.table import DATE, INTEGER, NUMBER, TEXT, TIMESTAMP

_LABEL_SCHEMA = pa.schema(
    {key: TIMESTAMP if key == "time" else TEXT for key in FIELDS["labels"] if key != "end_time"}
)
ROW_SCHEMAS = {
    source: schema.append(pa.field("row", INTEGER))
    for source, schema in {
        "signalling": RAW_MPS.schema,
        "checkins": RAW_CHECKINS.schema,
        "labels": _LABEL_SCHEMA,
        "cells": CELLS.schema,
    }.items()
}
"""Signalling also has `cell_key`, if its file has a key other than `cell_id`. Records also have
a column for each of `Layout.attributes`."""
# If every row is rejected for one of these reasons, the file is rejected.
_FILE_ERRORS = {
    "bad_time": "No time can be parsed. Use the format 2019-04-08 08:30:00, or name the correct "
    "column, or a date and a time column, under `{source}: columns: time:` in city.yaml.",
    "too_many_fields": "Every row has more fields than the header. Quote values that contain the "
    "delimiter, such as decimal commas, or name every column in the header.",
}
_KM_PATTERN = r"(?i)km\W*$|公里|千米"
_REASON_NOTES = {
    "no_time_of_day": labels.NO_TIME_OF_DAY_NOTE,
    "cut_row": TRUNCATED_ROW_NOTE,
    "low_accuracy": "Rows whose stated accuracy is worse than `max_accuracy_m` were rejected. To "
    "keep them, raise that setting of `signalling` in city.yaml.",
}


def read_rows(
    path: Path, source: str, layout: Layout, city_timezone: str | None
) -> Iterator[Batch]:
    """Yield at least one batch. A `UserError` invalidates the batches that precede it."""
    if source == "cells":
        return _read_cells(path, layout, city_timezone)
    return _convert_file(open_source_file(path, source, layout), source, layout, city_timezone)


def open_source_file(path: Path, source: str, layout: Layout) -> TabularFile:
    return open_table(path, drop_path_setting(layout), collect_aliases(FIELDS[source]))


def _convert_file(
    file: TabularFile, source: str, layout: Layout, city_timezone: str | None
) -> Iterator[Batch]:
    row_count, record_count, reasons, reported_notes = 0, 0, Counter[str](), set[str]()
    if file.names:
        converter = _RowConverter(file, source, layout, city_timezone)
        columns = converter.column_names or file.names
        for batch, has_row_numbers in file.map_batches(converter.convert_batch, columns):
            offset = 0 if has_row_numbers else row_count
            kept, rejected = (_offset_row_numbers(table, offset) for table in batch[:2])
            row_count += len(kept) + len(rejected)
            counts = rejected["reason"].value_counts().to_pylist()
            reasons.update({count["values"]: count["counts"] for count in counts})
            for reason, message in _FILE_ERRORS.items():
                if reasons[reason] == row_count >= 3:
                    raise UserError(message.format(source=source))
            for records in spans.expand_spans(kept):
                notes = tuple(note for note in batch.notes if note not in reported_notes)
                yield Batch(records, rejected, notes)
                record_count, rejected = record_count + len(records), rejected[:0]
                reported_notes.update(notes)
        file.notes += converter.coordinates.notes if converter.coordinates else []
    if not row_count:
        file.notes.append(f"The file {'has a header but no rows' if file.names else 'is empty'}.")
    elif reasons.total() == row_count:
        file.notes.append(f"Every row was rejected, mostly as {reasons.most_common(1)[0][0]}.")
    elif record_count > (kept_count := row_count - reasons.total()):
        file.notes.append(
            f"The file has end times, so its {kept_count:,} valid rows became {record_count:,} "
            "records."
        )
    if reasons["unknown_activity"]:
        file.notes.append(labels.format_unknown_activity_note(converter.unknown_activities))
    file.notes += [note for reason, note in _REASON_NOTES.items() if reasons[reason]]
    if file.notes:
        empty_tables = ROW_SCHEMAS[source].empty_table(), REJECTED_SCHEMA.empty_table()
        yield Batch(*empty_tables, tuple(file.notes))


def _read_cells(path: Path, layout: Layout, timezone: str | None) -> Iterator[Batch]:
    """Read a cell table whole, and raise if one key has distant positions in one period."""
    from urban_assets.ingest.places import is_spatial, read_places  # slow to import

    if is_spatial(path):
        specs = {"cell_id": Constant(constant="unused")}
        features = list(
            read_places(path, "cells", layout.model_copy(update={"columns": specs}), timezone)
        )
        no_rows = ROW_SCHEMAS["cells"].empty_table()
        yield from (batch._replace(kept=no_rows) for batch in features)
        file = _open_attributes(pa.concat_tables(batch.kept for batch in features))
        columns = {**layout.columns, "lon": "lon", "lat": "lat"}
        layout = layout.model_copy(update={"columns": columns, "crs": "EPSG:4326"})
    else:
        file = open_source_file(path, "cells", layout)
    batches = list(_convert_file(file, "cells", layout, timezone))
    frame = pa.concat_tables(batch.kept for batch in batches).to_pandas()
    if len(conflicts := frame[cells.find_conflicts(frame)]):
        texts = pd.concat(
            pa.table({name: _try_text(table[name]) for name in file.names})
            .to_pandas()
            .set_axis(table[ROW_NUMBER_COLUMN].to_numpy())
            for table in file.iter_batches()
        )
        selection = select_columns(replace(file, notes=[]), "cells", layout, timezone)
        raise UserError(cells.format_key_error(conflicts, texts, selection.fields))
    yield from batches


def _open_attributes(features: pa.Table) -> TabularFile:
    """Return the attributes and WGS84 positions of GIS features as a file."""
    attributes = [json.loads(text or "{}") for text in features["attributes"].to_pylist()]
    columns = {
        name: pa.array(
            [None if row.get(name) is None else _format_attribute(row[name]) for row in attributes],
            TEXT,
        )
        for name in dict.fromkeys(name for row in attributes for name in row)
    } | {axis: features[axis] for axis in ("lon", "lat")}
    table = pa.table(columns | {ROW_NUMBER_COLUMN: features["row"]})
    tables = [RawTable(list(columns), lambda _: iter([lambda: table]))] if len(table) else []
    return TabularFile(tables, [])


def _format_attribute(value: object) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _try_text(column: pa.ChunkedArray) -> pa.Array:
    return pa.nulls(len(column), TEXT) if pa.types.is_nested(column.type) else to_text(column)


class _RowConverter:
    def __init__(
        self, file: TabularFile, source: str, layout: Layout, timezone: str | None
    ) -> None:
        self.source, self.layout, self.timezone = source, layout, timezone
        self.selection = select_columns(file, source, layout, timezone)
        self.fields = fields = self.selection.fields
        names = self.selection.column_names
        self.attribute_columns = (
            select_attribute_columns(file, layout.attributes, names, source)
            if source in ("signalling", "checkins")
            else {}
        )
        self.column_names = list(dict.fromkeys([*names, *self.attribute_columns.values()]))
        self.unknown_activities: list[str] = []
        self.coordinates = (
            CoordinateReader(fields, layout.crs, timezone, source) if "lon" in fields else None
        )
        self.time_columns: dict[str, TimeColumn] = {}
        if keys := [key for key in ("time", "end_time", "valid_from", "valid_to") if key in fields]:
            first_column = TimeColumn(file, fields[keys[0]], source, layout)
            self.time_columns = {key: first_column.with_selection(fields[key]) for key in keys}

    def convert_batch(self, table: pa.Table) -> tuple[Batch, bool]:
        """Return the batch, and whether its row numbers are relative to the file, not the batch."""
        columns: dict[str, pa.Array] = {}
        rejections, notes = find_parse_errors(table), list[str]()
        schema = ROW_SCHEMAS[self.source]
        for name in schema.names:
            if name == "time":
                rejections |= self._add_times(table, columns, notes)
            elif name == "cell_id":
                rejections |= self._add_cell_key(table, columns)
            elif name == "lon":
                rejections |= self._add_coordinates(table, columns)
            elif name in ("valid_from", "valid_to"):
                columns[name] = self._parse_dates(table, name)
            elif name in ("azimuth", "range_m"):
                values = self._extract_measurements(table, name)
                is_valid = (values >= 0) & (values <= (360 if name == "azimuth" else 1e6))
                columns[name] = pa.array(values, mask=~is_valid)
            elif name not in ("lat", "cell_key", "row"):
                rejections |= self._add_text(table, columns, name)
        has_row_numbers = ROW_NUMBER_COLUMN in table.column_names
        columns["row"] = (
            table[ROW_NUMBER_COLUMN] if has_row_numbers else np.arange(1, len(table) + 1)
        )
        if self.source == "cells":
            columns["cell_key"] = to_text(columns.get("cell_key", pa.nulls(len(table))))
        columns |= {key: to_labels(table[name]) for key, name in self.attribute_columns.items()}
        rows = pa.table([columns.pop(name) for name in schema.names], schema=schema)
        for name, column in columns.items():
            rows = rows.append_column(name, column)
        return split_rejected_rows(rows, rejections)._replace(notes=tuple(notes)), has_row_numbers

    def _add_times(
        self, table: pa.Table, columns: dict[str, pa.Array], notes: list[str]
    ) -> dict[str, Mask]:
        """Add `time`, and for signalling with an end time, the duration."""
        times = self.time_columns["time"].parse_batch(table, self.timezone)
        start_names, end_names = (
            set(list_selected_columns({key: self.fields.get(key, [])}))
            for key in ("time", "end_time")
        )
        rejections: dict[str, Mask] = {}
        if end_names and not start_names < end_names:  # a date and an end time are not a span
            ends = self.time_columns["end_time"].parse_batch(table, self.timezone)
            shares_date = bool(start_names & end_names)
            if self.source == "labels":
                times = labels.compute_midpoints(times, ends, shares_date)
            else:
                durations_us = spans.compute_durations(times, ends, shares_date)
                columns[spans.DURATION_COLUMN] = pa.array(durations_us)
                rejections["ends_before_start"] = durations_us < 0
                rejections["implausible_duration"] = durations_us > spans.MAX_DURATION_US
        columns["time"] = pa.array(times.times_us, TIMESTAMP)
        notes += times.notes
        return times.rejections | rejections

    def _extract_measurements(self, table: pa.Table, name: str) -> Floats:
        """Return the field `name`, in metres if its header says km or its values end in m."""
        selection = self.fields.get(name)
        values = extract_field(table, selection)
        numbers = to_numbers(values)
        if np.isinf(numbers).any():
            numbers = to_numbers(pc.utf8_rtrim(to_text(values), "m米 "))
        is_km = isinstance(selection, list) and re.search(_KM_PATTERN, selection[0])
        return numbers * 1000 if is_km else numbers

    def _parse_dates(self, table: pa.Table, name: str) -> pa.Array:
        """Return the local dates of the field `name`, with null for an invalid value."""
        if name not in self.fields:
            return pa.nulls(len(table), DATE)
        timezone = self.layout.timezone or self.timezone or "UTC"
        times_us, rejections, *_ = self.time_columns[name].parse_batch(table, timezone)
        # Placeholders such as 0 and 99991231 are parsed as Unix times before 1978.
        is_invalid = rejections["bad_time"] | (times_us < 2**48) | (times_us > 2**52)  # 2112
        times = pa.array(times_us, TIMESTAMP, mask=is_invalid).to_pandas()
        return pa.array(times.dt.tz_convert(timezone).dt.tz_localize(None)).cast(DATE, safe=False)

    def _add_cell_key(self, table: pa.Table, columns: dict[str, pa.Array]) -> dict[str, Mask]:
        """Add `cell_id`, and `cell_key` if the file has more than that."""
        ids, keys = extract_keys(
            table, self.selection.key_columns, self.fields, abbreviate=self.source == "signalling"
        )
        columns |= {"cell_id": ids} if keys is None else {"cell_id": ids, "cell_key": keys}
        rejections = {"no_cell_id": find_nulls(ids)} if self.source == "cells" else {}
        return rejections | {"rounded_cell_id": find_rounded_ids(ids)}

    def _add_text(
        self, table: pa.Table, columns: dict[str, pa.Array], name: str
    ) -> dict[str, Mask]:
        """Add the field `name` to `columns`, and return its rejections."""
        if name == "category" and (category_columns := self.selection.categories):
            categories, lookup_keys = extract_categories(table, category_columns)
            has_names = not all(column.is_code for column in category_columns)
            columns[name] = categories if has_names else pc.coalesce(lookup_keys, categories)
            return {}
        values = extract_field(table, self.fields.get(name))
        is_label_list = name == "category" and pa.types.is_nested(values.type)
        columns[name] = text = to_labels(values) if is_label_list else to_text(values)
        rejections = {f"no_{name}": find_nulls(text)} if FIELDS[self.source][name].required else {}
        if name == "activity":
            codes = pa.array([labels.parse_activity(term or "") for term in text.to_pylist()], TEXT)
            self.unknown_activities += text.filter(codes.is_null()).drop_null().to_pylist()
            columns[name], rejections["unknown_activity"] = codes, find_nulls(codes)
        elif name.endswith("_id"):
            rejections[f"rounded_{name}"] = find_rounded_ids(text)
        return rejections

    def _add_coordinates(self, table: pa.Table, columns: dict[str, pa.Array]) -> dict[str, Mask]:
        """Add `lon` and `lat` to `columns`. A cell or a venue may provide them later."""
        is_signalling = self.source == "signalling"
        if not self.coordinates:
            columns["lon"] = columns["lat"] = pa.nulls(len(table), NUMBER)
            return {"no_cell_id": find_nulls(columns["cell_id"])} if is_signalling else {}
        x, y = self.coordinates.extract(table)
        lon, lat, rejections = convert_coordinates(x, y, self.coordinates.crs)
        is_missing = rejections["no_coordinates"] | rejections["zero_coordinates"]
        mask = is_missing if is_missing.any() else None
        columns["lon"], columns["lat"] = pa.array(lon, mask=mask), pa.array(lat, mask=mask)
        if is_signalling and mask is not None:
            for reason in ("no_coordinates", "zero_coordinates"):
                rejections[reason] &= find_nulls(columns["cell_id"])
        if "accuracy_m" in self.fields:
            accuracies_m = self._extract_measurements(table, "accuracy_m")
            is_coarse = np.isfinite(accuracies_m) & (accuracies_m > self.layout.max_accuracy_m)
            rejections["low_accuracy"] = is_coarse & ~is_missing
        return rejections


def _offset_row_numbers(table: pa.Table, offset: int) -> pa.Table:
    index = table.schema.get_field_index("row")
    return table.set_column(index, "row", pc.add(table["row"], offset)) if offset else table
