"""Writing a simulated city as inbox files and ground-truth files."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from datetime import timedelta
from itertools import islice
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet

from urban_assets.simulate.city import City
from urban_assets.simulate.scenario import Scenario

CHECKIN_CHUNK_SIZE = 250_000
"""Larger than the default, since only the day's active users are simulated."""


def write_city(
    scenario: Scenario,
    inbox_folder: Path,
    truth_folder: Path | None,
    progress: Callable[[float], object] | None = None,
) -> None:
    """Write the city day by day, and call `progress` with the completed fraction after each.

    True stays are written only if `scenario.signalling` is set, to limit the output size.
    """
    city, suffix = City(scenario), scenario.file_format
    inbox_folder.mkdir(parents=True, exist_ok=True)
    (inbox_folder / "city.yaml").write_text(f"timezone: {scenario.timezone}\n", encoding="utf-8")
    for name, layer in {"landuse": city.landuse, "zones": city.zones}.items():
        (inbox_folder / name).mkdir(exist_ok=True)
        layer.to_parquet(inbox_folder / name / f"{name}.parquet")
    write_frames([city.venues], inbox_folder / "venues" / f"venues.{suffix}")
    if scenario.signalling:
        write_frames([city.cells], inbox_folder / "cells" / f"cells.{suffix}")
    if truth_folder:
        write_frames(map(city.people, city.chunks()), truth_folder / "people.parquet")
        write_frames([city.patterns], truth_folder / "patterns.parquet")
        write_frames([city.district], truth_folder / "district.parquet")

    for day in range(scenario.days):
        stem, days = str(scenario.start + timedelta(day)), range(day, day + 1)
        if scenario.checkins:
            checkins = (city.checkins(days, people) for people in city.chunks(CHECKIN_CHUNK_SIZE))
            write_frames(checkins, inbox_folder / "checkins" / f"{stem}.{suffix}")
        if scenario.signalling and truth_folder:
            stays = (city.stays(days, people) for people in city.chunks())
            write_frames(stays, truth_folder / "stays" / f"{stem}.parquet")
        if scenario.signalling:
            columns = ["user_id", "time", "cell_id"]
            records = (city.signalling(days, people)[columns] for people in city.chunks())
            write_frames(records, inbox_folder / "signalling" / f"{stem}.{suffix}")
        if scenario.signalling and scenario.labelled_share:
            labels = (city.labels(days, people) for people in city.chunks())
            write_frames(labels, inbox_folder / "labels" / f"{stem}.{suffix}")
        if progress:
            progress((day + 1) / scenario.days)


def add_facility_inputs(scenario: Scenario, inbox_directory: Path) -> None:
    """Add the street grid, and a setting that asks for five new libraries."""
    (inbox_directory / "streets").mkdir()
    City(scenario).streets.to_parquet(inbox_directory / "streets" / "streets.parquet")
    with (inbox_directory / "city.yaml").open("a", encoding="utf-8") as file:
        file.write("facilities:\n  library: {site_count: 5, max_travel_minutes: 15}\n")


def inject_data_errors(inbox_directory: Path) -> None:
    """Add a file of duplicate records with a truncated last line, and an unknown venue category."""
    with min((inbox_directory / "signalling").glob("*.csv")).open("rb") as first_file:
        duplicate_lines = b"".join(islice(first_file, 500))
    (inbox_directory / "signalling" / "resent.csv").write_bytes(duplicate_lines[:-20])
    venue = pd.read_csv(inbox_directory / "venues" / "venues.csv", nrows=1)
    venue = venue.assign(venue_id="late-1", category="Class 9b")
    write_frames([venue], inbox_directory / "venues" / "late.csv")


def write_frames(frames: Iterable[pd.DataFrame], path: Path) -> None:
    """Write `frames` to one CSV or Parquet file, according to the suffix of `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        writer = None
        for frame in frames:
            table = pa.Table.from_pandas(frame, preserve_index=False, nthreads=1)
            if path.suffix == ".csv" and "time" in frame:
                table = table.set_column(1, "time", _format_utc_times(table["time"]))
            writer = writer or stack.enter_context(_open_writer(path, table.schema))
            writer.write_table(table)


def _format_utc_times(times: pa.ChunkedArray) -> pa.ChunkedArray:
    """Append `Z` separately, since Arrow formats naive timestamps ten times faster."""
    return pc.binary_join_element_wise(times.cast(pa.timestamp("s")).cast(pa.string()), "Z", "")


def _open_writer(path: Path, schema: pa.Schema) -> csv.CSVWriter | parquet.ParquetWriter:
    if path.suffix == ".parquet":
        return parquet.ParquetWriter(path, schema, compression="zstd")
    options = csv.WriteOptions(quoting_style="none", quoting_header="none", batch_size=16_384)
    return csv.CSVWriter(path, schema, write_options=options)
