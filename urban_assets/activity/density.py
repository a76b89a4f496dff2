"""Gaussian kernel sums of weighted points on a sparse grid. A lookup is one binary search."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from urban_assets.activity.chains import Indices, Matrix
from urban_assets.geo.plane import METRES_PER_DEGREE, FloatArray

CELLS_PER_SIGMA = 1.5
KERNEL_OFFSETS = np.arange(-4, 5)
ROW_STRIDE = 2**24
SENTINEL_KEY = 2**62
PEER_GROUP_COUNT = 5


@dataclass(frozen=True)
class DensityGrid:
    keys: Indices
    """The sorted keys of the non-empty cells, then `SENTINEL_KEY`, whose values are zero."""
    values: Matrix
    cell_degrees: tuple[float, float]

    @classmethod
    def from_points(cls, positions: FloatArray, weights: Matrix, sigma_m: float) -> Self:
        """Build the grid. `positions` has a (longitude, latitude) row for each row of `weights`."""
        cell_height = sigma_m / CELLS_PER_SIGMA / METRES_PER_DEGREE
        median_lat = np.median(positions[:, 1]) if len(positions) else 0
        cell_degrees = (cell_height / np.cos(np.radians(min(abs(median_lat), 85))), cell_height)
        keys, values = _compute_keys(positions[:, 0], positions[:, 1], cell_degrees), weights
        kernel = np.exp(-0.5 * (KERNEL_OFFSETS / CELLS_PER_SIGMA) ** 2).astype(np.float32)
        for stride in (1, ROW_STRIDE):  # The kernel is separable: convolve each axis in turn.
            input_count = len(keys)
            neighbour_keys = (keys[:, None] + stride * KERNEL_OFFSETS).ravel()
            keys, rows = np.unique(neighbour_keys, return_inverse=True)
            if stride == ROW_STRIDE:
                keys = np.append(keys, SENTINEL_KEY)
            entries = np.tile(kernel, input_count), rows, np.arange(input_count + 1) * len(kernel)
            values = sparse.csc_array(entries, shape=(len(keys), input_count)) @ values
        return cls(keys, values, cell_degrees)

    def get_values(self, lon: FloatArray, lat: FloatArray) -> Matrix:
        """Look up the sums. The kernel's peak is 1, so a point adds its weight at its position."""
        keys = _compute_keys(lon, lat, self.cell_degrees)
        rows = np.searchsorted(self.keys, keys)
        return self.values.take(np.where(self.keys[rows] == keys, rows, -1), axis=0)


@dataclass(frozen=True)
class PeerGrid:
    """Kernel sums of users' places that omit the querying user's group, so that no label leaks."""

    positions: FloatArray
    weights: Matrix
    groups: Indices
    sigma_m: float

    @classmethod
    def from_stays(cls, stays: pd.DataFrame, weights: Matrix, sigma_m: float) -> Self:
        return cls(stays[["lon", "lat"]].to_numpy(float), weights, _assign_groups(stays), sigma_m)

    def sum_other_users(self, stays: pd.DataFrame) -> Matrix:
        """Return a row for each of `stays`, and a column for each column of `weights`."""
        values = self._grid.get_values(stays["lon"].to_numpy(), stays["lat"].to_numpy())
        rows = np.arange(len(stays)) * PEER_GROUP_COUNT + _assign_groups(stays)
        return np.asarray(values.reshape(-1, self.weights.shape[1])[rows])

    @cached_property
    def _grid(self) -> DensityGrid:
        masks = [self.groups != group for group in range(PEER_GROUP_COUNT)]
        weights = np.hstack([self.weights * mask[:, None] for mask in masks])
        return DensityGrid.from_points(self.positions, weights, self.sigma_m)


def _assign_groups(stays: pd.DataFrame) -> Indices:
    return np.asarray(stays["group_hash"] % PEER_GROUP_COUNT, np.int64)


def _compute_keys(lon: FloatArray, lat: FloatArray, cell_degrees: tuple[float, float]) -> Indices:
    column, row = (lon + 180) / cell_degrees[0], (lat + 90) / cell_degrees[1]
    return row.astype(np.int64) * ROW_STRIDE + column.astype(np.int64)
