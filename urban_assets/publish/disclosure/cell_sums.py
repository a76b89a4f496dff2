"""Exact sums by cell, for the private report. They need no ids, so they can be accumulated."""

import numpy as np
import pandas as pd

from urban_assets.publish.disclosure.count_tree import Pairs
from urban_assets.publish.disclosure.hierarchy import Hierarchy, find_representatives

MAX_EXACT_CELLS = 1_000_000


def sum_records(records: pd.DataFrame, hierarchy: Hierarchy) -> pd.DataFrame:
    """Return each cell as a group, with the columns of `CountTree.merge_small_cells`."""
    cell_index = hierarchy.encode_keys(records, hierarchy.record_keys)
    id_index = pd.factorize(records["person"].to_numpy())[0]
    cells, _, totals = Pairs(cell_index, id_index, records["weight"].to_numpy()).sum_duplicates()
    keys = records[hierarchy.record_keys].take(find_representatives(cell_index))
    id_counts = np.bincount(cells)
    sums = {"value": np.bincount(cells, totals), "variance": np.bincount(cells, totals**2)}
    other_columns = {"key_sum": 0, "depth": len(hierarchy.levels)}
    columns = {"people": id_counts, "id_count": id_counts} | sums | other_columns
    return pd.DataFrame({name: keys[name].array for name in keys} | columns)


class CellSums:
    """Accumulates results of `sum_records`. Beyond `MAX_EXACT_CELLS`, the finest levels merge.

    Args:
        hierarchy: The table's tree.
        is_same_people: Whether the parts are other dates, and not other people. The people are
            then taken to repeat their days: counts of ids are maxima and standard deviations add.
    """

    def __init__(self, hierarchy: Hierarchy, is_same_people: bool) -> None:
        self.hierarchy, self.is_same_people = hierarchy, is_same_people
        self._parts: list[pd.DataFrame] = []

    def add_cells(self, cells: pd.DataFrame) -> None:
        if len(cells):
            self._parts.append(cells)
        if sum(map(len, self._parts)) > 2 * MAX_EXACT_CELLS:
            self._parts = [self.combine_cells()]

    def combine_cells(self) -> pd.DataFrame:
        """Return one row for each cell; an empty frame if there are none."""
        if len(self._parts) < 2 and sum(map(len, self._parts)) <= MAX_EXACT_CELLS:
            return next(iter(self._parts), pd.DataFrame())
        cells, hierarchy = pd.concat(self._parts, ignore_index=True), self.hierarchy
        depth, nodes = 0, np.zeros(len(cells), np.int64)
        for level in hierarchy.levels[: cells["depth"].min()]:
            if (children := hierarchy.encode_keys(cells, level, nodes)).max() >= MAX_EXACT_CELLS:
                break
            depth, nodes = depth + 1, children
        power, combine = (2, "max") if self.is_same_people else (1, "sum")
        id_counts = cells["id_count"].groupby(nodes).agg(combine).to_numpy()
        return cells.take(find_representatives(nodes)).assign(
            people=id_counts,
            id_count=id_counts,
            value=np.bincount(nodes, cells["value"]),
            variance=np.bincount(nodes, cells["variance"] ** (1 / power)) ** power,
            depth=depth,
        )
