"""The people in each area by hour: in total, by activity, and by date and group."""

from functools import partial

import pandas as pd

from urban_assets.publish.batches import Batch
from urban_assets.publish.declarations import (
    DAY_TYPE_COLUMN,
    ESTIMATE_COLUMNS,
    Counts,
    Export,
    LayerStyle,
    Subject,
)
from urban_assets.publish.disclosure.hierarchy import Areas, Hierarchy, get_finest_area
from urban_assets.publish.disclosure.mobility import decode_key
from urban_assets.publish.disclosure.publication import Publication
from urban_assets.publish.export_columns import (
    ACTIVITY_COLUMN,
    HOUR_COLUMN,
    ZONE_COLUMN,
    sum_by_keys,
)
from urban_assets.publish.zone_errors import estimate_population_errors
from urban_assets.vocabulary import ACTIVITIES

PRESENCE = Hierarchy(
    ["hour", "day_type", "activity", Areas("zone")],
    known_totals=["hour", "day_type", "activity"],
    known_sums=[["activity"]],  # They are in `zone_population`.
    shard_key="zone_2",
)
ZONE_POPULATION = Hierarchy(
    ["hour", "day_type", Areas("zone")], known_totals=["hour", "day_type"], shard_key="zone_2"
)
PRESENCE_COLUMNS = {
    **ZONE_COLUMN,
    **HOUR_COLUMN,
    **ACTIVITY_COLUMN,
    "population": "People",
    **ESTIMATE_COLUMNS,
    "is_partial": "Whether the area's rows for this hour may add up to less than its population, "
    "since coarser rows hold the rest. `zone_population` has the whole",
}
MAP_HOURS = {"night": 3, "day": 11, "evening": 20}


def read_presence(batch: Batch) -> pd.DataFrame:
    return batch.presence


def build_presence_table(publication: Publication, by_day_type: bool) -> pd.DataFrame:
    rows = publication.get_rows("presence")
    partial_hours = rows["hour"][rows["zone"].isna()]
    if by_day_type:
        rows = publication.get_day_type_rows("presence")
    keys = {
        **({"day_type": rows["day_type"]} if by_day_type else {}),
        "zone": publication.get_area_names(rows, "zone"),
        "hour": rows["hour"],
        "activity": decode_key(rows["activity"], list(ACTIVITIES)),
    }
    table = sum_by_keys(rows, keys, "population")
    return table.assign(is_partial=table["hour"].isin(partial_hours))


def build_zone_population(publication: Publication) -> pd.DataFrame:
    rows = publication.get_day_type_rows("zone_population")
    zones = publication.get_area_names(rows, "zone")
    return rows.assign(zone=zones, population=rows["value"], is_partial=rows["zone"].isna())


def build_population_map(publication: Publication) -> pd.DataFrame:
    """Return one feature for each area, with the commonest day type's population at `MAP_HOURS`."""
    rows = publication.get_day_type_rows("zone_population")
    rows = rows[rows["day_type"] == publication.metadata.main_day_type]
    rows = rows.assign(code=get_finest_area(rows, "zone")).dropna(subset="code")
    hours = rows.pivot_table("value", ["depth", "code"], "hour", "sum")
    table = hours.reindex(columns=MAP_HOURS.values()).set_axis(
        [f"{name}_population" for name in MAP_HOURS], axis=1
    )
    table = table.dropna(how="all").reset_index()
    zoning = publication.metadata.zoning
    return table.assign(
        zone=zoning.get_names(table["code"]),
        day_type=publication.metadata.main_day_type,
        day_population_per_km2=table["day_population"] / zoning.compute_areas_km2(table["code"]),
        geometry=zoning.get_shapes(table["code"]),
    ).dropna(subset="geometry")


SUBJECT = Subject(
    counts=[
        Counts("presence", read_presence, PRESENCE, estimate_errors=estimate_population_errors),
        Counts(
            "zone_population",
            read_presence,
            ZONE_POPULATION,
            estimate_errors=estimate_population_errors,
        ),
    ],
    exports=[
        Export(
            "population_present",
            "The people at an activity in an area, at half past an hour of an average day",
            PRESENCE_COLUMNS,
            ["presence"],
            partial(build_presence_table, by_day_type=False),
        ),
        Export(
            "population_present_by_day_type",
            "The same as `population_present`, for an average date of one type",
            DAY_TYPE_COLUMN | PRESENCE_COLUMNS,
            ["presence"],
            partial(build_presence_table, by_day_type=True),
        ),
        Export(
            "zone_population",
            "Everyone in a zone at half past an hour, on an average date of one type",
            {
                **DAY_TYPE_COLUMN,
                **ZONE_COLUMN,
                **HOUR_COLUMN,
                "population": "People",
                **ESTIMATE_COLUMNS,
                "is_partial": "False for a zone, whose row is its whole population. True for a "
                "merged area, which holds only its zones that have no row",
            },
            ["zone_population"],
            build_zone_population,
        ),
        Export(
            "population_map",
            "An area of `zone_population`, on the release's commonest type of day",
            {
                **ZONE_COLUMN,
                **DAY_TYPE_COLUMN,
                **{
                    f"{name}_population": f"People at {hour:02}:30"
                    for name, hour in MAP_HOURS.items()
                },
                "day_population_per_km2": "`day_population` over the area",
            },
            ["zone_population"],
            build_population_map,
            style=LayerStyle("day_population_per_km2"),
        ),
    ],
)
