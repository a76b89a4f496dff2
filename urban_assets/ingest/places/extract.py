"""The features of an OpenStreetMap extract, as the rows of the source `osm`."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from urban_assets.geo.local_scale import compute_areas_m2
from urban_assets.ingest.places import osm
from urban_assets.ingest.places.features import PLACE_SCHEMAS, ensure_schema
from urban_assets.ingest.places.geometries import (
    Geometries,
    compute_representative_points,
    parse_geometries,
    repair_geometries,
)
from urban_assets.ingest.places.layer import Layer
from urban_assets.ingest.places.streets import TAG_FIELDS, convert_streets
from urban_assets.ingest.values import Mask, match_pattern, parse_counts, to_mask, to_text
from urban_assets.tables.table import BYTES

PLACE_RANKS = {
    **dict.fromkeys(["city", "town"], 1),
    **dict.fromkeys(["borough", "suburb", "village"], 2),
    **dict.fromkeys(["quarter", "neighbourhood", "hamlet"], 3),
}
MAX_FLOOR_COUNT = 100
_UNOCCUPIED_BUILDING_PATTERN = (
    "^(no|roof|shed|hut|garages?|carport|parking|greenhouse|barn|stable|farm_auxiliary|ruins"
    "|construction|service|storage_tank|silo|bridge|kiosk|toilets|container|bunker|grandstand)$"
)


def iter_extract_rows(layers: list[Layer], source: str) -> Iterator[pa.Table]:
    """Yield rows of `PLACE_SCHEMAS[source]` with no `row`. A feature has one for each `layer`."""
    schema = PLACE_SCHEMAS[source]
    for layer in layers:
        for table in layer.iter_batches(layer.column_names):
            for columns in _convert_features(table, layer):
                if source == "osm" or "street_class" in columns:
                    rows = pa.table(
                        {name: columns[name] for name in columns if name in schema.names}
                    )
                    rows = pa.concat_tables([schema.empty_table(), rows], promote_options="default")
                    yield rows.drop_columns("row")


def select_layer(rows: pa.Table, layer: str) -> pd.DataFrame:
    """Return the rows of `osm/` in `layer`. Of a feature in several files, the last is used."""
    rows = ensure_schema(rows, "osm").filter(pc.field("layer") == layer)
    features = rows.to_pandas().drop_duplicates("id", keep="last", ignore_index=True)
    return features.assign(source="osm")


def _convert_features(table: pa.Table, layer: Layer) -> Iterator[dict[str, pa.Array]]:
    def get_tag(key: str) -> pa.Array:
        name = key.replace(":", "_")
        return to_text(table[name] if name in table.column_names else pa.nulls(len(table)))

    def has_tag(key: str, pattern: str = ".*") -> Mask:
        return match_pattern(get_tag(key), f"^({pattern})$")

    parsed = parse_geometries(table[layer.geometry_column].combine_chunks())[0]
    geometries = repair_geometries(parsed)[0]
    dimensions = shapely.get_dimensions(geometries)
    ids, names = osm.extract_ids(table, layer.name), get_tag("name")

    def build_columns(
        name: str, mask: Mask, shapes: Geometries | None = None, **columns: pa.Array
    ) -> dict[str, pa.Array]:
        """`shapes` replaces the geometries that `mask` selects."""
        shapes = geometries[mask] if shapes is None else shapes
        columns = {"id": ids, "name": names, **columns}
        return {key: values.filter(mask) for key, values in columns.items()} | {
            "layer": pa.repeat(name, len(shapes)),
            "geometry": pa.array(shapely.to_wkb(shapes), BYTES),
        }

    def build_point_columns(name: str, mask: Mask, **columns: pa.Array) -> dict[str, pa.Array]:
        mask = mask & (dimensions >= 0)
        return build_columns(name, mask, compute_representative_points(geometries[mask]), **columns)

    # The outline of a pedestrian area connects the paths that end on it.
    is_street = has_tag("highway") & (dimensions > 0)
    fields = {field: get_tag(key).filter(is_street) for key, field in TAG_FIELDS.items()}
    lines = _convert_to_lines(geometries[is_street])
    columns = build_columns("streets", is_street) | convert_streets(fields, lines, is_osm=True)
    columns["is_noded"] = pa.repeat(True, len(lines))
    yield {
        key: values.filter(columns["street_class"].is_valid()) for key, values in columns.items()
    }

    is_coast = has_tag("natural", "coastline") & (dimensions > 0)
    yield build_columns("coastline", is_coast, _convert_to_lines(geometries[is_coast]))
    if layer.name == "lines":
        return
    is_area = dimensions == 2
    is_water = has_tag("natural", "water") | has_tag("waterway", "riverbank|dock")
    is_covered = has_tag("covered", "yes") | has_tag("tunnel", "yes|culvert") | has_tag("building")
    yield build_columns(
        "water", (is_water | has_tag("landuse", "reservoir")) & is_area & ~is_covered
    )
    yield build_columns("boundaries", has_tag("boundary", "administrative") & is_area)
    yield build_point_columns(
        "place_names",
        has_tag("place", "|".join(PLACE_RANKS)) & has_tag("name"),
        category=get_tag("place"),
        population=parse_counts(get_tag("population")),
    )
    floor_counts = parse_counts(get_tag("building:levels"))
    is_unoccupied = match_pattern(get_tag("building"), _UNOCCUPIED_BUILDING_PATTERN)
    yield build_point_columns(
        "buildings",
        has_tag("building") & is_area & ~is_unoccupied,
        footprint_m2=pa.array(compute_areas_m2(geometries)),
        floor_count=pc.min_element_wise(floor_counts, MAX_FLOOR_COUNT, skip_nulls=False),
    )
    categories = osm.extract_place_categories(table, layer.name, "landuse")
    is_land_use = to_mask(categories.is_valid()) & np.isin(dimensions, (0, 2)) & ~is_coast
    yield build_columns("landuse", is_land_use, category=categories)
    categories = osm.extract_place_categories(table, layer.name, "venues")
    yield build_point_columns(
        "venues",
        to_mask(categories.is_valid()) & ~has_tag("access", "private|no"),
        category=categories,
        capacity=parse_counts(pc.coalesce(*map(get_tag, osm.CAPACITY_KEYS))),
    )


def _convert_to_lines(geometries: Geometries) -> Geometries:
    """Replace each polygon with its rings, which have the interior on their left."""
    lines, is_area = geometries.copy(), shapely.get_dimensions(geometries) == 2
    lines[is_area] = shapely.boundary(shapely.orient_polygons(geometries[is_area]))
    return lines
