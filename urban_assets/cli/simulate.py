"""`urban simulate` and `urban demo`."""

import logging
from typing import TYPE_CHECKING, Any

import click

from urban_assets.cli.options import home_option
from urban_assets.cli.run import run_and_report
from urban_assets.errors import UserError
from urban_resources.atomic import replace_path, try_delete
from urban_resources.home import Home

if TYPE_CHECKING:
    from urban_assets.simulate.scenario import Scenario

DEMO_CITY = "demo"

logger = logging.getLogger(__name__)


@click.command("simulate")
@click.argument("city")
@click.option(
    "--users", "user_count", default=2000, show_default=True, type=click.IntRange(1, 20_000_000)
)
@click.option("--days", "day_count", default=14, show_default=True, type=click.IntRange(1, 1000))
@click.option("--seed", default=0, show_default=True, type=click.IntRange(0, 2**31 - 1))
@click.option(
    "--labelled",
    "labelled_share",
    default=0.0,
    type=click.FloatRange(0, 1),
    help="The share of people whose true purposes go in labels/.",
)
@home_option
def simulate_city(
    city: str, user_count: int, day_count: int, seed: int, labelled_share: float, home: Home
) -> None:
    """Write a simulated city's inbox, and its ground truth beside it."""
    _write_scenario(home, city, user_count, day_count, seed=seed, labelled_share=labelled_share)
    click.echo(
        f"Wrote {home.inbox / city}, and its ground truth in {home.get_truth_directory(city)}"
    )


@click.command("demo")
@home_option
def run_demo(home: Home) -> None:
    """Simulate a small city, build every table, and print where its report is."""
    from urban_assets.simulate.write import add_facility_inputs, inject_data_errors

    if not (home.inbox / DEMO_CITY).exists() or not home.get_truth_directory(DEMO_CITY).exists():
        # With a high fan_share, 14 days of a small city pass the disclosure threshold.
        scenario = _write_scenario(
            home, DEMO_CITY, user_count=2000, day_count=14, labelled_share=0.05, fan_share=0.3
        )
        add_facility_inputs(scenario, home.inbox / DEMO_CITY)
        inject_data_errors(home.inbox / DEMO_CITY)
    run_and_report(home, [DEMO_CITY])


def _write_scenario(
    home: Home, city: str, user_count: int, day_count: int, **options: Any
) -> Scenario:
    from tqdm import tqdm

    from urban_assets.landing.inbox import check_city_name
    from urban_assets.simulate.scenario import Scenario
    from urban_assets.simulate.write import write_city

    check_city_name(city)
    if (home.inbox / city).exists() or home.get_city_directory(city).exists():
        raise UserError(f"City {city} already exists. Choose another name or --home.")
    logger.info(f"{city}: simulating {user_count:,} people for {day_count} days")
    scenario = Scenario(users=user_count, days=day_count, **options)
    # The sensor ignores hidden directories, so it never reads a partly written city.
    temporary_directory = home.inbox / f".{city}"
    try_delete(temporary_directory)
    with tqdm(total=1.0, bar_format="{l_bar}{bar}| {remaining}", leave=False, disable=None) as bar:
        write_city(
            scenario,
            temporary_directory,
            home.get_truth_directory(city),
            lambda fraction: bar.update(fraction - bar.n),
        )
    replace_path(temporary_directory, home.inbox / city)
    return scenario
