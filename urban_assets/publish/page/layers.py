"""Map layers as flat arrays, which `scripts/data.js` turns into GeoJSON."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
import shapely
from numpy.typing import ArrayLike, NDArray

from urban_assets.geo.plane import METRES_PER_DEGREE, FloatArray, Plane
from urban_assets.publish.page.palette import ColourClasses

Json = dict[str, Any]
Shapes = NDArray[np.object_]

COORDINATE_SCALE = 100_000  # Coordinates are stored to about 1 m.
TOLERANCES_DEGREES = 2e-5 * 2.0 ** np.arange(7)  # From 2 m to 140 m.


class Bounds(NamedTuple):
    """An extent in degrees. Across the antimeridian, a longitude is outside -180 to 180."""

    west: float
    south: float
    east: float
    north: float

    @classmethod
    def from_points(
        cls,
        lon: ArrayLike,
        lat: ArrayLike,
        weights: ArrayLike | None = None,
        tail_share: float = 0,
        min_span_m: float = 0,
    ) -> Self:
        """Fit the points, except for `tail_share` of their `weights` beyond each side."""
        centre = Plane.from_points(lon, lat)
        masses = None if weights is None else np.asarray(weights, float)
        (west, east), (south, north) = (
            np.quantile(values, [tail_share, 1 - tail_share], weights=masses, method="inverted_cdf")
            for values in (unwrap_longitudes(lon, centre.lon), np.asarray(lat, float))
        )
        min_height = min_span_m / METRES_PER_DEGREE
        margin_lon = max(min_height / np.cos(np.radians(centre.lat)) - (east - west), 0) / 2
        margin_lat = max(min_height - (north - south), 0) / 2
        sides = west - margin_lon, south - margin_lat, east + margin_lon, north + margin_lat
        return cls(*np.round(sides, 5).tolist())

    def expand(self, margin_m: float) -> Self:
        margin_lat = margin_m / METRES_PER_DEGREE
        margin_lon = margin_lat / np.cos(np.radians(self.south))
        sides = np.add(self, [-margin_lon, -margin_lat, margin_lon, margin_lat])
        return type(self)(*sides.round(5).tolist())


@dataclass(frozen=True, eq=False)
class Geometry:
    """The geometries of a layer's features."""

    type: str
    """`Point`, `MultiLineString` or `MultiPolygon`."""
    coordinates: FloatArray
    lengths: tuple[NDArray[np.integer], ...] = ()
    """For each level of nesting from the innermost, the number of items in each list."""

    @classmethod
    def from_points(cls, lon: ArrayLike, lat: ArrayLike) -> Self:
        return cls("Point", np.column_stack([np.asarray(lon, float), np.asarray(lat, float)]))

    @classmethod
    def from_lines(cls, shapes: ArrayLike) -> Self:
        lines, line_counts = _extract_parts(shapes, 1)
        lengths = shapely.get_num_coordinates(lines), line_counts
        return cls("MultiLineString", shapely.get_coordinates(lines), lengths)

    @classmethod
    def from_polygons(cls, shapes: ArrayLike) -> Self:
        polygons, polygon_counts = _extract_parts(shapes, 2)
        rings = shapely.get_rings(shapely.orient_polygons(polygons))
        ring_counts = shapely.get_num_interior_rings(polygons) + 1
        lengths = shapely.get_num_coordinates(rings), ring_counts, polygon_counts
        return cls("MultiPolygon", shapely.get_coordinates(rings), lengths)

    def serialise(self) -> Json:
        """Return the coordinates as differences of integers, which compress well."""
        integers = np.round(self.coordinates * COORDINATE_SCALE).astype(np.int64)
        deltas = np.diff(integers, axis=0, prepend=0).ravel()
        return {"type": self.type, "deltas": deltas, "lengths": self.lengths}


@dataclass(frozen=True, eq=False)
class Layer:
    kind: str
    """The key of the layer's rules in `scripts/map_style.js`."""
    geometry: Geometry
    properties: Json = field(default_factory=dict)
    """By name, a value for all features or an array with one for each."""
    title: str = ""
    """What the features are, or the unit of their `value`."""
    classes: ColourClasses | None = None
    """The colours of the property `value`, unless there is a property `colour`."""


def unwrap_longitudes(lon: ArrayLike, centre_lon: float) -> FloatArray:
    """Shift `lon` by multiples of 360 to within 180 of `centre_lon`."""
    return np.asarray(centre_lon + (np.asarray(lon, float) - centre_lon + 180) % 360 - 180)


def simplify_shapes(shapes: ArrayLike, max_vertices: int) -> Shapes:
    """Simplify by the first of `TOLERANCES_DEGREES` that meets `max_vertices`, or by the last."""
    simplified = np.asarray(shapes, object)
    for tolerance in TOLERANCES_DEGREES:
        result = shapely.simplify(simplified, tolerance, preserve_topology=False)
        simplified = np.where(shapely.is_empty(result), simplified, result)
        if shapely.get_num_coordinates(simplified).sum() <= max_vertices:
            break
    return simplified


def _extract_parts(shapes: ArrayLike, dimension: int) -> tuple[Shapes, NDArray[np.intp]]:
    """Return the single parts of `shapes` that have `dimension`, and their count in each shape."""
    members, shape_indices = shapely.get_parts(np.array(shapes, object), return_index=True)
    parts, member_indices = shapely.get_parts(members, return_index=True)
    is_included = (shapely.get_dimensions(parts) == dimension) & ~shapely.is_empty(parts)
    counts = np.bincount(shape_indices[member_indices[is_included]], minlength=np.size(shapes))
    return parts[is_included], counts
