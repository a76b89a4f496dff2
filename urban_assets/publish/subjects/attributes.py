"""People by the attributes that `signalling.attributes` keeps, such as a home country."""

import pandas as pd

from urban_assets.publish.batches import Batch
from urban_assets.publish.declarations import ESTIMATE_COLUMNS, Counts, Export, Subject
from urban_assets.publish.disclosure.hierarchy import Areas, Hierarchy
from urban_assets.publish.disclosure.mobility import MERGED_LABEL
from urban_assets.publish.disclosure.publication import Publication
from urban_assets.publish.export_columns import GROUP_COLUMN, ZONE_COLUMN
from urban_assets.tables.inputs import USER_ATTRIBUTES
from urban_assets.tables.mobility import RESIDENT

UNKNOWN_VALUE = "unknown"
ATTRIBUTE_COLUMNS = {
    "attribute": "A name from `signalling.attributes`. Each covers everyone, so select one",
    "attribute_value": f"Its value, `{UNKNOWN_VALUE}` if the feed has none, or `mixed` for values "
    "that too few people have",
}
DAILY_ATTRIBUTES = Hierarchy(
    ["attribute", "day", "user_group", "attribute_value"],
    known_totals=["attribute", "day", "user_group"],
)
ZONE_ATTRIBUTES = Hierarchy(
    ["attribute", Areas("zone"), "attribute_value"], known_totals=["attribute", "zone"]
)


def read_attributes(batch: Batch) -> pd.DataFrame:
    """Return a row for each person, date and attribute, so that no remainder can be subtracted."""
    names = pd.Series(list(batch.settings.signalling.attributes), name="attribute", dtype="str")
    if names.empty:
        return pd.DataFrame()
    values = batch.read_rows(USER_ATTRIBUTES, ["attribute", "value"])
    rows = batch.users.merge(names, how="cross").merge(values, how="left")
    return rows.assign(attribute_value=rows["value"].fillna(UNKNOWN_VALUE))


def read_resident_attributes(batch: Batch) -> pd.DataFrame:
    rows = read_attributes(batch).rename(columns={"home_zone": "zone"})
    return rows[rows["user_group"] == RESIDENT] if len(rows) else rows


def build_daily_table(publication: Publication) -> pd.DataFrame:
    rows = publication.get_rows("daily_attributes").rename(columns={"value": "population"})
    return rows.fillna(dict.fromkeys(["user_group", "attribute_value"], MERGED_LABEL))


def build_zone_table(publication: Publication) -> pd.DataFrame:
    rows = publication.get_rows("zone_attributes").fillna({"attribute_value": MERGED_LABEL})
    return rows.assign(zone=publication.get_area_names(rows, "zone"), residents=rows["value"])


SUBJECT = Subject(
    tables=[USER_ATTRIBUTES],
    counts=[
        Counts("daily_attributes", read_attributes, DAILY_ATTRIBUTES, is_reported=False),
        Counts("zone_attributes", read_resident_attributes, ZONE_ATTRIBUTES, is_reported=False),
    ],
    exports=[
        Export(
            "daily_people_by_attribute",
            "The people of `daily_people` who have one value of an attribute",
            {**GROUP_COLUMN, **ATTRIBUTE_COLUMNS, "population": "People", **ESTIMATE_COLUMNS},
            ["daily_attributes"],
            build_daily_table,
            is_dated=True,
        ),
        Export(
            "zone_residents_by_attribute",
            "The residents of an area who have one value of an attribute, on an average day",
            {**ZONE_COLUMN, **ATTRIBUTE_COLUMNS, "residents": "People", **ESTIMATE_COLUMNS},
            ["zone_attributes"],
            build_zone_table,
        ),
    ],
    settings=["signalling.attributes"],
)
