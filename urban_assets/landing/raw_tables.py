"""The raw tables, from the live rows of the staged files."""

from collections import defaultdict
from datetime import date
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa

from urban_assets.clock import HOUR_US, get_local_hour_starts, to_microseconds
from urban_assets.ingest.attributes import ATTRIBUTE_PREFIX, split_attributes
from urban_assets.ingest.cells import CellIndex, build_cell_table, count_moved_cells
from urban_assets.ingest.labels import assign_labellers
from urban_assets.ingest.path_ids import PATH_ID_NOTE
from urban_assets.ingest.records import OUTCOMES, build_venue_lookup, clean_records, locate_checkins
from urban_assets.landing.ledger import DAILY_SOURCES, Ledger, Version
from urban_assets.landing.staged_rows import StagedReader
from urban_assets.settings.sources import Constant, Layout
from urban_assets.tables.inputs import (
    CHECKIN_TALLY,
    CHECKIN_USER_ATTRIBUTES,
    INPUT_FILES,
    LABELS,
    RAW_CHECKINS,
    RAW_MPS,
    SIGNALLING_TALLY,
    USER_ATTRIBUTES,
)
from urban_resources.buckets import ALL_BUCKETS, BucketRange
from urban_resources.dataset import Dataset, Engine
from urban_resources.notes import add_note

BYTES_PER_RECORD = 300
"""The peak memory that `build_records` needs for each staged row."""
MAX_HOURS_PER_DAY = 49
"""More than the longest date that a clock change has produced."""
MAX_NOTE_REPEATS = 5
RECORD_TABLES = {
    "signalling": (RAW_MPS, SIGNALLING_TALLY, USER_ATTRIBUTES),
    "checkins": (RAW_CHECKINS, CHECKIN_TALLY, CHECKIN_USER_ATTRIBUTES),
}
SOURCE_BENEFITS = {
    "signalling": "stays, homes, workplaces, purposes and flows",
    "checkins": "cultural patterns from what people say they visit",
    "venues": "the venues that nobody checked in at, and cultural patterns from signalling",
    "landuse": "what the land around each stay says of its purpose",
    "zones": "flows between your own zones, weighted to the census",
}


def build_input_files(ledger: Ledger) -> pa.Table:
    """Return the rows of `input_files`, and add the notes on the live versions."""
    versions = sorted(ledger.versions, key=lambda version: (version.path, version.number))
    paths_by_note = defaultdict(list)
    for version in versions:
        for note in version.staged.notes if version.state == "live" else ():
            paths_by_note[version.source, note].append(version.path)
    for (source, note), paths in paths_by_note.items():
        is_common = len(paths) > MAX_NOTE_REPEATS
        for subject in [f"{len(paths):,} files in {source}/"] if is_common else paths:
            add_note(f"{subject}: {note}")
    for source in DAILY_SOURCES:
        if _has_concurrent_constant_ids(ledger.get_live_versions(source)):
            add_note(
                f"Files in {source}/ that overlap in time have one constant user_id, so they are "
                "one person. If each is another person's, set `columns: {user_id: {path: file}}`."
            )
    sources = {version.source for version in versions if not version.is_withdrawn}
    sources |= {"venues", "landuse"} if "osm" in sources else set()
    for source, benefit in SOURCE_BENEFITS.items():
        is_usable = "signalling" in sources or source not in ("landuse", "zones")
        if is_usable and source not in sources:
            add_note(f"Files in {source}/ would add {benefit}.")
    rows = [
        version.model_dump(include={"source", "file", "superseded_by"})
        | version.staged.model_dump(include={"first_time", "last_time"})
        | {"version": version.number, "state": version.state, "rows": version.row_count}
        for version in versions
    ]
    return pa.Table.from_pylist(rows, INPUT_FILES.schema)


def _has_concurrent_constant_ids(versions: list[Version]) -> bool:
    spans = sorted(
        (spec.constant, version.staged.first_time, version.staged.last_time, version.file)
        for version in versions
        if version.staged.first_time and version.staged.last_time
        if PATH_ID_NOTE not in version.staged.notes
        if isinstance(
            spec := Layout.model_validate_json(version.layout_json).columns.get("user_id"), Constant
        )
    )
    return any(
        user_id == next_user_id and next_start < end and file != next_file
        for (user_id, _, end, file), (next_user_id, next_start, _, next_file) in pairwise(spans)
    )


def build_cells(reader: StagedReader) -> pa.Table:
    """Return the rows of `cells`. Of nearby positions, the last by file name is used."""
    cells, _ = build_cell_table(reader.read_undated("cells")[0])
    for version in reader.ledger.get_live_versions("cells"):
        history = reader.ledger.get_history(version.path)
        replaced = [version for version in history if version.state == "superseded"][-1:]
        tables = [
            table
            for version in replaced
            for table in reader.read_parts(version, version.staged.undated_parts)
        ]
        if tables and (moved_count := count_moved_cells(pa.concat_tables(tables), cells)):
            add_note(
                f"{version.path}: Version {version.number} moves {moved_count:,} cells, for all "
                "dates. If that is no correction, also drop the earlier table, and put the first "
                "date of each in its name, such as cells_2024-03-05.csv."
            )
    return cells


def build_labels(reader: StagedReader) -> pd.DataFrame:
    """Return the rows of `labels`."""
    rows = reader.read_undated("labels")[0]
    return (
        assign_labellers(rows.to_pandas()) if len(rows) else LABELS.schema.empty_table().to_pandas()
    )


def split_staged_rows(ledger: Ledger, source: str, day: date, engine: Engine) -> list[BucketRange]:
    """Return user ranges for which `build_records` fits in memory."""
    days = (version.staged.days.get(day) for version in ledger.get_live_versions(source))
    row_count = sum(day.row_count for day in days if day and day.replaced_row_count < day.row_count)
    return engine.split_buckets(ALL_BUCKETS, row_count * BYTES_PER_RECORD)


def build_records(
    reader: StagedReader,
    source: str,
    day: date,
    timezone: str,
    buckets: BucketRange = ALL_BUCKETS,
    lookup: Dataset | None = None,
) -> dict[str, pa.Table]:
    """Return the located, sorted and distinct records of `day`, their tally and the attributes.

    `lookup` is `cells` for signalling, and `venues` for check-ins. The tallies of several bucket
    ranges must be summed.
    """
    raw_table, tally_table, attribute_table = RECORD_TABLES[source]
    layouts = {version.layout_json for version in reader.ledger.get_live_versions(source)}
    attributes = {name for text in layouts for name in Layout.model_validate_json(text).attributes}
    names = [
        *raw_table.columns,
        "cell_key",
        *(ATTRIBUTE_PREFIX + name for name in sorted(attributes)),
    ]
    tables = reader.read_live_day(source, day, buckets, names)
    if not any(len(rows) for _, rows in tables):
        return {table.name: table.schema.empty_table() for table in RECORD_TABLES[source]}
    rows = pa.concat_tables((rows for _, rows in tables), promote_options="default")
    if lookup and source == "signalling":
        rows = lookup.load_cached(CellIndex).locate_records(rows, day)
    elif lookup:
        rows = locate_checkins(rows, lookup.load_cached(build_venue_lookup))
    records, outcomes = clean_records(rows)
    records, user_attributes = split_attributes(records)

    files, table_file_indices = np.unique([file for file, _ in tables], return_inverse=True)
    file_indices = np.repeat(table_file_indices, [len(rows) for _, rows in tables])
    hours = (to_microseconds(rows["time"]) - get_local_hour_starts(day, [0], timezone)) // HOUR_US
    counts = np.bincount((file_indices * MAX_HOURS_PER_DAY + hours) * len(OUTCOMES) + outcomes)
    keys = np.flatnonzero(counts)
    file, hour, outcome = np.unravel_index(keys, (len(files), MAX_HOURS_PER_DAY, len(OUTCOMES)))
    columns = [files[file], hour, np.array(OUTCOMES)[outcome], counts[keys]]
    return {
        raw_table.name: records,
        tally_table.name: pa.table(columns, list(tally_table.columns)),
        attribute_table.name: user_attributes,
    }
