"""The rows of a range of people on a few dates, which fit in memory together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from urban_assets.clock import EPOCH_ORDINAL
from urban_assets.geo.zoning import OUTSIDE, Zoning, load_zoning
from urban_assets.hashing import hash_texts
from urban_assets.settings import Settings
from urban_assets.tables.mobility import USER_GROUPS
from urban_assets.tables.table import Table
from urban_assets.tables.travel import LINKED_TRIPS
from urban_assets.travel.calibration import get_trip_factors
from urban_assets.travel.census import read_weighted_users
from urban_assets.travel.flows import ENDPOINTS, DailyRows, FlowInputs, read_daily_rows
from urban_assets.visitors.catchment_visits import correct_user_groups
from urban_assets.vocabulary import DAY_TYPES
from urban_resources.buckets import BucketRange
from urban_resources.dataset import Dataset


@dataclass(frozen=True, eq=False)
class Batch:
    """All rows of the people in `buckets` on `dates`.

    Rows have `person`, the hash of the id, and `day`, the date's ordinal. Weighted rows are only
    from the dates of the average day, and also have `weight` and `day_type`, an index into
    `DAY_TYPES`.

    Attributes:
        datasets: The publication's tables by name, for all its dates. For the private report,
            the only city-wide ones with rows are `counting.CITY_TABLES`.
        day_types: The type of each date of the publication's average day.
        min_residents: See `trim_weights`.
    """

    datasets: Mapping[str, Dataset]
    settings: Settings
    day_types: Mapping[date, str]
    min_residents: int
    dates: Sequence[date]
    buckets: BucketRange

    @property
    def zoning(self) -> Zoning:
        return load_zoning(self.datasets["zones"], self.settings.flows.cell_m)

    @property
    def average_dates(self) -> list[date]:
        return [day for day in self.dates if day in self.day_types]

    def read_rows(self, table: Table, columns: Sequence[str] = ()) -> pd.DataFrame:
        """Read `columns` of a daily `table` that has `user_id`."""
        dataset = self.datasets[table.name].select_dates(self.dates).select_buckets(self.buckets)
        rows = dataset.to_arrow(["user_id", "date", *columns], ["user_id"])
        days = rows["date"].cast(pa.int32()).to_numpy() + EPOCH_ORDINAL
        values = rows.drop_columns(["user_id", "date"]).append_column("day", pa.array(days))
        return values.to_pandas(use_threads=False).assign(person=hash_texts(rows["user_id"]))

    def read_weighted_rows(self, table: Table, columns: Sequence[str] = ()) -> pd.DataFrame:
        """Read as `read_rows` does, with the columns of `users`."""
        rows = self.read_rows(table, [name for name in columns if name not in self.users])
        return rows.merge(self.users, on=["day", "person"])

    @cached_property
    def users(self) -> pd.DataFrame:
        """Each person's weighted dates, with `user_group` and the code `home_zone`; no devices."""
        users = self._concatenate_dates([rows.reset_index() for rows in self._daily_users])
        users = users[users["weight"] > 0]
        positions = users[["home_lon", "home_lat"]].dropna()
        codes = pd.Series(self.zoning.locate_points(*positions.to_numpy().T), positions.index)
        return users[["person", "day", "day_type", "weight", "user_group"]].assign(
            home_zone=codes.reindex(users.index, fill_value=OUTSIDE)
        )

    @cached_property
    def stays(self) -> pd.DataFrame:
        """The weighted `DailyRows.stays`."""
        return self._weight_rows([rows.stays for rows in self._daily_rows])

    @cached_property
    def trips(self) -> pd.DataFrame:
        """The weighted `DailyRows.trips`."""
        return self._weight_rows([rows.trips for rows in self._daily_rows])

    @cached_property
    def linked_trips(self) -> pd.DataFrame:
        """The calibrated `linked_trips`, with zone codes, and `is_to_home` as 0 or 1."""
        columns = [*ENDPOINTS, "trip_purpose", "time_period", "hour", "finished_at"]
        trips = self.read_weighted_rows(LINKED_TRIPS, [*columns, "origin_activity"])
        if (factors := self.datasets["calibration_factors"]).row_count:
            trips["weight"] *= get_trip_factors(trips, factors.to_pandas())
        is_to_home = (trips["trip_purpose"] != "NHB") & (trips["origin_activity"] != "H")
        codes = {end: self.zoning.get_codes(trips[end]) for end in ENDPOINTS}
        return trips.assign(**codes, is_to_home=is_to_home.astype(np.int8))

    @cached_property
    def presence(self) -> pd.DataFrame:
        """The weighted `DailyRows.presence`, corrected for the phones that are silent."""
        presence = self._weight_rows([rows.presence for rows in self._daily_rows])
        stored = self.datasets["population_present"].select_dates(self.dates)
        hours = stored.to_pandas(["date", "hour", "coverage_factor"]).drop_duplicates()
        first_day = self.dates[0].toordinal()
        factors = np.ones((self.dates[-1].toordinal() - first_day + 1, 24))
        for day, hour, factor in hours.dropna().itertuples(index=False):
            factors[day.toordinal() - first_day, hour] = factor
        presence["weight"] *= factors[presence["day"] - first_day, presence["hour"]]
        return presence

    @cached_property
    def _daily_users(self) -> list[pd.DataFrame]:
        anchors = self.datasets["user_anchors"].select_buckets(self.buckets)
        inputs = anchors, self.datasets["census_weights"], self.datasets["zones"]
        returning = self.datasets["returning_residents"].select_buckets(self.buckets)
        frames = (
            read_weighted_users(*inputs, day, (), self.min_residents) for day in self.average_dates
        )
        return [users.assign(user_group=correct_user_groups(users, returning)) for users in frames]

    @cached_property
    def _daily_rows(self) -> list[DailyRows]:
        """The rows of each date, with the weight 1."""
        # This also drops trips from an excluded date, which would otherwise span its outage.
        inputs = FlowInputs(
            *(self.datasets[name].select_dates(self.day_types) for name in FlowInputs._fields)
        )
        inputs = inputs._replace(census_weights=inputs.census_weights.select_dates([]))
        return [
            read_daily_rows(inputs, day, self.buckets, self.settings) for day in self.average_dates
        ]

    def _weight_rows(self, frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
        """Concatenate the dates, adding each person's `weight` and index in `USER_GROUPS`."""
        weights, groups = [], []
        for rows, users in zip(frames, self._daily_users, strict=True):
            index = users.index.get_indexer(rows["person"].to_numpy())
            weights.append(np.append(users["weight"], 0)[index])
            user_groups = pd.Index(USER_GROUPS).get_indexer(users["user_group"])
            groups.append(np.append(user_groups, 0).astype(np.int8)[index])
        rows = self._concatenate_dates(frames)
        return rows.assign(weight=np.concatenate(weights), group_index=np.concatenate(groups))

    def _concatenate_dates(self, frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
        """Concatenate one frame for each of `average_dates`, and add `day` and `day_type`."""
        days = [day.toordinal() for day in self.average_dates]
        day_types = [DAY_TYPES.index(self.day_types[day]) for day in self.average_dates]
        row_counts = list(map(len, frames))
        return pd.concat(frames, ignore_index=True).assign(
            day=np.repeat(np.array(days, np.int32), row_counts),
            day_type=np.repeat(np.array(day_types, np.int8), row_counts),
        )
