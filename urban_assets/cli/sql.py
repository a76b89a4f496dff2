"""`urban sql`."""

import sys
from pathlib import Path

import click

from urban_assets.cli.options import home_option
from urban_resources.home import Home


@click.command("sql")
@click.argument("query")
@click.option(
    "--out",
    "output_path",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A .csv, .parquet, .geoparquet or .gpkg file.",
)
@home_option
def run_query(query: str, output_path: Path | None, home: Home) -> None:
    """Run a read-only DuckDB query over the tables, and print CSV."""
    from urban_assets.querying import print_csv, save_result

    if output_path:
        save_result(home, query, output_path)
    else:
        print_csv(home, query, sys.stdout.buffer)
