"""The result type of the readers, and the row validation that they share."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from urban_assets.ingest.raw_table import PARSE_ERROR_COLUMN
from urban_assets.ingest.values import Mask, to_contiguous_array, to_mask

REJECTED_SCHEMA = pa.schema([("row", pa.int64()), ("reason", pa.string())])
TRUNCATED_ROW_NOTE = "The last row is truncated and was rejected. More rows may be missing."


class Batch(NamedTuple):
    """Some rows of a file. Every data row is in `kept` or `rejected` of exactly one batch."""

    kept: pa.Table
    """The source's columns, and `row`: the 1-based number among the file's data rows."""
    rejected: pa.Table
    notes: tuple[str, ...] = ()
    """Warnings for the user."""


def find_parse_errors(table: pa.Table) -> dict[str, Mask]:
    """Return a mask for each reason for which lines of `table` could not be parsed."""
    if PARSE_ERROR_COLUMN not in table.column_names:
        return {}
    reasons = to_contiguous_array(table[PARSE_ERROR_COLUMN])
    return {
        reason: to_mask(pc.equal(reasons, reason))
        for reason in reasons.drop_null().unique().to_pylist()
    }


def split_rejected_rows(table: pa.Table, rejections: dict[str, Mask]) -> Batch:
    """Reject each row with the first reason in `rejections` whose mask selects it."""
    masks = {reason: mask for reason, mask in rejections.items() if mask.any()}
    if not masks:
        return Batch(table, REJECTED_SCHEMA.empty_table())
    is_rejected = np.logical_or.reduce(list(masks.values()))
    reason_indices = np.argmax([mask[is_rejected] for mask in masks.values()], axis=0)
    columns = [table["row"].filter(is_rejected), pa.array(list(masks)).take(reason_indices)]
    return Batch(table.filter(~is_rejected), pa.table(columns, schema=REJECTED_SCHEMA))


def split_duplicate_rows(rows: pa.Table, source: str) -> tuple[pa.Table, pa.Table]:
    """Return the distinct rows of all files of an undated `source`, and the duplicates."""
    if source in ("osm", "surveys"):  # Features are merged by id, and equal survey rows are summed.
        return rows, rows[:0]
    # The same label in two files is agreement between labellers, not a duplicate.
    ignored_columns = {"labels": ["row"], "venues": ["row", "file", "name"]}.get(
        source, ["row", "file"]
    )
    indexed_rows = rows.append_column("index", pa.array(np.arange(len(rows))))
    groups = indexed_rows.group_by(
        [name for name in rows.column_names if name not in ignored_columns]
    )
    is_first = np.zeros(len(rows), bool)
    is_first[groups.aggregate([("index", "min")])["index_min"].to_numpy()] = True
    return rows.filter(is_first), rows.filter(~is_first)
