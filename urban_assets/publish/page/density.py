"""A smooth density of counts on squares of several sizes, and its contours."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import contourpy
import numpy as np
import pandas as pd
import shapely
from numpy.typing import ArrayLike
from scipy.interpolate import RegularGridInterpolator

from urban_assets.geo.plane import METRES_PER_DEGREE, FloatArray
from urban_assets.publish.page.layers import Bounds, Shapes, unwrap_longitudes

MAX_PIXELS, MIN_PIXEL_M = 420, 80
OUTLIER_SHARE = 0.002
BATCH_SIZE = 2000


@dataclass(frozen=True, eq=False)
class Density:
    lon: FloatArray
    lat: FloatArray
    values: FloatArray
    """The mass per km², with a row for each of `lat` and a column for each of `lon`."""

    @classmethod
    def from_squares(cls, squares: pd.DataFrame) -> Self:
        """Sum a Gaussian kernel for each row of `lon`, `lat`, `value` and `side_m`."""
        lon, lat, mass, side_m = squares[["lon", "lat", "value", "side_m"]].to_numpy(float).T
        west, south, east, north = Bounds.from_points(lon, lat, mass, OUTLIER_SHARE).expand(
            1.5 * min(side_m.max(), 3200) + 2 * MIN_PIXEL_M
        )
        metres_per_lon = METRES_PER_DEGREE * np.cos(np.radians((south + north) / 2))
        span_m = max((east - west) * metres_per_lon, (north - south) * METRES_PER_DEGREE)
        pixel_m = max(MIN_PIXEL_M, span_m / MAX_PIXELS)
        lon_axis = np.arange(west, east, pixel_m / metres_per_lon)
        lat_axis = np.arange(south, north, pixel_m / METRES_PER_DEGREE)
        sigma_m = np.maximum(side_m / 2, 0.6 * pixel_m)[:, None]
        peak = mass * 1e6 / (2 * np.pi * sigma_m[:, 0] ** 2)
        lon, values = unwrap_longitudes(lon, west), np.zeros((len(lat_axis), len(lon_axis)))
        for start in range(0, len(peak), BATCH_SIZE):
            rows = slice(start, start + BATCH_SIZE)
            lon_factors, lat_factors = (
                np.exp(-0.5 * np.square(offsets_m / sigma_m[rows]).clip(max=100))
                for offsets_m in (
                    (lon_axis - lon[rows, None]) * metres_per_lon,
                    (lat_axis - lat[rows, None]) * METRES_PER_DEGREE,
                )
            )
            values += (lat_factors.T * peak[rows]) @ lon_factors
        return cls(lon_axis, lat_axis, values)

    def interpolate(self, lon: ArrayLike, lat: ArrayLike) -> FloatArray:
        """Return the density at the points; 0 outside the raster."""
        interpolator = RegularGridInterpolator(
            (self.lat, self.lon), self.values, bounds_error=False, fill_value=0
        )
        return np.asarray(interpolator((np.asarray(lat), unwrap_longitudes(lon, self.lon[0]))))

    def compute_threshold(self, share: float) -> float:
        """Return the density below which `share` of the mass lies."""
        weights = self.values + 1e-30
        return float(np.quantile(self.values, share, weights=weights, method="inverted_cdf"))

    def trace_bands(self, edges: Sequence[float]) -> Shapes:
        """Return a MultiPolygon for each of `edges`, of the densities from it up to the next."""
        generator = contourpy.contour_generator(
            self.lon, self.lat, self.values, fill_type="OuterOffset"
        )
        bands = []
        for low, high in pairwise([*edges, np.inf]):
            polygons = []
            for points, offsets in zip(*generator.filled(low, high), strict=True):
                shell, *holes = np.split(np.asarray(points), np.asarray(offsets)[1:-1])
                polygons.append(shapely.Polygon(shell, holes))
            bands.append(shapely.MultiPolygon(polygons))
        return np.array(bands, object)
