"""Small maps, in metres east and north of one origin."""

import geopandas as gpd
import numpy as np
import pyarrow as pa
import shapely
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from urban_assets.geo.local_scale import LocalScale, list_segments
from urban_assets.ingest.files import read_files
from urban_assets.ingest.places import geography
from urban_assets.ingest.places.tables import build_zones

ORIGIN = np.array([10, 50])
METRES_PER_DEGREE = LocalScale(50).metres_per_degree


def to_degrees(geometries):
    return shapely.transform(geometries, lambda vertices: ORIGIN + vertices / METRES_PER_DEGREE)


def to_metres(geometries):
    return shapely.transform(geometries, lambda vertices: (vertices - ORIGIN) * METRES_PER_DEGREE)


def get_shapes(frame):
    """Return the geometries of a table, or else its positions, in metres."""
    if "geometry" not in frame:
        return to_metres(shapely.points(frame[["lon", "lat"]].to_numpy(float)))
    return to_metres(shapely.from_wkb(frame["geometry"].to_numpy()))


def make_line(*vertices):
    return shapely.LineString(vertices)


def make_layer(shapes, **columns):
    return gpd.GeoDataFrame(geometry=to_degrees(shapes), crs=4326).assign(**columns)


def make_grid_lines(size_m=1000, step_m=100):
    offsets = range(0, size_m + 1, step_m)
    rows = [[(x, y) for x in offsets] for y in offsets]
    return [make_line(*vertices) for vertices in (*rows, *zip(*rows, strict=True))]


def format_extract(*features):
    """Return OpenStreetMap XML for (geometry, tags) pairs. Equal vertices are one node."""
    node_ids, node_tags, ways = {}, {}, []
    for shape, tags in features:
        vertices = map(tuple, shapely.get_coordinates(to_degrees(shape)).round(7).tolist())
        ids = [node_ids.setdefault(vertex, len(node_ids) + 1) for vertex in vertices]
        text = "".join(f'<tag k="{key}" v="{value}"/>' for key, value in tags.items())
        if len(ids) == 1:
            node_tags[ids[0]] = text
        else:
            references = "".join(f'<nd ref="{node_id}"/>' for node_id in ids)
            ways.append(f'<way id="{len(ways) + 1}">{references}{text}</way>')
    nodes = [
        f'<node id="{node_id}" lon="{lon}" lat="{lat}">{node_tags.get(node_id, "")}</node>'
        for (lon, lat), node_id in node_ids.items()
    ]
    return "\n".join(['<?xml version="1.0"?>', '<osm version="0.6">', *nodes, *ways, "</osm>"])


def read_sources(directory, **contents):
    """Write a layer, or a list of OSM features, for each source. Return the rows of all sources."""
    rows = dict.fromkeys([*geography.SOURCES, "zones", "venues"], pa.table({}))
    for source, content in contents.items():
        if isinstance(content, list):
            (path := directory / f"{source}.osm").write_text(format_extract(*content), "utf-8")
        else:
            content.to_parquet(path := directory / f"{source}.parquet")
        rows[source] = read_files(path, source, None, {})
    return rows


def build_tables(rows):
    zones = build_zones(rows["zones"])
    return geography.build_geography(rows, zones) | {"zones": zones}


def label_components(lines):
    """Return the connected component of each line, by shared vertices."""
    starts, ends, line_indices = list_segments(np.asarray(lines))
    _, nodes = np.unique(np.concatenate([starts, ends]), axis=0, return_inverse=True)
    start_nodes, end_nodes = nodes.reshape(2, -1)
    graph = coo_array((np.ones(len(starts)), (start_nodes, end_nodes)), (nodes.max() + 1,) * 2)
    labels = connected_components(graph, directed=False)[1][start_nodes]
    return labels[np.unique(line_indices, return_index=True)[1]]
