"""Reading staged rows, without those that later versions replace."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from urban_assets.clock import to_microseconds
from urban_assets.hashing import hash_texts
from urban_assets.ingest.batch import split_duplicate_rows
from urban_assets.landing.ledger import Ledger, Overlap, Version
from urban_resources.buckets import BucketRange
from urban_resources.home import Home
from urban_resources.parts import BUCKET_COLUMN, Part, read_part

type Mask = NDArray[np.bool_]
type Replacements = list[tuple[Overlap, Version]]
"""Overlaps that are in effect, each with its later version."""

DICTIONARY_COLUMNS = ("cell_id", "cell_key", "category")


def find_replacements(
    version: Version, history: Iterable[Version], day: date | None
) -> Replacements:
    """Return the replacements of `version` on `day` by the later active versions in `history`.

    A date whose rows are equal in both is replaced whole, with no stored decision.
    """
    active: dict[int, Version] = {}
    rows = version.staged.days.get(day) if day else None
    for later in history:
        if later.number > version.number and later.state in ("live", "superseded"):
            later_rows = later.staged.days.get(day) if day else None
            if rows and later_rows and rows.digest == later_rows.digest:
                return [(Overlap(version_number=later.number, day=day), later)]
            active[later.number] = later
    return [
        (overlap, active[overlap.version_number])
        for overlap in version.overlaps
        if overlap.day == day and overlap.scope != "none" and overlap.version_number in active
    ]


def is_in_span(times_us: NDArray[np.int64], span_us: tuple[int, int] | None) -> Mask:
    if span_us is None:
        return np.ones(len(times_us), bool)
    return (times_us >= span_us[0]) & (times_us <= span_us[1])


@lru_cache(4096)
def _read_column_names(path: Path) -> list[str]:
    return list(pq.read_schema(path).names)


@dataclass(frozen=True)
class StagedReader:
    """The staged files of one city. It can be pickled."""

    home: Home
    city: str
    ledger: Ledger

    def read_parts(self, version: Version, parts: Sequence[Part]) -> list[pa.Table]:
        """Read each of `parts` whole, with `version.file` as the column `file`."""
        directory = self.home.get_staging_directory(self.city) / version.staged.directory_name
        tables = (pq.ParquetFile(directory / part.name).read() for part in parts)
        return [rows.append_column("file", pa.repeat(version.file, len(rows))) for rows in tables]

    def read_day(
        self,
        version: Version,
        day: date,
        buckets: BucketRange,
        columns: Sequence[str] | None = None,
    ) -> pa.Table:
        """Read the rows of `version` on `day` for `buckets`, including replaced rows.

        Of `columns`, those that the version lacks are omitted.
        """
        directory = self.home.get_staging_directory(self.city) / version.staged.directory_name
        parts = version.staged.days[day].parts
        names = _read_column_names(directory / parts[0].name)
        names = [name for name in columns or names if name in names and name != BUCKET_COLUMN]
        encoded = [name for name in names if columns and name in DICTIONARY_COLUMNS]
        return pa.concat_tables(
            read_part(directory, part, names, buckets, encoded) for part in parts
        )

    def find_replaced_rows(
        self, rows: pa.Table, replacements: Replacements, buckets: BucketRange
    ) -> Mask:
        """Mark which of one version's `rows`, from one date or of labels, are replaced."""
        is_replaced = np.zeros(len(rows), bool)
        for overlap, later in replacements:
            if overlap.day is None:
                is_replaced |= np.isin(rows["row"].to_numpy(), overlap.label_rows)
            elif overlap.scope == "all_users":
                is_replaced |= is_in_span(to_microseconds(rows["time"]), overlap.span_us)
            elif overlap.day in later.staged.days:
                later_rows = self.read_day(later, overlap.day, buckets, ["user_id"])
                is_shared = np.isin(hash_texts(rows["user_id"]), hash_texts(later_rows["user_id"]))
                is_replaced |= is_shared & is_in_span(
                    to_microseconds(rows["time"]), overlap.span_us
                )
        return is_replaced

    def read_live_day(
        self, source: str, day: date, buckets: BucketRange, columns: Sequence[str]
    ) -> list[tuple[str, pa.Table]]:
        """Read the live rows of `source` on `day`: a file name and a table for each version."""
        tables = []
        for version in self.ledger.get_live_versions(source):
            staged_day = version.staged.days.get(day)
            if staged_day and staged_day.replaced_row_count < staged_day.row_count:
                rows = self.read_day(version, day, buckets, columns)
                if staged_day.replaced_row_count:
                    rows = self._drop_replaced_rows(rows, version, day, buckets)
                tables.append((version.file, rows))
        return tables

    def read_undated(self, source: str, layers: Sequence[str] = ()) -> tuple[pa.Table, pa.Table]:
        """Read the live rows of a source that is not daily, in order of file.

        Args:
            source: The source's name.
            layers: The values of `layer` to read, if the source has that column. By default, all.

        Returns:
            The distinct rows and the duplicates. They have no columns if there are no rows.
        """
        tables = []
        for version in self.ledger.get_live_versions(source):
            for part in version.staged.undated_parts:
                (rows,) = self.read_parts(version, [part])
                if version.overlaps:
                    rows = self._drop_replaced_rows(rows, version, None, BucketRange())
                if layers and "layer" in rows.column_names:
                    rows = rows.filter(pc.field("layer").isin(layers))
                tables.append(rows)
        if not tables:
            return pa.table({}), pa.table({})
        return split_duplicate_rows(pa.concat_tables(tables, promote_options="default"), source)

    def _drop_replaced_rows(
        self, rows: pa.Table, version: Version, day: date | None, buckets: BucketRange
    ) -> pa.Table:
        replacements = find_replacements(version, self.ledger.get_history(version.path), day)
        return rows.filter(~self.find_replaced_rows(rows, replacements, buckets))
