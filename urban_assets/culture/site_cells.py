"""The cells over which demand is spread, and the position in each cell where a site may go."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from urban_assets.culture.grid import Grid
from urban_assets.geo.site_land import is_on_site_land
from urban_assets.tables import TABLES
from urban_resources.dataset import Dataset

MAX_SPREAD_M = 7500
"""The largest radius over which a centre's demand is spread."""
MIN_VISITOR_COUNT = 2
"""With no study area, a cell counts as land if this many fans were seen in it."""
POSITION_DECIMALS = 3


class SiteLayers(NamedTuple):
    """The rows of the tables of these names. Any of them may be empty."""

    venues: pd.DataFrame
    study_area: pd.DataFrame
    site_land: pd.DataFrame
    candidates: pd.DataFrame
    population_cells: pd.DataFrame

    @classmethod
    def from_datasets(cls, datasets: Mapping[str, Dataset]) -> Self:
        return cls(*(datasets[name].to_pandas() for name in cls._fields))

    @classmethod
    def from_frames(cls, **frames: pd.DataFrame) -> Self:
        """A table that is not in `frames` is empty."""
        empty_frames = {name: TABLES[name].schema.empty_table().to_pandas() for name in cls._fields}
        return cls(**empty_frames | frames)


def build_site_grid(demand: pd.DataFrame, cell_m: float) -> Grid:
    """Return a grid that extends `MAX_SPREAD_M` beyond every centre of `demand`."""
    return Grid.from_kernels(demand.assign(sigma_m=MAX_SPREAD_M / 3), cell_m)


def build_site_cells(grid: Grid, fan_places: pd.DataFrame, geography: SiteLayers) -> pd.DataFrame:
    """Return the rows of `site_cells`.

    Land is the study area or, with none, each cell with a listed venue or a fan's visit. With none
    of those either, a site may go anywhere.
    """
    lon, lat = (raster.ravel() for raster in grid.cell_centres)
    centres = pd.DataFrame({"lon": lon, "lat": lat})
    if len(geography.study_area):
        sites = land = _select_on_land(centres, geography)
    elif geography.venues.empty and fan_places.empty:
        sites, land = centres, centres[:0]
    else:
        venues, places = (grid.index_by_cell(rows) for rows in (geography.venues, fan_places))
        land = centres.loc[venues.index.union(places.index).unique()]
        known_positions = pd.concat([venues[["lon", "lat"]], _find_busiest_places(places)])
        sites = _select_on_land(known_positions, geography)
        # A place with too few visitors is replaced by its cell's centre, which must be allowed too.
        is_centre_allowed = sites.index.isin(_select_on_land(land, geography).index)
        sites = sites[sites.visitors.isna() | is_centre_allowed]
    if len(geography.candidates):
        sites = grid.index_by_cell(geography.candidates[geography.candidates.is_allowed])

    sites = sites.reindex(columns=["lon", "lat", "visitors"])
    offsets = np.subtract(grid.project_points(sites), grid.project_points(centres.loc[sites.index]))
    sites = sites.iloc[
        np.lexsort((sites.lat, sites.lon, np.hypot(*offsets), sites.visitors.notna()))
    ]
    sites = sites[~sites.index.duplicated()].add_prefix("site_")
    # A population that is derived from signalling would enter the published sites unprotected.
    residents = geography.population_cells[~geography.population_cells.is_personal]
    population = grid.index_by_cell(residents).groupby(level=0).population.sum()
    inhabited_cells = population.index if len(population) else land.index
    cells = centres.loc[inhabited_cells.union(sites.index)].join(sites)
    return cells.assign(is_inhabited=cells.index.isin(inhabited_cells), population=population)


def _select_on_land(points: pd.DataFrame, geography: SiteLayers) -> pd.DataFrame:
    return points[is_on_site_land(geography.site_land, points.lon, points.lat)]


def _find_busiest_places(places: pd.DataFrame) -> pd.DataFrame:
    """Return, by cell, the rounded position with the most distinct `visitors`."""
    places = places[places.groupby(level=0).user_id.transform("nunique") >= MIN_VISITOR_COUNT]
    keys = [
        places.index.rename("cell"),
        *(places[axis].round(POSITION_DECIMALS) for axis in ("lon", "lat")),
    ]
    counts = places.groupby(keys).user_id.nunique().rename("visitors").reset_index()
    counts = counts.sort_values("visitors", ascending=False, kind="stable")
    return counts.drop_duplicates("cell").set_index("cell")
