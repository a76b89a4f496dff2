"""`urban compare`."""

from pathlib import Path

import click

from urban_assets.cli.options import city_option, home_option, select_city
from urban_resources.home import Home


@click.command("compare")
@click.argument("before")
@click.argument("after")
@click.option(
    "--out",
    "output_path",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A .csv or .parquet file for every figure, changed or not. A .gpkg or .geoparquet file "
    "also has the zones' shapes.",
)
@click.option("--zone", "zone_ids", multiple=True, help="Show every figure of this zone.")
@city_option
@home_option
def report_changes(
    before: str,
    after: str,
    output_path: Path | None,
    zone_ids: tuple[str, ...],
    city: str | None,
    home: Home,
) -> None:
    """Show what changed in each zone between two periods, with 90% intervals.

    A period is a month (2019-04), a date (2019-04-02), a range (2019-04-01..2019-04-07) or a name
    from `periods` in city.yaml. Weekdays are compared with weekdays, and weekends with weekends.
    """
    from urban_assets.cli.comparison_report import compare_city, format_comparison, save_comparison

    comparison = compare_city(home, select_city(home, city), before, after)
    text = format_comparison(comparison, zone_ids)
    if output_path:
        save_comparison(home, comparison, output_path)
    click.echo(text + (f"\nWrote {output_path}." if output_path else ""))
