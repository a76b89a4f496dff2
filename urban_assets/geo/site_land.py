"""The land on which a site may lie."""

import numpy as np
import pandas as pd
import shapely
from numpy.typing import ArrayLike, NDArray

from urban_assets.geo.local_scale import Geometries

WORLD = shapely.box(-180, -90, 180, 90)


def subtract_areas(area: shapely.Geometry, removed_areas: Geometries) -> shapely.Geometry:
    """Return the part of `area` that is outside all of `removed_areas`."""
    overlapping = removed_areas[shapely.STRtree(removed_areas).query(area, "intersects")]
    return shapely.difference(area, shapely.union_all(overlapping))


def is_on_site_land(site_land: pd.DataFrame, lon: ArrayLike, lat: ArrayLike) -> NDArray[np.bool_]:
    """Return whether each point is on the `site_land` table. With no row, every point is."""
    land = shapely.from_wkb(site_land["geometry"].iloc[0]) if len(site_land) else WORLD
    return np.asarray(shapely.intersects_xy(land, np.asarray(lon, float), np.asarray(lat, float)))
