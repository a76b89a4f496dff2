"""The layer that every format of place file is read into, and tabular files as layers."""

import json
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from urban_assets.errors import UserError
from urban_assets.ingest import limits
from urban_assets.ingest.tabular import open_table
from urban_assets.settings.sources import Layout


class Layer(NamedTuple):
    """One table of features."""

    name: str
    column_names: list[str]
    iter_batches: Callable[[list[str]], Iterator[pa.Table]]
    """Yields tables that have the given columns."""
    geometry_column: str | None = None
    """The WKB column, if the format defines one."""
    crs: str | None = None
    """None for WGS84 too: formats declare it by default, so the coordinates must be checked."""
    generated_columns: tuple[str, ...] = ()
    """Columns that the reader adds, such as the feature number."""
    is_extract: bool = False
    """Whether it has the unfiltered features of an OpenStreetMap extract."""


def check_feature_count(count: int) -> None:
    limits.check_count(count, limits.MAX_FEATURES, "features", limits.CLIP_HINT)


def open_table_layers(
    path: Path, layout: Layout, aliases: Collection[str]
) -> tuple[list[Layer], list[str]]:
    """Return one layer, or none for an empty file, and notes to which reading may append."""
    file = open_table(path, layout, aliases)
    if not file.names:
        return [], file.notes
    layer = Layer(path.stem, file.names, file.iter_batches)
    if b"geo" in file.tables[0].metadata:
        metadata = json.loads(file.tables[0].metadata[b"geo"])
        column = metadata["columns"][metadata["primary_column"]]
        if column.get("encoding") != "WKB":
            raise UserError("The geometry encoding is GeoArrow. Save it as GeoParquet with WKB.")
        crs = column.get("crs")
        if isinstance(crs, dict):
            crs = None if crs.get("id", {}).get("code") in (4326, "CRS84") else json.dumps(crs)
        layer = layer._replace(geometry_column=metadata["primary_column"], crs=crs)
    return [layer], file.notes
