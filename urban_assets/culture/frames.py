"""Conversion between the Python API's DataFrames and the rows of the cultural tables."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import shapely

from urban_assets.culture.site_cells import SiteLayers
from urban_assets.culture.venues import CITY_RADIUS_M
from urban_assets.errors import UserError
from urban_assets.geo.plane import Plane, compute_distance_m
from urban_assets.geo.site_land import is_on_site_land
from urban_assets.mobility.frames import (
    format_ids,
    parse_numbers,
    parse_times,
    parse_user_ids,
    require_columns,
    require_degrees,
    validate_timezone,
)
from urban_resources.notes import add_note

REQUIRED = object()
_TEXT_COLUMNS = "user_id", "venue_id", "category"
_POSITIVE_COLUMNS = "pattern", "visits", "radius_m", "sigma_m"


def parse_points(frame: pd.DataFrame, name: str, defaults: Mapping[str, Any]) -> pd.DataFrame:
    """Return the validated `lon` and `lat` of the argument `name`, and the columns in `defaults`.

    A missing column takes its default, unless that is `REQUIRED`. Ids and categories become text.
    """
    required_columns = [column for column, default in defaults.items() if default is REQUIRED]
    require_columns(frame, [*required_columns, "lon", "lat"], name)
    rows = frame.assign(**{key: value for key, value in defaults.items() if key not in frame})
    rows = pd.DataFrame(rows[["lon", "lat", *defaults]]).reset_index(drop=True)
    for column in rows:
        if column in _TEXT_COLUMNS:
            rows[column] = format_ids(rows[column]).astype("str")
        elif column != "time":
            rows[column] = parse_numbers(rows[column])
    require_degrees(rows.lon.to_numpy(), rows.lat.to_numpy(), name)
    for column in rows.columns.drop(["lon", "lat", "time", *_TEXT_COLUMNS], errors="ignore"):
        values, must_be_positive = rows[column], column in _POSITIVE_COLUMNS
        if not (np.isfinite(values) & (values > 0 if must_be_positive else values >= 0)).all():
            bound = "above 0" if must_be_positive else "at least 0"
            raise UserError(f"`{column}` must be finite and {bound} in every row of `{name}`.")
    if "user_id" in rows:
        parse_user_ids(rows.user_id)
    return rows


def parse_checkins(checkins: pd.DataFrame, timezone: str) -> pd.DataFrame:
    """Return the distinct rows of `checkins` that have a position, as in `raw_checkins`."""
    validate_timezone(timezone)
    defaults = dict.fromkeys(["user_id", "time", "category"], REQUIRED) | {"venue_id": None}
    require_columns(checkins, ["user_id", "time", "category", "lon", "lat"], "checkins")
    rows = parse_points(drop_unlocated_rows(checkins, "checkins"), "checkins", defaults)
    times = parse_times(rows.time, timezone).to_pandas()
    return rows.assign(time=times.dt.tz_convert("UTC").dt.as_unit("us")).drop_duplicates()


def drop_unlocated_rows(frame: pd.DataFrame, name: str) -> pd.DataFrame:
    """Drop the rows whose position is null or (0, 0), as ingestion does."""
    lon, lat = parse_numbers(frame["lon"]), parse_numbers(frame["lat"])
    is_unlocated = np.isnan(lon) | np.isnan(lat) | ((lon == 0) & (lat == 0))
    if is_unlocated.any():
        add_note(f"Skipped {is_unlocated.sum():,} rows of `{name}` with no `lon` and `lat`.")
    return frame[~is_unlocated]


def parse_kernels(
    demand: pd.DataFrame, supply: pd.DataFrame, default_sigma_m: Any = REQUIRED
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return `demand` and `supply` as kernels. Supply without `pattern` serves every pattern."""
    defaults = {"pattern": 1, "weight": 1, "sigma_m": default_sigma_m}
    demand_rows = parse_points(demand, "demand", defaults | {"user_id": np.arange(len(demand))})
    supply_rows = parse_points(supply, "supply", defaults)
    if (supply_rows.weight > 1).any():
        raise UserError("`weight` must be at most 1 in every row of `supply`.")
    if "pattern" not in supply:
        patterns = demand_rows.pattern.drop_duplicates()
        supply_rows = supply_rows.drop(columns="pattern").merge(patterns, how="cross")
    if len(demand_rows):
        # The bound limits the grid's memory, and keeps the projection valid.
        centre, max_distance_m = (
            Plane.from_points(demand_rows.lon, demand_rows.lat),
            2 * CITY_RADIUS_M,
        )
        for name, rows in {"demand": demand_rows, "supply": supply_rows}.items():
            distances_m = compute_distance_m(rows.lon, rows.lat, centre.lon, centre.lat)
            if distant_count := (distances_m > max_distance_m).sum():
                raise UserError(
                    f"{distant_count:,} rows of `{name}` are over {max_distance_m / 1000:.0f} km "
                    f"from the median demand position ({centre.lon}, {centre.lat}). Pass one city."
                )
    return demand_rows, supply_rows


def parse_geography(
    land: shapely.Geometry | None, candidates: pd.DataFrame | None, population: pd.DataFrame | None
) -> SiteLayers:
    """Return the tables that the arguments of `rank_sites` stand for."""
    geography = SiteLayers.from_frames()
    if land is not None:
        if not isinstance(land, shapely.Geometry) or not land.area:
            raise UserError("`land` must be a shapely polygon, such as `zones.union_all()`.")
        lon, lat = shapely.get_coordinates(land).T
        require_degrees(lon, lat, "land")
        area = pd.DataFrame({"geometry": [land.wkb]})
        geography = geography._replace(study_area=area, site_land=area)
    if candidates is not None:
        rows = parse_points(candidates, "candidates", {})
        is_allowed = is_on_site_land(geography.site_land, rows.lon, rows.lat)
        geography = geography._replace(candidates=rows.assign(is_allowed=is_allowed))
    if population is not None:
        rows = parse_points(population, "population", {"population": REQUIRED})
        rows = rows[rows.population > 0].assign(is_personal=False)
        geography = geography._replace(population_cells=rows)
    return geography


def restore_user_ids(rows: pd.DataFrame, user_ids: pd.Series) -> pd.DataFrame:
    """Replace the text in `rows.user_id`, if present, by the equal values of `user_ids`."""
    if "user_id" not in rows:
        return rows
    original_ids = user_ids.dropna().drop_duplicates()
    original_ids = original_ids.set_axis(format_ids(original_ids))
    original_ids = original_ids[~original_ids.index.duplicated()]
    return rows.assign(user_id=original_ids.loc[rows.user_id].array)
