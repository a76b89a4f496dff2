"""Travel times, access to facilities and new sites for DataFrames, by the assets' own code.

Points have `lon` and `lat` in WGS84. Without `streets`, travel follows 1.3 times the straight line.
"""

from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from pydantic import ValidationError

from urban_assets.access.geography import Geography, build_empty_frame
from urban_assets.access.model import FacilityModel, replace_infinity
from urban_assets.access.usage import MIN_VISITOR_COUNT, estimate_usage
from urban_assets.access.workflow import plan_facility
from urban_assets.culture.frames import REQUIRED, parse_points
from urban_assets.errors import UserError
from urban_assets.geo.site_land import is_on_site_land
from urban_assets.ingest.geography_api import read_areas, read_streets
from urban_assets.mobility.frames import parse_numbers
from urban_assets.settings.access import FacilitySettings, Objective, TravelMode
from urban_assets.tables.access import FACILITY_SITES
from urban_assets.tables.geography import STREETS

__all__ = [
    "compute_facility_access",
    "compute_travel_times",
    "estimate_facility_demand",
    "propose_facility_sites",
]

WGS84 = "EPSG:4326"
_DEFAULTS = FacilitySettings()


def compute_travel_times(
    origins: pd.DataFrame,
    destinations: pd.DataFrame,
    *,
    streets: gpd.GeoDataFrame | None = None,
    water: gpd.GeoDataFrame | None = None,
    travel_mode: TravelMode = _DEFAULTS.travel_mode,
    speed_kmh: float | None = None,
    max_travel_minutes: float = _DEFAULTS.max_travel_minutes,
) -> pd.DataFrame:
    """Find the pairs of points within a travel time, including the walk to and from the street.

    Args:
        origins: The points that trips start from.
        destinations: The points that they go to.
        streets: Lines, as `read_streets` returns or accepts.
        water: Polygons that the walk to the street may not cross.
        travel_mode: `walk`, `bike` or `drive`.
        speed_kmh: The top speed. By default 4.8 on foot, 15 by bike, and the limit by car.
        max_travel_minutes: The longest time to return, at most 240.

    Returns:
        `origin` and `destination`, which are index labels, and `travel_minutes`.

    Example:
        >>> import pandas as pd
        >>> homes = pd.DataFrame({"lon": 116.4, "lat": [39.9, 39.99]}, ["near", "far"])
        >>> compute_travel_times(homes, pd.DataFrame({"lon": [116.4], "lat": 39.905})).round(1)
          origin  destination  travel_minutes
        0   near            0             9.0
    """
    settings = _parse_settings(
        travel_mode=travel_mode, speed_kmh=speed_kmh, max_travel_minutes=max_travel_minutes
    )
    if not len(origins):
        return pd.DataFrame(columns=["origin", "destination", "travel_minutes"])
    geography = _parse_geography(origins.assign(population=1), streets, water, "origins")
    model = geography.build_model(_parse_venues(destinations, "destinations"), settings)
    limits = np.full(len(origins), float(max_travel_minutes))
    pairs = model.router.compute_matrix(model.venues, limits).minutes.T.tocsr().tocoo()
    columns = {
        "origin": origins.index[pairs.row],
        "destination": destinations.index[model.venues.venue_id.to_numpy()[pairs.col]],
        "travel_minutes": pairs.data,
    }
    return pd.DataFrame(columns)


def compute_facility_access(
    population: pd.DataFrame,
    facilities: pd.DataFrame,
    *,
    streets: gpd.GeoDataFrame | None = None,
    water: gpd.GeoDataFrame | None = None,
    travel_mode: TravelMode = _DEFAULTS.travel_mode,
    speed_kmh: float | None = None,
    max_travel_minutes: float = _DEFAULTS.max_travel_minutes,
) -> pd.DataFrame:
    """Measure each point's time to the nearest facility, and its floating catchment score.

    Args:
        population: Points, each with a `population` of 1 unless it has that column.
        facilities: Points, with a `capacity` if it is known.
        streets: As for `compute_travel_times`.
        water: As for `compute_travel_times`.
        travel_mode: As for `compute_travel_times`.
        speed_kmh: As for `compute_travel_times`.
        max_travel_minutes: The radius of a catchment.

    Returns:
        `population` with `travel_minutes`, which is NaN where there is no route, and
        `catchment_score`: the capacity in range for each 1,000 people who share it.

    Example:
        >>> import pandas as pd
        >>> homes = pd.DataFrame({"lon": 116.4, "lat": [39.9, 39.95], "population": [500, 800]})
        >>> clinics = pd.DataFrame({"lon": [116.4], "lat": 39.905, "capacity": 3})
        >>> compute_facility_access(homes, clinics).round(2)
             lon    lat  population  travel_minutes  catchment_score
        0  116.4  39.90         500            9.02              6.0
        1  116.4  39.95         800           81.19              0.0
    """
    settings = _parse_settings(
        travel_mode=travel_mode, speed_kmh=speed_kmh, max_travel_minutes=max_travel_minutes
    )
    if not len(population):
        return population.assign(travel_minutes=np.nan, catchment_score=np.nan)
    model = _build_model(population, facilities, streets, water, settings)
    scores = model.compute_catchment_scores(model.population, max_travel_minutes)
    return population.assign(travel_minutes=replace_infinity(model.minutes), catchment_score=scores)


def estimate_facility_demand(
    population: pd.DataFrame,
    facilities: pd.DataFrame,
    homes: pd.DataFrame,
    visits: pd.DataFrame,
    *,
    streets: gpd.GeoDataFrame | None = None,
    water: gpd.GeoDataFrame | None = None,
    travel_mode: TravelMode = _DEFAULTS.travel_mode,
    speed_kmh: float | None = None,
    max_travel_minutes: float = _DEFAULTS.max_travel_minutes,
) -> pd.DataFrame:
    """Weight a population by its observed use of facilities, and fit how use falls with time.

    Args:
        population: As for `compute_facility_access`.
        facilities: As for `compute_facility_access`.
        homes: A point with `user_id` for everyone observed, whether they visit or not.
        visits: A point with `user_id` for each visit. It counts for a facility within 300 m.
        streets: As for `compute_travel_times`.
        water: As for `compute_travel_times`.
        travel_mode: As for `compute_travel_times`.
        speed_kmh: As for `compute_travel_times`.
        max_travel_minutes: The decay is fitted and applied up to four times this.

    Returns:
        `population` with `demand`, which has the same total; `demand_score`, the catchment score
        with the fitted decay; and `half_life_minutes`, the extra time that halves the odds of
        choosing a facility, or NaN if they do not fall. Under 20 visitors is an error.

    Example:
        >>> import pandas as pd
        >>> towns = pd.DataFrame({"lon": 116.4, "lat": [39.9, 40.0], "population": 1000})
        >>> homes = towns.sample(200, replace=True, random_state=0).assign(user_id=range(200))
        >>> visits = homes[homes.lat == 39.9]
        >>> estimate_facility_demand(towns, towns, homes, visits).demand.round(-2).tolist()
        [1800.0, 200.0]
    """
    settings = _parse_settings(
        travel_mode=travel_mode, speed_kmh=speed_kmh, max_travel_minutes=max_travel_minutes
    )
    if not len(population):
        return population.assign(demand=np.nan, demand_score=np.nan, half_life_minutes=np.nan)
    model = _build_model(population, facilities, streets, water, settings)
    home_rows = parse_points(homes, "homes", {"user_id": REQUIRED}).drop_duplicates("user_id")
    visit_rows = parse_points(visits, "visits", {"user_id": REQUIRED, "visit_count": 1})
    if not (usage := estimate_usage(model, home_rows, visit_rows)):
        raise UserError(
            f"Fewer than {MIN_VISITOR_COUNT} people in `homes` have `visits` to `facilities`."
        )
    return population.assign(
        demand=usage.demand,
        demand_score=usage.compute_scores(model),
        half_life_minutes=usage.half_life_minutes,
    )


def propose_facility_sites(
    population: pd.DataFrame,
    facilities: pd.DataFrame,
    *,
    site_count: int = _DEFAULTS.site_count,
    objective: Objective = _DEFAULTS.objective,
    candidates: pd.DataFrame | None = None,
    boundary: gpd.GeoDataFrame | None = None,
    exclusions: gpd.GeoDataFrame | None = None,
    streets: gpd.GeoDataFrame | None = None,
    water: gpd.GeoDataFrame | None = None,
    travel_mode: TravelMode = _DEFAULTS.travel_mode,
    speed_kmh: float | None = None,
    max_travel_minutes: float = _DEFAULTS.max_travel_minutes,
) -> pd.DataFrame:
    """Choose the new sites that do most for a population, given the existing facilities.

    Args:
        population: As for `compute_facility_access`.
        facilities: The existing ones, as points. It may have no rows.
        site_count: The most sites to return. One that would add nothing is left out.
        objective: `coverage`, `travel` or `worst_served`, as in the settings.
        candidates: The points to choose among, identified by `candidate_id` or else by their index.
            By default, points 100 m apart, along `streets` if given.
        boundary: Polygons within which sites must lie.
        exclusions: Polygons in which none may lie.
        streets: As for `compute_travel_times`.
        water: Polygons that hold no site, and that the walk to the street may not cross.
        travel_mode: As for `compute_travel_times`.
        speed_kmh: As for `compute_travel_times`.
        max_travel_minutes: The target time.

    Returns:
        The rows of `facility_sites`, and `optimum_share`: together, they are proved to gain at
        least this share of what the best set would.

    Example:
        >>> import pandas as pd
        >>> towns = pd.DataFrame({"lon": 116.4, "lat": [39.9, 40, 40.1], "population": [9, 5, 7]})
        >>> sites = propose_facility_sites(towns, facilities=towns[:1], site_count=1)
        >>> sites[["rank", "lon", "lat", "added_population"]].round(2)
           rank    lon   lat  added_population
        0     1  116.4  40.1               7.0
    """
    settings = _parse_settings(
        site_count=site_count,
        objective=objective,
        travel_mode=travel_mode,
        speed_kmh=speed_kmh,
        max_travel_minutes=max_travel_minutes,
    )
    sites, optimum_share = build_empty_frame(FACILITY_SITES), np.nan
    if len(population) and (candidates is None or len(candidates)):
        land = shapely.box(-180, -90, 180, 90) if boundary is None else _merge_shapes(boundary)
        land = land.difference(_merge_shapes(water)).difference(_merge_shapes(exclusions))
        frames = {"site_land": pd.DataFrame({"geometry": [land.wkb]})}
        if candidates is not None:
            points = parse_points(candidates, "candidates", {})
            frames["candidates"] = points.assign(
                candidate_id=np.asarray(candidates.get("candidate_id", candidates.index)),
                is_allowed=is_on_site_land(frames["site_land"], points.lon, points.lat),
            )
        geography = _parse_geography(population, streets, water, **frames)
        result = plan_facility("facility", settings, geography, _parse_venues(facilities))
        sites, optimum_share = result.sites, result.summary.optimum_share[0]
    unused_columns = ["facility", "neighbourhood", "zone_id", "served_places", "people"]
    return sites.drop(columns=unused_columns).assign(optimum_share=optimum_share)


def _parse_settings(**values: Any) -> FacilitySettings:
    try:
        return FacilitySettings(**values)
    except ValidationError as error:
        details = error.errors()[0]
        raise UserError(f"`{details['loc'][0]}`: {details['msg']}.") from None


def _build_model(
    population: pd.DataFrame,
    facilities: pd.DataFrame,
    streets: gpd.GeoDataFrame | None,
    water: gpd.GeoDataFrame | None,
    settings: FacilitySettings,
) -> FacilityModel:
    geography = _parse_geography(population, streets, water)
    return geography.build_model(_parse_venues(facilities), settings)


def _parse_geography(
    population: pd.DataFrame,
    streets: gpd.GeoDataFrame | None,
    water: gpd.GeoDataFrame | None,
    name: str = "population",
    **frames: pd.DataFrame,
) -> Geography:
    cells = parse_points(population, name, {"population": 1}).assign(zone_id=None, source=None)
    if streets is not None and len(streets):
        is_read = STREETS.columns.keys() - {"source"} <= set(streets) and streets.crs == WGS84
        frames["streets"] = (streets if is_read else read_streets(streets)).to_wkb()
    return Geography(cells, water=pd.DataFrame({"geometry": [_merge_shapes(water).wkb]}), **frames)


def _parse_venues(venues: pd.DataFrame, name: str = "facilities") -> pd.DataFrame:
    """Return the positions and capacities, with each row's number as `venue_id`."""
    rows = parse_points(venues, name, {})
    capacities = parse_numbers(venues["capacity"]) if "capacity" in venues else np.nan
    if np.any((capacities < 0) | np.isinf(capacities)):
        raise UserError(f"`capacity` must be null, or finite and at least 0, in `{name}`.")
    return rows.assign(venue_id=rows.index, capacity=capacities)


def _merge_shapes(shapes: gpd.GeoDataFrame | None) -> shapely.Geometry:
    if shapes is None or shapes.empty:
        return shapely.Polygon()
    return read_areas(shapes).union_all()
