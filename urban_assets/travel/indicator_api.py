"""Comparisons of periods and of trip matrices for DataFrames, by the same code as the assets."""

from datetime import date

import pandas as pd

from urban_assets.errors import UserError
from urban_assets.mobility.frames import require_columns
from urban_assets.settings.indicators import CalibrationSettings
from urban_assets.tables.indicators import DAILY_ZONE_TOTALS
from urban_assets.tables.travel import HBO, TRIP_PURPOSES
from urban_assets.travel.calibration import fit_calibration_factors, get_trip_factors
from urban_assets.travel.comparison import compare_zone_sums, select_comparable_sums
from urban_assets.travel.flows import ENDPOINTS
from urban_assets.travel.indicators import sum_by_day_type
from urban_assets.travel.periods import resolve_period
from urban_assets.travel.survey_comparison import score_survey
from urban_assets.travel.surveys import ObservedTrips, Survey

__all__ = ["calibrate_trips", "compare_periods", "compare_with_survey"]

DEFAULT_SETTINGS = CalibrationSettings()


def compare_periods(
    daily_zone_totals: pd.DataFrame, before: str, after: str, *, min_people: int = 1
) -> pd.DataFrame:
    """Compare each zone's indicators between two periods, as `urban compare` does.

    Args:
        daily_zone_totals: One city's rows of that table, with `date`.
        before: A month such as `2019-04`, a date, or a range such as `2019-04-01..2019-04-07`.
        after: Another period, which shares no date with `before`.
        min_people: A figure that rests on fewer people is withheld.

    Returns:
        A row for each `zone_id`, `day_type` and `indicator`, with `before`, `after`, `change`, its
        90% interval from `change_low` to `change_high`, and `relative_change`. `direction` is `up`
        or `down` for a significant change of at least 5%, and otherwise empty.

    Raises:
        UserError: A column is missing, there are several cities, or the periods are not comparable.

    Example:
        >>> totals = query("data", "FROM daily_zone_totals")  # doctest: +SKIP
        >>> compare_periods(totals, "2019-04", "2019-05").query("direction != ''")  # doctest: +SKIP
    """
    require_columns(daily_zone_totals, ["date", *DAILY_ZONE_TOTALS.columns], "daily_zone_totals")
    if "city" in daily_zone_totals and daily_zone_totals["city"].nunique() > 1:
        raise UserError("daily_zone_totals has several cities; select one with WHERE city = '...'.")
    periods = resolve_period(before, {}), resolve_period(after, {})
    dates = pd.to_datetime(daily_zone_totals["date"]).dt.date
    rows_by_date: dict[date, pd.DataFrame] = dict(iter(daily_zone_totals.groupby(dates)))
    sums = (
        sum_by_day_type(item for item in rows_by_date.items() if item[0] in period)
        for period in periods
    )
    return compare_zone_sums(select_comparable_sums(periods, *sums), min_people)


def compare_with_survey(trips: pd.DataFrame, survey: pd.DataFrame) -> pd.DataFrame:
    """Score trips between zones against a survey's matrix.

    Args:
        trips: A row for each trip, with `origin`, `destination`, and optionally `trip_purpose` and
            `weight`. With `date`, they are averaged over the dates, so select one day type first.
        survey: A day's `trips` by `origin` and `destination`, and optionally by `trip_purpose`.
            Zone ids are matched as text, and only trips between its zones are compared.

    Returns:
        A row for all purposes, then one for each that the survey has. `trip_ratio` is the observed
        trips over the survey's. `r_squared`, `geh_share` (pairs with a GEH under 5) and
        `common_part` are computed after scaling to the survey's total.

    Raises:
        UserError: A column is missing or has invalid values, or no trip is between survey zones.

    Example:
        >>> import pandas as pd
        >>> trips = pd.DataFrame({"origin": [1, 1, 1, 2], "destination": [2, 2, 2, 1]})
        >>> survey = pd.DataFrame({"origin": [1, 2], "destination": [2, 1], "trips": [20, 20]})
        >>> compare_with_survey(trips, survey)[["trip_purpose", "trip_ratio", "common_part"]]
          trip_purpose  trip_ratio  common_part
        0          all         0.1         0.75
    """
    columns = ["trip_purpose", "zone_count", "trip_ratio", "r_squared", "geh_share", "common_part"]
    return pd.DataFrame(score_survey(*_observe_survey(trips, survey)), columns=columns)


def calibrate_trips(
    trips: pd.DataFrame, survey: pd.DataFrame, *, settings: CalibrationSettings = DEFAULT_SETTINGS
) -> pd.DataFrame:
    """Scale weights to a survey's departures, arrivals and trips within zones, for each purpose.

    Args:
        trips: As for `compare_with_survey`.
        survey: As for `compare_with_survey`.
        settings: The `calibration` section of `city.yaml`, of which `max_factor` is used.

    Returns:
        `trips` with the calibrated `weight`.

    Raises:
        UserError: As for `compare_with_survey`.

    Example:
        >>> import pandas as pd
        >>> trips = pd.DataFrame({"origin": [1, 1, 2], "destination": [2, 2, 1]})
        >>> survey = pd.DataFrame({"origin": [1, 2], "destination": [2, 1], "trips": [20, 20]})
        >>> calibrate_trips(trips, survey)["weight"].round().tolist()
        [10.0, 10.0, 20.0]
    """
    factors = fit_calibration_factors(*_observe_survey(trips, survey), settings.max_factor)
    rows = _normalise_rows(trips, "weight", "trips").fillna({"trip_purpose": HBO})
    return trips.assign(weight=rows["weight"].to_numpy() * get_trip_factors(rows, factors))


def _observe_survey(trips: pd.DataFrame, survey_rows: pd.DataFrame) -> tuple[Survey, ObservedTrips]:
    require_columns(survey_rows, ["trips"], "survey")
    survey = Survey.from_trips(_normalise_rows(survey_rows, "trips", "survey").assign(period=None))
    if "trip_purpose" in survey.filters:
        require_columns(trips, ["trip_purpose"], "trips")
    rows = _normalise_rows(trips, "weight", "trips").fillna({"trip_purpose": HBO})
    rows["weight"] /= max(trips["date"].nunique(), 1) if "date" in trips else 1
    observed = survey.sum_trips(rows)
    if not observed.cells.any() or not survey.margins.any():
        raise UserError("No trip is between two zones of the survey. Check that the ids match.")
    return survey, observed


def _normalise_rows(rows: pd.DataFrame, value_column: str, name: str) -> pd.DataFrame:
    """Return the zones as text, `trip_purpose` (null if absent) and `value_column` (else 1)."""
    require_columns(rows, ENDPOINTS, name)
    table = rows[ENDPOINTS].convert_dtypes().astype("str").reset_index(drop=True)
    values = pd.to_numeric(pd.Series(rows.get(value_column, 1.0), rows.index), errors="coerce")
    if not values.between(0, float("inf"), inclusive="left").all():
        raise UserError(f"{name} has a `{value_column}` that is negative or is not a number.")
    purposes = pd.Series(rows.get("trip_purpose"), rows.index).astype("str")
    if unknown_purposes := set(purposes.dropna()).difference(TRIP_PURPOSES):
        raise UserError(
            f"{name} has the trip_purpose {min(unknown_purposes)!r}: use HBW, HBO or NHB."
        )
    return table.assign(trip_purpose=purposes.array, **{value_column: values.to_numpy(float)})
