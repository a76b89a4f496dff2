"""The place tables, built from the kept rows of all of a source's files.

Each `rows` argument has the source's columns and `file`. Without rows, it may have no columns.
"""

import json
import re
from collections.abc import Callable

import numpy as np
import pandas as pd
import pyarrow as pa
import shapely

from urban_assets.geo.plane import compute_distance_m
from urban_assets.geo.raster import rasterise_land_use
from urban_assets.ingest.categories import classify_categories
from urban_assets.ingest.places.features import ensure_schema
from urban_assets.ingest.places.hierarchy import add_hierarchy
from urban_assets.ingest.places.point_zones import expand_point_zones
from urban_assets.ingest.raw_table import normalise_name
from urban_assets.ingest.values import Mask
from urban_assets.settings.categories import CategorySettings
from urban_assets.tables.places import VENUES
from urban_resources.dataset import Dataset
from urban_resources.notes import add_note

SAME_VENUE_DISTANCE_M = 250
MAX_EXAMPLES = 5
CATEGORY_COLUMNS = ["category", "lookup_key"]
_LEVEL_NAME_PATTERN = r"(admin|adm|zone)?(level|lvl)|levlcode|级别|层级"


def build_land_use(rows: pa.Table, settings: CategorySettings) -> pa.Table:
    """Keep the geometries whose category maps to a land use."""
    rows = ensure_schema(rows, "landuse")
    land_uses = _classify_rows(rows.select(CATEGORY_COLUMNS).to_pandas(), settings)["land_use"]
    rows = rows.select(["category", "geometry"])
    return rows.add_column(1, "land_use", pa.array(land_uses)).filter(pa.array(land_uses.notna()))


def build_land_cover(land_use: pd.DataFrame) -> pd.DataFrame:
    """Rasterise the `land_use` table."""
    tiles, is_clipped = rasterise_land_use(land_use["geometry"].to_numpy(), land_use["land_use"])
    if is_clipped:
        add_note(
            "Land use extends over more than 160,000 km². The parts farthest from its centre count "
            "as unknown; clip the files in landuse/ to the city to control which are used."
        )
    return tiles


def build_venues(rows: pa.Table, settings: CategorySettings) -> pd.DataFrame:
    """Return one classified row for each venue."""

    def is_same_venue(a: pd.DataFrame, b: pd.DataFrame) -> Mask:
        return compute_distance_m(a["lon"], a["lat"], b["lon"], b["lat"]) <= SAME_VENUE_DISTANCE_M

    venues = ensure_schema(rows, "venues").to_pandas()
    venues = resolve_duplicate_ids(venues, "venue", ["category", "lon", "lat"], is_same_venue)
    classes = _classify_rows(venues, settings).drop(columns="category")
    return venues.join(classes)[VENUES.schema.names]


def build_zones(rows: pa.Table) -> pd.DataFrame:
    """Return one row for each zone. The rows of one file and level that share an id are merged."""

    def is_same_zone(a: pd.DataFrame, b: pd.DataFrame) -> Mask:
        first, second = (shapely.from_wkb(zones["geometry"].to_numpy()) for zones in (a, b))
        overlap = shapely.area(shapely.intersection(first, second))
        is_same_level = a["stated_level"].to_numpy() == b["stated_level"].to_numpy()
        return np.asarray(is_same_level & (2 * overlap > shapely.area([first, second]).min(axis=0)))

    key = ["file", "stated_level", "zone_id"]
    zones = ensure_schema(rows, "zones").to_pandas()
    zones["stated_level"] = zones["attributes"].fillna("{}").map(_get_stated_level)
    zones = zones.groupby([*key, "geometry"], as_index=False).agg(
        {"population": "max", "attributes": "first"}
    )
    shapes = shapely.from_wkb(zones["geometry"].to_numpy())
    zones["geometry"] = shapely.to_wkb(expand_point_zones(shapes))
    is_multipart = zones.duplicated(key, keep=False)
    merged = [_merge_zone_parts(parts) for _, parts in zones[is_multipart].groupby(key)]
    zones = pd.concat([zones[~is_multipart], *merged])
    zones = resolve_duplicate_ids(zones, "zone", ["stated_level"], is_same_zone)
    return add_hierarchy(zones.drop(columns="stated_level"))


def find_unmapped_categories(
    land_use_rows: pa.Table,
    venue_rows: pa.Table,
    raw_checkins: Dataset | None,
    settings: CategorySettings,
) -> pd.DataFrame:
    """Count the rows whose category is unknown or, in `land_use_rows`, maps to no land use."""
    frames = [
        ensure_schema(rows, source).select(["file", *CATEGORY_COLUMNS]).to_pandas()
        .value_counts(dropna=False).reset_index(name="rows").assign(source=source)
        for source, rows in (("landuse", land_use_rows), ("venues", venue_rows))
    ]  # fmt: skip
    if raw_checkins:
        sql = (
            f"SELECT category, count(*) AS rows FROM {raw_checkins.name} "
            "WHERE category IS NOT NULL GROUP BY category"
        )
        frames.append(raw_checkins.query(sql).assign(source="checkins"))
    counts = pd.concat(frames)[["source", "file", *CATEGORY_COLUMNS, "rows"]].sort_values(
        ["source", "rows", "category", "file"],
        ascending=[True, False, True, True],
        ignore_index=True,
    )
    classes = _classify_rows(counts, settings)
    counts = counts.drop(columns="lookup_key")
    is_unknown, totals = classes["kind"].isna(), counts.groupby("source")["rows"].sum()
    for source, unknown in counts[is_unknown].groupby("source"):
        names = ", ".join(repr(name[:40]) for name in unknown["category"].unique()[:MAX_EXAMPLES])
        examples = "" if source == "checkins" else f" ({names})"  # free text may identify a user
        add_note(
            f"{unknown['rows'].sum():,} of {totals[source]:,} rows in {source}/ have an unknown "
            f"category{examples}. See the table unmapped_categories, and set `categories` in "
            "city.yaml."
        )
    return counts[is_unknown | (counts["source"] == "landuse") & classes["land_use"].isna()]


def _classify_rows(rows: pd.DataFrame, settings: CategorySettings) -> pd.DataFrame:
    return classify_categories(rows["category"], settings, rows["lookup_key"])


def _get_stated_level(attributes: str) -> str:
    """Return the value of a column such as `admin_level`, as each level may be numbered from 1."""
    items = json.loads(attributes).items()
    return next(
        (str(value) for k, value in items if re.fullmatch(_LEVEL_NAME_PATTERN, normalise_name(k))),
        "",
    )


def _merge_zone_parts(parts: pd.DataFrame) -> pd.DataFrame:
    """Sum the populations, unless all parts repeat one value, as an exploded multipolygon does."""
    populations = parts["population"]
    return parts.head(1).assign(
        population=populations.max() if populations.nunique() <= 1 else populations.sum(),
        geometry=[shapely.union_all(shapely.from_wkb(parts["geometry"].to_numpy())).wkb],
    )


def resolve_duplicate_ids(
    rows: pd.DataFrame,
    entity: str,
    tiebreakers: list[str],
    is_same_place: Callable[[pd.DataFrame, pd.DataFrame], Mask],
) -> pd.DataFrame:
    """Make the ids unique. Files are often numbered from 1 each, so equal ids may be unrelated.

    Of rows that satisfy `is_same_place`, the one from the last file in path order is kept.
    The others are all kept, with the suffixes `~2`, `~3` and so on.
    """
    key = f"{entity}_id"
    order = [key, "file", *tiebreakers]
    rows = rows.sort_values(order, ascending=[name != "file" for name in order], ignore_index=True)
    is_repeat = rows[key].duplicated()
    first_rows = rows[~is_repeat].iloc[(~is_repeat).cumsum()[is_repeat] - 1]
    rows = rows.drop(rows.index[is_repeat][is_same_place(rows[is_repeat], first_rows)])
    occurrences = rows.groupby(key).cumcount() + 1
    if renamed_count := (occurrences > 1).sum():
        add_note(
            f"{renamed_count:,} {entity} ids in {entity}s/ are also used by a {entity} at another "
            "position. All are kept, with ~2, ~3 and so on appended to the id."
        )
    ids = rows[key].where(occurrences == 1, rows[key] + "~" + occurrences.astype("str"))
    return (
        rows.assign(**{key: ids})
        .drop(columns=["file", "row"], errors="ignore")
        .reset_index(drop=True)
    )
