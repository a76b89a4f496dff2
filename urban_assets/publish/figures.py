"""Build a publication from every subject, for some dates and one level of disclosure control."""

from collections import Counter
from collections.abc import Collection, Mapping
from datetime import date

from urban_assets.publish.context import Context
from urban_assets.publish.counting import protect_counts
from urban_assets.publish.disclosure.control import DisclosureControl
from urban_assets.publish.disclosure.publication import CityMetadata, Publication
from urban_assets.publish.provenance import PUBLISHED_SETTINGS, describe_provenance
from urban_assets.publish.subjects import load_subjects
from urban_assets.publish.sum_cache import SumCache
from urban_assets.settings import Settings
from urban_assets.tables import TABLES, geography, places
from urban_assets.tables.indicators import POPULATION_PRESENT, POSITION_ERRORS
from urban_assets.tables.inputs import DATA_QUALITY, RAW_CHECKINS
from urban_assets.tables.mobility import USER_DAYS
from urban_assets.tables.table import Table
from urban_assets.tables.visitors import RETURNING_RESIDENTS
from urban_assets.travel.flows import FlowInputs
from urban_assets.vocabulary import DAY_TYPES
from urban_resources.dataset import Dataset
from urban_resources.notes import collect_notes

SOURCE_TABLES = {
    "signalling": USER_DAYS,
    "checkins": RAW_CHECKINS,
    "venues": places.VENUES,
    "landuse": places.LAND_USE,
    "zones": places.ZONES,
}
LAYER_TABLES = [
    *(places.LAND_USE, places.ZONES, places.VENUES),
    *(geography.STREETS, geography.WATER, geography.PLACE_NAMES, geography.STUDY_AREA),
]
"""The tables that are drawn under the maps. They hold no personal data."""


def list_input_tables() -> list[Table]:
    """Return every table that a publication or the private report reads."""
    tables = [*SOURCE_TABLES.values(), *LAYER_TABLES, POPULATION_PRESENT, POSITION_ERRORS]
    tables += [DATA_QUALITY, RETURNING_RESIDENTS, *(TABLES[name] for name in FlowInputs._fields)]
    for subject in load_subjects().values():
        tables += [*subject.tables, *subject.frames]
    return list(dict.fromkeys(tables))


def list_input_settings() -> list[str]:
    names = [name for subject in load_subjects().values() for name in subject.settings]
    return list(dict.fromkeys([*PUBLISHED_SETTINGS, *names]))


def build_publication(
    city: str,
    settings: Settings,
    datasets: Mapping[str, Dataset],
    min_people: int,
    dates: Collection[date] | None = None,
    cache: SumCache | None = None,
) -> Publication:
    """Return the figures of all people on `dates`, or on all dates.

    Args:
        city: The city's name.
        settings: The city's settings.
        datasets: All dates of `list_input_tables`, by name.
        min_people: The threshold. With 1, the figures are exact and private.
        dates: The dates to publish.
        cache: Where the private report keeps its sums between runs.
    """
    selected = {
        name: dataset if dates is None else dataset.select_dates(dates)
        for name, dataset in datasets.items()
    }
    has_all_dates = all(selected[name].dates == datasets[name].dates for name in datasets)
    context = Context(city, settings, selected, DisclosureControl(min_people))
    subjects = load_subjects().values()
    context.tables |= protect_counts(context, cache)
    for subject in subjects:
        context.frames |= {
            table.name: datasets[table.name].to_pandas()
            if has_all_dates
            else table.schema.empty_table().to_pandas()
            for table in subject.frames
        }
        if subject.recompute and not has_all_dates:
            with collect_notes():  # Discard them: the stored tables already have their own notes.
                frames = subject.recompute(context)
            context.frames |= {name: frame for name, frame in frames.items() if len(frame)}
    for subject in subjects:
        if subject.protect:
            context.tables |= subject.protect(context)
    return _complete_publication(context)


def build_open_publication(
    city: str, settings: Settings, datasets: Mapping[str, Dataset]
) -> Publication:
    """Return only the tables that use no personal data. No daily table is read."""
    selected = {name: dataset.select_dates([]) for name, dataset in datasets.items()}
    control = DisclosureControl(settings.publish.min_people)
    return _complete_publication(Context(city, settings, selected, control))


def _complete_publication(context: Context) -> Publication:
    """Add the open tables and the metadata."""
    for subject in load_subjects().values():
        if subject.read_open_tables:
            frames = subject.read_open_tables(context)
            context.tables |= {name: context.control.declare_open(frames[name]) for name in frames}
    return Publication(_build_metadata(context), context.control.min_people, context.tables)


def _get_first_value(context: Context, frame: str, column: str) -> str | None:
    return next(iter(context.frames[frame][column]), None) if frame in context.frames else None


def _build_metadata(context: Context) -> CityMetadata:
    datasets, settings = context.datasets, context.settings
    counts = Counter(context.day_types.values())
    sources = [name for name, table in SOURCE_TABLES.items() if datasets[table.name].row_count]
    return CityMetadata(
        city=context.city,
        layers={table.name: datasets[table.name] for table in LAYER_TABLES},
        zoning=context.zoning,
        sources=frozenset(sources),
        predictable_activities=_get_first_value(context, "model_quality", "told_apart"),
        culture_source=_get_first_value(context, "culture_source", "source"),
        cell_m=settings.culture.grid.cell_m,
        is_weighted=context.is_weighted,
        date_counts={name: counts[name] for name in DAY_TYPES if counts[name]},
        get_day_type=context.get_day_type,
        unweighted_date_count=context.unweighted_date_count,
        hour_periods=settings.trips.list_hour_periods(),
        tiles=settings.publish.tiles,
        language=settings.language,
        provenance=describe_provenance(settings),
    )
