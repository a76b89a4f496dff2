"""The purpose model's training data, bounded in size for any city."""

import hashlib
import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property

import numpy as np
import pandas as pd

from urban_assets.activity.chains import (
    CLASS_COUNT,
    DAY_MINUTES,
    HOME,
    MISSING,
    OTHER,
    SHOPPING,
    VISIT,
    WORK,
    Calendar,
    Indices,
    build_chains,
    encode_activities,
    encode_one_hot,
    extract_visits,
    select_whole_chains,
    to_local_minutes,
)
from urban_assets.activity.labels import (
    MIN_LABELLED_SHARE,
    TEST_FOLD,
    assign_folds,
    resolve_labels,
)
from urban_assets.activity.priors import HOUR_COUNT, get_hours
from urban_assets.clock import to_local_dates
from urban_assets.geo.land_cover import LandCover
from urban_assets.geo.plane import FloatArray
from urban_assets.ingest.categories import classify_categories
from urban_assets.settings.categories import CategorySettings
from urban_assets.tables.surveys import SURVEY_SHARES
from urban_resources.buckets import BucketRange
from urban_resources.sql import connect_duckdb

SAMPLE_STAY_COUNT = 150_000
MAX_LABELLED_CHAINS = 30_000
QUARTER_HOUR_S = 900  # Every UTC offset in use is a multiple of this.
VENUE_SIZES = {
    r"convenience|kiosk|dentist|dental|pharmacy|便利店|药店|口腔|牙科": 0.5,
    r"supermarket|department.store|stadium|超市|体育场": 4,
    r"\bhospital\b|\bmall\b|shopping.cent|综合医院|购物中心|商场": 15,
}
"""Model-written sizes by a pattern in the category, relative to other venues of the activity."""
MAX_VENUE_SIZE = 30

type Query = Callable[..., pd.DataFrame]
"""Runs SQL over the table `raw_checkins`, and over any frames passed as keyword arguments."""


@dataclass(frozen=True)
class TrainingData:
    chains: pd.DataFrame
    """The result of `build_chains`."""
    nodes: pd.DataFrame
    """The stays' rows of `graph_shards`."""
    labels: Indices
    """Each stay's class, or `MISSING`."""
    folds: Indices
    """The fold of each stay's user."""
    cover: LandCover
    venues: pd.DataFrame
    """The result of `merge_venues`."""
    checkin_counts: FloatArray = field(default_factory=lambda: np.zeros((HOUR_COUNT, CLASS_COUNT)))
    """Check-ins by local hour and class."""
    survey_shares: pd.DataFrame = field(
        default_factory=lambda: SURVEY_SHARES.schema.empty_table().to_pandas()
    )

    @cached_property
    def visits(self) -> pd.DataFrame:
        """The stays at neither anchor. If there are none, every stay stands in for them."""
        is_visit = self.chains["stay_type"].to_numpy() == VISIT
        return extract_visits(self.chains, is_visit | ~is_visit.any())

    @property
    def training_labels(self) -> Indices:
        """`labels`, with those of the test fold set to `MISSING`."""
        return np.where(self.folds == TEST_FOLD, MISSING, self.labels)

    @property
    def unbiased_labels(self) -> Indices:
        """`training_labels`, or none if they have a selection bias."""
        return np.where(self.has_selection_bias, MISSING, self.training_labels)

    @property
    def selected_labels(self) -> Indices:
        """`training_labels` if they have a selection bias, or else none."""
        return np.where(self.has_selection_bias, self.training_labels, MISSING)

    @cached_property
    def has_selection_bias(self) -> bool:
        """Whether labelled stays appear to be selected by class, which hides class frequencies.

        Complete chains are unbiased, as are visits that include Other and two more classes.
        """
        labels = self.training_labels
        chain_labels = labels[select_whole_chains(self.chains, labels != MISSING)]
        visit_classes = np.unique(labels[labels >= SHOPPING])
        is_complete = (chain_labels != MISSING).sum() >= MIN_LABELLED_SHARE * len(chain_labels)
        return not (is_complete or (OTHER in visit_classes and len(visit_classes) >= 3))


def query_frames(sql: str, **frames: pd.DataFrame) -> pd.DataFrame:
    """Run `sql` over in-memory `frames`. With `raw_checkins` bound, this is a `Query`."""
    with connect_duckdb() as connection:
        for name, frame in frames.items():
            connection.register(name, frame)
        return connection.sql(sql).to_arrow_table().to_pandas()


def split_into_samples(stay_count: int) -> list[BucketRange]:
    """Split users into random samples of up to about `SAMPLE_STAY_COUNT` of `stay_count` stays."""
    return BucketRange().split(math.ceil(stay_count / SAMPLE_STAY_COUNT))


def select_labelled_days(
    labels: pd.DataFrame, dates: Collection[date], timezone: str
) -> pd.DataFrame:
    """Return `user_id` and `date` for up to `MAX_LABELLED_CHAINS` labelled chains on `dates`."""
    days = labels[["user_id"]].assign(date=to_local_dates(labels["time"], timezone))
    days = days[np.isin(days["date"], np.array(list(dates), "datetime64[D]"))].drop_duplicates()
    digests = [
        hashlib.md5(user_id.encode(), usedforsecurity=False).hexdigest()
        for user_id in days["user_id"]
    ]
    return days.iloc[np.lexsort((days["date"], digests))[:MAX_LABELLED_CHAINS]]


def build_training_data(
    stays: pd.DataFrame,
    nodes: pd.DataFrame,
    labels: pd.DataFrame,
    cover: LandCover,
    venues: pd.DataFrame,
    query_checkins: Query,
    survey_shares: pd.DataFrame,
    calendar: Calendar,
    categories: CategorySettings,
) -> TrainingData:
    """Combine a sample of `stay_places` and of `graph_shards` with the city's other tables."""
    chains = build_chains(stays, calendar)
    return TrainingData(
        chains,
        nodes,
        resolve_labels(labels, chains),
        assign_folds(chains["user_id"]),
        cover,
        merge_venues(venues, query_checkins, categories),
        _count_checkins(query_checkins, calendar.timezone, categories),
        survey_shares,
    )


def merge_venues(
    venues: pd.DataFrame, query_checkins: Query, categories: CategorySettings
) -> pd.DataFrame:
    """Return `venues`, then the check-ins' venues, with a `weight` for their size.

    A listed venue's weight follows its capacity, or else its category. That of a check-in venue
    follows its user count.
    """
    checkin_venues = query_checkins(
        "SELECT category, round(lon, 4) AS lon, round(lat, 4) AS lat, "
        "sqrt(count(DISTINCT user_id)) AS weight FROM raw_checkins GROUP BY ALL"
    )
    listed_venues = venues[["category", "lon", "lat", "activity", "kind"]]
    listed_venues = listed_venues.assign(weight=_estimate_venue_sizes(venues))
    return pd.concat([listed_venues, _add_activity(checkin_venues, categories)], ignore_index=True)


def _estimate_venue_sizes(venues: pd.DataFrame) -> pd.Series:
    """Return each venue's size relative to a typical one of its activity."""
    categories, sizes = venues["category"].astype("str"), pd.Series(1.0, venues.index)
    for pattern, size in VENUE_SIZES.items():
        sizes = sizes.mask(categories.str.contains(pattern, case=False), size)
    capacities = venues["capacity"].where(venues["capacity"] > 0)
    relative_capacities = capacities / capacities.groupby(venues["activity"]).transform("median")
    return relative_capacities.clip(1 / MAX_VENUE_SIZE, MAX_VENUE_SIZE).fillna(sizes)


def _count_checkins(
    query_checkins: Query, timezone: str, categories: CategorySettings
) -> FloatArray:
    """Count by local hour and class. SQL aggregates the rows, but local time is computed here."""
    period = f"epoch_ms(time) // {QUARTER_HOUR_S * 1000}"
    periods = query_checkins(f"SELECT DISTINCT {period} AS period FROM raw_checkins")
    times = pd.to_datetime(periods["period"] * QUARTER_HOUR_S, unit="s", utc=True)
    rows = query_checkins(
        "SELECT category, hour, count(*) AS checkin_count "
        f"FROM raw_checkins JOIN periods ON period = {period} GROUP BY ALL",
        periods=periods.assign(hour=get_hours(to_local_minutes(times, timezone) % DAY_MINUTES)),
    )
    rows = _add_activity(rows, categories)
    counts = encode_one_hot(encode_activities(rows["activity"]))
    # Check-ins at home or work are not made on arrival, and most Other visits have no venue.
    counts[:, [HOME, WORK, OTHER]] = 0
    hour_indicators = encode_one_hot(rows["hour"].to_numpy(), HOUR_COUNT)
    return np.asarray(hour_indicators.T @ (counts * rows[["checkin_count"]].to_numpy(float)))


def _add_activity(rows: pd.DataFrame, categories: CategorySettings) -> pd.DataFrame:
    classified = classify_categories(rows["category"].dropna().unique(), categories)
    return rows.merge(classified[["category", "activity", "kind"]], on="category")
