"""The order in which a table's keys are dropped when its cells are below the threshold."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from urban_assets.geo.zoning import Zoning
from urban_assets.publish.disclosure.lifetimes import Indices

ZONE_LEVELS = 5  # Up to 32 km, from squares of 1 km.
MAX_SPARSITY = 4
"""Up to this many possible codes for each row, a lookup table is faster than sorting."""


class Areas:
    """The levels of area `keys`, from ancestors such as `zone_5` down to the keys themselves.

    Args:
        keys: Columns of area codes, which merge together.
        grid: What the codes refer to. By default, the city's zoning.
        level_count: The number of ancestors.
    """

    def __init__(
        self, *keys: str, grid: Zoning | None = None, level_count: int = ZONE_LEVELS
    ) -> None:
        self.keys, self.grid = keys, grid
        levels = range(level_count, 0, -1)
        self.ancestors = {f"{key}_{level}": (key, level) for key in keys for level in levels}
        self.levels = [*([f"{key}_{level}" for key in keys] for level in levels), list(keys)]


@dataclass(frozen=True, eq=False)
class Hierarchy:
    """The tree whose leaves are a table's cells.

    Attributes:
        steps: The key, keys or areas that each level adds, from the coarsest to the finest.
        derived_keys: Keys that are functions of the other keys, such as an hour's period.
        known_totals: A key of each level whose totals a reader may know from elsewhere.
        known_sums: Sets of keys. A reader may know the sum over each set, by all other keys,
            wherever it meets the threshold.
        target_key: A key of the level from which a cell does not count as coarsened.
        shard_key: A key of the level by whose nodes the records of a large table are split on
            disk. One node's records must fit in memory, and so must all records of the nodes
            that are below the threshold. By default, the finest level.
        zoning: The city's zoning, which `Context` sets.
    """

    steps: Sequence[str | Sequence[str] | Areas]
    derived_keys: Mapping[str, Callable[[pd.DataFrame], ArrayLike]] = field(default_factory=dict)
    known_totals: Collection[str] = ()
    known_sums: Sequence[Collection[str]] = ()
    target_key: str | None = None
    shard_key: str | None = None
    zoning: Zoning | None = None

    @cached_property
    def levels(self) -> list[list[str]]:
        levels = []
        for step in self.steps:
            if isinstance(step, Areas):
                levels += step.levels
            else:
                levels.append([step] if isinstance(step, str) else list(step))
        return levels

    @cached_property
    def record_keys(self) -> list[str]:
        """The keys that records must have."""
        derived_keys = {*self.derived_keys, *self._ancestor_areas}
        return [key for key in self.list_keys() if key not in derived_keys]

    @property
    def zone_keys(self) -> list[str]:
        """The record keys that are codes of the city's zoning."""
        areas = (step for step in self.steps if isinstance(step, Areas) and not step.grid)
        return [key for step in areas for key in step.keys]

    def get_depth(self, key: str | None) -> int:
        """Return the depth of the level that adds `key`, or of the leaves. The root's is 0."""
        depths = {name: depth for depth, level in enumerate(self.levels, 1) for name in level}
        return depths[key] if key else len(self.levels)

    def list_keys(self, depth: int | None = None, excluded: Collection[str] = ()) -> list[str]:
        """Return the keys of a node at `depth`, without `excluded` and their ancestor areas."""
        sources = {key: areas.ancestors[key][0] for key, areas in self._ancestor_areas.items()}
        keys = (key for level in self.levels[:depth] for key in level)
        return [key for key in keys if sources.get(key, key) not in excluded]

    def list_known_margins(self, depth: int) -> dict[int, list[str]]:
        """Return the keys of each of `known_sums` that spans several nodes at `depth`, by index."""
        return {
            index: keys
            for index, summed_keys in enumerate(self.known_sums)
            if (keys := self.list_keys(depth, summed_keys)) != self.list_keys(depth)
            and keys != self.list_keys(depth - 1, summed_keys)
        }

    def list_shard_keys(self) -> list[str]:
        """Return the keys that are constant in each node and margin from the shard level down."""
        summed_keys = {key for keys in self.known_sums for key in keys}
        return self.list_keys(self.get_depth(self.shard_key), summed_keys)

    def factorize_key(self, rows: pd.DataFrame, key: str) -> tuple[Indices, NDArray[Any]]:
        """Return any key's sorted values, and each row's index in them, from `record_keys`."""
        if areas := self._ancestor_areas.get(key):
            (source, level), grid = areas.ancestors[key], areas.grid or self.zoning
            assert grid, "`zoning` is not set."
            index, codes = self.factorize_key(rows, source)
            values, parent_index = np.unique(grid.merge_to_level(codes, level), return_inverse=True)
            return parent_index[index], values
        column = self.derived_keys[key](rows) if key in self.derived_keys else rows[key]
        # A NumPy array has less overhead than a Series, but text is faster as Arrow.
        is_numeric = pd.api.types.is_numeric_dtype(column)
        index, values = pd.factorize(np.asarray(column) if is_numeric else column, sort=True)
        return index, np.asarray(values)

    def encode_keys(
        self, rows: pd.DataFrame, keys: Iterable[str], parent_codes: Indices | None = None
    ) -> Indices:
        """Number the distinct combinations of `parent_codes` and `keys`, in sorted order."""
        codes = np.zeros(len(rows), np.int64) if parent_codes is None else parent_codes
        for key in keys:
            index, values = self.factorize_key(rows, key)
            if int(codes.max(initial=0)) * len(values) >= 2**62:
                codes = compact_codes(codes)
            codes = codes * len(values) + index
        return compact_codes(codes)

    def label_groups(self, groups: pd.DataFrame) -> pd.DataFrame:
        """Replace the `record_keys` of `groups` by every key, which is missing below `depth`.

        Rows are sorted by their keys, so that their order reveals no exact count.
        """
        depths, labels = groups["depth"].to_numpy(), {}
        codes = depths
        for depth, level in enumerate(self.levels, 1):
            for key in level:
                index, values = self.factorize_key(groups, key)
                index = np.where(depths < depth, -1, index)
                codes = compact_codes(codes * (len(values) + 1) + index + 1)
                dtype = "str" if values.dtype == object else "Int64"
                labels[key] = pd.array(values, dtype).take(index, allow_fill=True)
        columns = {name: groups[name].to_numpy() for name in groups if name not in labels}
        return pd.DataFrame(columns | labels).take(np.argsort(codes)).reset_index(drop=True)

    @cached_property
    def _ancestor_areas(self) -> dict[str, Areas]:
        areas = (step for step in self.steps if isinstance(step, Areas))
        return {key: step for step in areas for key in step.ancestors}


def compact_codes(codes: Indices) -> Indices:
    """Replace non-negative `codes` by their ranks among the distinct ones."""
    if codes.max(initial=0) > MAX_SPARSITY * len(codes):
        return np.asarray(np.unique(codes, return_inverse=True)[1])
    is_used = np.zeros(codes.max(initial=0) + 1, bool)
    is_used[codes] = True
    return np.asarray((np.cumsum(is_used) - 1)[codes])


def find_representatives(codes: Indices) -> Indices:
    """Return, for each code, one index at which it occurs in `codes`."""
    indices = np.zeros(codes.max(initial=-1) + 1, np.int64)
    indices[codes] = np.arange(len(codes))
    return indices


def get_finest_area(rows: pd.DataFrame, key: str) -> pd.Series:
    """Return the smallest known area of each row, from `key` or its ancestors; NA if none."""
    codes, is_missing = np.zeros(len(rows), np.int64), np.ones(len(rows), bool)
    for name in [*(name for name in rows if name.rpartition("_")[0] == key), key]:
        values = rows[name].array
        codes = np.where(values.isna(), codes, values.to_numpy(np.int64, na_value=0))
        is_missing &= values.isna()
    return pd.Series(pd.arrays.IntegerArray(codes, is_missing), rows.index, name=key)
