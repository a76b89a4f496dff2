"""The modes, direction and speed of streets, from OpenStreetMap's tags or a layer's columns."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow as pa
import shapely

from urban_assets.ingest.categories import load_mapping
from urban_assets.ingest.columns import Field
from urban_assets.ingest.places.geometries import Geometries
from urban_assets.ingest.raw_table import normalise_name
from urban_assets.ingest.values import Floats, Mask, to_numbers
from urban_assets.tables.table import BYTES, TEXT

STREET_FIELDS = {
    key: Field(names, required=False)
    for key, names in {
        "class": "streetclass highway fclass roadclass roadtype functionalclass funcclass class "
        "roadfunction function type 道路等级 道路类型 等级",
        "one_way": "isoneway oneway 单行",
        "speed": "speedkmh maxspeed speedlimit speedlimitkmh speedlimitmph speedmph speed 限速",
        "bridge": "isgradeseparated bridge isbridge 桥梁",
        "tunnel": "tunnel istunnel 隧道",
        "level": "layer level zlevel",
        "access": "access",
        "walk": "iswalkable walkable foot walk",
        "bike": "iscyclable cyclable bicycle bike",
        "drive": "isdrivable drivable motorvehicle motorcar drive car",
        "bike_one_way": "isonewayforbikes onewaybicycle",
        "cycleway": "cycleway",
        "junction": "junction",
        "motorroad": "motorroad",
    }.items()
}
TAG_FIELDS = {
    "highway": "class",
    "oneway": "one_way",
    "maxspeed": "speed",
    "layer": "level",
    "foot": "walk",
    "bicycle": "bike",
    "motor_vehicle": "drive",
    "oneway:bicycle": "bike_one_way",
} | {key: key for key in ("bridge", "tunnel", "access", "cycleway", "junction", "motorroad")}
"""The key in `STREET_FIELDS` of each OpenStreetMap tag."""
KM_PER_MILE = 1.609344
MIN_SPEED_KMH, MAX_SPEED_KMH = 3, 200

_FALSE_VALUES = ["no", "n", "false", "f", "0", "none", "否"]
_TRUE_VALUES = ["yes", "y", "true", "t", "1", "是"]
_DENIED_VALUES = [*_FALSE_VALUES, "private", "military", "agricultural", "forestry"]
_ALLOWED_VALUES = [*_TRUE_VALUES, "designated", "permissive", "destination"]
_MODE_COLUMNS = {"walk": "is_walkable", "bike": "is_cyclable", "drive": "is_drivable"}


def convert_streets(
    fields: Mapping[str, pa.Array], lines: Geometries, *, is_osm: bool, is_mph: bool = False
) -> dict[str, pa.Array]:
    """Return the columns of `streets` except `name`, and `level`.

    `street_class` is null for a line that is no street, such as a ferry route.

    Args:
        fields: The text of each of `STREET_FIELDS`.
        lines: The geometries, which are reversed where traffic runs against them.
        is_osm: Whether a class that is no value of `highway` means that it is no street.
        is_mph: Whether a speed with no unit is in miles an hour.
    """
    tags = pa.table(dict(fields)).to_pandas().apply(lambda column: column.str.lower())
    codes, names = tags["class"].fillna("").factorize()
    classes = pd.DataFrame(load_mapping("streets")).iloc[
        np.array([_find_class_index(name, is_osm) for name in names], int)[codes]
    ]
    is_closed, is_motorroad = tags["access"].isin(_DENIED_VALUES), tags["motorroad"] == "yes"
    columns = {"street_class": pa.array(classes["class"], TEXT)}
    for mode, name in _MODE_COLUMNS.items():
        is_default = classes["modes"].str.contains(mode[0]).to_numpy()
        is_default = is_default & ~is_closed & ~(is_motorroad & (mode != "drive"))
        is_allowed = is_default | tags[mode].isin(_ALLOWED_VALUES)
        columns[name] = pa.array(is_allowed & ~tags[mode].isin(_DENIED_VALUES))
    is_one_way, is_reversed = _parse_directions(tags)
    has_contraflow = tags["bike_one_way"].isin(_FALSE_VALUES) | (
        tags["cycleway"].str.startswith("opposite")
    )
    speeds = _parse_speeds(tags["speed"], is_mph)
    structures = tags[["bridge", "tunnel"]].fillna("no")
    is_separated = ~structures.isin([*_FALSE_VALUES, "building_passage"]).all(axis=1)
    lines = np.where(is_reversed, shapely.reverse(lines), lines)
    return columns | {
        "is_one_way": pa.array(is_one_way),
        "is_one_way_for_bikes": pa.array(is_one_way & ~has_contraflow),
        "speed_kmh": pa.array(np.where(np.isnan(speeds), classes["speed_kmh"], speeds)),
        "is_grade_separated": pa.array(is_separated),
        "geometry": pa.array(shapely.to_wkb(lines), BYTES),
        "level": pa.array(pd.to_numeric(tags["level"], errors="coerce").fillna(0).astype(float)),
    }


def _find_class_index(name: str, is_osm: bool) -> int:
    """Return the index in `streets.yaml` of the class `name`. Index 0 is for no street."""
    entries = list(enumerate(load_mapping("streets")))
    matches = [index for index, entry in entries if name in entry["osm"].split()]
    if not is_osm:
        text = normalise_name(name)
        matches += [
            index for index, entry in entries if re.search(entry.get("pattern", "$^."), text)
        ]
    return matches[0] if matches else 0


def _parse_directions(tags: pd.DataFrame) -> tuple[Mask, Mask]:
    """Return whether each line is one-way, and whether that is from its last vertex."""
    values = tags["one_way"]
    if values.eq("b").any():  # Geofabrik: both, forward, or towards the first vertex
        values = values.replace({"b": "no", "f": "yes", "t": "-1"})
    is_implied = tags["junction"].isin(["roundabout", "circular"]) | (tags["class"] == "motorway")
    is_reversed = values.isin(["-1", "reverse", "tf", "backward"])
    is_forward = values.isin([*_TRUE_VALUES, "ft", "forward"]) | (is_implied & values.isna())
    return (is_forward | is_reversed).to_numpy(), is_reversed.to_numpy()


def _parse_speeds(texts: pd.Series, is_mph: bool) -> Floats:
    """Return km/h, or NaN for a value such as `signals`, or 0, that states no limit."""
    speeds = to_numbers(pa.array(texts.str.replace(r"\s*(mph|km|kph|;).*", "", regex=True)))
    speeds = speeds * np.where(texts.str.contains("mph") | is_mph, KM_PER_MILE, 1)
    return np.where((speeds >= MIN_SPEED_KMH) & (speeds <= MAX_SPEED_KMH), speeds, np.nan)
