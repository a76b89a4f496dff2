"""DuckDB views over the stored partitions.

DuckDB reuses a process's open database when it reconnects to the same path, so a notebook would
never see a replaced `urban.duckdb`. Its views therefore hold no file names: each time one is
bound, it reads its SQL from a definitions file, which is replaced atomically for all tables.
The file is in DuckDB 1.0's storage format, and is rewritten when a view's columns change.
"""

import json
import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import date
from functools import cache
from glob import escape
from itertools import starmap
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock
from xxhash import xxh3_128_hexdigest

from urban_resources.atomic import (
    TEMPORARY_PREFIX,
    FileInUseError,
    replace_atomically,
    try_delete,
    write_text,
)
from urban_resources.sql import connect_duckdb, open_cursor, quote_identifier, quote_literal
from urban_resources.store import MANIFEST_NAME, Store

REPEATS_COLUMN = "repeats"
"""A stored row with this column represents that many identical rows, which the view expands."""
ATTRIBUTES_COLUMN = "attributes"
"""A JSON object of user-defined attributes, each of which the view also has as a column."""
CATALOG_VERSION = 2
"""Increment it when the layout of either file changes, so that existing ones are rewritten."""
DEFINITIONS_NAME, HEADERS_KEY = "views.parquet", b"headers"
UNION_SQL = " UNION ALL BY NAME "
REBUILD_HINT = "Run `urban run` to rebuild it."

logger = logging.getLogger(__name__)


def build_parquet_scan(files: Sequence[Path]) -> str:
    """Build a table expression for exactly `files`, escaping glob characters in their paths."""
    paths = ", ".join(quote_literal(escape(str(file))) for file in files)
    return f"read_parquet([{paths}], hive_partitioning = false)"


def create_views(
    connection: duckdb.DuckDBPyConnection, store: Store, tables: Iterable[str]
) -> None:
    """Create a view of the current files of each table in `tables`."""
    schemas = store.get_schemas()
    for table in tables:
        view_sql = build_view_sql([store], table, schemas[table])
        connection.execute(f"CREATE VIEW {quote_identifier(table)} AS {view_sql}")


def build_view_sql(stores: Iterable[Store], table: str, schema: pa.Schema) -> str:
    """Build a query of the current files of `table` in all of `stores`."""
    return UNION_SQL.join(
        subquery for store in stores for subquery in _build_subqueries(store, table, schema)
    )


def flag_unreadable_part(store: Store, error: duckdb.Error) -> bool:
    """Touch the part that `error` names, so that it is hashed. Return whether there is one."""
    match = re.search(r"[0-9a-f]{32}\.parquet", str(error))
    paths = list(store.home.warehouse.glob(f"cities/*/tables/*/{match[0]}")) if match else []
    for path in paths:
        with suppress(OSError):  # The home may be read-only.
            os.utime(path)
    return bool(paths)


def refresh_catalog(store: Store) -> None:
    """Update `urban.duckdb` if it is outdated or damaged, without blocking its readers."""
    home = store.home
    with FileLock(home.catalog.with_suffix(".lock")):
        for path in home.warehouse.glob(f"{TEMPORARY_PREFIX}*"):
            if path.suffix != ".json":  # format.json is written without this lock.
                try_delete(path)
        manifest_paths = sorted(home.warehouse.glob(f"cities/*/tables/*/{MANIFEST_NAME}"))
        signatures = list(map(_get_file_signature, manifest_paths))
        schemas = store.get_schemas()
        columns = {table: (schema.names, schema.types) for table, schema in schemas.items()}
        definitions_path = home.warehouse / DEFINITIONS_NAME
        try:
            if not _is_current(definitions_path, (columns, signatures)):
                views = {name: _build_subqueries(store, name, schemas[name]) for name in schemas}
                with _replace_file(definitions_path, (columns, signatures)) as path:
                    _write_definitions(path, views)
            headers_json = pq.read_metadata(definitions_path).metadata[HEADERS_KEY]
            if not _is_current(home.catalog, (str(definitions_path), headers_json)):
                with _replace_file(home.catalog, (str(definitions_path), headers_json)) as path:
                    _write_catalog(path, store, json.loads(headers_json))
        except FileInUseError:
            logger.warning(f"{home.catalog} is open in another program. Its update is deferred.")


def _is_current(path: Path, state: object) -> bool:
    """Return whether `path` was written from `state`, and is unchanged since."""
    with suppress(FileNotFoundError):
        return path.with_suffix(".stamp").read_bytes() == _build_stamp(state, path).encode()
    return False


@contextmanager
def _replace_file(path: Path, state: object) -> Iterator[Path]:
    with replace_atomically(path) as temporary_path:
        yield temporary_path
    write_text(path.with_suffix(".stamp"), _build_stamp(state, path))


def _build_stamp(state: object, path: Path) -> str:
    return xxh3_128_hexdigest(repr((CATALOG_VERSION, state, _get_file_signature(path))).encode())


def _get_file_signature(path: Path) -> tuple[str, int, int, int] | None:
    with suppress(FileNotFoundError):
        stat = path.stat()
        return str(path), stat.st_ino, stat.st_size, stat.st_mtime_ns
    return None


def _write_definitions(path: Path, views: Mapping[str, Sequence[str]]) -> None:
    """Write each view's SQL as a column name, which DuckDB reads while it binds a query."""
    column_names = [
        _build_definition_prefix(table) + UNION_SQL.join(subqueries).encode().hex()
        for table, subqueries in views.items()
    ]
    headers = {table: subqueries[0] for table, subqueries in views.items()}
    schema = pa.schema(dict.fromkeys(column_names, pa.bool_()))
    with pq.ParquetWriter(path, schema, store_schema=False) as writer:
        writer.add_key_value_metadata({HEADERS_KEY: json.dumps(headers)})


def _build_definition_prefix(table: str) -> str:
    return f"view_{table.encode().hex()}_"


def _write_catalog(path: Path, store: Store, headers: Mapping[str, str]) -> None:
    """Create the views. DuckDB 1.x needs their column types, which `headers` give with no I/O."""
    # A table function's arguments cannot contain a subquery. `json_serialize_plan` is the one
    # scalar function that can read a file: the plan of a DESCRIBE holds the column names.
    source = build_parquet_scan([store.home.warehouse / DEFINITIONS_NAME])
    try:
        with connect_duckdb(str(path), storage_compatibility_version="v1.0.0") as connection:
            connection.begin()
            for table, header_sql in headers.items():
                prefix = _build_definition_prefix(table)
                describe_sql = f"DESCRIBE SELECT COLUMNS('^{prefix}') FROM {source}"
                plan = f"json_serialize_plan({quote_literal(describe_sql)})"
                hex_sql = f"""split_part(split_part({plan}, '"{prefix}', 2), '"', 1)"""
                connection.execute(
                    f"SET VARIABLE urban_header = {quote_literal(header_sql)}; "
                    f"CREATE VIEW {quote_identifier(table)} AS FROM "
                    f"query(coalesce(getvariable('urban_header'), decode(unhex({hex_sql}))))"
                )
            connection.commit()
            connection.execute("CHECKPOINT")  # Closing also checkpoints, but hides a failure.
    except duckdb.Error as error:
        raise OSError(f"Cannot write the catalog: {error}") from None
    # A write-ahead log of the old file must not be replayed into the new one.
    if not try_delete(store.home.catalog.with_suffix(".duckdb.wal")):
        raise FileInUseError


@cache
def _get_sql_type(arrow_type: pa.DataType) -> str:
    with open_cursor() as connection:
        return str(connection.from_arrow(pa.table({"value": pa.array([], arrow_type)})).types[0])


def _build_subqueries(store: Store, table: str, schema: pa.Schema) -> list[str]:
    """Build the queries whose union is the view, which fails only if it needs a damaged partition.

    The first is the header: it has every column, and no rows.
    """
    has_repeats = table in store.schemas and REPEATS_COLUMN in schema.names
    if has_repeats:
        schema = schema.remove(schema.get_field_index(REPEATS_COLUMN))
    subqueries = []
    files_by_columns: dict[tuple[str, ...], list[Path]] = defaultdict(list)
    for city in store.list_cities():
        try:
            manifest = store.read_manifest(city, table)
            damaged_dates = store.find_damaged_dates(city, table, manifest)
        except OSError as error:
            subqueries.append(_build_error_sql(schema, city, None, f"Cannot read {table}: {error}"))
            continue
        if not manifest.partitions and store.is_manifest_damaged(city, table):
            logger.warning(f"{city}: the manifest of {table} is damaged. {REBUILD_HINT}")
        directory = store.home.get_table_directory(city, table)
        city_schema = store.get_schema(city, table)
        for partition in manifest.partitions:
            if partition.day in damaged_dates:
                message = f"{city}: a file of {table} is damaged or missing. {REBUILD_HINT}"
                subqueries.append(_build_error_sql(schema, city, partition.day, message))
            elif partition.parts and city_schema:
                names = [name for name in city_schema.names if name not in partition.absent_columns]
                key = (*names, str(city_schema.types))
                files_by_columns[key] += [directory / part.name for part in partition.parts]
    sql_types = {field.name: _get_sql_type(field.type) for field in schema}
    attribute_files = [
        file
        for (*names, _types), files in files_by_columns.items()
        if table in store.schemas and ATTRIBUTES_COLUMN in names
        for file in files
    ]
    attribute_types = _infer_attribute_types(attribute_files, schema.names)
    for (*names, _types), files in files_by_columns.items():
        source = build_parquet_scan(files)
        if has_repeats:
            names.remove(REPEATS_COLUMN)
            source += f", range({REPEATS_COLUMN})"
        columns = list(map(quote_identifier, names))
        if ATTRIBUTES_COLUMN in names:
            columns += starmap(_build_attribute_column, attribute_types.items())
        subqueries.append(f"SELECT {', '.join(columns)} FROM {source}")
    null_columns = (
        f"NULL::{sql_type} AS {quote_identifier(name)}"
        for name, sql_type in (sql_types | attribute_types).items()
    )
    return [f"SELECT {', '.join(null_columns)} WHERE false", *subqueries]


def _infer_attribute_types(files: list[Path], declared_names: list[str]) -> dict[str, str]:
    """Return the SQL type of each key of `ATTRIBUTES_COLUMN` whose name is not yet in use."""
    types_by_key: dict[str, set[type]] = defaultdict(set)
    for file in files:
        texts = pq.ParquetFile(file).read([ATTRIBUTES_COLUMN])[0].drop_null().to_pylist()
        for key, value in (item for text in texts for item in json.loads(text).items()):
            types_by_key[key] |= {type(value)} - {type(None)}
    sql_types: dict[str, set[type]] = {"BIGINT": {int}, "DOUBLE": {int, float}, "BOOLEAN": {bool}}
    used_names, attribute_types = set(declared_names), {}
    for key, key_types in types_by_key.items():
        if key.lower() not in used_names:
            used_names.add(key.lower())
            attribute_types[key] = next(
                (name for name, types in sql_types.items() if set() < key_types <= types),
                "VARCHAR",
            )
    return attribute_types


def _build_attribute_column(key: str, sql_type: str) -> str:
    pointer = quote_literal("/" + key.replace("~", "~0").replace("/", "~1"))
    return f"TRY_CAST({ATTRIBUTES_COLUMN} ->> {pointer} AS {sql_type}) AS {quote_identifier(key)}"


def _build_error_sql(schema: pa.Schema, city: str, day: date | None, message: str) -> str:
    """Build a query that raises `message`, unless a filter on city or date eliminates it."""
    columns = [f"{quote_literal(city)} AS city"]
    if day and "date" in schema.names:
        columns.append(f"DATE '{day}' AS date")
    return f"SELECT {', '.join(columns)} FROM range(1) WHERE error({quote_literal(message)})"
