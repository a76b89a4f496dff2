"""Views of the variants' tables, in a schema for each variant name."""

from collections import defaultdict
from collections.abc import Sequence

import duckdb

from urban_assets.landing.variants import iterate_variants
from urban_assets.landing.warehouse import open_store
from urban_resources.catalog import build_view_sql
from urban_resources.home import Home
from urban_resources.sql import quote_identifier


def create_variant_views(
    connection: duckdb.DuckDBPyConnection, home: Home, sql: str, tables: Sequence[str]
) -> list[str]:
    """Create views of `tables` for each variant that `sql` may name, and return those names."""
    stores_by_name = defaultdict(list)
    for variant in iterate_variants(home):
        if variant.name in sql.lower():
            stores_by_name[variant.name].append(open_store(variant.home))
    for name, stores in stores_by_name.items():
        connection.execute(f"CREATE SCHEMA {quote_identifier(name)}")
        schemas = open_store(home).get_schemas()
        for table in tables:
            view = f"{quote_identifier(name)}.{quote_identifier(table)}"
            connection.execute(
                f"CREATE VIEW {view} AS {build_view_sql(stores, table, schemas[table])}"
            )
    return list(stores_by_name)
