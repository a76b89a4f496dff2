"""The raw table that every tabular format is read into, and header detection."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pyarrow as pa

from urban_assets.ingest.limits import MAX_COLUMNS

# Redacted copies store these column names and metadata keys on disk.
ROW_NUMBER_COLUMN = "__row"
"""The 1-based number of a row among the file's data rows."""
PARSE_ERROR_COLUMN = "__fault"
"""Why a line could not be parsed. Only batches with such a line have this column."""
RAW_LINE_COLUMN = "__debris"
"""The text of a line that could not be parsed."""
TIME_OPTIONS_KEY = b"urban_assets.time_form"
HEADERLESS_KEY = b"urban_assets.headerless"
HAS_SCHEMA_KEY = b"urban_assets.has_schema"
"""In the metadata of a batch: the column names are not from a row, so they cannot be data."""

HEAD_ROWS = 100

DECISIONS = ContextVar[dict[str, Any] | None]("decisions", default=None)
"""If set, the readers store in it what they inferred about a file, for `urban inspect`."""

type ParseTask = Callable[[], pa.Table]


@dataclass
class RawTable:
    """One table of a file: the entire file, an archive member or a sheet."""

    names: list[str]
    iter_tasks: Callable[[list[str]], Iterator[ParseTask]]
    """Yields a thread-safe task for each batch, which parses the given columns."""
    types: dict[str, pa.DataType] = field(default_factory=dict)
    """The column types, if the format has a schema."""
    metadata: dict[bytes, bytes] = field(default_factory=dict)
    hidden: bool = False
    title: str = ""
    """The name of its sheet or archive member."""


class Header(NamedTuple):
    known_name_count: int
    regular_row_count: int
    """The number of rows that have the most common field count."""
    first_data_index: int
    names: list[str]


def record_decision(key: str, value: object) -> None:
    """Store `value` in `DECISIONS`. Only a file's first batch is read in the caller's context."""
    if (decisions := DECISIONS.get()) is not None:
        decisions[key] = value


def normalise_name(name: str) -> str:
    """Remove case, accents, spaces and punctuation, so that `USER_ID ` equals `userId`."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKD", name)).casefold()


def normalise_column_name(name: str) -> str:
    """Normalise `name` without its bracketed suffix, as in `Longitude (deg)` or `lon (2)`."""
    return normalise_name(re.sub(r"(?<=.)[(\[（].*", "", name))


def count_known_names(names: Sequence[str], aliases: Collection[str]) -> int:
    normalised = {normalise_column_name(name) for name in names[:MAX_COLUMNS] if len(name) < 100}
    return len(normalised.intersection(aliases))


def find_header(
    rows: Sequence[Sequence[str]], aliases: Collection[str], configured_names: list[str] | None
) -> Header:
    """Select the row with the most `aliases`, else `configured_names`, else the first full row."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    width, regular_row_count = widths.most_common(1)[0] if widths else (1, 0)
    scores = [count_known_names(row, aliases) for row in rows]
    # One alias is not enough: a title may contain "Date".
    if (best_score := max(scores, default=0)) >= 2:
        index = scores.index(best_score)
    elif configured_names:
        return Header(0, widths[len(configured_names)], 0, deduplicate_names(configured_names))
    else:
        is_full = [2 * sum(map(bool, row)) > width <= len(row) for row in rows]
        index, best_score = is_full.index(True) if any(is_full) else 0, 0
    names = deduplicate_names(rows[index] if rows else [])
    return Header(best_score, regular_row_count, index + 1, names)


def deduplicate_names(names: Sequence[str]) -> list[str]:
    """Rename an unnamed column to `column 3`, and a repeated name to `lon (2)`."""
    counts, unique_names = Counter[str](), []
    for number, raw_name in enumerate(names, 1):
        name = raw_name.strip() or f"column {number}"
        counts[name] += 1
        unique_names.append(name if counts[name] == 1 else f"{name} ({counts[name]})")
    return unique_names


def build_text_table(
    rows: Sequence[Sequence[str]],
    names: list[str],
    columns: list[str],
    parse_errors: dict[int, tuple[str, str]] | None = None,
) -> pa.Table:
    """Select `columns` from `rows`, whose fields are `names`. Empty and absent fields are null.

    `parse_errors` maps the index of a malformed row to its rejection reason and its raw text.
    """
    if parse_errors:
        rows = [[] if index in parse_errors else row for index, row in enumerate(rows)]
    values = {
        name: [row[index] or None if index < len(row) else None for row in rows]
        for name, index in zip(columns, map(names.index, columns), strict=True)
    }
    if parse_errors:
        errors = [parse_errors.get(index, (None, None)) for index in range(len(rows))]
        values[PARSE_ERROR_COLUMN], values[RAW_LINE_COLUMN] = map(list, zip(*errors, strict=True))
    return pa.table({name: pa.array(column, pa.string()) for name, column in values.items()})
