"""Telling a failure of the feed or of some towers from a change in where people are."""

from collections.abc import Sequence
from datetime import date

import numpy as np
import pandas as pd
from scipy.ndimage import maximum_filter1d

from urban_assets.clock import get_local_hour_starts
from urban_assets.geo.plane import compute_distance_m
from urban_assets.geo.squares import Squares
from urban_assets.geo.zoning import Zoning
from urban_resources.dataset import Dataset
from urban_resources.notes import add_note

MIN_RECORD_RATIO, MIN_EXPECTED_RECORDS = 0.7, 50
SITE_SQUARES = Squares(200)
"""Positions are pooled, so that a feed of GPS fixes has recurring sites too."""
SITE_RADIUS_M, FALLBACK_RADIUS_M = 700, 2500
MIN_SILENT_SHARE = 0.6
SITE_COUNTS_SQL = """
SELECT round(lon, 4) AS lon, round(lat, 4) AS lat, span_index,
    count(*) FILTER (date = $1) AS observed, count(*) FILTER (date <> $1) AS expected
FROM raw_mps JOIN hours USING (date)
WHERE epoch_us(time) >= start_us AND epoch_us(time) < stop_us GROUP BY ALL
"""


def find_outage_hours(
    signalling_tally: Dataset, dates: Sequence[date], timezone: str
) -> np.ndarray:
    """Return, by date and hour, whether the feed lacks many records then or an hour away."""
    tally = signalling_tally.select_dates(dates).to_pandas(["date", "hour", "outcome", "rows"])
    kept = tally[tally["outcome"] == "kept"]
    counts = np.zeros((len(dates), 24))
    # A DST transition shifts the hours by one, which the adjacent hours allow for.
    np.add.at(
        counts,
        (pd.Index(dates).get_indexer(kept["date"]), kept["hour"].clip(upper=23)),
        kept["rows"],
    )
    profile = np.median(counts, axis=0)
    ratios = (counts + 1) / (profile + 1)
    # The upper quartile is a date's usual volume even if the outage lasts most of it.
    is_low = ratios < MIN_RECORD_RATIO * np.quantile(ratios, 0.75, axis=1, keepdims=True)
    is_outage = is_low & (profile >= MIN_EXPECTED_RECORDS)
    return np.asarray(maximum_filter1d(is_outage, 3, axis=1))


def drop_local_outages(
    spans: pd.DataFrame, raw_mps: Dataset, zoning: Zoning, dates: Sequence[date], timezone: str
) -> pd.DataFrame:
    """Drop the empty spans that silent towers explain, and the full ones of zones next to them.

    When people leave, every tower has fewer records. In an outage some have none, and phones fall
    back on their neighbours. `dates` are the date of `spans` and then its like days.
    """
    empty_spans = spans[spans["score"] < 0]
    if empty_spans.empty:
        return spans
    day, like_day = dates[0], min(dates[1:], key=lambda other: abs(other - dates[0]))
    hour_ranges = empty_spans[["hour_from", "hour_to"]].apply(tuple, axis=1)
    span_indices, unique_ranges = pd.factorize(hour_ranges)
    hours = pd.DataFrame(
        [
            (index, each_day, *get_local_hour_starts(each_day, hour_range, timezone))
            for index, hour_range in enumerate(unique_ranges)
            for each_day in (day, like_day)
        ],
        columns=["span_index", "date", "start_us", "stop_us"],
    )
    counts = raw_mps.select_dates([day, like_day]).query(SITE_COUNTS_SQL, day, hours=hours)
    counts["site"] = SITE_SQUARES.locate_points(counts["lon"], counts["lat"])
    sites = counts.groupby(["span_index", "site"], as_index=False)[["observed", "expected"]].sum()
    site_lon, site_lat = SITE_SQUARES.get_centres(sites["site"])
    site_zones = zoning.locate_points(site_lon, site_lat)

    zones = zoning.get_codes(spans["zone_id"])
    lon, lat = zoning.get_centres(zones)
    is_dropped = np.zeros(len(spans), bool)
    for row, span_index in zip(empty_spans.index, span_indices, strict=True):
        is_near = compute_distance_m(site_lon, site_lat, lon[row], lat[row]) <= SITE_RADIUS_M
        nearby = sites[(is_near | (site_zones == zones[row])) & (sites["span_index"] == span_index)]
        deficits = (nearby["expected"] - nearby["observed"]).clip(lower=0)
        if deficits[nearby["observed"] == 0].sum() > MIN_SILENT_SHARE * deficits.sum():
            span = spans.loc[row]
            is_concurrent = (spans["hour_from"] < span["hour_to"]) & (
                spans["hour_to"] > span["hour_from"]
            )
            is_dropped |= is_concurrent & (
                compute_distance_m(lon, lat, lon[row], lat[row]) <= FALLBACK_RADIUS_M
            )
            add_note(
                f"Towers in zone {span['zone_id']} were silent on {day} from "
                f"{span['hour_from']}:00 to {span['hour_to']}:00. This is treated as an outage, "
                "and not as an empty zone."
            )
    return spans[~is_dropped]
