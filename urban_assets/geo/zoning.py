"""The areas in which flows are counted: the user's zones, or else grid squares."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import shapely
from numpy.typing import ArrayLike, NDArray

from urban_assets.geo.plane import METRES_PER_DEGREE, FloatArray
from urban_assets.geo.squares import OUTSIDE as OUTSIDE
from urban_assets.geo.squares import Codes, Squares
from urban_resources.dataset import Dataset


@dataclass(frozen=True, eq=False)
class Zones:
    """The user's zones, with the same interface as `Squares`.

    A zone's code is its row index. Zones merge by the square that contains each one's interior
    point, and the merged area has that square's code, which exceeds every row index.
    """

    table: pd.DataFrame
    """Rows of the `zones` table. A point in several is assigned to the deepest, then the first."""
    squares: Squares

    def locate_points(self, lon: ArrayLike, lat: ArrayLike) -> Codes:
        order = np.argsort(np.asarray(lon, float))
        x, y = np.asarray(lon, float)[order], np.asarray(lat, float)[order]
        west, south, east, north = self._bounds.T
        start, stop = np.searchsorted(x, west), np.searchsorted(x, east, side="right")
        codes = np.full(len(x), OUTSIDE)
        for zone in self._assignment_order[(start < stop)[self._assignment_order]]:
            strip_y = y[start[zone] : stop[zone]]
            candidates = start[zone] + np.flatnonzero(
                (strip_y >= south[zone]) & (strip_y <= north[zone])
            )
            if len(candidates):
                # Parse a new geometry, since prepared geometries are not thread-safe.
                shape = shapely.from_wkb(self._wkb[zone])
                codes[
                    order[candidates[shapely.intersects_xy(shape, x[candidates], y[candidates])]]
                ] = zone
        return codes

    def merge_to_level(self, codes: ArrayLike, level: int) -> Codes:
        areas = np.array(codes, np.int64)
        if level:
            is_zone = self._is_zone(areas)
            areas[is_zone] = self._square_codes[areas[is_zone]]
            areas = self.squares.merge_to_level(areas, level)
        return areas

    def get_names(self, codes: ArrayLike) -> NDArray[np.object_]:
        areas = np.asarray(codes, np.int64)
        is_merged = areas >= len(self.table)
        names = np.append(self._ids, self._outside_name).take(np.where(is_merged, OUTSIDE, areas))
        names[is_merged] = "zones_in_" + self.squares.get_names(areas[is_merged])
        return names

    def get_codes(self, names: ArrayLike) -> Codes:
        """Return the code of each zone id; `OUTSIDE` for a null or any other name."""
        index, unique_names = pd.factorize(pd.Series(names))
        return np.asarray(np.append(pd.Index(self._ids).get_indexer(unique_names), OUTSIDE)[index])

    def compute_areas_km2(self, codes: ArrayLike) -> FloatArray:
        """Return the area of each zone or merged area; 0 for `OUTSIDE`."""
        scales = np.cos(np.radians(self._interior_points[:, 1])) * (METRES_PER_DEGREE / 1000) ** 2
        areas = shapely.area(self._shapes) * scales
        return np.array([areas[self.get_members(code)].sum() for code in np.asarray(codes)])

    def get_members(self, code: int) -> NDArray[np.intp]:
        """Return the row indices of the zones in the area `code`."""
        if code < len(self.table):
            return np.flatnonzero(np.arange(len(self.table)) == code)
        level = int(self.squares.get_sides_m(code) // self.squares.side_m).bit_length() - 1
        return np.flatnonzero(self.squares.merge_to_level(self._square_codes, level) == code)

    def get_centres(self, codes: ArrayLike) -> tuple[FloatArray, FloatArray]:
        points = [
            self._interior_points[self.get_members(code)].mean(axis=0) for code in np.asarray(codes)
        ]
        lon, lat = np.reshape(points, (-1, 2)).T
        return lon, lat

    def get_shapes(self, codes: ArrayLike) -> NDArray[np.object_]:
        """Return the geometry of each area; None for `OUTSIDE`."""
        areas = np.asarray(codes, np.int64)
        shapes, is_zone = np.full(len(areas), None, object), self._is_zone(areas)
        shapes[is_zone] = self._shapes[areas[is_zone]]
        for index in np.flatnonzero(areas >= len(self.table)):
            parts = shapely.make_valid(self._shapes[self.get_members(areas[index])])
            shapes[index] = shapely.union_all(parts)
        return shapes

    def _is_zone(self, codes: Codes) -> NDArray[np.bool_]:
        return (codes >= 0) & (codes < len(self.table))

    @cached_property
    def _ids(self) -> NDArray[np.object_]:
        return np.asarray(self.table["zone_id"], object)

    @cached_property
    def _outside_name(self) -> str:
        return make_distinct_name(self, "outside")

    @cached_property
    def _assignment_order(self) -> NDArray[np.intp]:
        """The row indices in ascending order of precedence."""
        levels = self.table.get("zone_level", np.zeros(len(self.table)))
        return np.argsort(-np.asarray(levels), stable=True)[::-1]

    @cached_property
    def _wkb(self) -> NDArray[np.object_]:
        return np.asarray(self.table["geometry"], object)

    @cached_property
    def _shapes(self) -> NDArray[np.object_]:
        return np.asarray(shapely.from_wkb(self._wkb))

    @cached_property
    def _bounds(self) -> FloatArray:
        return np.asarray(shapely.bounds(self._shapes))

    @cached_property
    def _interior_points(self) -> FloatArray:
        return np.asarray(shapely.get_coordinates(shapely.point_on_surface(self._shapes)))

    @cached_property
    def _square_codes(self) -> Codes:
        return self.squares.locate_points(*self._interior_points.T)


Zoning = Zones | Squares


def load_zoning(zones: Dataset, cell_m: int = 1000) -> Zoning:
    """Return the zones, which merge on a grid of `cell_m`, or that grid if there are none."""
    return zones.load_cached(_build_zoning, cell_m)


def select_counted_zones(zones: pd.DataFrame) -> pd.DataFrame:
    """Drop the subdivided zones, and subtract from each other zone the population nested in it.

    A zone with no remaining population gets a null one.
    """
    if "parent_zone_id" not in zones or zones["parent_zone_id"].isna().all():
        return zones
    zones = zones.set_index("zone_id", drop=False)
    totals, nested = zones["population"], pd.Series(np.nan, zones.index)
    for _, children in reversed(list(zones.groupby("zone_level"))):
        populations = totals[children.index].fillna(nested)
        nested.update(populations.groupby(children["parent_zone_id"]).sum(min_count=1))
    zones["population"] = (totals - nested.fillna(0)).mask(nested >= totals)
    return zones[~zones["is_subdivided"].eq(True)].reset_index(drop=True)


def make_distinct_name(zoning: Zoning, name: str) -> str:
    """Append underscores to `name` until it is not the id of a zone."""
    while isinstance(zoning, Zones) and (zoning.table["zone_id"] == name).any():
        name += "_"
    return name


def _build_zoning(zones: pd.DataFrame, cell_m: int) -> Zoning:
    return Zones(select_counted_zones(zones), Squares(cell_m)) if len(zones) else Squares(cell_m)
