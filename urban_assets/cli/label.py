"""`urban label`."""

from functools import partial

import click

from urban_assets.cli.options import city_option, home_option, select_city
from urban_assets.errors import UserError
from urban_resources.home import Home


@click.command("label")
@city_option
@click.option(
    "--chains",
    "chain_count",
    default=200,
    show_default=True,
    type=click.IntRange(1, 5000),
    help="How many people's days to sample.",
)
@home_option
def prepare_labelling(city: str | None, chain_count: int, home: Home) -> None:
    """Write a page on which to label a sample of stays, to measure and improve the model."""
    from urban_assets.activity.chains import Calendar
    from urban_assets.activity.training_data import merge_venues
    from urban_assets.activity.workflow import TrainingInputs, sample_unlabelled_chains
    from urban_assets.landing.ledger import Ledger
    from urban_assets.landing.warehouse import open_dataset
    from urban_assets.planner.windows import get_baseline_dates
    from urban_assets.publish.labelling import LAYER_TABLES, write_labelling_page

    city = select_city(home, city)
    ledger = Ledger.load(home, city)
    settings = ledger.get_settings()
    open_table = partial(open_dataset, home, city, settings=settings.compute)
    inputs = TrainingInputs.from_tables(open_table, get_baseline_dates(ledger))
    sample = sample_unlabelled_chains(
        inputs,
        None if settings.activity.model == "paper" else open_table("uaim_predictions"),
        chain_count,
        Calendar.from_settings(settings),
        settings.seed,
    )
    if sample.empty:
        raise UserError(
            f"{city} has no chains to label: no user without labels has a stay other than home and "
            "work in the baseline window. Put files in signalling/ and run `urban run` first."
        )
    venues = merge_venues(inputs.venues.to_pandas(), inputs.raw_checkins.query, settings.categories)
    datasets = {table: open_table(table) for table in ["stay_places", *LAYER_TABLES]}
    page_path = home.get_city_directory(city) / "labelling" / "label.html"
    write_labelling_page(page_path, city, sample, venues, datasets, settings)
    sampled_count = sample["chain_index"].nunique()
    click.echo(f"{city}: open {page_path} to label {sampled_count:,} people's days.")
    if sampled_count < chain_count:
        click.echo(
            f"That is fewer than {chain_count:,}: no other user in the baseline window is "
            "unlabelled and has a stay outside home and work."
        )
    click.echo(f"Put the file that it saves in {home.inbox / city / 'labels'}, then `urban run`.")
