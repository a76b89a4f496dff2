"""Operations on arrays of geometries, and a linear map from degrees to metres within one city."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import shapely
from numpy.typing import ArrayLike, NDArray

from urban_assets.geo.plane import METRES_PER_DEGREE, FloatArray

type Geometries = NDArray[np.object_]

BATCH_POINT_COUNT = 200_000


@dataclass(frozen=True)
class LocalScale:
    """An equirectangular projection. Unlike `Plane`, it preserves containment exactly."""

    lat: float

    @classmethod
    def from_geometries(cls, geometries: ArrayLike) -> Self:
        """Use the median latitude, rounded to 0.5° to be stable as geometries are added."""
        lats = shapely.bounds(geometries).reshape(-1, 4)[:, 1::2].mean(axis=1)
        return cls(float(np.clip(round(2 * np.nanmedian(lats)) / 2, -85, 85)))

    @property
    def metres_per_degree(self) -> FloatArray:
        return np.array([METRES_PER_DEGREE * np.cos(np.radians(self.lat)), METRES_PER_DEGREE])

    def to_metres(self, geometries: Any) -> Any:
        return shapely.transform(geometries, lambda vertices: vertices * self.metres_per_degree)

    def to_degrees(self, geometries: Any) -> Any:
        return shapely.transform(geometries, lambda vertices: vertices / self.metres_per_degree)


def load_geometries(rows: pd.DataFrame | pa.Table) -> Geometries:
    """Parse the WKB column `geometry`."""
    return np.asarray(shapely.from_wkb(np.asarray(rows["geometry"], object)))


def compute_areas_m2(geometries: Geometries) -> FloatArray:
    """Return the area of each WGS84 geometry, by the scale at its own latitude."""
    lats = shapely.bounds(geometries)[:, 1::2].mean(axis=1)
    return np.asarray(shapely.area(geometries) * np.cos(np.radians(lats)) * METRES_PER_DEGREE**2)


def locate_in_smallest(polygons: Geometries, points: Geometries) -> NDArray[np.intp]:
    """Return the index of the smallest of `polygons` that covers each point, or -1."""
    order = np.argsort(-shapely.area(polygons), stable=True)
    ranks, point_indices = shapely.STRtree(points).query(polygons[order], "intersects")
    max_ranks = np.full(len(points), -1)
    np.maximum.at(max_ranks, point_indices, ranks)
    return np.asarray(np.append(order, -1)[max_ranks])


def locate_coordinates(polygons: Geometries, coordinates: FloatArray) -> NDArray[np.intp]:
    """Apply `locate_in_smallest` to (x, y) rows, in batches that limit the objects in memory."""
    indices = np.full(len(coordinates), -1)
    shapely.prepare(polygons)
    for start in range(0, len(coordinates) if len(polygons) else 0, BATCH_POINT_COUNT):
        batch = slice(start, start + BATCH_POINT_COUNT)
        indices[batch] = locate_in_smallest(polygons, shapely.points(coordinates[batch]))
    return indices


def list_segments(lines: Geometries) -> tuple[FloatArray, FloatArray, NDArray[np.intp]]:
    """Return the start, the end and the line index of each segment of the line strings."""
    vertices, line_indices = shapely.get_coordinates(lines, return_index=True)
    starts = np.flatnonzero(np.diff(line_indices) == 0)
    return vertices[starts], vertices[starts + 1], line_indices[starts]
