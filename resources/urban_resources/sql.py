"""DuckDB connections that never download extensions, and SQL quoting."""

from functools import lru_cache

import duckdb

SESSION_SETTINGS = "SET TimeZone = 'UTC'; SET enable_progress_bar = false"


def connect_duckdb(path: str = ":memory:", **options: str | int) -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(path, config={"autoinstall_known_extensions": False, **options})
    connection.execute(SESSION_SETTINGS)
    return connection


def open_cursor(**options: str | int) -> duckdb.DuckDBPyConnection:
    """Open a cursor on a shared in-memory database, which saves about 25 ms of start-up."""
    return _get_shared_connection(**options).cursor().execute(SESSION_SETTINGS)


@lru_cache(4)
def _get_shared_connection(**options: str | int) -> duckdb.DuckDBPyConnection:
    return connect_duckdb(":memory:", enable_external_file_cache=False, **options)


def quote_literal(text: str) -> str:
    """Quote a string literal, for statements such as CREATE VIEW that take no parameters."""
    return "'" + text.replace("'", "''") + "'"


def quote_identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
