"""The residents of each segment, by the area of their home."""

import pandas as pd

from urban_assets.publish.batches import Batch
from urban_assets.publish.declarations import (
    AREA_DESCRIPTION,
    ESTIMATE_COLUMNS,
    Counts,
    Export,
    Subject,
    describe_columns,
)
from urban_assets.publish.disclosure.hierarchy import Areas, Hierarchy
from urban_assets.publish.disclosure.publication import Publication
from urban_assets.tables.segments import USER_SEGMENTS

SEGMENT_HIERARCHY = Hierarchy(
    ["segment", Areas("zone")],
    known_totals=["segment"],
    known_sums=[["segment"]],  # They are in `segment_totals`.
    shard_key="zone_2",
)


def read_segments(batch: Batch) -> pd.DataFrame:
    rows = batch.read_weighted_rows(USER_SEGMENTS, ["segment"])
    return rows.assign(zone=rows["home_zone"])


def compute_area_shares(publication: Publication, key: str = "zone") -> pd.Series:
    """Return each row of `segments` as a share of the residents of its area `key`, or NaN."""
    rows, totals = (publication.get_rows(name) for name in ("segments", "segment_totals"))
    area_totals = rows[key].map(totals.groupby(key)["value"].sum()).astype(float)
    return (rows["value"] / area_totals).clip(upper=1)  # The two tables are rounded separately.


def build_segment_table(publication: Publication) -> pd.DataFrame:
    rows = publication.get_rows("segments")
    return rows.assign(
        zone=publication.get_area_names(rows, "zone"),
        residents=rows["value"],
        share=compute_area_shares(publication).round(3),
    )


SUBJECT = Subject(
    tables=[USER_SEGMENTS],
    counts=[
        Counts("segments", read_segments, SEGMENT_HIERARCHY),
        Counts("segment_totals", read_segments, Hierarchy([Areas("zone")], shard_key="zone_2")),
    ],
    exports=[
        Export(
            "zone_segments",
            "The residents of one segment who live in an area, on an average day",
            {
                "zone": f"{AREA_DESCRIPTION}. A merged area holds only its zones that have no row",
                **describe_columns(USER_SEGMENTS, "segment"),
                "residents": "People",
                "share": "Their share of the zone's residents; empty for a merged area",
                **ESTIMATE_COLUMNS,
            },
            ["segments"],
            build_segment_table,
        )
    ],
)
