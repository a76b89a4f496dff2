"""Santiago's one-day travel diaries (SECTRA 2012), extended to a history of several days.

On the reported day a person makes the reported tours. On each other day they make their own
commute, and those of a neighbour's non-work tours that do not overlap it. Neighbours are never
replayed themselves, so no scored stay is repeated by another person.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from urban_assets.geo.plane import Plane

PLANE = Plane(-70.8, -33.5)
DAY_MINUTES = 1440
SATURDAY, SUNDAY = 5, 6
UNFINISHED_STAY_MINUTES = 540
"""The duration of a diary's last stay if it is not at home, since no departure is reported."""
MIN_HOME_MINUTES = 20
JITTER_MINUTES = 15
NEIGHBOUR_COUNT = 30


class Stop(NamedTuple):
    """A trip and the position that it reaches. Times are minutes, and positions metres."""

    departure: float
    arrival: float
    x: float
    y: float
    activity: str
    is_reported: bool = False


type Tour = list[Stop]
"""The stops after leaving home. The last is at home."""


@dataclass(frozen=True)
class Diary:
    person: int
    household: int
    fold: str
    is_weekend: bool
    home: tuple[float, float]
    tours: list[Tour]

    @property
    def workplace(self) -> tuple[float, float] | None:
        """The position of the longest stay at work."""
        stays = [
            (next_stop.departure - stop.arrival, (stop.x, stop.y))
            for tour in self.tours
            for stop, next_stop in pairwise(tour)
            if stop.activity == "W"
        ]
        return max(stays)[1] if stays else None


def read_diaries(directory: Path, folds: Collection[str]) -> list[Diary]:
    """Return the diaries of `folds` that have a tour. A household is a fold and a home position."""
    rows = pd.read_csv(directory / "stays.csv")
    rows["household"] = rows.groupby(["fold", "home_lon", "home_lat"]).ngroup()
    rows["x"], rows["y"] = PLANE.to_metres(rows["lon"], rows["lat"])
    rows["home_x"], rows["home_y"] = PLANE.to_metres(rows["home_lon"], rows["home_lat"])
    rows = rows[rows["fold"].isin(folds)]
    stops: dict[int, list[Stop]] = {}
    columns = ["person", "trip_depart_min", "arrive_min", "x", "y", "activity"]
    for person, departure, arrival, x, y, activity in rows[columns].itertuples(index=False):
        stops.setdefault(person, []).append(Stop(departure, arrival, x, y, activity, True))
    diaries = []
    columns = ["person", "household", "fold", "weekend", "home_x", "home_y"]
    for person, household, fold, is_weekend, x, y in rows[columns].drop_duplicates().to_numpy():
        tours = list(_split_tours(stops[person], (x, y)))
        diaries.append(Diary(person, household, fold, is_weekend, (x, y), tours))
    return [diary for diary in diaries if diary.tours]


def split_households(
    diaries: list[Diary], person_count: int, rng: np.random.Generator
) -> tuple[list[Diary], list[Diary]]:
    """Return `person_count` people in random order of household, and the other households."""
    if not 0 < person_count <= 0.8 * len(diaries):
        raise ValueError(
            f"person_count must be from 1 to {int(0.8 * len(diaries))}, not {person_count}: "
            "a fifth of the diaries is reserved as neighbours."
        )
    ranks = rng.permutation(max(diary.household for diary in diaries) + 1)
    shuffled = sorted(diaries, key=lambda diary: ranks[diary.household])
    last_household = shuffled[person_count - 1].household
    neighbours = [diary for diary in shuffled[person_count:] if diary.household != last_household]
    return shuffled[:person_count], neighbours


def get_reported_day(is_weekend: bool, day_count: int) -> int:
    """Return the index of the last Saturday or Wednesday before the last day. Day 0 is a Monday."""
    return max(range(SATURDAY if is_weekend else 2, day_count - 1, 7))


def schedule_stays(
    diaries: list[Diary], neighbours: list[Diary], day_count: int, rng: np.random.Generator
) -> pd.DataFrame:
    """Return every stay, with `person` as an index into `diaries` and minutes from day 0."""
    nearest = {}
    for is_weekend in (False, True):
        pool = [diary for diary in neighbours if diary.is_weekend == is_weekend]
        _, indices = KDTree([diary.home for diary in pool]).query(
            [diary.home for diary in diaries], list(range(1, min(NEIGHBOUR_COUNT, len(pool)) + 1))
        )
        nearest[is_weekend] = np.array(pool, object)[indices]
    rows = []
    for person, diary in enumerate(diaries):
        donors = [rng.choice(nearest[day % 7 >= SATURDAY][person]) for day in range(day_count)]
        first_stop = Stop(-DAY_MINUTES, -DAY_MINUTES, *diary.home, "H")
        stops = [
            first_stop,
            *(stop for tour in _schedule_tours(diary, donors, rng) for stop in tour),
        ]
        ends = [*(stop.departure for stop in stops[1:]), (day_count + 2) * DAY_MINUTES]
        rows += [(person, *stop, end) for stop, end in zip(stops, ends, strict=True)]
    return pd.DataFrame(rows, columns=["person", *Stop._fields, "end"])


def _split_tours(stops: list[Stop], home: tuple[float, float]) -> Iterator[Tour]:
    """Yield tours. A trip from home to home is dropped, and a missing return is added."""
    tour: Tour = []
    for stop in stops:
        tour.append(stop)
        if stop.activity == "H":
            if len(tour) > 1:
                yield tour
            tour = []
    if tour:
        last_stop = tour[-1]._replace(is_reported=False)
        departure = last_stop.arrival + UNFINISHED_STAY_MINUTES
        arrival = departure + _estimate_travel_minutes(last_stop, home)
        yield [*tour[:-1], last_stop, Stop(departure, arrival, *home, "H")]


def _schedule_tours(diary: Diary, donors: list[Diary], rng: np.random.Generator) -> list[Tour]:
    """Return non-overlapping tours in time order. `donors` has one neighbour for each day."""
    reported_day = get_reported_day(diary.is_weekend, len(donors))
    tours = [_shift_tour(tour, reported_day * DAY_MINUTES, True) for tour in diary.tours]
    other_days = [day for day in range(len(donors)) if day != reported_day]
    first_rest_day, commutes = SUNDAY if diary.is_weekend else SATURDAY, _build_commutes(diary)
    candidates = [(day, commutes) for day in other_days if day % 7 < first_rest_day]
    for day in other_days:
        outings = [
            [*tour[:-1], Stop(tour[-1].departure, tour[-1].arrival, *diary.home, "H")]
            for tour in donors[day].tours
            if all(stop.activity != "W" for stop in tour)
        ]
        candidates.append((day, outings))
    for day, day_tours in candidates:
        offset = day * DAY_MINUTES + rng.normal(0, JITTER_MINUTES)
        for tour in (_shift_tour(tour, offset, False) for tour in day_tours):
            start, end = tour[0].departure - MIN_HOME_MINUTES, tour[-1].arrival + MIN_HOME_MINUTES
            if all(end <= other[0].departure or other[-1].arrival <= start for other in tours):
                tours.append(tour)
    return sorted(tours)


def _build_commutes(diary: Diary) -> list[Tour]:
    """Return the tours to the workplace without their other stops, so that those do not recur."""
    commutes, workplace = [], diary.workplace
    for tour in diary.tours:
        indices = [
            index
            for index, stop in enumerate(tour)
            if stop.activity == "W" and (stop.x, stop.y) == workplace
        ]
        if not indices:
            continue
        outbound, inbound = tour[indices[0]], tour[indices[-1] + 1]
        minutes = _estimate_travel_minutes(outbound, diary.home)
        if indices[0] > 0:
            outbound = outbound._replace(departure=outbound.arrival - minutes)
        if inbound.activity != "H":
            inbound = Stop(inbound.departure, inbound.departure + minutes, *diary.home, "H")
        commutes.append([outbound, inbound])
    return commutes


def _shift_tour(tour: Tour, minutes: float, is_reported: bool) -> Tour:
    return [
        stop._replace(
            departure=stop.departure + minutes,
            arrival=stop.arrival + minutes,
            is_reported=stop.is_reported and is_reported,
        )
        for stop in tour
    ]


def _estimate_travel_minutes(stop: Stop, position: tuple[float, float]) -> float:
    """Return the duration of an unreported trip: 17 minutes for 1 km and 55 for 10, as reported."""
    return float(5 + 12 * (np.hypot(stop.x - position[0], stop.y - position[1]) / 1000) ** 0.62)
