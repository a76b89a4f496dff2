"""The part of a zone total's error that does not shrink with more phones.

All phones at one venue use the same towers, so a large venue near a border is assigned to the wrong
zone as a whole. The error is estimated by the change in each total when all places are shifted.
"""

import math
from datetime import date

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from urban_assets.geo.plane import METRES_PER_DEGREE, FloatArray
from urban_assets.geo.zoning import OUTSIDE, Zones, Zoning, load_zoning
from urban_assets.settings import Settings
from urban_assets.tables.indicators import COUNT_INDICATORS
from urban_assets.travel.flows import expand_hours
from urban_assets.travel.panel import read_user_rows
from urban_assets.travel.zone_totals import POPULATION_HOURS
from urban_resources.buckets import ALL_BUCKETS
from urban_resources.dataset import Dataset

SHIFT_TO_RADIUS_RATIO = 0.4
"""The shift as a share of a stay's radius. It was fitted on a simulated city."""
SHIFT_ANGLES = (np.arange(8) + 0.5) * np.pi / 4
MAX_STAY_COUNT = 500_000
STAY_COLUMNS = ["user_id", "started_at", "finished_at", "lon", "lat", "radius_m", "anchor"]


def estimate_position_errors(
    stay_places: Dataset, zones: Dataset, settings: Settings
) -> pd.DataFrame | None:
    """Compute `position_errors` from the date of `stay_places` that has the most stays."""
    row_counts = stay_places.count_rows_by_date()
    if not any(row_counts.values()):
        return None
    day = max(row_counts, key=row_counts.__getitem__)
    buckets = ALL_BUCKETS.split(math.ceil(row_counts[day] / MAX_STAY_COUNT))[0]
    stays = read_user_rows(stay_places.select_buckets(buckets), day, STAY_COLUMNS)
    places = _sum_by_place(stays, day, settings.timezone)
    return _measure_shift_errors(places, load_zoning(zones, settings.flows.cell_m))


def get_relative_errors(
    position_errors: pd.DataFrame, zone_ids: ArrayLike, indicator: str
) -> FloatArray:
    """Return the error of `indicator` in each zone. An unknown zone gets the median, or else 0."""
    errors = position_errors.set_index("zone_id")[indicator].astype(float)
    return np.asarray(errors.reindex(zone_ids).fillna(errors.median()).fillna(0))


def _sum_by_place(stays: pd.DataFrame, day: date, timezone: str) -> pd.DataFrame:
    """Return each person's places, with what each adds to the `COUNT_INDICATORS`."""
    stay_hours = expand_hours(stays.reset_index(), ["index"], day, timezone)
    for name, hours in POPULATION_HOURS.items():
        stay_indices = stay_hours["index"][stay_hours["hour"].isin(hours)]
        stays[name] = np.bincount(stay_indices, minlength=len(stays))
    stays = stays.assign(
        resident_count=stays["anchor"] == "H",
        job_count=stays["anchor"] == "W",
        arrival_count=stays.duplicated("person"),
    )
    aggregations = dict.fromkeys(["radius_m", "resident_count", "job_count"], "max")
    aggregations |= dict.fromkeys([*POPULATION_HOURS, "arrival_count"], "sum")
    return stays.groupby(["person", "lon", "lat"], as_index=False).agg(aggregations)


def _measure_shift_errors(places: pd.DataFrame, zoning: Zoning) -> pd.DataFrame:
    values = places[list(COUNT_INDICATORS)].astype(float)
    codes = zoning.locate_points(places["lon"], places["lat"])
    shifts_degrees = SHIFT_TO_RADIUS_RATIO * places["radius_m"] / METRES_PER_DEGREE
    if isinstance(zoning, Zones):  # Census weights correct the number of homes in each zone.
        has_census = np.append(zoning.table["population"].notna(), False)[codes]
        shifts_degrees = shifts_degrees.mask(places["resident_count"] & has_census, 0)
    variances = []
    for angle in SHIFT_ANGLES:
        shifted_codes = zoning.locate_points(
            places["lon"] + shifts_degrees * np.cos(angle) / np.cos(np.radians(places["lat"])),
            places["lat"] + shifts_degrees * np.sin(angle),
        )
        is_moved = shifted_codes != codes
        changes = pd.concat([values[is_moved], -values[is_moved]])
        changes.index = np.append(shifted_codes[is_moved], codes[is_moved])
        # The sum of squares is the part that is independent between people. The sampling variance
        # already includes it.
        variances.append(changes.groupby(level=0).sum() ** 2 - (changes**2).groupby(level=0).sum())
    totals = values.groupby(codes).sum().drop(OUTSIDE, errors="ignore")
    variance = pd.concat(variances).groupby(level=0).sum().reindex(totals.index, fill_value=0)
    errors = np.sqrt(variance.clip(lower=0) / len(SHIFT_ANGLES)) / totals.clip(lower=1)
    return errors.clip(upper=1).assign(zone_id=zoning.get_names(totals.index))
