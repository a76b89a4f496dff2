"""The ledger: a city's settings, file versions, erasures, expired dates and releases.

The keys on disk are the aliases, or the attribute names where there is none. They must not change.
"""

import secrets
from collections import Counter, defaultdict
from collections.abc import Collection
from contextlib import suppress
from datetime import date, datetime
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, ValidationError, model_validator

from urban_assets.errors import UserError
from urban_assets.landing.release_record import Release
from urban_assets.settings import Settings
from urban_assets.settings.loading import parse_settings
from urban_assets.settings.sources import scope_yaml_to_file
from urban_resources.atomic import write_text
from urban_resources.home import Home
from urban_resources.parts import Part

SOURCES = (
    *("signalling", "cells", "landuse", "checkins", "venues", "labels", "zones"),
    *("osm", "streets", "boundary", "candidates", "exclusions", "surveys"),
)
DAILY_SOURCES = ("signalling", "checkins")
TIMED_SOURCES = (*DAILY_SOURCES, "labels")
LEDGER_FILE_NAMES = ("ledger.json", "ledger.mirror.json")


class StoredModel(BaseModel):
    model_config = ConfigDict(extra="forbid", serialize_by_alias=True, validate_by_name=True)


class Replaceable(StoredModel):
    """Staged rows that later versions can replace. Both fields are derived from the overlaps."""

    replaced_row_count: int = 0
    replacement_key: str = ""
    """The hash of the inputs of `replaced_row_count`."""


class StagedDay(Replaceable):
    digest: int = 0
    """An order-independent hash of the rows."""
    replaced_digest: int = 0
    """The same hash of the replaced rows. Digests add up modulo 2^64."""
    parts: list[Part] = []

    @property
    def row_count(self) -> int:
        return sum(part.row_count for part in self.parts)


class Staged(Replaceable):
    """The typed Parquet parts of a file. The inherited fields apply to `undated_parts`."""

    key: str = ""
    """The hash of the file's content and reader settings. It is empty if nothing is staged."""
    directory_name: str = Field(default="", alias="folder")
    days: dict[date, StagedDay] = {}
    undated_parts: list[Part] = Field(default=[], alias="undated")
    label_dates: list[date] = Field(default=[], alias="label_days")
    rejected_parts: list[Part] = Field(default=[], alias="rejected")
    first_time: datetime | None = None
    last_time: datetime | None = None
    notes: list[str] = []

    @property
    def dates(self) -> set[date]:
        return {*self.days, *self.label_dates}

    @property
    def valid_parts(self) -> list[Part]:
        return self.undated_parts + [part for day in self.days.values() for part in day.parts]

    @property
    def valid_row_count(self) -> int:
        return sum(part.row_count for part in self.valid_parts)

    @property
    def superseded_row_count(self) -> int:
        return sum(rows.replaced_row_count for rows in (self, *self.days.values()))


class Overlap(StoredModel):
    """The decision on which rows of a version a later version of the same path replaces."""

    version_number: int
    """The later version."""
    day: date | None = None
    """The local date of the records. It is None for labels."""
    scope: Literal["all_users", "shared_users", "none"] = "all_users"
    """Whose records are replaced: `shared_users` are those that the later version has there."""
    span_us: tuple[int, int] | None = None
    """The first and last replaced instant, in epoch microseconds. None means the whole date."""
    label_rows: list[int] = []
    """The row numbers of the replaced labels."""
    changed_row_count: int = 0
    """The replaced rows that have no equal in the later version."""
    retained_row_count: int = 0
    """The overlapping rows that have no equal in the later version, and were not replaced."""


class Version(StoredModel):
    """One content that a path in the inbox has had."""

    source: str
    file: str
    """The path within the source's directory, with erased ids masked."""
    number: int
    size_bytes: int = Field(default=0, alias="size")
    digest: str = ""
    """The digest of the file as it was received."""
    received_date: date | None = None
    original: str = ""
    """The stored copy's path within `Home.originals`, or empty if there is none."""
    redacted_size_bytes: int | None = None
    redacted_digest: str = ""
    damaged_signature: str | None = None
    """The signature of `original` when it was found missing or damaged."""
    pattern_digests: list[str] = []
    """Salted hashes of the `files` patterns that matched `file` before it was masked."""
    staged: Staged = Staged()
    layout_json: str = Field(default="{}", alias="layout")
    """The layout that `staged` was read with."""
    attempted_key: str = Field(default="", alias="tried")
    """The staging key of the latest attempt to read it."""
    error: str | None = Field(default=None, alias="problem")
    """Why that attempt failed."""
    is_withdrawn: bool = Field(default=False, alias="withdrawn")
    overlaps: list[Overlap] = []
    comparison_key: str = ""
    """The hash of the reader settings under which it was compared with the other versions."""
    superseded_by: int | None = None
    erased_row_count: int = Field(default=0, alias="erased_rows")
    expired_row_count: int = 0
    applied_erasure_count: int = Field(default=0, alias="erasures_applied")
    found_erased_hashes: list[int] = Field(default=[], alias="held_erased")
    """The erased ids that were found in the file."""
    is_searchable: bool = True
    """False if the last erasure could not open `original` as a table."""

    @model_validator(mode="before")
    @classmethod
    def drop_format_1_keys(cls, values: dict[str, Any]) -> dict[str, Any]:
        """Format 1 replaced whole versions. The next intake computes `overlaps` instead."""
        if isinstance(values, dict) and "covered_by" in values:
            return {key: value for key, value in values.items() if key != "covered_by"}
        return values

    @property
    def path(self) -> str:
        return f"{self.source}/{self.file}"

    @property
    def original_directory_name(self) -> str:
        return self.original.partition("/")[0]

    @property
    def state(self) -> Literal["live", "superseded", "withdrawn", "unread"]:
        if self.is_withdrawn:
            return "withdrawn"
        return "unread" if not self.staged.key else "superseded" if self.superseded_by else "live"

    @property
    def row_count(self) -> int:
        """The data rows of the file as it was received."""
        rejected_row_count = sum(part.row_count for part in self.staged.rejected_parts)
        deleted_row_count = self.erased_row_count + self.expired_row_count
        return self.staged.valid_row_count + rejected_row_count + deleted_row_count

    @property
    def live_days(self) -> dict[date, StagedDay]:
        """The dates that later versions have not replaced completely."""
        days = self.staged.days.items()
        return {day: rows for day, rows in days if rows.replaced_row_count < rows.row_count}

    def has_pending_erasure(self, erasure_count: int) -> bool:
        has_users = self.source in TIMED_SOURCES and self.original
        return bool(has_users) and self.applied_erasure_count < erasure_count

    def mark_expired(self) -> None:
        """Record that retention deleted the original and every row."""
        self.expired_row_count = self.row_count - self.erased_row_count
        self.original, self.damaged_signature = "", None
        self.staged = Staged(key=self.staged.key and "expired")
        self.error = self.error and "the file was rejected, and its original has expired."


class Ledger(StoredModel):
    revision: int = 0
    """Incremented by every `save`."""
    settings_text: str = ""
    retrained_from: date | None = None
    versions: list[Version] = []
    inbox_signatures: dict[str, str] = Field(default={}, alias="seen")
    """The signature of each inbox file when it was last read."""
    reader_version: int = 0
    timezone_digest: str = ""
    salt: int = Field(default_factory=lambda: secrets.randbits(63))
    erased_hashes: list[int] = Field(default=[], alias="erased")
    """Salted hashes of the erased ids, in order of erasure."""
    pending_deletions: list[str] = []
    """The directories in `Home.originals` to delete. No other original is ever deleted."""
    expired_dates: dict[str, list[date]] = {}
    """By source."""
    pending_expiry_cutoff: date | None = None
    """Set while the tables may still hold dates that have expired from the files."""
    releases: list[Release] = []
    _recovery_message: str | None = PrivateAttr(default=None)

    @classmethod
    def load(cls, home: Home, city: str) -> Self:
        """Read `ledger.json`, or its mirror if that has a higher revision. It writes nothing.

        Raises:
            UserError: A key is unknown, or neither file is usable and the city has stored data.
        """
        path, mirror_path = get_ledger_paths(home, city)
        # The reverse of the order of writing, so that a concurrent `save` is not taken for damage.
        mirror_content, content = _read_if_exists(mirror_path), _read_if_exists(path)
        ledger = cls._parse(content, path)
        mirror = ledger if mirror_content == content else cls._parse(mirror_content, mirror_path)
        if mirror and (not ledger or ledger.revision < mirror.revision):
            cause = "out of date" if ledger else "missing" if content is None else "damaged"
            mirror._recovery_message = f"{path} was {cause}, and is recovered from its mirror."
            if ledger and (later_files := sorted(mirror._version_names - ledger._version_names)):
                mirror._recovery_message += f" These later files are kept: {'; '.join(later_files)}"
            return mirror
        if ledger:
            return ledger
        has_originals = any(home.get_originals_directory(city).glob("[!.]*/"))
        if has_originals or content is not None or mirror_content is not None:
            raise UserError(
                f"{path} is missing or damaged, and so is its mirror. Nothing was deleted. Restore "
                f"it from a backup, or move {home.get_city_directory(city)} elsewhere and copy "
                "the files in its originals/ directory to the inbox."
            )
        return cls()

    @classmethod
    def _parse(cls, content: bytes | None, path: Path) -> Self | None:
        try:
            return cls.model_validate_json(content or b"", by_name=False)
        except ValidationError as error:
            keys = {
                str(detail["loc"][-1])
                for detail in error.errors()
                if detail["type"] == "extra_forbidden"
            }
        if keys:
            raise UserError(
                f"{path} has unknown keys: {', '.join(sorted(keys))}. Nothing was deleted. Upgrade "
                "urban-assets, or restore the file if it was edited."
            )
        return None

    def save(self, home: Home, city: str) -> None:
        """Write `ledger.json`, which commits the change, and then its mirror."""
        self.revision += 1
        text = self.model_dump_json()
        for path in get_ledger_paths(home, city):
            write_text(path, text)

    def get_settings(self) -> Settings:
        if not self.settings_text:
            raise UserError("No file of this city has been ingested. Run `urban run` first.")
        settings = parse_settings(self.settings_text)
        start = settings.baseline_start or self.retrained_from
        return settings.model_copy(update={"baseline_start": start})

    def get_live_versions(self, source: str) -> list[Version]:
        """Return the live versions of `source`, sorted by file name and number."""
        versions = (
            version
            for version in self.versions
            if version.source == source and version.state == "live"
        )
        return sorted(versions, key=lambda version: (version.file, version.number))

    def get_history(self, path: str) -> list[Version]:
        return [version for version in self.versions if version.path == path]

    def count_rows_by_date(self, source: str) -> Counter[date]:
        """Count the staged rows of each date that are not replaced. Duplicates are included."""
        row_counts: Counter[date] = Counter()
        for version in self.get_live_versions(source):
            for day, rows in version.live_days.items():
                row_counts[day] += rows.row_count - rows.replaced_row_count
        return row_counts

    def list_dates(self, source: str) -> list[date]:
        return sorted(self.count_rows_by_date(source))

    def get_date_keys(self, source: str) -> dict[date, list[tuple[str, int]]]:
        """Return, for each date, the name of each file with live rows and a digest of those rows.

        The digest does not depend on how the rows are divided among the file's versions.
        """
        digests: dict[date, Counter[str]] = defaultdict(Counter)
        for version in self.get_live_versions(source):
            for day, rows in version.live_days.items():
                digests[day][version.file] += rows.digest - rows.replaced_digest
        return {
            day: [(file, digest % 2**64) for file, digest in file_digests.items()]
            for day, file_digests in digests.items()
        }

    def get_version_keys(self, sources: Collection[str]) -> list[tuple[Any, ...]]:
        """Return values that change whenever a version in `sources` or its live rows do."""
        return [
            (
                version.path,
                version.number,
                version.state,
                version.superseded_by,
                version.staged.key,
                _get_replacement_keys(version),
            )
            for version in sorted(self.versions, key=lambda version: (version.path, version.number))
            if version.source in sources
        ]

    @property
    def recovery_message(self) -> str | None:
        """Set if `load` used the mirror."""
        return self._recovery_message

    @property
    def original_directory_names(self) -> set[str]:
        return {version.original_directory_name for version in self.versions if version.original}

    @property
    def latest_versions(self) -> dict[str, Version]:
        return {version.path: version for version in self.versions}

    @property
    def refused_versions(self) -> dict[str, Version]:
        """The files in the inbox that could not be read, by path."""
        latest = self.latest_versions.items()
        return {
            path: version
            for path, version in latest
            if version.state == "unread" and path in self.inbox_signatures
        }

    @property
    def unreadable_versions(self) -> list[Version]:
        """The live versions that cannot be read with the current settings.

        If a later version of the path can, the layout has changed, and the old one still applies.
        """
        readable = {version.path: version.number for version in self.versions if not version.error}
        failed = (version for version in self.versions if version.error and version.state == "live")
        return [version for version in failed if readable.get(version.path, 0) < version.number]

    @property
    def error_messages(self) -> list[str]:
        """An error message for each file that cannot be read."""
        return [
            *(
                f"{version.path}, stored version {version.number}: {version.error}"
                for version in self.unreadable_versions
            ),
            *(
                self._describe_refusal(version)
                for version in self.refused_versions.values()
                if version.error
            ),
            *(
                f"{version.path}, stored version {version.number}: its original, in the "
                f"warehouse's originals/{version.original_directory_name}, is missing or damaged. "
                "Restore it from a backup, drop the file again, or run `urban withdraw` with "
                f"`--version {version.number}`."
                for version in self.versions
                if version.damaged_signature is not None and version.state in ("live", "unread")
            ),
        ]

    @property
    def blocked_sources(self) -> set[str]:
        """The sources whose tables would be wrong without a file that cannot be read.

        Dates are independent, so a refused signalling or check-in file blocks nothing.
        """
        refused = {version.source for version in self.refused_versions.values()}
        return refused - set(DAILY_SOURCES) | {
            version.source for version in self.unreadable_versions
        }

    def _describe_refusal(self, version: Version) -> str:
        """Suggested settings must not make the source's other files unreadable."""
        error = str(version.error)
        others = [*self.get_live_versions(version.source), *self.refused_versions.values()]
        if any(other.source == version.source and other.file != version.file for other in others):
            error = scope_yaml_to_file(error, version.source, version.file)
        return f"{version.path}: {error}"

    @property
    def _version_names(self) -> set[str]:
        return {f"{version.path}, version {version.number}" for version in self.versions}


def get_ledger_paths(home: Home, city: str) -> list[Path]:
    """Return the paths of the ledger and of its mirror."""
    return [home.get_city_directory(city) / name for name in LEDGER_FILE_NAMES]


def _get_replacement_keys(version: Version) -> list[str]:
    row_sets = (version.staged, *version.staged.days.values())
    return sorted(rows.replacement_key for rows in row_sets if rows.replaced_row_count)


def _read_if_exists(path: Path) -> bytes | None:
    with suppress(FileNotFoundError):
        return path.read_bytes()
    return None
