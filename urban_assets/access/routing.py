"""Travel times from a fixed set of origins, along a directed graph or along straight lines."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import coo_array, csr_array
from scipy.spatial import KDTree

from urban_assets.geo.plane import FloatArray
from urban_assets.jit import compile_kernel

type IndexArray = NDArray[np.intp]

DETOUR_FACTOR = 1.3
"""The assumed ratio of a route's length to the straight line, in a city with no streets."""
ORIGIN_BATCH_SIZE = 512
ROUNDING_TOLERANCE_MINUTES = 1e-9


class TravelMatrix(NamedTuple):
    minutes: csr_array
    """A row per destination and a column per origin. A stored zero is a time of zero."""
    visited_node_count: int = 0


class Router(Protocol):
    """Destinations are frames from the `locate_points` of the model that built the router."""

    def find_nearest(self, destinations: pd.DataFrame) -> tuple[FloatArray, IndexArray]:
        """Return each origin's minutes to its nearest destination and its index, or inf and -1."""

    def compute_matrix(self, destinations: pd.DataFrame, limits: FloatArray) -> TravelMatrix:
        """Return the times up to each origin's limit, inclusive. A negative limit omits it."""


@dataclass(frozen=True, eq=False)
class StraightLineRouter:
    origin_xy: FloatArray
    minutes_per_metre: float

    def find_nearest(self, destinations: pd.DataFrame) -> tuple[FloatArray, IndexArray]:
        distances_m, indices = KDTree(destinations[["x", "y"]].to_numpy()).query(self.origin_xy)
        return distances_m * self.minutes_per_metre, np.where(np.isinf(distances_m), -1, indices)

    def compute_matrix(self, destinations: pd.DataFrame, limits: FloatArray) -> TravelMatrix:
        tree = KDTree(destinations[["x", "y"]].to_numpy())
        # A batch is searched to its largest limit, so origins with similar limits are batched.
        origins = np.argsort(limits, stable=True)[np.count_nonzero(limits < 0) :].astype(np.int32)
        entries = []
        for batch in np.array_split(origins, len(origins) // ORIGIN_BATCH_SIZE + 1):
            limit = limits[batch].max(initial=0) + ROUNDING_TOLERANCE_MINUTES
            pairs = tree.sparse_distance_matrix(
                KDTree(self.origin_xy[batch]), limit / self.minutes_per_metre, output_type="ndarray"
            )
            minutes, columns = pairs["v"] * self.minutes_per_metre, batch[pairs["j"]]
            mask = minutes <= limits[columns]
            entries.append((minutes[mask], pairs["i"][mask].astype(np.int32), columns[mask]))
        minutes, rows, columns = map(np.concatenate, zip(*entries, strict=True))
        del entries
        shape = len(destinations), len(limits)
        return TravelMatrix(coo_array((minutes, (rows, columns)), shape).tocsr())


class Arcs(NamedTuple):
    """Directed arcs, sorted by tail. Unlike a sparse matrix, it keeps parallel arcs apart."""

    starts: IndexArray
    heads: NDArray[np.int32]
    minutes: FloatArray

    @classmethod
    def from_lists(cls, tail_count: int, *lists: tuple[IndexArray, IndexArray, FloatArray]) -> Self:
        """Each list holds tails, heads and minutes. Arcs of infinite minutes are dropped."""
        tails, heads, minutes = map(np.concatenate, zip(*lists, strict=True))
        usable = np.flatnonzero(np.isfinite(minutes))
        order = usable[np.argsort(tails[usable], stable=True)]
        starts = np.searchsorted(tails[order], np.arange(tail_count + 1))
        return cls(starts, heads[order].astype(np.int32), minutes[order])

    def list_tails(self) -> IndexArray:
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))


@dataclass(frozen=True, eq=False)
class Edges:
    """Street segments. A direction that is not allowed takes infinite minutes."""

    node_count: int
    first_nodes: IndexArray
    last_nodes: IndexArray
    forward_minutes: FloatArray
    backward_minutes: FloatArray

    def compute_minutes(self, edges: IndexArray, displacements: FloatArray) -> FloatArray:
        """Return the time to move along `edges` by a signed fraction of their length."""
        minutes = np.where(
            displacements > 0, self.forward_minutes[edges], self.backward_minutes[edges]
        )
        return np.where(displacements == 0, 0, minutes) * np.abs(displacements)


class NetworkRouter:
    """Dijkstra's algorithm from each destination, on the reversed graph with origins as leaves.

    A located point has `edge` (-1 if none), `fraction` along it, and `offset_minutes` to reach it.
    """

    def __init__(self, edges: Edges, origins: pd.DataFrame) -> None:
        self._edges = edges
        self._node_count = edges.node_count + len(origins)
        self._origins = _select_snapped(origins, first_index=edges.node_count)
        self._reverse_arcs = Arcs.from_lists(
            self._node_count,
            (edges.last_nodes, edges.first_nodes, edges.forward_minutes),
            (edges.first_nodes, edges.last_nodes, edges.backward_minutes),
            *(
                (nodes, self._origins.point.to_numpy(), minutes)
                for nodes, minutes in self._iter_edge_ends(self._origins, is_departure=True)
            ),
        )

    def find_nearest(self, destinations: pd.DataFrame) -> tuple[FloatArray, IndexArray]:
        seeds = self._build_seeds(destinations)
        state = self._allocate_state(len(seeds.heads))
        limits = np.full(self._node_count, np.inf)
        state.search(self._reverse_arcs, seeds.heads, seeds.minutes, limits)
        origins = slice(self._edges.node_count, None)
        return state.minutes[origins], np.append(seeds.list_tails(), -1)[state.seeds[origins]]

    def compute_matrix(self, destinations: pd.DataFrame, limits: FloatArray) -> TravelMatrix:
        seeds = self._build_seeds(destinations)
        state = self._allocate_state(len(seeds.heads))
        node_limits, first_origin = self._propagate_limits(limits), self._edges.node_count
        columns, minutes, visited_count = [np.empty(0, np.int32)], [np.empty(0)], 0
        for row in map(slice, seeds.starts[:-1], seeds.starts[1:], strict=True):
            count = state.search(
                self._reverse_arcs, seeds.heads[row], seeds.minutes[row], node_limits
            )
            nodes = state.visited[:count]
            origin_nodes = nodes[nodes >= first_origin]
            columns.append(origin_nodes - first_origin)
            minutes.append(state.minutes[origin_nodes])
            state.minutes[nodes] = np.inf
            visited_count += count
        row_starts = np.cumsum(list(map(len, columns)), dtype=np.int32)
        entries = np.concatenate(minutes), np.concatenate(columns), row_starts
        return TravelMatrix(csr_array(entries, (len(destinations), len(limits))), visited_count)

    def _allocate_state(self, seed_count: int) -> _SearchState:
        heap_size, indices = (
            len(self._reverse_arcs.heads) + seed_count,
            np.full(self._node_count, -1, np.int32),
        )
        heap = np.empty(heap_size), np.empty(heap_size, np.int32)
        return _SearchState(np.full(self._node_count, np.inf), indices, indices.copy(), *heap)

    def _propagate_limits(self, limits: FloatArray) -> FloatArray:
        """Return the most minutes that any origin has left on reaching each node.

        A search that exceeds this at a node reaches no origin within its limit from there.
        """
        if limits.min() == limits.max():
            return np.full(self._node_count, limits[0])
        state, first_origin = self._allocate_state(len(limits)), self._edges.node_count
        origin_nodes = np.arange(first_origin, self._node_count, dtype=np.int32)
        upper_limits = np.full(self._node_count, ROUNDING_TOLERANCE_MINUTES)
        state.search(self._forward_arcs, origin_nodes, -limits, upper_limits)
        return np.concatenate([ROUNDING_TOLERANCE_MINUTES - state.minutes[:first_origin], limits])

    @cached_property
    def _forward_arcs(self) -> Arcs:
        arcs = self._reverse_arcs
        reversed_list = arcs.heads.astype(np.intp), arcs.list_tails(), arcs.minutes
        return Arcs.from_lists(self._node_count, reversed_list)

    def _build_seeds(self, destinations: pd.DataFrame) -> Arcs:
        """Return arcs from each destination to its edge's ends, and to the origins on that edge."""
        points = _select_snapped(destinations)
        pairs = points.merge(self._origins, on="edge", suffixes=("", "_origin"))
        pair_minutes = self._edges.compute_minutes(
            pairs.edge.to_numpy(), (pairs.fraction - pairs.fraction_origin).to_numpy()
        )
        pair_minutes += (pairs.offset_minutes + pairs.offset_minutes_origin).to_numpy()
        return Arcs.from_lists(
            len(destinations),
            (pairs.point.to_numpy(), pairs.point_origin.to_numpy(), pair_minutes),
            *(
                (points.point.to_numpy(), nodes, minutes)
                for nodes, minutes in self._iter_edge_ends(points, is_departure=False)
            ),
        )

    def _iter_edge_ends(
        self, points: pd.DataFrame, is_departure: bool
    ) -> Iterator[tuple[IndexArray, FloatArray]]:
        """Yield each end node of the points' edges, and the minutes to it or from it."""
        edges, sign = points.edge.to_numpy(), 1 if is_departure else -1
        for end, nodes in enumerate([self._edges.first_nodes, self._edges.last_nodes]):
            minutes = self._edges.compute_minutes(edges, sign * (end - points.fraction.to_numpy()))
            yield nodes[edges], minutes + points.offset_minutes.to_numpy()


def _select_snapped(points: pd.DataFrame, first_index: int = 0) -> pd.DataFrame:
    rows = points[["edge", "fraction", "offset_minutes"]]
    return rows.assign(point=first_index + np.arange(len(rows)))[rows.edge >= 0]


class _SearchState(NamedTuple):
    minutes: FloatArray
    seeds: NDArray[np.int32]
    """The index of the seed from which each node was reached."""
    visited: NDArray[np.int32]
    heap_minutes: FloatArray
    heap_nodes: NDArray[np.int32]

    def search(
        self,
        arcs: Arcs,
        seed_nodes: NDArray[np.int32],
        seed_minutes: FloatArray,
        limits: FloatArray,
    ) -> int:
        return _search_graph(
            arcs.starts, arcs.heads, arcs.minutes, seed_nodes, seed_minutes, limits, *self
        )


@compile_kernel
def _sift_up(keys: FloatArray, nodes: NDArray[np.int32], hole: int, key: float, node: int) -> None:
    """Insert into a binary heap at or above the index `hole`. Compiled `heapq` is slower."""
    while hole and keys[(hole - 1) >> 1] > key:
        parent = (hole - 1) >> 1
        keys[hole], nodes[hole], hole = keys[parent], nodes[parent], parent
    keys[hole], nodes[hole] = key, node


@compile_kernel
def _search_graph(
    starts: IndexArray,
    heads: NDArray[np.int32],
    arc_minutes: FloatArray,
    seed_nodes: NDArray[np.int32],
    seed_minutes: FloatArray,
    limits: FloatArray,
    minutes: FloatArray,
    seeds: NDArray[np.int32],
    visited: NDArray[np.int32],
    heap_minutes: FloatArray,
    heap_nodes: NDArray[np.int32],
) -> int:
    """Fill `_SearchState` for the nodes within their `limits`, and return their count.

    `minutes` must be infinite on entry. SciPy's search takes one limit for all nodes, and
    initialises every node for each source, which dominates the time in a large city.
    """
    size = visited_count = 0
    for seed, node in enumerate(seed_nodes):
        if seed_minutes[seed] < minutes[node] and seed_minutes[seed] <= limits[node]:
            minutes[node], seeds[node] = seed_minutes[seed], seed
            _sift_up(heap_minutes, heap_nodes, size, seed_minutes[seed], node)
            size += 1
    while size:
        elapsed, node = heap_minutes[0], heap_nodes[0]
        size -= 1
        # The hole at the root sinks to a leaf without branching, and the last entry fills it.
        hole = 0
        while 2 * hole + 2 <= size:
            child = 2 * hole + 1
            child += heap_minutes[child + 1] < heap_minutes[child]
            heap_minutes[hole], heap_nodes[hole] = heap_minutes[child], heap_nodes[child]
            hole = child
        _sift_up(heap_minutes, heap_nodes, hole, heap_minutes[size], heap_nodes[size])
        if elapsed > minutes[node]:
            continue
        visited[visited_count] = node
        visited_count += 1
        for arc in range(starts[node], starts[node + 1]):
            head, arrival = heads[arc], elapsed + arc_minutes[arc]
            if arrival < minutes[head] and arrival <= limits[head]:
                minutes[head], seeds[head] = arrival, seeds[node]
                _sift_up(heap_minutes, heap_nodes, size, arrival, head)
                size += 1
    return visited_count
