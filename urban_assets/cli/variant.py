"""`urban variant`."""

import shlex
from collections.abc import Sequence
from pathlib import Path

import click

from urban_assets.cli.options import city_option, home_option, select_cities, select_city
from urban_assets.errors import UserError
from urban_resources.home import Home


@click.command("variant")
@click.argument("name", required=False)
@click.argument("assignments", metavar="[KEY=VALUE]...", nargs=-1)
@click.option("--remove", is_flag=True, help="Delete the variant NAME.")
@city_option
@home_option
def run_variant(
    name: str | None, assignments: tuple[str, ...], remove: bool, city: str | None, home: Home
) -> None:
    """Try other settings beside the main results, and show what differs.

    \b
    urban variant radius_300 stays.radius_m=300
    urban sql "SELECT count(*) FROM radius_300.stay_chains"

    KEY is a setting of city.yaml, with a dot between its levels. Only the tables that depend on it
    are recomputed. The main results do not change, and nothing is published. NAME alone brings
    that variant up to date and shows it again. With no NAME, the variants are listed.
    """
    from urban_assets.landing.variants import delete_variant, get_variant_directory, load_variant
    from urban_assets.landing.warehouse import lock_city

    if remove and (assignments or name is None):
        raise UserError("--remove takes the NAME of a variant, and no KEY=VALUE.")
    if name is None:
        _print_variants(home, select_cities(home, [city] if city else []))
        return
    city = select_city(home, city)
    directory = get_variant_directory(home, city, name)
    with lock_city(home, city):
        if not assignments and not directory.exists():
            raise UserError(
                f"{city} has no variant {name}. `urban variant` lists the variants, and "
                f"`urban variant {name} KEY=VALUE` creates this one."
            )
        if remove:
            delete_variant(directory)
            click.echo(f"{city}: removed the variant {directory.name}.")
        else:
            settings = assignments or load_variant(directory).assignments
            _update_and_report(home, city, directory, settings)


def _update_and_report(home: Home, city: str, directory: Path, assignments: Sequence[str]) -> None:
    from urban_assets.cli.variant_report import describe_differences
    from urban_assets.landing.variants import is_variant_current, iterate_variants, load_variant

    if not any(
        variant.home.root == directory
        and variant.assignments == list(assignments)
        and is_variant_current(home, variant)
        for variant in iterate_variants(home)
    ):
        from urban_assets.defs.variants import compute_variant  # Dagster takes seconds to import.

        compute_variant(home, city, directory, assignments)
    for line in describe_differences(home, load_variant(directory)):
        click.echo(line)


def _print_variants(home: Home, cities: Sequence[str]) -> None:
    from urban_assets.landing.variants import is_variant_current, iterate_variants

    variants = [variant for variant in iterate_variants(home) if variant.city in cities]
    for variant in variants:
        suffix = "" if is_variant_current(home, variant) else " (older than the main results)"
        click.echo(f"{variant.city}: {variant.name} {shlex.join(variant.assignments)}{suffix}")
    if not variants:
        click.echo("There are no variants. `urban variant NAME KEY=VALUE` creates one.")
