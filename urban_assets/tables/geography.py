"""Tables of streets, water, names, the study area and the population surface."""

from urban_assets.tables.places import GEOMETRY
from urban_assets.tables.table import (
    BOOLEAN,
    INTEGER,
    NUMBER,
    POSITION,
    TEXT,
    VALID_POSITION_RULE,
    Column,
    Table,
)

NAME = {"name": Column(TEXT, "Its name, if given")}
SOURCE = {
    "source": Column(TEXT, "The input folder. Data from `osm` is © OpenStreetMap contributors")
}
HAS_GEOMETRY_RULE = "geometry IS NOT NULL"

STREETS = Table(
    "streets",
    "A line of a street or path. Two lines connect only where they share a vertex",
    {
        **NAME,
        "street_class": Column(
            TEXT, "`motorway`, `primary`, `secondary`, `tertiary`, `local`, `service` or `path`"
        ),
        "is_walkable": Column(BOOLEAN, "Whether people may walk along it, in both directions"),
        "is_cyclable": Column(BOOLEAN, "Whether people may cycle along it"),
        "is_drivable": Column(BOOLEAN, "Whether people may drive along it"),
        "is_one_way": Column(BOOLEAN, "Whether cars go only from its first vertex to its last"),
        "is_one_way_for_bikes": Column(BOOLEAN, "The same for bicycles"),
        "speed_kmh": Column(NUMBER, "The speed limit in km/h, or else the usual one of its class"),
        "is_grade_separated": Column(BOOLEAN, "Whether it is a bridge or a tunnel"),
        **SOURCE,
        **GEOMETRY,
    },
    rule=f"{HAS_GEOMETRY_RULE} AND speed_kmh > 0",
)

WATER = Table(
    "water",
    "A polygon of sea, lake or river",
    {**NAME, "kind": Column(TEXT, "`sea` or `inland`"), **SOURCE, **GEOMETRY},
    rule=HAS_GEOMETRY_RULE,
)

PLACE_NAMES = Table(
    "place_names",
    "A named town, district or neighbourhood, from `osm/` or else from the zones' own columns",
    {
        "name": Column(TEXT, "Its name"),
        "kind": Column(TEXT, "OpenStreetMap's `place`, such as `suburb`, or the zones' column"),
        "rank": Column(INTEGER, "1 for a city or town, 2 for a district, 3 for a neighbourhood"),
        "population": Column(NUMBER, "Its population, if given"),
        **POSITION,
        **SOURCE,
    },
    rule=f"{VALID_POSITION_RULE} AND name <> '' AND rank BETWEEN 1 AND 3",
)

STUDY_AREA = Table(
    "study_area",
    "The area that is studied. There is no row if no input gives one",
    {"source": Column(TEXT, "`boundary`, `zones`, `streets` or `osm`"), **GEOMETRY},
    rule=HAS_GEOMETRY_RULE,
)

SITE_LAND = Table(
    "site_land",
    "The land on which a site may lie: the study area without water and `exclusions/`. "
    "There is no row if nothing restricts sites",
    GEOMETRY,
    rule=HAS_GEOMETRY_RULE,
)

CANDIDATES = Table(
    "candidates",
    "A point or parcel from `candidates/`",
    {
        "candidate_id": Column(TEXT, "The candidate, as spelled in the input, or its row number"),
        **NAME,
        "lon": Column(NUMBER, "Longitude of a point on it, on `site_land` if it has one there"),
        "lat": Column(NUMBER, "Latitude of the same point"),
        "area_m2": Column(NUMBER, "A parcel's area in square metres"),
        "is_allowed": Column(BOOLEAN, "Whether that point is on `site_land`"),
        **GEOMETRY,
    },
    rule=VALID_POSITION_RULE,
)

POPULATION_CELLS = Table(
    "population_cells",
    "The inhabited part of a 100 m cell within one zone",
    {
        **POSITION,
        "population": Column(NUMBER, "Its residents, or its people by day if that is the setting"),
        "zone_id": Column(TEXT, "Its zone, if any"),
        "source": Column(
            TEXT,
            "Where the total is from: `census`, `census_daytime`, `homes`, `signalling_daytime` "
            "or `estimate`",
        ),
        "spread_over": Column(
            TEXT, "What placed it in this cell: `buildings`, `land_use`, `streets` or `area`"
        ),
        "is_personal": Column(BOOLEAN, "Whether it is derived from signalling"),
        "people": Column(INTEGER, "If so, its part of the distinct people seen nearby, unweighted"),
    },
    rule=f"{VALID_POSITION_RULE} AND population > 0 AND is_personal = (people IS NOT NULL)",
)
