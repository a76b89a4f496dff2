"""The positions among which sites are chosen."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from urban_assets.access.model import DEGREE_DECIMALS, FacilityModel
from urban_assets.access.network import StreetNetwork
from urban_assets.access.routing import IndexArray
from urban_assets.geo.plane import FloatArray
from urban_assets.geo.site_land import is_on_site_land

SPACING_M = 100
MAX_POPULATION_DISTANCE_M = 1000
MAX_GENERATED_COUNT = 150_000
MAX_CANDIDATE_GAP_M = 250
"""A cell that is farther than this from every generated point is itself a candidate."""


def list_candidates(
    model: FacilityModel, site_land: pd.DataFrame, candidates: pd.DataFrame
) -> pd.DataFrame:
    """Return `lon`, `lat` and `candidate_id` of the allowed `candidates`, if there are any rows.

    Otherwise return points on `site_land` near the population: along streets, or on a grid. Where
    those miss the land, as in a zone that holds no street or grid point, its cells are added.
    """
    if len(candidates):
        return candidates.loc[candidates.is_allowed, ["lon", "lat", "candidate_id"]]
    cell_xy = model.cells[["x", "y"]].to_numpy()
    if isinstance(model.travel, StreetNetwork):
        xy = model.travel.sample_frontage()
    else:
        xy = _build_grid(cell_xy)
    distances_m = KDTree(cell_xy).query(xy, distance_upper_bound=MAX_POPULATION_DISTANCE_M)[0]

    def select_on_land(xy: FloatArray) -> pd.DataFrame:
        lon, lat = np.round(model.travel.plane.to_degrees(*xy.T), DEGREE_DECIMALS)
        points = pd.DataFrame(xy, columns=["x", "y"]).assign(lon=lon, lat=lat, candidate_id=None)
        return points[is_on_site_land(site_land, lon, lat)]

    points = select_on_land(xy[np.isfinite(distances_m)])
    gaps_m = KDTree(points[["x", "y"]]).query(cell_xy, distance_upper_bound=MAX_CANDIDATE_GAP_M)[0]
    points = pd.concat([points, select_on_land(cell_xy[np.isinf(gaps_m)])], ignore_index=True)
    indices = thin_points(points[["x", "y"]].to_numpy(), MAX_GENERATED_COUNT)
    return points.loc[indices, ["lon", "lat", "candidate_id"]]


def thin_points(xy: FloatArray, max_count: int) -> IndexArray:
    """Return the point nearest the centre of each square, on the finest grid with `max_count`."""
    spacing_m = float(SPACING_M)
    while True:
        squares, offsets = np.divmod(xy / spacing_m, 1)
        order = np.argsort(np.hypot(*(offsets - 0.5).T), stable=True)
        is_repeat = pd.Index(squares[order] @ [1, 1j]).duplicated()
        if len(indices := order[~is_repeat]) <= max(max_count, 4):  # 4 squares meet at the origin.
            return np.asarray(np.sort(indices))
        spacing_m *= max(1.05, np.sqrt(len(indices) / max_count))


def _build_grid(cell_xy: FloatArray) -> FloatArray:
    """Return grid points in the blocks that hold or adjoin a cell, so empty land costs nothing."""

    def list_offsets(steps: FloatArray) -> FloatArray:
        return np.ravel(steps[:, None] + 1j * steps)

    blocks = np.unique(cell_xy // MAX_POPULATION_DISTANCE_M @ [1, 1j])
    blocks = np.unique(blocks[:, None] + list_offsets(np.array([-1.0, 0, 1])))
    max_step_count = np.sqrt(10 * MAX_GENERATED_COUNT / len(blocks))
    step_count = int(np.clip(max_step_count, 1, MAX_POPULATION_DISTANCE_M // SPACING_M))
    points = np.ravel(blocks[:, None] + list_offsets((np.arange(step_count) + 0.5) / step_count))
    return np.column_stack([points.real, points.imag]) * MAX_POPULATION_DISTANCE_M
