"""Polygons for the zones that are given as points, such as the centres of a population grid."""

import numpy as np
import shapely

from urban_assets.geo.local_scale import Geometries, LocalScale, locate_in_smallest
from urban_assets.geo.plane import FloatArray
from urban_resources.notes import add_note

SINGLE_POINT_RADIUS_M = 200
MIN_REGULAR_SHARE = 0.8
"""Points are a grid if this share of them have the median spacing, within 10%."""
GRID_RADIUS_RATIO = 0.75
"""Slightly over half the diagonal of a square, in units of the spacing."""
NEIGHBOUR_COUNT = 3


def expand_point_zones(geometries: Geometries) -> Geometries:
    """Replace each point with its Voronoi cell, within a radius and within any polygon it is in."""
    is_point = shapely.get_dimensions(geometries) == 0
    if not is_point.any():
        return geometries
    scale, polygons = LocalScale.from_geometries(geometries), geometries[~is_point]
    points = shapely.centroid(geometries[is_point])
    coordinates = _separate_duplicates(shapely.get_coordinates(points) * scale.metres_per_degree)
    cells = shapely.buffer(shapely.points(coordinates), _compute_radii(coordinates), quad_segs=4)
    if len(cells) > 1:
        extent = shapely.box(*shapely.total_bounds(cells))
        sites = shapely.multipoints(coordinates)
        diagram = shapely.voronoi_polygons(sites, extend_to=extent, ordered=True)
        cells = shapely.intersection(cells, shapely.make_valid(shapely.get_parts(diagram)))
    cells, parents = scale.to_degrees(cells), locate_in_smallest(polygons, points)
    has_parent = parents >= 0
    clipped = shapely.intersection(cells[has_parent], polygons[parents[has_parent]])
    cells[has_parent] = np.where(shapely.area(clipped) > 0, clipped, cells[has_parent])
    add_note(
        f"{len(cells):,} zones in zones/ are points. Each is given the land that is nearer to it "
        "than to any other."
    )
    geometries = geometries.copy()
    geometries[is_point] = shapely.buffer(cells, 0)  # It repairs, and drops lines from collections.
    return geometries


def _separate_duplicates(coordinates: FloatArray) -> FloatArray:
    """Move repeated points onto a spiral of a few metres, so that each has a cell."""
    _, first_indices = np.unique(coordinates.round(2), axis=0, return_index=True)
    repeats = np.delete(np.arange(len(coordinates)), first_indices)
    numbers = np.arange(1, len(repeats) + 1)
    offsets = np.exp(1j * numbers) * (1 + numbers / (len(repeats) + 1))
    coordinates[repeats] += np.column_stack([offsets.real, offsets.imag])
    return coordinates


def _compute_radii(coordinates: FloatArray) -> FloatArray | float:
    from scipy.spatial import KDTree  # slow to import

    if len(coordinates) == 1:
        return SINGLE_POINT_RADIUS_M
    neighbour_count = min(NEIGHBOUR_COUNT, len(coordinates) - 1)
    distances = KDTree(coordinates).query(coordinates, [2, neighbour_count + 1])[0]
    spacing = np.median(distances[:, 0])
    if np.mean(np.abs(distances[:, 0] - spacing) < spacing / 10) >= MIN_REGULAR_SHARE:
        return float(GRID_RADIUS_RATIO * spacing)
    return np.asarray(distances[:, 1])
