"""Incremental backups of a home, which are themselves usable as a home.

For each city, immutable files are copied first, then the ledger and the manifests are replaced,
and obsolete files are deleted last. An interrupted backup therefore never lists a missing file.
"""

import json
import logging
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock
from pydantic import BaseModel, ValidationError

from urban_assets.destinations import check_private_destination
from urban_assets.errors import UserError
from urban_assets.landing.ledger import TIMED_SOURCES, Ledger, Version
from urban_assets.landing.originals import stat_original, verify_original
from urban_assets.landing.release_deferral import BACKUP_INDEX_NAME
from urban_assets.landing.releases import get_expiry_cutoff
from urban_assets.landing.variants import VARIANTS_DIRECTORY_NAME
from urban_assets.landing.warehouse import check_readable, lock_city, open_store
from urban_assets.settings.loading import decode_settings, parse_settings
from urban_resources.atomic import compute_checksum, replace_atomically, try_delete, write_text
from urban_resources.home import Home
from urban_resources.parts import Part, is_part_intact

LEDGER_NAME = "ledger.json"

logger = logging.getLogger(__name__)


class _VersionSummary(BaseModel):
    digest: str = ""
    original: str = ""
    withdrawn: bool = False


class _LedgerSummary(BaseModel):
    """The stored keys of a ledger that identify its city and record what cannot be recomputed."""

    salt: int
    erased: list[int] = []
    versions: list[_VersionSummary] = []
    pending_deletions: list[str] = []


class _FileRecord(NamedTuple):
    size_bytes: int
    checksum: str

    def matches(self, path: Path, verified_at_ns: int = 0) -> bool:
        part = Part(path.name, 0, size_bytes=self.size_bytes, checksum=self.checksum)
        return is_part_intact(path, part, verified_at_ns)


class _CityIndex(BaseModel):
    ledgers: list[_LedgerSummary] = []
    """The ledger of the last complete backup, followed by those of interrupted ones."""
    files: dict[str, _FileRecord] = {}
    """By path relative to the home."""
    verified_at_ns: int = 0


class _BackupIndex(BaseModel):
    cities: dict[str, _CityIndex] = {}

    def save(self, backup: Home) -> None:
        write_text(backup.warehouse / BACKUP_INDEX_NAME, self.model_dump_json())


@dataclass
class BackupResult:
    """What a backup copied, and a message for each city, table or file that it could not."""

    file_count: int = 0
    byte_count: int = 0
    problems: list[str] = field(default_factory=list)


def create_backup(home: Home, directory: Path) -> BackupResult:
    """Create or update a backup of `home` in `directory`, locking each city in turn.

    Raises:
        UserError: `home` is empty, or `directory` is not a safe destination. Nothing is changed.
    """
    backup, result = Home.find(directory), BackupResult()
    check_readable(home)
    cities = {
        *open_store(home).list_cities(),
        *(path.parent.name for path in home.inbox.glob("[!.]*/city.yaml")),
    }
    if not open_store(home).list_cities():
        raise UserError(f"{home.root} has no stored city to back up. Check --home.")
    _check_destination(home, backup)
    backup.root.mkdir(mode=0o700, parents=True, exist_ok=True)
    backup.warehouse.mkdir(mode=0o700, exist_ok=True)
    with FileLock(backup.warehouse / ".backup.lock"):
        index = _load_index(home, backup)
        index.save(backup)
        for city in sorted(index.cities.keys() - cities):
            logger.warning(f"{city} is no longer in {home.root}. Its backup is kept.")
        for city in sorted(cities):
            try:
                # Repairing first would hide damage, and replace a complete table with less.
                with lock_city(home, city, repair=False), lock_city(backup, city, repair=False):
                    _CityBackup(home, backup, city, index, result).update()
            except (UserError, OSError) as error:
                result.problems.append(f"{city} was not backed up: {error}")
    return result


def _check_destination(home: Home, backup: Home) -> None:
    if backup.root.is_relative_to(home.root.resolve()):
        raise UserError(f"{backup.root} is inside the home. Use a directory on another disk.")
    check_private_destination(home, backup.warehouse)
    visible_files = (path for path in backup.root.rglob("[!.]*") if path.is_file())
    if not (backup.warehouse / BACKUP_INDEX_NAME).exists() and any(visible_files):
        raise UserError(f"{backup.root} is not empty and is not a backup. Use a new directory.")


def _load_index(home: Home, backup: Home) -> _BackupIndex:
    """Load the index, and check that the backup is of `home` and has no changes of its own."""
    path = backup.warehouse / BACKUP_INDEX_NAME
    try:
        index = _BackupIndex.model_validate_json(path.read_bytes() if path.exists() else "{}")
    except ValidationError:
        raise UserError(f"{path} is damaged. Keep that backup, and use a new directory.") from None
    salts = {ledger.salt for city in index.cities.values() for ledger in city.ledgers}
    source_ledgers = {city: _read_summary(home, city) for city in open_store(home).list_cities()}
    if salts and not any(ledger.salt in salts for ledger in filter(None, source_ledgers.values())):
        raise UserError(
            f"{backup.root} is not a backup of {home.root}: no ledger there matches it. If a "
            f"{LEDGER_NAME} was lost or damaged, restore it. Otherwise use a new directory."
        )
    for city in open_store(backup).list_cities():
        expected = [None, source_ledgers.get(city), *index.cities.get(city, _CityIndex()).ledgers]
        if _read_summary(backup, city) not in expected:
            raise UserError(
                f"{backup.root} has been used as a home, and its city {city} has changes that "
                f"{home.root} lacks. A backup would overwrite them. Use a new directory."
            )
    return index


def _read_summary(home: Home, city: str) -> _LedgerSummary | None:
    """Return None if the ledger is missing or damaged."""
    with suppress(OSError, ValueError):
        content = (home.get_city_directory(city) / LEDGER_NAME).read_bytes()
        return _LedgerSummary.model_validate(json.loads(content))
    return None


def _list_files(directory: Path) -> Iterator[Path]:
    return (path for path in sorted(directory.rglob("[!.]*")) if path.is_file())


class _CityBackup:
    """One update of one city's backup. It requires the city's lock in both homes."""

    def __init__(
        self, home: Home, backup: Home, city: str, index: _BackupIndex, result: BackupResult
    ) -> None:
        self.home, self.backup, self.city, self.result = home, backup, city, result
        self.index, self.city_index = index, index.cities.setdefault(city, _CityIndex())
        self.retained_paths: set[Path] = set()

    def update(self) -> None:
        home, city, city_index = self.home, self.city, self.city_index
        problem_count = len(self.result.problems)
        source_ledger = Ledger.load(home, city)
        ledger = _read_summary(home, city)
        if city_index.ledgers and (not ledger or ledger.salt != city_index.ledgers[-1].salt):
            raise UserError(f"its {LEDGER_NAME} is missing, damaged or was replaced.")
        expired_digests = self._find_expired_digests(source_ledger)
        self._check_source_is_current(source_ledger, expired_digests)

        damaged_paths = set(self._find_damaged_new_originals(source_ledger.versions))
        for directory in (home.get_originals_directory(city), home.get_staging_directory(city)):
            for path in set(_list_files(directory)) - damaged_paths:
                self._copy_immutable_file(path)
        manifest_paths = list(self._copy_table_parts())
        if ledger:
            city_index.ledgers.append(ledger)
        self.index.save(self.backup)

        separate_paths = {
            home.get_originals_directory(city),
            home.get_staging_directory(city),
            home.get_city_directory(city) / "tables",
            home.get_city_directory(city) / VARIANTS_DIRECTORY_NAME,  # They are not backed up.
        }
        for path in [
            *_list_files(home.get_city_directory(city)),
            *_list_files(home.get_published_directory(city)),
        ]:
            if separate_paths.isdisjoint(path.parents):
                self._copy_mutable_file(path)
        for path in manifest_paths:
            self._copy_mutable_file(path)
        self._copy_settings()

        self._retain_missing_originals(source_ledger, expired_digests)
        self._delete_obsolete_files()
        city_index.ledgers = city_index.ledgers[-1:]
        if len(self.result.problems) == problem_count:
            city_index.verified_at_ns = time.time_ns()
        self.index.save(self.backup)

    def _find_expired_digests(self, ledger: Ledger) -> set[str]:
        """Return the digests of the backup's versions that expired and then left `ledger`.

        The next file at a path overwrites the ledger's entry for a version that has no original.
        """
        cutoff = get_expiry_cutoff(ledger.get_settings()) if ledger.settings_text else None
        numbers = {(version.source, version.number) for version in ledger.versions}
        with suppress(UserError):  # The backup's ledger is damaged, so it explains nothing.
            return {
                version.digest
                for version in Ledger.load(self.backup, self.city).versions
                if cutoff and (version.source, version.number) in numbers
                if version.source in TIMED_SOURCES
                if version.damaged_signature is not None or not version.staged.dates
                if max(version.staged.dates, default=version.received_date or cutoff) < cutoff
            } - {version.digest for version in ledger.versions}
        return set()

    def _check_source_is_current(self, ledger: Ledger, expired_digests: set[str]) -> None:
        """Raise `UserError` if the backup has an erasure or a file version that `ledger` lacks."""
        summaries = self.city_index.ledgers
        erased_hashes = {value for summary in summaries for value in summary.erased}
        erased_hashes -= set(ledger.erased_hashes)
        digests = {
            version.digest
            for summary in summaries
            for version in summary.versions
            if version.original
        }
        digests -= {version.digest for version in ledger.versions} | expired_digests
        if erased_hashes or digests:
            raise UserError(
                f"{self.backup.root} is newer than the home, which lacks {len(erased_hashes)} of "
                f"its erasures and {len(digests)} of its file versions. Restore from that backup, "
                "or use a new directory."
            )

    def _find_damaged_new_originals(self, versions: list[Version]) -> Iterator[Path]:
        """Verify the originals that the backup lacks, so that it never records a damaged one."""
        for version in versions:
            path = self.backup.get_originals_directory(self.city) / version.original
            if version.original and not path.exists():
                file = stat_original(self.home, self.city, version)
                if not verify_original(file, version):
                    self.result.problems.append(f"{file.path} is damaged or missing.")
                    yield from _list_files(file.path.parent)

    def _copy_table_parts(self) -> Iterator[Path]:
        """Copy the parts of each intact table, and yield the path of its manifest."""
        store, city = open_store(self.home), self.city
        for table in store.list_tables(city):
            manifest = store.read_manifest(city, table)
            directory = self.home.get_table_directory(city, table)
            if (
                store.is_manifest_damaged(city, table)
                or store.find_damaged_dates(city, table, manifest)
                or not all(
                    self._copy_immutable_file(directory / name, part.checksum)
                    for name, part in manifest.parts_by_name.items()
                )
            ):
                self.retained_paths.update(
                    _list_files(self.backup.get_table_directory(city, table))
                )
                self.result.problems.append(
                    f"{city}: {table} is damaged, so its backup was not updated. Run `urban run`, "
                    "and back up again."
                )
            elif (path := store.get_manifest_path(city, table)).exists():
                yield path

    def _copy_settings(self) -> None:
        path = self.home.inbox / self.city / "city.yaml"
        with suppress(FileNotFoundError):
            try:
                parse_settings(decode_settings(path.read_bytes()))
            except UserError:
                self.result.problems.append(f"{path} is invalid, so it was not copied.")
            else:
                self._copy_mutable_file(path)

    def _copy_immutable_file(self, source: Path, checksum: str | None = None) -> bool:
        """Copy `source` unless the backup has it. Return False if `source` is damaged."""
        key, target = self._locate(source)
        record, verified_at_ns = self.city_index.files.get(key), self.city_index.verified_at_ns
        if not record:  # After an interrupted backup, `target` exists and was verified.
            reference = target if target.exists() else source
            record = _FileRecord(reference.stat().st_size, checksum or compute_checksum(reference))
            verified_at_ns = 0
        is_intact = record.matches(source, verified_at_ns) and (
            record.matches(target, verified_at_ns) or self._copy_verified(source, target, record)
        )
        if is_intact:
            self.city_index.files[key] = record
        else:
            advice = f" Restore it from {target}." if target.exists() else ""
            self.result.problems.append(f"{source} is damaged, so it was not copied.{advice}")
        return is_intact

    def _copy_mutable_file(self, source: Path) -> None:
        _, target = self._locate(source)
        record = _FileRecord(source.stat().st_size, compute_checksum(source))
        if not record.matches(target) and not self._copy_verified(source, target, record):
            raise OSError(f"{source} changed while it was being copied")

    def _copy_verified(self, source: Path, target: Path, record: _FileRecord) -> bool:
        """Replace `target` only if the copy matches `record`. Return False if `source` does not."""
        with suppress(ValueError), replace_atomically(target) as temporary_path:
            shutil.copyfile(source, temporary_path)
            if not record.matches(temporary_path):
                error_type = OSError if record.matches(source) else ValueError
                raise error_type(f"the copy of {source} does not match its checksum")
            self.result.file_count += 1
            self.result.byte_count += record.size_bytes
            return True
        return False

    def _retain_missing_originals(self, ledger: Ledger, expired_digests: set[str]) -> None:
        """Retain each original that is absent from the home without an erasure or expiry."""
        originals = {version.original for version in ledger.versions}
        digests = {version.digest for version in ledger.versions} | expired_digests
        # An erasure or expiry keeps the version in the ledger, and changes its `original`.
        deleted_names = {
            version.original.partition("/")[0]
            for previous in self.city_index.ledgers
            for version in previous.versions
            if version.original not in originals and version.digest in digests
        }.union(*(previous.pending_deletions for previous in self.city_index.ledgers))
        sources = {version.original_directory_name: version.source for version in ledger.versions}
        has_deleted_records = ledger.erased_hashes or ledger.expired_dates
        directory = self.backup.get_originals_directory(self.city)
        for path in sorted(set(_list_files(directory)) - self.retained_paths):
            name = path.relative_to(directory).parts[0]
            if name in deleted_names:
                continue
            self.retained_paths.add(path)
            if name == self.home.get_archive_directory(self.city).name:
                continue
            message = f"{self.city}: {path} is kept, but is missing from the home."
            if not has_deleted_records or sources.get(name) not in (None, *TIMED_SOURCES):
                logger.warning(message)
                continue
            remedy = (
                "Copy it to the same path in the home, run `urban run`, and back up again."
                if name in sources
                else "The ledger does not list it. Move it to the inbox, or delete it."
            )
            self.result.problems.append(f"{message} It may hold erased or expired rows. {remedy}")

    def _delete_obsolete_files(self) -> None:
        for root in (
            self.backup.get_city_directory(self.city),
            self.backup.get_published_directory(self.city),
        ):
            for directory, _, names in root.walk(top_down=False):
                for path in {directory / name for name in names} - self.retained_paths:
                    self.city_index.files.pop(path.relative_to(self.backup.root).as_posix(), None)
                    if not try_delete(path):
                        raise OSError(f"{path} is obsolete, but is open in another program")
                with suppress(OSError):  # It is not empty.
                    directory.rmdir()

    def _locate(self, source: Path) -> tuple[str, Path]:
        """Return the index key and the backup path of `source`, and retain that path."""
        key = source.relative_to(self.home.root).as_posix()
        self.retained_paths.add(self.backup.root / key)
        return key, self.backup.root / key
