"""The agreement of linked trips with surveys, and the factors that calibrate them to one."""

from collections.abc import Collection, Iterator
from datetime import date
from typing import NamedTuple

import numpy as np
import pandas as pd

from urban_assets.day_types import get_day_type
from urban_assets.errors import UserError
from urban_assets.settings import Settings
from urban_assets.tables.indicators import SURVEY_COMPARISON, SURVEY_SCORES
from urban_assets.travel.calibration import fit_calibration_factors
from urban_assets.travel.flows import ENDPOINTS
from urban_assets.travel.surveys import (
    ALL_PURPOSES,
    ObservedTrips,
    Survey,
    list_surveys,
    read_observed_trips,
)
from urban_resources.dataset import Dataset
from urban_resources.notes import add_note

MAX_GEH = 5


class SurveyInputs(NamedTuple):
    """The datasets that the comparison reads, by table name."""

    linked_trips: Dataset
    survey_trips: Dataset
    survey_shares: Dataset
    zones: Dataset


def build_survey_tables(
    inputs: SurveyInputs, dates: Collection[date], settings: Settings
) -> dict[str, pd.DataFrame]:
    """Compute `survey_scores`, `survey_comparison` and `calibration_factors` from `dates`.

    Raises:
        UserError: `calibration.survey` is not a survey that has comparable trips.
    """
    pairs = list(observe_surveys(inputs, dates, settings))
    tables = compare_surveys(pairs)
    if file := settings.calibration.survey:
        candidates = [pair for pair in pairs if pair[0].file == file]
        if not candidates:
            files = ", ".join(sorted({survey.file for survey, _ in pairs})) or "there is none"
            raise UserError(
                f"calibration.survey is {file!r}, which is not a file in surveys/ with trips that "
                f"can be compared ({files})."
            )
        tables["calibration_factors"] = fit_calibration_factors(
            *candidates[0], settings.calibration.max_factor
        )
    return tables


def observe_surveys(
    inputs: SurveyInputs, dates: Collection[date], settings: Settings
) -> Iterator[tuple[Survey, ObservedTrips]]:
    """Yield each survey with the mean trips of the `dates` of its day type. Weekdays come first."""
    trips, shares, zones = (dataset.to_pandas() for dataset in inputs[1:])
    surveys = list_surveys(trips, shares, zones, settings.trips.time_periods)
    day_types = {
        day: get_day_type(day, settings.activity.weekend, settings.holidays)
        for day in sorted(dates)
    }
    for survey in sorted(surveys, key=lambda survey: survey.day_type != "weekday"):
        survey_dates = [day for day, day_type in day_types.items() if day_type == survey.day_type]
        observed = survey_dates and read_observed_trips(inputs.linked_trips, survey, survey_dates)
        if observed and observed.cells.any():
            yield survey, observed
        else:
            add_note(f"No {survey.day_type} trips can be compared with surveys/{survey.file}.")


def compare_surveys(pairs: Collection[tuple[Survey, ObservedTrips]]) -> dict[str, pd.DataFrame]:
    """Return `survey_scores` and `survey_comparison`."""
    scores = [row for pair in pairs for row in score_survey(*pair)]
    shares = [row for pair in pairs for row in _compare_shares(*pair).to_dict("records")]
    return {
        table.name: pd.DataFrame(rows, columns=list(table.columns))
        for table, rows in ((SURVEY_SCORES, scores), (SURVEY_COMPARISON, shares))
    }


def score_survey(survey: Survey, observed: ObservedTrips) -> Iterator[dict[str, object]]:
    """Yield the rows of `survey_scores`: one for all purposes, then one for each."""
    if survey.cells is None:
        return
    purposes = list(survey.filters.get("trip_purpose", ()))
    zone_count = len(set(survey.zone_mapping.values()))
    people = observed.margins.loc["trip_purpose", "people"]
    for purpose in [ALL_PURPOSES, *purposes] if len(purposes) != 1 else purposes:
        expected_cells, observed_cells = (
            cells[(cells.index.get_level_values(0) == purpose) | (purpose == ALL_PURPOSES)]
            .groupby(level=ENDPOINTS)
            .sum()
            for cells in (survey.cells, observed.cells)
        )
        if expected_cells.any() and observed_cells.any():
            yield {
                "file": survey.file,
                "day_type": survey.day_type,
                "trip_purpose": purpose,
                "zone_count": zone_count,
                **score_matrix(observed_cells, expected_cells, zone_count**2),
                "survey_mean_km": survey.measure_mean_km(expected_cells),
                "observed_mean_km": survey.measure_mean_km(observed_cells),
                "people": people.get(purpose, people.max()),
            }


def score_matrix(observed: pd.Series, expected: pd.Series, pair_count: int) -> dict[str, float]:
    """Score two sparse matrices of `pair_count` cells, with `observed` scaled to the same total."""
    trip_ratio = observed.sum() / expected.sum()
    cells = pd.concat([observed / trip_ratio, expected], axis=1).fillna(0).to_numpy(float)
    cells = cells[cells.any(axis=1)]
    sums = cells.sum(axis=0)
    scatter = cells.T @ cells - np.outer(sums, sums) / pair_count
    variance_product = scatter[0, 0] * scatter[1, 1]
    geh = np.sqrt(2 * (cells[:, 0] - cells[:, 1]) ** 2 / cells.sum(axis=1))
    return {
        "trip_ratio": trip_ratio,
        "r_squared": scatter[0, 1] ** 2 / variance_product if variance_product > 0 else np.nan,
        "geh_share": (geh < MAX_GEH).mean(),
        "common_part": min(compute_common_part(observed / trip_ratio, expected), 1),
    }


def compute_common_part(observed: pd.Series, expected: pd.Series) -> float:
    """Return the common part of commuters of two sparse matrices: 2 Σ min(a, b) / (Σ a + Σ b)."""
    observed, expected = observed.align(expected, fill_value=0)
    return float(2 * np.minimum(observed, expected).sum() / (observed.sum() + expected.sum()))


def _compare_shares(survey: Survey, observed: ObservedTrips) -> pd.DataFrame:
    rows = observed.margins.rename(columns={"trips": "observed_share"})
    rows = rows.join(survey.margins.rename("survey_share"), how="outer").fillna(0)
    shares = rows[["survey_share", "observed_share"]]
    rows[shares.columns] = (shares / shares.groupby(level="dimension").transform("sum")).fillna(0)
    rows = rows.reset_index().astype({"people": int})
    rows = rows[rows["dimension"].isin(survey.dimensions)]
    return rows.assign(file=survey.file, day_type=survey.day_type)
