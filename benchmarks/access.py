"""Access and siting against references and peers: `python -m benchmarks.access [NAME ...]`.

`URBAN_REAL_DATA` names the directory of public data. The peers are spopt, highspy, access and
pandarm, which is AGPL. Install them in an environment of their own.
"""

import os
import resource
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from time import process_time

import geopandas as gpd
import networkx as nx
import numpy as np
import pandas as pd
import shapely
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from benchmarks import access_cities
from benchmarks.commands import CITY, create_temporary_home, measure_run
from urban_assets.access.api import compute_facility_access, compute_travel_times
from urban_assets.access.optimiser import select_sites
from urban_assets.geo.plane import Plane, compute_distance_m
from urban_assets.ingest.geography_api import read_streets
from urban_assets.querying import query


def get_data_directory() -> Path:
    return Path(os.environ["URBAN_REAL_DATA"])


def measure_cpu_time[Result](function: Callable[[], Result]) -> tuple[Result, float]:
    start_time = process_time()
    return function(), process_time() - start_time


def list_segments(streets: gpd.GeoDataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the distinct vertices, and the streets' segments with `tail`, `head` and `metres`."""
    vertices = streets.reset_index(drop=True).get_coordinates().set_axis(["lon", "lat"], axis=1)
    vertices["node"] = vertices.groupby(["lon", "lat"]).ngroup()
    following = vertices.groupby(level=0).shift(-1)
    metres = compute_distance_m(vertices.lon, vertices.lat, following.lon, following.lat)
    segments = pd.DataFrame({"tail": vertices.node, "head": following.node, "metres": metres})
    segments = segments.dropna().astype({"head": int}).join(streets.reset_index(drop=True))
    return vertices.drop_duplicates("node").set_index("node").sort_index(), segments


def compare_travel_times() -> Iterator[str]:
    """Times between 200 random vertices of Porto Alegre, against NetworkX."""
    streets = read_streets(get_data_directory() / "porto-alegre/streets.osm.pbf")
    for mode, column in {"walk": "is_walkable", "drive": "is_drivable"}.items():
        nodes, segments = list_segments(streets[streets[column]])
        speeds_kmh = segments.speed_kmh if mode == "drive" else 4.8
        segments["minutes"] = segments.metres * 0.06 / speeds_kmh
        graph = nx.MultiDiGraph()
        two_way = segments[~segments.is_one_way] if mode == "drive" else segments
        for rows in segments[["tail", "head", "minutes"]], two_way[["head", "tail", "minutes"]]:
            graph.add_weighted_edges_from(rows.itertuples(index=False))
        # No trip starts or ends on a bridge, in a tunnel or on a motorway.
        is_closed = segments.is_grade_separated | (segments.street_class == "motorway")
        closed_nodes = set(segments.loc[is_closed, ["tail", "head"]].to_numpy().ravel())
        open_nodes = max(nx.strongly_connected_components(graph), key=len) - closed_nodes
        points = nodes.loc[sorted(open_nodes)].sample(200, random_state=0)
        times = compute_travel_times(
            points[:20], points[20:], streets=streets, travel_mode=mode, max_travel_minutes=240
        )
        lengths = {
            node: nx.shortest_path_length(graph, node, weight="weight")
            for node in points.index[:20]
        }
        expected = [lengths[row.origin][row.destination] for row in times.itertuples()]
        errors = (times.travel_minutes / expected - 1).abs()
        yield f"{mode}: {len(errors):,} pairs, error {errors.mean():.2%}, most {errors.max():.2%}"


def compare_catchment_scores() -> Iterator[str]:
    """Scores of Porto Alegre's clinics, against PySAL's `access` on the same travel times."""
    from access.fca import two_stage_fca

    streets = read_streets(get_data_directory() / "porto-alegre/streets.osm.pbf")
    cells = pd.read_csv(get_data_directory() / "porto-alegre/population.csv").dropna()
    cells = cells[cells.population > 0]
    clinics = cells[cells.healthcare > 0].rename(columns={"healthcare": "capacity"})
    scores = compute_facility_access(cells, clinics, streets=streets).catchment_score
    costs = compute_travel_times(cells, clinics, streets=streets, max_travel_minutes=30)
    expected = two_stage_fca(
        cells, clinics, costs, 15, True, "population", True, "capacity",
        "origin", "destination", "travel_minutes",
    )  # fmt: skip
    errors = (scores - 1000 * expected.reindex(cells.index, fill_value=0)).abs()
    yield f"{len(cells):,} cells, mean score {scores.mean():.3g}, largest error {errors.max():.1g}"


def compare_siting(objective: str) -> Iterator[str]:
    """10 sites among 200 for 1,000 of New York's tracts, against spopt on HiGHS."""
    import pulp
    from spopt.locate import MCLP, PMedian

    tracts = access_cities.read_tracts(get_data_directory()).query("population > 0")
    xy = tracts.to_crs(32618).centroid.get_coordinates().to_numpy()
    rng = np.random.default_rng(0)
    demand, candidates = (rng.choice(len(xy), count, replace=False) for count in (1000, 200))
    metres, weights = cdist(xy[demand], xy[candidates]), tracts.population.to_numpy(float)[demand]
    problems = {
        "travel": (
            lambda: PMedian.from_cost_matrix(metres, weights, 10),
            lambda: weights * (metres.max() - metres.T),
            lambda sites: 1 / (weights @ metres[:, sites].min(axis=1)),
        ),
        "coverage": (
            lambda: MCLP.from_cost_matrix(metres, weights, 3000, 10),
            lambda: weights * (metres.T <= 3000),
            lambda sites: weights @ (metres[:, sites] <= 3000).any(axis=1),
        ),
    }
    select_sites(csr_array(np.eye(3)), 2)  # Loads the compiled kernels.
    build_model, build_benefits, score = problems[objective]
    solution, duration_s = measure_cpu_time(lambda: select_sites(csr_array(build_benefits()), 10))
    model, peer_duration_s = measure_cpu_time(
        lambda: build_model().solve(pulp.HiGHS(msg=False), results=False)
    )
    optimum = [index for index, variable in enumerate(model.fac_vars) if variable.value() > 0.5]
    yield (
        f"{score(solution.sites) / score(optimum):.3%} of the optimum, "
        f"bound {solution.upper_bound / solution.value - 1:.2%} above the gain, "
        f"{format_speedup(duration_s, peer_duration_s)}"
    )


def compare_catchments() -> Iterator[str]:
    """The people within 1.2 km of 1,000 sites in Las Palmas, against pandarm, with builds."""
    import pandarm

    streets = read_streets(get_data_directory() / "las-palmas/las-palmas.osm.pbf")
    nodes, segments = list_segments(streets := streets[streets.is_walkable])
    segments = segments.reset_index(drop=True)
    # The peer snaps to fragments, so only points on the main network are comparable.
    graph = nx.Graph(zip(segments["tail"], segments["head"], strict=True))
    connected = nodes.loc[sorted(max(nx.connected_components(graph), key=len))]
    homes, sites = connected.sample(10_000, random_state=0), connected.sample(1000, random_state=1)

    def count_with_pandarm() -> pd.Series:
        network = pandarm.Network(
            nodes.lon, nodes.lat, segments["tail"], segments["head"], segments[["metres"]], crs=4326
        )
        home_counts = network.get_node_ids(homes.lon, homes.lat).value_counts()
        pairs = network.nodes_in_range(network.get_node_ids(sites.lon, sites.lat), 1200)
        return pairs.destination.map(home_counts).groupby(pairs.source).sum()

    compute_travel_times(homes[:1], sites[:1], streets=streets[:9])  # Loads the compiled kernel.
    counts, duration_s = measure_cpu_time(
        lambda: compute_travel_times(homes, sites, streets=streets).destination.value_counts()
    )
    peer_counts, peer_duration_s = measure_cpu_time(count_with_pandarm)
    yield (
        f"{len(nodes):,} nodes, {counts.sum() / peer_counts.sum():.1%} of the peer's pairs, "
        f"{format_speedup(duration_s, peer_duration_s)}"
    )


def measure_large_city() -> Iterator[str]:
    """`urban run` on a synthetic city of 500,000 street nodes, with 230 libraries."""
    side, plane, rng = 711, Plane(116.4, 39.9), np.random.default_rng(0)
    grid_xy = 40.0 * np.indices((side, side)) + rng.uniform(-8, 8, (2, side, side))
    degrees = np.stack(plane.to_degrees(*grid_xy), axis=-1)
    way_vertices = np.arange(0, side - 1, 5)[:, None] + np.arange(6)
    ways = np.concatenate([degrees[:, way_vertices], degrees.swapaxes(0, 1)[:, way_vertices]])
    corners = degrees[::71, ::71]
    boxes = shapely.box(*corners[:-1, :-1].reshape(-1, 2).T, *corners[1:, 1:].reshape(-1, 2).T)
    libraries = shapely.points(rng.choice(degrees.reshape(-1, 2), 230))
    layers = {
        "streets": {"geometry": shapely.linestrings(ways.reshape(-1, 6, 2))},
        "zones": {"geometry": boxes, "zone_id": range(100), "population": rng.gamma(2, 4e4, 100)},
        "venues": {"geometry": libraries, "category": "library"},
    }
    with create_temporary_home() as home:
        for source, columns in layers.items():
            (directory := home.inbox / CITY / source).mkdir(parents=True)
            gpd.GeoDataFrame(columns, crs=4326).to_parquet(directory / f"{source}.parquet")
        access_cities.write_settings(home, "Asia/Shanghai", "library")
        usage = measure_run(home, "--until", "facility_sites")
        cpu_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        yield f"{side**2:,} nodes: {usage.duration_s:.0f} s, {cpu_s:.0f} CPU-s, {usage}"
        yield query(home, "FROM facility_summary").iloc[0].dropna().to_string()


def score_new_york() -> Iterator[str]:
    """Five libraries, scored apart from the optimiser."""
    with create_temporary_home() as home:
        access_cities.write_new_york(home, get_data_directory())
        measure_run(home, "--until", "facility_sites")
        sites = query(home, "FROM facility_sites")
        yield query(home, "FROM facility_summary").iloc[0].dropna().to_string()
    yield "\n".join(sites.description)
    score = access_cities.score_new_york_sites(sites, get_data_directory())
    yield f"stated: {sites.added_population.sum():,.0f}; scored: {score:,.0f}"


def format_speedup(duration_s: float, peer_duration_s: float) -> str:
    ratio = peer_duration_s / duration_s
    return f"{duration_s:.3g} CPU-s against {peer_duration_s:.3g}, {ratio:,.1f} times as fast"


BENCHMARKS = {
    "times": compare_travel_times,
    "scores": compare_catchment_scores,
    "median": partial(compare_siting, "travel"),
    "coverage": partial(compare_siting, "coverage"),
    "catchments": compare_catchments,
    "large": measure_large_city,
    "new_york": score_new_york,
}

if __name__ == "__main__":
    for name in sys.argv[1:] or BENCHMARKS:
        for line in BENCHMARKS[name]():
            print(f"{name}: {line}", flush=True)
