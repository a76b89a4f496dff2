"""Writing a query's result as CSV, Parquet, GeoParquet or GeoPackage."""

from collections.abc import Callable
from pathlib import Path

import duckdb

from urban_assets.errors import UserError
from urban_assets.publish.spreadsheet import FORMULA_PATTERN, NUMBER_PATTERN
from urban_resources.sql import quote_identifier, quote_literal


def has_geometry(relation: duckdb.DuckDBPyRelation) -> bool:
    column_types = dict(zip(relation.columns, map(str, relation.types), strict=True))
    return column_types.get("geometry", "").startswith(("BLOB", "GEOMETRY"))


def write_csv(relation: duckdb.DuckDBPyRelation, output_path: Path) -> None:
    """Write CSV, with an apostrophe before text that a spreadsheet would run as a formula."""
    expressions = []
    for index, (name, column_type) in enumerate(zip(relation.columns, relation.types, strict=True)):
        value = f"#{index + 1}"
        if str(column_type) == "VARCHAR":
            is_formula = f"regexp_full_match({value}, {quote_literal(FORMULA_PATTERN)})"
            is_number = f"regexp_full_match({value}, {quote_literal(NUMBER_PATTERN)})"
            value = f"if({is_formula} AND NOT {is_number}, '''' || {value}, {value})"
        expressions.append(f"{value} AS {quote_identifier(name)}")
    relation.project(", ".join(expressions)).write_csv(
        str(output_path), header=True, use_tmp_file=False
    )


def _write_parquet(relation: duckdb.DuckDBPyRelation, output_path: Path) -> None:
    relation = _add_geometry(relation) if has_geometry(relation) else relation
    relation.write_parquet(str(output_path), use_tmp_file=False)


def _write_geoparquet(relation: duckdb.DuckDBPyRelation, output_path: Path) -> None:
    _write_parquet(_add_geometry(relation), output_path)


def _write_geopackage(relation: duckdb.DuckDBPyRelation, output_path: Path) -> None:
    import pyogrio

    batches = _add_geometry(relation).project("* REPLACE (ST_AsWKB(geometry) AS geometry)")
    try:
        pyogrio.write_arrow(
            batches.to_arrow_reader(),
            output_path,
            layer=output_path.stem,
            driver="GPKG",
            geometry_name="geometry",
            geometry_type="Unknown" if has_geometry(relation) else "Point",
            crs="EPSG:4326",
            layer_options={"FID": "feature_number"},  # A user's `fid` need not be unique.
        )
    except (pyogrio.errors.DataLayerError, pyogrio.errors.DataSourceError) as error:
        raise UserError(f"Cannot write the result as a GeoPackage: {error}") from None


def _add_geometry(relation: duckdb.DuckDBPyRelation) -> duckdb.DuckDBPyRelation:
    """Give the column `geometry` its spatial type, or else build it from `lon` and `lat`."""
    if has_geometry(relation):
        is_wkb = str(relation.types[relation.columns.index("geometry")]) == "BLOB"
        return relation.project(
            "* REPLACE (ST_GeomFromWKB(geometry) AS geometry)" if is_wkb else "*"
        )
    if "geometry" in relation.columns or not {"lon", "lat"} <= set(relation.columns):
        raise UserError(
            "A map layer needs the column `geometry` of a table, or else columns `lon` and `lat`, "
            f"as in `home_lon AS lon`. The result has: {', '.join(relation.columns)}."
        )
    return relation.project("*, ('POINT(' || lon || ' ' || lat || ')')::GEOMETRY AS geometry")


WRITERS: dict[str, Callable[[duckdb.DuckDBPyRelation, Path], None]] = {
    ".csv": write_csv,
    ".parquet": _write_parquet,
    ".geoparquet": _write_geoparquet,
    ".gpkg": _write_geopackage,
}
