"""The only input of reports and exports."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date

import pandas as pd

from urban_assets.geo.zoning import Zoning, make_distinct_name
from urban_assets.publish.disclosure.control import ProtectedTable
from urban_assets.publish.disclosure.hierarchy import get_finest_area
from urban_assets.publish.provenance import Provenance
from urban_assets.settings.publish import TileSettings
from urban_assets.vocabulary import DAY_TYPES
from urban_resources.dataset import Dataset

UNKNOWN_AREA = "anywhere"
ESTIMATES = ["value", "low", "high"]


@dataclass(frozen=True)
class CityMetadata:
    """The city's geography, and the kinds of input and result that it has. It counts no people."""

    city: str
    layers: Mapping[str, Dataset]
    """The tables to draw under a map, by name."""
    zoning: Zoning
    sources: frozenset[str]
    """The input sources that have rows."""
    predictable_activities: str | None
    """The codes of the activities that the model can predict, such as `HWO`."""
    culture_source: str | None
    cell_m: float
    """The side of a cell of the demand and supply grids."""
    is_weighted: bool
    date_counts: Mapping[str, int]
    """The number of dates in the average day, for each day type that has any."""
    unweighted_date_count: int
    """The complete dates that a weighted average excludes, since they have no census weights."""
    hour_periods: Sequence[str]
    """The name of the period of the day that each of the 24 hours is in."""
    get_day_type: Callable[[date], str]
    tiles: TileSettings | None
    language: str
    provenance: Provenance

    @property
    def main_day_type(self) -> str | None:
        """The day type with the most dates."""
        return max(self.date_counts, key=self.date_counts.__getitem__, default=None)


@dataclass(frozen=True)
class Publication:
    metadata: CityMetadata
    min_people: int
    tables: Mapping[str, ProtectedTable]

    def __post_init__(self) -> None:
        for name, table in self.tables.items():
            if not isinstance(table, ProtectedTable) or table.min_people != self.min_people:
                raise TypeError(
                    f"Table {name!r} is not a ProtectedTable with min_people={self.min_people}."
                )

    def get_rows(self, name: str) -> pd.DataFrame:
        """Return a copy of the rows of table `name`; an empty frame if it does not exist."""
        return self.tables[name].rows.copy(deep=False) if name in self.tables else pd.DataFrame()

    def get_day_type_rows(self, name: str) -> pd.DataFrame:
        """Return the rows of table `name` whose `day_type` is known, with its name.

        `ESTIMATES` are for an average date of that type. In `get_rows` they are the row's
        contribution to the average over all dates.
        """
        rows, date_counts = self.get_rows(name).dropna(subset="day_type"), self.metadata.date_counts
        day_types = rows["day_type"].map(dict(enumerate(DAY_TYPES))).astype("str")
        factors = sum(date_counts.values()) / day_types.map(date_counts).astype(float)
        return rows.assign(day_type=day_types, **{name: rows[name] * factors for name in ESTIMATES})

    def get_area_names(self, rows: pd.DataFrame, key: str) -> pd.Series:
        """Return the name of each row's finest area, from `key` and its ancestors."""
        codes, zoning = get_finest_area(rows, key).dropna(), self.metadata.zoning
        names = pd.Series(zoning.get_names(codes), codes.index, "str")
        return names.reindex(rows.index, fill_value=make_distinct_name(zoning, UNKNOWN_AREA))

    @property
    def has_personal_rows(self) -> bool:
        """Whether any figure comes from personal data."""
        return any(len(table.rows) and not table.is_open for table in self.tables.values())

    def has_rows(self, name: str) -> bool:
        return name in self.tables and not self.tables[name].rows.empty
