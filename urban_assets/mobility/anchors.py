"""The `user_anchors` and `stay_places` tables, from a window of up to 14 days of stays."""

from collections.abc import Collection, Sequence
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from urban_assets.clock import HOUR_US, get_local_hour_starts
from urban_assets.geo.land_cover import LandCover
from urban_assets.geo.plane import compute_distance_m
from urban_assets.mobility import groups
from urban_assets.mobility.dispersion import compute_entropy_bits, compute_gyration_m
from urban_assets.mobility.encoding import BoolArray, Int64Array, StructArray, encode_sorted
from urban_assets.mobility.feed_profile import FeedProfile
from urban_assets.mobility.home_work import select_home_and_work
from urban_assets.mobility.place_usage import DAY, NIGHT, PlaceUsage
from urban_assets.mobility.places import NO_PLACE, select_best_places
from urban_assets.mobility.stay_arrays import (
    build_stay_array,
    build_stay_table,
    get_observed_hour_masks,
)
from urban_assets.settings.mobility import AnchorSettings
from urban_assets.tables.mobility import COMMUTER, DEVICE, RESIDENT, USER_GROUPS
from urban_assets.vocabulary import WEEKDAYS
from urban_resources.notes import add_note

USER_DAY_COLUMNS = ["user_id", "date", *groups.PRESENCE_COLUMNS]
MIN_RELIABLE_DAYS = 7
MIN_LODGING_HOURS = 3.0


class StayWindow:
    """The stays of `dates`, clustered into places. Both tables are in date order."""

    def __init__(
        self, stay_chains: pa.Table, user_days: pa.Table, dates: Sequence[date], timezone: str
    ) -> None:
        self.dates, self.timezone = dates, timezone
        bounds_us = np.array([get_local_hour_starts(day, (0, 24), timezone) for day in dates])
        self.midnights_us = np.append(bounds_us[:, 0], bounds_us[-1, 1])
        chunks = [*stay_chains["user_id"].chunks, *user_days["user_id"].chunks]
        self.user_ids, users = encode_sorted(chunks)
        self.user_count = len(self.user_ids)
        stay_users, self.day_users = np.split(users, [len(stay_chains)])
        self.stays, self.stay_indices = build_stay_array(stay_chains, stay_users, self.user_count)
        self.day_indices = np.searchsorted(np.array(dates, "M8[D]"), user_days["date"].to_numpy())
        self.presence = groups.Presence.from_user_days(
            user_days, self.day_users, self.user_count, dates
        )
        self.usage = PlaceUsage.from_stays(self.stays, self.presence.hour_masks, dates, timezone)
        # The index NO_PLACE selects the appended NaN.
        self.place_lon = np.append(self.usage.places["lon"].round(7), np.nan)
        self.place_lat = np.append(self.usage.places["lat"].round(7), np.nan)

    def build_anchors(
        self,
        feed: FeedProfile,
        land_cover: LandCover,
        weekend: Collection[str],
        settings: AnchorSettings,
    ) -> tuple[pa.Table, Int64Array, Int64Array]:
        """Return `user_anchors` for all `user_ids`, and the place indices of home and work.

        `feed` describes the whole city, whereas this window may hold one range of buckets.
        """
        if len(self.dates) < MIN_RELIABLE_DAYS:
            add_note(
                "Some dates' homes and workplaces are estimated from under a week of signalling, "
                "so visitors may be classified as residents and a long outing as work. "
                "Provide 14 consecutive days."
            )
        presence, usage = self.presence, self.usage
        date_weights = feed.date_weights * feed.get_observable_dates(presence.is_present)
        date_weights /= date_weights.sum(axis=1, keepdims=True).clip(min=1)
        has_absence = groups.detect_daily_absence(presence.hour_masks, feed)
        movement = groups.Movement.from_stays(self.stays, self.midnights_us, usage)
        is_device = groups.classify_devices(presence, has_absence, movement, feed)
        is_weekend = [WEEKDAYS[day.weekday()] in weekend for day in self.dates]
        if not feed.has_idle_updates:  # Residents are silent at night too.
            has_absence &= groups.detect_weekend_absence(
                presence.is_present, date_weights * is_weekend
            )
        commuter_workplaces = groups.find_commuter_workplaces(
            presence,
            has_absence,
            date_weights,
            self.stays,
            self.midnights_us,
            usage,
            land_cover,
            settings,
        )
        is_commuter = (commuter_workplaces != NO_PLACE) & ~is_device
        is_resident = groups.classify_residents(presence, date_weights, settings)
        is_resident &= ~is_device & ~is_commuter
        place_users = usage.places["user"]
        may_be_home = is_resident[place_users] | self._find_overnight_places()
        may_be_home &= ~(is_device | is_commuter)[place_users]
        weekend_mask = sum(bit << index for index, bit in enumerate(is_weekend))
        homes, workplaces, works_at_night = select_home_and_work(
            usage, is_resident, may_be_home, land_cover, weekend_mask, settings
        )
        workplaces[is_commuter] = commuter_workplaces[is_commuter]
        group_indices = np.select([is_resident, is_commuter, is_device], [0, 1, 3], 2)
        routines = np.select([homes == NO_PLACE, workplaces == NO_PLACE, works_at_night], [3, 2, 1])
        columns = {
            "user_id": self.user_ids,
            "user_group": pa.array(USER_GROUPS).take(group_indices),
        }
        for name, indices in (("home", homes), ("work", workplaces)):
            columns[f"{name}_lon"] = pa.array(self.place_lon[indices], from_pandas=True)
            columns[f"{name}_lat"] = pa.array(self.place_lat[indices], from_pandas=True)
        columns["routine"] = pa.array(["H-W", "W-H", "H-H", None]).take(routines)
        place_hours = usage.places, usage.hours.sum(axis=1), self.user_count
        columns["radius_of_gyration_m"] = compute_gyration_m(*place_hours)
        columns["location_entropy"] = compute_entropy_bits(*place_hours)
        columns["absence_days"] = presence.count_absence_days()
        return pa.table(columns), homes, workplaces

    def match_places(self, anchors: pa.Table, name: str) -> Int64Array:
        """Return each user's nearest place within its radius of their anchor `name`."""
        places = self.usage.places
        lon, lat = (anchors[f"{name}_{axis}"].to_numpy()[places["user"]] for axis in ("lon", "lat"))
        distances_m = compute_distance_m(places["lon"], places["lat"], lon, lat)
        is_near = distances_m <= places["radius_m"]
        return select_best_places(places, -distances_m, is_near, self.user_count)

    def build_stay_places(
        self,
        day: date,
        anchors: pa.Table,
        homes: Int64Array,
        workplaces: Int64Array,
        **columns: Any,
    ) -> pa.Table:
        """Return `stay_places` for the stays of `day`, in input order and without devices.

        `anchors`, `homes` and `workplaces` have a row for each of `user_ids`. `columns` are
        appended, and have a row for each stay of `day`.
        """
        usage, (start_us, end_us) = self.usage, get_local_hour_starts(day, (0, 24), self.timezone)
        is_on_date = (self.stays["start_us"] >= start_us) & (self.stays["start_us"] < end_us)
        indices = self.stay_indices[is_on_date.take(self.stay_indices)]
        stays, places = self.stays.take(indices), usage.stay_places[indices]
        users, hours = stays["user"], usage.hours[places]
        stays["lon"], stays["lat"] = self.place_lon[places], self.place_lat[places]

        is_resident, is_commuter, is_device = (
            pc.equal(anchors["user_group"], group).fill_null(False).to_numpy()[users]
            for group in (RESIDENT, COMMUTER, DEVICE)
        )
        # A commuter's gap in records is an absence from the city, and not a night at work.
        stays[is_commuter] = self._trim_to_observed_hours(stays[is_commuter], end_us)

        def compute_anchor_distances(name: str) -> pa.Array:
            lon, lat = (anchors[f"{name}_{axis}"].to_numpy()[users] for axis in ("lon", "lat"))
            distances_m = compute_distance_m(stays["lon"], stays["lat"], lon, lat)
            return pa.array(distances_m.round(), from_pandas=True)

        labels = np.select([places == homes[users], places == workplaces[users]], [0, 1], 2)
        first_places = np.searchsorted(usage.places["user"], np.arange(self.user_count))
        return build_stay_table(
            stays,
            self.user_ids,
            place=places - first_places[users],
            place_visits=np.bincount(usage.stay_places)[places],
            place_days=usage.visits["day_count"][places],
            place_hours=hours.sum(axis=1),
            place_night_hours=hours[:, NIGHT],
            place_day_hours=hours[:, DAY],
            days_seen=usage.user_day_counts[users],
            resident=is_resident,
            anchor=pa.array(["H", "W", None]).take(labels),
            home_distance_m=compute_anchor_distances("home"),
            work_distance_m=compute_anchor_distances("work"),
            **columns,
        ).filter(~is_device)

    def _find_overnight_places(self) -> BoolArray:
        """Return whether a stay at each place covers `MIN_LODGING_HOURS` of a night.

        The night after the window is known from `user_days.overnight_hours`.
        """
        usage, stays = self.usage, self.stays
        has_night = usage.hours[:, NIGHT] >= MIN_LODGING_HOURS
        rows = np.flatnonzero(stays["end_us"] == self.midnights_us[-1])
        is_overnight = self.presence.overnight_hours[stays["user"][rows], -1] >= MIN_LODGING_HOURS
        has_night[usage.stay_places[rows[is_overnight]]] = True
        return has_night

    def _trim_to_observed_hours(self, stays: StructArray, end_us: int) -> StructArray:
        """Remove the silent hours by which `stays` reach the start of their date, or `end_us`."""
        days, masks = get_observed_hour_masks(stays, self.presence.hour_masks, self.midnights_us)
        start_us, is_observed = self.midnights_us[days], masks != 0
        first_us = start_us + (np.frexp(masks & -masks)[1] - 1) * np.int64(HOUR_US)
        last_us = np.minimum(start_us + np.frexp(masks)[1] * np.int64(HOUR_US), end_us)
        np.putmask(stays["start_us"], is_observed & (stays["start_us"] == start_us), first_us)
        np.putmask(stays["end_us"], is_observed & (stays["end_us"] == end_us), last_us)
        return stays
