"""How a subject declares the tables that it reads, its protected tables and its exports."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from urban_assets.geo.plane import FloatArray
from urban_assets.publish.batches import Batch
from urban_assets.publish.disclosure.control import ProtectedTable
from urban_assets.publish.disclosure.hierarchy import Hierarchy
from urban_assets.publish.disclosure.publication import Publication
from urban_assets.tables.table import DateSource, Table

if TYPE_CHECKING:
    from urban_assets.publish.context import Context

ESTIMATE_COLUMNS = {
    "people": "The people seen behind the row, unweighted, and rounded at random to a multiple "
    "of `publish.min_people`",
    "low": "The lower end of the figure's 90% interval",
    "high": "The upper end of the figure's 90% interval",
}
AREA_DESCRIPTION = "An `area` of `areas`: a zone, a merged area, `outside` or `anywhere`"
DAY_TYPE_COLUMN = {"day_type": "`weekday`, `weekend` or `holiday`"}
DATED_COLUMNS = {"city": "The city", "date": "The local date", **DAY_TYPE_COLUMN}


@dataclass(frozen=True)
class Counts:
    """A protected table of weighted counts, which is computed from batches of people.

    Attributes:
        name: Its name in a `Publication`.
        read_records: Returns a batch's records: the keys of `hierarchy`, `person` and `weight`.
        hierarchy: How its cells merge.
        source: The source that its ids come from.
        is_daily_mean: Whether it covers only the dates of the average day. Its values are then
            means over those dates, unless `day` is a key.
        is_reported: Whether the report shows it. If not, the private report does not compute it.
        estimate_errors: Returns the relative standard error that more phones do not reduce, for
            rows with the keys of `hierarchy`. It widens their intervals.
    """

    name: str
    read_records: Callable[[Batch], pd.DataFrame]
    hierarchy: Hierarchy
    source: DateSource = "signalling"
    is_daily_mean: bool = True
    is_reported: bool = True
    estimate_errors: Callable[[Context, pd.DataFrame], FloatArray] | None = None


@dataclass(frozen=True)
class LayerStyle:
    """A layer's default style in QGIS: classes of `column`, as colours or as line widths."""

    column: str


@dataclass(frozen=True)
class Export:
    """A published table. It is written as CSV, and with a `geometry` column as a map layer too.

    Attributes:
        name: The stem of its file names.
        row_description: What one row is, for the data dictionary.
        columns: The description of each column to write, in order.
        sources: The tables of a `Publication` of which one must have rows.
        build_table: Returns the rows. `geometry` holds shapely objects in WGS84.
        is_dated: Whether the rows have `day`, an ordinal, which is replaced by `DATED_COLUMNS`.
        style: The style of its layer.
    """

    name: str
    row_description: str
    columns: Mapping[str, str]
    sources: Sequence[str]
    build_table: Callable[[Publication], pd.DataFrame]
    is_dated: bool = False
    style: LayerStyle | None = None


@dataclass(frozen=True)
class FileExport:
    """A published file that is not a table.

    Attributes:
        name: Its file name.
        description: What it holds, for the data dictionary.
        sources: As for `Export`.
        write_file: Writes it to a path, or does not, and returns the description of each part.
    """

    name: str
    description: str
    sources: Sequence[str]
    write_file: Callable[[Publication, Path], Mapping[str, str]]


@dataclass(frozen=True)
class Subject:
    """What a module of `publish.subjects` contributes to every publication.

    Attributes:
        tables: The tables that it reads from `Context.datasets` or from a `Batch`.
        frames: The city-wide tables that it reads from `Context.frames`. They are computed from
            personal data of all dates.
        recompute: Returns `frames` for a release of fewer dates.
        counts: Its tables of counts.
        protect: Returns its other protected tables. It runs after all `counts`.
        read_open_tables: Returns its tables that use no personal data, which need no release.
        exports: Its published files.
        settings: The dotted names of the settings that it reads.
        version: Increment it when the result changes for the same inputs.
    """

    tables: Sequence[Table] = ()
    frames: Sequence[Table] = ()
    recompute: Callable[[Context], Mapping[str, pd.DataFrame]] | None = None
    counts: Sequence[Counts] = ()
    protect: Callable[[Context], Mapping[str, ProtectedTable]] | None = None
    read_open_tables: Callable[[Context], Mapping[str, pd.DataFrame]] | None = None
    exports: Sequence[Export | FileExport] = ()
    settings: Sequence[str] = ()
    version: int = 1

    def __post_init__(self) -> None:
        if self.frames and not self.recompute:
            raise TypeError("`frames` needs `recompute`, or a release would include other dates.")


def describe_columns(table: Table, *names: str) -> dict[str, str]:
    """Return the declared descriptions of the columns `names` of `table`."""
    return {name: table.columns[name].description for name in names}
