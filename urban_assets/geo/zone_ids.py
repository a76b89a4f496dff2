"""The `zone_id` column of stays and anchors."""

import pyarrow as pa
from numpy.typing import ArrayLike

from urban_assets.geo.zoning import OUTSIDE, Zones, load_zoning
from urban_resources.dataset import Dataset


def locate_zone_ids(zones: Dataset, lon: ArrayLike, lat: ArrayLike) -> pa.Array:
    """Return the id of the zone that contains each point, or null if none does."""
    zoning = load_zoning(zones)
    if not isinstance(zoning, Zones):
        return pa.nulls(len(lon), pa.string())  # type: ignore[arg-type]
    codes = zoning.locate_points(lon, lat)
    indices = pa.array(codes, pa.int32(), mask=codes == OUTSIDE)
    return pa.DictionaryArray.from_arrays(indices, zoning.table["zone_id"].tolist())
