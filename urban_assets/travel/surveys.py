"""A survey's totals, and the linked trips that correspond to them."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import shapely

from urban_assets.geo.local_scale import compute_areas_m2
from urban_assets.geo.plane import compute_distance_m
from urban_assets.travel.flows import ENDPOINTS
from urban_assets.travel.panel import read_user_rows
from urban_assets.vocabulary import WEEKDAY
from urban_resources.dataset import Dataset
from urban_resources.notes import add_note

ALL_PURPOSES = "all"
CELL_KEYS = ["trip_purpose", *ENDPOINTS]
DISTANCE_BANDS_KM = {"0-1": 0, "1-2": 1, "2-5": 2, "5-10": 5, "10-20": 10, "20+": 20}
MEAN_DISTANCE_IN_UNIT_SQUARE = 0.52
MAX_ROUND_TRIP_IMBALANCE = 0.1
"""A day's departures and arrivals differ by less than this share if return trips are included."""
MIN_PERIODS_IN_DAY = 4
"""A survey with this many periods of its own is assumed to cover the whole day."""
TRIP_COLUMNS = [*CELL_KEYS, "user_id", "destination_activity", "time_period", "weight"]
BYTES_PER_TRIP = 600


class ObservedTrips(NamedTuple):
    """The linked trips that a survey covers, on an average date.

    Attributes:
        cells: `trips`, indexed by `CELL_KEYS` in the survey's zones.
        margins: `trips` and `people`, indexed by `dimension` and `category`.
    """

    cells: pd.Series
    margins: pd.DataFrame


@dataclass(frozen=True, eq=False)
class Survey:
    """One file's totals for one day type.

    Attributes:
        margins: Trips or shares, indexed by `dimension` and `category`.
        cells: Trips, indexed by `CELL_KEYS`; None for a survey of shares.
        zone_mapping: The survey's zone for each zone that it covers.
        zone_geometry: The `lon`, `lat` and `internal_km` of the survey's zones, where known.
        filters: The values of the columns of `linked_trips` that the survey is limited to.
    """

    file: str
    day_type: str
    margins: pd.Series
    cells: pd.Series | None = None
    zone_mapping: Mapping[str, str] = field(default_factory=dict)
    zone_geometry: pd.DataFrame | None = None
    filters: Mapping[str, Collection[str]] = field(default_factory=dict)

    @classmethod
    def from_trips(
        cls,
        rows: pd.DataFrame,
        file: str = "the survey",
        day_type: str = WEEKDAY,
        zones: pd.DataFrame | None = None,
        time_periods: Collection[str] = (),
    ) -> Self:
        """Build a survey from rows of `survey_trips`. With no `zones`, ids are matched as text."""
        rows, filters = _select_rows(rows, file, time_periods)
        zone_ids, geometry = set(rows["origin"]) | set(rows["destination"]), None
        mapping = dict(zip(zone_ids, zone_ids, strict=True))
        if zones is not None:
            mapping, geometry = _map_to_ancestors(zones, zone_ids), _describe_zones(zones)
            rows = rows[rows[ENDPOINTS].isin(set(mapping.values())).all(axis=1)]
        if list(filters.get("trip_purpose", ())) == ["HBW"] and "time_period" not in filters:
            rows = _add_missing_returns(rows, file)
        cells = rows.groupby(CELL_KEYS)["trips"].sum()
        cell_rows = _add_distances(cells.reset_index(), geometry)
        dimensions = [*ENDPOINTS, *cell_rows.columns.intersection(["distance_km"])]
        dimensions += ["trip_purpose"] if "trip_purpose" in filters else []
        margins = _sum_margins(cell_rows, dimensions)["trips"]
        return cls(file, day_type, margins, cells, mapping, geometry, filters)

    @property
    def dimensions(self) -> list[str]:
        return list(self.margins.index.unique("dimension"))

    def sum_trips(self, trips: pd.DataFrame) -> ObservedTrips:
        """Sum the `weight` of the `trips` that the survey covers. `person` is optional."""
        trips = trips.rename(columns={"weight": "trips", "destination_activity": "activity"})
        for column, values in self.filters.items():
            trips = trips[trips[column].isin(values)]
        if self.cells is not None:
            zone_ids = {name: trips[name].map(self.zone_mapping) for name in ENDPOINTS}
            trips = _add_distances(
                trips.assign(**zone_ids).dropna(subset=ENDPOINTS), self.zone_geometry
            )
        return ObservedTrips(
            trips.groupby(CELL_KEYS)["trips"].sum(),
            _sum_margins(trips, list(dict.fromkeys([*self.dimensions, "trip_purpose"]))),
        )

    def measure_mean_km(self, cells: pd.Series) -> float:
        """Return the mean distance of `cells`, or NaN if the zones have no geometry."""
        rows = _add_distances(cells.rename("trips").reset_index(), self.zone_geometry)
        rows = rows.dropna() if "km" in rows else rows[:0]
        return (
            float(np.average(rows["km"], weights=rows["trips"])) if rows["trips"].any() else np.nan
        )


def list_surveys(
    survey_trips: pd.DataFrame,
    survey_shares: pd.DataFrame,
    zones: pd.DataFrame,
    time_periods: Collection[str],
) -> Iterator[Survey]:
    """Yield a survey for each file and day type. With no day type, it is of weekdays."""
    keys, defaults = ["file", "day_type"], {"day_type": WEEKDAY}
    for (file, day_type), rows in survey_trips.fillna(defaults).groupby(keys):
        survey = Survey.from_trips(rows, file, day_type, zones, time_periods)
        if survey.margins.any():
            yield survey
        else:
            add_note(f"surveys/{file} has no usable trips between the zones of zones/.")
    for (file, day_type), rows in survey_shares.fillna(defaults).groupby(keys):
        shares = rows.groupby(["kind", "purpose"])["share"].sum()
        yield Survey(file, day_type, shares.rename_axis(["dimension", "category"]))


def read_observed_trips(
    linked_trips: Dataset, survey: Survey, dates: Sequence[date]
) -> ObservedTrips:
    """Average the trips that `survey` covers over `dates`, of which there is at least one."""
    total = None
    for day in dates:
        dataset = linked_trips.select_dates([day])
        ranges = dataset.split_buckets(BYTES_PER_TRIP)
        cells, margins = zip(
            *dataset.map_buckets(partial(_sum_range, survey, day), ranges), strict=True
        )
        day_margins = pd.concat(margins).groupby(level=[0, 1]).sum()
        cells, margins = (*cells, *(total or ())[:1]), (day_margins, *(total or ())[1:])
        total = ObservedTrips(
            pd.concat(cells).groupby(level=CELL_KEYS).sum(),
            pd.concat(margins).groupby(level=[0, 1]).agg({"trips": "sum", "people": "max"}),
        )
    assert total
    mean_margins = total.margins.assign(trips=total.margins["trips"] / len(dates))
    return ObservedTrips(total.cells / len(dates), mean_margins)


def _sum_range(survey: Survey, day: date, linked_trips: Dataset) -> ObservedTrips:
    return survey.sum_trips(read_user_rows(linked_trips, day, TRIP_COLUMNS))


def _select_rows(
    rows: pd.DataFrame, file: str, time_periods: Collection[str]
) -> tuple[pd.DataFrame, dict[str, list[str]]]:
    """Drop the rows that would be counted twice, and return the `Survey.filters` of the rest."""
    filters, known_names = {}, {name.lower(): name for name in time_periods}
    known_names = {
        key.removesuffix("_peak"): name for key, name in known_names.items()
    } | known_names
    periods = {known_names.get(name) for name in rows["period"].dropna().unique()}
    if rows["period"].isna().any():
        rows = rows[rows["period"].isna()]
    elif None in periods:
        is_whole_day = rows["period"].nunique() >= MIN_PERIODS_IN_DAY
        rows = rows if is_whole_day else rows[:0]
        outcome = "their sum is taken as the whole day" if is_whole_day else "it cannot be used"
        add_note(f"The periods of surveys/{file} are not in `trips.time_periods`, so {outcome}.")
    elif len(periods) < len(time_periods):
        filters["time_period"] = sorted(filter(None, periods))
    if rows["trip_purpose"].isna().any():
        return rows[rows["trip_purpose"].isna()].assign(trip_purpose=ALL_PURPOSES), filters
    return rows, filters | {"trip_purpose": sorted(set(rows["trip_purpose"]))}


def _add_missing_returns(rows: pd.DataFrame, file: str) -> pd.DataFrame:
    """Add the trips back home to a matrix that has only those to work, as a census has."""
    departures, arrivals = (rows.groupby(name)["trips"].sum() for name in ENDPOINTS)
    imbalance = departures.sub(arrivals, fill_value=0).abs().sum() / 2
    if imbalance <= MAX_ROUND_TRIP_IMBALANCE * rows["trips"].sum():
        return rows
    add_note(f"surveys/{file} has commutes in one direction only, so a return is added to each.")
    return pd.concat([rows, rows.assign(origin=rows["destination"], destination=rows["origin"])])


def _map_to_ancestors(zones: pd.DataFrame, survey_zone_ids: Collection[str]) -> dict[str, str]:
    """Map each zone to itself or its nearest ancestor in `survey_zone_ids`, if it has one."""
    mapping = {"outside": "outside"} if "outside" in survey_zone_ids else {}
    for zone in zones.sort_values("zone_level").itertuples():
        if zone.zone_id in survey_zone_ids:
            mapping[zone.zone_id] = zone.zone_id
        elif zone.parent_zone_id in mapping:
            mapping[zone.zone_id] = mapping[zone.parent_zone_id]
    return mapping


def _describe_zones(zones: pd.DataFrame) -> pd.DataFrame:
    shapes = shapely.from_wkb(zones["geometry"].to_numpy())
    lon, lat = shapely.get_coordinates(shapely.centroid(shapes)).T
    sides_km = np.sqrt(compute_areas_m2(shapes)) / 1000
    columns = {"lon": lon, "lat": lat, "internal_km": MEAN_DISTANCE_IN_UNIT_SQUARE * sides_km}
    return pd.DataFrame(columns, zones["zone_id"])


def _add_distances(rows: pd.DataFrame, geometry: pd.DataFrame | None) -> pd.DataFrame:
    """Add `km` between the centres of each row's zones, and its band as `distance_km`."""
    if geometry is None:
        return rows
    origins, destinations = (geometry.reindex(rows[name]).to_numpy().T for name in ENDPOINTS)
    distances_km = compute_distance_m(*origins[:2], *destinations[:2]) / 1000
    distances_km = np.where(rows["origin"] == rows["destination"], origins[2], distances_km)
    edges = [*DISTANCE_BANDS_KM.values(), np.inf]
    bands = pd.cut(distances_km, edges, right=False, labels=list(DISTANCE_BANDS_KM))
    return rows.assign(km=distances_km, distance_km=bands.astype("str"))


def _sum_margins(rows: pd.DataFrame, dimensions: Sequence[str]) -> pd.DataFrame:
    rows = rows if "person" in rows else rows.assign(person=0)
    margins = {
        name: rows.groupby(name).agg(trips=("trips", "sum"), people=("person", "nunique"))
        for name in dimensions
    }
    return pd.concat(margins, names=["dimension", "category"])
