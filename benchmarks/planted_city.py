"""A simulated city with a concert, day visitors, through travellers and residents on holiday."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from urban_assets.simulate.city import City, Indices
from urban_assets.simulate.population import VISITOR
from urban_assets.simulate.purposes import DAY_S, HOUR_S, Purpose
from urban_assets.simulate.scenario import Scenario
from urban_assets.simulate.stays import HOME, STAY_DTYPE
from urban_assets.simulate.write import write_frames
from urban_resources.home import Home

CONCERT_HOURS = 19, 22
TRAVEL_HOURS = 0.6


@dataclass(frozen=True)
class Plan:
    """The numbers of phones. The day visitors and through travellers are the last persons."""

    concert_day: int = 9
    concert_residents: int = 200
    concert_visitors: int = 100
    day_visitors: int = 100
    through_travellers: int = 100
    holidaymakers: int = 100


class PlantedCity(City):
    def __init__(self, scenario: Scenario, plan: Plan) -> None:
        super().__init__(scenario)
        self.plan = plan
        rng = np.random.default_rng(scenario.seed)
        counts = {
            "concert visitor": plan.concert_visitors,
            "day visitor": plan.day_visitors,
            "through traveller": plan.through_travellers,
        }
        self._first_extra = scenario.users - sum(counts.values())
        self.kinds = np.append(
            np.full(self._first_extra, ""), np.repeat(list(counts), list(counts.values()))
        )
        roles = super()._sample_people(np.arange(self._first_extra))["role"]
        residents = rng.permutation(np.flatnonzero(roles != VISITOR))
        self.kinds[residents[: plan.concert_residents]] = "concert resident"
        self.kinds[residents[::-1][: plan.holidaymakers]] = "holidaymaker"
        self._uniforms = rng.random((scenario.users, 4))

    @cached_property
    def stadium(self) -> pd.Series:
        venues = self._venues.assign(lon=self.all_venues["lon"], lat=self.all_venues["lat"])
        return venues[venues["category"] == "Stadium"].iloc[0]

    def write_inbox(self, home: Home, city: str) -> None:
        directory = home.inbox / city
        write_frames([self.cells], directory / "cells/cells.csv")
        write_frames([self.venues], directory / "venues/venues.csv")
        records = self.signalling()[["user_id", "time", "cell_id"]]
        write_frames([records], directory / "signalling/records.parquet")
        for name, layer in {"landuse": self.landuse, "zones": self.zones}.items():
            (directory / name).mkdir()
            layer.to_parquet(directory / name / f"{name}.parquet")
        settings = f"timezone: {self.scenario.timezone}\ncompute: {{settle_s: 0}}\n"
        (directory / "city.yaml").write_text(settings)

    def _sample_people(self, indices: Indices) -> np.ndarray:
        people = super()._sample_people(indices)
        people["role"][indices >= self._first_extra] = VISITOR
        people["lodging_venue"][indices >= self._first_extra] = 0
        return people

    def _simulate_day(self, day: int, indices: Indices) -> tuple[np.ndarray, np.ndarray]:
        people, stays = super()._simulate_day(day, indices)
        kinds, uniforms, day_count = (
            self.kinds[indices],
            self._uniforms[indices],
            self.scenario.days,
        )
        # A holiday lasts 7 to 16 days, and may overlap either end of the data.
        holiday_days = 7 + uniforms[:, 1] * 10 // 1
        elapsed_days = day - (uniforms[:, 0] * (day_count + 4 - holiday_days) // 1 - 2)
        is_away = (kinds == "holidaymaker") & (elapsed_days >= 0) & (elapsed_days < holiday_days)
        stays = stays[~(is_away | (indices >= self._first_extra))[stays["person"]]]

        is_concert_day, is_trip_day = (
            day == self.plan.concert_day,
            uniforms[:, 0] * day_count // 1 == day,
        )
        is_attending = (kinds == "concert resident") & is_concert_day
        departure_s = day * DAY_S + (CONCERT_HOURS[0] - 0.3 - TRAVEL_HOURS) * HOUR_S
        stays = stays[~is_attending[stays["person"]] | (stays["start_s"] < departure_s)]
        is_cut = is_attending[stays["person"]]
        stays["end_s"][is_cut] = stays["end_s"][is_cut].clip(max=departure_s)
        is_visiting = (kinds == "concert visitor") & is_concert_day
        is_visiting |= np.isin(kinds, ["day visitor", "through traveller"]) & is_trip_day
        rows = [
            (day * DAY_S + start * HOUR_S, day * DAY_S + end * HOUR_S, x, y, person, -1, purpose)
            for person in np.flatnonzero(is_attending | is_visiting)
            for start, end, x, y, purpose in self._plan_stops(
                kinds[person], people[person], *uniforms[person, 1:]
            )
        ]
        stays = np.append(stays, np.array(rows, STAY_DTYPE))
        return people, stays[np.lexsort([stays["start_s"], stays["person"]])]

    def _plan_stops(
        self, kind: str, person: np.void, time_draw: float, length_draw: float, place_draw: float
    ) -> list[tuple[float, float, float, float, int]]:
        """Return each stop's start and end in hours, its position and its purpose."""
        station = self._venues[self._venues["category"] == "Train Station"].iloc[0]
        terminus = station["x"], station["y"], Purpose.TERMINUS
        if kind == "through traveller":  # Half of them wait at the station, for up to 25 minutes.
            start, wait = 24 * 0.9 * time_draw, max(length_draw - 0.5, 0) * 50 / 60
            edge_m = 0.45 * self.scenario.width_m
            y = edge_m * (2 * place_draw - 1)
            return [
                (start, start + 0.01, -edge_m, y, Purpose.TRANSIT_STOP),
                (start + 0.4, start + 0.41 + wait, *terminus),
                (start + 0.8 + wait, start + 0.81 + wait, edge_m, -y, Purpose.TRANSIT_STOP),
            ]
        venue = self.stadium
        start, end = CONCERT_HOURS[0] - 0.3 * time_draw, CONCERT_HOURS[1] + 0.2 * length_draw
        if kind == "day visitor":
            venues = self._venues[self._venues["cultural"]]
            venue, start = venues.iloc[int(place_draw * len(venues))], 9 + 6 * time_draw
            end = start + 1.5 + 4 * length_draw
        visit = start, end, venue["x"], venue["y"], Purpose.CULTURE
        if kind == "concert resident":
            return [visit, (end + TRAVEL_HOURS, 72, person["home_x"], person["home_y"], HOME)]
        arrival, departure = start - TRAVEL_HOURS, end + TRAVEL_HOURS
        return [(arrival - 0.2, arrival, *terminus), visit, (departure, departure + 0.3, *terminus)]
