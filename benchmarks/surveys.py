"""Compare a replay's linked trips with its diaries' own trips, given as a survey.

    python -m benchmarks.replay HOME && python -m benchmarks.surveys HOME

It adds Santiago's communes to `zones/` as parent zones, writes the reported weekday trips between
them to `surveys/`, and sets `calibration.survey`. The diaries are from SECTRA's 2012 survey.
"""

import os
import sys
from pathlib import Path

import geopandas as gpd
import pandas as pd

from benchmarks.replay import CITY, TIMEZONE
from urban_assets.querying import query
from urban_assets.running import run
from urban_assets.travel.calibration import get_trip_factors
from urban_assets.travel.indicator_api import compare_with_survey

ZONES_PATH = "santiago-diaries/zones/Zonificacion_EOD2012.shp"
KEYS = ["origin", "destination", "trip_purpose"]


def compute_expansion(people: pd.DataFrame) -> float:
    """Return the number of people for each one whose diary is of a weekday."""
    return float(1 / (pd.to_datetime(people["reported_date"]).dt.day_of_week < 5).mean())


def build_survey(truth_directory: Path, communes: gpd.GeoDataFrame) -> pd.DataFrame:
    """Return the reported weekday trips between `communes`, scaled to all replayed people."""
    people, stays, trips = (
        pd.read_parquet(truth_directory / f"{name}.parquet")
        for name in ("people", "stays", "trips")
    )
    points = gpd.GeoDataFrame(geometry=gpd.points_from_xy(stays["lon"], stays["lat"]), crs=4326)
    stays["destination"] = points.sjoin(communes)["zone_id"].groupby(level=0).first()
    stays["origin"] = stays.groupby("user_id")["destination"].shift()
    arrivals = stays[["user_id", "started_at", *KEYS[:2]]].rename(
        columns={"started_at": "finished_at"}
    )
    trips = trips[trips["is_reported"] & (pd.to_datetime(trips["date"]).dt.day_of_week < 5)]
    counts = trips.merge(arrivals).groupby(KEYS).size() * compute_expansion(people)
    return counts.rename("trips").reset_index()


def main(home: Path) -> None:
    inbox = home / "inbox" / CITY
    zones = gpd.read_file(Path(os.environ["URBAN_REAL_DATA"], ZONES_PATH)).to_crs(4326)
    zones["geometry"] = zones.make_valid()
    communes = (
        zones.dissolve("Comuna").rename_axis("zone_id").reset_index()[["zone_id", "geometry"]]
    )
    communes.to_parquet(inbox / "zones" / "communes.parquet")
    survey = build_survey(home / "truth" / CITY, communes)
    (inbox / "surveys").mkdir(exist_ok=True)
    survey.to_csv(inbox / "surveys" / "diaries.csv", index=False)
    settings_text = f"timezone: {TIMEZONE}\ncalibration: {{survey: diaries.csv}}\n"
    (inbox / "city.yaml").write_text(settings_text, encoding="utf-8")
    if problems := run(home, until="survey_scores")[CITY].problems:
        raise RuntimeError(f"Cannot compute survey_scores: {problems}")

    for sql in ("FROM survey_scores", "FROM survey_comparison WHERE dimension = 'distance_km'"):
        print(query(home, sql).drop(columns=["city", "file"]).round(3).to_string(index=False))
    columns = ", ".join(["user_id", "date", "weight", *KEYS])
    trips = query(home, f"SELECT {columns} FROM linked_trips WHERE day_type = 'weekday'")
    factors = query(home, "FROM calibration_factors")
    calibrated_weights = trips["weight"] * get_trip_factors(trips, factors)
    communes_by_zone = factors.groupby("zone_id")["survey_zone_id"].first()
    trips[KEYS[:2]] = trips[KEYS[:2]].apply(lambda zone_ids: zone_ids.map(communes_by_zone))
    people = pd.read_parquet(home / "truth" / CITY / "people.parquet").set_index("user_id")
    is_reported = trips["date"].dt.date == trips["user_id"].map(people["reported_date"])
    subsets = {
        "All weekdays, calibrated": trips.assign(weight=calibrated_weights),
        # The other dates are made up of fewer trips than people report.
        "The reported date alone": trips[is_reported].assign(weight=compute_expansion(people)),
    }
    for title, rows in subsets.items():
        print(title, compare_with_survey(rows, survey).round(3), sep="\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
