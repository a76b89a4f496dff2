"""The work on one file: copying it, removing erased users and expired dates, and staging it."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime
from pathlib import Path, PurePosixPath
from uuid import uuid4
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from urban_assets.clock import get_local_hour_starts, to_microseconds
from urban_assets.errors import UserError
from urban_assets.hashing import hash_texts
from urban_assets.ingest.batch import Batch
from urban_assets.landing.error_handling import log_internal_error
from urban_assets.landing.file_names import get_layout, record_patterns
from urban_assets.landing.fingerprint import compute_fingerprint
from urban_assets.landing.ledger import TIMED_SOURCES, Staged, Version
from urban_assets.landing.originals import (
    REDACTED_FILE_STEM,
    create_incoming_directory,
    locate_original,
    stat_original,
    verify_original,
)
from urban_assets.landing.staged_rows import Mask
from urban_assets.landing.staging import (
    check_size,
    hash_reader_settings,
    read_batches,
    stage_batches,
)
from urban_assets.settings import Settings
from urban_assets.settings.sources import Layout
from urban_resources.atomic import sync_file
from urban_resources.home import Home
from urban_resources.inbox import InputFile
from urban_resources.parts import BUCKET_COLUMN

CONCURRENT_STAGING_MIN_BYTES = 1 << 27


@dataclass(frozen=True)
class FileReader:
    """Methods write only new files and return new versions, so they can be retried or run remotely.

    Attributes:
        expired_dates: By source, the dates whose rows are deleted.
        expiry_cutoff: If set, rows before this date are deleted too.
    """

    home: Home
    city: str
    settings: Settings
    salt: int
    erased_hashes: tuple[int, ...]
    expired_dates: Mapping[str, Sequence[date]]
    expiry_cutoff: date | None

    def receive_file(self, request: tuple[str, InputFile, Version | None]) -> Version | None:
        """Store and stage a file, given its masked path and the latest version of that path.

        Returns:
            A new version, the latest one if the content is equal, or None if the file is changing.
        """
        path, file, latest = request
        source, name = path.split("/", 1)
        version = Version(
            source=source,
            file=name,
            number=latest.number + bool(latest.original) if latest else 1,
            size_bytes=file.size_bytes,
            received_date=self.today,
        )
        self.record_patterns(version, file)
        copy_path = create_incoming_directory(self.home, self.city) / PurePosixPath(name).name
        try:
            check_size(file.size_bytes, source, name)
            with ThreadPoolExecutor(1) as pool:
                digest_future = pool.submit(lambda: file.copy_to(copy_path).compute_digest())
                staged = self._stage_from_inbox(file, version, latest)
                version.digest = digest_future.result()
            if file.has_changed():
                return None
        except FileNotFoundError:
            return None
        except PermissionError:
            version.error = "this account may not read it. Change the file's permissions."
            return version
        except UserError as error:
            version.error = str(error)
            return version
        if latest and latest.original and latest.digest == version.digest:
            if latest.damaged_signature is None:
                return latest
            retained_fields = ("number", "is_withdrawn", "overlaps", "comparison_key", "staged")
            version = version.model_copy(
                update={field: getattr(latest, field) for field in retained_fields}
            )
            version.layout_json, version.received_date = latest.layout_json, latest.received_date
        version.original = f"{copy_path.parent.name}/{copy_path.name}"
        if staged:
            self._set_staged(version, staged, self._get_layout(version))
        return self._read(version)

    def is_outdated(self, version: Version) -> bool:
        """Return whether the settings, an erasure or an expiry require `refresh_version`."""
        return bool(version.original) and (
            version.attempted_key != self._get_key(version, self._get_layout(version))
            or version.has_pending_erasure(len(self.erased_hashes))
            or bool(self._find_expired_dates(version))
        )

    def refresh_version(self, request: tuple[Version, bool]) -> Version:
        """Verify and read a stored version again, given whether its staged parts are damaged."""
        version, is_staging_damaged = request[0].model_copy(), request[1]
        file = stat_original(self.home, self.city, version)
        if not verify_original(file, version):
            version.damaged_signature = file.signature
            return self._restage_without_original(version, is_staging_damaged)
        if version.damaged_signature is not None:  # It was restored, and may have missed erasures.
            version.damaged_signature, version.applied_erasure_count = None, 0
        if is_staging_damaged:
            version.staged = Staged(key="outdated" if version.staged.key else "")
        name = PurePosixPath(version.file).name
        if file.path.name != name and not version.redacted_digest:  # The name has been masked.
            copy_path = file.copy_to(create_incoming_directory(self.home, self.city) / name).path
            version.original = f"{copy_path.parent.name}/{name}"
        return self._read(version)

    def record_patterns(self, version: Version, file: InputFile) -> None:
        """Record the `files` patterns that match the unmasked name of `file` in the inbox."""
        name = file.path.relative_to(self.home.inbox / self.city / version.source).as_posix()
        record_patterns(version, name, getattr(self.settings, version.source), self.salt)

    @property
    def today(self) -> date:
        return datetime.now(ZoneInfo(self.settings.timezone)).date()

    def _read(self, version: Version) -> Version:
        """Stage `version` with the current settings, or else record the error."""
        layout = self._get_layout(version)
        previous_layout = Layout.model_validate_json(version.layout_json).with_file(version.file)
        if version.staged.key:
            # Use the layout that is known to work first, so that a wrong one delays no erasure.
            version = self._redact(version, previous_layout)
        result = self._try_staging(version, layout, previous_layout)
        if result.error and version.staged.key:
            result = self._stage(result, previous_layout)
        elif result.error and version.has_pending_erasure(len(self.erased_hashes)):
            # The error may quote the first row, so it is computed again from the redacted copy.
            version = self._redact_unreadable(version, layout)
            result = self._try_staging(version, layout, previous_layout)
        result.attempted_key = self._get_key(result, layout)
        return result

    def _try_staging(self, version: Version, layout: Layout, previous_layout: Layout) -> Version:
        candidate = version.model_copy(update={"error": None})
        if layout != previous_layout or not version.staged.key:
            candidate.applied_erasure_count = 0  # This layout may read ids from another column.
        try:
            return self._stage(self._redact_or_diagnose(candidate, layout), layout)
        except UserError as error:
            message = str(error)
        except OSError, MemoryError:
            raise  # The file is not the cause, so the next run retries it.
        except Exception as error:
            message = f"it could not be read. {log_internal_error(self.home, self.city, error)}"
        return version.model_copy(update={"error": message})

    def _redact_or_diagnose(self, version: Version, layout: Layout) -> Version:
        """Redaction reads only the user column, so prefer the error that all columns give."""
        try:
            return self._redact(version, layout)
        except UserError:
            path = locate_original(self.home, self.city, version)
            next(read_batches(path, version.source, layout, self.settings.timezone), None)
            raise

    def _stage(self, version: Version, layout: Layout) -> Version:
        """Stage `version` unless it is current, and delete its rows on expired dates."""
        version = version.model_copy()
        if version.staged.key != self._get_key(version, layout):
            self._set_staged(version, self._stage_original(version, layout), layout)
        if expired_dates := self._find_expired_dates(version):
            self._expire(version, layout, expired_dates)
            self._set_staged(version, self._stage_original(version, layout), layout)
        return version

    def _stage_original(self, version: Version, layout: Layout) -> Staged:
        path = locate_original(self.home, self.city, version)
        batches = read_batches(path, version.source, layout, self.settings.timezone)
        staged = self._stage_batches(batches, version)
        if version.expired_row_count and not staged.valid_parts:
            staged.notes = []  # They would describe the emptied copy.
        return staged

    def _stage_from_inbox(
        self, file: InputFile, version: Version, latest: Version | None
    ) -> Staged | None:
        """Stage a large file while it is being copied, unless it may need no staging."""
        may_be_unchanged = latest and latest.size_bytes == file.size_bytes
        if file.size_bytes < CONCURRENT_STAGING_MIN_BYTES or self.erased_hashes or may_be_unchanged:
            return None
        with suppress(Exception):  # Staging the copy raises the same error, and reports it.
            layout, timezone = self._get_layout(version), self.settings.timezone
            batches = read_batches(file.path, version.source, layout, timezone)
            return self._stage_batches(batches, version)
        return None

    def _restage_without_original(self, version: Version, is_staging_damaged: bool) -> Version:
        """Apply erasures, expiry and the time zone to the staged rows, which are the last copy."""
        if is_staging_damaged:
            version.staged, version.comparison_key, version.superseded_by = Staged(), "", None
        elif version.staged.key and version.source in TIMED_SOURCES:
            version.staged = self._stage_batches(self._filter_staged_rows(version), version)
            version.staged.key = version.staged.directory_name  # It matches no original.
        version.error, version.applied_erasure_count = None, len(self.erased_hashes)
        version.attempted_key = self._get_key(version, self._get_layout(version))
        return version

    def _filter_staged_rows(self, version: Version) -> Iterator[Batch]:
        """Yield the staged rows that are not erased or expired."""
        directory = self.home.get_staging_directory(self.city) / version.staged.directory_name
        notes, empty_table = tuple(version.staged.notes), pa.table({})
        for part in version.staged.rejected_parts:
            yield Batch(empty_table, pq.ParquetFile(directory / part.name).read(), notes)
        for part in version.staged.valid_parts:
            rows = pq.ParquetFile(directory / part.name).read()
            is_erased = self._find_erased(version, rows["user_id"])
            is_expired = self._is_expired(version, to_microseconds(rows["time"]))
            # Records are staged with a bucket in place of their row number.
            rows = rows.rename_columns(
                ["row" if name == BUCKET_COLUMN else name for name in rows.column_names]
            )
            yield Batch(rows.filter(~(is_erased | is_expired)), empty_table, notes)

    def _stage_batches(self, batches: Iterator[Batch], version: Version) -> Staged:
        directory = self.home.get_staging_directory(self.city) / uuid4().hex
        return stage_batches(batches, version.source, self.settings, directory)

    def _set_staged(self, version: Version, staged: Staged, layout: Layout) -> None:
        staged.key = self._get_key(version, layout)
        version.staged, version.layout_json = staged, layout.model_dump_json()

    def _get_layout(self, version: Version) -> Layout:
        return get_layout(version, getattr(self.settings, version.source), self.salt)

    def _get_key(self, version: Version, layout: Layout) -> str:
        content = version.digest, version.erased_row_count, version.expired_row_count
        return compute_fingerprint(
            content, hash_reader_settings(version.source, layout, self.settings)
        )

    def _find_erased(self, version: Version, user_ids: pa.Array) -> Mask:
        """Mark the erased ids among `user_ids`, and record them on `version`."""
        hashes = hash_texts(user_ids, self.salt)
        # An id that is read from a masked path is the placeholder of the erased id.
        for number in map(int, re.findall(r"_erased(\d+)_", version.file)):
            if 0 < number <= len(self.erased_hashes):
                placeholder_hash = hash_texts([f"_erased{number}_"], self.salt)[0]
                hashes[hashes == placeholder_hash] = self.erased_hashes[number - 1]
        is_erased = np.isin(hashes, np.array(self.erased_hashes, np.uint64))
        found_hashes = {*version.found_erased_hashes, *np.unique(hashes[is_erased]).tolist()}
        version.found_erased_hashes = sorted(found_hashes)
        return is_erased

    def _redact(self, version: Version, layout: Layout) -> Version:
        """Return `version` with an original in whose user column no erased id occurs."""
        if not version.has_pending_erasure(len(self.erased_hashes)):
            return version
        from urban_assets.ingest.redact import copy_without

        version = version.model_copy()
        path = locate_original(self.home, self.city, version)
        arguments = path, version.source, layout, lambda ids: self._find_erased(version, ids)
        if copy_without(*arguments, None):
            version.erased_row_count += self._replace_original(
                version, lambda target: copy_without(*arguments, target)
            )
        version.applied_erasure_count, version.is_searchable = len(self.erased_hashes), True
        return version

    def _redact_unreadable(self, version: Version, layout: Layout) -> Version:
        """Redact by the user column if it is known, and by every cell for the ids not in it."""
        from urban_assets.ingest.redact import copy_without_mentions

        with suppress(UserError):
            version = self._redact(version, layout)
        version = version.model_copy(update={"applied_erasure_count": len(self.erased_hashes)})
        unmatched_hashes = tuple(set(self.erased_hashes) - set(version.found_erased_hashes))
        reader, redacted = replace(self, erased_hashes=unmatched_hashes), version.model_copy()
        path = locate_original(self.home, self.city, version)
        arguments = path, version.source, layout, lambda ids: reader._find_erased(redacted, ids)
        try:
            removed_row_count = self._replace_original(
                redacted, lambda target: copy_without_mentions(*arguments, target)
            )
        except UserError:
            version.is_searchable = False
            return version
        redacted.erased_row_count += removed_row_count
        return redacted if removed_row_count else version

    def _find_expired_dates(self, version: Version) -> set[date]:
        dates, cutoff = version.staged.dates, self.expiry_cutoff or date.min
        listed_dates = dates.intersection(self.expired_dates.get(version.source, ()))
        return listed_dates | {day for day in dates if day < cutoff}

    def _is_expired(self, version: Version, times_us: NDArray[np.int64]) -> Mask:
        timezone = self.settings.timezone
        dates = self.expired_dates.get(version.source, ())
        bounds = [bound for day in dates for bound in get_local_hour_starts(day, [0, 24], timezone)]
        is_expired: Mask = np.searchsorted(bounds, times_us, side="right") % 2 == 1
        if self.expiry_cutoff:
            is_expired |= times_us < get_local_hour_starts(self.expiry_cutoff, [0], timezone)[0]
        return is_expired

    def _expire(self, version: Version, layout: Layout, expired_dates: set[date]) -> None:
        """Replace the original of `version` with a copy that has no row on `expired_dates`."""
        from urban_assets.ingest.redact import copy_without_times

        # A label's time can be the middle of a span, so its row number identifies it.
        row_numbers: list[int] = []
        for part in version.staged.undated_parts:
            path = (
                self.home.get_staging_directory(self.city)
                / version.staged.directory_name
                / part.name
            )
            rows = pq.ParquetFile(path).read(["row", "time"])
            row_numbers += (
                rows["row"]
                .filter(self._is_expired(version, to_microseconds(rows["time"])))
                .to_pylist()
            )
        original_path = locate_original(self.home, self.city, version)
        version.expired_row_count += self._replace_original(
            version,
            lambda target: copy_without_times(
                original_path,
                version.source,
                layout,
                self.settings.timezone,
                lambda times_us: self._is_expired(version, times_us),
                # Rows without a valid time are deleted with the file's last date.
                None if expired_dates == version.staged.dates else row_numbers,
                target,
            ),
        )

    def _replace_original(self, version: Version, write_copy: Callable[[Path], int]) -> int:
        """Make the file that `write_copy` writes the original. Return the removed row count."""
        path = create_incoming_directory(self.home, self.city) / REDACTED_FILE_STEM
        removed_row_count = write_copy(path)
        if path.exists():
            with path.open("rb") as file:
                suffix = ".parquet" if file.read(4) == b"PAR1" else ".csv"
            path = path.rename(path.with_suffix(suffix))
            sync_file(path)
            copy = InputFile.from_paths(path, [path])
            version.original = f"{path.parent.name}/{path.name}"
            version.redacted_digest = copy.compute_digest()
            version.redacted_size_bytes = copy.size_bytes
        return removed_row_count
