"""A global quadtree grid, whose origin does not depend on the data."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import shapely
from numpy.typing import ArrayLike, NDArray

from urban_assets.geo.plane import METRES_PER_DEGREE, FloatArray

Codes = NDArray[np.int64]

OUTSIDE = -1
"""The code of a position that is in no zone, or is unknown."""
INDEX_BITS = 24  # A code packs the level, the row and the column, from the high bits down.
INDEX_OFFSET = 1 << (INDEX_BITS - 1)


@dataclass(frozen=True)
class Squares:
    """Squares of `side_m` at level 0. Four squares merge into one at each higher level.

    Rows follow parallels. The width in degrees is constant within latitude bands of about 100 km,
    so it is within 2% of `side_m` up to latitude 55, and squares nest up to the height of a band.
    """

    side_m: int

    def locate_points(self, lon: ArrayLike, lat: ArrayLike) -> Codes:
        row = np.floor(np.asarray(lat, float) / self._height_degrees).astype(np.int64)
        column = np.floor(np.asarray(lon, float) / self._get_width_degrees(row)).astype(np.int64)
        return _pack_codes(0, column, row)

    def merge_to_level(self, codes: ArrayLike, level: int) -> Codes:
        """Return each code's ancestor at `level`. Codes at or above `level` are unchanged."""
        current_level, column, row = _unpack_codes(codes)
        shift = np.maximum(level - current_level, 0)
        ancestors = _pack_codes(current_level + shift, column >> shift, row >> shift)
        return np.where(current_level < 0, OUTSIDE, ancestors)

    def get_sides_m(self, codes: ArrayLike) -> Codes:
        return self.side_m << _unpack_codes(codes)[0]

    def get_names(self, codes: ArrayLike) -> NDArray[np.object_]:
        inverse, unique_codes = pd.factorize(np.asarray(codes))
        parts = zip(*(part.tolist() for part in _unpack_codes(unique_codes)), strict=True)
        names = [
            "outside" if level < 0 else f"{self.side_m << level}m_E{column}_N{row}"
            for level, column, row in parts
        ]
        return np.asarray(np.array(names, object).take(inverse))

    def get_codes(self, names: ArrayLike) -> Codes:
        """Return the code of each square at level 0; `OUTSIDE` for a null or any other name."""
        index, unique_names = pd.factorize(pd.Series(names))
        parts = pd.Series(unique_names, dtype="str").str.extract(r"_E(-?\d+)_N(-?\d+)")
        column, row = parts.fillna("0").to_numpy().astype(np.int64).T
        codes = np.where(parts[0].isna(), OUTSIDE, _pack_codes(0, column, row))
        return np.asarray(np.append(codes, OUTSIDE)[index])

    def compute_areas_km2(self, codes: ArrayLike) -> FloatArray:
        return np.asarray((self.get_sides_m(codes) / 1000) ** 2)

    def get_centres(self, codes: ArrayLike) -> tuple[FloatArray, FloatArray]:
        west, south, east, north = self._get_bounds(codes)
        return (west + east) / 2, (south + north) / 2

    def get_shapes(self, codes: ArrayLike) -> NDArray[np.object_]:
        """Return the geometry of each square; None for `OUTSIDE`."""
        shapes = shapely.box(*self._get_bounds(codes))
        return np.where(np.asarray(codes) == OUTSIDE, np.array(None), shapes)

    @property
    def _height_degrees(self) -> float:
        return self.side_m / METRES_PER_DEGREE

    def _get_width_degrees(self, row: Codes) -> FloatArray:
        band_rows = max(32, 2 ** int(np.ceil(np.log2(100_000 / self.side_m))))
        latitude = np.clip((row // band_rows + 0.5) * band_rows * self._height_degrees, -85, 85)
        return np.asarray(self._height_degrees / np.cos(np.radians(latitude)))

    def _get_bounds(
        self, codes: ArrayLike
    ) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
        level, column, row = _unpack_codes(codes)
        scale = np.exp2(level, dtype=np.float64)
        width, height = self._get_width_degrees(row << level) * scale, self._height_degrees * scale
        west, south = width * column, height * row
        return west, south, west + width, south + height


def _pack_codes(level: int | Codes, column: Codes, row: Codes) -> Codes:
    return level << 2 * INDEX_BITS | (row + INDEX_OFFSET) << INDEX_BITS | (column + INDEX_OFFSET)


def _unpack_codes(codes: ArrayLike) -> tuple[Codes, Codes, Codes]:
    packed, mask = np.asarray(codes, np.int64), (1 << INDEX_BITS) - 1
    return (
        packed >> 2 * INDEX_BITS,
        (packed & mask) - INDEX_OFFSET,
        (packed >> INDEX_BITS & mask) - INDEX_OFFSET,
    )
