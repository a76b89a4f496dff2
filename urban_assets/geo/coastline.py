"""Sea polygons from OpenStreetMap's coastline, which has the land on its left."""

import numpy as np
import shapely

from urban_assets.geo.local_scale import Geometries, LocalScale, list_segments, locate_in_smallest
from urban_resources.notes import add_note

MARGIN_M = 10_000
"""How far the sea extends beyond the data."""
PROBE_OFFSET_M = 0.1
MAX_PROBE_COUNT = 20_000
MAX_FLOODED_SHARE = 0.1
"""A face that contains a larger share of the points on land is not sea."""


def build_sea(coastlines: Geometries, land_points: Geometries) -> Geometries:
    """Return the polygons to the right of `coastlines`.

    An extract cuts its coastline, so each loose end is continued outwards to a frame around the
    data. The lines then divide the frame into faces, each of which is either land or sea.

    Args:
        coastlines: Directed lines in WGS84.
        land_points: Points that are known to be on land, such as one on each street.
    """
    if not len(coastlines):
        return np.empty(0, object)
    scale = LocalScale.from_geometries(coastlines)
    network = shapely.multilinestrings(shapely.get_parts(scale.to_metres(coastlines)))
    lines = shapely.get_parts(shapely.line_merge(network, directed=True))
    land_points = scale.to_metres(land_points)
    hull = shapely.geometrycollections([network, *land_points]).convex_hull.buffer(1)
    frame = hull.buffer(MARGIN_M).envelope
    edges = shapely.union_all([*lines, *_extend_loose_ends(lines, hull, frame), frame.exterior])
    faces = shapely.get_parts(shapely.polygonize([edges]))

    starts, ends, _ = list_segments(lines)
    lengths = np.linalg.norm(ends - starts, axis=1)
    longest = np.argsort(-lengths, stable=True)[: min(MAX_PROBE_COUNT, np.count_nonzero(lengths))]
    starts, ends, lengths = starts[longest], ends[longest], lengths[longest]
    right_offsets = (ends - starts)[:, ::-1] * (1, -1) * PROBE_OFFSET_M / lengths[:, None]

    def sum_by_face(points: Geometries, weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(locate_in_smallest(faces, points) + 1, weights, len(faces) + 1)[1:]

    right_lengths, left_lengths = (
        sum_by_face(shapely.points((starts + ends) / 2 + offsets), lengths)
        for offsets in (right_offsets, -right_offsets)
    )
    is_sea = right_lengths > left_lengths
    is_inhabited = sum_by_face(land_points) > MAX_FLOODED_SHARE * len(land_points)
    if (is_sea & is_inhabited).any():
        add_note(
            "The coastline in osm/ is incomplete, so some sea is treated as land. Put the land's "
            "outline in boundary/, or use an extract with complete ways."
        )
    return np.asarray(shapely.make_valid(scale.to_degrees(faces[is_sea & ~is_inhabited])))


def _extend_loose_ends(
    lines: Geometries, hull: shapely.Polygon, frame: shapely.Polygon
) -> Geometries:
    """Return a ray from each end of an open line, through the nearest point of the hull's edge."""
    open_lines = lines[~shapely.is_closed(lines)]
    ends = shapely.get_point(open_lines[:, None], [0, -1]).ravel()
    connections = shapely.get_coordinates(shapely.shortest_line(ends, hull.exterior))
    origins, directions = connections[::2], connections[1::2] - connections[::2]
    targets = origins + directions * frame.length / np.linalg.norm(directions, axis=1)[:, None]
    return np.asarray(shapely.linestrings(np.stack([origins, targets], axis=1)))
