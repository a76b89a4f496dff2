"""The reader of each source, and its use on files that are not in an inbox."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import pandas as pd
import pyarrow as pa
from pydantic import ValidationError

from urban_assets.errors import UserError
from urban_assets.ingest.batch import Batch, split_duplicate_rows
from urban_assets.ingest.rows import ROW_SCHEMAS, read_rows
from urban_assets.ingest.surveys import read_survey
from urban_assets.settings.sources import Layout, SourceSettings
from urban_resources.inbox import find_input_files
from urban_resources.notes import add_note

if TYPE_CHECKING:
    import geopandas as gpd

type Paths = str | PathLike[str] | Iterable[str | PathLike[str]]


def read_file(path: Path, source: str, layout: Layout, timezone: str | None) -> Iterator[Batch]:
    """Yield at least one batch. A `UserError` invalidates the batches that precede it."""
    if source in ROW_SCHEMAS:
        return read_rows(path, source, layout, timezone)
    if source == "surveys":
        return read_survey(path, layout)
    from urban_assets.ingest.places import read_places  # slow to import

    return read_places(path, source, layout, timezone)


def read_files(paths: Paths, source: str, timezone: str | None, layout: dict[str, Any]) -> pa.Table:
    """Return the kept rows of all files, with `file`. Only timed records keep their duplicates."""
    try:
        Layout(timezone=timezone)
        settings = SourceSettings(timezone=layout.pop("file_timezone", None), **layout)
    except ValidationError as error:
        details = (
            f"{'.'.join(map(str, detail['loc']))}: {detail['msg']}" for detail in error.errors()
        )
        raise UserError(f"Invalid argument. {'; '.join(details)}.") from None
    kept_tables = []
    for path, name in _list_files(paths):
        reasons, kept_count = Counter[str](), 0
        try:
            for kept, rejected, notes in read_file(
                path, source, settings.get_layout(name), timezone
            ):
                kept_count += len(kept)
                kept_tables.append(kept.append_column("file", pa.repeat(name, len(kept))))
                reasons.update(rejected["reason"].to_pylist())
                for note in notes:
                    add_note(f"{name}: {note}")
            if reasons and not kept_count:
                raise UserError(
                    f"Every row was rejected, mostly as {reasons.most_common(1)[0][0]}."
                )
        except UserError as error:
            hint = "\nIn Python, pass the source's settings as keyword arguments."
            raise UserError(f"{path}: {error}{hint if 'city.yaml' in str(error) else ''}") from None
        report_rejections(name, reasons)
    rows = pa.concat_tables(kept_tables, promote_options="default")
    if source in ("signalling", "checkins"):
        return rows
    rows, duplicate_rows = split_duplicate_rows(rows, source)
    report_rejections(source, {"duplicate": len(duplicate_rows)})
    return rows


def read_layer(paths: Paths | pd.DataFrame, source: str, layout: dict[str, Any]) -> pa.Table:
    """Return the kept rows of files, or of a GeoDataFrame that is read as a file would be."""
    if not isinstance(paths, pd.DataFrame):
        return read_files(paths, source, None, layout)
    # OSMnx stores a list where it has merged ways, and Parquet needs one type for each column.
    names = [name for name, dtype in paths.dtypes.items() if pd.api.types.is_object_dtype(dtype)]
    texts = {
        name: paths[name].map(lambda value: value[0] if isinstance(value, list) else value)
        for name in names
    }
    with TemporaryDirectory() as directory:
        path = Path(directory, f"{source}.parquet")
        paths.assign(**texts).astype(dict.fromkeys(names, "str")).to_parquet(path, index=False)
        return read_files(path, source, None, layout)


def _list_files(paths: Paths) -> list[tuple[Path, str]]:
    """Return each file, and its name relative to the directory in `paths` that contains it."""
    files = []
    for root in map(Path, [paths] if isinstance(paths, str | PathLike) else paths):
        root = root.expanduser()
        if not root.exists():
            raise UserError(f"{root} does not exist.")
        if root.is_dir() and root.suffix.lower() != ".gdb":
            files += [
                (file.path, file.path.relative_to(root).as_posix())
                for file in find_input_files(root)
            ]
        else:
            files.append((root, root.name))
    if not files:
        raise UserError(f"There are no input files in {paths}.")
    return files


def report_rejections(subject: str, counts: Mapping[str, int]) -> None:
    if details := [f"{count:,} as {reason}" for reason, count in counts.items() if count]:
        add_note(f"{subject}: rejected rows: {', '.join(details)}.")


def to_geodataframe(frame: pd.DataFrame) -> gpd.GeoDataFrame:
    import geopandas as gpd  # slow to import

    return gpd.GeoDataFrame(frame, geometry=gpd.GeoSeries.from_wkb(frame["geometry"]), crs=4326)
