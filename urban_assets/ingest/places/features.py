"""Conversion of a layer's features to the columns of a source."""

import hashlib
import json
import re
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely
from numpy.typing import NDArray

from urban_assets.geo.datums import find_ballpark_datum
from urban_assets.ingest.batch import Batch, find_parse_errors, split_rejected_rows
from urban_assets.ingest.categories import load_mapping
from urban_assets.ingest.category_columns import extract_categories, to_labels
from urban_assets.ingest.columns import (
    collect_aliases,
    extract_field,
    find_datum,
    list_selected_columns,
)
from urban_assets.ingest.coordinates import CoordinateReader, check_axes
from urban_assets.ingest.places import osm
from urban_assets.ingest.places.closures import find_closed_rows
from urban_assets.ingest.places.fields import PLACE_FIELDS, LayerColumns
from urban_assets.ingest.places.geometries import (
    OUTLINE_PATTERN,
    Geometries,
    check_crs,
    compute_representative_points,
    parse_geometries,
    polygonise_rings,
    repair_geometries,
    reproject_to_wgs84,
)
from urban_assets.ingest.places.layer import Layer
from urban_assets.ingest.places.streets import STREET_FIELDS, convert_streets
from urban_assets.ingest.raw_table import normalise_name
from urban_assets.ingest.values import (
    Mask,
    find_nulls,
    find_rounded_ids,
    match_pattern,
    parse_counts,
    parse_grouped_numbers,
    parse_measurements,
    to_numbers,
    to_text,
    try_cast,
)
from urban_assets.settings.sources import Layout
from urban_assets.tables.geography import STREETS
from urban_assets.tables.table import BOOLEAN, BYTES, INTEGER, NUMBER, TEXT

_CATEGORY_COLUMNS = {"category": TEXT, "lookup_key": TEXT}
_STREET_COLUMNS = {field.name: field.type for field in STREETS.schema if field.name != "source"}
_STREET_COLUMNS |= {"level": NUMBER, "is_noded": BOOLEAN}
PLACE_SCHEMAS = {
    source: pa.schema(columns | {"row": INTEGER})
    for source, columns in {
        "landuse": {**_CATEGORY_COLUMNS, "geometry": BYTES},
        "venues": {"venue_id": TEXT, **_CATEGORY_COLUMNS, "lon": NUMBER, "lat": NUMBER}
        | {"name": TEXT, "capacity": NUMBER},
        "zones": {"zone_id": TEXT, "population": NUMBER, "geometry": BYTES, "attributes": TEXT},
        "cells": {"cell_id": TEXT, "lon": NUMBER, "lat": NUMBER, "attributes": TEXT},
        "streets": _STREET_COLUMNS,
        "boundary": {"geometry": BYTES},
        "exclusions": {"geometry": BYTES},
        "candidates": {"candidate_id": TEXT, "name": TEXT, "geometry": BYTES},
        "osm": {"layer": TEXT, "id": TEXT, "category": TEXT, **_STREET_COLUMNS}
        | dict.fromkeys(["capacity", "population", "footprint_m2", "floor_count"], NUMBER),
    }.items()
}
"""`lookup_key` is as in `extract_categories`. `attributes` has the other columns as JSON.
`is_noded` marks the streets of an extract, whose junctions are all shared vertices."""

_OFFSET_DATUM_NOTE = (
    "The file has {provider}'s layout, and {provider}'s coordinates are in {datum}, hundreds of "
    "metres from WGS84. They were not converted. Set `{source}: {{crs: {datum}}}` in city.yaml, "
    "or `crs: EPSG:4326` if they are WGS84 already."
)
_NUMBER_PATTERN = r"^-?(0|[1-9]\d{0,14}|[1-9]\d{0,2}([.,'\pZ]\d{3}){1,4})([.,]\d+)?$"
_POPULATION_UNITS = {"万": 10_000, r"(?i)千|thousands|['’(]000s?\)?$": 1000}
"""The number of people in one unit, for each pattern of a header."""
_PROVIDER_COLUMNS = [
    ("AMap", "GCJ-02", {"typecode", "adcode"}),
    ("AMap", "GCJ-02", {"大类", "中类", "小类"}),
    ("Baidu", "BD-09", {"uid", "tag"}),
    ("Baidu", "BD-09", {"uid", "detailinfotag"}),
]


class FeatureConverter:
    """Converts the batches of one layer.

    Attributes:
        corrections: The number of corrected values, by the description to report.
    """

    def __init__(
        self,
        layer: Layer,
        columns: LayerColumns,
        source: str,
        layout: Layout,
        timezone: str | None,
        corrections: Counter[str],
    ) -> None:
        self.layer, self.columns, self.selections = layer, columns, columns.selections
        self.source, self.timezone, self.corrections = source, timezone, corrections
        self._notes, self._is_validated = list[str](), False
        self._crs, self._coordinates = layout.crs or layer.crs, None
        self._has_category_setting = "category" in layout.columns
        if "lon" in self.selections:
            self._coordinates = CoordinateReader(self.selections, self._crs, timezone, source)
            self._crs = self._coordinates.crs

    def convert_batch(self, table: pa.Table, row_offset: int) -> Batch:
        rejections = find_parse_errors(table)
        rejections["closed"] = find_closed_rows(table, self.columns.closures)
        geometries = self._read_geometries(table, rejections)
        schema = PLACE_SCHEMAS[self.source]
        if "lon" in schema.names:
            points = compute_representative_points(geometries)
            columns = {
                "lon": pa.array(shapely.get_x(points)),
                "lat": pa.array(shapely.get_y(points)),
            }
        elif self.source == "streets":
            columns = self._read_streets(table, geometries)
            rejections["not_a_line"] = shapely.get_dimensions(geometries) != 1
            rejections["not_a_street"] = find_nulls(columns["street_class"])
        else:
            geometries = polygonise_rings(geometries)
            rejections["not_an_area"] = self._find_non_areas(shapely.get_dimensions(geometries))
            columns = {"geometry": pa.array(shapely.to_wkb(geometries), BYTES)}
        for name, field in PLACE_FIELDS[self.source].items():
            if name in STREET_FIELDS:
                continue
            columns |= self._read_field(table, name, geometries)
            if field.required:
                rejections[f"no_{name}"] = find_nulls(columns[name])
            if name in ("cell_id", "zone_id"):
                rejections[f"rounded_{name}"] = find_rounded_ids(columns[name])
        if self.source == "venues":
            columns["venue_id"] = _fill_venue_ids(columns)
        if "attributes" in schema.names:
            columns["attributes"] = self._read_attributes(table, rejections)
        columns["row"] = pa.array(np.arange(len(table)) + row_offset + 1)
        return split_rejected_rows(pa.table(columns, schema=schema), rejections)

    def list_notes(self) -> list[str]:
        """Return the notes on how the columns of the converted batches were read."""
        suggestions = {
            key: f"If {name} is the {key}, set `{self.source}: columns: {{{key}: {name}}}` in "
            "city.yaml."
            for key, field in PLACE_FIELDS[self.source].items()
            if not field.required and key not in self.selections
            for name in self.layer.column_names
            if re.search(field.hint_pattern, normalise_name(name))
        }
        notes = [*suggestions.values(), *self._notes, *self._describe_category_columns()]
        return notes + (self._coordinates.notes if self._coordinates else [])

    def _describe_category_columns(self) -> list[str]:
        """Return a note, unless one column without codes was selected by name or by a setting."""
        columns, field = self.columns.categories, PLACE_FIELDS["landuse"]["category"]
        if not columns:
            return []
        has_alias = normalise_name(columns[0].name) in collect_aliases({"category": field})
        if (
            len(columns) == 1
            and not columns[0].scheme
            and (has_alias or self._has_category_setting)
        ):
            return []
        names = [
            f"{column.name} (codes of {load_mapping('codes')[column.scheme]['title']})"
            if column.scheme
            else column.name
            for column in columns
        ]
        return [
            f"Categories were read from {', then '.join(names)}. To use another column, set "
            f"`{self.source}: columns: {{category: NAME}}` in city.yaml."
        ]

    def _read_field(
        self, table: pa.Table, name: str, geometries: Geometries
    ) -> dict[str, pa.Array]:
        values = extract_field(table, self.selections.get(name))
        match name:
            case "category":
                return dict(
                    zip(_CATEGORY_COLUMNS, self._read_categories(table, values), strict=True)
                )
            case "population":
                return {name: self._parse_population(values)}
            case "capacity":
                return {name: parse_counts(to_labels(values))}
            case "name":
                return {name: to_labels(values)}
            case "zone_id" if name not in self.selections:
                return {name: _format_positions(geometries)}
        return {name: to_text(values)}

    def _find_non_areas(self, dimensions: NDArray[np.int32]) -> Mask:
        """A layer of zones may have points only if it has no polygons."""
        allows_points = self.source in ("landuse", "candidates") or (
            self.source == "zones" and not (dimensions == 2).any()
        )
        return np.asarray(dimensions == 1 if allows_points else dimensions < 2)

    def _read_attributes(self, table: pa.Table, rejections: dict[str, Mask]) -> pa.Array:
        columns = {name: table[name] for name in self.columns.attributes}
        if self.source == "zones" and not self.layer.geometry_column:
            is_rejected = np.logical_or.reduce(list(rejections.values()))
            columns = {
                name: _infer_numbers(column, is_rejected) for name, column in columns.items()
            }
        return _serialise_rows(pa.table(columns), len(table))

    def _read_streets(self, table: pa.Table, lines: Geometries) -> dict[str, pa.Array]:
        fields = {
            key: to_labels(extract_field(table, self.selections.get(key))) for key in STREET_FIELDS
        }
        is_mph = "mph" in str(self.selections.get("speed")).lower()
        columns = convert_streets(fields, lines, is_osm=False, is_mph=is_mph)
        return columns | {"is_noded": pa.repeat(False, len(table))}

    def _read_categories(self, table: pa.Table, values: pa.Array) -> tuple[pa.Array, pa.Array]:
        if self.columns.categories:
            return extract_categories(table, self.columns.categories)
        categories = osm.extract_categories(table) if self.columns.tags else to_text(values)
        return categories, pa.nulls(len(table), TEXT)

    def _read_geometries(self, table: pa.Table, rejections: dict[str, Mask]) -> Geometries:
        """Return valid WGS84 geometries, and add the masks of the others to `rejections`."""
        column = extract_field(table, self.selections.get("geometry"))
        geometries, errors, srid_crs = parse_geometries(column)
        if self._coordinates:
            x, y = self._coordinates.extract(table)
            is_point = errors.pop("no_geometry")
            geometries[is_point] = shapely.points(x[is_point], y[is_point])
            errors["bad_geometry"] &= ~is_point
            errors["no_coordinates"] = is_point & np.isnan(x) & np.isnan(y)
            errors["bad_coordinates"] = is_point & ~(np.isfinite(x) & np.isfinite(y))
        crs = self._crs or srid_crs
        if not self._is_validated:
            x, y = shapely.get_coordinates(geometries).T
            if "geometry" in self.selections:
                check_axes(x, y, crs, self.timezone, self.source, {})
            check_crs(x, y, crs, self.source)
            if (is_finite := np.isfinite(x) & np.isfinite(y)).any():
                self._is_validated = True
                self._notes += self._describe_datum(
                    np.median(x[is_finite]), np.median(y[is_finite]), crs, column
                )
        geometries, range_errors = reproject_to_wgs84(geometries, crs)
        geometries, invalid_count = repair_geometries(geometries)
        self.corrections["Invalid geometries, repaired where possible"] += invalid_count
        for reason, mask in (*errors.items(), *range_errors.items()):
            rejections[reason] = rejections.get(reason, False) | mask
        rejections["collapsed_geometry"] = shapely.is_missing(geometries)
        return geometries

    def _describe_datum(self, x: float, y: float, crs: str | None, column: pa.Array) -> list[str]:
        """Return a note if the geometries of `column`, around (x, y), may be offset from WGS84."""
        if crs:
            datum = find_ballpark_datum(x, y, crs)
            note = (
                f"The datum is {datum}, for which no shift to WGS84 is known here. The ballpark "
                "conversion may be off by 100 m or more. Transform the layer to CGCS2000 or WGS84 "
                "with local parameters, or set `crs` to a PROJ string that has `+towgs84`."
            )
            return [note] if datum else []
        if any(map(find_datum, list_selected_columns(self.selections))):
            return []
        names = set(map(normalise_name, self.layer.column_names))
        has_outlines = "string" in str(column.type) and match_pattern(column, OUTLINE_PATTERN).any()
        return [
            _OFFSET_DATUM_NOTE.format(provider=provider, datum=datum, source=self.source)
            for provider, datum, provider_names in _PROVIDER_COLUMNS
            if provider_names <= names or (has_outlines and provider == "AMap")
        ][:1]

    def _parse_population(self, column: pa.Array) -> pa.Array:
        selection = self.selections.get("population")
        header = selection[0] if isinstance(selection, list) else ""
        unit = next(
            (name for text, name in _POPULATION_UNITS.items() if re.search(text, header)), 1
        )
        is_scaled_text = unit > 1 and "string" in str(column.type)
        if is_scaled_text and match_pattern(to_text(column), r",\d{3}(\.|$)").any():
            column = pc.replace_substring(to_text(column), ",", "")
        values = to_numbers(column) * unit if unit > 1 else parse_grouped_numbers(column)
        if unit > 1:
            self.corrections[f"Populations multiplied by {unit:,}, as in the header"] += len(values)
        is_invalid = np.isinf(values) | (values < 0)
        self.corrections["Negative or invalid populations, set to null"] += int(is_invalid.sum())
        return pa.array(values, mask=is_invalid | np.isnan(values))


def ensure_schema(rows: pa.Table, source: str) -> pa.Table:
    """Add the columns of `source`, and `file`, that `rows` lacks. Without rows, it has none."""
    no_rows = PLACE_SCHEMAS[source].append(pa.field("file", TEXT)).empty_table()
    return pa.concat_tables([no_rows, rows], promote_options="permissive")


def _infer_numbers(column: pa.ChunkedArray, is_rejected: Mask) -> pa.ChunkedArray | pa.Array:
    """Parse a text column of numbers, so that SQL can sum it. A code such as 007 stays text."""
    if "string" not in str(column.type):
        return column
    text = pc.if_else(is_rejected, None, to_text(column))
    if not pc.all(pc.match_substring_regex(text, _NUMBER_PATTERN)).as_py():
        return column
    numbers = pa.array(parse_measurements(text), from_pandas=True)
    return try_cast(numbers, INTEGER) or numbers


def _format_positions(geometries: Geometries) -> pa.Array:
    """Return the centroid of each geometry as text, such as `120.100000_30.200000`."""
    points = shapely.centroid(geometries)
    texts = (f"{lon:.6f}_{lat:.6f}" for lon, lat, *_ in shapely.bounds(points))
    return pa.array(texts, TEXT)


def _serialise_rows(table: pa.Table, row_count: int) -> pa.Array:
    """Return each row as a JSON object. Dates become text, and NaN and binary values null."""

    def format_value(value: object) -> str | None:
        return None if isinstance(value, bytes) else str(value)

    columns = [
        pc.if_else(pc.is_finite(column), column, None)
        if pa.types.is_floating(column.type)
        else column
        for column in table.columns
    ]
    rows = pa.table(columns, table.column_names).to_pylist() or [{}] * row_count
    return pa.array(
        [json.dumps(row, ensure_ascii=False, default=format_value) for row in rows], TEXT
    )


def _fill_venue_ids(columns: dict[str, pa.Array]) -> pa.Array:
    """Replace a null id with a hash of the category and position, so it is stable over exports."""
    values = (columns[name].to_pylist() for name in ("venue_id", "category", "lon", "lat"))
    ids = [
        venue_id or hashlib.sha256(f"{category} {lon:.6f} {lat:.6f}".encode()).hexdigest()[:16]
        for venue_id, category, lon, lat in zip(*values, strict=True)
    ]
    return pa.array(ids, TEXT)
