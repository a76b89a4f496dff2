"""Expansion weights that scale a panel of residents to the census, by home zone."""

from collections.abc import Sequence
from datetime import date

import numpy as np
import pandas as pd

from urban_assets.geo.plane import FloatArray
from urban_assets.geo.squares import Codes
from urban_assets.geo.zoning import OUTSIDE, Zones, load_zoning
from urban_assets.tables.mobility import DEVICE, RESIDENT
from urban_assets.travel.panel import (
    ANCHOR_COLUMNS,
    Cohorts,
    Mask,
    read_user_rows,
    select_usual_dates,
)
from urban_resources.dataset import Dataset
from urban_resources.notes import add_note

# Sums of multiples of this are exact, so they do not depend on how users are split into ranges.
WEIGHT_RESOLUTION = 2.0**-20
MAX_RATIO_TO_MEDIAN = 3
MIN_EXPECTED_RESIDENTS = 20
"""A zone that would have this many residents at the mean weight does not have none by chance."""


def compute_census_weights(
    user_anchors: Dataset, zones: Dataset, day: date
) -> dict[str, pd.DataFrame]:
    """Compute `census_weights` for `day`; no table if no zone has a population.

    A zone's weight is its population over its panel, times one factor for the city. The factor
    makes the residents seen on a usual date sum to the census, so that it corrects for silent
    phones and for zones with no panel, and a date on which fewer are seen has a lower total.

    Args:
        user_anchors: The anchor window of `day`.
        zones: The `zones` table.
        day: The local date.
    """
    zoning = load_zoning(zones)
    if not isinstance(zoning, Zones) or zoning.table["population"].isna().all():
        return {}
    dates = sorted(
        {day, *(day for day, count in user_anchors.count_rows_by_date().items() if count)}
    )
    cohorts, day_index = Cohorts.from_dataset(user_anchors, zones, dates, day), dates.index(day)
    id_segments, feed_segments = cohorts.find_segments()
    id_dates, feed_dates = (index == index[day_index] for index in (id_segments, feed_segments))
    if day_index and not feed_dates[day_index - 1]:
        add_note(
            f"The number of phones changes sharply on {day}. This is treated as a change in the "
            "feed and not in the population, so the census weights are calibrated again."
        )

    table = zoning.table[["zone_id", "population"]]
    has_census = np.append(table["population"].notna(), False)[cohorts.zones]  # OUTSIDE is -1.

    is_seen_resident = cohorts.is_resident & cohorts.is_seen[:, day_index]
    residents, panel_sizes = (
        np.bincount(cohorts.zones[mask], cohorts.id_counts[mask], len(table)).astype(np.int64)
        for mask in (has_census & is_seen_resident, cohorts.select_panel(has_census, id_dates))
    )
    table = table.assign(residents=residents, weight=np.nan, panel_size=panel_sizes)
    if table["population"][panel_sizes > 0].sum():
        table["weight"] = table["population"] / np.where(panel_sizes > 0, panel_sizes, np.nan)
        zone_weights = np.append(table["weight"].fillna(0), 0)[cohorts.zones]
        weights = np.where(cohorts.is_resident, zone_weights, compute_mean_weight(table))
        usual_total = _estimate_usual_total(
            cohorts, weights * has_census, has_census, feed_segments, id_dates, feed_dates
        )
        table["weight"] *= _sum_represented_census(table) / usual_total if usual_total else 1
    return {"census_weights": table.dropna(subset="population")}


def read_weighted_users(
    user_anchors: Dataset,
    census_weights: Dataset,
    zones: Dataset,
    day: date,
    columns: Sequence[str] = (),
    min_residents: int = 1,
) -> pd.DataFrame:
    """Return the anchors of the bucket range of `user_anchors` on `day`, with each `weight`.

    The index is `person`, the hash of `user_id`. A device has the weight 0. On a date that is not
    scaled to the census, everyone else has 1.

    Args:
        user_anchors: The table, restricted to the users to read.
        census_weights: The table, including `day`.
        zones: The table.
        day: The local date.
        columns: The columns to read besides `ANCHOR_COLUMNS`.
        min_residents: See `trim_weights`.
    """
    users = read_user_rows(user_anchors, day, [*ANCHOR_COLUMNS, *columns]).set_index("person")
    zoning, weights = load_zoning(zones), census_weights.select_dates([day]).to_pandas()
    users["weight"] = 1.0
    if isinstance(zoning, Zones) and weights["weight"].gt(0).any():
        users["weight"] = compute_user_weights(users, zoning, trim_weights(weights, min_residents))
    return users.assign(weight=users["weight"].mask(users["user_group"] == DEVICE, 0))


def trim_weights(weights: pd.DataFrame, min_residents: int) -> pd.DataFrame:
    """Cap one date's weights in zones with under `min_residents`, who would be traceable.

    All weights are then scaled by one factor, so that the panel's total is unchanged.
    """
    observed = weights[weights["weight"] > 0]
    if observed.empty:
        return weights
    max_weight = MAX_RATIO_TO_MEDIAN * np.quantile(
        observed["weight"], 0.5, weights=observed["panel_size"], method="inverted_cdf"
    )
    is_outlier = (weights["residents"] < min_residents) & (weights["weight"] > max_weight)
    trimmed = weights.assign(weight=weights["weight"].mask(is_outlier, max_weight))
    scale = compute_mean_weight(weights) / compute_mean_weight(trimmed)
    return trimmed.assign(weight=trimmed["weight"] * scale)


def compute_user_weights(anchors: pd.DataFrame, zones: Zones, weights: pd.DataFrame) -> FloatArray:
    """Return the weight of each row of `anchors`, from the `weights` of the same date.

    Commuters, visitors, and residents of zones with no population get the mean weight, which is
    the inverse of the operator's market share. A resident with no home gets 0, since other
    residents' weights already sum to the census.
    """
    is_resident = anchors["user_group"] == RESIDENT
    home_zones = zones.locate_points(anchors["home_lon"], anchors["home_lat"])
    zone_ids = pd.Series(zones.get_names(np.where(is_resident, home_zones, OUTSIDE)))
    user_weights = zone_ids.map(weights.set_index("zone_id")["weight"]).astype(float)
    user_weights = user_weights.fillna(compute_mean_weight(weights))
    user_weights = np.where(is_resident & anchors["home_lon"].isna(), 0, user_weights)
    return np.asarray(np.round(user_weights / WEIGHT_RESOLUTION) * WEIGHT_RESOLUTION)


def list_weighted_dates(census_weights: Dataset) -> list[date]:
    """Return the dates that are scaled to the census. On any other, every weight is 1."""
    weights = census_weights.to_pandas(["date", "weight"])
    return sorted(set(weights["date"][weights["weight"] > 0]))


def _estimate_usual_total(
    cohorts: Cohorts,
    weights: FloatArray,
    has_census: Mask,
    feed_segments: Codes,
    id_dates: Mask,
    feed_dates: Mask,
) -> float:
    """Return the sum of `weights` over the residents who are seen on a usual date.

    Args:
        cohorts: The ids of the window.
        weights: Each cohort's weight, which is valid on `id_dates`.
        has_census: The cohorts whose home or lodging is in a zone with a population.
        feed_segments: The feed segment of each date.
        id_dates: The id segment of the date being calibrated.
        feed_dates: Its feed segment.
    """
    # Residents with no known home are included, since their share rises when ids rotate.
    counts = cohorts.sum_by_date(cohorts.is_resident | cohorts.has_home)
    usual_dates = select_usual_dates(counts, id_dates)
    # Counts are comparable across a rotation, so an absence that spans one is still measured.
    count_ratio = counts[select_usual_dates(counts, feed_dates)].mean() / counts[usual_dates].mean()
    # Visitors pass for residents soon after a feed change, so use the longest segment's share.
    census_counts = cohorts.sum_by_date(has_census)
    reference_dates = feed_segments == np.bincount(feed_segments, census_counts > 0).argmax()
    panel_counts = cohorts.sum_by_date(cohorts.select_panel(has_census, reference_dates))
    usual_panel_count = panel_counts[select_usual_dates(panel_counts, reference_dates)].mean()
    usual_census_count = census_counts[select_usual_dates(counts, reference_dates)].mean()
    panel_share = usual_panel_count / usual_census_count if usual_census_count else 1
    return float(cohorts.sum_by_date(weights)[usual_dates].mean() * count_ratio * panel_share)


def _sum_represented_census(weights: pd.DataFrame) -> float:
    """Return the census, including that of zones with no panel unless the feed excludes them."""
    populations, is_empty = weights["population"], weights["panel_size"] == 0
    census = populations.sum()
    is_uncovered = is_empty & (populations >= MIN_EXPECTED_RESIDENTS * compute_mean_weight(weights))
    if populations[is_uncovered].sum() > census / 2:
        add_note(
            "Most of the census lives in large zones where no resident was seen. They are treated "
            "as outside the signalling's coverage, and their population is not counted."
        )
        return float(populations[~is_uncovered].sum())
    if populations[is_empty].sum() > census / 10:
        add_note(
            "Over a tenth of the census lives in zones where no resident was seen, so their "
            "population is distributed over the other zones. Use larger zones in zones/."
        )
    return float(census)


def compute_mean_weight(weights: pd.DataFrame) -> float:
    """Return the mean weight of the panel, from one date's `census_weights`."""
    return float((weights["weight"] * weights["panel_size"]).sum() / weights["panel_size"].sum())
