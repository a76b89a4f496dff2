"""Readers that return DataFrames, with the same validation and cleaning as `urban run`.

`paths` is a file, a directory, which is searched recursively, or a list of either. `**layout` takes
the settings that a source has in `city.yaml`: `columns`, `header`, `encoding`, `date_order`, `crs`,
`layer`, `max_accuracy_m`, `attributes` and `files`. Its `timezone` is named `file_timezone` here.
Rejected rows and other warnings are logged. A file that is unreadable or ambiguous, or of which
every row is rejected, raises `UserError`.
"""

import json
from collections import Counter
from collections.abc import Callable, Mapping
from datetime import date
from typing import Any

import geopandas as gpd
import pandas as pd
import pyarrow as pa

from urban_assets.errors import UserError
from urban_assets.ingest.attributes import ATTRIBUTE_PREFIX
from urban_assets.ingest.cells import CellIndex, build_cell_table
from urban_assets.ingest.coordinates import convert_coordinates
from urban_assets.ingest.days import split_by_day
from urban_assets.ingest.files import Paths, read_files, report_rejections, to_geodataframe
from urban_assets.ingest.geography_api import (
    read_areas,
    read_candidates,
    read_extract,
    read_streets,
    read_surveys,
)
from urban_assets.ingest.labels import assign_labellers
from urban_assets.ingest.places import tables
from urban_assets.ingest.records import (
    OUTCOMES,
    VENUE_SCHEMA,
    build_venue_lookup,
    clean_records,
    locate_checkins,
)
from urban_assets.ingest.values import to_numbers, to_text
from urban_assets.settings.categories import CategorySettings
from urban_assets.tables.inputs import CELLS, LABELS, RAW_CHECKINS, RAW_MPS
from urban_assets.tables.places import ZONES
from urban_assets.tables.table import DATE, NUMBER

__all__ = [
    "read_areas",
    "read_candidates",
    "read_cells",
    "read_checkins",
    "read_extract",
    "read_labels",
    "read_land_use",
    "read_signalling",
    "read_streets",
    "read_surveys",
    "read_venues",
    "read_zones",
]

type Categories = CategorySettings | Mapping[str, Any] | None


def read_signalling(
    paths: Paths,
    timezone: str | None = None,
    *,
    cells: pd.DataFrame | Paths | None = None,
    **layout: Any,
) -> pd.DataFrame:
    """Read signalling records, locate them by their cell, and drop duplicates.

    A row with an end time gives a record every 30 minutes from its start, and one at its end.

    Args:
        paths: A file, a directory, or a list of them.
        timezone: The city's IANA time zone. It is required if times have no UTC offset.
        cells: A DataFrame with `cell_id`, `lon` and `lat` in degrees, or paths for `read_cells`.
            Its `cell_key`, `valid_from` and `valid_to`, as `read_cells` returns them, are used.
            Records that have no coordinates and whose cell is not listed are rejected.
        **layout: The `signalling` settings of `city.yaml`, such as `columns={"user_id": "imsi"}`.

    Returns:
        The columns of `raw_mps`, sorted by user and time: `user_id`, `time` (in `timezone`, or
        UTC), `cell_id`, `lon` and `lat` (WGS84 degrees), and each column in `attributes`.

    Example:
        >>> import pandas as pd, tempfile
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     rows = {"imsi": [7, 7], "time": "2024-05-06 08:30", "cell": 12}
        ...     pd.DataFrame(rows).to_csv(f"{directory}/day.csv")
        ...     cells = pd.DataFrame({"cell_id": [12], "lon": 120.1, "lat": 30.2})
        ...     read_signalling(directory, timezone="Asia/Shanghai", cells=cells)
          user_id                      time cell_id    lon   lat
        0       7 2024-05-06 08:30:00+08:00      12  120.1  30.2
    """
    rows = read_files(paths, "signalling", timezone, layout)
    if cells is None:
        if len(rows) and rows["lon"].null_count == len(rows):
            raise UserError("The records have cell ids but no coordinates. Pass `cells`.")
        cells = CELLS.schema.empty_table().to_pandas()
    frame = cells if isinstance(cells, pd.DataFrame) else read_cells(cells, timezone)
    index = CellIndex(_convert_frame(frame, "cells", CELLS.schema).to_pandas())
    return _clean_records(rows, RAW_MPS.schema, timezone, index.locate_records)


def read_checkins(
    paths: Paths,
    timezone: str | None = None,
    *,
    venues: pd.DataFrame | Paths | None = None,
    **layout: Any,
) -> pd.DataFrame:
    """Read check-ins, and drop duplicates.

    Args:
        paths: A file, a directory, or a list of them.
        timezone: The city's IANA time zone. It is required if times have no UTC offset.
        venues: A DataFrame with `venue_id`, `lon` and `lat` in degrees and optionally `category`,
            or paths for `read_venues`. It provides the positions and categories that rows lack.
        **layout: The `checkins` settings of `city.yaml`, such as `date_order="DMY"`.

    Returns:
        The columns of `raw_checkins`, sorted by user and time: `user_id`, `time` (in `timezone`,
        or UTC), `venue_id`, `category`, `lon` and `lat` (WGS84 degrees), and each of `attributes`.

    Example:
        >>> import pandas as pd, tempfile
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     rows = {"uid": [7], "ts": 1714955400, "poi_id": "v1", "lng": 120.1, "lat": 30.2}
        ...     pd.DataFrame(rows).to_csv(f"{directory}/museums.csv")
        ...     read_checkins(directory, columns={"category": {"constant": "Museum"}})
          user_id                      time venue_id category    lon   lat
        0       7 2024-05-06 00:30:00+00:00       v1   Museum  120.1  30.2
    """
    rows = read_files(paths, "checkins", timezone, layout)
    if venues is None:
        if len(rows) and rows["lon"].null_count == len(rows):
            raise UserError("The check-ins have venue ids but no coordinates. Pass `venues`.")
        venues = VENUE_SCHEMA.empty_table().to_pandas()
    frame = venues if isinstance(venues, pd.DataFrame) else read_venues(venues, timezone)
    lookup = build_venue_lookup(_convert_frame(frame, "venues", VENUE_SCHEMA).to_pandas())
    return _clean_records(
        rows, RAW_CHECKINS.schema, timezone, lambda day_rows, _: locate_checkins(day_rows, lookup)
    )


def read_labels(paths: Paths, timezone: str | None = None, **layout: Any) -> pd.DataFrame:
    """Read purpose labels. A label with a start and an end gets the time halfway between them.

    Args:
        paths: A file, a directory, or a list of them.
        timezone: The city's IANA time zone. It is required if times have no UTC offset.
        **layout: The `labels` settings of `city.yaml`, such as `columns={"activity": "motive"}`.

    Returns:
        The columns of `labels`: `user_id`, `time` (in `timezone`, or UTC), `activity` (one of
        H W S T G M O), `file`, `labeller` and `revision`.

    Example:
        >>> import pandas as pd, tempfile
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     rows = {"user_id": [7], "time": "2024-05-06 18:30", "purpose": "gym"}
        ...     pd.DataFrame(rows).to_csv(f"{directory}/diary.csv")
        ...     read_labels(directory, timezone="Asia/Shanghai")[["user_id", "activity", "file"]]
          user_id activity       file
        0       7        G  diary.csv
    """
    labels = assign_labellers(read_files(paths, "labels", timezone, layout).to_pandas())
    return labels[LABELS.schema.names].assign(time=labels["time"].dt.tz_convert(timezone or "UTC"))


def read_cells(paths: Paths, timezone: str | None = None, **layout: Any) -> pd.DataFrame:
    """Read cell positions from tables or GIS layers. A cell has one row for each period.

    Args:
        paths: A file, a directory, or a list of them.
        timezone: The city's IANA time zone, which helps to detect swapped coordinates.
        **layout: The `cells` settings of `city.yaml`, such as `crs="GCJ-02"`.

    Returns:
        The columns of `cells`: `cell_id`, `lon` and `lat` (WGS84 degrees), and where the files
        have them, `cell_key`, `operator`, `valid_from`, `valid_to`, `azimuth` (degrees) and
        `range_m`.

    Example:
        >>> import pandas as pd, tempfile
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     rows = {"lac": [16789], "ci": 675, "lng": 120.1, "lat": 30.2}
        ...     pd.DataFrame(rows).to_csv(f"{directory}/cells.csv")
        ...     read_cells(directory)[["cell_id", "lon", "lat", "cell_key"]]
             cell_id    lon   lat          cell_key
        0  16789-675  120.1  30.2  lac=16789;ci=675
    """
    cells, overridden_count = build_cell_table(read_files(paths, "cells", timezone, layout))
    report_rejections("cells", {"cell_given_again": overridden_count})
    return cells.to_pandas()


def read_land_use(
    paths: Paths, timezone: str | None = None, *, categories: Categories = None, **layout: Any
) -> gpd.GeoDataFrame:
    """Read land-use polygons or points. Those whose category maps to no land use are rejected.

    Args:
        paths: A file, a directory, or a list of them.
        timezone: The city's IANA time zone, which helps to detect swapped coordinates.
        categories: The `categories` section of `city.yaml`, such as `{"land_use": {"Z4": "R"}}`.
        **layout: The `landuse` settings of `city.yaml`, such as `layer="parcels"`.

    Returns:
        The columns of `land_use`: `category`, `land_use` (one of R B M E T S H U) and `geometry`
        (WGS84).

    Example:
        >>> import pandas as pd, tempfile
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     rows = {"class": ["residential"], "wkt": "POINT (120.1 30.2)"}
        ...     pd.DataFrame(rows).to_csv(f"{directory}/parcels.csv")
        ...     read_land_use(directory)
              category land_use            geometry
        0  residential        R  POINT (120.1 30.2)
    """
    settings = CategorySettings.model_validate(categories or {})
    rows = read_files(paths, "landuse", timezone, layout)
    land_use = tables.build_land_use(rows, settings).to_pandas()
    report_rejections("landuse", {"unmapped_class": len(rows) - len(land_use)})
    return to_geodataframe(land_use)


def read_venues(
    paths: Paths, timezone: str | None = None, *, categories: Categories = None, **layout: Any
) -> pd.DataFrame:
    """Read venues, and classify their categories.

    Args:
        paths: A file, a directory, or a list of them.
        timezone: The city's IANA time zone, which helps to detect swapped coordinates.
        categories: The `categories` section of `city.yaml`, such as `{"cultural": {"Bar": True}}`.
        **layout: The `venues` settings of `city.yaml`, such as `columns={"category": "tipo"}`.

    Returns:
        A row for each venue, with the columns of `venues`: `venue_id`, `category`, `lon` and `lat`
        (WGS84 degrees), `land_use`, `activity`, `cultural`, `kind`, `name` and `capacity`.

    Example:
        >>> import pandas as pd, tempfile
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     rows = {"id": [1], "amenity": "library", "lon": 120.1, "lat": 30.2}
        ...     pd.DataFrame(rows).to_csv(f"{directory}/places.csv")
        ...     read_venues(directory)[["venue_id", "category", "cultural"]]
          venue_id         category  cultural
        0        1  amenity=library      True
    """
    settings = CategorySettings.model_validate(categories or {})
    return tables.build_venues(read_files(paths, "venues", timezone, layout), settings)


def read_zones(paths: Paths, timezone: str | None = None, **layout: Any) -> gpd.GeoDataFrame:
    """Read zones. The rows of one file that share an id are merged.

    Args:
        paths: A file, a directory, or a list of them.
        timezone: The city's IANA time zone, which helps to detect swapped coordinates.
        **layout: The `zones` settings of `city.yaml`, such as `columns={"population": "POP20"}`.

    Returns:
        A row for each zone, with the columns of `zones`: `zone_id`, `population` (people, NaN if
        unknown), `geometry` (WGS84), `parent_zone_id`, `zone_level`, `is_subdivided` and
        `attributes` (the other columns, as JSON). As in SQL, each of those is also a column,
        unless its name is in use.

    Example:
        >>> import pandas as pd, tempfile
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     rows = {"taz": [1], "pop": 950, "wkt": "POLYGON ((120 30, 121 30, 121 31, 120 30))"}
        ...     pd.DataFrame(rows).to_csv(f"{directory}/zones.csv")
        ...     read_zones(directory)[["zone_id", "population"]]
          zone_id  population
        0       1       950.0
    """
    zones = tables.build_zones(read_files(paths, "zones", timezone, layout))
    attributes = pd.DataFrame(map(json.loads, zones["attributes"].fillna("{}")), zones.index)
    names = [name for name in attributes.columns if name.lower() not in ZONES.schema.names]
    return to_geodataframe(zones[ZONES.schema.names].join(attributes[names]))


def _convert_frame(frame: pd.DataFrame, name: str, schema: pa.Schema) -> pa.Table:
    """Convert the argument `name` to `schema`. Its id, `lon` and `lat` are required."""
    required_names = [schema.names[0], "lon", "lat"]
    if missing := [column for column in required_names if column not in frame]:
        raise UserError(f"`{name}` lacks the columns {', '.join(missing)}.")
    frame, columns = frame.dropna(subset=required_names), {}
    for field in schema:
        values = pa.array(frame[field.name]) if field.name in frame else pa.nulls(len(frame))
        convert = to_numbers if field.type == NUMBER else to_text
        if field.type == DATE:
            columns[field.name] = pa.array(pd.to_datetime(values.to_pandas())).cast(
                DATE, safe=False
            )
        else:
            columns[field.name] = pa.array(convert(values), from_pandas=True)
    table = pa.table(columns, schema=schema)
    rejections = convert_coordinates(table["lon"].to_numpy(), table["lat"].to_numpy(), None)[2]
    if rejections["bad_coordinates"].any():
        raise UserError(f"`{name}` has `lon` or `lat` values that are not WGS84 degrees.")
    return table.filter(~rejections["zero_coordinates"])


def _clean_records(
    rows: pa.Table,
    schema: pa.Schema,
    timezone: str | None,
    locate: Callable[[pa.Table, date], pa.Table],
) -> pd.DataFrame:
    for field in rows.schema:
        if field.name.startswith(ATTRIBUTE_PREFIX):
            schema = schema.append(field)
    cleaned, counts = [schema.empty_table()], Counter[str]()
    days = split_by_day(rows.drop_columns(["file", "row"]), timezone or "UTC") if len(rows) else ()
    for day, day_rows, _ in days:
        records, outcomes = clean_records(locate(day_rows.drop_columns("bucket"), day))
        cleaned.append(records.select(schema.names).cast(schema))
        counts.update({name: (outcomes == i).sum() for i, name in enumerate(OUTCOMES) if i})
    if len(rows) and not any(map(len, cleaned)):
        raise UserError(f"Every row was rejected, mostly as {counts.most_common(1)[0][0]}.")
    report_rejections("records", counts)
    frame = (
        pa.concat_tables(cleaned).to_pandas().sort_values(["user_id", "time"], ignore_index=True)
    )
    names = {name: name.removeprefix(ATTRIBUTE_PREFIX) for name in frame}
    frame = frame.rename(columns={key: name for key, name in names.items() if name not in frame})
    return frame.assign(time=frame["time"].dt.tz_convert(timezone or "UTC"))
