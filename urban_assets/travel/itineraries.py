"""Linked trips and activity chains by date, from the visits of several dates."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike

from urban_assets.clock import HOUR_US, get_local_hour_starts, to_local_time, to_timestamps
from urban_assets.mobility.encoding import Int64Array
from urban_assets.settings.travel import TripSettings
from urban_assets.tables.travel import TRIP_PURPOSES
from urban_assets.travel import linking, travel_times
from urban_assets.travel.linking import ACTIVITY_CODES, HOME, NO_STAY, WORK
from urban_assets.travel.sequences import find_previous_marks, mark_group_starts
from urban_assets.vocabulary import ACTIVITIES

MAX_BRIEF_VISIT_US = HOUR_US
LETTERS = np.frombuffer("".join(ACTIVITIES).encode(), np.uint8)


@dataclass(frozen=True)
class Itineraries:
    """The visits of `user_ids`. A date's results need the previous and the next date too."""

    user_ids: pa.Array
    visits: pd.DataFrame
    timezone: str
    settings: TripSettings

    @classmethod
    def from_stays(
        cls,
        stays: pa.Table,
        positions: pa.Table,
        waypoints: pa.Table,
        dates: Sequence[date],
        timezone: str,
        settings: TripSettings,
    ) -> Self:
        """Link `stays`, which are on `dates`. See `build_nodes` and `link_nodes` for the tables."""
        midnights_us = np.array([get_local_hour_starts(day, [0], timezone)[0] for day in dates])
        user_ids, nodes = linking.build_nodes(stays, waypoints)
        visits = linking.link_nodes(nodes, positions, midnights_us, settings.max_wait_minutes)
        return cls(user_ids, visits, timezone, settings)

    def estimate_time_scale(self, day: date) -> float:
        return travel_times.estimate_time_scale(self.visits.take(self._find_arrivals(day)))

    def build_trips(self, day: date, time_scale: float | None) -> pa.Table:
        """Return `linked_trips` for `day`, without zones and the attributes of the person.

        If `time_scale` is None, a trip's times are those at which its two visits end and start.
        """
        rows, visits = self._find_arrivals(day), self.visits
        origins, targets = visits.take(rows - 1), visits.take(rows)
        departures_us, arrivals_us = origins["end_us"].to_numpy(), targets["start_us"].to_numpy()
        if time_scale is not None:
            departures_us, arrivals_us = travel_times.estimate_trip_times(
                origins, targets, time_scale, *self._get_bounds_us(day)
            )
        departures = to_timestamps(departures_us)
        hours = departures.to_pandas().dt.tz_convert(self.timezone).dt.hour.to_numpy()
        end_activities = np.array([origins["activity"], targets["activity"]])
        has_home, has_work = ((end_activities == code).any(axis=0) for code in (HOME, WORK))
        purposes = np.select([has_home & has_work, has_home], [0, 1], 2)
        columns = {
            "user_id": _decode(targets["user"], self.user_ids),
            "started_at": departures,
            "finished_at": to_timestamps(arrivals_us),
            "trip_purpose": _decode(purposes, pa.array(TRIP_PURPOSES)),
            "distance_m": targets["distance_m"],
            "hour": hours.astype(np.int64),
            "time_period": pa.array(self.settings.list_hour_periods())
            .dictionary_encode()
            .take(hours),
        }
        for name, ends, part in (("origin", origins, "last"), ("destination", targets, "first")):
            columns[f"{name}_activity"] = _decode(ends["activity"], ACTIVITY_CODES)
            columns[f"{name}_stay_id"] = _mask_missing_ids(ends[f"{part}_stay_id"].to_numpy())
            columns |= {f"{name}_{axis}": ends[axis] for axis in ("lon", "lat")}
        tour_ids = self._find_tour_ids(rows, day)
        return pa.table(columns | {"leg_count": targets["leg_count"], "tour_id": tour_ids})

    def build_chains(self, day: date) -> pa.Table:
        """Return `activity_chains` for `day`, without the attributes of the person."""
        (start_us, end_us), visits = self._get_bounds_us(day), self.visits
        is_on_date = (visits["end_us"] > start_us) | (visits["start_us"] >= start_us)
        visits = visits[is_on_date & (visits["start_us"] < end_us)]
        first_rows = np.flatnonzero(mark_group_starts(visits["user"].to_numpy()))
        starts_us, ends_us = visits["start_us"].to_numpy(), visits["end_us"].to_numpy()
        durations_us = np.minimum(ends_us, end_us) - np.maximum(starts_us, start_us)
        is_home, is_work = ((visits["activity"] == code).to_numpy() for code in (HOME, WORK))
        is_brief = ~is_home & ~is_work & (ends_us - starts_us < MAX_BRIEF_VISIT_US)
        travel_us = (
            visits["last_us"].clip(start_us) - visits["first_us"].clip(start_us)
        ).to_numpy()
        totals_us = {
            "work_hours": durations_us * is_work,
            "other_hours": durations_us * ~(is_home | is_work),
            "moving_hours": durations_us * is_brief + travel_us,
        }
        arrivals_us = np.where(is_work & (starts_us > start_us), starts_us, end_us)
        arrivals_us = np.minimum.reduceat(arrivals_us, first_rows)
        arrivals = to_local_time(to_timestamps(arrivals_us).to_pandas(), self.timezone)
        arrival_hours = (arrivals - np.datetime64(day)) / np.timedelta64(1, "h")
        return pa.table(
            {
                "user_id": _decode(visits["user"].to_numpy()[first_rows], self.user_ids),
                "chain": format_chains(visits["activity"], first_rows),
                **{
                    name: (np.add.reduceat(values, first_rows) / HOUR_US).round(2)
                    for name, values in totals_us.items()
                },
                "work_arrival_hour": pa.array(arrival_hours.round(2), mask=arrivals_us == end_us),
            }
        )

    def _get_bounds_us(self, day: date) -> list[int]:
        return list(get_local_hour_starts(day, (0, 24), self.timezone))

    def _find_arrivals(self, day: date) -> Int64Array:
        is_on_date = self.visits["start_us"].between(*self._get_bounds_us(day), "left")
        return np.flatnonzero(is_on_date & self.visits["has_trip"])

    def _find_tour_ids(self, rows: Int64Array, day: date) -> pa.Array:
        """Return the id of the last stay at home before each of `rows`, unless it is too early."""
        visits, [min_departure_us] = self.visits, get_local_hour_starts(day, [-24], self.timezone)
        is_home = (visits["activity"] == HOME).to_numpy()
        starts = find_previous_marks(is_home | ~visits["has_trip"].to_numpy())[rows - 1]
        is_tour = is_home[starts] & (visits["end_us"].to_numpy()[starts] > min_departure_us)
        return _mask_missing_ids(
            np.where(is_tour, visits["last_stay_id"].to_numpy()[starts], NO_STAY)
        )


def format_chains(activities: ArrayLike, first_rows: Int64Array) -> pa.Array:
    """Join the letters of `activities`, with a new chain at each of `first_rows`."""
    letters = LETTERS[np.asarray(activities)]
    offsets = np.append(first_rows, len(letters)).astype(np.int32)
    return pa.StringArray.from_buffers(len(first_rows), *map(pa.py_buffer, (offsets, letters)))


def _decode(indices: ArrayLike, dictionary: pa.Array) -> pa.Array:
    return pa.DictionaryArray.from_arrays(np.asarray(indices, np.int32), dictionary)


def _mask_missing_ids(stay_ids: Int64Array) -> pa.Array:
    return pa.array(stay_ids, mask=stay_ids == NO_STAY)
