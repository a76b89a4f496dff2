"""Street layers and polygons, positioned in metres."""

import geopandas as gpd
import numpy as np
import shapely

from tests.culture.factories import PLANE

STREET_DEFAULTS = {
    "name": None,
    "street_class": "local",
    "is_walkable": True,
    "is_cyclable": True,
    "is_drivable": True,
    "is_one_way": False,
    "is_one_way_for_bikes": False,
    "speed_kmh": 30.0,
    "is_grade_separated": False,
}


def make_layer(shapes, **columns):
    shapes = shapely.transform(np.array(shapes, object), PLANE.to_degrees, interleaved=False)
    return gpd.GeoDataFrame(columns, index=range(len(shapes)), geometry=list(shapes), crs=4326)


def make_streets(*lines, **columns):
    """Return a row of `streets` for each list of vertices."""
    return make_layer(list(map(shapely.LineString, lines)), **STREET_DEFAULTS | columns)


def make_river_city():
    """Return the streets and water of two banks 200 m apart, whose one bridge is 3 km north."""
    streets = make_streets(
        [(-150, -1000), (-150, 3000)],
        [(400, -1000), (400, 3000)],
        [(-150, 3000), (400, 3000)],
        name=["West Quay", "East Road", "North Bridge"],
        is_grade_separated=[False, False, True],
    )
    return streets, make_layer([shapely.box(-100, -5000, 100, 5000)])
