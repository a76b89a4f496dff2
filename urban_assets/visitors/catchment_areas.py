"""The area within which a stay counts as a visit to a place."""

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray
from scipy.spatial import KDTree

from urban_assets.errors import UserError
from urban_assets.geo.plane import FloatArray, Plane

TOWER_COUNT = 3
TOWER_RADIUS_FACTOR = 1.1
MAX_TOWER_DISTANCE_M = 20_000


def build_catchment_areas(
    shapes: pd.Series, towers: pd.DataFrame, radius_m: float | None = None
) -> NDArray[np.object_]:
    """Widen each shape until it is about as large as a circle of `radius_m`.

    Args:
        shapes: Points, lines or polygons in WGS84, indexed by name.
        towers: The `towers` table.
        radius_m: By default, the error of a stay's position there, from the nearest towers.

    Raises:
        UserError: Every shape is far from every tower.
    """
    plane = Plane.from_points(towers["lon"], towers["lat"])

    def project(degrees: FloatArray) -> FloatArray:
        return np.column_stack(plane.to_metres(*degrees.T))

    def unproject(metres: FloatArray) -> FloatArray:
        return np.column_stack(plane.to_degrees(*metres.T))

    projected = shapely.transform(shapes.to_numpy(), project)
    sites = project(towers[["lon", "lat"]].to_numpy())
    if not shapely.dwithin(projected, shapely.multipoints(sites), MAX_TOWER_DISTANCE_M).any():
        raise UserError(
            f"The place {shapes.index[0]} is over {MAX_TOWER_DISTANCE_M // 1000} km "
            "from every tower of the city. Check its coordinates, and the order of lon and lat."
        )
    centres = shapely.get_coordinates(shapely.centroid(projected))
    _, nearest = KDTree(sites).query(centres, range(1, min(TOWER_COUNT, len(sites)) + 1))
    tower_radii_m = np.median(towers["radius_m"].to_numpy()[nearest], axis=1)
    radii_m = TOWER_RADIUS_FACTOR * tower_radii_m if radius_m is None else radius_m
    margins_m = np.maximum(radii_m - np.sqrt(shapely.area(projected) / np.pi), 0)
    widened = shapely.transform(shapely.buffer(projected, margins_m), unproject)
    return np.asarray(np.where(margins_m > 0, widened, shapes.to_numpy()))
