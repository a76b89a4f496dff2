"""The names of the street, neighbourhood and zone at a position."""

import json
import re

import numpy as np
import pandas as pd
import shapely
from numpy.typing import ArrayLike, NDArray
from scipy.spatial import KDTree

from urban_assets.geo.geocentric import to_geocentric
from urban_assets.geo.plane import METRES_PER_DEGREE, Plane
from urban_assets.translation import translate as _

MAX_STREET_DISTANCE_M = 250
MAX_TOWN_DISTANCE_M, MAX_NEIGHBOURHOOD_DISTANCE_M = 3000, 2000


def format_place(name: str) -> str:
    """Return a neighbourhood or a `zone_id` for use in a sentence. A code reads as `zone 12`."""
    return (
        _("zone {zone}", zone=name) if re.fullmatch(r"[\w.~-]*\d[\w.~-]*", name, re.ASCII) else name
    )


def find_street_names(streets: pd.DataFrame, lon: ArrayLike, lat: ArrayLike) -> NDArray[np.object_]:
    """Return the name of the nearest named line of `streets` to each position, or None."""
    points = shapely.points(np.asarray(lon, float), np.asarray(lat, float))
    names, named_streets = np.full(len(points), None), streets[streets["name"].notna()]
    if named_streets.empty or not len(points):
        return names
    lines, plane = shapely.from_wkb(named_streets["geometry"]), Plane.from_points(lon, lat)
    margin_degrees = MAX_STREET_DISTANCE_M / METRES_PER_DEGREE / np.cos(np.radians(plane.lat))
    nearby = np.unique(shapely.STRtree(lines).query(shapely.buffer(points, margin_degrees))[1])
    lines, points = (
        shapely.transform(shapes, plane.to_metres, interleaved=False)
        for shapes in (lines[nearby], points)
    )
    indices, nearest = shapely.STRtree(lines).query_nearest(
        points, MAX_STREET_DISTANCE_M, all_matches=False
    )
    names[indices] = named_streets["name"].to_numpy()[nearby[nearest]]
    return names


def find_neighbourhoods(
    place_names: pd.DataFrame, zones: pd.DataFrame, points: pd.DataFrame
) -> NDArray[np.object_]:
    """Return the most local name for each of `points`, which have `lon`, `lat` and `zone_id`.

    A name that comes from a column of `zones` is read from the point's own zone. Any other is
    that of the nearest district or neighbourhood in range, or else town, or else None.
    """
    names = np.full(len(points), None)
    positions = to_geocentric(points.lon, points.lat)
    for is_local, places in place_names.groupby(place_names["rank"] > 1):
        distances_m, nearest = KDTree(to_geocentric(places.lon, places.lat)).query(positions)
        is_near = distances_m <= (MAX_NEIGHBOURHOOD_DISTANCE_M if is_local else MAX_TOWN_DISTANCE_M)
        names[is_near] = places["name"].to_numpy()[nearest[is_near]]
    attributes = list(map(json.loads, zones.attributes.fillna("{}")))
    zone_places = place_names[place_names["source"] == "zones"]
    for column in zone_places.sort_values("rank", kind="stable")["kind"].unique():
        zone_names = dict(zip(zones.zone_id, (row.get(column) for row in attributes), strict=True))
        values = points.zone_id.map(zone_names).to_numpy(object)
        names[pd.notna(values)] = values[pd.notna(values)].astype(str)
    return names
