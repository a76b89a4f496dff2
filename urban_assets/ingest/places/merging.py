"""The land use and venues of `osm/`, added to a city's own without duplicates."""

import numpy as np
import pandas as pd
import pyarrow as pa
import shapely

from urban_assets.geo.local_scale import LocalScale, locate_in_smallest
from urban_assets.geo.plane import compute_distance_m
from urban_assets.ingest.categories import merge_category_names
from urban_assets.ingest.facility_types import narrow_kind
from urban_assets.ingest.places import tables
from urban_assets.ingest.places.extract import select_layer
from urban_assets.ingest.places.features import PLACE_SCHEMAS
from urban_assets.settings.categories import CategorySettings
from urban_resources.notes import add_note

MAX_DUPLICATE_DISTANCE_M = 150
MIN_COMPLETE_SHARE = 0.5
"""`venues/` is complete for a kind of which it has this share of the extract's count."""


def merge_land_use(rows: pa.Table, osm_rows: pa.Table, settings: CategorySettings) -> pa.Table:
    """Return `land_use`. A shape of the extract is left out if its centre is on one of `rows`."""
    land_use = tables.build_land_use(rows, settings)
    if not len(osm_rows):
        return land_use
    osm_land_use = tables.build_land_use(
        _to_rows(select_layer(osm_rows, "landuse"), "landuse"), settings
    )
    shapes, osm_shapes = (
        shapely.from_wkb(table["geometry"].to_numpy()) for table in (land_use, osm_land_use)
    )
    is_uncovered = locate_in_smallest(shapes, shapely.point_on_surface(osm_shapes)) < 0
    return pa.concat_tables(
        [land_use, osm_land_use.filter(is_uncovered)], promote_options="permissive"
    )


def merge_venues(rows: pa.Table, osm_rows: pa.Table, settings: CategorySettings) -> pd.DataFrame:
    """Return `venues`: all of `rows`, and the extract's of each kind that they do not cover."""
    venues, features = tables.build_venues(rows, settings), select_layer(osm_rows, "venues")
    if features.empty:
        return venues
    features[["lon", "lat"]] = shapely.get_coordinates(shapely.from_wkb(features["geometry"]))
    features = _drop_repeated_venues(features.rename(columns={"id": "venue_id"}))
    osm_venues = tables.build_venues(_to_rows(features, "venues"), settings)
    is_duplicate = osm_venues["venue_id"].isin(venues["venue_id"])
    groups, replaced_kinds = _group_by_kind(venues, settings), []
    for kind, group in _group_by_kind(osm_venues, settings).items():
        if kind in groups and len(groups[kind]) >= MIN_COMPLETE_SHARE * len(group):
            is_duplicate[group.index] = True
            replaced_kinds.append(kind)
        elif kind in groups:
            is_duplicate[group.index[_find_nearest(groups[kind], group)]] = True
    if replaced_kinds:
        add_note(f"venues/ replaces the venues in osm/ of the kinds {', '.join(replaced_kinds)}.")
    return pd.concat([venues, osm_venues[~is_duplicate]], ignore_index=True)


def _group_by_kind(venues: pd.DataFrame, settings: CategorySettings) -> dict[str, pd.DataFrame]:
    """Group by the narrowed kind, so that a list of schools does not replace kindergartens."""
    venues = venues.dropna(subset="kind")
    categories = merge_category_names(venues["category"], settings)
    kinds = np.array(list(map(narrow_kind, venues["kind"], categories, strict=True)), object)
    return {str(kind): group for kind, group in venues.groupby(kinds)}


def _to_rows(features: pd.DataFrame, source: str) -> pa.Table:
    names = [name for name in (*PLACE_SCHEMAS[source].names, "file") if name in features]
    return pa.Table.from_pandas(features[names], preserve_index=False)


def _drop_repeated_venues(features: pd.DataFrame) -> pd.DataFrame:
    """Keep one of a node and a building that have the same name and category, and are adjacent."""
    features = features.sort_values(["category", "name", "lat", "venue_id"], ignore_index=True)
    previous = features.shift()
    distances = compute_distance_m(
        features["lon"], features["lat"], previous["lon"], previous["lat"]
    )
    is_repeat = (features[["category", "name"]] == previous[["category", "name"]]).all(axis=1)
    is_repeat &= distances <= MAX_DUPLICATE_DISTANCE_M
    features["capacity"] = features["capacity"].groupby((~is_repeat).cumsum()).transform("max")
    return features[~is_repeat]


def _find_nearest(venues: pd.DataFrame, others: pd.DataFrame) -> np.ndarray:
    """Return the position in `others` of each venue's nearest, if that may be the same place."""
    points, other_points = (shapely.points(frame[["lon", "lat"]]) for frame in (venues, others))
    scale = LocalScale.from_geometries(other_points)
    tree = shapely.STRtree(scale.to_metres(other_points))
    return np.asarray(tree.query_nearest(scale.to_metres(points), MAX_DUPLICATE_DISTANCE_M)[1])
