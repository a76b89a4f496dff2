"""The agreement with surveys. No pair of zones, and no zone's total, is published from it."""

import pandas as pd

from urban_assets.publish.context import Context
from urban_assets.publish.declarations import Subject
from urban_assets.publish.disclosure.control import ProtectedTable
from urban_assets.publish.subjects.indicators import get_daily_control
from urban_assets.tables.indicators import SURVEY_COMPARISON, SURVEY_SCORES
from urban_assets.tables.surveys import SURVEY_SHARES, SURVEY_TRIPS
from urban_assets.tables.travel import LINKED_TRIPS
from urban_assets.travel.flows import ENDPOINTS
from urban_assets.travel.survey_comparison import SurveyInputs, compare_surveys, observe_surveys


def recompute_comparison(context: Context) -> dict[str, pd.DataFrame]:
    inputs = SurveyInputs(*(context.datasets[name] for name in SurveyInputs._fields))
    return compare_surveys(list(observe_surveys(inputs, context.average_dates, context.settings)))


def protect_comparison(context: Context) -> dict[str, ProtectedTable]:
    scores, shares = (context.frames[table.name] for table in (SURVEY_SCORES, SURVEY_COMPARISON))
    if shares.empty:
        return {}
    files = sorted(set(shares["file"]))
    labels = {
        file: file if context.is_private else str(index + 1) for index, file in enumerate(files)
    }
    calibration_file, control = (
        context.settings.calibration.survey,
        get_daily_control(context),
    )
    scores, shares = (
        rows.assign(file=rows["file"].map(labels), is_calibrated=rows["file"] == calibration_file)
        for rows in (scores, shares.rename(columns={"observed_share": "share"}))
    )
    if not context.is_private:
        shares = shares[~shares["dimension"].isin(ENDPOINTS)]
    return {
        "survey_scores": control.protect_statistics(scores),
        "survey_comparison": control.protect_shares(shares, ["file", "day_type", "dimension"]),
    }


SUBJECT = Subject(
    tables=[LINKED_TRIPS, SURVEY_TRIPS, SURVEY_SHARES],
    frames=[SURVEY_SCORES, SURVEY_COMPARISON],
    recompute=recompute_comparison,
    protect=protect_comparison,
    settings=["calibration.survey", "trips.time_periods"],
)
