"""The order and the numbers of a publication's areas, which its matrices share."""

import numpy as np
import pandas as pd

from urban_assets.geo.zoning import OUTSIDE, Zones, make_distinct_name
from urban_assets.publish.disclosure.hierarchy import get_finest_area
from urban_assets.publish.disclosure.publication import UNKNOWN_AREA, Publication

MAX_NUMBER = np.iinfo(np.int32).max


def list_areas(publication: Publication) -> pd.DataFrame:
    """List the zones, the other areas that published rows refer to, and last `anywhere`.

    Returns:
        `code` (NA for `anywhere`), `area`, `kind`, and a distinct `number` that fits in an int32.
    """
    zoning = publication.metadata.zoning
    zone_ids = zoning.table["zone_id"] if isinstance(zoning, Zones) else pd.Series([], dtype="str")
    numbers = _number_zones(zone_ids.reset_index(drop=True))
    other_codes = np.array([], np.int64)
    for table in publication.tables.values():
        for key in table.zone_keys:
            codes = get_finest_area(table.rows, key).dropna().unique().to_numpy(np.int64)
            other_codes = np.union1d(other_codes, np.setdiff1d(codes, numbers.index))
    codes = np.append(numbers.index, other_codes).astype(np.int64)
    kinds = np.where(zoning.merge_to_level(codes, 1) == codes, "merged", "zone")
    other_count = len(other_codes) + 1
    first_number = numbers.to_numpy().max(initial=0) + 1
    if first_number + other_count > MAX_NUMBER:
        first_number = -other_count
    return pd.DataFrame(
        {
            "code": pd.array([*codes, None], "Int64"),
            "number": [*numbers, *range(first_number, first_number + other_count)],
            "area": [*zoning.get_names(codes), make_distinct_name(zoning, UNKNOWN_AREA)],
            "kind": [*np.where(codes == OUTSIDE, "outside", kinds), UNKNOWN_AREA],
        }
    )


def _number_zones(zone_ids: pd.Series) -> pd.Series:
    """Return each zone's number, in ascending order, indexed by the zone's code.

    They are the ids if these are distinct whole numbers within an int32, and else count from 1.
    """
    if zone_ids.str.fullmatch(r"[0-9]{1,18}(\.0*)?").all():
        ids = zone_ids.str.replace(r"\.0*", "", regex=True).astype(np.int64).sort_values()
        if ids.is_unique and ids.le(MAX_NUMBER).all():
            return ids
        zone_ids = ids
    return pd.Series(np.arange(len(zone_ids)) + 1, zone_ids.index)
