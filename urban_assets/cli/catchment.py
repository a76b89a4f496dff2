"""The `urban catchment` command."""

from pathlib import Path

import click

from urban_assets.cli.options import city_option, home_option, select_city
from urban_resources.home import Home


@click.command("catchment")
@click.argument("file", type=click.Path(exists=True, path_type=Path))
@click.option("--from", "start_text", metavar="TIME", help="Such as '2019-04-10 19:00', or a date.")
@click.option("--to", "stop_text", metavar="TIME", help="The end. A date includes that whole date.")
@click.option(
    "--radius",
    "radius_m",
    type=click.FloatRange(0, 20_000),
    help="The metres around a point. By default, the error of a phone's position there.",
)
@click.option("--by", "attribute", help="Group people by an attribute of the signalling.")
@click.option(
    "--out",
    "output_path",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A .csv or .parquet file for every figure.",
)
@city_option
@home_option
def report_catchment(
    file: Path,
    start_text: str | None,
    stop_text: str | None,
    radius_m: float | None,
    attribute: str | None,
    output_path: Path | None,
    city: str | None,
    home: Home,
) -> None:
    """Show who comes to the points or polygons in FILE, from where, when and for how long.

    With --from and --to, count one span of time, such as an event, against like days.
    """
    from urban_assets.cli.catchment_report import run_catchment

    if (start_text is None) != (stop_text is None):
        raise click.UsageError("Give both --from and --to, or neither.")
    times = (start_text, stop_text) if start_text is not None and stop_text is not None else None
    run_catchment(home, select_city(home, city), file, times, radius_m, attribute, output_path)
