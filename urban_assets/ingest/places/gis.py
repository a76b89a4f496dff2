"""The formats that GDAL reads: GeoPackage, GeoJSON, Shapefile, File Geodatabase and OSM."""

import json
import os
import re
import shutil
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePath
from tempfile import mkdtemp
from typing import Any

import numpy as np
import pyarrow as pa

from urban_assets.errors import UserError
from urban_assets.ingest import limits, streams
from urban_assets.ingest.places import geojson, osm
from urban_assets.ingest.places.layer import Layer, check_feature_count
from urban_assets.ingest.raw_table import PARSE_ERROR_COLUMN, deduplicate_names
from urban_assets.ingest.streams import HEAD_BYTES, Stream
from urban_assets.settings.sources import Layout, format_yaml_settings

BATCH_ROWS = 100_000
GEOMETRY_COLUMN = "<geometry>"

# GDAL selects a driver by content, and some drivers follow references to other files or hosts.
_GEOJSON_SIGNATURE = rb'(?s)(\xef\xbb\xbf)?[\s\x1e]*\{.*"(features|Feature|FeatureCollection)"'
_SIGNATURES = {
    ".gpkg": rb"SQLite format 3",
    ".shp": rb"\0\0\x27\x0a",
    ".pbf": rb"(?s).{4}\n\tOSMHeader",
    ".osm": rb"(?s)(?!.*(<OGR|opengis))(\xef\xbb\xbf)?(<\?xml[^>]*>)?\s*<osm\s",
    ".fgb": rb"fgb",
    ".gdb": rb"",
    ".geojson": _GEOJSON_SIGNATURE,
    ".geojsonl": _GEOJSON_SIGNATURE,
    ".geojsons": _GEOJSON_SIGNATURE,
    ".geojsonseq": _GEOJSON_SIGNATURE,
}
_EXTRACT_SUFFIXES = (".pbf", ".osm")
_GEOMETRY_TYPE_PATTERNS = {"streets": "Line|Curve"} | dict.fromkeys(
    ["zones", "boundary", "exclusions"], "Polygon|Surface"
)
"""If a file has layers of these types, or of no stated type, its other layers are not read."""
_SHAPEFILE_SIDECARS = {".shx", ".dbf", ".prj", ".cpg"}
_DBF_LANGUAGE_OFFSET = 29
_DBF_SYSTEM_CODE_PAGE = b"\x57"


def is_gis_file(path: Path) -> bool:
    """Decide by suffix; by the members for a zip archive, and by the content for JSON."""
    suffix = _get_suffix(path)
    with streams.translate_read_errors():
        if suffix == ".zip" and zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                return bool(_list_datasets(archive))
        if suffix in (".jsonl", ".ndjson"):
            return geojson.is_feature_sequence(_read_head(path))
        if suffix == ".json":
            return bool(re.match(_GEOJSON_SIGNATURE, _read_head(path)))
    return suffix in _SIGNATURES


def open_gis_layers(
    path: Path, source: str, layout: Layout, temporary_directory: Path
) -> tuple[list[Layer], list[str]]:
    """Return the selected layers, which are valid while `temporary_directory` exists, and notes."""
    import pyogrio

    # GDAL prints its own warnings on every thread except the one that imported pyogrio.
    pyogrio.set_gdal_config_options({"CPL_LOG": os.devnull})
    notes: list[str] = []
    with _translate_gdal_errors():
        is_archive = _get_suffix(path) == ".zip"
        paths = _extract_datasets(path, temporary_directory / "archive") if is_archive else [path]
        copies = [
            _copy_dataset(candidate, temporary_directory, layout.encoding, notes)
            for candidate in paths
        ]
        available = [
            (original.stem if copy.suffix == ".shp" else name, geometry_type, copy, name)
            for original, copy in zip(paths, copies, strict=True)
            for name, geometry_type in pyogrio.list_layers(copy)
            if geometry_type
            if copy.suffix not in _EXTRACT_SUFFIXES or name in osm.list_layer_names(source)
        ]
        if not available:
            raise UserError("The file has no layer with geometry. Export its table as CSV.")
        selected = [
            entry for entry in available if len(available) == 1 or layout.layer in (None, entry[0])
        ]
        if source in _GEOMETRY_TYPE_PATTERNS and copies[0].suffix not in _EXTRACT_SUFFIXES:
            pattern = f"{_GEOMETRY_TYPE_PATTERNS[source]}|Unknown|Collection"
            selected = [entry for entry in selected if re.search(pattern, entry[1])] or selected
        if not selected or (source in ("zones", "boundary") and len(selected) > 1):
            raise UserError(
                f"The file has the layers {', '.join(entry[0] for entry in available)}. Select one "
                "in city.yaml:"
                + format_yaml_settings(source, f"layer: {(selected or available)[0][0]}")
            )
        layers = [
            layer._replace(name=display_name)
            for display_name, _, copy, name in selected
            if (layer := _open_layer(copy, name, source, layout, notes))
        ]
    return layers, notes


def _open_layer(
    path: Path, name: str, source: str, layout: Layout, notes: list[str]
) -> Layer | None:
    """Return None if the layer has no features."""
    import pyogrio

    if path.suffix in _EXTRACT_SUFFIXES:
        layer = _open_extract_layer(path, name)
        return osm.filter_places(layer, source) if source in ("landuse", "venues") else layer
    is_shapefile = path.suffix == ".shp"
    encoding = (
        (layout.encoding or _detect_shapefile_encoding(path, notes)) if is_shapefile else None
    )
    options: dict[str, Any] = {"layer": name, "encoding": encoding}
    info = pyogrio.read_info(path, **options)
    if path.suffix == ".geojson":
        geojson.check_no_skipped_features(path, info["features"])
    if info["features"] == 0:
        return None
    check_feature_count(info["features"])
    fid_column = info["fid_column"] or "fid"
    stored_names = dict(zip(deduplicate_names(info["fields"]), info["fields"], strict=True))

    def iter_batches(columns: list[str]) -> Iterator[pa.Table]:
        requested = [*columns, PARSE_ERROR_COLUMN]
        fields = {column: stored_names[column] for column in requested if column in stored_names}
        with _translate_gdal_errors():
            table = _read_features(path, fields, fid_column, GEOMETRY_COLUMN in columns, options)
        return (table.slice(start, BATCH_ROWS) for start in range(0, len(table), BATCH_ROWS))

    crs = None if re.search("^EPSG:4(326|979)$|Undefined", info["crs"] or "") else info["crs"]
    generated = tuple(name for name in (fid_column, GEOMETRY_COLUMN) if name not in stored_names)
    column_names = [name for name in (*stored_names, *generated) if name != PARSE_ERROR_COLUMN]
    return Layer(name, column_names, iter_batches, GEOMETRY_COLUMN, crs, generated)


def _open_extract_layer(path: Path, name: str) -> Layer:
    """Open a layer whose batches are streamed, and always have all of its columns."""
    import pyogrio

    config_path = path.with_suffix(".ini")
    config_path.write_text(osm.GDAL_CONFIG, "utf-8")
    options = {"layer": name, "CONFIG_FILE": str(config_path), "batch_size": BATCH_ROWS}

    def iter_batches(columns: list[str]) -> Iterator[pa.Table]:
        with (
            _translate_gdal_errors(),
            pyogrio.open_arrow(path, use_pyarrow=True, **options) as (_, reader),
        ):
            for batch in reader:
                *tags, geometries = batch.columns
                wkb = getattr(geometries, "storage", geometries)
                yield pa.table([*tags, wkb], [*batch.schema.names[:-1], GEOMETRY_COLUMN])

    return Layer(name, [], iter_batches, GEOMETRY_COLUMN, is_extract=True)


def _read_features(
    path: Path, fields: dict[str, str], fid_column: str, has_geometry: bool, options: dict[str, Any]
) -> pa.Table:
    """Read a layer. `fields` maps the names of the result's columns to those in the file."""
    import pyogrio

    # Unlike the Arrow interface, this one linearises the arcs of a geodatabase.
    metadata, fids, wkb, values = pyogrio.raw.read(
        path,
        columns=list(fields.values()),
        read_geometry=has_geometry,
        return_fids=True,
        force_2d=True,
        datetime_as_string=True,
        **options,
    )
    arrays = {}
    for field, dtype, column in zip(metadata["fields"], metadata["dtypes"], values, strict=True):
        arrays[field] = _to_scalars(column)
        # It returns an integer or boolean field that has a null as floats, exact only below 2^53.
        if column.dtype.kind == "f" and dtype.startswith(("int", "bool")):
            if (np.abs(column) >= 2**53).any():
                _, table = pyogrio.read_arrow(path, columns=[field], read_geometry=False, **options)
                arrays[field] = table[field]
            arrays[field] = arrays[field].cast(dtype)
    columns = {fid_column: fids} | {name: arrays[field] for name, field in fields.items()}
    if has_geometry:
        columns[GEOMETRY_COLUMN] = pa.array(wkb, pa.large_binary())
    return pa.table(columns)


def _to_scalars(values: Any) -> pa.Array:
    """Convert to Arrow. Lists and objects, whose types may vary by row, become JSON text."""
    if values.dtype == object and {list, dict, np.ndarray} & set(map(type, values)):
        dump = partial(json.dumps, ensure_ascii=False, default=np.ndarray.tolist)
        values = [value if isinstance(value, str | None) else dump(value) for value in values]
    return pa.array(values, from_pandas=True)


def _detect_shapefile_encoding(path: Path, notes: list[str]) -> str | None:
    """GDAL assumes Latin-1 for a Shapefile that declares no encoding, or the system code page."""
    import pyogrio

    with path.with_suffix(".dbf").open("r+b") as table:
        if table.read(_DBF_LANGUAGE_OFFSET + 1).endswith(_DBF_SYSTEM_CODE_PAGE):
            table.seek(_DBF_LANGUAGE_OFFSET)
            table.write(b"\0")
    if pyogrio.read_info(path)["encoding"] == "UTF-8":
        return None
    metadata, _, _, values = pyogrio.raw.read(path, read_geometry=False, max_features=20_000)
    texts = [*metadata["fields"], *(value for column in values for value in column)]
    sample = "\n".join(text for text in texts if isinstance(text, str))
    encoding = streams.detect_encoding(sample.encode(metadata["encoding"]))
    if encoding != "utf-8":
        notes.append(
            f"The Shapefile declares no encoding and was decoded as {encoding}. If the text is "
            "garbled, set `encoding` in city.yaml."
        )
    return encoding


def _copy_dataset(path: Path, parent: Path, encoding: str | None, notes: list[str]) -> Path:
    """Copy a dataset into `parent`, decompressed, with GeoJSON in UTF-8, and under a fixed name.

    GDAL interprets `!` and `;` in a path, and matches a Shapefile's sidecars by case.
    """
    suffix = ".geojson" if "json" in _get_suffix(path) else _get_suffix(path)
    target = Path(mkdtemp(dir=parent)) / f"data{suffix}"
    sidecars: dict[str, Path] = {}
    if suffix == ".shp":
        siblings = (
            candidate
            for candidate in path.parent.iterdir()
            if candidate.stem.lower() == path.stem.lower()
        )
        sidecars = {
            candidate.suffix.lower(): candidate
            for candidate in siblings
            if candidate.suffix.lower() in _SHAPEFILE_SIDECARS
        }
        if missing := sorted({".shx", ".dbf"} - sidecars.keys()):
            raise UserError(
                f"The Shapefile's {' and '.join(missing)} is missing. "
                "Put all of its files in the same directory."
            )
    # A GeoPackage that is open in another program has its latest edits in the write-ahead log.
    if suffix == ".gpkg" and (log := path.with_name(f"{path.name}-wal")).is_file():
        sidecars[".gpkg-wal"] = log
    size = sum(member.stat().st_size for member in [path, *path.glob("*"), *sidecars.values()])
    limit = limits.MAX_OSM_BYTES if suffix == ".pbf" else limits.MAX_PLACES_BYTES
    limits.check_bytes(size, limit, "The file", limits.CLIP_HINT)
    for sidecar_suffix, sidecar in sidecars.items():
        shutil.copyfile(sidecar, target.with_suffix(sidecar_suffix))
    if suffix == ".gdb" and path.is_dir():
        return path.copy(target)
    stream = Stream.from_path(path, encoding, notes)
    with target.open("wb") as file:
        file.writelines(stream.iter_utf8_chunks() if "json" in suffix else stream.iter_chunks())
    head = _read_head(target)
    if suffix == ".geojson" and geojson.is_feature_sequence(head):
        target = geojson.rewrite_feature_sequence(target)
        head = _read_head(target)
    if not re.match(_SIGNATURES[suffix], head):
        raise UserError(streams.CORRUPT_FILE_MESSAGE)
    if re.search(rb'(?i)"crs"\s*:\s*\{\s*"type"\s*:\s*"(link|url)"', head):
        raise UserError("The file's `crs` is a URL, which is not followed. Export it in WGS84.")
    return target


def _extract_datasets(path: Path, output_directory: Path) -> list[Path]:
    with zipfile.ZipFile(path) as archive:
        size = streams.check_archive(archive)
        limits.check_bytes(size, limits.MAX_PLACES_BYTES, "The extracted archive", limits.CLIP_HINT)
        archive.extractall(output_directory)
        return [output_directory / name for name in _list_datasets(archive)]


def _list_datasets(archive: zipfile.ZipFile) -> list[PurePath]:
    members = [PurePath(name.lstrip("/")) for name in archive.namelist()]
    visible = [
        member for member in members if not any(part.startswith(".") for part in member.parts)
    ]
    return sorted(
        {
            candidate
            for member in visible
            for candidate in (member, member.parent)
            if _get_suffix(candidate) in _SIGNATURES
        }
    )


def _get_suffix(path: PurePath) -> str:
    return PurePath(path.name.lower().removesuffix(".gz")).suffix


def _read_head(path: Path) -> bytes:
    with Stream.from_path(path, None, []).open() as file:
        return file.read(HEAD_BYTES)


@contextmanager
def _translate_gdal_errors() -> Iterator[None]:
    from pyogrio.errors import DataLayerError, DataSourceError

    try:
        with (
            streams.translate_read_errors(DataSourceError, DataLayerError),
            warnings.catch_warnings(action="ignore"),  # invalid geometries are handled later
        ):
            yield
    except UnicodeError:
        raise UserError("Cannot decode the file's text. Set `encoding` in city.yaml.") from None
