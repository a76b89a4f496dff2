"""The panel of residents that weights are calibrated on, from a window of `user_anchors`."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from urban_assets.geo.plane import FloatArray
from urban_assets.geo.squares import Codes
from urban_assets.geo.zoning import load_zoning
from urban_assets.hashing import hash_texts
from urban_assets.tables.mobility import DEVICE, RESIDENT
from urban_resources.dataset import Dataset

type Mask = NDArray[np.bool_]

ANCHOR_COLUMNS = ["user_id", "user_group", "home_lon", "home_lat"]
DICTIONARY_COLUMNS = ("user_id", "activity", "user_group")
BYTES_PER_ANCHOR = 150
MIN_NEW_ID_SHARE = 0.4
"""A date on which this share of the ids is new to the window starts an id segment."""
MIN_GROWTH_RATIO, MAX_SHRINK_RATIO = 1.5, 0.4
"""The ratios to the previous date's id count at which a date starts a feed segment."""
MIN_PANEL_DATES = 5
"""An id that is seen on this many dates is in the panel, even if an absence made it a visitor."""
MIN_PANEL_SHARE = 1 / 3
"""If a smaller share of the ids with a home qualifies, ids are short-lived, and all are used."""
USUAL_QUANTILE, USUAL_TOLERANCE = 0.9, 0.06
"""A date is usual if its count is at most `USUAL_TOLERANCE` below this quantile of the counts."""


@dataclass(frozen=True)
class Cohorts:
    """The ids of a window, except devices, grouped by the dates seen, home zone and residency.

    An id's attributes are those of its date nearest to the date being calibrated.

    Attributes:
        id_counts: The number of ids in each cohort.
        is_seen: A cohort by date matrix.
        zones: The code of the zone of the home or lodging.
    """

    id_counts: Codes
    is_seen: Mask
    zones: Codes
    is_resident: Mask
    has_home: Mask

    @classmethod
    def from_dataset(
        cls, user_anchors: Dataset, zones: Dataset, dates: Sequence[date], day: date
    ) -> Self:
        """Read `dates` of `user_anchors`, which are sorted and include `day`."""
        ranges = user_anchors.split_buckets(BYTES_PER_ANCHOR)
        parts = user_anchors.map_buckets(partial(_count_cohorts, dates, day), ranges, zones)
        counts = pd.concat(parts).groupby(level=[0, 1, 2, 3]).sum()
        date_masks, *attributes = (counts.index.get_level_values(i).to_numpy() for i in range(4))
        is_seen = date_masks[:, None] >> np.arange(len(dates)) & 1 == 1
        return cls(counts.to_numpy(), is_seen, *attributes)

    def sum_by_date(self, values: FloatArray | Mask) -> FloatArray:
        """Return each date's sum of `values`, which has one value per cohort, over the ids seen."""
        totals = self.id_counts * values
        return np.array([totals[is_seen].sum() for is_seen in self.is_seen.T], float)

    def find_segments(self) -> tuple[Codes, Codes]:
        """Return each date's id segment and feed segment, as non-decreasing indices.

        Ids are comparable within an id segment, and their counts within a feed segment. A rotation
        of ids starts an id segment only; a change in the number of phones starts both.
        """
        counts = self.sum_by_date(np.ones(len(self.id_counts))).clip(min=1)
        new_counts = np.bincount(self.is_seen.argmax(axis=1), self.id_counts, len(counts))
        has_new_ids = new_counts >= MIN_NEW_ID_SHARE * counts
        ratios = counts / np.append(counts[0], counts[:-1])
        has_grown = has_new_ids & (ratios >= MIN_GROWTH_RATIO)
        # A rotation in the middle of a date doubles the count of that date alone.
        has_reverted = np.append(False, has_grown[:-1]) & (ratios <= 1 / MIN_GROWTH_RATIO)
        is_feed_break = has_grown | has_reverted | (ratios <= MAX_SHRINK_RATIO)
        return np.cumsum(has_new_ids | is_feed_break), np.cumsum(is_feed_break)

    def select_panel(self, is_candidate: Mask, date_mask: Mask) -> Mask:
        """Return the cohorts in `is_candidate` that are residents on the dates in `date_mask`."""
        date_counts = self.is_seen[:, date_mask].sum(axis=1)
        is_candidate = is_candidate & (date_counts > 0)
        is_member = is_candidate & (self.is_resident | (date_counts >= MIN_PANEL_DATES))
        min_count = MIN_PANEL_SHARE * self.id_counts[is_candidate].sum()
        return is_member if self.id_counts[is_member].sum() >= min_count else is_candidate


def select_usual_dates(counts: FloatArray, date_mask: Mask) -> Mask:
    """Return the dates in `date_mask` whose `counts` are not lowered by an absence or an outage."""
    upper_count = np.quantile(counts[date_mask], USUAL_QUANTILE, method="nearest")
    return np.asarray(date_mask & (counts >= (1 - USUAL_TOLERANCE) * upper_count))


def read_user_rows(dataset: Dataset, day: date, columns: Sequence[str]) -> pd.DataFrame:
    """Read `columns` on `day` for the dataset's bucket range, with `user_id` hashed as `person`."""
    dictionary_columns = [name for name in columns if name in DICTIONARY_COLUMNS]
    rows = dataset.select_dates([day]).to_arrow(columns, dictionary_columns)
    if "user_id" in columns:
        persons = pa.array(hash_texts(rows["user_id"]))
        rows = rows.drop_columns("user_id").append_column("person", persons)
    return rows.to_pandas(use_threads=False)


def _count_cohorts(
    dates: Sequence[date], day: date, user_anchors: Dataset, zones: Dataset
) -> pd.Series:
    """Count the ids of the dataset's bucket range by the attributes of `Cohorts`."""
    rows = user_anchors.to_arrow([*ANCHOR_COLUMNS, "date"], ["user_id", "user_group"])
    days = rows["date"].to_numpy()
    id_index, ids = pd.factorize(hash_texts(rows["user_id"]))
    date_masks = np.zeros(len(ids), np.int64)
    np.bitwise_or.at(date_masks, id_index, 1 << np.searchsorted(np.array(dates, "M8[D]"), days))
    order = np.argsort(np.abs(days - np.datetime64(day)).astype(np.int16), kind="stable")
    nearest_rows = order[np.unique(id_index[order], return_index=True)[1]]
    anchors = rows.drop_columns("user_id").take(nearest_rows).to_pandas(use_threads=False)
    attributes = {
        "date_mask": date_masks,
        "zone": load_zoning(zones).locate_points(anchors["home_lon"], anchors["home_lat"]),
        "is_resident": anchors["user_group"] == RESIDENT,
        "has_home": anchors["home_lon"].notna(),
    }
    return pd.DataFrame(attributes)[anchors["user_group"] != DEVICE].value_counts()
