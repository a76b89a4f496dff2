"""Zone indicators over the publication's dates."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from urban_assets.publish.context import Context
from urban_assets.publish.declarations import Export, LayerStyle, Subject, describe_columns
from urban_assets.publish.disclosure.control import DisclosureControl, ProtectedTable
from urban_assets.publish.disclosure.publication import Publication
from urban_assets.tables.indicators import (
    COUNT_INDICATORS,
    DAILY_ZONE_TOTALS,
    INDICATORS,
    POSITION_ERRORS,
    ZONE_INDICATORS,
)
from urban_assets.travel.indicators import (
    RATIOS,
    estimate_indicators,
    pivot_indicators,
    read_daily_totals,
    sum_by_day_type,
)

ROUNDING_MARGIN = 0.45
"""The half-width of the 90% interval of a uniform rounding error, in steps."""
MAX_DIGITS = 4
"""A zone with thousands of phones has an interval that is narrower than two digits can show."""


def protect_indicators(context: Context) -> dict[str, ProtectedTable]:
    """Return a row for each zone and indicator, and one for each ratio in the whole city.

    The city has no counts, since the published zones could be subtracted from them.
    """
    read_totals = partial(
        read_daily_totals, context.datasets[DAILY_ZONE_TOTALS.name], context.average_dates
    )
    city_totals = ((day, rows.assign(zone_id="")) for day, rows in read_totals())
    position_errors, tables = context.datasets[POSITION_ERRORS.name].to_pandas(), {}
    for name, totals, indicators in (
        ("zone_indicators", read_totals(), INDICATORS),
        ("city_indicators", city_totals, RATIOS),
    ):
        for day_type, sums in list(sum_by_day_type(totals).items())[:1]:
            rows = estimate_indicators(sums, day_type, position_errors, indicators)
            rows = _round_counts(rows[rows["people"] > 0], context)
            tables[name] = get_daily_control(context).protect_statistics(rows, None, MAX_DIGITS)
    return tables


def get_daily_control(context: Context) -> DisclosureControl:
    """Return the disclosure control for statistics whose `people` are the ids of one date."""
    control = context.control
    return replace(control, ids_per_person=context.min_residents / control.min_people)


def _round_counts(rows: pd.DataFrame, context: Context) -> pd.DataFrame:
    """Scale each count to a whole multiple of `min_people` people, and widen its interval.

    Otherwise the difference of two counts could be that of a smaller group. Residents who are
    weighted to the census are exempt, since the census gives their number.
    """
    if context.is_private:
        return rows
    is_rounded = rows["indicator"].isin(COUNT_INDICATORS)
    is_rounded &= (rows["indicator"] != "resident_count") | (not context.is_weighted)
    steps = (rows["value"] * context.control.min_people / rows["people"]).where(is_rounded)
    values = (np.round(rows["value"] / steps) * steps).fillna(rows["value"])
    margins = (ROUNDING_MARGIN * steps).fillna(0)
    return rows.assign(
        value=values,
        low=(values - np.hypot(rows["value"] - rows["low"], margins)).clip(lower=0),
        high=values + np.hypot(rows["high"] - rows["value"], margins),
    )


def build_indicator_table(publication: Publication) -> pd.DataFrame:
    rows, zoning = publication.get_rows("zone_indicators"), publication.metadata.zoning
    table = pivot_indicators(rows)
    return table.assign(
        city=publication.metadata.city,
        geometry=zoning.get_shapes(zoning.get_codes(table["zone_id"])),
    )


SUBJECT = Subject(
    tables=[DAILY_ZONE_TOTALS, POSITION_ERRORS],
    protect=protect_indicators,
    exports=[
        Export(
            "zone_indicators",
            "A zone on an average weekday of the release. A withheld figure is empty",
            {"city": "The city"}
            | describe_columns(
                ZONE_INDICATORS, *(name for name in ZONE_INDICATORS.columns if name != "period")
            ),
            ["zone_indicators"],
            build_indicator_table,
            style=LayerStyle("job_count"),
        )
    ],
)
