"""The text and the file that `urban compare` writes."""

from collections.abc import Sequence
from pathlib import Path
from textwrap import fill
from typing import NamedTuple

import numpy as np
import pandas as pd
import shapely

from urban_assets.errors import UserError
from urban_assets.geo.zoning import Zoning, load_zoning
from urban_assets.landing.ledger import Ledger
from urban_assets.landing.warehouse import open_dataset
from urban_assets.publish.context import MAX_IDS_PER_DATE
from urban_assets.publish.disclosure.lifetimes import Lifetimes
from urban_assets.querying import save_frame
from urban_assets.tables.activity import UAIM_PREDICTIONS
from urban_assets.tables.indicators import DAILY_ZONE_TOTALS
from urban_assets.tables.places import ZONES
from urban_assets.travel.comparison import compare_zone_sums, select_comparable_sums
from urban_assets.travel.indicators import RATIOS, read_daily_totals, sum_by_day_type
from urban_assets.travel.periods import Period, resolve_period
from urban_resources.dataset import Dataset
from urban_resources.home import Home

MAX_PRINTED_ROWS = 40
LINE_WIDTH = 100


class Comparison(NamedTuple):
    rows: pd.DataFrame
    """See `compare_zone_sums`."""
    heading_lines: list[str]
    min_people: int
    zoning: Zoning


def compare_city(home: Home, city: str, before: str, after: str) -> Comparison:
    """Compare two periods of the stored `daily_zone_totals`, at the city's disclosure threshold."""
    settings = Ledger.load(home, city).get_settings()
    periods = resolve_period(before, settings.periods), resolve_period(after, settings.periods)
    totals, zones, stays = (
        open_dataset(home, city, table.name, settings.compute)
        for table in (DAILY_ZONE_TOTALS, ZONES, UAIM_PREDICTIONS)
    )
    if not totals.dates:
        raise UserError(
            f"{city} has no figures by zone. Put files in signalling/, and `urban run`."
        )
    dates_by_period = [[day for day in totals.dates if day in period] for period in periods]
    sums = [sum_by_day_type(read_daily_totals(totals, dates)) for dates in dates_by_period]
    pairs = select_comparable_sums(periods, *sums)

    lines = []
    for index, (period, dates) in enumerate(zip(periods, dates_by_period, strict=True)):
        counts = {day_type: len(pair[index].dates) for day_type, pair in pairs.items()}
        text = " and ".join(f"{count} {day_type}" for day_type, count in counts.items())
        line = f"{('Before', 'After')[index]}: {period.name}, with {text} dates"
        if omitted_count := len(dates) - sum(counts.values()):
            line += f" (left out: {omitted_count}, for an outage or an unmatched day type)"
        lines.append(line + ".")
    if not next(iter(pairs.values()))[0].is_weighted:
        lines.append(
            "With no census in zones/, the counts are of phones, and follow the feed's size."
        )
    min_people = settings.publish.min_people
    zoning = load_zoning(zones, settings.flows.cell_m)
    rows = compare_zone_sums(pairs, min_people * estimate_ids_per_date(stays, periods))
    return Comparison(rows, lines, min_people, zoning)


def estimate_ids_per_date(stays: Dataset, periods: Sequence[Period]) -> int:
    """Return 2 if ids change during the first stored date of either period, and otherwise 1.

    The stored counts of people are of one date's ids, so such a change doubles them.
    """
    id_count = 1
    for period in periods:
        if dates := [day for day in stays.dates if day in period]:
            lifetimes = Lifetimes.from_dataset(stays.select_dates(dates[:1]))
            id_count = max(id_count, round(lifetimes.ids_per_person))
    return min(id_count, MAX_IDS_PER_DATE)


def format_comparison(comparison: Comparison, zone_ids: Sequence[str] = ()) -> str:
    """Describe the flagged changes, largest first, or else every figure of `zone_ids`."""
    rows, lines = comparison.rows, [*comparison.heading_lines, ""]
    if unknown_ids := set(zone_ids).difference(rows["zone_id"]):
        names = ", ".join(sorted(unknown_ids))
        raise UserError(f"There is no zone {names} with at least {comparison.min_people} people.")
    changes = rows[rows["direction"] != ""]
    changed_count, zone_count = changes["zone_id"].nunique(), rows["zone_id"].nunique()
    lines.append(f"{changed_count} of {zone_count} zones changed by more than chance explains.")
    if zone_ids:
        zone_rows = rows[rows["zone_id"].isin(zone_ids)]
        lines += ["", _format_rows(zone_rows.sort_values(["zone_id", "day_type"], kind="stable"))]
    elif len(changes):
        sizes = changes["relative_change"].abs().fillna(np.inf).groupby(changes["zone_id"])
        order = sizes.transform("max").sort_values(ascending=False, kind="stable").index
        lines += ["", _format_rows(changes.loc[order[:MAX_PRINTED_ROWS]])]
        if len(changes) > MAX_PRINTED_ROWS:
            lines.append(f"... and {len(changes) - MAX_PRINTED_ROWS} more. Save them with --out.")
    notice = (
        f"Figures that rest on fewer than {comparison.min_people} people are withheld. This is not "
        "a release: comparisons of overlapping periods can be subtracted, so do not publish it."
    )
    return "\n".join([*lines, "", fill(notice, LINE_WIDTH)])


def save_comparison(home: Home, comparison: Comparison, output_path: Path) -> None:
    rows, zoning = comparison.rows.round(4), comparison.zoning
    if output_path.suffix.lower() in (".gpkg", ".geoparquet"):
        rows["geometry"] = shapely.to_wkb(zoning.get_shapes(zoning.get_codes(rows["zone_id"])))
    save_frame(home, rows, output_path)


def _format_rows(rows: pd.DataFrame) -> str:
    cells = []
    for row in rows.itertuples():
        ratio = RATIOS.get(row.indicator)
        style = ",.0f" if not ratio else ".1%" if ratio.is_share else ".1f"
        before, after = (
            "-" if np.isnan(value) else f"{value:{style}}" for value in (row.before, row.after)
        )
        change = "" if np.isnan(row.relative_change) else f"{row.relative_change:+.0%}"
        interval = f"{row.change_low:+{style}} to {row.change_high:+{style}}"
        interval = "" if np.isnan(row.change_low) else interval
        labels = row.zone_id, row.day_type, row.indicator
        cells.append((*labels, before, after, change, interval, row.direction))
    header = ["zone", "day type", "indicator", "before", "after", "change", "90% interval", ""]
    return str(pd.DataFrame(cells, columns=header).to_string(index=False))
