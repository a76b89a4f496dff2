"""Calibration of trip weights to a survey, by iterative proportional fitting.

The factors are fitted once and apply to every date, so differences between dates are preserved.
"""

import numpy as np
import pandas as pd

from urban_assets.errors import UserError
from urban_assets.geo.plane import FloatArray
from urban_assets.tables.indicators import CALIBRATION_FACTORS
from urban_assets.tables.travel import TRIP_PURPOSES
from urban_assets.travel.flows import ENDPOINTS
from urban_assets.travel.surveys import ALL_PURPOSES, ObservedTrips, Survey

MAX_ITERATIONS = 100
TOLERANCE = 1e-4
FACTOR_COLUMNS = ["purpose_factor", "origin_factor", "destination_factor", "within_zone_factor"]


def fit_calibration_factors(
    survey: Survey, observed: ObservedTrips, max_factor: float
) -> pd.DataFrame:
    """Return `calibration_factors`, with which `observed` has the survey's margins.

    For a matrix, those are each purpose's departures, arrivals and share of trips within a zone.
    For a survey of shares, they are the shares of the trip purposes.
    """
    if periods := survey.filters.get("time_period"):
        raise UserError(
            f"calibration.survey is {survey.file!r}, which covers only {', '.join(periods)}. "
            "The factors apply to all hours, so they need a survey of the whole day."
        )
    if survey.cells is None:
        return _fit_purpose_shares(survey, observed)
    zones = pd.DataFrame(sorted(survey.zone_mapping.items()), columns=["zone_id", "survey_zone_id"])
    zone_ids, observed_rows = (
        pd.Index(zones["survey_zone_id"].unique()),
        observed.cells.reset_index(),
    )
    tables = [pd.DataFrame(columns=list(CALIBRATION_FACTORS.columns))]
    for survey_purpose, expected_rows in survey.cells.reset_index().groupby("trip_purpose"):
        purposes = TRIP_PURPOSES if survey_purpose == ALL_PURPOSES else [survey_purpose]
        rows = observed_rows[observed_rows["trip_purpose"].isin(purposes)]
        if rows["trips"].any() and expected_rows["trips"].any():
            factors = _fit_margins(rows, expected_rows, zone_ids, max_factor)
            table = zones.join(factors, on="survey_zone_id")
            tables += [table.assign(trip_purpose=purpose) for purpose in purposes]
    return pd.concat(tables[1:] or tables, ignore_index=True)


def get_trip_factors(trips: pd.DataFrame, calibration_factors: pd.DataFrame) -> FloatArray:
    """Return the multiplier of each trip's weight, which is 1 if there are no factors.

    Args:
        trips: Rows with `origin`, `destination` and `trip_purpose`, as in `linked_trips`.
        calibration_factors: The table.
    """
    factors = np.ones(len(trips))
    for purpose, rows in calibration_factors.groupby("trip_purpose"):
        has_purpose = (trips["trip_purpose"] == purpose).to_numpy()
        zones = rows.assign(survey_zone=pd.factorize(rows["survey_zone_id"])[0])
        zones = zones.set_index("zone_id")[["survey_zone", *FACTOR_COLUMNS]].astype(float)
        origins, destinations = (
            zones.reindex(trips[name][has_purpose]).reset_index(drop=True) for name in ENDPOINTS
        )
        is_within_zone = origins["survey_zone"] == destinations["survey_zone"]
        factors[has_purpose] = (
            zones["purpose_factor"].iloc[0]
            * origins["origin_factor"].fillna(1)
            * destinations["destination_factor"].fillna(1)
            * origins["within_zone_factor"].where(is_within_zone, 1)
        )
    return factors


def _fit_purpose_shares(survey: Survey, observed: ObservedTrips) -> pd.DataFrame:
    """Redistribute the trips among the purposes that both have, and keep their total."""
    if "trip_purpose" not in survey.dimensions:
        raise UserError(
            f"calibration.survey is {survey.file!r}, which has shares of activities. Calibration "
            "needs trips between zones, or shares of HBW, HBO and NHB."
        )
    totals = survey.margins["trip_purpose"], observed.margins.loc["trip_purpose", "trips"]
    rows = pd.concat(totals, axis=1, keys=["expected", "observed"]).query("expected * observed > 0")
    shares = rows / rows.sum()
    table = pd.DataFrame(1.0, rows.index.rename("trip_purpose"), FACTOR_COLUMNS)
    table["purpose_factor"] = shares["expected"] / shares["observed"]
    return table.reset_index().assign(zone_id=None, survey_zone_id=None)


def _fit_margins(
    observed: pd.DataFrame, expected: pd.DataFrame, zone_ids: pd.Index, max_factor: float
) -> pd.DataFrame:
    """Return `FACTOR_COLUMNS` by zone. All but the factor of the total are bounded."""
    observed_keys, expected_keys = (
        [
            *(zone_ids.get_indexer(rows[name]) for name in ENDPOINTS),
            (rows["origin"] == rows["destination"]).to_numpy(int),
        ]
        for rows in (observed, expected)
    )
    size = max(len(zone_ids), 2)
    targets = [np.bincount(keys, expected["trips"], size) for keys in expected_keys]
    factors, total_factor = np.ones((len(targets), size)), 1.0
    trips, expected_total = observed["trips"].to_numpy(float, copy=True), expected["trips"].sum()
    for _ in range(MAX_ITERATIONS):
        previous_factors = factors.copy()
        for margin_factors, keys, target in zip(factors, observed_keys, targets, strict=True):
            total_factor *= (scale := expected_total / trips.sum())
            totals = np.bincount(keys, trips := trips * scale, size)
            ratios = np.divide(target, totals, out=np.ones(size), where=totals > 0)
            # The bounds apply about the mean, or the factors would drift against `total_factor`.
            updated_factors = margin_factors * ratios
            updated_factors /= np.average(updated_factors, weights=totals / margin_factors) or 1
            updated_factors = updated_factors.clip(1 / max_factor, max_factor)
            trips *= (updated_factors / margin_factors)[keys]
            margin_factors[:] = updated_factors
        if np.allclose(factors, previous_factors, rtol=TOLERANCE):
            break
    origin_factors, destination_factors, (between_factor, within_factor, *_) = factors
    columns = (
        total_factor * between_factor * expected_total / trips.sum(),
        origin_factors[: len(zone_ids)],
        destination_factors[: len(zone_ids)],
        within_factor / between_factor,
    )
    return pd.DataFrame(dict(zip(FACTOR_COLUMNS, columns, strict=True)), zone_ids)
