"""A release of a simulated city against the truth: periods, intervals and estimated matrices.

    python -m benchmarks.releases [--users N] [--days D] [--seed S] [--home DIR]

The truth is the whole population of `benchmarks.indicators`, on the weekdays of the release. A
row's truth is that of the records which it stands for: those that match no finer row.
"""

import argparse
import resource
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

import numpy as np
import pandas as pd

from benchmarks.indicators import CITY_NAME, build_population, write_home
from benchmarks.trips import link_simulated_stays
from urban_assets.landing.ledger import Ledger
from urban_assets.landing.warehouse import open_dataset
from urban_assets.publish.disclosure.publication import Publication
from urban_assets.publish.figures import build_publication, list_input_tables
from urban_assets.publish.matrices import estimate_zone_matrices
from urban_assets.running import run
from urban_assets.simulate.city import City
from urban_assets.simulate.scenario import Scenario
from urban_assets.travel.flows import ENDPOINTS, expand_hours
from urban_assets.vocabulary import WEEKDAY
from urban_resources.home import Home


def publish_days(home: Home, scenario: Scenario, day_count: int) -> Publication:
    """Build the publication of the first `day_count` dates, and print what it cost."""
    settings = Ledger.load(home, CITY_NAME).get_settings()
    dates = pd.date_range(scenario.start, periods=day_count).date
    datasets = {
        table.name: open_dataset(home, CITY_NAME, table.name, settings.compute).select_dates(dates)
        for table in list_input_tables()
    }
    start_s = process_time()
    publication = build_publication(CITY_NAME, settings, datasets, settings.publish.min_people)
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"Protected in {process_time() - start_s:.0f} CPU s, with a peak of {peak_gb:.1f} GB")
    return publication


def list_true_records(
    city: City, publication: Publication, day_count: int
) -> dict[str, pd.DataFrame]:
    """Return the weekday records of each scored table, weighted to an average date."""
    metadata, people, timezone = (
        publication.metadata,
        build_population(city),
        city.scenario.timezone,
    )
    stays = city.stays(range(day_count), range(len(people)))
    weights = people["weight"] / metadata.date_counts[WEEKDAY]
    trips = link_simulated_stays(stays, timezone)
    stays = stays[~stays["on_the_way"]]
    stays = stays.assign(zone=metadata.zoning.locate_points(stays["lon"], stays["lat"]))
    stays["weight"] = stays["user_id"].map(weights).astype(float)
    presence = pd.concat(
        expand_hours(rows, ["zone", "weight"], day.date(), timezone)
        for day, rows in stays.groupby("date")
        if metadata.get_day_type(day.date()) == WEEKDAY
    )
    for end, trip_time, stay_time in zip(
        ENDPOINTS, ["started_at", "finished_at"], ["finished_at", "started_at"], strict=True
    ):
        ends = stays.drop_duplicates(["user_id", stay_time])[["user_id", stay_time, "zone"]]
        trips = trips.merge(ends.set_axis(["user_id", trip_time, end], axis=1))
    departures, arrivals = (
        trips[name].dt.tz_convert(timezone) for name in ("started_at", "finished_at")
    )
    periods = np.array(metadata.hour_periods)
    trips = trips.assign(
        weight=trips["user_id"].map(weights).astype(float),
        hour=departures.dt.hour,
        arrival_hour=arrivals.dt.hour,
        time_period=periods[departures.dt.hour],
        is_to_home=((trips["trip_purpose"] != "NHB") & (trips["origin_activity"] != "H")).astype(
            int
        ),
    )[arrivals.dt.day_of_week < 5]
    ends = pd.concat(
        trips[["weight"]].assign(direction=index, zone=trips[end], hour=trips[hour])
        for index, (end, hour) in enumerate(zip(ENDPOINTS, ["hour", "arrival_hour"], strict=True))
    )
    ends["time_period"] = periods[ends["hour"]]
    return {
        "zone_population": presence,
        "zone_trips": ends,
        "zone_hourly_trips": ends,
        "linked_flows": trips,
    }


def score_rows(publication: Publication, name: str, records: pd.DataFrame) -> dict[str, float]:
    """Score the weekday rows of table `name` against the true `records`."""
    rows = publication.get_day_type_rows(name).query("day_type == @WEEKDAY")
    keys = [key for key in records if key in rows]
    records = records.groupby(keys, as_index=False, observed=True)["weight"].sum()
    area_keys = publication.tables[name].zone_keys
    for column in rows:
        key, _, level = column.rpartition("_")
        if key in area_keys:
            records[column] = publication.metadata.zoning.merge_to_level(records[key], int(level))
    scored = []
    for _, depth_rows in reversed(list(rows.groupby("depth"))):
        known_keys = [key for key in depth_rows.dropna(axis=1) if key in records]
        if known_keys:
            matches = records.merge(depth_rows[known_keys].reset_index(), how="left")
            truth = matches.groupby("index")["weight"].sum().reindex(depth_rows.index, fill_value=0)
            scored.append(depth_rows.assign(truth=truth))
            records = records[matches["index"].isna().to_numpy()]
    rows = pd.concat(scored)
    is_covered = rows["truth"].between(rows["low"], rows["high"])
    has_zones = rows[list(area_keys)].notna().all(axis=1)
    return {
        "rows": len(rows),
        "coverage": is_covered.mean(),
        "coverage in zones": is_covered[has_zones].mean(),
        "share in zones": rows["value"][has_zones].sum() / rows["value"].sum(),
        "total over truth": rows["value"].sum() / rows["truth"].sum(),
        "median half-width": ((rows["high"] - rows["low"]) / 2 / rows["value"]).median(),
    }


def print_period_shares(publication: Publication) -> None:
    for name, key in ("linked_flows", "time_period"), ("flows", "day_part"):
        rows = publication.get_day_type_rows(name).query("day_type == @WEEKDAY")
        share = rows["value"][rows[key].notna()].sum() / rows["value"].sum()
        print(f"{name}: {share:.1%} of the published weekday trips have a period of the day")


def print_matrix_scores(publication: Publication, trips: pd.DataFrame) -> None:
    """Compare the whole weekday's estimated matrix with the truth, by their common part."""
    estimates = [item[2:] for item in estimate_zone_matrices(publication) if item[0] == WEEKDAY]
    codes, estimate = estimates[0][0], sum(matrix for _, matrix in estimates)
    totals = trips.groupby(ENDPOINTS)["weight"].sum().unstack(fill_value=0)
    truth = totals.reindex(index=codes, columns=codes, fill_value=0).to_numpy()
    common_part = 2 * np.minimum(estimate, truth).sum() / (estimate.sum() + truth.sum())
    print(f"Estimated zone matrix: its common part with the truth is {common_part:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, default=50_000)
    parser.add_argument("--days", type=int, default=14, help="How many of the 14 dates to release.")
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--home", type=Path, help="Keep the city here, or reuse it if it exists.")
    options = parser.parse_args()
    scenario = Scenario(
        users=options.users, seed=options.seed, checkins=False, file_format="parquet"
    )
    with TemporaryDirectory() as directory:
        home = Home.find(options.home or directory)
        if not (home.inbox / CITY_NAME).exists():
            write_home(home, scenario, pd.Series())
            (home.inbox / CITY_NAME / "city.yaml").write_text(
                f"timezone: {scenario.timezone}\npublish: {{interval: never}}\n"
            )
        if problems := run(home, [CITY_NAME])[CITY_NAME].problems:
            raise RuntimeError(f"Cannot run the city: {problems}")
        publication = publish_days(home, scenario, options.days)
    print_period_shares(publication)
    records = list_true_records(City(scenario), publication, options.days)
    scores = {name: score_rows(publication, name, rows) for name, rows in records.items()}
    print(pd.DataFrame(scores).T.round(3).to_string())
    print_matrix_scores(publication, records["linked_flows"])


if __name__ == "__main__":
    main()
