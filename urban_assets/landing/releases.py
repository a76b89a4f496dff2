"""The projection of archived releases and open data into `published/`, and their state in words."""

import filecmp
import os
import re
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo

from urban_assets.landing.ledger import DAILY_SOURCES, Ledger
from urban_assets.landing.open_data import OPEN_REPORT_NAME, OpenData
from urban_assets.landing.release_archive import (
    REPORT_NAME,
    adopt_legacy_files,
    collect_archive_garbage,
    find_covered_ranges,
    find_legacy_range,
    find_unlisted_ranges,
    get_archive_directory,
    hash_release_inputs,
    load_releases,
)
from urban_assets.landing.release_deferral import Deferral
from urban_assets.landing.release_record import DateRange, Release
from urban_assets.landing.release_schedule import DataCalendar
from urban_assets.settings import Settings
from urban_resources.atomic import TEMPORARY_PREFIX, compute_checksum, replace_atomically
from urban_resources.home import Home


class ArchivedFile(NamedTuple):
    path: Path
    checksum: str


type Projection = dict[Path, ArchivedFile | None]
"""The source of each path in `published/`, or None where the path must not exist."""


def sync_published(home: Home, city: str, min_people: int) -> bool:
    """Make `published/<city>/` match the releases whose threshold is at least `min_people`.

    Hold the write lock, and load the ledger again afterwards. A file that another program has
    locked is skipped: `describe_release_state` reports it, and the next call retries it.

    Returns:
        Whether every file matches.
    """
    ledger = Ledger.load(home, city)
    if not ledger.settings_text:
        return True
    if not load_releases(home, city, ledger):
        adopt_legacy_files(home, city, ledger)
    releases = load_releases(home, city, ledger)
    if releases != ledger.releases:
        ledger.releases = releases
        ledger.save(home, city)

    directory = home.get_published_directory(city)
    projection = plan_projection(home, city, releases, min_people)
    for pattern in ("", "releases/*/"):
        projection |= dict.fromkeys(directory.glob(f"{pattern}{TEMPORARY_PREFIX}*"))
    # Deletions go first, so that a superseded release is gone before its replacement appears.
    for path in sorted(find_outdated_paths(projection), key=lambda path: bool(projection[path])):
        with suppress(PermissionError):
            _update_file(path, projection[path])
    # A release's directory is removed only if it holds no file of the user's.
    for parent in {path.parent for path in projection} - {directory}:
        with suppress(OSError):
            parent.rmdir()
    collect_archive_garbage(home, city, releases)
    return not any(find_outdated_paths(projection))


def plan_projection(
    home: Home, city: str, releases: Sequence[Release], min_people: int
) -> Projection:
    """Return every path in `published/<city>/` that `releases` and the open data determine."""
    directory, archive_directory = (
        home.get_published_directory(city),
        get_archive_directory(home, city),
    )
    archived = [release for release in releases if release.is_archived]
    visible = [release for release in archived if release.min_people >= min_people]
    records = [record for release in releases for record in (release, *release.replaces)]
    unlisted = find_unlisted_ranges(home, city, releases)
    projection: Projection = {
        directory / "releases" / str(record.dates) / name: None
        for record in records
        for name in record.checksums
    }
    destinations = [(directory / "releases" / str(release.dates), release) for release in visible]
    # If an unlisted release is the latest, the top-level files are its own.
    if not unlisted or any(
        release.dates > unlisted[-1] or release not in visible for release in archived
    ):
        projection |= {directory / name: None for record in records for name in record.checksums}
        destinations += [(directory, release) for release in visible[-1:]]
    for destination, release in destinations:
        for name, checksum in release.checksums.items():
            source = ArchivedFile(archive_directory / release.archive_name / name, checksum)
            projection[destination / name] = source
    if not releases and not unlisted and (path := get_placeholder_path(home, city)).exists():
        projection[directory / REPORT_NAME] = ArchivedFile(path, compute_checksum(path))
    open_data = OpenData.load(home, city)
    for name, digest in open_data.checksums.items():
        file = ArchivedFile(open_data.get_path(home, city, name), digest) if digest else None
        projection[directory / name] = file or projection.get(directory / name)
    # The report on open data is the city's report while no release provides one.
    report_path, open_report_path = directory / REPORT_NAME, directory / OPEN_REPORT_NAME
    is_report_free = not projection.get(report_path) and (report_path in projection or not unlisted)
    if is_report_free and open_report_path in projection:
        projection |= {report_path: projection[open_report_path], open_report_path: None}
    return projection


def get_placeholder_path(home: Home, city: str) -> Path:
    """Return the path of the report of the last attempt, which exists if that had no figures.

    It is published until there is a release.
    """
    return home.get_city_directory(city) / "placeholder_report.html"


def find_outdated_paths(projection: Projection) -> Iterator[Path]:
    filecmp.clear_cache()
    for path, source in projection.items():
        try:
            # Copies keep their source's size and mtime, so an unchanged file is not read.
            is_current = filecmp.cmp(source.path, path) if source else not path.exists()
        except FileNotFoundError, PermissionError:
            is_current = False
        if not is_current:
            yield path


def _update_file(path: Path, source: ArchivedFile | None) -> None:
    if source and not _has_checksum(source.path, source.checksum):
        if _has_checksum(path, source.checksum):
            _copy_file(path, source.path)
        return
    if path.suffix == ".gpkg":  # SQLite would apply a stale write-ahead log to the new file.
        for suffix in (".gpkg-wal", ".gpkg-shm"):
            path.with_suffix(suffix).unlink(missing_ok=True)
    if source:
        _copy_file(source.path, path)
    else:
        path.unlink(missing_ok=True)


def _has_checksum(path: Path, checksum: str) -> bool:
    return path.is_file() and compute_checksum(path) == checksum


def _copy_file(source: Path, target: Path) -> None:
    """Copy the content and mtime, but not the warehouse's restrictive permissions."""
    with replace_atomically(target) as temporary_path:
        shutil.copyfile(source, temporary_path)
        status = source.stat()
        os.utime(temporary_path, ns=(status.st_atime_ns, status.st_mtime_ns))


def load_calendar(ledger: Ledger, incomplete_dates: Collection[date] = ()) -> DataCalendar:
    row_counts = {source: ledger.count_rows_by_date(source) for source in DAILY_SOURCES}
    return DataCalendar(row_counts, incomplete_dates, _get_today(ledger.get_settings()))


def _get_today(settings: Settings) -> date:
    return datetime.now(ZoneInfo(settings.timezone)).date()


def get_expiry_cutoff(settings: Settings) -> date | None:
    """Return the first date whose records `retention.raw_record_days` keeps, if it is set."""
    days = settings.retention.raw_record_days
    return _get_today(settings) - timedelta(days) if days else None


def has_expired_records(ledger: Ledger, dates: DateRange) -> bool:
    return any(day in dates for expired in ledger.expired_dates.values() for day in expired)


def describe_release_state(home: Home, city: str) -> list[str]:
    """Return a message for each way in which `published/<city>/` lags the private report.

    It writes nothing and reads no table.
    """
    ledger = Ledger.load(home, city)
    if not ledger.settings_text:
        return []
    releases = load_releases(home, city, ledger)
    if not releases and (dates := find_legacy_range(home, city)):
        return [
            f"Version 0.1 published {dates.first_date} to {dates.last_date}. The next run records "
            "that as the first release."
        ]
    projection = plan_projection(home, city, releases, ledger.get_settings().publish.min_people)
    unlisted = find_unlisted_ranges(home, city, releases)
    return [
        *_describe_unreleased_dates(home, city, ledger, releases),
        *_describe_outdated_releases(city, ledger, releases, unlisted),
        *(
            f"Release {dates} is in published/ but not in the ledger's archive. It still covers "
            "its dates, but it cannot be restored, or withdrawn when publish.min_people is raised."
            for dates in unlisted
        ),
        *_describe_outdated_files(home, projection),
    ]


def _describe_unreleased_dates(
    home: Home, city: str, ledger: Ledger, releases: Sequence[Release]
) -> Iterator[str]:
    covered = find_covered_ranges(home, city, releases)
    unreleased = load_calendar(ledger).find_unreleased_ranges(covered)
    if not unreleased:
        return
    settings = ledger.get_settings().publish
    spans = ", ".join(f"{dates.first_date} to {dates.last_date}" for dates in unreleased)
    command = _format_command(city)
    reasons = list(Deferral.detect(home, city, ledger).describe_reasons(unreleased, not covered))
    if covered:
        sentences = [
            f"The latest release, {covered[-1]}, is behind the private report: no release covers "
            f"{spans}. {command} publishes those dates."
        ]
    else:
        sentences = [f"There is no release yet. {command} publishes {spans}."]
    if reasons and settings.interval != "never":
        sentences += reasons
    elif get_placeholder_path(home, city).exists():
        sentences.append(
            "The last attempt had no figure that rests on publish.min_people "
            f"({settings.min_people}) people, so more data may be needed."
        )
    elif covered and settings.interval != "never":
        sentences.append(f"Otherwise a run does, once their {settings.interval} is complete.")
    yield " ".join(sentences)


def _describe_outdated_releases(
    city: str, ledger: Ledger, releases: Sequence[Release], unlisted: Collection[DateRange]
) -> Iterator[str]:
    min_people = ledger.get_settings().publish.min_people
    for release in releases:
        dates, is_latest = release.dates, release is releases[-1]
        needs_bounds = not is_latest or not release.is_archived
        bounds = [f"--from {dates.first_date} --to {dates.last_date}"] if needs_bounds else []
        remedy = f"{_format_command(city, '--replace', *bounds)} replaces it."
        is_expired = has_expired_records(ledger, dates)
        if is_expired:
            remedy = "It cannot be replaced, because its records expired."
        if not release.is_archived:
            if dates not in unlisted:
                yield (
                    f"Release {dates} is missing from both published/ and the archive. It still "
                    f"covers its dates, since a copy can be subtracted from a new one. {remedy}"
                )
        elif release.min_people < min_people:
            yield (
                f"Release {dates} is withdrawn from published/: it was made with "
                f"publish.min_people {release.min_people}, which is now {min_people}. {remedy}"
            )
        elif (
            is_latest
            and not is_expired
            and release.fingerprint != hash_release_inputs(ledger, dates)
        ):
            yield (
                f"The latest release, {dates}, is behind the private report: the data or settings "
                f"for its dates have changed. {remedy}"
            )


def _describe_outdated_files(home: Home, projection: Projection) -> Iterator[str]:
    for path in find_outdated_paths(projection):
        name, source = path.relative_to(home.root).as_posix(), projection[path]
        if source and not _has_checksum(source.path, source.checksum):
            yield f"Cannot restore {name}: {source.path} is missing or corrupt. Use a backup of it."
        else:
            yield (
                f"{name} has yet to be {'written' if source else 'deleted'}. If it is open in "
                "another program, close it. The next run tries again."
            )


def _format_command(city: str, *options: str) -> str:
    argument = city if re.fullmatch(r"[\w-]+", city) else f'"{city}"'
    return f"`{' '.join(['urban release', *options, '--city', argument])}`"
