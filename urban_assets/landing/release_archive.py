"""The permanent copies of releases, from which `published/` is restored.

Renaming a directory into the archive commits a release. The directory holds a copy of the
ledger's record, so a crash before the ledger is saved, or a restored older ledger, loses nothing.
"""

import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import date, datetime
from pathlib import Path
from uuid import uuid4

from pydantic import ValidationError

from urban_assets.landing.fingerprint import compute_fingerprint
from urban_assets.landing.ledger import DAILY_SOURCES, SOURCES, Ledger
from urban_assets.landing.open_data import OpenData
from urban_assets.landing.release_record import DateRange, Release
from urban_assets.landing.release_schedule import DataCalendar, get_span
from urban_assets.publish.provenance import OPERATIONAL_SETTINGS
from urban_resources.atomic import (
    TEMPORARY_PREFIX,
    compute_checksum,
    create_directory,
    replace_path,
    sync_file,
    try_delete,
    write_text,
)
from urban_resources.home import Home
from urban_resources.store import MANIFEST_NAME, Manifest, Partition

REPORT_NAME = "report.html"
RECORD_NAME = "release.json"
OPEN_DATA_INPUTS = ["facilities", "streets", "candidates", "exclusions"]
"""The settings and sources whose results are republished with no release."""

# What version 0.1 wrote directly into `published/<city>/`, with no release record.
LEGACY_EXPORT_PATTERN = re.compile(
    r"(od_flows|population_present|areas|activity_grid|daily_chains|patterns|pattern_categories"
    r"|pattern_times|dsr_grids|site_priorities)\.(csv|parquet)|layers\.gpkg|od_flows\.omx"
)
MAX_REPORT_COUNT = 2
"""`published_files` has at most this many rows, the public and private report, with no export."""
LEGACY_THRESHOLD_PATTERN = re.compile(rb"rests on fewer than (\d+) distinct people")
LEGACY_PERIOD_PATTERN = re.compile(
    rb"(?:Signalling|Check-ins) (?:on|from) (\d+ \w+ \d{4})(?: to (\d+ \w+ \d{4}))?\."
)


def get_archive_directory(home: Home, city: str) -> Path:
    return home.get_archive_directory(city) / "releases"


def load_releases(home: Home, city: str, ledger: Ledger) -> list[Release]:
    """Return the releases in `ledger`, the archive or `published/` that are not superseded.

    They are in date order. Saving them in the ledger keeps their dates covered without their files.
    """
    releases = {release.archive_name: release for release in ledger.releases}
    for path in get_archive_directory(home, city).glob(f"[!.]*/{RECORD_NAME}"):
        if path.parent.name not in releases:
            with suppress(ValidationError):
                releases[path.parent.name] = Release.model_validate_json(path.read_bytes())
    for dates in find_unlisted_ranges(home, city, list(releases.values())):
        release = Release.from_dates(dates)
        releases.setdefault(release.archive_name, release)
    superseded = {old.archive_name for release in releases.values() for old in release.replaces}
    archived_ranges = [release.dates for release in releases.values() if release.is_archived]
    current = (
        release
        for name, release in releases.items()
        if name not in superseded
        if release.is_archived or not any(dates.covers(release.dates) for dates in archived_ranges)
    )
    return sorted(current, key=lambda release: release.dates)


def find_unlisted_ranges(home: Home, city: str, releases: Sequence[Release]) -> list[DateRange]:
    """Return the ranges of the unarchived directories in `published/<city>/releases/`."""
    date_ranges = set()
    for path in home.get_published_directory(city).glob("releases/????-??-??_????-??-??/"):
        with suppress(ValueError):
            date_ranges.add(DateRange(*map(date.fromisoformat, path.name.split("_"))))
    records = (record for release in releases for record in (release, *release.replaces))
    return sorted(date_ranges - {record.dates for record in records if record.is_archived})


def find_covered_ranges(home: Home, city: str, releases: Sequence[Release]) -> list[DateRange]:
    """Return every range that was published, including withdrawn and unlisted releases."""
    return sorted(
        {*(release.dates for release in releases), *find_unlisted_ranges(home, city, releases)}
    )


@contextmanager
def create_staging_directory(home: Home, city: str) -> Iterator[Path]:
    """Yield an empty directory for `commit_release`. It is deleted unless it is committed."""
    directory = get_archive_directory(home, city) / f"{TEMPORARY_PREFIX}{uuid4().hex}"
    create_directory(directory)
    try:
        yield directory
    finally:
        try_delete(directory)


def commit_release(
    staging_directory: Path,
    dates: DateRange,
    min_people: int,
    ledger: Ledger,
    replaces: Sequence[Release] = (),
) -> Release:
    """Archive the files in `staging_directory` as a release. `sync_published` then publishes it."""
    paths = sorted(staging_directory.iterdir())
    release = Release(
        first_date=dates.first_date,
        last_date=dates.last_date,
        min_people=min_people,
        fingerprint=hash_release_inputs(ledger, dates),
        checksums={path.name: compute_checksum(path) for path in paths},
        archive_name=f"{dates}_{uuid4().hex[:8]}",
        replaces=[
            record.model_copy(update={"replaces": []})
            for old in replaces
            for record in (*old.replaces, old)
        ],
    )
    for path in paths:
        sync_file(path)
    write_text(staging_directory / RECORD_NAME, release.model_dump_json())
    replace_path(staging_directory, staging_directory.with_name(release.archive_name))
    return release


def collect_archive_garbage(home: Home, city: str, releases: Sequence[Release]) -> None:
    """Delete the staging directories that a crash left, and the files of superseded releases."""
    superseded = {old.archive_name for release in releases for old in release.replaces}
    for path in get_archive_directory(home, city).glob("*/"):
        if path.name in superseded or path.name.startswith(TEMPORARY_PREFIX):
            try_delete(path)


def adopt_legacy_files(home: Home, city: str, ledger: Ledger) -> None:
    """Archive the files that version 0.1 published, as a release of the dates that they cover.

    If they were moved or deleted, only the dates are recorded. Call it only for a city that has no
    release.
    """
    if not (dates := find_legacy_range(home, city)):
        return
    paths, report = _find_legacy_exports(home, city), _read_published_report(home, city)
    if not paths and not report:
        ledger.releases.append(Release.from_dates(dates))
        ledger.save(home, city)
        return
    threshold = LEGACY_THRESHOLD_PATTERN.search(report)
    min_people = int(threshold[1]) if threshold else ledger.get_settings().publish.min_people
    with create_staging_directory(home, city) as staging_directory:
        for path in paths:
            shutil.copyfile(path, staging_directory / path.name)
        if report:
            (staging_directory / REPORT_NAME).write_bytes(report)
        commit_release(staging_directory, dates, min_people, ledger)


def find_legacy_range(home: Home, city: str) -> DateRange | None:
    """Return the dates that version 0.1 published, for a city that has no release."""
    dates = [
        datetime.strptime(text.decode(), "%d %B %Y").date()
        for period in LEGACY_PERIOD_PATTERN.findall(_read_published_report(home, city))
        for text in filter(None, period)
    ]
    listed_count = sum(
        part.row_count for part in _read_legacy_partitions(home, city, "published_files")
    )
    max_count = MAX_REPORT_COUNT + len(OpenData.load(home, city).checksums)
    has_figures = dates or _find_legacy_exports(home, city) or listed_count > max_count
    # The report does not name dates with too few people, but its maps include their rows.
    if has_figures and listed_count:
        row_counts = {
            table: {
                part.day: part.row_count
                for part in _read_legacy_partitions(home, city, table)
                if part.day
            }
            for table in ("raw_mps", "raw_checkins")
        }
        if extent := DataCalendar(row_counts).extent:
            dates += [extent.first_date, extent.last_date]
    return get_span(dates) if dates else None


def _find_legacy_exports(home: Home, city: str) -> list[Path]:
    paths = home.get_published_directory(city).glob("*")
    return [path for path in paths if LEGACY_EXPORT_PATTERN.fullmatch(path.name)]


def _read_published_report(home: Home, city: str) -> bytes:
    path = home.get_published_directory(city) / REPORT_NAME
    return path.read_bytes() if path.is_file() else b""


def _read_legacy_partitions(home: Home, city: str, table: str) -> list[Partition]:
    """Read the partitions of `table`. Unlike `Store`, this accepts outdated columns."""
    try:
        content = (home.get_table_directory(city, table) / MANIFEST_NAME).read_bytes()
        return Manifest.model_validate_json(content).partitions
    except FileNotFoundError, ValidationError:
        return []


def hash_release_inputs(ledger: Ledger, dates: DateRange) -> str:
    """Hash the records within `dates`, the other input files, and the settings that shape results.

    It omits code versions and default settings, so that an upgrade is not taken for a change.
    """
    records = [
        sorted(
            (day, staged.digest, staged.replaced_row_count)
            for version in ledger.get_live_versions(source)
            for day, staged in version.live_days.items()
            if day in dates
        )
        for source in DAILY_SOURCES
    ]
    files = [
        (source, version.digest)
        for source in SOURCES
        if source not in (*DAILY_SOURCES, *OPEN_DATA_INPUTS)
        for version in ledger.get_live_versions(source)
    ]
    # How a daily source is parsed shows in its records.
    ignored = dict.fromkeys([*OPERATIONAL_SETTINGS, *DAILY_SOURCES, *OPEN_DATA_INPUTS], True)
    settings = ledger.get_settings().model_dump(
        mode="json", exclude_defaults=True, exclude=ignored | {"publish": {"interval"}}
    )
    return compute_fingerprint(
        records, files, {key: value for key, value in settings.items() if value}
    )
