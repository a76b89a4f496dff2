"""Lower bounds on the number of people behind a set of user ids.

An operator may replace each phone's id periodically. Ids whose lifetimes overlap belong to
different phones, and others may not, so the bound is the peak number of concurrent ids.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from urban_assets.clock import to_microseconds
from urban_assets.hashing import hash_texts
from urban_resources.dataset import Dataset

Indices = NDArray[np.int64]
BYTES_PER_ROW = 100
RANK_COLUMNS = ["start_rank", "stop_rank"]


@dataclass(frozen=True, eq=False)
class Lifetimes:
    """The half-open interval in which each id is observed."""

    intervals: pd.DataFrame
    """`start` and `stop` in microseconds, indexed by the id's hash."""

    @classmethod
    def from_dataset(cls, dataset: Dataset) -> Self:
        """Compute the lifetime of each id in `dataset`, of stays or of check-ins."""
        ranges = dataset.map_buckets(_compute_intervals, dataset.split_buckets(BYTES_PER_ROW))
        return cls(pd.concat(ranges))

    def select_ids(self, id_hashes: ArrayLike) -> Self:
        """Return the lifetimes of `id_hashes` in that order. An unknown id's is empty."""
        return type(self)(self._ranked_intervals.reindex(id_hashes, fill_value=0))

    def count_people(self, group_index: Indices, id_index: Indices) -> Indices:
        """Return the peak number of concurrent ids in each group, and at least 1 if it has an id.

        Args:
            group_index: The group of each distinct pair of a group and an id.
            id_index: The row in `intervals` of each pair's id.
        """
        events = (group_index << 32 | self._event_keys.take(id_index, axis=1)).ravel()
        events.sort()
        # Each id adds 1 at its start and -1 at its stop, so the sum restarts at 0 in each group.
        concurrent_counts = np.cumsum(events.astype(np.int8) % 2 * 2 - 1, dtype=np.int32)
        counts = np.bincount(group_index)
        offsets = 2 * (np.cumsum(counts) - counts)[counts > 0]
        counts[counts > 0] = np.maximum.reduceat(concurrent_counts, offsets).clip(min=1)
        return counts

    def count_total_people(self) -> int:
        id_index = np.arange(len(self.intervals))
        return int(self.count_people(np.zeros_like(id_index), id_index).sum())

    def estimate_rotation_count(self) -> float:
        """Return how many ids of the longest lifetime it takes to span the observed period."""
        intervals = self.intervals.query("stop > start")
        if intervals.empty:
            return 1.0
        start, stop = intervals["start"], intervals["stop"]
        return float((stop.max() - start.min()) / (stop - start).max())

    @cached_property
    def ids_per_person(self) -> float:
        """The larger of the mean ids per person and the ids of a person seen throughout."""
        mean_count = len(self.intervals) / max(self.count_total_people(), 1)
        return max(mean_count, self.estimate_rotation_count())

    @cached_property
    def _ranked_intervals(self) -> pd.DataFrame:
        """`intervals` with the ranks of its instants, which a selection of ids keeps."""
        if set(RANK_COLUMNS) <= set(self.intervals):
            return self.intervals
        instants = self.intervals[["start", "stop"]].to_numpy().T
        ranks = np.unique(instants, return_inverse=True)[1].reshape(instants.shape)
        return self.intervals.assign(**dict(zip(RANK_COLUMNS, ranks.astype(np.int32), strict=True)))

    @cached_property
    def _event_keys(self) -> Indices:
        """Sort keys of the starts (odd) and the stops (even). At one instant, stops sort first."""
        return np.asarray(
            2 * self._ranked_intervals[RANK_COLUMNS].to_numpy(np.int64).T + [[1], [0]]
        )


def _compute_intervals(dataset: Dataset) -> pd.DataFrame:
    columns = ["time"] if "time" in dataset.schema.names else ["started_at", "finished_at"]
    rows = dataset.to_arrow(["user_id", *columns], ["user_id"])
    start, stop = (to_microseconds(rows[columns[index]]) for index in (0, -1))
    # A check-in lasts 1 µs, so that simultaneous ones overlap.
    intervals = pd.DataFrame({"start": start, "stop": np.maximum(stop, start + 1)})
    return intervals.groupby(hash_texts(rows["user_id"])).agg({"start": "min", "stop": "max"})
