"""CPU time and memory from a street file to the population surface, on a synthetic grid.

Run with `python -m benchmarks.geography LAYOUT`, where LAYOUT is `osm`, `noded` or `unnoded`.
"""

import resource
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import geopandas as gpd
import numpy as np
import pyarrow as pa
import shapely

from urban_assets.access.population_surface import SurfaceLayers, build_population_cells
from urban_assets.ingest.files import read_files
from urban_assets.ingest.places import geography
from urban_assets.ingest.places.extract import select_layer
from urban_assets.settings.geography import PopulationSettings
from urban_assets.tables.places import LAND_USE, ZONES

STEP_DEGREES = 0.0006
NODES_PER_WAY = 8


def write_grid(directory: Path, layout: str, side_count: int) -> Path:
    """Write a grid of `side_count` by `side_count` junctions."""
    ids = np.arange(side_count**2).reshape(side_count, -1)
    positions = np.column_stack(np.divmod(ids.ravel(), side_count)) * STEP_DEGREES + (10, 20)
    rows = np.concatenate([ids, ids.T])
    ways = [
        row[start : start + NODES_PER_WAY]
        for row in rows
        for start in range(0, side_count - 1, NODES_PER_WAY - 1)
    ]
    if layout != "osm":
        lines = [shapely.linestrings(positions[way]) for way in ways]
        lines = lines if layout == "noded" else shapely.linestrings(positions[rows[:, [0, -1]]])
        gpd.GeoDataFrame(geometry=lines, crs=4326).to_file(directory / "streets.gpkg")
        return directory / "streets.gpkg"
    with (directory / "grid.osm").open("w", encoding="utf-8") as file:
        file.write('<osm version="0.6">\n')
        for number, (lon, lat) in enumerate(positions, 1):
            file.write(f'<node id="{number}" lon="{lon:.7f}" lat="{lat:.7f}"/>\n')
        for number, way in enumerate(ways, 1):
            references = "".join(f'<nd ref="{index + 1}"/>' for index in way)
            file.write(f'<way id="{number}">{references}<tag k="highway" v="residential"/></way>\n')
        file.write("</osm>\n")
    return directory / "grid.osm"


@contextmanager
def measure_step(name: str) -> Iterator[None]:
    start_s = time.process_time()
    yield
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    click.echo(f"{name}: {time.process_time() - start_s:.1f} s of CPU, peak {peak_gb:.2f} GB")


@click.command()
@click.argument("layout", type=click.Choice(["osm", "noded", "unnoded"]))
@click.option("--side-count", default=708, help="The junctions along each side.")
def main(layout: str, side_count: int) -> None:
    source = "osm" if layout == "osm" else "streets"
    zones, land_use = (table.schema.empty_table().to_pandas() for table in (ZONES, LAND_USE))
    with TemporaryDirectory() as directory:
        path = write_grid(Path(directory), layout, side_count)
        with measure_step("Reading"):
            rows = dict.fromkeys(geography.SOURCES, pa.table({}))
            rows[source] = read_files(path, source, None, {})
    with measure_step("Streets and study area"):
        tables = geography.build_geography(rows, zones)
    with measure_step("Population surface"):
        tables |= {"zones": zones, "land_use": land_use}
        tables["buildings"] = select_layer(rows["osm"], "buildings")
        inputs = SurfaceLayers._make(tables[name] for name in SurfaceLayers._fields)
        cells = build_population_cells(inputs, PopulationSettings())
    click.echo(
        f"{side_count**2:,} junctions, {len(tables['streets']):,} lines, {len(cells):,} cells"
    )


if __name__ == "__main__":
    main()
