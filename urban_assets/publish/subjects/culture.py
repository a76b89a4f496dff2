"""Cultural patterns, their demand and supply, and the proposed sites."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd
import shapely

from urban_assets.culture.fans import count_unlisted_venue_visitors
from urban_assets.culture.site_cells import SiteLayers
from urban_assets.geo.plane import METRES_PER_DEGREE
from urban_assets.hashing import hash_texts
from urban_assets.publish.context import Context
from urban_assets.publish.declarations import Export, LayerStyle, Subject, describe_columns
from urban_assets.publish.disclosure.control import ProtectedTable
from urban_assets.publish.disclosure.hierarchy import Hierarchy
from urban_assets.publish.disclosure.patterns import CALENDAR, list_visit_hours, protect_patterns
from urban_assets.publish.disclosure.publication import Publication
from urban_assets.publish.disclosure.surfaces import protect_surfaces
from urban_assets.tables import TABLES, culture


def recompute_tables(context: Context) -> Mapping[str, pd.DataFrame]:
    from urban_assets.culture.workflow import build_cultural_tables

    checkins, stays = context.datasets["raw_checkins"], context.datasets["uaim_predictions"]
    geography = SiteLayers.from_datasets(context.datasets)
    return build_cultural_tables(
        checkins, stays, geography, context.settings, checkins.engine.cluster.map
    )


def protect_culture(context: Context) -> dict[str, ProtectedTable]:
    frames, visits = context.frames, context.frames["fan_visits"]
    source = next(iter(frames["culture_source"]["source"]), None)
    if not source or visits.empty:
        return {}
    weight = frames["culture_source"]["sample_weight"].item()
    visits = visits.assign(person=hash_texts(visits["user_id"]), weight=weight)
    fans = visits.drop_duplicates("person").assign(city=0)
    visit_hours = list_visit_hours(visits, context.settings.timezone)
    tables = {
        "calendar": context.protect_counts(visit_hours, CALENDAR, source),
        "fans": context.protect_counts(fans, Hierarchy(["city"]), source),
    }
    if frames["tlda_patterns"].empty:
        return tables
    fan_lifetimes = context.load_lifetimes(source).select_ids(fans["person"])
    control = context.control.scale_threshold(fan_lifetimes)
    query = context.datasets["raw_checkins"].query
    visitors = count_unlisted_venue_visitors(query, frames["cultural_venues"])
    # Check-in ids may rotate even if the fans' ids, from signalling, do not.
    rotation_count = context.load_lifetimes("checkins").estimate_rotation_count()
    ids_per_person = max(control.ids_per_person, rotation_count)
    is_private = visitors["people"] < round(control.min_people * ids_per_person)
    surfaces = protect_surfaces(control, frames, visitors[is_private], context.settings)
    return tables | protect_patterns(control, frames) | surfaces


def build_dsr_grid(publication: Publication) -> pd.DataFrame:
    rows = publication.get_rows("surfaces")
    lon, lat = rows["lon"], rows["lat"]
    half_height = publication.metadata.cell_m / 2 / METRES_PER_DEGREE
    half_width = half_height / np.cos(np.radians(lat))
    corners = lon - half_width, lat - half_height, lon + half_width, lat + half_height
    return rows.assign(geometry=shapely.box(*corners))


def build_site_table(publication: Publication) -> pd.DataFrame:
    rows = publication.get_rows("sites")
    return rows.assign(geometry=shapely.points(rows[["lon", "lat"]]))


SUBJECT = Subject(
    tables=[TABLES[name] for name in SiteLayers._fields],
    frames=[
        *(culture.CULTURE_SOURCE, culture.PATTERN_NAMES, culture.TLDA_PATTERNS, culture.FAN_VISITS),
        *(culture.PATTERN_PROFILES, culture.PATTERN_SCORES, culture.CATEGORY_SIMILARITY),
        *(culture.DEMAND_KERNELS, culture.SUPPLY_KERNELS, culture.DSR_GRIDS),
        *(culture.DSR_VALIDATION, culture.SITE_PRIORITIES, culture.CULTURAL_VENUES),
        culture.SITE_CELLS,
    ],
    recompute=recompute_tables,
    protect=protect_culture,
    version=2,
    exports=[
        Export(
            "patterns",
            "A cultural pattern",
            describe_columns(culture.PATTERN_NAMES, "pattern", "name", "share"),
            ["patterns"],
            partial(Publication.get_rows, name="patterns"),
        ),
        Export(
            "pattern_categories",
            culture.TLDA_PATTERNS.row_description,
            describe_columns(culture.TLDA_PATTERNS, "pattern", "category")
            | {"share": "Its share of the pattern's visits, among the categories shown"},
            ["categories"],
            partial(Publication.get_rows, name="categories"),
        ),
        Export(
            "pattern_times",
            culture.PATTERN_PROFILES.row_description,
            describe_columns(
                culture.PATTERN_PROFILES, "pattern", "scale", "position", "period", "share"
            ),
            ["profiles"],
            partial(Publication.get_rows, name="profiles"),
        ),
        Export(
            "dsr_grids",
            "A cell's smoothed demand and supply for a pattern",
            describe_columns(
                culture.DSR_GRIDS, "pattern", "lon", "lat", "demand", "supply", "dsr", "unserved"
            ),
            ["surfaces"],
            build_dsr_grid,
            style=LayerStyle("dsr"),
        ),
        Export(
            "site_priorities",
            "A proposed site for a pattern",
            describe_columns(
                culture.SITE_PRIORITIES,
                *("pattern", "rank", "lon", "lat", "gain", "stability", "reach_m"),
            ),
            ["sites"],
            build_site_table,
        ),
    ],
)
