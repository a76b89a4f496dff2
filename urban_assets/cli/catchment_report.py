"""Running `urban catchment` on a city's stored tables, and printing its result."""

from collections.abc import Iterator
from pathlib import Path

import click
import pandas as pd

from urban_assets.destinations import check_private_destination
from urban_assets.errors import UserError
from urban_assets.ingest.geography_api import read_candidates
from urban_assets.landing.ledger import Ledger
from urban_assets.landing.warehouse import open_dataset
from urban_assets.publish.catchment import (
    ALL,
    AREA_SEPARATOR,
    ZONE_FIGURES,
    Catchment,
    compute_catchment,
)
from urban_assets.publish.context import Context
from urban_assets.publish.disclosure.control import DisclosureControl
from urban_assets.querying import save_frame
from urban_assets.visitors.catchment_visits import CatchmentInputs
from urban_assets.visitors.time_spans import LIKE_DAY_RANGE, TimeSpan
from urban_resources.home import Home

TABLES = (*CatchmentInputs._fields, "towers", "user_days", "signalling_tally")
FIGURE_TITLES = {
    "day_type": "By type of day",
    "home_zone": "Home or lodging",
    "home_distance": "Distance from it",
    "arrival_hour": "Hour of arrival",
    "duration": "Length of stay",
    "activity": "Purpose",
    "activity_before": "Stop before",
    "zone_before": "Zone before",
    "activity_after": "Stop after",
    "zone_after": "Zone after",
}
COUNT_TITLES = {"expected_people": "On like days", "extra_people": "Extra attendance"}
MAX_DETAILED_PLACES, MAX_LISTED_KEYS = 10, 5


def run_catchment(
    home: Home,
    city: str,
    path: Path,
    times: tuple[str, str] | None,
    radius_m: float | None,
    attribute: str | None,
    output_path: Path | None,
) -> None:
    if output_path:
        check_private_destination(home, output_path)
    settings = Ledger.load(home, city).get_settings()
    if attribute and attribute not in settings.signalling.attributes:
        raise UserError(f"--by {attribute} is not in `signalling.attributes` of city.yaml.")
    places = read_candidates(path)
    if places.empty:
        raise UserError(f"{path.name} has no valid point or polygon.")
    names = places["name"].fillna(places["candidate_id"])
    names = names.mask(names.duplicated(keep=False), names + " (" + places["candidate_id"] + ")")
    span = TimeSpan.parse(*times, settings.timezone) if times else None
    datasets = {name: open_dataset(home, city, name, settings.compute) for name in TABLES}
    if span:
        dates = set(TimeSpan(span.start - LIKE_DAY_RANGE, span.stop + LIKE_DAY_RANGE).dates)
        datasets = {name: dataset.select_dates(dates) for name, dataset in datasets.items()}
    context = Context(city, settings, datasets, DisclosureControl(settings.publish.min_people))
    shapes = pd.Series(places.geometry.to_numpy(), names)
    catchment = compute_catchment(context, shapes, span, radius_m, attribute)
    click.echo("\n".join(_format_catchment(catchment, names, span, context)))
    if output_path:
        save_frame(home, catchment.rows, output_path)
        click.echo(f"\nEvery figure is in {output_path}")


def _format_catchment(
    catchment: Catchment, names: pd.Series, span: TimeSpan | None, context: Context
) -> Iterator[str]:
    unit, min_people = "People" if context.is_weighted else "Phones", context.control.min_people
    if span:
        yield f"{unit} from {span.start:%Y-%m-%d %H:%M} to {span.stop:%Y-%m-%d %H:%M}."
        like_count = catchment.like_span_count
        yield f"Like days: {like_count}." if like_count else "The data hold no like day."
    else:
        yield f"{unit} on an average day, over {catchment.span_count} dates."
    yield "Stays at home are left out. The 90% interval is in brackets."
    rows_by_place = dict(iter(catchment.rows.groupby("place")))
    for name in names:
        yield f"\n{name}"
        rows = rows_by_place.get(name, catchment.rows[:0])
        figures = dict(iter(rows.groupby("figure")))
        if "people" not in figures:
            yield f"  Fewer than {min_people} phones came, so their number is not shown."
        for figure, title in ({"people": unit} | COUNT_TITLES).items():
            if figure in figures:
                yield f"  {title}: {_format_groups(figures[figure])}"
        for figure, title in FIGURE_TITLES.items() if len(names) <= MAX_DETAILED_PLACES else ():
            for group, counts in figures.get(figure, rows[:0]).dropna().groupby("group"):
                counts = counts.nlargest(MAX_LISTED_KEYS, "value")
                counts = counts if figure in ZONE_FIGURES else counts.sort_index()
                items = ", ".join(
                    f"{_shorten_key(row.key)}: {_format_count(row.value)}"
                    for row in counts.itertuples()
                )
                yield f"  {title}{'' if group == ALL else f' ({group})'}: {items}"


def _shorten_key(key: str) -> str:
    first, *others = key.split(AREA_SEPARATOR)
    return f"{first} and {len(others)} zones near it" if len(others) > 1 else key


def _format_groups(rows: pd.DataFrame) -> str:
    return "; ".join(
        f"{'' if row.group == ALL else f'{row.group} '}{_format_count(row.value)} "
        f"({_format_count(row.low)} to {_format_count(row.high)})"
        for row in rows.itertuples()
    )


def _format_count(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 10 else f"{value:.1f}"
