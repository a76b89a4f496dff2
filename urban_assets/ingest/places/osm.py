"""Categories from OpenStreetMap tags, which are columns or are serialised in `other_tags`."""

from functools import cache

import pyarrow as pa
import pyarrow.compute as pc

from urban_assets.errors import UserError
from urban_assets.ingest.categories import find_kind
from urban_assets.ingest.places.layer import Layer
from urban_assets.ingest.places.streets import TAG_FIELDS
from urban_assets.ingest.values import match_pattern, to_mask, to_text

ELEMENT_TYPES = {"points": "node", "lines": "way", "multipolygons": "relation"}
"""The OSM element type of each GDAL layer that is read."""
OTHER_TAGS_COLUMN = "other_tags"

# In order of precedence: a café in a church is a café.
VENUE_KEYS = [
    "amenity", "shop", "leisure", "tourism", "healthcare", "office", "craft", "historic",
    "public_transport",
]  # fmt: skip
INFRASTRUCTURE_KEYS = ["railway", "power", "man_made"]
TAG_KEYS = [
    *VENUE_KEYS, "landuse", "aeroway", "military", "natural", *INFRASTRUCTURE_KEYS, "building",
    "sport",
]  # fmt: skip
CAPACITY_KEYS = ["capacity", "beds", "seats"]
_LINE_KEYS = ["name", "natural", *TAG_FIELDS]
_PLACE_KEYS = [
    *TAG_KEYS, *CAPACITY_KEYS, *_LINE_KEYS, "place", "population", "boundary", "waterway",
    "covered", "building:levels",
]  # fmt: skip
# GDAL's default configuration reads a closed way with only some of these keys as a line.
GDAL_CONFIG = (
    f"closed_ways_are_polygons={','.join(TAG_KEYS)},place,boundary,waterway=riverbank,waterway=dock\n"
    "attribute_name_laundering=yes\n"
) + "".join(
    f"[{layer}]\nosm_id=yes\nother_tags=no\nattributes={','.join(dict.fromkeys(keys))}\n"
    for layer, keys in {
        **dict.fromkeys(["points", "multipolygons"], _PLACE_KEYS),
        **dict.fromkeys(["lines", "multilinestrings", "other_relations"], _LINE_KEYS),
    }.items()
)
_EQUIPMENT_PATTERN = "^(railway|power|man_made)="
"""The nodes with these tags are signals, pylons and the like, except for `_FACILITY_PATTERN`."""
_FACILITY_PATTERN = "=(station|halt|plant|substation|works|lighthouse|windmill)$"
_ABSENT_VALUE_PATTERN = r"(?i)^(no|false|[-\d.,]+)$"


def find_tag_columns(names: list[str]) -> list[str]:
    """Return none if the only tag columns are ones that other files have too, such as `power`."""
    tag_columns = [name for name in names if name.lower() in (*TAG_KEYS, OTHER_TAGS_COLUMN)]
    is_osm = {name.lower() for name in tag_columns} - {"landuse", *INFRASTRUCTURE_KEYS}
    return tag_columns if is_osm else []


def extract_categories(table: pa.Table, keys: list[str] = TAG_KEYS) -> pa.Array:
    """Return `key=value` of each row's first tag that maps to a place, else of its first tag."""
    columns = {name.lower(): to_text(table[name]) for name in find_tag_columns(table.column_names)}
    tags = []
    for key in keys:
        value_columns = [columns[key]] if key in columns else []
        if OTHER_TAGS_COLUMN in columns:
            pattern = f'"{key}"(?:=>|: ?)"(?P<value>[^"]+)"'
            matches = pc.extract_regex(columns[OTHER_TAGS_COLUMN], pattern)
            value_columns.append(pc.struct_field(matches, "value"))
        for values in value_columns:
            is_absent = pc.match_substring_regex(values, _ABSENT_VALUE_PATTERN)
            tags.append(pc.binary_join_element_wise(key, pc.if_else(is_absent, None, values), "="))
    place_tags = [pc.if_else(_has_kind(tag, None, "nothing"), None, tag) for tag in tags]
    return pc.coalesce(*place_tags, *tags, pa.nulls(len(table), pa.string()))


def list_layer_names(source: str) -> list[str]:
    """Return the GDAL layers of an extract that `source` reads."""
    if source in ("osm", "streets"):
        return [name for name in ELEMENT_TYPES if source == "osm" or name != "points"]
    if source in ("landuse", "venues"):
        return ["points", "multipolygons"]
    raise UserError(f"An OpenStreetMap extract belongs in osm/, not {source}/.")


def extract_ids(table: pa.Table, layer_name: str) -> pa.Array:
    """Return ids such as `node/7`."""
    ids = (
        pc.binary_join_element_wise(element, to_text(table[column]), "/")
        for element, column in ((ELEMENT_TYPES[layer_name], "osm_id"), ("way", "osm_way_id"))
        if column in table.column_names
    )
    return pc.coalesce(*ids)


def extract_place_categories(table: pa.Table, layer_name: str, source: str) -> pa.Array:
    """Return each category for `source`, or null for a feature such as a bench or a tree."""
    keys = [*VENUE_KEYS, *INFRASTRUCTURE_KEYS] if source == "venues" else TAG_KEYS
    categories = extract_categories(table, keys)
    is_excluded = to_mask(_has_kind(categories, "nothing"))
    if layer_name == "points":
        is_facility = match_pattern(categories, _FACILITY_PATTERN)
        is_excluded = is_excluded | (~is_facility & match_pattern(categories, _EQUIPMENT_PATTERN))
    return pc.if_else(is_excluded, None, categories)


def filter_places(layer: Layer, source: str) -> Layer:
    """Reduce a layer of an extract to its places, with the columns of `landuse` or `venues`."""
    copied_names = ["name", "capacity", layer.geometry_column or ""]

    def select_places(table: pa.Table) -> pa.Table:
        categories = extract_place_categories(table, layer.name, source)
        places = table.select(copied_names).append_column("category", categories)
        return places.append_column("id", extract_ids(table, layer.name)).filter(
            categories.is_valid()
        )

    @cache  # GDAL parses the entire extract for each read
    def read_tables() -> list[pa.Table]:
        return list(map(select_places, layer.iter_batches(layer.column_names)))

    column_names = ["category", "id", *copied_names]
    return Layer(layer.name, column_names, lambda _: iter(read_tables()), layer.geometry_column)


def _has_kind(tags: pa.Array, *kinds: str | None) -> pa.Array:
    matching = [tag for tag in tags.drop_null().unique().to_pylist() if find_kind(tag) in kinds]
    return pc.is_in(tags, pa.array(matching, pa.string()))
