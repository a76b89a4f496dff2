"""A simulated city as DataFrames: the pipeline's inputs, and their ground truth."""

from collections.abc import Callable, Iterator
from datetime import datetime, time, timedelta
from functools import cached_property
from zoneinfo import ZoneInfo

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow as pa
import shapely
from numpy.typing import ArrayLike, NDArray

from urban_assets.geo.plane import FloatArray, Plane
from urban_assets.simulate.catalogue import HOME_CATEGORY
from urban_assets.simulate.checkins import sample_active_users, sample_checkins
from urban_assets.simulate.land import Land
from urban_assets.simulate.network import CellularNetwork, build_network
from urban_assets.simulate.population import (
    NIGHT_WORKER,
    ROLE_SHARES,
    VISITOR,
    derive_person_keys,
    sample_people,
)
from urban_assets.simulate.purposes import ACTIVITY_INDICES, DAY_S, QUANTILES, TASTES
from urban_assets.simulate.scenario import Scenario
from urban_assets.simulate.signalling import simulate_records
from urban_assets.simulate.stays import TRANSIT_STOP, select_stays_in_city, simulate_stays
from urban_assets.simulate.streets import build_street_grid
from urban_assets.simulate.venues import build_destinations, generate_venues
from urban_assets.simulate.zones import MEAN_MARKET_SHARE, Zones
from urban_assets.tables.mobility import USER_GROUPS
from urban_assets.vocabulary import ACTIVITIES

DEFAULT_CHUNK_SIZE = 25_000
MIN_LABELLED_STAY_S = 600

type Indices = NDArray[np.int64]


class City:
    """Days and people are indexed from 0, and any range of them can be generated independently.

    Methods take `days` and `people` as ranges of indices, and default to all of them. For a large
    city, iterate over `chunks()`.
    """

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self._plane = Plane(scenario.lon, scenario.lat)
        self._land = Land(scenario)
        self._zones = Zones(self._land, scenario.seed)
        self._venues = generate_venues(self._land, scenario)
        self._destinations = build_destinations(self._venues, scenario.width_m, scenario.seed)

    def chunks(self, size: int = DEFAULT_CHUNK_SIZE) -> Iterator[range]:
        """Yield consecutive ranges of at most `size` person indices."""
        indices = range(self.scenario.users)
        return (indices[start : start + size] for start in indices[::size])

    @cached_property
    def landuse(self) -> gpd.GeoDataFrame:
        parcels = self._land.parcels
        polygons = shapely.box(parcels.west, parcels.south, parcels.east, parcels.north)
        return self._build_layer(parcels[["land_use"]], polygons)

    @cached_property
    def zones(self) -> gpd.GeoDataFrame:
        census = pd.DataFrame({"zone_id": self._zones.ids, "population": self._zone_populations})
        return self._build_layer(census, self._zones.build_polygons())

    @cached_property
    def streets(self) -> gpd.GeoDataFrame:
        """The street grid. Simulated people do not follow it."""
        streets = build_street_grid(self._land)
        return self._build_layer(streets[["name", "highway"]], streets["geometry"].to_numpy())

    @cached_property
    def cells(self) -> pd.DataFrame:
        x, y = self._network.x, self._network.y
        cell_ids = [f"{20001 + index // 100}-{10001 + index}" for index in range(len(x))]
        return pd.DataFrame({"cell_id": cell_ids, **self._convert_to_degrees(x, y)})

    @cached_property
    def all_venues(self) -> pd.DataFrame:
        """Every venue, with the flags `cultural` and `listed` (present in `venues`)."""
        venues = self._venues.assign(**self._convert_to_degrees(self._venues.x, self._venues.y))
        return venues[["venue_id", "category", "lon", "lat", "cultural", "listed"]]

    @cached_property
    def venues(self) -> pd.DataFrame:
        """The listed venues: all cultural ones, most others, and no residences."""
        venues = self.all_venues.query("listed").drop(columns=["cultural", "listed"])
        return venues.reset_index(drop=True)

    @cached_property
    def district(self) -> pd.DataFrame:
        """One row: the disc without cultural venues if `Scenario.underserved_district` is set."""
        district = self._land.districts[0]
        position = self._convert_to_degrees([district.x], [district.y])
        return pd.DataFrame({**position, "radius_m": district.radius_m})

    @cached_property
    def patterns(self) -> pd.DataFrame:
        """Each taste's category probabilities and median planned arrival hour."""
        rows = [
            (name, category, weight / sum(taste.category_weights.values()), hour, taste.activity)
            for name, taste in TASTES.items()
            for hour in [np.interp(0.5, QUANTILES, taste.arrival_hours)]
            for category, weight in taste.category_weights.items()
        ]
        return pd.DataFrame(rows, columns=["taste", "category", "probability", "hour", "activity"])

    def people(self, people: range | None = None) -> pd.DataFrame:
        """Return each person's true attributes."""
        indices = self._get_person_indices(people)
        attributes = self._sample_people(indices)
        roles, zones = attributes["role"], self._zones.index_by_parcel[attributes["parcel"]]
        groups = _get_group_indices(attributes)
        is_resident, has_home = groups == 0, ~attributes["is_inbound"] & ~attributes["is_device"]
        workplaces = self.all_venues.reindex(attributes["work_venue"])
        homes = self._convert_to_degrees(attributes["home_x"], attributes["home_y"])
        return pd.DataFrame(
            {
                "user_id": self._format_user_ids(indices),
                "user_group": _take_strings(list(USER_GROUPS), groups),
                "role": _take_strings(list(ROLE_SHARES), roles),
                "night_worker": roles == NIGHT_WORKER,
                "home_lon": np.where(has_home, homes["lon"], np.nan),
                "home_lat": np.where(has_home, homes["lat"], np.nan),
                "work_lon": workplaces.lon.to_numpy(),
                "work_lat": workplaces.lat.to_numpy(),
                "home_zone": _take_strings(self._zones.ids, np.where(is_resident, zones, -1)),
                "weight": np.select(
                    [is_resident, attributes["is_device"]],
                    [self._zone_weights[zones], 0],
                    1 / MEAN_MARKET_SHARE,
                ),
                "taste": _take_strings(list(TASTES), attributes["taste"]),
                "fan": attributes["is_fan"],
                "labelled": attributes["is_labelled"],
            }
        )

    def stays(self, days: range | None = None, people: range | None = None) -> pd.DataFrame:
        """Return the true stays, split at local midnight and sorted by day, person and time."""
        return self._concat_days(self._build_stays, days, self._get_person_indices(people))

    def signalling(self, days: range | None = None, people: range | None = None) -> pd.DataFrame:
        """Return records sorted by time. `error_m` is the true distance from phone to tower."""
        return self._concat_days(self._build_signalling, days, self._get_person_indices(people))

    def checkins(self, days: range | None = None, people: range | None = None) -> pd.DataFrame:
        """Return check-ins sorted by time."""
        return self._concat_days(self._build_checkins, days, self._get_person_indices(people))

    def labels(self, days: range | None = None, people: range | None = None) -> pd.DataFrame:
        """Return the midpoint and activity of labelled people's stays of at least 10 minutes."""
        indices = self._get_person_indices(people)
        labelled_indices = indices[self._sample_people(indices)["is_labelled"]]
        stays = self._concat_days(self._build_stays, days, labelled_indices)
        durations = stays.finished_at - stays.started_at
        labels = stays.assign(time=(stays.started_at + durations / 2).dt.floor("s"))
        is_long = durations.dt.total_seconds() >= MIN_LABELLED_STAY_S
        return labels.loc[is_long, ["user_id", "time", "activity"]].reset_index(drop=True)

    def _concat_days(
        self,
        build_day: Callable[[int, Indices], pd.DataFrame],
        days: range | None,
        indices: Indices,
    ) -> pd.DataFrame:
        days = range(self.scenario.days) if days is None else days
        return pd.concat([build_day(day, indices) for day in days], ignore_index=True)

    def _build_stays(self, day: int, indices: Indices) -> pd.DataFrame:
        stays = select_stays_in_city(*self._simulate_day(day, indices))
        stays = stays[(stays["end_s"] > day * DAY_S) & (stays["start_s"] < (day + 1) * DAY_S)]
        start_s, end_s = stays["start_s"] - day * DAY_S, stays["end_s"] - day * DAY_S
        return pd.DataFrame(
            {
                "user_id": self._format_user_ids(indices).take(stays["person"]),
                "date": np.datetime64(self.scenario.start, "s") + np.timedelta64(day, "D"),
                "started_at": self._convert_to_timestamps(day, np.maximum(start_s, 0)),
                "finished_at": self._convert_to_timestamps(day, np.minimum(end_s, DAY_S)),
                **self._convert_to_degrees(stays["x"], stays["y"]),
                "activity": _take_strings(list(ACTIVITIES), ACTIVITY_INDICES[stays["purpose"]]),
                "venue_id": _take_strings(self._venues.venue_id, stays["venue"]),
                "category": _take_strings(self._venues.category, stays["venue"]),
                "on_the_way": stays["purpose"] == TRANSIT_STOP,
                "continued": start_s < 0,
            }
        )

    def _build_signalling(self, day: int, indices: Indices) -> pd.DataFrame:
        people, stays = self._simulate_day(day, indices)
        records = simulate_records(people, stays, self._network, day, self.scenario)
        towers = records["tower"].astype(np.intp)
        return pd.DataFrame(
            {
                "user_id": self._format_user_ids(indices).take(records["person"]),
                "time": self._convert_to_timestamps(day, records["second"]),
                **{name: column.array.take(towers) for name, column in self.cells.items()},
                "error_m": records["error_m"],
            },
            copy=False,
        )

    def _build_checkins(self, day: int, indices: Indices) -> pd.DataFrame:
        keys = derive_person_keys(indices, self.scenario.seed)
        indices = indices[sample_active_users(keys, self.scenario, day)]
        people, stays = self._simulate_day(day, indices)
        stays = select_stays_in_city(people, stays)
        has_checkin, times_s = sample_checkins(
            people, stays, self._venues.accepts_checkins.to_numpy()
        )
        rows = np.flatnonzero(has_checkin & (times_s // DAY_S == day))
        rows = rows[np.argsort(times_s[rows], kind="stable")]
        stays = stays[rows]
        checkins = pd.DataFrame(
            {
                "user_id": self._format_user_ids(indices).take(stays["person"]),
                "time": self._convert_to_timestamps(day, times_s[rows] - day * DAY_S),
                "venue_id": _take_strings(self._venues.venue_id, stays["venue"]),
                "category": _take_strings(self._venues.category, stays["venue"]),
                **self._convert_to_degrees(stays["x"], stays["y"]),
            }
        )
        home_ids = "h" + pd.Series(_format_integers(people["key"][stays["person"]] % 10**12))
        return checkins.fillna({"venue_id": home_ids, "category": HOME_CATEGORY})

    def _simulate_day(self, day: int, indices: Indices) -> tuple[np.ndarray, np.ndarray]:
        people, weekday = self._sample_people(indices), self.scenario.start.weekday() + day
        return people, simulate_stays(people, self._destinations, day, weekday)

    def _sample_people(self, indices: Indices) -> np.ndarray:
        keys = derive_person_keys(indices, self.scenario.seed)
        return sample_people(keys, self.scenario, self._land, self._zones, self._destinations)

    def _get_person_indices(self, people: range | None) -> Indices:
        people = range(self.scenario.users) if people is None else people
        return np.arange(people.start, people.stop, people.step)

    def _format_user_ids(self, indices: Indices) -> pd.api.extensions.ExtensionArray:
        """Return test-network IMSIs, which are unique because the multiplier is coprime to 10."""
        serial_numbers = (indices * 2_654_435_761 + self.scenario.seed) % 10**10
        return _format_integers(99999 * 10**10 + serial_numbers)

    def _convert_to_timestamps(self, day: int, seconds: np.ndarray) -> pd.DatetimeIndex:
        """Map `seconds` in [0, `DAY_S`] linearly onto `day`, which may last 23 or 25 hours."""
        midnight = datetime.combine(self.scenario.start, time(), ZoneInfo(self.scenario.timezone))
        start_s, end_s = (
            int((midnight + timedelta(day + offset)).timestamp()) for offset in (0, 1)
        )
        epoch_s = start_s + seconds.astype(np.int64) * (end_s - start_s) // DAY_S
        return pd.DatetimeIndex((epoch_s * 10**6).view("datetime64[us]"), tz="UTC")

    def _convert_to_degrees(self, x: ArrayLike, y: ArrayLike) -> dict[str, FloatArray]:
        lon, lat = self._plane.to_degrees(x, y)
        return {"lon": lon.round(6), "lat": lat.round(6)}

    def _build_layer(self, attributes: pd.DataFrame, polygons: ArrayLike) -> gpd.GeoDataFrame:
        def unproject_vertices(vertices: FloatArray) -> FloatArray:
            return np.column_stack(list(self._convert_to_degrees(*vertices.T).values()))

        geometry = shapely.transform(polygons, unproject_vertices)
        return gpd.GeoDataFrame(attributes, geometry=geometry, crs=4326)

    @cached_property
    def _network(self) -> CellularNetwork:
        return build_network(self._land, self.scenario)

    @cached_property
    def _zone_populations(self) -> np.ndarray:
        return self._zones.compute_populations(self.scenario.users * (1 - ROLE_SHARES["visitor"]))

    @cached_property
    def _zone_weights(self) -> FloatArray:
        phone_counts = np.zeros(len(self._zone_populations))
        for chunk in self.chunks():
            people = self._sample_people(self._get_person_indices(chunk))
            parcels = people["parcel"][_get_group_indices(people) == 0]
            home_zones = self._zones.index_by_parcel[parcels]
            phone_counts += np.bincount(home_zones, minlength=len(phone_counts))
        return np.asarray(self._zone_populations / np.maximum(phone_counts, 1))


def _get_group_indices(people: np.ndarray) -> Indices:
    """Return each person's index in `USER_GROUPS`."""
    return np.select(
        [people["is_inbound"], people["role"] == VISITOR, people["is_device"]], [1, 2, 3]
    )


def _take_strings(values: ArrayLike, indices: np.ndarray) -> pd.api.extensions.ExtensionArray:
    """Return `values[indices]` as strings, with null where the index is -1."""
    return pd.array(values, dtype="str").take(indices, allow_fill=True)


def _format_integers(values: Indices) -> pd.api.extensions.ExtensionArray:
    return pd.array(pa.array(values).cast(pa.large_string()), dtype="str")
