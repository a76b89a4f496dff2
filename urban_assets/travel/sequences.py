"""Operations on arrays in which each group's rows are consecutive."""

import numpy as np

from urban_assets.mobility.encoding import BoolArray, Int64Array


def find_group_maxima(values: Int64Array, starts_group: BoolArray) -> Int64Array:
    """Return the index of the first maximum in each group of consecutive `values`."""
    groups = np.cumsum(starts_group) - 1
    is_maximum = values == np.maximum.reduceat(values, np.flatnonzero(starts_group))[groups]
    return np.asarray(np.flatnonzero(is_maximum)[mark_group_starts(groups[is_maximum])])


def find_previous_marks(mask: BoolArray) -> Int64Array:
    """Return for each index the last index up to it at which `mask` is set, or 0."""
    return np.maximum.accumulate(np.where(mask, np.arange(len(mask)), 0))


def mark_group_starts(keys: np.ndarray) -> BoolArray:
    """Return which of the non-negative `keys` differ from the previous one."""
    return np.asarray(np.diff(keys, prepend=-1) != 0)
