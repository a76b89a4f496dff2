"""Access to facilities, and the proposed sites.

With a census and sites chosen for residents, these use no personal data and are open tables.
Observed use is always personal, and so is everything else if the population is from signalling.
"""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import shapely

from urban_assets.geo.squares import Squares
from urban_assets.publish.context import Context
from urban_assets.publish.declarations import Export, LayerStyle, Subject, describe_columns
from urban_assets.publish.disclosure.control import DisclosureControl, ProtectedTable
from urban_assets.publish.disclosure.publication import Publication
from urban_assets.tables import TABLES
from urban_assets.tables.access import (
    FACILITY_ACCESS,
    FACILITY_SITES,
    FACILITY_SUMMARY,
    OUTPUT_TABLES,
)

type Frames = Mapping[str, pd.DataFrame]

PERSONAL_COLUMNS = {
    FACILITY_ACCESS: ["demand", "demand_score", "nearby_visitors", "people"],
    FACILITY_SITES: ["people"],
    FACILITY_SUMMARY: ["usage_source", "visitor_count", "half_life_minutes"],
}
INPUT_NAMES = (
    *("population_cells", "venues", "zones", "streets", "water", "site_land", "candidates"),
    *("place_names", "study_area", "land_use"),
    *("raw_checkins", "user_anchors", "census_weights", "uaim_predictions"),
)
CELL_SIDE_M = 100
HOME_SQUARES, HOME_LEVEL_COUNT = Squares(400), 4
DEMAND_SQUARES = Squares(1000)
SIDE_COLUMN = {"side_m": "The side of the cell, or of the square that thin cells merged into"}


def read_open_tables(context: Context) -> Frames:
    if not context.settings.facilities or not _is_open(context):
        return {}
    frames = {table.name: context.datasets[table.name].to_pandas() for table in OUTPUT_TABLES}
    return _drop_personal_columns(frames)


def recompute_tables(context: Context) -> Frames:
    """Return the tables from the release's dates alone, without the sites if those are open."""
    if not context.datasets[FACILITY_SUMMARY.name].row_count or not context.dates:
        return {}
    from urban_assets.access.population_surface import (
        Anchors,
        SurfaceLayers,
        build_population_table,
    )
    from urban_assets.access.workflow import build_city_tables

    datasets, settings, cells = context.datasets, context.settings, None
    facilities = settings.facilities
    if _is_open(context):
        facilities = {
            name: facilities[name].model_copy(update={"site_count": 0}) for name in facilities
        }
    elif _has_personal_population(context):
        # The buildings of osm/ are in no table, so land use and streets alone place the people.
        layers = [datasets[name] for name in SurfaceLayers._fields if name != "buildings"]
        anchors = Anchors._make(datasets[name] for name in Anchors._fields)
        cells = build_population_table(layers, pa.table({}), anchors, settings.population)
    return build_city_tables(datasets, facilities, settings.categories, cells)


def protect_access(context: Context) -> dict[str, ProtectedTable]:
    frames = context.frames
    if frames[FACILITY_SUMMARY.name].empty:
        return {}
    tables = _protect_usage(context)
    if _is_open(context):
        return tables
    control, rows = context.control, _drop_personal_columns(frames)
    if not context.is_private:
        # Floats are rounded to two digits, which must not alter the target or overstate the proof.
        # The exact number of candidates would reveal an isolated home.
        dtypes = {"max_travel_minutes": object, "candidate_count": float}
        summary = rows[FACILITY_SUMMARY.name].astype(dtypes)
        rows[FACILITY_SUMMARY.name] = summary.assign(
            optimum_share=np.floor(100 * summary.optimum_share) / 100, added_population_bound=np.nan
        )
    if _has_personal_population(context) and not context.is_private:
        control = context.get_control("signalling")
        rows = _coarsen_personal_counts(control, frames, rows)
    elif not context.is_private:
        rows = _attach_visitor_counts(context, rows)
    return tables | {
        name: control.protect_statistics(
            frame if "people" in frame else frame.assign(people=np.inf)
        )
        for name, frame in rows.items()
    }


def _has_personal_population(context: Context) -> bool:
    return bool(context.datasets["population_cells"].to_pandas(["is_personal"]).is_personal.any())


def _is_open(context: Context) -> bool:
    """`demand: users` with too few visitors falls back to residents, and so stays open."""
    demands = context.datasets[FACILITY_SUMMARY.name].to_pandas(["demand"]).demand
    return not demands.eq("users").any() and not _has_personal_population(context)


def _drop_personal_columns(frames: Frames) -> dict[str, pd.DataFrame]:
    rows = {
        table.name: frames[table.name].drop(columns=PERSONAL_COLUMNS.get(table, []))
        for table in OUTPUT_TABLES
    }
    rows[FACILITY_ACCESS.name]["side_m"] = CELL_SIDE_M
    return rows


def _protect_usage(context: Context) -> dict[str, ProtectedTable]:
    """Return each facility's fitted decay, and its demand in the squares with enough visitors."""
    summary, cells = (context.frames[table.name] for table in (FACILITY_SUMMARY, FACILITY_ACCESS))
    summary = summary.dropna(subset="usage_source").set_index("facility")
    if summary.empty:
        return {}
    controls = map(context.get_control, set(summary.usage_source))
    control = max(controls, key=lambda control: control.min_ids)
    usage = summary[["half_life_minutes"]].assign(people=summary.visitor_count).reset_index()
    tables = {"facility_usage": control.protect_statistics(usage)}
    if context.is_private or not _has_personal_population(context):
        cells = cells.dropna(subset="demand")
        cells = cells.assign(square=DEMAND_SQUARES.locate_points(cells.lon, cells.lat))
        rows = _merge_cells(cells, DEMAND_SQUARES, ["demand"], ["demand_score", "nearby_visitors"])
        rows = rows.rename(columns={"nearby_visitors": "people"})
        tables["facility_demand"] = control.protect_statistics(rows, "demand")
    return tables


def _attach_visitor_counts(context: Context, rows: Frames) -> dict[str, pd.DataFrame]:
    """Make the sites that were chosen for users rest on the visitors seen."""
    summary = context.frames[FACILITY_SUMMARY.name].query("demand == 'users'")
    ids_per_person = [context.get_control(name).ids_per_person for name in summary.usage_source]
    people = (summary.visitor_count / ids_per_person).set_axis(summary.facility)
    return {
        name: frame.assign(people=frame.facility.map(people).astype(float).fillna(np.inf))
        for name, frame in rows.items()
    }


def _coarsen_personal_counts(
    control: DisclosureControl, frames: Frames, rows: Frames
) -> dict[str, pd.DataFrame]:
    """Merge thin cells, round counts to multiples of the threshold, and give each row `people`."""
    cells, merged = frames[FACILITY_ACCESS.name], []
    first_facility = cells[cells.facility == cells.facility.iloc[0]]
    total_people = first_facility.people.sum()
    unit = control.min_ids * first_facility.population.sum() / max(total_people, 1)
    codes = pd.Series(HOME_SQUARES.locate_points(cells.lon, cells.lat), cells.index)
    for level in range(HOME_LEVEL_COUNT):
        cells = cells.assign(square=HOME_SQUARES.merge_to_level(codes[cells.index], level))
        is_thin = cells.groupby(["facility", "square"]).people.transform("sum") < control.min_ids
        merged.append(cells[~is_thin])
        cells = cells[is_thin]
    mean_columns = ["travel_minutes", "catchment_score"]
    squares = _merge_cells(pd.concat(merged), HOME_SQUARES, ["people"], mean_columns)
    sites = frames[FACILITY_SITES.name].assign(served_places=None, description=None)
    result = {name: frame.assign(people=total_people) for name, frame in rows.items()}
    # The planned times would locate a site that is withheld.
    result[FACILITY_ACCESS.name] = squares.assign(
        zone_id=None, venue_id=None, planned_travel_minutes=np.nan
    )
    result[FACILITY_SITES.name] = sites
    return {
        name: frame.assign(
            **{
                column: (frame[column].astype(float) / unit).round() * unit
                for column in frame.filter(regex="population$")
            }
        )
        for name, frame in result.items()
    }


def _merge_cells(
    cells: pd.DataFrame, squares: Squares, sum_columns: list[str], mean_columns: list[str]
) -> pd.DataFrame:
    """Return a row for each facility and `square`. Means are weighted by population."""
    keys = [cells.facility, cells.square]
    weights = cells[mean_columns].notna().mul(cells.population, axis=0)
    means = (cells[mean_columns] * weights).groupby(keys).sum() / weights.groupby(keys).sum()
    rows = cells.groupby(keys)[["population", *sum_columns]].sum().join(means).reset_index()
    codes = rows.pop("square")
    lon, lat = squares.get_centres(codes)
    return rows.assign(lon=lon, lat=lat, side_m=squares.get_sides_m(codes))


def build_point_table(publication: Publication, name: str) -> pd.DataFrame:
    rows = publication.get_rows(name)
    return rows.assign(geometry=shapely.points(rows[["lon", "lat"]]))


def _declare_export(name: str, style: LayerStyle | None = None, **columns: str) -> Export:
    table = TABLES[name]
    names = [column for column in table.columns if column not in PERSONAL_COLUMNS.get(table, [])]
    build_table = build_point_table if "lon" in names else Publication.get_rows
    columns = describe_columns(table, *names) | columns
    return Export(
        name, table.row_description, columns, [name], partial(build_table, name=name), style=style
    )


SUBJECT = Subject(
    tables=[*OUTPUT_TABLES, *(TABLES[name] for name in INPUT_NAMES)],
    frames=OUTPUT_TABLES,
    recompute=recompute_tables,
    protect=protect_access,
    read_open_tables=read_open_tables,
    exports=[
        _declare_export(FACILITY_ACCESS.name, LayerStyle("travel_minutes"), **SIDE_COLUMN),
        *(_declare_export(table.name) for table in OUTPUT_TABLES[1:]),
        Export(
            "facility_demand",
            "A square of 1 km near enough observed visitors, for a kind of facility",
            describe_columns(
                FACILITY_ACCESS, "facility", "lon", "lat", "population", "demand", "demand_score"
            ),
            ["facility_demand"],
            partial(build_point_table, name="facility_demand"),
        ),
        Export(
            "facility_usage",
            "A kind of facility with enough observed visitors",
            describe_columns(FACILITY_SUMMARY, "facility", "half_life_minutes"),
            ["facility_usage"],
            partial(Publication.get_rows, name="facility_usage"),
        ),
    ],
    settings=["facilities", "categories", "population"],
    version=2,
)
