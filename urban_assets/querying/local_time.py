"""The time zone in which a query's times are read and shown."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import product

import duckdb
import pyarrow as pa

from urban_assets.landing.ledger import Ledger
from urban_assets.querying.restrictions import tokenize_sql
from urban_resources.sql import quote_identifier, quote_literal
from urban_resources.store import Store

CITY_FILTER_PATTERN = re.compile(r"\b(?:where|and) (?:\w+ \. )?city = '([^']*)'")
CALENDAR_PATTERN = re.compile(
    r"\b(?:hour|minute|day\w*|isodow|week\w*|month\w*|quarter|year\w*|date\w*|extract|strftime"
    r"|time_bucket) \(|(?:::|\bas) (?:date|time|timestamp)\b|'\d{4}-\d\d-\d\d[ t][\d:]+'"
    r"|(?:_at|\btime) (?:[<>]=?|between) (?:date )?'\d{4}-\d\d-\d\d'"
)
EXPLICIT_ZONE_PATTERN = re.compile(r"\btime ?zone\b|\bepoch(?:\w* \(| from) [\w .\"]+ \)")
"""A time zone, or the epoch of a column. That of a difference of times is only a duration."""


def apply_city_time(
    connection: duckdb.DuckDBPyConnection,
    store: Store,
    sql: str,
    tables: Iterable[str],
    schema_names: Iterable[str],
) -> None:
    """Make the calendar fields of times in `sql` those of each row's city.

    A connection has one time zone. If `sql` reads calendar fields across several zones, the views
    of `tables` in each of `schema_names` are therefore replaced by views with wall-clock times.
    """
    text, timezones = " ".join(tokenize_sql(sql).values()).lower(), _read_timezones(store)
    cities = CITY_FILTER_PATTERN.findall(text) if not re.search(r"\b(or|union)\b", text) else []
    selected_timezones = {zone for city, zone in timezones.items() if city.lower() in cities}
    if len(candidates := selected_timezones or set(timezones.values())) == 1:
        connection.execute(f"SET TimeZone = {quote_literal(*candidates)}")
    elif candidates and CALENDAR_PATTERN.search(text) and not EXPLICIT_ZONE_PATTERN.search(text):
        schemas = store.get_schemas()
        for schema_name, table in product(schema_names, tables):
            _create_wall_clock_view(connection, schema_name, table, schemas[table], timezones)


def _read_timezones(store: Store) -> dict[str, str]:
    timezones = {}
    for city in store.list_cities():
        with suppress(Exception):  # A fault in one city's ledger must not block a query.
            timezones[city] = Ledger.load(store.home, city).get_settings().timezone
    return timezones


def _create_wall_clock_view(
    connection: duckdb.DuckDBPyConnection,
    schema_name: str,
    table: str,
    schema: pa.Schema,
    timezones: Mapping[str, str],
) -> None:
    cases = (
        f"WHEN {quote_literal(city)} THEN {quote_literal(zone)}" for city, zone in timezones.items()
    )
    zone_sql = f"CASE city {' '.join(cases)} ELSE 'UTC' END"
    names = [quote_identifier(field.name) for field in schema if getattr(field.type, "tz", None)]
    if names:
        columns = ", ".join(f"timezone({zone_sql}, {name}) AS {name}" for name in names)
        prefix, view, utc_view = map(quote_identifier, (schema_name, table, f"{table} in UTC"))
        connection.execute(f"ALTER VIEW {prefix}.{view} RENAME TO {utc_view}")
        connection.execute(
            f"CREATE VIEW {prefix}.{view} AS SELECT * REPLACE ({columns}) FROM {prefix}.{utc_view}"
        )
