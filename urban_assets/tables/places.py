"""Tables of the city's places."""

from urban_assets.tables.table import (
    BOOLEAN,
    BYTES,
    INTEGER,
    NUMBER,
    POSITION,
    TEXT,
    VALID_POSITION_RULE,
    Column,
    Table,
)
from urban_assets.vocabulary import LAND_USES

GEOMETRY = {"geometry": Column(BYTES, "Its shape as WKB, in WGS84")}
CATEGORY = {"category": Column(TEXT, "Its class, as spelled in the input")}

LAND_USE = Table(
    "land_use",
    "A polygon or point with one of the eight land uses",
    {**CATEGORY, "land_use": Column(TEXT, "One of R B M E T S H U"), **GEOMETRY},
    rule=f"land_use IN {tuple(LAND_USES)}",
)

LAND_COVER = Table(
    "land_cover",
    "A 1.6 km tile of the land-use map",
    {
        "tile_x": Column(INTEGER, "Tiles east of longitude -180"),
        "tile_y": Column(INTEGER, "Tiles north of the South Pole"),
        "pixel_lon": Column(NUMBER, "A pixel's width in degrees. Its height is 25 m"),
        "pixels": Column(
            BYTES,
            "64 by 64 bytes from the south-west, zlib-compressed: 0 is unknown, 1 to 8 are R to U",
        ),
    },
    rule="tile_x >= 0 AND tile_y >= 0 AND pixel_lon > 0",
)

VENUES = Table(
    "venues",
    "A venue from `venues/` or `osm/`",
    {
        "venue_id": Column(TEXT, "The venue, as spelled in the input"),
        **CATEGORY,
        **POSITION,
        "land_use": Column(TEXT, "The land use that it stands for, if known"),
        "activity": Column(TEXT, "What a visitor does there, if known"),
        "cultural": Column(BOOLEAN, "Whether it is a cultural venue"),
        "kind": Column(TEXT, "The built-in kind of place, such as `gym` or `library`, if known"),
        "name": Column(TEXT, "Its name, if given"),
        "capacity": Column(NUMBER, "Its seats, beds, places or other capacity, if given"),
    },
    rule=VALID_POSITION_RULE,
)

ZONES = Table(
    "zones",
    "A zone from `zones/`",
    {
        "zone_id": Column(TEXT, "The zone, as spelled in the input"),
        "population": Column(NUMBER, "Its census population, if given"),
        **GEOMETRY,
        "parent_zone_id": Column(TEXT, "The smallest other zone that contains it, if any"),
        "zone_level": Column(INTEGER, "The number of zones above it in the hierarchy"),
        "is_subdivided": Column(BOOLEAN, "Whether smaller zones cover it and are counted instead"),
        "attributes": Column(TEXT, "The input's other columns, as a JSON object"),
    },
    rule="coalesce(population, 0) >= 0",
)

UNMAPPED_CATEGORIES = Table(
    "unmapped_categories",
    "A category with no known meaning, or in `landuse/` with no land use",
    {
        "source": Column(TEXT, "The input folder"),
        "file": Column(TEXT, "The file's path within that folder; null for check-ins"),
        **CATEGORY,
        "rows": Column(INTEGER, "The rows that have it"),
    },
    rule='"rows" > 0',
)
