"""The reader of every source that has geometries, from GIS and tabular files."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa

from urban_assets.errors import UserError
from urban_assets.ingest.batch import REJECTED_SCHEMA, TRUNCATED_ROW_NOTE, Batch
from urban_assets.ingest.places.extract import iter_extract_rows
from urban_assets.ingest.places.features import PLACE_SCHEMAS, FeatureConverter
from urban_assets.ingest.places.fields import list_aliases, select_columns
from urban_assets.ingest.places.gis import is_gis_file, open_gis_layers
from urban_assets.ingest.places.layer import check_feature_count, open_table_layers
from urban_assets.settings.sources import Layout

NOT_AN_EXTRACT_MESSAGE = (
    "osm/ takes an OpenStreetMap extract, named .osm.pbf or .osm. Put other layers in streets/, "
    "landuse/ or venues/."
)


def is_spatial(path: Path) -> bool:
    """Return whether `path` has a GIS format, including GeoParquet."""
    if path.suffix.lower() in (".parquet", ".geoparquet"):
        return any(layer.geometry_column for layer in open_table_layers(path, Layout(), ())[0])
    return is_gis_file(path)


def read_places(
    path: Path, source: str, layout: Layout, city_timezone: str | None
) -> Iterator[Batch]:
    """Yield at least one batch. A `UserError` invalidates the batches that precede it.

    Row numbers continue across the layers of a file.
    """
    no_rows = PLACE_SCHEMAS[source].empty_table()
    row_count, corrections, errors = 0, Counter[str](), list[UserError]()
    with TemporaryDirectory() as temporary_directory:
        if is_gis_file(path):
            layers, notes = open_gis_layers(path, source, layout, Path(temporary_directory))
        elif source != "osm":
            layers, notes = open_table_layers(path, layout, list_aliases(source))
        else:
            raise UserError(NOT_AN_EXTRACT_MESSAGE)
        if source == "osm" and not all(layer.is_extract for layer in layers):
            raise UserError(NOT_AN_EXTRACT_MESSAGE)
        for rows in iter_extract_rows([layer for layer in layers if layer.is_extract], source):
            row_numbers = pa.array(np.arange(len(rows)) + row_count + 1)
            check_feature_count(row_count := row_count + len(rows))
            yield Batch(rows.append_column("row", row_numbers), REJECTED_SCHEMA.empty_table())
        layers = [layer for layer in layers if not layer.is_extract]
        for layer in layers:
            try:
                columns = select_columns(layer, source, layout, city_timezone)
            except UserError as error:
                errors.append(error)
                if len(errors) == len(layers):
                    raise errors[0] from None
                notes.append(f"Skipped the layer {layer.name}. {error}")
                count = sum(map(len, layer.iter_batches([])))
                rejected = [np.arange(count) + row_count + 1, pa.repeat("layer_not_used", count)]
                yield Batch(no_rows, pa.table(rejected, schema=REJECTED_SCHEMA))
                row_count += count
                continue
            converter = FeatureConverter(layer, columns, source, layout, city_timezone, corrections)
            for table in layer.iter_batches(columns.list_names()):
                check_feature_count(row_count + len(table))
                yield (batch := converter.convert_batch(table, row_count))
                row_count += len(table)
                if "cut_row" in batch.rejected["reason"].to_pylist():
                    notes.append(TRUNCATED_ROW_NOTE)
            notes += converter.list_notes()
    notes += [f"{description}: {count:,}." for description, count in corrections.items() if count]
    if not row_count:
        notes.append("The file has no rows.")
    yield Batch(no_rows, REJECTED_SCHEMA.empty_table(), tuple(notes))
