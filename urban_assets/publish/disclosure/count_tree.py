"""Hierarchical counts, in which cells below a threshold merge into their ancestors."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array

from urban_assets.geo.plane import FloatArray
from urban_assets.publish.disclosure.hierarchy import Hierarchy, find_representatives
from urban_assets.publish.disclosure.lifetimes import Indices, Lifetimes

UNASSIGNED = -1
KEY_RANGE = 2**16
SUM_COLUMNS = ["id_count", "value", "variance", "key_sum"]
"""A group's distinct ids, its total, the sum of the squares of each id's total, and a random
number that is a function of its set of ids."""


class Pairs(NamedTuple):
    """The total weight of each distinct pair of a node and an id, by their indices."""

    nodes: Indices
    ids: Indices
    weights: FloatArray

    def sum_duplicates(self) -> Pairs:
        """Return one row for each pair. An id has few rows, so this takes linear time."""
        shape = self.ids.max(initial=0) + 1, self.nodes.max(initial=0) + 1
        matrix = csr_array((self.weights, (self.ids, self.nodes)), shape).tocoo()
        return Pairs(matrix.col.astype(np.int64), matrix.row.astype(np.int64), matrix.data)


class CountTree:
    """Partitions records into groups of at least `min_people`, and a remainder at depth 0.

    A cell below the threshold merges with the other such cells under its parent, and so on up
    the tree.

    Args:
        records: The record keys of `hierarchy`, `person` as a hash of the id, and `weight`.
            They may be those of `list_unassigned_records`.
        hierarchy: The tree.
        lifetimes: The lifetimes of the ids.
        min_people: The threshold.
        groups: Groups that were formed from other records. They can still be suppressed, and
            since their ids are unknown, `people` of the merged group is that of its largest part.
    """

    def __init__(
        self,
        records: pd.DataFrame,
        hierarchy: Hierarchy,
        lifetimes: Lifetimes,
        min_people: int,
        groups: pd.DataFrame | None = None,
    ) -> None:
        self.hierarchy, self.min_people, keys = hierarchy, min_people, hierarchy.record_keys
        cell_index = hierarchy.encode_keys(records, keys)
        id_index, self._id_hashes = pd.factorize(records["person"].to_numpy())
        self._id_keys = (self._id_hashes % KEY_RANGE).astype(float)
        self._lifetimes = lifetimes.select_ids(self._id_hashes)
        self._pairs = Pairs(cell_index, id_index, records["weight"].to_numpy()).sum_duplicates()
        representatives = find_representatives(cell_index)
        cells = records[keys].take(representatives)
        if groups is None:
            groups = cells[:0].assign(**dict.fromkeys(["people", *SUM_COLUMNS, "depth"], 0))
        # Each given group is a cell of its own, with no pairs.
        self._given_groups = groups.drop(columns=keys).reset_index(drop=True)
        self._cells = pd.concat([groups[keys], cells], ignore_index=True)
        self._pairs = self._pairs._replace(nodes=self._pairs.nodes + len(groups))
        self._groups = self._given_groups.assign(cell=np.arange(len(groups)))
        self._group_index = np.append(np.arange(len(groups)), np.full(len(cells), UNASSIGNED))
        if "known_sums" in records:
            masks = records["known_sums"].to_numpy()[representatives]
            self._known_sums = np.pad(masks, (len(groups), 0))
        else:
            self._known_sums = self._find_known_sums()

    def merge_small_cells(
        self, first_depth: int | None = None, last_depth: int = 0
    ) -> pd.DataFrame:
        """Form groups from `first_depth`, by default the leaves, up to `last_depth`.

        Returns:
            Each group's `depth`, `people` and `SUM_COLUMNS`, and the keys of one of its records.
        """
        hierarchy, nodes = self.hierarchy, [np.zeros(len(self._cells), np.int64)]
        for level in hierarchy.levels[:first_depth]:
            nodes.append(hierarchy.encode_keys(self._cells, level, nodes[-1]))
        known_depths = {0, *map(hierarchy.get_depth, hierarchy.known_totals)}
        for depth in range(len(nodes) - 1, last_depth - 1, -1):
            cell_nodes = nodes.pop()
            if depth in known_depths:
                self._apply_secondary_suppression(cell_nodes)
            self._assign_groups(cell_nodes, depth)
            for index, keys in hierarchy.list_known_margins(depth).items():
                margin_nodes = hierarchy.encode_keys(self._cells, keys)
                self._apply_secondary_suppression(margin_nodes, self._known_sums >> index & 1 > 0)
        groups = self._list_groups()
        cells = self._cells.take(groups.pop("cell")).set_axis(groups.index)
        return groups.join(cells).reset_index(drop=True)

    def list_unassigned_records(self) -> pd.DataFrame:
        """Return the records that are in no group, with one row for each cell and id."""
        is_unassigned = self._group_index[self._pairs.nodes] == UNASSIGNED
        cells, ids, weights = (column[is_unassigned] for column in self._pairs)
        columns = {"person": self._id_hashes[ids], "weight": weights}
        return self._cells.take(cells).assign(**columns, known_sums=self._known_sums[cells])

    def _find_known_sums(self) -> Indices:
        """Return for each cell a bit mask of the known sums in which it meets the threshold."""
        masks, all_cells = np.zeros(len(self._cells), np.int64), np.ones(len(self._cells), bool)
        for index, summed_keys in enumerate(self.hierarchy.known_sums):
            keys = self.hierarchy.list_keys(excluded=summed_keys)
            nodes = self.hierarchy.encode_keys(self._cells, keys)
            people = self._aggregate_cells(nodes, all_cells)["people"]
            masks |= (people[nodes] >= self.min_people) << index
        return masks

    def _assign_groups(self, cell_nodes: Indices, depth: int) -> None:
        """Make a group of each node's unassigned cells, if they meet the threshold."""
        cells = np.flatnonzero(is_unassigned := self._group_index == UNASSIGNED)
        if not len(cells):
            return
        sums = self._aggregate_cells(cell_nodes, is_unassigned)
        is_accepted = sums["people"] >= (self.min_people if depth else 1)
        nodes = cell_nodes[cells]
        group_numbers = len(self._groups) + np.cumsum(is_accepted) - 1
        self._group_index[cells] = np.where(is_accepted[nodes], group_numbers[nodes], UNASSIGNED)
        columns = {name: values[is_accepted] for name, values in sums.items()}
        representatives = cells[find_representatives(nodes)[np.flatnonzero(is_accepted)]]
        groups = pd.DataFrame(columns | {"depth": depth, "cell": representatives})
        self._groups = pd.concat([self._groups, groups], ignore_index=True)

    def _aggregate_cells(
        self, cell_nodes: Indices, cell_mask: NDArray[np.bool_]
    ) -> dict[str, NDArray[np.number]]:
        """Return `people` and `SUM_COLUMNS` of the cells in `cell_mask`, indexed by node."""
        pair_mask, node_count = cell_mask[self._pairs.nodes], int(cell_nodes.max()) + 1
        cells, ids, weights = self._pairs
        pairs = Pairs(cell_nodes[cells[pair_mask]], ids[pair_mask], weights[pair_mask])
        nodes, ids, weights = pairs if node_count == len(cell_nodes) else pairs.sum_duplicates()
        people = self._lifetimes.count_people(nodes, ids)
        sums: dict[str, NDArray[np.number]] = {
            "people": np.pad(people, (0, node_count - len(people)))
        }
        terms = [None, weights, weights**2, self._id_keys[ids]]
        for name, values in zip(SUM_COLUMNS, terms, strict=True):
            sums[name] = np.bincount(nodes, values, node_count).astype(float)
        if len(given_cells := np.flatnonzero(cell_mask[: len(self._given_groups)])):
            for name, values in sums.items():
                combine = np.maximum if name == "people" else np.add
                combine.at(values, cell_nodes[given_cells], self._given_groups[name][given_cells])
        return sums

    def _apply_secondary_suppression(
        self, cell_nodes: Indices, is_known: NDArray[np.bool_] | bool = True
    ) -> None:
        """Unassign the smallest of the coarsest groups in each node that has a small remainder.

        The remainder could otherwise be computed by subtraction from the node's known total,
        unless `is_known` says that none of its cells is part of a published total.
        """
        is_assigned = self._group_index != UNASSIGNED
        is_exposed = ~is_assigned
        for cell_mask in is_assigned, ~is_assigned & is_known:
            is_exposed &= np.isin(cell_nodes, cell_nodes[cell_mask], kind="table")
        if not is_exposed.any():
            return
        people = self._aggregate_cells(cell_nodes, is_exposed)["people"]
        groups = self._list_groups()
        groups["node"] = cell_nodes[groups["cell"]]
        groups = groups[((people > 0) & (people < self.min_people))[groups["node"]]]
        selected = groups.sort_values(["depth", "people", "key_sum"]).drop_duplicates("node")
        self._group_index[np.isin(self._group_index, selected.index)] = UNASSIGNED

    def _list_groups(self) -> pd.DataFrame:
        assigned = self._group_index[self._group_index != UNASSIGNED]
        return self._groups.take(np.flatnonzero(np.bincount(assigned)))
