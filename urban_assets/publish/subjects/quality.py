"""The volume, extent and quality of the input."""

import pandas as pd

from urban_assets.ingest.input_checks import check_days
from urban_assets.publish.batches import Batch
from urban_assets.publish.completeness import HOURLY_COLUMNS
from urban_assets.publish.context import Context
from urban_assets.publish.declarations import Counts, Subject
from urban_assets.publish.disclosure.control import DisclosureControl, ProtectedTable
from urban_assets.publish.disclosure.hierarchy import Hierarchy
from urban_assets.publish.disclosure.metrics import protect_input_metrics
from urban_assets.publish.disclosure.mobility import MAP_AREAS, locate_map_squares
from urban_assets.tables.inputs import CHECKIN_TALLY, RAW_CHECKINS, SIGNALLING_TALLY
from urban_assets.tables.mobility import DEVICE, USER_ANCHORS, USER_DAYS

HOURLY_TABLES = {"checkins": CHECKIN_TALLY, "signalling": SIGNALLING_TALLY}
IGNORED_OUTCOMES = ["superseded", "expired"]
"""Outcomes that result from later files or from retention, and are not defects in the data."""
COVERAGE_QUERY = """
    SELECT date, count(*) AS people, sum(coverage) AS coverage
    FROM user_days ANTI JOIN (FROM user_anchors WHERE user_group = ?) USING (user_id, date)
    GROUP BY date
"""


def read_signalling_days(batch: Batch) -> pd.DataFrame:
    groups = batch.read_rows(USER_ANCHORS, ["user_group"])
    rows = batch.read_rows(USER_DAYS).merge(groups[groups["user_group"] == DEVICE], how="left")
    return rows[rows["user_group"].isna()].assign(weight=1.0)


def read_checkin_days(batch: Batch) -> pd.DataFrame:
    return batch.read_rows(RAW_CHECKINS).drop_duplicates().assign(weight=1.0)


def read_checkins(batch: Batch) -> pd.DataFrame:
    return locate_map_squares(batch.read_rows(RAW_CHECKINS, ["lon", "lat"])).assign(weight=1.0)


def protect_quality(context: Context) -> dict[str, ProtectedTable]:
    """Publish the share of hours in which phones are heard, the excluded dates and the checks."""
    control, datasets = context.control, context.datasets
    days = pd.DataFrame(columns=["people", "coverage"], dtype=float)
    if (user_days := datasets["user_days"]).row_count:
        anchors = datasets["user_anchors"]
        days = user_days.query(COVERAGE_QUERY, DEVICE, user_anchors=anchors).set_index("date")
    included = days.drop(context.excluded_dates, errors="ignore")
    coverage = {
        "share": [included["coverage"].sum() / max(included["people"].sum(), 1)],
        "people": included["people"].max(),
    }
    exclusions = [(day.toordinal(), days["people"].get(day, 0)) for day in context.excluded_dates]
    one_date_control = DisclosureControl(
        control.min_people, context.min_residents / control.min_people
    )
    daily_counts = {source: context.tables.get(f"{source}_days") for source in HOURLY_TABLES}
    return {
        "coverage": one_date_control.protect_statistics(pd.DataFrame(coverage).dropna()),
        "incomplete_dates": one_date_control.protect_statistics(
            pd.DataFrame(exclusions, columns=["day", "people"])
        ),
        **protect_input_metrics(control, *_summarise_hourly_counts(context), daily_counts),
    }


def _summarise_hourly_counts(context: Context) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the row count by source and outcome, and the failed checks by source and date.

    The checks are rerun because `data_quality` compares with dates outside the publication.
    """
    outcomes, failures = [], []
    for source, table in HOURLY_TABLES.items():
        counts = context.datasets[table.name].to_pandas(HOURLY_COLUMNS)
        counts = counts[~counts["outcome"].isin(IGNORED_OUTCOMES)]
        totals = counts.groupby("outcome", as_index=False)["rows"].sum().assign(source=source)
        outcomes.append(totals.sort_values("rows", ascending=False, kind="stable"))
        if len(counts):
            failures += [
                (source, failure.check_name, failure.day.toordinal())
                for failure in check_days(source, counts)
                if failure.day
            ]
    checks = pd.DataFrame(failures, columns=["source", "check_name", "day"])
    checks = checks.astype({"source": "str", "day": float})
    return pd.concat(outcomes, ignore_index=True), checks


SUBJECT = Subject(
    tables=list(HOURLY_TABLES.values()),
    counts=[
        Counts("signalling_days", read_signalling_days, Hierarchy(["day"]), is_daily_mean=False),
        Counts("checkins_days", read_checkin_days, Hierarchy(["day"]), "checkins", False),
        Counts("checkins", read_checkins, Hierarchy([MAP_AREAS]), "checkins", False),
    ],
    protect=protect_quality,
)
