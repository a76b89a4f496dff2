"""Each pattern's demand as siting and `urban whatif` both see it.

Fans are a small and uneven sample of a city. Their centres are therefore weighted to the census,
and spread over the inhabited cells around them, more widely where fans are sparse. Otherwise a
site would follow the address of one fan.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.ndimage import gaussian_filter
from scipy.spatial import KDTree

from urban_assets.culture.access import AccessModel, estimate_reach
from urban_assets.culture.grid import Grid
from urban_assets.culture.site_cells import MAX_SPREAD_M
from urban_assets.geo.plane import FloatArray, Plane
from urban_assets.settings.culture import SiteSettings

NEIGHBOUR_COUNT = 10
SPREAD_PER_NEIGHBOUR_DISTANCE = 1.5
"""The radius of a centre's spread, in distances to its `NEIGHBOUR_COUNT`-th nearest fan."""
SPREAD_CUTOFF_SIGMAS = 2
CENSUS_SMOOTHING_M = 1500
MAX_CENSUS_FACTOR = 5


@dataclass(frozen=True, eq=False)
class PatternDemand:
    pattern: int
    access: AccessModel
    """The demand points and the reach."""
    fan_weights: sparse.csr_array
    """Each fan's demand at each point, with one row per fan."""
    service: FloatArray
    """Each point's service level from the existing venues."""

    @property
    def weights(self) -> FloatArray:
        return np.asarray(self.fan_weights.sum(axis=0))


def iterate_pattern_demand(
    grid: Grid,
    demand: pd.DataFrame,
    supply: pd.DataFrame,
    site_cells: pd.DataFrame,
    settings: SiteSettings,
) -> Iterator[PatternDemand]:
    """Yield each pattern of the `demand` kernels. With no inhabited cell, it is not spread."""
    cells = grid.index_by_cell(site_cells[site_cells.is_inhabited])
    demand = demand.assign(census_weight=_weight_to_census(grid, demand, cells))
    for pattern, centres in demand.groupby("pattern"):
        venues = supply[supply.pattern == pattern]
        reach_m = settings.reach_m or estimate_reach(grid, centres, venues)
        shares = _compute_spread(grid, centres, cells)
        is_used = shares.sum(axis=0) > 0
        points = pd.concat([centres[["lon", "lat"]], cells[["lon", "lat"]]])[is_used]
        fan_indices = pd.factorize(centres.user_id, sort=True)[0]
        by_centre = sparse.csr_array((centres.census_weight, (fan_indices, range(len(centres)))))
        access = AccessModel(*grid.project_points(points), reach_m)
        service = access.compute_venue_service(grid, venues)
        yield PatternDemand(pattern, access, by_centre @ shares[:, is_used], service)


def compute_neighbour_distance(points: pd.DataFrame, kernels: pd.DataFrame, k: int) -> FloatArray:
    """Return the radius around each point that contains the main kernels of `k` users."""
    main_kernels = kernels.sort_values("weight", kind="stable").drop_duplicates(
        "user_id", keep="last"
    )
    plane = Plane.from_points(main_kernels["lon"], main_kernels["lat"])
    user_xy, query_xy = (
        np.column_stack(plane.to_metres(rows["lon"], rows["lat"]))
        for rows in (main_kernels, points)
    )
    return np.asarray(KDTree(user_xy).query(query_xy, [min(k, len(main_kernels))])[0][:, 0])


def _weight_to_census(grid: Grid, demand: pd.DataFrame, cells: pd.DataFrame) -> FloatArray:
    """Scale each kernel by the ratio of residents to fans around it, keeping the total demand."""
    weights: FloatArray = demand.weight.to_numpy(float)
    if not cells.population.sum():
        return weights

    def compute_local_shares(cell_indices: pd.Index, values: pd.Series) -> FloatArray:
        raster = np.bincount(cell_indices, values, np.prod(grid.shape)).reshape(grid.shape)
        smoothed = gaussian_filter(raster, CENSUS_SMOOTHING_M / grid.cell_m, mode="constant")
        return np.asarray(smoothed[grid.find_cell_indices(demand)] / values.sum())

    population_shares = compute_local_shares(cells.index, cells.population)
    fan_shares = compute_local_shares(grid.index_by_cell(demand).index, demand.weight)
    factors = (population_shares / fan_shares).clip(1 / MAX_CENSUS_FACTOR, MAX_CENSUS_FACTOR)
    return np.asarray(weights * factors / np.average(factors, weights=weights))


def _compute_spread(grid: Grid, centres: pd.DataFrame, cells: pd.DataFrame) -> sparse.csr_array:
    """Return each centre's shares of demand. The columns are `centres`, and then `cells`.

    The share of a centre's own cell stays at its exact position.
    """
    own_shares = sparse.eye_array(len(centres), format="csr")
    if cells.empty:
        return own_shares
    neighbour_m = compute_neighbour_distance(centres, centres, NEIGHBOUR_COUNT)
    radii_m = (SPREAD_PER_NEIGHBOUR_DISTANCE * neighbour_m).clip(1, MAX_SPREAD_M)
    sigmas_m = radii_m / SPREAD_CUTOFF_SIGMAS
    centre_xy, cell_xy = (np.column_stack(grid.project_points(rows)) for rows in (centres, cells))
    neighbours = KDTree(cell_xy).query_ball_point(centre_xy, radii_m)
    rows = np.arange(len(centres)).repeat(list(map(len, neighbours)))
    columns = np.fromiter(chain.from_iterable(neighbours), np.intp)
    densities = (cells.population / cells.population.mean()).fillna(1)
    own_cells = grid.index_by_cell(centres).index
    squared_distances = ((cell_xy[columns] - centre_xy[rows]) ** 2).sum(axis=1)
    values = densities.to_numpy()[columns] * np.exp(-squared_distances / (2 * sigmas_m[rows] ** 2))
    values[cells.index[columns] == own_cells[rows]] = 0
    own_shares.data = densities.reindex(own_cells, fill_value=1).to_numpy(float)
    cell_shares = sparse.csr_array((values, (rows, columns)), (len(centres), len(cells)))
    shares = sparse.hstack([own_shares, cell_shares], format="csr")
    return sparse.diags_array(1 / shares.sum(axis=1)) @ shares
