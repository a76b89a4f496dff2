"""A dry run of the readers on one file, for `urban inspect`."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc
import shapely
from pyproj import CRS

from urban_assets.cli.options import select_city
from urban_assets.errors import UserError
from urban_assets.ingest.batch import Batch, split_rejected_rows
from urban_assets.ingest.categories import classify_categories
from urban_assets.ingest.columns import list_selected_columns
from urban_assets.ingest.places.tables import CATEGORY_COLUMNS
from urban_assets.ingest.raw_table import DECISIONS
from urban_assets.landing.inbox import SETTINGS_FILE
from urban_assets.landing.ledger import SOURCES, Ledger
from urban_assets.landing.staging import check_size, read_batches
from urban_assets.settings import Settings
from urban_assets.settings.loading import decode_settings, parse_settings
from urban_assets.settings.sources import scope_yaml_to_file
from urban_resources.home import Home
from urban_resources.inbox import find_input_files

_SOURCES_BY_PRIORITY = (
    *("signalling", "checkins", "labels", "cells", "venues", "landuse", "zones"),
    *("streets", "surveys", "boundary"),
)
_NAMED_SOURCES = {
    "boundary": "boundar",
    "candidates": "candidate",
    "exclusions": "exclu",
    "osm": r"\.(osm|pbf)",
}
"""The sources that columns cannot identify, with the pattern of a file name that does."""


class _Location(NamedTuple):
    city_directory: Path | None
    source: str | None
    name: str
    """The path within the source's directory."""


@dataclass
class _Summary:
    """What the reader of `source` returns for a file."""

    source: str
    settings: Settings
    decisions: dict[str, Any] = field(default_factory=dict)
    kept_count: int = 0
    rejected_counts: Counter[str] = field(default_factory=Counter)
    first_rejected_rows: dict[str, int] = field(default_factory=dict)
    ranges: dict[str, tuple[Any, Any]] = field(default_factory=dict)
    has_polygons: bool = False
    has_lines: bool = False
    layer_counts: Counter[str] = field(default_factory=Counter)
    notes: dict[str, None] = field(default_factory=dict)

    def read_file(self, path: Path, name: str, max_batch_count: int | None = None) -> None:
        layout = getattr(self.settings, self.source).get_layout(name)
        check_size(path.stat().st_size, self.source, name)
        with DECISIONS.set(self.decisions):
            batches = read_batches(path, self.source, layout, self.settings.timezone)
            for batch in islice(batches, max_batch_count):
                self._add_batch(batch)

    def _add_batch(self, batch: Batch) -> None:
        kept, rejected, notes = batch
        if self.source == "landuse" and len(kept):
            categories, lookup_keys = (kept[name].to_pylist() for name in CATEGORY_COLUMNS)
            classes = classify_categories(categories, self.settings.categories, lookup_keys)
            masks = {"unmapped_class": classes["land_use"].isna().to_numpy()}
            kept, unmapped, _ = split_rejected_rows(kept, masks)
            rejected = pa.concat_tables([rejected, unmapped])
        self.kept_count += len(kept["row"].unique())  # A row with an end time has several records.
        self.layer_counts.update(kept["layer"].to_pylist() if self.source == "osm" else ())
        self.notes |= dict.fromkeys(notes)
        groups = rejected.group_by("reason").aggregate([("row", "count"), ("row", "min")])
        for group in groups.to_pylist():
            self.rejected_counts[group["reason"]] += group["row_count"]
            self.first_rejected_rows.setdefault(group["reason"], group["row_min"])
        columns = {name: kept[name] for name in ("time", "lon", "lat") if name in kept.column_names}
        if "geometry" in kept.column_names:
            geometries = shapely.from_wkb(kept["geometry"].to_numpy())
            self.has_polygons |= bool((shapely.get_dimensions(geometries) == 2).any())
            self.has_lines |= self.source == "streets" and len(kept) > 0
            lon, lat = shapely.bounds(geometries).reshape(-1, 2).T
            columns |= {"lon": pa.array(lon), "lat": pa.array(lat)}
        for name, column in columns.items():
            if column.null_count < len(column):
                limits = [*pc.min_max(column).as_py().values(), *self.ranges.get(name, ())]
                self.ranges[name] = min(limits), max(limits)


def describe_file(path: Path, source: str | None, city: str | None, home: Home) -> Iterator[str]:
    """Yield the lines of the report, or raise the `UserError` of a file that would be refused."""
    if source not in (None, *SOURCES):
        raise UserError(f"--source must be one of {', '.join(SOURCES)}.")
    if path.is_dir() and path.suffix.lower() != ".gdb":
        raise UserError(f"{path} is a directory. Pass one of its files.")
    city_directory, directory_source, name = _locate_file(path)
    if city and not (city_directory and city_directory.name == city):
        city_directory = home.inbox / select_city(home, city)
    settings = _load_settings(city_directory) if city_directory else Settings(timezone="UTC")
    source = source or directory_source
    remark = "" if source else " (inferred from the columns; pass --source for another)"
    source = source or _infer_source(path, name, settings)
    yield f"Source: {source}{remark}"
    yield f"City: {city_directory.name if city_directory else 'none, so UTC (pass --city)'}"
    summary = _Summary(source, settings)
    try:
        summary.read_file(path, name)
    except UserError as error:
        message = str(error)
        if city_directory and _has_other_files(city_directory / source, name):
            message = scope_yaml_to_file(message, source, name)
        raise UserError(f"{source}/{name}: {message}") from None
    yield from _format_summary(summary)
    if summary.rejected_counts and not summary.kept_count:
        raise UserError(f"{source}/{name}: every row would be rejected.")


def _locate_file(path: Path) -> _Location:
    """Find the directories of a city and of a source among the parents of `path`."""
    path = Path(os.path.abspath(path))  # noqa: PTH100 - a link may point outside the inbox
    for directory in path.parents:
        parent = directory.parent
        is_city = parent.parent.name == "inbox" or (parent / SETTINGS_FILE).is_file()
        if directory.name in SOURCES and is_city:
            return _Location(parent, directory.name, path.relative_to(directory).as_posix())
    partitions = [part for part in path.parent.parts if "=" in part]
    return _Location(None, None, "/".join([*partitions, path.name]))


def _load_settings(city_directory: Path) -> Settings:
    """Parse city.yaml, or else return the settings that the warehouse has stored."""
    path = city_directory / SETTINGS_FILE
    try:
        if path.is_file():
            return parse_settings(decode_settings(path.read_bytes()))
        ledger = Ledger.load(Home(city_directory.parents[1]), city_directory.name)
        return parse_settings(ledger.settings_text)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def _has_other_files(directory: Path, name: str) -> bool:
    return any(file.path != directory / name for file in find_input_files(directory))


def _infer_source(path: Path, name: str, settings: Settings) -> str:
    """Return the source that matches the most columns. Of several, it is one that keeps rows."""

    def score_source(source: str) -> tuple[int, bool, bool]:
        summary = _Summary(source, settings)
        with suppress(UserError):
            summary.read_file(path, name, max_batch_count=1)
        names = list_selected_columns(summary.decisions.get("columns", {}))
        # Venues and cells are usually points, and other sources match the `id` of a polygon too.
        match_count = len(names) + 2 * (summary.has_polygons or summary.has_lines)
        is_named = source.removesuffix("s") in " ".join([name, *names]).lower()
        return match_count, summary.kept_count > 0, is_named

    named_sources = (
        key for key, pattern in _NAMED_SOURCES.items() if re.search(pattern, name.lower())
    )
    return next(named_sources, None) or max(_SOURCES_BY_PRIORITY, key=score_source)


def _format_summary(summary: _Summary) -> Iterator[str]:
    decisions, ranges, timezone = summary.decisions, summary.ranges, summary.settings.timezone
    if selections := decisions.get("columns"):
        yield "Columns:"
        for key, selection in selections.items():
            is_column = isinstance(selection, list)
            yield f"  {key}: {' + '.join(selection) if is_column else 'one value for every row'}"
    if "timezone" in decisions:
        yield f"Time zone: {decisions['timezone'] or 'stated by each time'}"
    if "date_order" in decisions:
        yield f"Date order: {decisions['date_order']}"
    if "crs" in decisions:
        yield f"Datum: {_format_crs(decisions['crs'])}"
    if "time" in ranges:
        first, last = (time.astimezone(ZoneInfo(timezone)) for time in ranges["time"])
        yield f"Times: {first:%Y-%m-%d %H:%M:%S} to {last:%Y-%m-%d %H:%M:%S} ({timezone})"
    for axis, label in (("lon", "Longitude"), ("lat", "Latitude")):
        if axis in ranges:
            yield f"{label}: {ranges[axis][0]:.5f} to {ranges[axis][1]:.5f} (WGS84)"
    yield f"Rows: {summary.kept_count:,} kept, {summary.rejected_counts.total():,} rejected"
    if summary.layer_counts:
        counts = (f"{count:,} {name}" for name, count in summary.layer_counts.items() if count)
        yield f"Features: {', '.join(counts)}"
    for reason, count in summary.rejected_counts.most_common():
        yield f"  {reason}: {count:,}, first at row {summary.first_rejected_rows[reason]:,}"
    yield from (f"Note: {note}" for note in summary.notes)


def _format_crs(crs: str | None) -> str:
    """Reduce a WKT or PROJJSON definition to its name."""
    if crs and crs.endswith(("]", "}")):
        return CRS.from_user_input(crs).name
    return crs or "WGS84"
