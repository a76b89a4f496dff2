"""Insertion of shared vertices where the lines of a street layer meet."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from urban_assets.geo.local_scale import Geometries, LocalScale, list_segments
from urban_assets.geo.plane import FloatArray

type Indices = NDArray[np.intp]

SNAP_DISTANCE_M = 1.0
MIN_JUNCTIONS_PER_CROSSING = 2
"""A layer with this many junctions at shared vertices for each other crossing is noded."""
BATCH_SEGMENT_COUNT = 100_000


class NodedLines(NamedTuple):
    lines: Geometries
    joined_count: int
    """The number of crossings and line ends that became junctions."""
    separated_count: int
    """The number of crossings that were left as bridges."""


class _Segments(NamedTuple):
    starts: FloatArray
    ends: FloatArray
    line_indices: Indices
    start_nodes: Indices
    end_nodes: Indices

    def interpolate(self, indices: Indices, fractions: FloatArray) -> FloatArray:
        return self.starts[indices] + fractions[:, None] * (self.ends - self.starts)[indices]


def node_lines(
    lines: Geometries, levels: FloatArray, is_elevated: NDArray[np.bool_], layers: Indices
) -> NodedLines:
    """Add vertices to WGS84 line strings, so that lines connect exactly where they share one.

    An end is joined to each line within `SNAP_DISTANCE_M`. A crossing is a junction unless the
    lines differ in level, either is elevated, or both are of one layer that is already noded.

    Args:
        lines: Line strings.
        levels: The vertical level of each line.
        is_elevated: Whether each line connects at its vertices and ends only, as a bridge does.
        layers: The number of the file that each line is from.
    """
    scale = LocalScale.from_geometries(lines).metres_per_degree
    starts, ends, line_indices = list_segments(lines)
    nodes, _ = pd.factorize(np.concatenate([starts, ends]).view(np.complex128).ravel())
    segments = _Segments(starts * scale, ends * scale, line_indices, *nodes.reshape(2, -1))
    tree = shapely.STRtree(shapely.linestrings(np.stack([segments.starts, segments.ends], axis=1)))
    degrees = np.bincount(nodes)

    pairs, fractions = _find_crossings(segments, tree)
    first, second = line_indices[pairs]
    junction_layers = np.empty(len(degrees), np.intp)
    junction_layers[nodes] = np.tile(layers[line_indices], 2)
    junction_counts, crossing_counts = (
        np.bincount(numbers, minlength=layers.max() + 1)
        for numbers in (junction_layers[degrees > 2], layers[first])
    )
    is_noded = junction_counts > MIN_JUNCTIONS_PER_CROSSING * crossing_counts

    def is_at_grade(first: Indices, second: Indices) -> NDArray[np.bool_]:
        is_separated = is_noded[layers[first]] & (layers[first] == layers[second])
        is_separated |= is_elevated[first] | is_elevated[second] | (levels[first] != levels[second])
        return np.asarray(~is_separated)

    is_junction = is_at_grade(first, second)
    pairs, fractions = pairs[:, is_junction], fractions[:, is_junction]
    crossing_points = segments.interpolate(pairs[0], fractions[0]) / scale

    terminals = _list_terminals(line_indices)
    terminal_points = np.concatenate([starts, ends])[terminals]
    terminal_lines = np.tile(line_indices, 2)[terminals]
    sources, targets, positions = _find_snaps(
        segments, tree, terminal_points * scale, terminal_lines, nodes[terminals]
    )
    target_lines = line_indices[targets]
    # An end that already continues may pass over the other line, and a dead end under a bridge.
    is_dead_end = degrees[nodes[terminals[sources]]] == 1
    is_target_end = _is_near_end(lines[target_lines], terminal_points[sources], scale)
    is_snapped = is_at_grade(terminal_lines[sources], target_lines) | (
        is_dead_end & (is_target_end | ~is_elevated[target_lines] & (levels[target_lines] == 0))
    )

    last_segments = np.flatnonzero(np.diff(line_indices, append=-1))
    vertex_groups = [
        (np.arange(len(starts)), np.full(len(starts), -1.0), starts),
        (last_segments, np.full(len(last_segments), 2.0), ends[last_segments]),
        (pairs[0], fractions[0], crossing_points),
        (pairs[1], fractions[1], crossing_points),
        (targets[is_snapped], positions[is_snapped], terminal_points[sources[is_snapped]]),
    ]
    indices, offsets, vertices = map(np.concatenate, zip(*vertex_groups, strict=True))
    order = np.lexsort((offsets, indices))
    noded_lines = shapely.linestrings(vertices[order], indices=line_indices[indices[order]])
    joined_count = len(crossing_points) + len(np.unique(sources[is_snapped]))
    return NodedLines(
        shapely.remove_repeated_points(noded_lines), joined_count, int((~is_junction).sum())
    )


def _list_terminals(line_indices: Indices) -> Indices:
    """Return the index of each line's first and last vertex, among all starts and then all ends."""
    is_first, is_last = np.diff(line_indices, prepend=-1), np.diff(line_indices, append=-1)
    return np.flatnonzero(np.concatenate([is_first, is_last]))


def _find_crossings(segments: _Segments, tree: shapely.STRtree) -> tuple[Indices, FloatArray]:
    """Return the pairs of segments that cross with no shared vertex, and the fraction along each.

    Both have the shape (2, crossing count).
    """
    directions, results = segments.ends - segments.starts, []
    nodes = np.stack([segments.start_nodes, segments.end_nodes])

    def cross_multiply(first: FloatArray, second: FloatArray) -> FloatArray:
        return np.asarray(first[:, 0] * second[:, 1] - first[:, 1] * second[:, 0])

    for start in range(0, len(directions), BATCH_SEGMENT_COUNT):
        pairs = tree.query(tree.geometries[start : start + BATCH_SEGMENT_COUNT])
        pairs[0] += start
        first, second = pairs = pairs[:, pairs[0] < pairs[1]]
        is_adjacent = (nodes[:, None, first] == nodes[:, second]).any(axis=(0, 1))
        first, second = pairs = pairs[:, ~is_adjacent]
        offsets = segments.starts[second] - segments.starts[first]
        with np.errstate(divide="ignore", invalid="ignore"):  # parallel segments
            fractions = np.stack(
                [cross_multiply(offsets, directions[indices]) for indices in (second, first)]
            ) / cross_multiply(directions[first], directions[second])
        is_crossing = (np.abs(fractions - 0.5) <= 0.5 + 1e-9).all(axis=0)
        results.append((pairs[:, is_crossing], fractions[:, is_crossing]))
    pairs, fractions = (np.concatenate(arrays, axis=1) for arrays in zip(*results, strict=True))
    return pairs, fractions


def _find_snaps(
    segments: _Segments,
    tree: shapely.STRtree,
    points: FloatArray,
    point_lines: Indices,
    point_nodes: Indices,
) -> tuple[Indices, Indices, FloatArray]:
    """Return a point index, a segment index and a fraction for each other line near a point."""
    node_indices, first_points = np.unique(point_nodes, return_index=True)
    corners = (points[first_points] + sign * SNAP_DISTANCE_M for sign in (-1, 1))
    sources, targets = tree.query(shapely.linestrings(np.stack(list(corners), axis=1)))
    line_count = point_lines.max() + 1
    keys = sources * line_count + segments.line_indices[targets]
    is_shared = (segments.start_nodes[targets] == node_indices[sources]) | (
        segments.end_nodes[targets] == node_indices[sources]
    )
    is_unconnected = ~np.isin(keys, keys[is_shared])
    sources, targets = first_points[sources[is_unconnected]], targets[is_unconnected]
    directions = segments.ends[targets] - segments.starts[targets]
    projections = np.vecdot(points[sources] - segments.starts[targets], directions)
    fractions = np.clip(projections / np.maximum(np.vecdot(directions, directions), 1e-12), 0, 1)
    distances = np.linalg.norm(segments.interpolate(targets, fractions) - points[sources], axis=1)
    order = np.argsort(distances, stable=True)[: np.count_nonzero(distances <= SNAP_DISTANCE_M)]
    nearest = order[np.unique(keys[is_unconnected][order], return_index=True)[1]]
    return sources[nearest], targets[nearest], fractions[nearest]


def _is_near_end(lines: Geometries, points: FloatArray, scale: FloatArray) -> NDArray[np.bool_]:
    ends = shapely.get_coordinates(shapely.get_point(lines[:, None], [0, -1])).reshape(-1, 2, 2)
    distances = np.linalg.norm((ends - points[:, None]) * scale, axis=2)
    return np.asarray((distances <= SNAP_DISTANCE_M).any(axis=1))
