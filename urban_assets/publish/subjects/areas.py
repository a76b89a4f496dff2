"""The zones and merged areas that published rows refer to."""

import pandas as pd

from urban_assets.publish.area_numbers import list_areas
from urban_assets.publish.declarations import Export, Subject
from urban_assets.publish.disclosure.publication import Publication


def build_area_table(publication: Publication) -> pd.DataFrame:
    areas = list_areas(publication)
    shapes = publication.metadata.zoning.get_shapes(areas["code"][:-1])
    return areas.assign(geometry=[*shapes, None])


SUBJECT = Subject(
    exports=[
        Export(
            "areas",
            "A zone, a square or a merged area",
            {
                "number": "Its number in the OMX files. It is the zone's own id if all ids are "
                "whole numbers",
                "area": "Its name in the other tables",
                "kind": "`zone`, `merged` for a group of zones or squares, `outside` for all that "
                "is in no zone, or `anywhere`",
            },
            ["flows", "presence", "linked_flows"],
            build_area_table,
        )
    ]
)
