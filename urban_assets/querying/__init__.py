"""Read-only SQL over the tables, for `urban sql` and for notebooks."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

import duckdb
import pandas as pd

from urban_assets.destinations import check_private_destination
from urban_assets.errors import UserError
from urban_assets.landing.warehouse import check_readable, open_store, repair_catalog
from urban_assets.querying.local_time import apply_city_time
from urban_assets.querying.output import WRITERS, has_geometry, write_csv
from urban_assets.querying.restrictions import restrict_to_reading
from urban_assets.querying.variants import create_variant_views
from urban_resources.atomic import replace_atomically
from urban_resources.catalog import REBUILD_HINT, create_views, flag_unreadable_part
from urban_resources.home import Home
from urban_resources.sql import connect_duckdb


def query(home: Home | str | os.PathLike[str], sql: str) -> pd.DataFrame:
    """Run a read-only query over the tables of a home.

    Args:
        home: The home, or the path of its directory.
        sql: One DuckDB query. It may also read files, with `read_csv` for example. The
            tables of a variant are in a schema of its name, as in `radius_300.stay_chains`.

    Returns:
        The rows, with times in the city's zone. If there is a `geometry` column, a GeoDataFrame
        in WGS84.

    Raises:
        UserError: `sql` is invalid, would write, or needs a damaged file.

    Example:
        >>> query("data", "SELECT zone_id, geometry FROM zones").plot()  # doctest: +SKIP
    """
    with _open_relation(Home.find(home), sql) as (relation, _):
        rows, is_spatial = relation.df(), has_geometry(relation)
    if not is_spatial:
        return rows
    import geopandas as gpd

    wkb = [None if value is pd.NA or value is None else bytes(value) for value in rows["geometry"]]
    return gpd.GeoDataFrame(rows, geometry=gpd.GeoSeries.from_wkb(wkb, crs="EPSG:4326"))


def print_csv(home: Home, sql: str, stream: BinaryIO) -> None:
    with _open_relation(home, sql) as (relation, scratch_directory):
        write_csv(relation, scratch_directory / "rows.csv")
        with (scratch_directory / "rows.csv").open("rb") as file:
            shutil.copyfileobj(file, stream)


def save_result(home: Home, sql: str, output_path: Path) -> None:
    with _open_relation(home, sql) as (relation, _):
        _save_relation(home, relation, output_path)


def save_frame(home: Home, rows: pd.DataFrame, output_path: Path) -> None:
    """Write `rows` as `save_result` does. A `geometry` column holds WKB."""
    with connect_duckdb() as connection:
        _save_relation(home, connection.from_df(rows), output_path)


def _save_relation(home: Home, relation: duckdb.DuckDBPyRelation, output_path: Path) -> None:
    if not (write_result := WRITERS.get(output_path.suffix.lower())):
        raise UserError(f"Unsupported output file {output_path.name}: use {', '.join(WRITERS)}.")
    check_private_destination(home, output_path)
    with (
        replace_atomically(output_path) as temporary_path,
        TemporaryDirectory(prefix=".", dir=output_path.parent) as private_directory,
    ):
        # GDAL creates its file anew, and takes the layer's name and format from the file's name.
        result_path = Path(private_directory, output_path.name)
        write_result(relation, result_path)
        result_path.chmod(0o600)  # The result may hold traces of individuals.
        result_path.replace(temporary_path)


@contextmanager
def _open_relation(home: Home, sql: str) -> Iterator[tuple[duckdb.DuckDBPyRelation, Path]]:
    """Yield the relation of `sql` and a private scratch directory."""
    check_readable(home)
    if not home.warehouse.exists():
        raise UserError(f"{home.root} has no warehouse. Run `urban run`, or pass --home.")
    repair_catalog(home)
    store = open_store(home)
    with (
        _create_scratch_directory(home) as scratch_directory,
        connect_duckdb(temp_directory=scratch_directory) as connection,
    ):
        try:
            read_only_sql = restrict_to_reading(connection, sql)
            # Binding a view opens its files, so create only the views that `sql` may need.
            identifiers, tables = set(re.findall(r"\w+", sql.lower())), store.get_schemas()
            referenced_tables = [table for table in tables if table.lower() in identifiers]
            create_views(connection, store, referenced_tables or tables)
            schema_names = ["main", *create_variant_views(connection, home, sql, referenced_tables)]
            apply_city_time(connection, store, sql, referenced_tables, schema_names)
            connection.execute("SET lock_configuration = true")
            yield connection.sql(read_only_sql), Path(scratch_directory)
        except duckdb.Error as error:
            if flag_unreadable_part(store, error):
                raise UserError(f"A table's file is damaged. {REBUILD_HINT}\n{error}") from None
            raise UserError(str(error)) from None


def _create_scratch_directory(home: Home) -> TemporaryDirectory[str]:
    """Prefer the warehouse's disk, since spilled rows are private and may be large."""
    try:
        return TemporaryDirectory(prefix=".query-", dir=home.warehouse)
    except OSError:  # The home is read-only.
        return TemporaryDirectory(prefix="urban-query-")
