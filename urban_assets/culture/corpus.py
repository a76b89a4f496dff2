"""Fans' cultural visits, encoded as the integer arrays that TLDA reads."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from urban_assets.hashing import hash_texts

type Indices = NDArray[np.uint32]

SLOT_SHAPE = (12, 7, 24)
"""A time slot is a combination of three periods: a month, a weekday and an hour."""
SLOT_COUNT = 12 * 7 * 24
MONTH_PERIODS, WEEKDAY_PERIODS, HOUR_PERIODS = slice(0, 12), slice(12, 19), slice(19, 43)
SLOT_PERIODS = np.hstack(
    [
        np.eye(size, dtype=np.float32)[index.ravel()]
        for size, index in zip(SLOT_SHAPE, np.indices(SLOT_SHAPE), strict=True)
    ]
)
"""The indicator matrix of slots by periods."""
MAX_FAN_MEDIAN_RATIO = 5
MAX_FAN_SHARE = 0.02
"""A fan's visits are capped at 5 times the median count, and at about 2% of the corpus."""
CHECKPOINT_GROWTH = 1.1


@dataclass(frozen=True)
class Corpus:
    """Each index array has one element per visit, sorted by fan and then by time."""

    fan_indices: Indices
    category_indices: Indices
    slot_indices: Indices
    venue_indices: Indices
    date_indices: Indices
    """The rank of the local date among those with visits."""
    user_ids: pd.Index
    categories: pd.Index

    @classmethod
    def from_visits(
        cls, visits: pd.DataFrame, timezone: str, categories: pd.Index | None = None
    ) -> Self:
        """Encode `user_id`, `time`, `category` and `venue_id`, independently of row order.

        `categories`, if given, is a fixed vocabulary that contains every visit's category.
        """
        if categories is None:
            categories = pd.Index(visits.category.unique()).sort_values()
        fans, user_ids = pd.factorize(visits.user_id, sort=True)
        category_indices = categories.get_indexer(visits.category)
        venues, _ = pd.factorize(visits.venue_id, sort=True, use_na_sentinel=False)
        local_time = visits.time.dt.tz_convert(timezone).dt.tz_localize(None).dt
        periods = local_time.month - 1, local_time.day_of_week, local_time.hour
        slots = np.ravel_multi_index(periods, SLOT_SHAPE)
        dates, _ = pd.factorize(local_time.normalize(), sort=True)
        order = np.lexsort((venues, category_indices, visits.time.astype("int64"), fans))
        arrays = fans, category_indices, slots, venues, dates
        fans, category_indices, slots, venues, dates = (
            indices[order].astype(np.uint32) for indices in arrays
        )
        return cls(fans, category_indices, slots, venues, dates, user_ids, categories)

    def __len__(self) -> int:
        return len(self.fan_indices)

    @property
    def fan_count(self) -> int:
        return len(self.user_ids)

    @property
    def fan_visit_counts(self) -> NDArray[np.int64]:
        return np.bincount(self.fan_indices, minlength=self.fan_count)

    @property
    def visit_ranks(self) -> NDArray[np.int64]:
        """Each visit's zero-based index within its fan's visits."""
        counts = self.fan_visit_counts
        return np.asarray(np.arange(len(self)) - (counts.cumsum() - counts)[self.fan_indices])

    @property
    def count_indices(self) -> tuple[Indices, Indices, Indices]:
        """Each visit's row in the fan, category and slot count matrices."""
        return self.fan_indices, self.category_indices, self.slot_indices

    def select_visits(self, mask: NDArray[np.bool_]) -> Self:
        """Keep the visits in `mask`, without renumbering fans or categories."""
        names = ("fan_indices", "category_indices", "slot_indices", "venue_indices", "date_indices")
        return replace(self, **{name: getattr(self, name)[mask] for name in names})

    def cap_visits_per_fan(self) -> Self:
        """Subsample the most active fans evenly in time, so that no fan dominates a pattern."""
        counts = self.fan_visit_counts
        median_ratio = np.clip(MAX_FAN_SHARE * len(counts), 1, MAX_FAN_MEDIAN_RATIO)
        max_visits = int(median_ratio * np.quantile(counts, 0.5, method="lower"))
        remainders = self.visit_ranks * max_visits % counts[self.fan_indices]
        return self.select_visits(remainders < max_visits)

    def sample_fans(self, max_fans: int) -> Self:
        """Keep the `max_fans` fans with the lowest id hashes, and renumber them."""
        is_sampled = np.zeros(self.fan_count, bool)
        is_sampled[np.argsort(hash_texts(self.user_ids), kind="stable")[:max_fans]] = True
        return self.select_visits(is_sampled[self.fan_indices]).drop_empty_fans()

    def select_checkpoint(self, min_visits: int) -> Self:
        """Return the corpus as it was on the last date on which it grew past a power of 1.1.

        A user was a fan from the date of their visit number `min_visits`. Later visits therefore
        do not change the result, until they reach the next power.
        """
        counts = self.fan_visit_counts
        entry_dates = self.date_indices[counts.cumsum() - counts + counts.clip(max=min_visits) - 1]
        dates = np.maximum(self.date_indices, entry_dates[self.fan_indices])
        levels = np.log(np.bincount(dates).cumsum() + 1) // np.log(CHECKPOINT_GROWTH)
        return self.select_visits(dates <= np.argmax(levels)).drop_empty_fans()

    def drop_empty_fans(self) -> Self:
        """Remove the fans with no visits, and renumber the others."""
        has_visits = self.fan_visit_counts > 0
        fan_indices = (has_visits.cumsum() - 1).astype(np.uint32)[self.fan_indices]
        return replace(self, fan_indices=fan_indices, user_ids=self.user_ids[has_visits])
