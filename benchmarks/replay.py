"""Real travel diaries, observed through the simulator's towers, as a home with ground truth.

    python -m benchmarks.replay HOME [--people 3000] [--folds few rest] [--seed 0]

The diaries are from Santiago's 2012 travel survey (SECTRA), and the places from OpenStreetMap and
Chile's Ministry of Health. Only the radio and the unreported days are simulated. Tune on the folds
`few` and `rest`, and score `test` once.
"""

import argparse
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter
from scipy.optimize import brentq

from benchmarks.replay_diaries import (
    DAY_MINUTES,
    PLANE,
    get_reported_day,
    read_diaries,
    schedule_stays,
    split_households,
)
from urban_assets.geo.plane import FloatArray, compute_distance_m
from urban_assets.simulate.land import Land
from urban_assets.simulate.network import CENTRAL_SPACING_M, CellularNetwork, build_network
from urban_assets.simulate.population import NIGHT_WORKER, derive_person_keys, sample_people
from urban_assets.simulate.purposes import Purpose
from urban_assets.simulate.scenario import Scenario
from urban_assets.simulate.signalling import simulate_records
from urban_assets.simulate.stays import STAY_DTYPE
from urban_assets.simulate.venues import build_destinations, generate_venues
from urban_assets.simulate.write import write_frames
from urban_assets.simulate.zones import Zones

CITY, TIMEZONE = "santiago", "America/Santiago"
START = pd.Timestamp("2012-10-01", tz=TIMEZONE)  # A Monday, six months before a clock change.
TUNING_FOLDS = ("few", "rest")
WIDTH_M = 100_000
DENSITY_BANDWIDTH_M = 700


@dataclass(frozen=True)
class Replay:
    """The inputs and the truth as DataFrames. Times are in UTC, and dates are local."""

    person_count: int = 3000
    folds: tuple[str, ...] = TUNING_FOLDS
    seed: int = 0
    day_count: int = 12
    tower_count: int = 3000
    sampling_rate: float = 1
    """As in `Scenario`."""
    labelled_count: int = 0
    """The number of people whose reported stays are written to `labels/`."""

    def __post_init__(self) -> None:
        if not 7 <= self.day_count <= 180:
            raise ValueError(f"day_count must be from 7 to 180, not {self.day_count}.")

    @property
    def directory(self) -> Path:
        return Path(os.environ["URBAN_REAL_DATA"]) / "santiago-diaries"

    @property
    def people(self) -> pd.DataFrame:
        """A row for each person. `reported_date` is the date of their diary."""
        return self._history[0]

    @cached_property
    def stays(self) -> pd.DataFrame:
        """Every stay, not cut at midnight. `is_reported` marks those that a diary has."""
        stays = self._history[1]
        minutes = stays[["arrival", "end"]].clip(0, self.day_count * DAY_MINUTES)
        lon, lat = PLANE.to_degrees(stays["x"], stays["y"])
        return pd.DataFrame(
            {
                "user_id": self.people["user_id"].array.take(stays["person"]),
                "started_at": _convert_to_times(60 * minutes["arrival"]),
                "finished_at": _convert_to_times(60 * minutes["end"]),
                "lon": lon.round(6),
                "lat": lat.round(6),
                **stays[["activity", "is_reported"]],
            }
        )[stays["arrival"] < self.day_count * DAY_MINUTES].reset_index(drop=True)

    @cached_property
    def trips(self) -> pd.DataFrame:
        """Every trip. `is_reported` marks those that arrive on the person's `reported_date`."""
        trips = build_true_trips(self.stays, TIMEZONE)
        reported_dates = trips["user_id"].map(self.people.set_index("user_id")["reported_date"])
        return trips.assign(is_reported=trips["date"] == reported_dates)

    @cached_property
    def labels(self) -> pd.DataFrame:
        """The midpoint, or for home the start, of each reported stay of the labelled people."""
        is_labelled = self.stays["user_id"].isin(self.people.query("labelled")["user_id"])
        stays = self.stays[is_labelled & self.stays["is_reported"]]
        half_durations = (stays["finished_at"] - stays["started_at"]) / 2
        max_offset = pd.Timedelta(hours=1)
        offsets = half_durations.mask(
            stays["activity"] == "H", half_durations.clip(None, max_offset)
        )
        times = (stays["started_at"] + offsets).dt.floor("s")
        return stays.assign(time=times)[["user_id", "time", "activity"]]

    @cached_property
    def cells(self) -> pd.DataFrame:
        lon, lat = PLANE.to_degrees(self._network.x, self._network.y)
        cell_ids = [f"c{index}" for index in range(len(lon))]
        return pd.DataFrame({"cell_id": cell_ids, "lon": lon.round(6), "lat": lat.round(6)})

    @cached_property
    def places(self) -> gpd.GeoDataFrame:
        """Points and polygons, with an OpenStreetMap tag value as `category`."""
        layers = []
        for path in sorted(self.directory.glob("places/*.geojson")):
            layer = gpd.read_file(path, columns=["shop", "leisure", "tourism", "amenity"])
            tags = layer.drop(columns="geometry").bfill(axis=1).iloc[:, 0]
            layers.append(layer[["geometry"]].assign(category=tags).to_crs(4326))
        clinics = pd.read_csv(self.directory / "places/health_facilities_rm.csv", sep=";")
        clinics = clinics[clinics["EstadoFuncionamiento"] != "Cerrado"].dropna(subset="Longitud")
        points = gpd.points_from_xy(clinics["Longitud"], clinics["Latitud"], crs=4326)
        kinds = np.where(clinics["TipoEstablecimientoGlosa"] == "Hospital", "hospital", "clinic")
        layers.append(gpd.GeoDataFrame({"category": kinds}, geometry=points))
        places = gpd.GeoDataFrame(pd.concat(layers).dropna(ignore_index=True))
        return places.assign(venue_id=places.index.astype(str))

    def simulate_records(self, day: int) -> pd.DataFrame:
        """Return the records of `day`. `error_m` is the true distance from phone to tower."""
        history = self._history[1]
        stays = np.zeros(len(history), STAY_DTYPE)
        stays["start_s"], stays["end_s"] = 60 * history["arrival"], 60 * history["end"]
        stays["x"], stays["y"], stays["person"] = history["x"], history["y"], history["person"]
        stays["purpose"] = np.where(history["activity"] == "H", Purpose.LODGING, Purpose.ERRAND)
        records = simulate_records(self._phones, stays, self._network, day, self._scenario)
        return pd.DataFrame(
            {
                "user_id": self.people["user_id"].array.take(records["person"]),
                "time": _convert_to_times(records["second"] + 60 * DAY_MINUTES * day),
                **self.cells.take(records["tower"]).reset_index(drop=True),
                "error_m": records["error_m"],
            }
        )

    def write_home(self, home: Path) -> None:
        """Write `inbox/santiago/` and `truth/santiago/` under `home`."""
        inbox, truth = home / "inbox" / CITY, home / "truth" / CITY
        zones = gpd.read_file(self.directory / "zones/Zonificacion_EOD2012.shp")
        layers = {
            "zones": zones.assign(zone_id=zones["ID"].astype(int))[["zone_id", "geometry"]],
            "venues": self.places,
            "landuse": self.places[self.places.geom_type != "Point"].drop(columns="venue_id"),
        }
        for name, layer in layers.items():
            (inbox / name).mkdir(parents=True, exist_ok=True)
            layer.to_parquet(inbox / name / f"{name}.parquet")
        (inbox / "city.yaml").write_text(f"timezone: {TIMEZONE}\n", encoding="utf-8")
        write_frames([self.cells], inbox / "cells/cells.parquet")
        if self.labelled_count:
            write_frames([self.labels], inbox / "labels/labels.parquet")
        for day in range(self.day_count):
            records = self.simulate_records(day)[["user_id", "time", "cell_id"]]
            stem = (START + pd.Timedelta(days=day)).date()
            write_frames([records], inbox / f"signalling/{stem}.parquet")
        for name in ("people", "stays", "trips"):
            write_frames([getattr(self, name)], truth / f"{name}.parquet")

    @property
    def _scenario(self) -> Scenario:
        return Scenario(seed=self.seed, sampling_rate=self.sampling_rate, width_km=4)

    @cached_property
    def _history(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The people, and their stays from `schedule_stays`."""
        rng, all_diaries = (
            np.random.default_rng(self.seed),
            read_diaries(self.directory, self.folds),
        )
        diaries, neighbours = split_households(all_diaries, self.person_count, rng)
        home_lon, home_lat = PLANE.to_degrees(*np.transpose([diary.home for diary in diaries]))
        workplaces = np.transpose([diary.workplace or (np.nan, np.nan) for diary in diaries])
        work_lon, work_lat = np.where(np.isnan(workplaces), np.nan, PLANE.to_degrees(*workplaces))
        days = [get_reported_day(diary.is_weekend, self.day_count) for diary in diaries]
        people = pd.DataFrame(
            {
                "user_id": [f"p{diary.person}" for diary in diaries],
                "household": [diary.household for diary in diaries],
                "fold": [diary.fold for diary in diaries],
                "reported_date": (START + pd.to_timedelta(days, "D")).date,
                "user_group": "resident",
                "home_lon": home_lon.round(6),
                "home_lat": home_lat.round(6),
                "work_lon": work_lon.round(6),
                "work_lat": work_lat.round(6),
                "labelled": np.arange(len(diaries)) < self.labelled_count,
            }
        )
        return people, schedule_stays(diaries, neighbours, self.day_count, rng)

    @cached_property
    def _phones(self) -> np.ndarray:
        """Simulated people who sleep at night. Only their phone usage and bedtime are read."""
        scenario, land = self._scenario, Land(self._scenario)
        destinations = build_destinations(generate_venues(land, scenario), land.width_m, self.seed)
        keys = derive_person_keys(np.arange(2 * self.person_count + 20), self.seed)
        people = sample_people(keys, scenario, land, Zones(land, self.seed), destinations)
        return np.asarray(people[people["role"] != NIGHT_WORKER][: self.person_count])

    @cached_property
    def _network(self) -> CellularNetwork:
        stays = pd.read_csv(self.directory / "stays.csv", usecols=["lon", "lat"])
        land = SurveyLand(*PLANE.to_metres(stays["lon"], stays["lat"]), self.tower_count)
        return build_network(land, self._scenario)


class SurveyLand(Land):
    """Land whose density follows the survey's stays, scaled to give about `tower_count` towers."""

    def __init__(self, x: FloatArray, y: FloatArray, tower_count: int) -> None:
        self.width_m = WIDTH_M
        self._edges = np.linspace(-WIDTH_M / 2, WIDTH_M / 2, WIDTH_M // CENTRAL_SPACING_M + 1)
        counts = np.histogram2d(x, y, [self._edges, self._edges])[0]
        density = gaussian_filter(counts, DENSITY_BANDWIDTH_M / CENTRAL_SPACING_M)

        def count_excess_towers(scale: float) -> float:  # The probability is `build_network`'s.
            return float(np.minimum((scale * density) ** 0.45, 1).sum() - tower_count)

        self._density = brentq(count_excess_towers, 0, 1e6) * density

    def compute_density(self, x: FloatArray, y: FloatArray) -> FloatArray:
        return np.asarray(self._density[tuple(np.searchsorted(self._edges, [x, y]) - 1)])


def build_true_trips(stays: pd.DataFrame, timezone: str) -> pd.DataFrame:
    """Return the trips between consecutive true `stays`, which are sorted by person and time."""
    origins = stays.shift()
    activities = origins["activity"] + stays["activity"]
    trips = pd.DataFrame(
        {
            "user_id": stays["user_id"],
            "date": stays["started_at"].dt.tz_convert(timezone).dt.date,
            "started_at": origins["finished_at"],
            "finished_at": stays["started_at"],
            "origin_activity": origins["activity"],
            "destination_activity": stays["activity"],
            "trip_purpose": np.select(
                [activities.isin(["HW", "WH"]), activities.str.contains("H")], ["HBW", "HBO"], "NHB"
            ),
            "distance_m": compute_distance_m(
                origins["lon"], origins["lat"], stays["lon"], stays["lat"]
            ),
        }
    )
    return trips[origins["user_id"] == stays["user_id"]].reset_index(drop=True)


def _convert_to_times(seconds: pd.Series | np.ndarray) -> pd.DatetimeIndex:
    offsets = pd.to_timedelta(np.asarray(seconds).astype(np.int64), "s")
    return (START.tz_convert("UTC") + offsets).as_unit("us")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("home", type=Path)
    parser.add_argument("--people", type=int, default=Replay.person_count, dest="person_count")
    parser.add_argument("--folds", nargs="+", default=TUNING_FOLDS, choices=[*TUNING_FOLDS, "test"])
    parser.add_argument("--seed", type=int, default=Replay.seed)
    parser.add_argument("--days", type=int, default=Replay.day_count, dest="day_count")
    parser.add_argument("--towers", type=int, default=Replay.tower_count, dest="tower_count")
    parser.add_argument("--sampling-rate", type=float, default=Replay.sampling_rate)
    parser.add_argument("--labelled", type=int, default=0, dest="labelled_count")
    options = vars(parser.parse_args())
    home = options.pop("home")
    Replay(**options | {"folds": tuple(options["folds"])}).write_home(home)


if __name__ == "__main__":
    main()
