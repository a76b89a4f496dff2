"""A city's population, streets, land and names, from which facility models are built."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd

from urban_assets.access.model import FacilityModel
from urban_assets.access.network import StraightLines, build_travel_model
from urban_assets.geo.gazetteer import find_neighbourhoods, find_street_names
from urban_assets.geo.plane import Plane
from urban_assets.geo.squares import Squares
from urban_assets.geo.zoning import Zones, select_counted_zones
from urban_assets.settings.access import FacilitySettings
from urban_assets.tables.geography import (
    CANDIDATES,
    PLACE_NAMES,
    POPULATION_CELLS,
    SITE_LAND,
    STREETS,
    WATER,
)
from urban_assets.tables.places import ZONES
from urban_assets.tables.table import Table
from urban_resources.dataset import Dataset

GEOGRAPHY_TABLES = POPULATION_CELLS, STREETS, WATER, SITE_LAND, CANDIDATES, PLACE_NAMES, ZONES


def build_empty_frame(table: Table) -> pd.DataFrame:
    return table.schema.empty_table().to_pandas()


@dataclass(frozen=True, eq=False)
class Geography:
    """The rows of the tables of these names."""

    population_cells: pd.DataFrame
    streets: pd.DataFrame = field(default_factory=lambda: build_empty_frame(STREETS))
    water: pd.DataFrame = field(default_factory=lambda: build_empty_frame(WATER))
    site_land: pd.DataFrame = field(default_factory=lambda: build_empty_frame(SITE_LAND))
    candidates: pd.DataFrame = field(default_factory=lambda: build_empty_frame(CANDIDATES))
    place_names: pd.DataFrame = field(default_factory=lambda: build_empty_frame(PLACE_NAMES))
    zones: pd.DataFrame = field(default_factory=lambda: build_empty_frame(ZONES))
    _travel_models: dict[object, StraightLines] = field(default_factory=dict, init=False)

    @classmethod
    def from_datasets(cls, datasets: Mapping[str, Dataset]) -> Self:
        return cls(**{table.name: datasets[table.name].to_pandas() for table in GEOGRAPHY_TABLES})

    def build_model(self, venues: pd.DataFrame, settings: FacilitySettings) -> FacilityModel:
        """Facilities with the same mode and speed share one travel model."""
        cells, key = self.population_cells, (settings.travel_mode, settings.speed_kmh)
        if key not in self._travel_models:
            self._travel_models.clear()  # Only one network is held in memory.
            plane = Plane.from_points(cells.lon, cells.lat)
            self._travel_models[key] = build_travel_model(plane, self.streets, self.water, *key)
        travel = self._travel_models[key]
        return FacilityModel.from_points(travel, cells, venues, settings.max_travel_minutes)

    def name_places(self, points: pd.DataFrame) -> pd.Series:
        """Return the neighbourhood of each of `points`, or else its `zone_id`."""
        names = find_neighbourhoods(self.place_names, self.zones, points)
        return pd.Series(names, points.index).fillna(points.zone_id)

    def name_sites(self, points: pd.DataFrame) -> pd.DataFrame:
        """Return `points` with `zone_id`, `street` and `neighbourhood`."""
        zones = select_counted_zones(self.zones)
        zone_ids = np.append(zones.zone_id.to_numpy(object), [None])  # The code -1 is outside.
        codes = Zones(zones, Squares(1000)).locate_points(points.lon, points.lat)
        points = points.assign(zone_id=zone_ids[codes])
        return points.assign(
            street=find_street_names(self.streets, points.lon, points.lat),
            neighbourhood=find_neighbourhoods(self.place_names, self.zones, points),
        )
