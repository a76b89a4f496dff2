"""Coverage of zone indicators' intervals, and `urban compare`, on a simulated city.

    python -m benchmarks.indicators [--users N] [--seed S] [--weeks W] [--planted-zones K]

The truth is the whole population: the phones' owners, and as many people without a phone as each
zone's census implies. In the last week, 20% of the residents of K zones and 20% of the workers of
K others are removed from the records.
"""

import argparse
from datetime import timedelta
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.trips import compute_minutes, link_simulated_stays
from urban_assets.cli.comparison_report import compare_city
from urban_assets.geo.squares import Squares
from urban_assets.geo.zoning import Zones
from urban_assets.querying import query
from urban_assets.running import run
from urban_assets.simulate.city import City
from urban_assets.simulate.scenario import Scenario
from urban_assets.simulate.write import write_city
from urban_assets.simulate.zones import MEAN_MARKET_SHARE
from urban_assets.tables.indicators import INDICATORS
from urban_assets.travel.flows import expand_hours
from urban_assets.travel.zone_totals import POPULATION_HOURS, SHORT_COMMUTE_MINUTES
from urban_resources.home import Home

CITY_NAME, REMOVED_SHARE, WEEKDAY_COUNT = "city", 0.2, 5
PERIODS = "periods: {first: [2019-04-01, 2019-04-07]}\n"


def locate_zone_ids(city: City, lon: pd.Series, lat: pd.Series) -> np.ndarray:
    zones = Zones(pd.DataFrame(city.zones.to_wkb()), Squares(1000))
    return zones.get_names(zones.locate_points(lon, lat))


def build_population(city: City) -> pd.DataFrame:
    """Return the phones' owners with the weight 1, then other people who make up the census."""
    phone_count = city.scenario.users
    people = city.people(range(round(phone_count / MEAN_MARKET_SHARE))).set_index("user_id")
    has_phone = np.arange(len(people)) < phone_count
    phone_counts, other_counts = (
        people["home_zone"][mask].value_counts() for mask in (has_phone, ~has_phone)
    )
    missing_counts = city.zones.set_index("zone_id")["population"].sub(phone_counts, fill_value=0)
    other_weights = people["home_zone"].map(missing_counts.clip(lower=0) / other_counts).fillna(1)
    return people.assign(
        weight=np.where(has_phone, 1, other_weights),
        work_zone=locate_zone_ids(city, people["work_lon"], people["work_lat"]),
    )


def compute_true_indicators(city: City) -> pd.DataFrame:
    """Return the indicators of the first week's weekdays, by zone."""
    people, timezone = build_population(city), city.scenario.timezone
    stays = city.stays(range(WEEKDAY_COUNT), range(len(people)))
    stays["zone"] = locate_zone_ids(city, stays["lon"], stays["lat"])
    stays["weight"] = stays["user_id"].map(people["weight"]) / WEEKDAY_COUNT
    presence = pd.concat(
        expand_hours(rows, ["zone", "weight"], day.date(), timezone)
        for day, rows in stays[~stays["on_the_way"]].groupby("date")
    )
    trips = link_simulated_stays(stays.drop(columns=["zone", "weight"]), timezone)
    trips = trips.join(people[["weight", "home_zone"]], on="user_id")
    destinations = stays[["user_id", "started_at", "zone"]].drop_duplicates(
        ["user_id", "started_at"]
    )
    trips = trips.merge(destinations.rename(columns={"started_at": "finished_at"}))
    commutes, workers = trips[trips["trip_purpose"] == "HBW"], people.dropna(subset="work_lon")

    def average_by_home(rows: pd.DataFrame, values: pd.Series) -> pd.Series:
        totals = pd.DataFrame({"sum": values * rows["weight"], "weight": rows["weight"]})
        totals = totals.groupby(rows["home_zone"]).sum()
        return totals["sum"] / totals["weight"]

    minutes = compute_minutes(commutes)
    columns = {
        "resident_count": people.groupby("home_zone")["weight"].sum(),
        "job_count": workers.groupby("work_zone")["weight"].sum(),
        **{
            name: presence[presence["hour"].isin(hours)].groupby("zone")["weight"].sum()
            / len(hours)
            for name, hours in POPULATION_HOURS.items()
        },
        "arrival_count": trips.groupby("zone")["weight"].sum() / WEEKDAY_COUNT,
        "self_containment": average_by_home(workers, workers["work_zone"] == workers["home_zone"]),
        "mean_commute_km": average_by_home(commutes, commutes["distance_m"] / 1000),
        "mean_commute_minutes": average_by_home(commutes, minutes),
        "short_commute_share": average_by_home(commutes, minutes < SHORT_COMMUTE_MINUTES),
    }
    return pd.DataFrame(columns).reindex(city.zones["zone_id"])


def score_indicators(estimates: pd.DataFrame, truth: pd.DataFrame) -> pd.DataFrame:
    """Give each indicator's coverage, and its median bias, error and half-width over the zones."""
    scores = {}
    for name in INDICATORS:
        rows = estimates[[name, f"{name}_low", f"{name}_high"]].join(truth[name].rename("truth"))
        value, low, high, expected = rows.dropna().to_numpy().T
        errors = np.divide(value, expected, out=np.full(len(value), np.nan), where=expected > 0) - 1
        scores[name] = {
            "coverage": np.mean((low <= expected) & (expected <= high)),
            "bias": np.nanmedian(errors),
            "error": np.nanmedian(np.abs(errors)),
            "half_width": np.median((high - low) / 2 / value.clip(min=1e-9)),
        }
    return pd.DataFrame(scores).T


def select_removed_people(city: City, zone_count: int) -> pd.DataFrame:
    """Return the `user_id`, `zone_id` and `indicator` of those absent in the last week."""
    people, rng = city.people(), np.random.default_rng(city.scenario.seed)
    zones_by_indicator = {
        "resident_count": people["home_zone"],
        "job_count": locate_zone_ids(city, people["work_lon"], people["work_lat"]),
    }
    zone_ids = iter(rng.permutation(city.zones["zone_id"]))
    samples = [
        people.loc[zones == zone_id, ["user_id"]]
        .sample(frac=REMOVED_SHARE, random_state=rng)
        .assign(zone_id=zone_id, indicator=indicator)
        for indicator, zones in zones_by_indicator.items()
        for _, zone_id in zip(range(zone_count), zone_ids, strict=False)
    ]
    return pd.concat(samples or [pd.DataFrame(columns=["user_id", "zone_id", "indicator"])])


def write_home(home: Home, scenario: Scenario, removed_ids: pd.Series) -> None:
    directory = home.inbox / CITY_NAME
    write_city(scenario, directory, None)
    (directory / "city.yaml").write_text(f"timezone: {scenario.timezone}\n{PERIODS}")
    for day in range(scenario.days - 7, scenario.days) if len(removed_ids) else ():
        path = directory / "signalling" / f"{scenario.start + timedelta(day)}.parquet"
        records = pd.read_parquet(path)
        records[~records["user_id"].isin(removed_ids)].to_parquet(path, index=False)


def print_comparison(home: Home, weeks: tuple[str, str], removed: pd.DataFrame) -> None:
    rows = compare_city(home, CITY_NAME, *weeks).rows
    planted = removed.value_counts(["zone_id", "indicator"]).rename("removed_phones").reset_index()
    is_flagged = (rows["direction"] != "").groupby(rows["zone_id"]).any()
    other_flags = is_flagged.drop(planted["zone_id"])
    print(f"{weeks[1]}: flagged {other_flags.sum()} of {len(other_flags)} unchanged zones")
    if len(planted):
        found = planted.merge(rows[rows["day_type"] == "weekday"], how="left")
        found["is_zone_flagged"] = found["zone_id"].map(is_flagged)
        columns = [*planted.columns, "relative_change", "direction", "is_zone_flagged"]
        print(found[columns].round(3).to_string(index=False))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, default=50_000)
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--weeks", type=int, default=3)
    parser.add_argument("--tower-density", type=float, default=1)
    parser.add_argument("--planted-zones", type=int, default=3)
    parser.add_argument("--home", type=Path, help="Keep the city here, or reuse it if it exists.")
    options = parser.parse_args()
    scenario = Scenario(
        users=options.users,
        days=7 * options.weeks,
        seed=options.seed,
        tower_density=options.tower_density,
        checkins=False,
        file_format="parquet",
    )
    city = City(scenario)
    removed = select_removed_people(city, options.planted_zones)
    with TemporaryDirectory() as directory:
        home = Home.find(options.home or directory)
        if not (home.inbox / CITY_NAME).exists():
            write_home(home, scenario, removed["user_id"])
        if problems := run(home, [CITY_NAME], until="zone_indicators")[CITY_NAME].problems:
            raise RuntimeError(f"Cannot compute zone_indicators: {problems}")
        estimates = query(home, "FROM zone_indicators WHERE period = 'first'").set_index("zone_id")
        scores = score_indicators(estimates, compute_true_indicators(city))
        print(scores.round(3).to_string(), f"\nMean coverage: {scores['coverage'].mean():.1%}")
        mondays = [scenario.start + timedelta(weeks=index) for index in range(options.weeks)]
        weeks = [f"{monday}..{monday + timedelta(6)}" for monday in mondays]
        for pair in pairwise(weeks):
            print_comparison(home, pair, removed if pair[1] == weeks[-1] else removed[:0])


if __name__ == "__main__":
    main()
