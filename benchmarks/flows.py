"""Compare weighted flows with a simulated city's ground truth: python -m benchmarks.flows"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import geopandas as gpd
import pandas as pd

from urban_assets.querying import query
from urban_assets.running import run
from urban_assets.simulate.city import City
from urban_assets.simulate.scenario import Scenario
from urban_assets.simulate.write import write_city
from urban_assets.travel.survey_comparison import compute_common_part
from urban_resources.home import Home

ZONE_PAIR = ["origin", "destination"]


def build_true_trips(city: City) -> pd.DataFrame:
    """Return each move between true stays, other than transit waits, with its user's weight."""
    stays = city.stays().query("not on_the_way and not continued")
    stays = pd.concat([city.stays(range(1)).query("continued and not on_the_way"), stays])
    stays = stays.sort_values(["user_id", "started_at"], ignore_index=True)
    points = gpd.GeoDataFrame(geometry=gpd.points_from_xy(stays["lon"], stays["lat"]), crs=4326)
    zones = points.sjoin(city.zones, how="left")["zone_id"].groupby(level=0).first()
    stays["destination"] = zones.fillna("outside")
    stays["origin"] = stays.groupby("user_id")["destination"].shift()
    stays["trips"] = stays["user_id"].map(city.people().set_index("user_id")["weight"])
    return stays.dropna(subset="origin")


def estimate_flows(scenario: Scenario, home: Home) -> pd.DataFrame:
    if not (home.inbox / "city").exists():
        write_city(scenario, home.inbox / "city", None)
    if problems := run(home, ["city"], until="od_flows")["city"].problems:
        raise RuntimeError(f"Cannot compute od_flows: {problems}")
    return query(home, "FROM od_flows WHERE city = 'city'")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, default=50_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--home", type=Path, help="Keep the city here, or reuse it if it exists.")
    options = parser.parse_args()
    scenario = Scenario(
        users=options.users, days=14, seed=options.seed, checkins=False, file_format="parquet"
    )
    with TemporaryDirectory() as directory:
        estimated = estimate_flows(scenario, Home.find(options.home or directory))
    city = City(scenario)
    expected = build_true_trips(city)
    trip_ratio = estimated["trips"].sum() / expected["trips"].sum()
    print(f"{len(city.zones)} zones; {trip_ratio:.1%} of true trips")
    subsets = {
        "all trips": "trips >= 0",
        "between different zones": "origin != destination",
        "to work or study": "activity == 'W'",
    }
    for name, subset in subsets.items():
        matrices = (
            rows.query(subset).groupby(ZONE_PAIR)["trips"].sum() for rows in (estimated, expected)
        )
        print(f"Common part of commuters, {name}: {compute_common_part(*matrices):.3f}")


if __name__ == "__main__":
    main()
