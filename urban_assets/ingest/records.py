"""Venue lookup, sorting and deduplication of one date's records."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from urban_assets.clock import to_microseconds
from urban_assets.geo.plane import compute_distance_m
from urban_assets.hashing import hash_texts
from urban_assets.ingest.attributes import ATTRIBUTE_PREFIX
from urban_assets.ingest.values import find_id_indices, to_contiguous_array
from urban_assets.tables.table import NUMBER, TEXT

OUTCOMES = ("kept", "duplicate", "unknown_cell", "unknown_venue")
KEPT, DUPLICATE, UNKNOWN_CELL, UNKNOWN_VENUE = range(4)
VENUE_SCHEMA = pa.schema({"venue_id": TEXT, "category": TEXT, "lon": NUMBER, "lat": NUMBER})
MAX_SAME_VENUE_DISTANCE_M = 250
COORDINATE_TOLERANCE = 1e-5
"""In degrees: about a metre, which exceeds the rounding error of a 32-bit float."""
TIME_BITS = 38  # enough for two days in microseconds


class CleaningResult(NamedTuple):
    records: pa.Table
    outcomes: NDArray[np.int8]
    """For each input row, an index into `OUTCOMES`."""


def build_venue_lookup(venues: pd.DataFrame) -> pa.Table:
    """Select the venues for `locate_checkins`. An id that has several positions locates nothing."""
    ids = venues["venue_id"]
    is_ambiguous = ids.isin(ids[ids.str.endswith("~2")].str.removesuffix("~2"))
    return pa.Table.from_pandas(venues[~is_ambiguous], VENUE_SCHEMA).combine_chunks()


def locate_checkins(rows: pa.Table, venues: pa.Table) -> pa.Table:
    """Fill the null coordinates and categories of `rows` with those of their venue."""
    if rows["lon"].null_count == rows["category"].null_count == 0:
        return rows
    matches = venues.take(find_id_indices(rows["venue_id"], venues["venue_id"]))
    # Files are often numbered from 1 each, so an equal id at another position is another venue.
    positions = (table[axis].to_numpy() for table in (rows, matches) for axis in ("lon", "lat"))
    is_elsewhere = compute_distance_m(*positions) > MAX_SAME_VENUE_DISTANCE_M
    filled = {
        name: pc.coalesce(
            rows[name].cast(matches[name].type), pc.if_else(is_elsewhere, None, matches[name])
        )
        for name in ("category", "lon", "lat")
    }
    return pa.table(dict(zip(rows.column_names, rows.columns, strict=True)) | filled)


def clean_records(rows: pa.Table) -> CleaningResult:
    """Sort one date's rows by user and time, and drop duplicates and rows with no position."""
    user_ids = rows["user_id"].dictionary_encode().combine_chunks()
    user_ranks = np.argsort(np.argsort(hash_texts(user_ids.dictionary)))
    times_us = to_microseconds(rows["time"])
    keys = (user_ranks[user_ids.indices.to_numpy()] << TIME_BITS) | (times_us - times_us.min())
    order = np.argsort(keys)
    outcomes = np.zeros(len(rows), np.int8)

    # Few rows share a user and a time, and only those need their other columns compared.
    equals_next = np.diff(keys[order]) == 0
    tie_positions = np.flatnonzero(np.append(equals_next, False) | np.append(False, equals_next))
    if len(tie_positions):
        tie_indices = order[tie_positions]
        ties = rows.drop_columns(["user_id", "time"]).take(tie_indices)
        ties = ties.add_column(0, "key", pa.array(keys[tie_indices]))
        ranks = [
            pc.rank(to_contiguous_array(column), tiebreaker="dense").to_numpy()
            for column in ties.columns
        ]
        tie_order = np.lexsort([tie_indices, *reversed(ranks)])
        order[tie_positions] = tie_indices[tie_order]
        is_duplicate = np.ones(len(ties) - 1, bool)
        for name, rank in zip(ties.column_names, ranks, strict=True):
            is_equal = np.diff(rank[tie_order]) == 0
            if name in ("lon", "lat"):
                is_equal |= np.abs(np.diff(ties[name].to_numpy()[tie_order])) < COORDINATE_TOLERANCE
            is_duplicate &= is_equal | name.startswith(ATTRIBUTE_PREFIX)
        outcomes[tie_indices[tie_order][1:][is_duplicate]] = DUPLICATE

    unknown = UNKNOWN_VENUE if "venue_id" in rows.column_names else UNKNOWN_CELL
    outcomes[(outcomes == KEPT) & rows["lon"].is_null().to_numpy()] = unknown
    if len(user_ids.dictionary) < len(rows) // 8:  # indices are faster to copy than strings
        rows = rows.set_column(rows.column_names.index("user_id"), "user_id", user_ids)
    return CleaningResult(rows.take(order[outcomes[order] == KEPT]), outcomes)
