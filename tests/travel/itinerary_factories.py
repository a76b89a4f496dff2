"""Stays with purposes, constructed or detected, for tests of linked trips and segments."""

from functools import cache

import numpy as np
import pandas as pd

from tests.mobility.factories import TIMEZONE, make_records, parse_time
from urban_assets.geo.plane import METRES_PER_DEGREE
from urban_assets.mobility.api import find_anchors, find_stay_places, find_stays
from urban_assets.simulate.city import City
from urban_assets.simulate.scenario import Scenario

DEMO_FAN_SHARE = 0.3  # The demo has the defaults of `Scenario` otherwise.


def get_site(east_km, north_km=0):
    """Return the longitude and latitude of a point near the equator."""
    return 120 + 1000 * east_km / METRES_PER_DEGREE, 1000 * north_km / METRES_PER_DEGREE


HOME_SITE, WORK_SITE = get_site(0), get_site(10)


def make_stays(*rows, user_id="u"):
    """Return stays from tuples of an activity, a site, a start and an end."""
    values = [(activity, *site, *map(parse_time, times)) for activity, site, *times in rows]
    stays = pd.DataFrame(values, columns=["activity", "lon", "lat", "started_at", "finished_at"])
    return stays.assign(user_id=user_id)


def make_journey(origin, destination, start, end, user_id="u"):
    """Return 20 records at constant speed, from `origin` at `start` to `destination` at `end`."""
    times = pd.date_range(parse_time(start), parse_time(end), periods=20).floor("s")
    return make_records(np.linspace(origin, destination, 20).T, *times, user_id=user_id)


def detect_stays(records, timezone=TIMEZONE, land_use=None):
    """Return the stays and anchors. The purposes are the anchors, so that no model is trained."""
    records = records[["user_id", "time", "lon", "lat"]]
    stays = find_stays(records, threads=1)
    anchors = find_anchors(stays, timezone, records=records, land_use=land_use)
    stays = find_stay_places(stays, anchors, timezone)
    return stays.assign(activity=stays["anchor"].fillna("O")), anchors


@cache
def simulate_city(**parameters):
    """Return a city, its records, and the result of `detect_stays`."""
    city = City(Scenario(**parameters))
    records = city.signalling()
    return city, records, *detect_stays(records, land_use=city.landuse)
