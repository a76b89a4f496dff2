"""Write the subjects' exports as CSV, GeoParquet and GeoPackage, with their data dictionary."""

from collections.abc import Iterator, Mapping
from datetime import date
from pathlib import Path

import geopandas as gpd
import pandas as pd

from urban_assets.publish.declarations import DATED_COLUMNS, Export, FileExport
from urban_assets.publish.disclosure.publication import Publication
from urban_assets.publish.layer_styles import write_layer_styles
from urban_assets.publish.spreadsheet import format_csv
from urban_assets.publish.subjects import load_subjects

VALUE_DECIMALS, COORDINATE_DECIMALS = 4, 5
CSV_CHUNK_ROWS = 200_000
DICTIONARY_DESCRIPTION = "A file, or one of its layers, matrices or columns"
DICTIONARY_COLUMNS = {
    "file": "The file's name",
    "layer": "The layer of a GeoPackage, or the matrix of an OMX file",
    "column": "The column. Where it is empty, `description` says what one row or the whole is",
    "type": "`text`, `integer`, `number`, `boolean`, `date` or `geometry`",
    "description": "What it holds",
}
RELEASE_DOCUMENTS = {
    "report.html": "The report, which opens in a browser",
    "statement.md": "The release's sources, settings, version and quality",
}
OPEN_DOCUMENTS = {
    "open_data_report.html": "The report on these files. With no release, it is `report.html`"
}
STYLES_DESCRIPTION = "The default style of each layer, which QGIS applies"
TYPE_NAMES = {"i": "integer", "u": "integer", "f": "number", "b": "boolean"}
GEOMETRY_DESCRIPTION = "Its shape, in WGS84 (EPSG:4326)"
OPEN_PREFIX = "open_"
"""The prefix of the files that open data has in common with a release."""

type Entry = tuple[str, str, str, str, str]


def write_exports(publication: Publication, output_directory: Path, is_open: bool = False) -> None:
    """Write the exports of a release, or with `is_open` those that use no personal data."""
    if publication.min_people == 1:
        raise ValueError("Cannot export a publication with min_people=1: its rows are private.")
    prefix = OPEN_PREFIX if is_open else ""
    geopackage_path, styled_layers = output_directory / f"{prefix}layers.gpkg", {}
    entries: list[Entry] = []
    for export in _list_exports(publication, is_open):
        if isinstance(export, FileExport):
            path = output_directory / export.name
            parts = export.write_file(publication, path)
            if path.exists():
                entries.append((export.name, "", "", "", export.description))
                entries += [(export.name, name, "", "", text) for name, text in parts.items()]
            continue
        table, columns = _build_table(publication, export)
        attributes, files = table[list(columns)], [(f"{export.name}.csv", "")]
        _write_csv(attributes, output_directory / f"{export.name}.csv")
        if "geometry" in table and len(table):
            layer = gpd.GeoDataFrame(attributes, geometry=list(table["geometry"]), crs="EPSG:4326")
            layer.to_parquet(output_directory / f"{export.name}.parquet", index=False)
            layer.to_file(geopackage_path, layer=export.name, index=False)
            files += [(f"{export.name}.parquet", ""), (geopackage_path.name, export.name)]
            if export.style:
                styled_layers[export.name] = layer[[export.style.column, "geometry"]]
        for file in files:
            entries += _describe_table(*file, export.row_description, attributes, columns)
    if styled_layers:
        write_layer_styles(geopackage_path, styled_layers)
        entries.append((geopackage_path.name, "layer_styles", "", "", STYLES_DESCRIPTION))
    documents = OPEN_DOCUMENTS if is_open else RELEASE_DOCUMENTS
    entries += [(name, "", "", "", description) for name, description in documents.items()]
    name, columns = f"{prefix}data_dictionary.csv", pd.DataFrame(columns=list(DICTIONARY_COLUMNS))
    entries += _describe_table(name, "", DICTIONARY_DESCRIPTION, columns, DICTIONARY_COLUMNS)
    dictionary = pd.DataFrame(entries, columns=columns.columns).sort_values("file", kind="stable")
    _write_csv(dictionary, output_directory / name)


def _list_exports(publication: Publication, is_open: bool) -> Iterator[Export | FileExport]:
    for subject in load_subjects().values():
        for export in subject.exports:
            sources = [
                publication.tables[name] for name in filter(publication.has_rows, export.sources)
            ]
            if sources and all(table.is_open for table in sources) == is_open:
                yield export


def _build_table(
    publication: Publication, export: Export
) -> tuple[pd.DataFrame, Mapping[str, str]]:
    """Return the rows of `export`, and the description of each column to write."""
    table, columns = export.build_table(publication).reset_index(drop=True), export.columns
    if export.is_dated:
        metadata, columns = publication.metadata, DATED_COLUMNS | dict(columns)
        table = table.dropna(subset="day").sort_values("day", kind="stable")
        dates = {int(day): date.fromordinal(day) for day in table["day"].unique()}
        table = table.assign(
            city=metadata.city,
            date=table["day"].map({day: value.isoformat() for day, value in dates.items()}),
            day_type=table["day"].map({day: metadata.get_day_type(dates[day]) for day in dates}),
        )
    decimals = dict.fromkeys(table.select_dtypes("floating"), VALUE_DECIMALS)
    return table.round(decimals | dict.fromkeys(["lon", "lat"], COORDINATE_DECIMALS)), columns


def _write_csv(table: pd.DataFrame, path: Path) -> None:
    with path.open("wb") as file:
        for start in range(0, max(len(table), 1), CSV_CHUNK_ROWS):
            file.write(format_csv(table[start : start + CSV_CHUNK_ROWS], not start).encode())


def _describe_table(
    file: str, layer: str, row_description: str, table: pd.DataFrame, columns: Mapping[str, str]
) -> Iterator[Entry]:
    yield file, layer, "", "", row_description
    for name, description in columns.items():
        type_name = "date" if name == "date" else TYPE_NAMES.get(table[name].dtype.kind, "text")
        yield file, layer, name, type_name, description
    if not file.endswith(".csv"):
        yield file, layer, "geom" if layer else "geometry", "geometry", GEOMETRY_DESCRIPTION
