"""Errors and warnings about a city's inbox and stored files. These functions write nothing."""

from collections import defaultdict
from collections.abc import Collection
from difflib import get_close_matches
from typing import Any

import pyarrow.parquet as pq

from urban_assets.landing.file_names import find_matching_patterns
from urban_assets.landing.inbox import SETTINGS_FILE, InboxSnapshot
from urban_assets.landing.ledger import SOURCES, Ledger
from urban_assets.landing.originals import find_unlisted_originals
from urban_assets.landing.retention import find_missing_aggregates
from urban_assets.landing.supersession import describe_overlaps
from urban_assets.landing.warehouse import open_store
from urban_assets.tables.inputs import DATA_QUALITY
from urban_resources.home import Home
from urban_resources.inbox import list_directory
from urban_resources.store import Store

LOOKUP_HINTS = {
    "unknown_cell": "cells/ lacks their cells (unknown_cell).",
    "unknown_venue": "They have no coordinates, and venues/ lacks their venues (unknown_venue).",
    "unknown_zone": "None of its zone ids is in zones/ (unknown_zone).",
    "unmapped_class": "Their categories are no land use (unmapped_class). Set `categories`.",
}
"""By the reason for which rows are rejected after they are read."""


def collect_errors(store: Store, city: str) -> list[str]:
    """Return a message for each file that cannot be read, stored or restored, or has no valid row.

    Raises:
        UserError: The city's name, settings or ledger is invalid.
    """
    home = store.home
    ledger = Ledger.load(home, city)
    inbox = InboxSnapshot.scan(home, city, ledger)
    errors = ledger.error_messages + [
        f"{path}: {error}" for path, error in inbox.find_oversized_files().items()
    ]
    errors += _describe_rejected_files(store, inbox)
    errors = [f"inbox/{city}/{error}" for error in errors]
    if not ledger.versions and not inbox.files and _describe_misplaced_paths(home, city):
        errors.append(f"inbox/{city} has no file in any of {', '.join(SOURCES)}.")
    return errors + [
        f"{path} is damaged, and its records have expired. Restore it from a backup, or delete it."
        for path, is_readable in find_missing_aggregates(store, city, ledger).items()
        if not is_readable
    ]


def collect_notes(home: Home, city: str, ledger: Ledger, with_results: bool = True) -> list[str]:
    """Return warnings about files, the assets' notes, and the latest failure of each check."""
    notes = _collect_file_warnings(home, city, ledger)
    if not with_results or not ledger.settings_text:
        return notes
    notes += [*describe_overlaps(ledger, city), *_collect_version_warnings(ledger)]
    notes += read_notes(open_store(home), city)
    findings = defaultdict(list)
    for row in read_quality_findings(open_store(home), city):
        findings[row["check_name"], row["source"]].append(row["finding"])
    for _, (*earlier, latest) in sorted(findings.items()):
        more = f", and {len(earlier)} more in `data_quality`" if earlier else ""
        notes.append(f"{latest}{more}.")
    return notes


def read_notes(store: Store, city: str, excluded_tables: Collection[str] = ()) -> list[str]:
    """Return the distinct notes that the assets stored with their partitions."""
    tables = (table for table in store.schemas if table not in excluded_tables)
    partitions = (row for table in tables for row in store.get_partitions(city, table).values())
    return list(dict.fromkeys(note for partition in partitions for note in partition.notes))


def read_quality_findings(store: Store, city: str) -> list[dict[str, Any]]:
    """Return the rows of `data_quality`."""
    paths, columns = store.list_files(city, DATA_QUALITY.name), list(DATA_QUALITY.columns)
    return [row for path in paths for row in pq.ParquetFile(path).read(columns).to_pylist()]


def _describe_rejected_files(store: Store, inbox: InboxSnapshot) -> list[str]:
    """Return a message for each file in the inbox of which every row was rejected."""
    findings = [
        row["finding"]
        for row in read_quality_findings(store, inbox.city)
        if row["check_name"] == "rejected_share" and row["value"] >= 1
    ]
    messages = []
    for path, version in inbox.ledger.latest_versions.items():
        has_deleted_rows = version.erased_row_count or version.expired_row_count
        if path not in inbox.files or version.state != "live" or has_deleted_rows:
            continue
        finding = next((text for text in findings if text.startswith(f"{path}: ")), "")
        hint = LOOKUP_HINTS.get(finding.rpartition(" ")[2])
        if hint or (version.row_count and not version.staged.valid_row_count):
            hint = hint or "`rejected_rows` has the reasons."
            messages.append(f"{path}: every row was rejected. {hint}")
    return messages


def _collect_file_warnings(home: Home, city: str, ledger: Ledger) -> list[str]:
    """Return a message for each file in the inbox or the originals that is not read."""
    return _describe_misplaced_paths(home, city) + [
        f"{path} is not in the ledger. It is kept, but is not read, and erasure and retention do "
        "not apply to it. To use it, move it to the inbox."
        for path in find_unlisted_originals(home, city, ledger)
    ]


def _collect_version_warnings(ledger: Ledger) -> list[str]:
    """Return a message for each unused `files` pattern, and each version that was never read."""
    settings, refused_versions = ledger.get_settings(), ledger.refused_versions
    used_patterns = {
        (version.source, pattern)
        for version in ledger.versions
        for pattern in find_matching_patterns(
            version, getattr(settings, version.source), ledger.salt
        )
    }
    return [
        f"No file in {source}/ matches `{pattern}`, under `files` in {SETTINGS_FILE}."
        for source in SOURCES
        for pattern in getattr(settings, source).files
        if (source, pattern) not in used_patterns
    ] + [
        f"{version.path}, version {version.number}, was never read, so its rows are in no table: "
        f"{version.error.splitlines()[0]}"
        for version in ledger.versions
        if version.state == "unread" and version.error
        if version is not refused_versions.get(version.path)
    ]


def _describe_misplaced_paths(home: Home, city: str) -> list[str]:
    valid_names, messages = (*SOURCES, SETTINGS_FILE), []
    for path in list_directory(home.inbox / city):
        if path.name not in valid_names:
            matches = get_close_matches(path.name.lower(), valid_names, 1, 0.75)
            fix = f"Rename it to {matches[0]}" if matches else f"Data goes in {', '.join(SOURCES)}"
            messages.append(f"inbox/{city}/{path.name} is not read. {fix}.")
    return messages
