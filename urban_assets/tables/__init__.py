"""Every table, declared once."""

from urban_assets.tables import (
    access,
    activity,
    culture,
    geography,
    indicators,
    inputs,
    mobility,
    places,
    publish,
    segments,
    surveys,
    travel,
    visitors,
)
from urban_assets.tables.table import Table

TABLES = {
    table.name: table
    for module in (
        *(inputs, places, geography, surveys, mobility, activity, travel, indicators),
        *(segments, visitors, culture, access, publish),
    )
    for table in vars(module).values()
    if isinstance(table, Table)
}
