"""`urban whatif`."""

from pathlib import Path

import click

from urban_assets.cli.options import city_option, home_option, select_city
from urban_resources.home import Home


@click.command("whatif")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@city_option
@home_option
def report_proposals(file: Path, city: str | None, home: Home) -> None:
    """Show what opening or closing venues would change.

    FILE is a table with `action` (open or close), `venue_id`, `category`, `lon` and `lat`.
    A venue opens with a category and a position, and closes by its id or its position.
    Rows of facility_sites and site_priorities can be given as they are.
    """
    from urban_assets.cli.proposal_effects import INPUT_NAMES, evaluate_plan
    from urban_assets.cli.proposal_report import write_proposal_report
    from urban_assets.landing.ledger import Ledger
    from urban_assets.landing.warehouse import open_dataset
    from urban_assets.publish.page.basemap import BASEMAP_TABLES

    city = select_city(home, city)
    settings = Ledger.load(home, city).get_settings()
    frames = {
        name: open_dataset(home, city, name, settings.compute).to_pandas()
        for name in {*INPUT_NAMES, *BASEMAP_TABLES}
    }
    effects = evaluate_plan(city, file, frames, settings)
    output_directory = home.get_city_directory(city) / "whatif" / file.stem
    click.echo(write_proposal_report(city, file.name, effects, frames, settings, output_directory))
