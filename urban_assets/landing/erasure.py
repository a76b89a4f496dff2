"""Erasing a user from a city's stored files and tables. Every function needs the city's lock."""

from collections.abc import Callable, Iterator, Mapping
from datetime import date
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from urban_assets.hashing import assign_buckets, hash_texts
from urban_assets.landing.error_handling import FAULT_LOG_NAME
from urban_assets.landing.file_names import mask_path
from urban_assets.landing.inbox import find_inbox_files
from urban_assets.landing.intake import recover_files, update_ledger
from urban_assets.landing.ledger import TIMED_SOURCES, Ledger
from urban_assets.landing.originals import find_unlisted_originals, locate_original
from urban_assets.landing.variants import VARIANTS_DIRECTORY_NAME
from urban_resources.atomic import try_delete
from urban_resources.buckets import ALL_BUCKETS, BucketRange
from urban_resources.home import Home
from urban_resources.parts import Part, write_part
from urban_resources.store import Store

PRIVATE_OUTPUT_NAMES = (
    "labelling",
    "whatif",
    VARIANTS_DIRECTORY_NAME,
    "report.html",
    FAULT_LOG_NAME,
)
"""Outputs in `Home.private` that can show individuals, and that can be written again."""
SUM_DIRECTORY_NAME = "report_sums"
"""The directory of the private report's `SumCache`. A cell of it can be one person's."""


def erase_user(store: Store, city: str, user_id: str) -> None:
    """Remove `user_id` from all stored rows and file names, and from files received later.

    Aggregates and the model still include the user until the next run.
    """
    home = store.home
    new_names: dict[str, str] = {}
    try:
        ledger = recover_files(home, city)
        ledger.erased_hashes = list(dict.fromkeys([*ledger.erased_hashes, _hash(user_id, ledger)]))
        new_names = {
            version.file: path.partition("/")[2]
            for version in ledger.versions
            if (path := mask_path(version.path, ledger)) != version.path
        }
        ledger.save(home, city)
        if ledger.versions:
            update_ledger(home, city, ledger)
    finally:
        bucket = int(assign_buckets([user_id])[0])
        for table in store.list_tables(city):
            columns = schema.names if (schema := store.get_schema(city, table)) else []
            if "user_id" in columns:
                remove_user = partial(_remove_user, user_id=user_id)
                _rewrite_table(store, city, table, remove_user, BucketRange(bucket, bucket + 1))
            if new_names:
                _rename_files(store, city, table, columns, new_names)
        delete_private_outputs(home, city)
        store.collect_garbage(city, grace_s=0)


def delete_private_outputs(home: Home, city: str, cutoff: date = date.max) -> None:
    """Delete `PRIVATE_OUTPUT_NAMES`, and the private report's cached sums before `cutoff`."""
    directory = home.get_city_directory(city)
    for name in PRIVATE_OUTPUT_NAMES:
        try_delete(directory / name)
    for path in (directory / SUM_DIRECTORY_NAME).glob("*"):
        # A temporary file's name sorts after every date.
        if not f".{cutoff}" <= path.name <= f".{date.max}":
            try_delete(path)


def describe_erasure(store: Store, city: str, user_id: str) -> Iterator[str]:
    """Delete replaced table files, and say where `user_id` was found and where it may remain."""
    home, undeleted_paths = store.home, store.collect_garbage(city, grace_s=0)
    ledger = Ledger.load(home, city)
    erased_hash, inbox_files = _hash(user_id, ledger), find_inbox_files(home, city, ledger)
    versions = [
        version for version in ledger.versions if erased_hash in version.found_erased_hashes
    ]
    file_count = len({version.path for version in versions})
    summary = f"erased from {file_count} of the files"
    yield (
        f"{summary if versions else 'found in no file, so check the spelling'}. "
        "Later drops will lose this id."
    )
    latest_versions = ledger.latest_versions
    for path, file in inbox_files.items():
        if latest_versions.get(path) in versions:
            yield f"still in {file.path}, which is yours."
        elif path in ledger.refused_versions:
            yield f"could not look in {file.path}."
    for version in ledger.versions:
        is_unsearched = not version.is_searchable or version.damaged_signature is not None
        path_on_disk = locate_original(home, city, version)
        if version.source not in TIMED_SOURCES or not version.original:
            continue
        if not path_on_disk.is_file():
            yield (
                f"could not search {path_on_disk}, the stored version {version.number} of "
                f"{version.path}, because it is missing. A backup's copy may still hold the id: "
                "restore that file, run `urban run`, and back up again."
            )
        elif is_unsearched:
            yield (
                f"could not search {path_on_disk}, the stored version {version.number} of "
                f"{version.path}. It is kept, and is redacted if it becomes readable."
            )
    unlisted_paths: list[Path] = find_unlisted_originals(home, city, ledger)
    for other_path in unlisted_paths + undeleted_paths:
        yield f"may still be in {other_path}, which is not in the ledger, or is open in a program."


def _hash(user_id: str, ledger: Ledger) -> int:
    return int(hash_texts([user_id], ledger.salt)[0])


def _remove_user(rows: pa.Table, user_id: str) -> pa.Table:
    is_other_user = pc.not_equal(rows["user_id"].cast(pa.string()), user_id).fill_null(True)
    return rows if pc.all(is_other_user).as_py() is not False else rows.filter(is_other_user)


def _rename_files(
    store: Store, city: str, table: str, columns: list[str], new_names: Mapping[str, str]
) -> None:
    """Replace old file names in the notes of `table`, and in its columns that can hold them."""

    def rename(text: str) -> str:
        for old_name, new_name in new_names.items():
            if text in (old_name, old_name.casefold()):
                return new_name
            text = text.replace(f"/{old_name}", f"/{new_name}")
        return text

    def rename_in_columns(rows: pa.Table) -> pa.Table:
        for name in names:
            values = pc.unique(rows[name]).drop_null()
            new_values = pa.array(map(rename, values.to_pylist()), values.type)
            if new_values != values:
                column = new_values.take(pc.index_in(rows[name], values))
                rows = rows.set_column(rows.column_names.index(name), name, column)
        return rows

    if names := [name for name in columns if name in ("file", "labeller", "finding")]:
        _rewrite_table(store, city, table, rename_in_columns, ALL_BUCKETS)
    if changes := {
        day: partition.model_copy(update={"notes": notes})
        for day, partition in store.get_partitions(city, table).items()
        if (notes := list(map(rename, partition.notes))) != partition.notes
    }:
        store.commit_partitions(city, table, changes)


def _rewrite_table(
    store: Store,
    city: str,
    table: str,
    transform: Callable[[pa.Table], pa.Table],
    buckets: BucketRange,
) -> None:
    """Apply `transform` to the parts that overlap `buckets`, keeping the fingerprints."""
    directory = store.home.get_table_directory(city, table)

    def rewrite_part(part: Part) -> Part:
        if not part.buckets.overlaps(buckets):
            return part
        with pq.ParquetFile(directory / part.name) as file:
            rows = file.read()
        new_rows = transform(rows)
        return part if new_rows is rows else write_part(directory, new_rows, part.buckets)

    if changes := {
        day: partition.model_copy(update={"parts": parts})
        for day, partition in store.get_partitions(city, table).items()
        if (parts := list(map(rewrite_part, partition.parts))) != partition.parts
    }:
        store.commit_partitions(city, table, changes)
