"""Visitors, events and false alarms in simulated cities.

python -m benchmarks.visitors [SEED ...]. The thresholds were set on seeds below 20.
"""

import sys
from datetime import timedelta

import numpy as np
import pandas as pd

from benchmarks.commands import CITY, create_temporary_home
from benchmarks.planted_city import Plan, PlantedCity
from urban_assets.cli.main import urban
from urban_assets.querying import query
from urban_assets.running import run
from urban_assets.simulate.scenario import Scenario
from urban_resources.home import Home

HELD_OUT_SEEDS = 21, 22, 23
SETUPS = (14, Plan(holidaymakers=0)), (28, Plan()), (14, Plan())
"""The days and the plan for each seed in turn."""


def list_true_visits(city: PlantedCity) -> pd.DataFrame:
    """Return each true visit's `user_id`, `kind` and `night_count`."""
    people = city.people().assign(kind=city.kinds).query("role == 'visitor'")
    days = city.stays().merge(people[["user_id", "kind"]])[["user_id", "kind", "date"]]
    days = days.drop_duplicates().sort_values(["user_id", "date"])
    is_arrival = days.groupby("user_id")["date"].diff() != pd.Timedelta(days=1)
    return days.groupby(is_arrival.cumsum()).agg(
        user_id=("user_id", "first"),
        kind=("kind", "first"),
        night_count=("date", lambda dates: len(dates) - 1),
    )


def score_visits(city: PlantedCity, home: Home) -> dict[str, float]:
    truth, trips = list_true_visits(city), query(home, "FROM visitor_trips")
    kinds = pd.Series(city.kinds, city.people()["user_id"])
    visits, trip_kinds = truth[truth["kind"] != "through traveller"], trips["user_id"].map(kinds)
    is_day_visitor = trip_kinds.isin(["day visitor", "concert visitor"])
    return {
        "trips / truth": len(trips) / len(visits),
        "nights / truth": trips["night_count"].sum() / visits["night_count"].sum(),
        "day visitors with no night": np.mean(trips["night_count"][is_day_visitor] == 0),
        "through travellers as visitors": (trip_kinds == "through traveller").sum(),
        "holidaymakers as visitors": trips["user_id"][trip_kinds == "holidaymaker"].nunique(),
    }


def score_concert(city: PlantedCity, home: Home) -> dict[str, float]:
    concert_date = pd.Timestamp(city.scenario.start + timedelta(city.plan.concert_day))
    spans = query(home, "FROM zone_anomalies")
    is_concert = (
        (spans["date"] == concert_date) & (spans["hour_from"] < 22) & (spans["hour_to"] > 19)
    )
    return {
        "concert spans": (is_concert & (spans["score"] > 0)).sum(),
        "false alarms": (~is_concert).sum(),
    }


def measure_attendance(city: PlantedCity, home: Home) -> dict[str, float]:
    """Compare the extra attendance from `urban catchment` with the attendees' true weights."""
    places_path, output_path = home.root / "stadium.csv", home.root / "attendance.csv"
    city.stadium[["lon", "lat"]].to_frame().T.to_csv(places_path, index=False)
    day = city.scenario.start + timedelta(city.plan.concert_day)
    options = ["--from", f"{day} 19:00", "--to", "22:00", "--out", output_path, "--home", home.root]
    urban.main(list(map(str, ["catchment", places_path, *options])), standalone_mode=False)
    extra = pd.read_csv(output_path).query("figure == 'extra_people'").set_index("group")["value"]
    truth = city.people().groupby(city.kinds)["weight"].sum()
    residents, visitors = truth["concert resident"], truth["concert visitor"]
    return {
        "attendance / truth": extra["all"] / (residents + visitors),
        "residents / truth": extra["resident"] / residents,
        "visitors / truth": extra["visitor"] / visitors,
    }


if __name__ == "__main__":
    seeds = list(map(int, sys.argv[1:])) or HELD_OUT_SEEDS
    for seed, (day_count, plan) in zip(seeds, SETUPS, strict=False):
        city = PlantedCity(Scenario(users=3000, days=day_count, seed=seed), plan)
        with create_temporary_home() as home:
            city.write_inbox(home, CITY)
            for table in ("visitor_trips", "zone_anomalies"):
                run(home, until=table)
            scores = score_visits(city, home) | score_concert(city, home)
            scores |= measure_attendance(city, home)
        print(f"Seed {seed}, {day_count} days\n{pd.Series(scores).round(3).to_string()}\n")
