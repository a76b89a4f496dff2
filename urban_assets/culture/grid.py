"""A square grid over a city, and sums of Gaussian kernels on it (eq. 13 to 16).

Kernels are not truncated at their radius, which would make the density discontinuous. They are
normalised in two dimensions: with the paper's 1-D constant, a kernel's mass grows with its width.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from urban_assets.geo.plane import FloatArray, Plane

MAX_MARGIN_M = 15_000
CUTOFF_SIGMAS = 6.0
"""Beyond this distance, a Gaussian is below 2e-8 of its peak."""
BATCH_SIZE = 192
M2_PER_KM2 = 1e6


@dataclass(frozen=True, eq=False)
class Grid:
    """Kernels are rows of `lon`, `lat`, `sigma_m` and `weight`. Rasters are indexed [y, x]."""

    plane: Plane
    cell_m: float
    x: FloatArray
    y: FloatArray

    @classmethod
    def from_kernels(cls, kernels: pd.DataFrame, cell_m: float = 400) -> Self:
        """Return the smallest grid that covers `kernels` to three standard deviations."""
        plane = Plane.from_points(kernels.lon, kernels.lat)
        margins_m = np.minimum(3 * kernels.sigma_m.to_numpy(), MAX_MARGIN_M)
        x, y = (
            np.arange((axis - margins_m).min() // cell_m, (axis + margins_m).max() // cell_m + 1)
            for axis in plane.to_metres(kernels.lon, kernels.lat)
        )
        return cls(plane, cell_m, (x + 0.5) * cell_m, (y + 0.5) * cell_m)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.y), len(self.x)

    @cached_property
    def cell_centres(self) -> tuple[FloatArray, FloatArray]:
        """Rasters of longitude and latitude."""
        return self.plane.to_degrees(*np.meshgrid(self.x, self.y))

    def tabulate_cells(self, mask: NDArray[np.bool_], **rasters: np.ndarray) -> pd.DataFrame:
        """Return `lon`, `lat` and the values of `rasters` for each cell in `mask`."""
        lon, lat = self.cell_centres
        columns = {"lon": lon, "lat": lat, **rasters}
        return pd.DataFrame({name: raster[mask] for name, raster in columns.items()})

    def project_points(self, points: pd.DataFrame) -> tuple[FloatArray, FloatArray]:
        return self.plane.to_metres(points.lon, points.lat)

    def find_cell_indices(self, points: pd.DataFrame) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Return the row and column indices of the cell nearest to each point."""
        x, y = self.project_points(points)
        rows, columns = (
            np.rint((values - axis[0]) / self.cell_m).clip(0, len(axis) - 1).astype(np.intp)
            for values, axis in ((y, self.y), (x, self.x))
        )
        return rows, columns

    def index_by_cell(self, points: pd.DataFrame) -> pd.DataFrame:
        """Return the `points` that lie on the grid, indexed by their flat cell indices."""
        (x, y), half_m = self.project_points(points), self.cell_m / 2
        is_inside = (self.x[0] - half_m <= x) & (x <= self.x[-1] + half_m)
        points = points[is_inside & (self.y[0] - half_m <= y) & (y <= self.y[-1] + half_m)]
        return points.set_axis(np.ravel_multi_index(self.find_cell_indices(points), self.shape))

    def compute_density(self, kernels: pd.DataFrame) -> FloatArray:
        """Return the sum of `kernels` at each cell centre, per square kilometre."""
        variances, peaks = kernels.sigma_m.to_numpy(float) ** 2, compute_peak_densities(kernels)
        x, y = self.project_points(kernels)
        return self._sum_gaussians(x, y, variances, peaks, dtype=np.float32)

    def count_effective_users(self, demand: pd.DataFrame) -> FloatArray:
        """Return each cell's effective user count (Σw)² / Σw², where w is one user's density."""
        x, y = self.project_points(demand)
        variances, peaks = demand.sigma_m.to_numpy(float) ** 2, compute_peak_densities(demand)
        rows = pd.DataFrame({"user": pd.factorize(demand.user_id)[0], "row": range(len(demand))})
        i, j = rows.merge(rows, on="user")[["row_x", "row_y"]].to_numpy().T
        # The product of two Gaussians is a narrower Gaussian centred between them.
        variance_sums = variances[i] + variances[j]
        fractions = variances[i] / variance_sums
        dx, dy = x[j] - x[i], y[j] - y[i]
        sum_of_squares = self._sum_gaussians(
            x[i] + fractions * dx,
            y[i] + fractions * dy,
            fractions * variances[j],
            peaks[i] * peaks[j] * np.exp(-(dx**2 + dy**2) / (2 * variance_sums)),
            CUTOFF_SIGMAS * np.sqrt(2),
        )
        squared_sum = self._sum_gaussians(x, y, variances, peaks) ** 2
        counts = np.zeros(self.shape)
        np.divide(squared_sum, sum_of_squares, out=counts, where=sum_of_squares > 0)
        return counts

    def _sum_gaussians(
        self,
        x: FloatArray,
        y: FloatArray,
        variances: FloatArray,
        peaks: FloatArray,
        cutoff_sigmas: float = CUTOFF_SIGMAS,
        dtype: type[np.floating] = np.float64,
    ) -> FloatArray:
        """Sum each batch of nearby kernels as one matrix product, since Gaussians are separable."""
        raster = np.zeros(self.shape)
        sigmas = np.sqrt(variances)
        band_heights = cutoff_sigmas * 2 ** np.ceil(np.log2(sigmas))
        order = np.lexsort((x, y // band_heights, band_heights))
        for start in range(0, len(order), BATCH_SIZE):
            batch = order[start : start + BATCH_SIZE]
            parameters = sigmas[batch], cutoff_sigmas, dtype
            rows, y_factors = _compute_axis_factors(self.y, y[batch], *parameters)
            columns, x_factors = _compute_axis_factors(self.x, x[batch], *parameters)
            y_factors *= peaks[batch, None].astype(dtype)
            raster[rows, columns] += y_factors.T @ x_factors
        return raster


def compute_peak_densities(kernels: pd.DataFrame) -> FloatArray:
    """Return each kernel's density at its centre, per square kilometre."""
    return np.asarray(kernels.weight * M2_PER_KM2 / (2 * np.pi * kernels.sigma_m**2), float)


def _compute_axis_factors(
    axis: FloatArray,
    means: FloatArray,
    sigmas: FloatArray,
    cutoff_sigmas: float,
    dtype: type[np.floating],
) -> tuple[slice, NDArray[np.floating]]:
    """Return the slice of `axis` within the cutoff, and each 1-D Gaussian's values on it."""
    origin = (means - cutoff_sigmas * sigmas).min()
    support = slice(*np.searchsorted(axis, [origin, (means + cutoff_sigmas * sigmas).max()]))
    values = (axis[support] - origin).astype(dtype) - (means - origin).astype(dtype)[:, None]
    values *= values
    values *= (-0.5 / sigmas**2).astype(dtype)[:, None]
    min_exponent = -(cutoff_sigmas**2) / 2
    is_within_cutoff = values > min_exponent
    np.maximum(values, min_exponent, out=values)  # Subnormal results would be very slow.
    np.exp(values, out=values)
    values *= is_within_cutoff
    return support, values
