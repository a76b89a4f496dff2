"""New York's inputs for siting, and a scorer that shares no code with the product."""

from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
from pyproj import Transformer
from scipy.spatial import KDTree

from benchmarks.commands import CITY
from urban_resources.home import Home

UTM_18N = 32618
WALKING_RADIUS_M = 15 * 80 / 1.3
POINTS_PER_TRACT = 200


def write_settings(home: Home, timezone: str, facility: str) -> None:
    text = f"timezone: {timezone}\ncompute: {{settle_s: 0}}\nfacilities: {{{facility}: {{}}}}\n"
    (home.inbox / CITY / "city.yaml").write_text(text)


def write_new_york(home: Home, data_directory: Path) -> None:
    paths = {
        "zones": "new-york-census/tracts.gpkg",
        "venues": "new-york-census/venues.csv",
        "checkins": "new-york-checkins/checkins.csv.gz",
    }
    for source, path in paths.items():
        (directory := home.inbox / CITY / source).mkdir(parents=True)
        (data_directory / path).copy_into(directory)
    write_settings(home, "America/New_York", "library")


def read_tracts(data_directory: Path) -> gpd.GeoDataFrame:
    return gpd.read_file(data_directory / "new-york-census/tracts.gpkg")


def score_new_york_sites(sites: pd.DataFrame, data_directory: Path) -> float:
    """Return the people newly within 15 minutes' walk, with each tract's spread at random."""
    tracts = read_tracts(data_directory).query("population > 0").to_crs(UTM_18N)
    homes = tracts.sample_points(POINTS_PER_TRACT, rng=0).get_coordinates()
    venues = pd.read_csv(data_directory / "new-york-census/venues.csv")
    transformer = Transformer.from_crs(4326, UTM_18N, always_xy=True)

    def is_covered_by(points: pd.DataFrame) -> np.ndarray:
        tree = KDTree(np.c_[transformer.transform(points.lon, points.lat)])
        return tree.query(homes)[0] <= WALKING_RADIUS_M

    is_added = is_covered_by(sites) & ~is_covered_by(venues[venues.category == "library"])
    return float(tracts.population[homes.index[is_added]].sum() / POINTS_PER_TRACT)
