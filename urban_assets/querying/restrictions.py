"""The restriction of a user's SQL to one statement that cannot write."""

from functools import cache
from itertools import pairwise

import duckdb

from urban_assets.errors import UserError
from urban_resources.sql import connect_duckdb

READ_ONLY_HINT = "Queries are read-only. Save a result with `urban sql --out FILE`."
READER_PREFIXES = ("read_", "parquet_", "duckdb_", "pragma_")
PURE_TABLE_FUNCTIONS = {
    *("generate_series", "glob", "icu_calendar_names", "json_each", "json_tree", "query_table"),
    *("pg_timezone_names", "range", "repeat", "repeat_row", "sniff_csv", "summary", "unnest"),
}


def tokenize_sql(sql: str) -> dict[int, str]:
    """Return the tokens of `sql` other than comments, by their offset in its UTF-8 bytes."""
    encoded_sql, token_types = sql.encode(), dict(duckdb.tokenize(sql))
    return {
        start: encoded_sql[start:end].decode().strip()
        for start, end in pairwise([*token_types, len(encoded_sql)])
        if token_types[start] != duckdb.token_type.comment
    }


def restrict_to_reading(connection: duckdb.DuckDBPyConnection, sql: str) -> str:
    """Return SQL equivalent to `sql` that cannot write, or raise `UserError`."""
    statement_types = [statement.type for statement in connection.extract_statements(sql)]
    # A PIVOT that has to discover its columns is a MULTI statement.
    if statement_types not in ([duckdb.StatementType.SELECT], [duckdb.StatementType.MULTI]):
        raise UserError(f"Expected exactly one SELECT statement. {READ_ONLY_HINT}")
    encoded_sql, tokens = sql.encode(), tokenize_sql(sql)
    for token, next_token in pairwise(map(str.lower, tokens.values())):
        if next_token == "(" and token.strip('"') in _list_unsafe_functions():
            raise UserError(f"The function {token} is not allowed. {READ_ONLY_HINT}")
        if (token, next_token) == ("(", "copy"):  # A PIVOT executes its WITH clause separately.
            raise UserError(f"COPY is not allowed in a WITH clause. {READ_ONLY_HINT}")
    # DuckDB rejects write statements inside a subquery.
    offsets = [start for start, token in tokens.items() if token != ";"]
    end = min((start for start in tokens if start > offsets[-1]), default=len(encoded_sql))
    return f"FROM ({encoded_sql[offsets[0] : end].decode()}\n)"


@cache
def _list_unsafe_functions() -> set[str]:
    """List the functions that may have side effects, or that execute SQL given as a string."""
    with connect_duckdb() as connection:
        functions = connection.sql("FROM duckdb_functions() WHERE function_type = 'table'")
        names = {name for (name,) in functions.project("function_name").fetchall()}
    unsafe_names = {name for name in names if not name.startswith(READER_PREFIXES)}
    return unsafe_names - PURE_TABLE_FUNCTIONS | {"json_serialize_plan"}
