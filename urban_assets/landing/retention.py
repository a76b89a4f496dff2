"""Expiry of records under `retention.raw_record_days`, and the archive of their aggregates.

The steps are `expire_records`, `purge_expired_partitions` and `complete_expiry`, under the city's
lock. While `Ledger.pending_expiry_cutoff` is set, the last two must be run, or run again.
"""

import logging
from collections import Counter
from contextlib import suppress
from datetime import date
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from urban_assets.landing.erasure import delete_private_outputs
from urban_assets.landing.intake import find_expired_undated_versions, recover_files, update_ledger
from urban_assets.landing.ledger import TIMED_SOURCES, Ledger
from urban_assets.landing.releases import get_expiry_cutoff
from urban_resources.atomic import replace_atomically
from urban_resources.parts import write_part
from urban_resources.store import Partition, Store

EXPIRED_FINGERPRINT = "expired"
"""The fingerprint of an aggregate's partition whose records have expired. It is never stale."""

logger = logging.getLogger(__name__)


def is_expiry_due(ledger: Ledger) -> bool:
    """Return whether a stored file has records that `retention.raw_record_days` does not keep."""
    cutoff = get_expiry_cutoff(ledger.get_settings())
    return cutoff is not None and (
        any(day < cutoff for version in ledger.versions for day in version.staged.dates)
        or bool(find_expired_undated_versions(ledger, cutoff))
    )


def expire_records(store: Store, city: str) -> None:
    """Archive the aggregates of the dates before the cutoff, and delete their rows from all files.

    Call it only when no table is stale, since those dates can never be computed again.
    """
    home = store.home
    ledger = recover_files(home, city)
    cutoff = get_expiry_cutoff(ledger.get_settings())
    if not cutoff:
        return
    for table in store.list_tables(city):
        if _is_daily_aggregate(store.get_schema(city, table)):
            _archive_partitions(store, city, table, cutoff)
    for source in TIMED_SOURCES:
        dates = {
            day
            for version in ledger.get_live_versions(source)
            for day in version.staged.dates
            if day < cutoff
        }
        if dates:
            ledger.expired_dates[source] = sorted(dates.union(ledger.expired_dates.get(source, ())))
    ledger.pending_expiry_cutoff = cutoff
    update_ledger(home, city, ledger, expiry_cutoff=cutoff)
    logger.info(f"{city}: deleted the records before {cutoff} (retention.raw_record_days)")


def has_expired_undated_files(ledger: Ledger) -> bool:
    cutoff = get_expiry_cutoff(ledger.get_settings())
    return bool(cutoff and find_expired_undated_versions(ledger, cutoff))


def expire_undated_files(store: Store, city: str) -> None:
    """In place of `expire_records`, delete only the expired files that have no readable date."""
    ledger = recover_files(store.home, city)
    cutoff = get_expiry_cutoff(ledger.get_settings()) or date.min
    for version in find_expired_undated_versions(ledger, cutoff):
        ledger.pending_deletions.append(version.original_directory_name)
        version.mark_expired()
    ledger.pending_expiry_cutoff = date.min
    update_ledger(store.home, city, ledger)


def log_expired_arrivals(city: str, previous_ledger: Ledger, ledger: Ledger) -> None:
    """Warn of the rows that the intake since `previous_ledger` deleted for their expired dates."""
    previous_counts = {
        (version.path, version.number, version.digest): version.expired_row_count
        for version in previous_ledger.versions
    }
    row_counts: Counter[str] = Counter()
    for version in ledger.versions:
        previous_count = previous_counts.get((version.path, version.number, version.digest), 0)
        row_counts[version.source] += max(0, version.expired_row_count - previous_count)
    for source, row_count in (+row_counts).items():
        logger.warning(
            f"{city}: deleted {row_count:,} newly read rows of {source}/, because their dates have "
            "expired (retention.raw_record_days). `rejected_rows` counts them as `expired`."
        )


def purge_expired_partitions(store: Store, city: str) -> None:
    """Drop the expired dates from every daily table, and restore the archived aggregates."""
    ledger = Ledger.load(store.home, city)
    cutoff = ledger.pending_expiry_cutoff or date.min
    for table in store.list_tables(city):
        if dates := [
            day
            for day, partition in store.get_partitions(city, table).items()
            if day and day < cutoff and partition.fingerprint != EXPIRED_FINGERPRINT
        ]:
            store.commit_partitions(city, table, dict.fromkeys(dates))
    restore_aggregates(store, city, ledger)
    delete_private_outputs(store.home, city, cutoff)


def complete_expiry(store: Store, city: str) -> None:
    """Delete the replaced table files with no grace period, and record that expiry is complete.

    Drop or replace the stale city-wide tables that have a `user_id` column first.
    """
    for path in store.collect_garbage(city, grace_s=0):
        logger.warning(f"{city}: cannot delete {path}, which is open in another program")
    ledger = Ledger.load(store.home, city)
    ledger.pending_expiry_cutoff = None
    ledger.save(store.home, city)


def find_missing_aggregates(store: Store, city: str, ledger: Ledger) -> dict[Path, bool]:
    """Return each archived partition that its table lacks, and whether the file is readable."""
    expired_dates = {str(day) for dates in ledger.expired_dates.values() for day in dates}
    missing_paths = {}
    for directory in (
        store.home.get_archive_directory(city).glob("tables/[!.]*/") if expired_dates else ()
    ):
        missing_dates = expired_dates - set(map(str, store.get_partitions(city, directory.name)))
        for path in sorted(directory.glob("*.parquet")):
            if path.stem in missing_dates:
                missing_paths[path] = False
                with suppress(pa.ArrowException, OSError):
                    missing_paths[path] = pq.read_table(path, partitioning=None) is not None
    return missing_paths


def restore_aggregates(store: Store, city: str, ledger: Ledger) -> None:
    """Copy the archived partitions that are missing into their tables, with the current columns."""
    missing_paths = find_missing_aggregates(store, city, ledger)
    for table in sorted({path.parent.name for path in missing_paths}):
        schema, changes = store.get_schema(city, table), dict[date | None, Partition]()
        for path, is_readable in missing_paths.items():
            if is_readable and path.parent.name == table:
                rows = pq.read_table(path, partitioning=None)
                schema = schema or rows.schema
                rows = pa.concat_tables([schema.empty_table(), rows], promote_options="permissive")
                part = write_part(
                    store.home.get_table_directory(city, table), rows.select(schema.names)
                )
                day = date.fromisoformat(path.stem)
                changes[day] = Partition(day=day, fingerprint=EXPIRED_FINGERPRINT, parts=[part])
        if changes:
            store.commit_partitions(city, table, changes, schema)


def _is_daily_aggregate(schema: pa.Schema | None) -> bool:
    columns = set(schema.names if schema else ())
    return "date" in columns and columns.isdisjoint({"user_id", "file"})


def _archive_partitions(store: Store, city: str, table: str, cutoff: date) -> None:
    directory = store.home.get_table_directory(city, table)
    for day, partition in store.get_partitions(city, table).items():
        path = store.home.get_archive_directory(city) / "tables" / table / f"{day}.parquet"
        is_archived = partition.fingerprint == EXPIRED_FINGERPRINT and path.exists()
        if day and day < cutoff and partition.parts and not is_archived:
            paths = (directory / part.name for part in partition.parts)
            rows = pa.concat_tables(pq.read_table(path, partitioning=None) for path in paths)
            with replace_atomically(path) as temporary_path:
                pq.write_table(rows, temporary_path, compression="zstd")
