"""The service level of each demand centre: the maximum over venues of a distance decay.

A venue at distance d gives weight * exp(-d² / 2 reach²), and the remainder of the centre's demand
is unmet. The DSR kernels are unsuitable for this: their widths are trip distances, which are
longest where venues are missing, so they smooth over the gaps in supply.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from urban_assets.culture.grid import Grid
from urban_assets.geo.plane import FloatArray

MIN_REACH_M = 800
"""About ten minutes on foot."""
MAX_REACH_M = 5000
CUTOFF_REACHES = 4
"""Service is zero beyond this multiple of the reach."""


@dataclass(frozen=True, eq=False)
class AccessModel:
    """Projected demand centres, and the scale of the distance decay."""

    x: FloatArray
    y: FloatArray
    reach_m: float

    def compute_site_service(self, x: float, y: float) -> FloatArray:
        """Return each centre's service level from one venue of weight 1 at (`x`, `y`)."""
        return self._compute_distance_decay(np.sqrt((self.x - x) ** 2 + (self.y - y) ** 2))

    def compute_venue_service(self, grid: Grid, supply: pd.DataFrame) -> FloatArray:
        """Return each centre's service level from its best venue in `supply`."""
        service = np.zeros(len(self.x))
        for weight, venues in supply.groupby("weight"):
            nearest_m = _query_nearest_m(self.x, self.y, *grid.project_points(venues))
            service = np.maximum(service, weight * self._compute_distance_decay(nearest_m))
        return service

    def _compute_distance_decay(self, distances_m: FloatArray) -> FloatArray:
        scaled_distances = distances_m / self.reach_m
        return np.where(scaled_distances < CUTOFF_REACHES, np.exp(-(scaled_distances**2) / 2), 0)


def estimate_reach(grid: Grid, demand: pd.DataFrame, supply: pd.DataFrame) -> float:
    """Return the weighted median distance to the nearest venue of weight 1, within limits."""
    venues = supply[supply.weight >= 1]
    nearest_m = _query_nearest_m(*grid.project_points(demand), *grid.project_points(venues))
    median_m = np.quantile(nearest_m, 0.5, weights=demand.weight, method="inverted_cdf")
    return float(np.clip(median_m, MIN_REACH_M, MAX_REACH_M).round(-1))


def _query_nearest_m(
    x: FloatArray, y: FloatArray, venue_x: FloatArray, venue_y: FloatArray
) -> FloatArray:
    """Return each point's distance to its nearest venue, or infinity if there are no venues."""
    return np.asarray(KDTree(np.c_[venue_x, venue_y]).query(np.c_[x, y])[0])
