"""Travel models: the street network of one mode, or straight lines where a city has no streets."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from urban_assets.access.routing import (
    DETOUR_FACTOR,
    Edges,
    IndexArray,
    NetworkRouter,
    Router,
    StraightLineRouter,
)
from urban_assets.geo.plane import FloatArray, Plane
from urban_assets.settings.access import TravelMode

SPEEDS_KMH = {"walk": 4.8, "bike": 15.0, "drive": 30.0}
"""On streets, cars use the speed limit instead."""
WALK_MINUTES_PER_METRE = 1 / 80
MAX_SNAP_M = 2000
"""A point that is farther from any street has no route."""
SAMPLE_SPACING_M = 50
SNAP_TOLERANCE_M = 0.01
NEIGHBOUR_COUNTS = 6, 48, 384, 3072, 24_576
"""The successive numbers of samples along edges that are examined for a point's nearest edge."""
MAX_BATCH_PAIRS = 500_000
VERTEX_TOLERANCE_M = 1
"""A point this close to a junction is at it, and not already inside a one-way street."""
MIN_COMPONENT_M = 20_000
MIN_COMPONENT_SHARE = 0.2
"""A component is a fragment if it is under both `MIN_COMPONENT_M` and this share of the largest."""
ISLAND_M = 500
"""A fragment this long serves the points that are this far from the main network."""
NON_FRONTAGE_CLASSES = "motorway", "service", "path"


class _Samples(NamedTuple):
    """Points at most `SAMPLE_SPACING_M` apart along edges, and the edge of each."""

    edges: IndexArray
    tree: KDTree


class StraightLines:
    """Travel along `DETOUR_FACTOR` times the straight line."""

    name = "straight_line"

    def __init__(self, plane: Plane, speed_kmh: float) -> None:
        self.plane = plane
        self.minutes_per_metre = DETOUR_FACTOR * 0.06 / speed_kmh

    def locate_points(self, points: pd.DataFrame) -> pd.DataFrame:
        """Return `points`, which have `lon` and `lat`, with the columns that a router reads."""
        x, y = self.plane.to_metres(points.lon, points.lat)
        return points.assign(x=x, y=y).reset_index(drop=True)

    def build_router(self, origins: pd.DataFrame) -> Router:
        return StraightLineRouter(origins[["x", "y"]].to_numpy(), self.minutes_per_metre)


class StreetNetwork(StraightLines):
    """The segments of `streets`, whose `shape` is a line. Lines connect at shared vertices."""

    name = "streets"

    def __init__(
        self,
        plane: Plane,
        streets: pd.DataFrame,
        water: pd.DataFrame,
        mode: TravelMode,
        speed_kmh: float | None,
    ) -> None:
        super().__init__(plane, speed_kmh or SPEEDS_KMH[mode])
        degrees, lines = shapely.get_coordinates(streets["shape"], return_index=True)
        nodes, node_degrees = pd.factorize(degrees.view(np.complex128).ravel())
        self._node_xy = np.column_stack(plane.to_metres(node_degrees.real, node_degrees.imag))
        is_segment = (lines[:-1] == lines[1:]) & (nodes[:-1] != nodes[1:])
        first_nodes, last_nodes, lines = (
            values[is_segment] for values in (nodes[:-1], nodes[1:], lines[1:])
        )
        self._lengths_m = np.hypot(*(self._node_xy[last_nodes] - self._node_xy[first_nodes]).T)
        speeds_kmh, is_one_way = _get_line_rules(streets, mode, speed_kmh)
        minutes = self._lengths_m * 0.06 / speeds_kmh[lines]
        backward_minutes = np.where(is_one_way[lines], np.inf, minutes)
        self.edges = Edges(len(node_degrees), first_nodes, last_nodes, minutes, backward_minutes)

        is_enterable = ~streets.is_grade_separated & (streets.street_class != "motorway")
        self._is_enterable = _mask_or_all(is_enterable.to_numpy(bool)[lines])
        self._is_frontage = ~streets.street_class.isin(NON_FRONTAGE_CLASSES).to_numpy()[lines]
        self._component_m = _measure_components(self.edges, self._lengths_m)
        largest_m = self._component_m.max(initial=0)
        self._is_fragment = self._component_m < min(
            MIN_COMPONENT_M, MIN_COMPONENT_SHARE * largest_m
        )
        water_shapes = shapely.from_wkb(water["geometry"])
        water_shapes = shapely.transform(water_shapes, plane.to_metres, interleaved=False)
        self._water = shapely.union_all(shapely.make_valid(water_shapes))
        shapely.prepare(self._water)

    def locate_points(self, points: pd.DataFrame) -> pd.DataFrame:
        """Snap each point to the nearest edge that it can walk to without crossing water.

        Bridges, tunnels and motorways are not entered midway. A fragment of the network is used
        only far from the rest, as on a small island.
        """
        points = super().locate_points(points)
        xy = points[["x", "y"]].to_numpy()
        edges = self._snap_points(xy, self._main_samples)
        remote = np.flatnonzero((distances_m := self._measure_distances(xy, edges)) > ISLAND_M)
        if len(remote):
            fragments = self._snap_points(xy[remote], self._fragment_samples)
            is_better = self._measure_distances(xy[remote], fragments) < distances_m[remote]
            is_better &= (self._component_m[fragments] >= ISLAND_M) | (edges[remote] < 0)
            edges[remote[is_better]] = fragments[is_better]
        offset_minutes = self._measure_distances(xy, edges) * WALK_MINUTES_PER_METRE
        fractions = self._project_onto_edges(xy, edges)[0]
        vertex_distances_m = np.minimum(fractions, 1 - fractions) * self._lengths_m[edges]
        fractions = np.where(vertex_distances_m < VERTEX_TOLERANCE_M, fractions.round(), fractions)
        return points.assign(edge=edges, fraction=fractions, offset_minutes=offset_minutes)

    def build_router(self, origins: pd.DataFrame) -> Router:
        return NetworkRouter(self.edges, origins)

    def sample_frontage(self) -> FloatArray:
        """Return points along the streets that a building could face."""
        edges, tree = self._main_samples
        return np.asarray(tree.data[_mask_or_all(self._is_frontage[edges])])

    @cached_property
    def _main_samples(self) -> _Samples:
        return self._sample_edges(np.flatnonzero(self._is_enterable & ~self._is_fragment))

    @cached_property
    def _fragment_samples(self) -> _Samples:
        return self._sample_edges(np.flatnonzero(self._is_enterable & self._is_fragment))

    def _sample_edges(self, edges: IndexArray) -> _Samples:
        counts = np.ceil(self._lengths_m[edges] / SAMPLE_SPACING_M).astype(int)
        steps = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
        fractions, edges = (steps + 0.5) / np.repeat(counts, counts), np.repeat(edges, counts)
        start_xy, end_xy = self._get_end_points(edges)
        xy = start_xy + fractions[:, None] * (end_xy - start_xy)
        return _Samples(edges, KDTree(xy, balanced_tree=False))

    def _snap_points(self, xy: FloatArray, samples: _Samples) -> IndexArray:
        """Return each point's nearest edge on its own side of the water, or -1."""
        edges = self._find_nearest_edges(xy, samples, self._measure_distances)
        if not self._water.is_empty:
            # A point in the water, such as on a pier, keeps its nearest edge.
            blocked = np.flatnonzero((edges >= 0) & ~shapely.intersects_xy(self._water, *xy.T))
            blocked = blocked[np.isinf(self._measure_dry_distances(xy[blocked], edges[blocked]))]
            edges[blocked] = self._find_nearest_edges(
                xy[blocked], samples, self._measure_dry_distances
            )
        return edges

    def _find_nearest_edges(
        self,
        xy: FloatArray,
        samples: _Samples,
        measure: Callable[[FloatArray, IndexArray], FloatArray],
    ) -> IndexArray:
        """Examine ever more of the nearest samples, until no other edge can be nearer."""
        result, is_pending = np.full(len(xy), -1), np.isfinite(xy).all(axis=1)
        sample_edges, margin_m = np.append(samples.edges, -1), SAMPLE_SPACING_M / 2
        for count in NEIGHBOUR_COUNTS:
            pending = np.flatnonzero(is_pending)
            for batch in np.array_split(pending, len(pending) * count // MAX_BATCH_PAIRS + 1):
                sample_m, nearest = samples.tree.query(
                    xy[batch], count, distance_upper_bound=MAX_SNAP_M + margin_m
                )
                edges, distances_m = sample_edges[nearest], np.full(nearest.shape, np.inf)
                distances_m[edges >= 0] = measure(
                    xy[batch[(edges >= 0).nonzero()[0]]], edges[edges >= 0]
                )
                best = np.arange(len(batch)), distances_m.argmin(axis=1)
                result[batch] = np.where(distances_m[best] <= MAX_SNAP_M, edges[best], -1)
                unexamined_m = np.maximum(sample_m[:, -1] - margin_m, SNAP_TOLERANCE_M)
                is_pending[batch] = distances_m[best] > unexamined_m
        return result

    def _measure_distances(self, xy: FloatArray, edges: IndexArray) -> FloatArray:
        """Return the distance from each point to its edge, or infinity for the edge -1."""
        offsets = xy - self._project_onto_edges(xy, edges)[1]
        return np.where(edges < 0, np.inf, np.hypot(*offsets.T))

    def _measure_dry_distances(self, xy: FloatArray, edges: IndexArray) -> FloatArray:
        """Return the distance from each point to its edge, or infinity if water lies between."""
        street_xy = self._project_onto_edges(xy, edges)[1]
        connectors = shapely.linestrings(np.stack([xy, street_xy], axis=1))
        is_blocked = shapely.intersects(self._water, connectors)
        return np.where(is_blocked, np.inf, shapely.length(connectors))

    def _project_onto_edges(
        self, xy: FloatArray, edges: IndexArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the fraction along its edge, and the position, of each point's closest point."""
        start_xy, end_xy = self._get_end_points(edges)
        dot_products = ((xy - start_xy) * (end_xy - start_xy)).sum(axis=1)
        fractions = np.clip(dot_products / self._lengths_m[edges] ** 2, 0, 1)
        return fractions, start_xy + fractions[:, None] * (end_xy - start_xy)

    def _get_end_points(self, edges: IndexArray) -> tuple[FloatArray, FloatArray]:
        first_nodes, last_nodes = self.edges.first_nodes[edges], self.edges.last_nodes[edges]
        return self._node_xy[first_nodes], self._node_xy[last_nodes]


def build_travel_model(
    plane: Plane,
    streets: pd.DataFrame,
    water: pd.DataFrame,
    mode: TravelMode,
    speed_kmh: float | None = None,
) -> StraightLines:
    """Return a `StreetNetwork`, or `StraightLines` if `mode` may use none of `streets`."""
    columns = {"walk": ["walkable"], "bike": ["cyclable", "walkable"], "drive": ["drivable"]}[mode]
    usable_streets = streets[streets[[f"is_{column}" for column in columns]].any(axis=1)]
    usable_streets = usable_streets.assign(shape=shapely.from_wkb(usable_streets["geometry"]))
    if not shapely.length(usable_streets["shape"].to_numpy(object)).any():
        return StraightLines(plane, speed_kmh or SPEEDS_KMH[mode])
    return StreetNetwork(plane, usable_streets, water, mode, speed_kmh)


def _get_line_rules(
    streets: pd.DataFrame, mode: TravelMode, speed_kmh: float | None
) -> tuple[FloatArray, NDArray[np.bool_]]:
    """Return each line's speed in km/h, and whether it is one-way."""
    if mode == "drive":
        speeds_kmh = np.minimum(streets.speed_kmh.to_numpy(float), speed_kmh or np.inf)
        return speeds_kmh, streets.is_one_way.to_numpy(bool)
    speeds_kmh = np.full(len(streets), speed_kmh or SPEEDS_KMH[mode])
    if mode == "walk":
        return speeds_kmh, np.zeros(len(streets), bool)
    # Where cycling is not allowed, the bicycle is pushed.
    is_cyclable = streets.is_cyclable.to_numpy(bool)
    speeds_kmh = np.where(is_cyclable, speeds_kmh, np.minimum(speeds_kmh, SPEEDS_KMH["walk"]))
    return speeds_kmh, is_cyclable & streets.is_one_way_for_bikes.to_numpy(bool)


def _measure_components(edges: Edges, lengths_m: FloatArray) -> FloatArray:
    """Return the length of each edge's strongly connected component, or 0 if it joins two."""
    is_two_way = np.isfinite(edges.backward_minutes)
    tails = np.r_[edges.first_nodes, edges.last_nodes[is_two_way]]
    heads = np.r_[edges.last_nodes, edges.first_nodes[is_two_way]]
    graph = coo_array((np.ones(len(tails)), (tails, heads)), (edges.node_count,) * 2)
    labels = connected_components(graph, connection="strong")[1]
    components = labels[edges.first_nodes]
    is_internal = components == labels[edges.last_nodes]
    component_m = np.bincount(components, lengths_m * is_internal)
    return np.asarray(component_m[components] * is_internal)


def _mask_or_all(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return mask if mask.any() else ~mask
