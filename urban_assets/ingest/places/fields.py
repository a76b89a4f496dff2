"""The fields of each source of places, and their matching to a layer's columns."""

import re
from collections.abc import Callable
from typing import NamedTuple

import pyarrow as pa

from urban_assets.ingest.category_columns import (
    CategoryColumn,
    list_candidate_columns,
    select_category_columns,
    to_labels,
)
from urban_assets.ingest.columns import (
    CATEGORY,
    LAT,
    LON,
    PAIR_KEYS,
    VENUE_ID,
    ColumnSelection,
    Field,
    collect_aliases,
    find_candidates,
    find_pair_column,
    list_selected_columns,
    read_sample,
)
from urban_assets.ingest.fields import FIELDS
from urban_assets.ingest.matching import match_columns
from urban_assets.ingest.places import osm
from urban_assets.ingest.places.closures import find_closure_columns
from urban_assets.ingest.places.geometries import AREA_PATTERN
from urban_assets.ingest.places.layer import Layer
from urban_assets.ingest.places.streets import STREET_FIELDS
from urban_assets.ingest.raw_table import normalise_column_name, normalise_name
from urban_assets.ingest.values import match_pattern
from urban_assets.settings.sources import Layout
from urban_assets.vocabulary import LAND_USES

GEOMETRY = Field(
    "geometry wkt geom thegeom wkb wkbgeometry geometrywkt", "shape location", "geom|wkt"
)
_CLASS_FALLBACKS = f"{CATEGORY.fallbacks} typecode kind categories"
_LAND_USE_NAMES = "landuse landusetype landusecode landuseclass 用地类型 用地性质 用地代码"

_CENSUS_ID_PATTERN = (
    r"geoid(fq)?\d*|gisjoin|(taz|zcta5|tract)ce\d*|(oa|[lm]soa|wd|lad)\d\dcd|(nuts|lau|gisco)id"
    r"|codeiris|(da|ct)uid|sa[1-4](code|main)\d+|cdsetor|cvegeo|cusec|ags|adcode|xzqdm|行政区划?代码"
)
_OUTLINE_NAME_PATTERN = r"shape|polyline|polygon|outline|boundary|^aoi|边界|轮廓|围栏"

_NAME = Field("name title nom nombre nome 名称", required=False)

# GIS layers have many attributes, so these aliases are in order of preference.
PLACE_FIELDS = {
    "landuse": {
        "category": Field(
            f"{_LAND_USE_NAMES} {CATEGORY.names} fclass",
            f"class use lu {_CLASS_FALLBACKS} code",
            "use|class|cat|type|tipo|code",
        )
    },
    "venues": {
        "venue_id": Field(
            VENUE_ID.names,
            "id osmid fsqplaceid fsqid placekey safegraphplaceid uid",
            required=False,
        ),
        "category": Field(
            f"{CATEGORY.names} fclass", f"class {_CLASS_FALLBACKS}", "cat|type|tipo|class"
        ),
        "name": _NAME._replace(
            names=f"{_NAME.names} venuename placename facilityname namesprimary"
        ),
        "capacity": Field(
            "capacity seats beds maxcapacity totalcapacity capacidad capacidade kapazitat capacite "
            "容量 座位数 床位数 床位",
            hint_pattern="capacit|seats|beds$",
            required=False,
        ),
    },
    "zones": {
        "zone_id": Field(
            "zoneid zone zoneno zonecode tazid taz geoid zona",
            "id code zonename name 编号 名称 h3 h3index hexid gridid cellid",
            "id$|zon|code|name",
        ),
        "population": Field(
            "population pop totalpopulation totalpop totpop residents inhabitants poblacion 人口 "
            "常住人口 总人口 pop100 pop20 pop10",
            hint_pattern="^pop|^pob|人口",
            required=False,
        ),
    },
    "cells": {"cell_id": FIELDS["cells"]["cell_id"]},
    "streets": {
        "name": _NAME._replace(names=f"{_NAME.names} streetname street roadname fullname 道路名称"),
        **STREET_FIELDS,
    },
    "boundary": {},
    "exclusions": {},
    "candidates": {
        "candidate_id": Field("candidateid siteid parcelid lotid id code 编号", required=False),
        "name": _NAME._replace(names=f"{_NAME.names} sitename site address"),
    },
}
_DESCRIPTIVE_KEYS = {"name", "capacity", "candidate_id", *STREET_FIELDS}
"""The optional fields for which several matching columns are no error."""
_POSITION_FIELDS = {"geometry": GEOMETRY, "lon": LON, "lat": LAT}


class LayerColumns(NamedTuple):
    """The columns of a layer that are read, by their purpose."""

    selections: dict[str, ColumnSelection]
    """It has no `category` if OSM tags provide it."""
    categories: list[CategoryColumn]
    """Empty if the category is a constant, a join of columns, or from OSM tags."""
    tags: list[str]
    closures: dict[str, str]
    """The result of `find_closure_columns`."""
    attributes: list[str]

    def list_names(self) -> list[str]:
        names = [
            *list_selected_columns(self.selections),
            *(column.name for column in self.categories),
        ]
        return list(dict.fromkeys([*names, *self.tags, *self.closures, *self.attributes]))


def list_aliases(source: str) -> set[str]:
    return collect_aliases(PLACE_FIELDS[source] | _POSITION_FIELDS) | {*osm.TAG_KEYS, "name"}


def select_columns(
    layer: Layer, source: str, layout: Layout, city_timezone: str | None
) -> LayerColumns:
    """Match the columns by their names, and select among candidates by their values."""
    names, fields, specs = layer.column_names, dict(PLACE_FIELDS[source]), dict(layout.columns)
    if geometry_column := layer.geometry_column or _find_outline_column(layer, source, layout):
        specs["geometry"] = geometry_column
    position_keys = _select_position_keys(layer, source, layout, geometry_column)
    fields |= {key: _POSITION_FIELDS[key] for key in position_keys}
    if "lon" not in position_keys:
        specs = {key: spec for key, spec in specs.items() if key not in ("lon", "lat", *PAIR_KEYS)}

    tags = osm.find_tag_columns(names) if "category" in fields else []
    other_names = [name for name in names if name not in tags]
    if tags and not (
        "category" in specs or _find_preferred_name(other_names, fields["category"].names)
    ):
        del fields["category"]
    for key, field in fields.items():
        name = _find_preferred_name(other_names, f"{field.names} {field.fallbacks}")
        if not name and key in _DESCRIPTIVE_KEYS:
            name = _find_preferred_name(other_names, field.names, normalise_column_name)
        if name and key not in ("cell_id", "lon", "lat"):
            specs.setdefault(key, name)
    categories = []
    if "category" in fields and "category" not in layout.columns:
        candidates = [name for name in other_names if name != geometry_column]
        if categories := _select_categories(layer, candidates, str(specs.get("category", ""))):
            specs["category"] = min(categories, key=lambda column: column.is_code).name
    if "zone_id" in fields and "zone_id" not in layout.columns:
        specs |= _select_census_id(layer, str(specs.get("zone_id", "")))
        if "lon" in fields and "population" in specs:  # The cells of a grid need no ids.
            fields["zone_id"] = fields["zone_id"]._replace(required=False)

    if layer.geometry_column:
        del fields["geometry"], specs["geometry"]
        # The feature number is not suggested, but `columns` may select it.
        requested = {"id", *re.findall(r"\w+", str(list(specs.values())).lower())}
        hidden = [name for name in layer.generated_columns if name.lower() not in requested]
        names = [name for name in names if name not in (layer.geometry_column, *hidden)]
    layout = layout.model_copy(update={"columns": specs})
    selections = match_columns(names, fields, layout, source, layer.iter_batches, city_timezone)
    if layer.geometry_column:
        selections["geometry"] = [layer.geometry_column]
    selected = selections.get("category")
    if not categories and isinstance(selected, list) and len(selected) == 1:
        categories = select_category_columns(read_sample(selected, layer.iter_batches), selected[0])
    has_categories, has_attributes = (
        "category" in PLACE_FIELDS[source],
        source in ("zones", "cells"),
    )
    excluded = [*([name] for name in layer.generated_columns), *selections.values()]
    return LayerColumns(
        selections,
        categories,
        tags=[] if "category" in selections else tags,
        closures=find_closure_columns(names) if has_categories else {},
        attributes=[name for name in names if has_attributes and [name] not in excluded],
    )


def _select_categories(layer: Layer, names: list[str], default: str) -> list[CategoryColumn]:
    names = list(dict.fromkeys(filter(None, [default, *list_candidate_columns(names)])))
    sample = read_sample(names, layer.iter_batches)
    # A column of the eight land-use codes is the user's own classification.
    is_land_use = normalise_name(default) in _LAND_USE_NAMES.split()
    if is_land_use and set(to_labels(sample[default]).to_pylist()) <= {*LAND_USES, None}:
        sample = sample.select([default])
    return select_category_columns(sample, default)


def _select_census_id(layer: Layer, default: str) -> dict[str, str]:
    """Return the spec of the most distinct of `default` and the columns with a census header."""
    names = [
        name
        for name in layer.column_names
        if re.fullmatch(_CENSUS_ID_PATTERN, normalise_name(name))
    ]
    if not names or normalise_name(default) in PLACE_FIELDS["zones"]["zone_id"].names.split():
        return {}
    names = [default, *names] if default else names
    sample = read_sample(names, layer.iter_batches)
    return {"zone_id": max(names, key=lambda name: len(sample[name].drop_null().unique()))}


def _find_outline_column(layer: Layer, source: str, layout: Layout) -> str | None:
    """Return a text column that has areas, if the source stores areas and none is configured."""
    names = layer.column_names
    is_configured = layout.columns.keys() & {*_POSITION_FIELDS, *PAIR_KEYS}
    if (
        source in ("venues", "cells", "streets")
        or is_configured
        or _find_preferred_name(names, GEOMETRY.names)
    ):
        return None
    names = [name for name in names if re.search(_OUTLINE_NAME_PATTERN, normalise_name(name))]
    sample = read_sample(names, layer.iter_batches)
    text_names = [name for name in names if sample[name].type in (pa.string(), pa.large_string())]
    return next(
        (name for name in text_names if match_pattern(sample[name], AREA_PATTERN).any()), None
    )


def _select_position_keys(
    layer: Layer, source: str, layout: Layout, geometry_column: str | None
) -> list[str]:
    """Return all three keys if a row without an outline can fall back to its coordinates."""
    names = layer.column_names
    has_no_points = source in ("streets", "boundary", "exclusions")
    if layer.geometry_column or has_no_points or "geometry" in layout.columns:
        return ["geometry"]
    if layout.columns.keys() & {"lon", "lat", *PAIR_KEYS}:
        return ["lon", "lat"]
    if _find_preferred_name(names, GEOMETRY.names):
        return ["geometry"]
    has_coordinates = find_candidates(names, LON) or find_pair_column(names, layer.iter_batches)
    if source == "zones":
        has_shapes = geometry_column or any(
            re.search(f"{GEOMETRY.hint_pattern}|^shape$", normalise_name(name)) for name in names
        )
        return ["lon", "lat"] if has_coordinates and not has_shapes else ["geometry"]
    if geometry_column:
        return ["geometry", "lon", "lat"] if has_coordinates else ["geometry"]
    has_geometry = not has_coordinates and _find_preferred_name(names, GEOMETRY.fallbacks)
    return ["geometry"] if has_geometry else ["lon", "lat"]


def _find_preferred_name(
    names: list[str], aliases: str, normalise: Callable[[str], str] = normalise_name
) -> str | None:
    return next(
        (name for alias in aliases.split() for name in names if normalise(name) == alias), None
    )
