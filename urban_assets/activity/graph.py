"""The four edge rules of the paper's figure 4.

Linking all adjacent stays is quadratic at a busy tower. Instead, stays are sorted along a Z-order
curve, and each rule links a stay to the next one of its type if their potential active areas
overlap. A node's degree is therefore at most eight.
"""

import math

import numpy as np
import pandas as pd

from urban_assets.activity.chains import MISSING, Indices, get_next, get_previous
from urban_assets.geo.plane import METRES_PER_DEGREE, FloatArray
from urban_assets.jit import compile_kernel
from urban_resources.buckets import BucketRange

EDGE_RULES = ["nearby", "same_origin", "same_destination", "consecutive"]
EDGE_TYPES = [EDGE_RULES[:3], EDGE_RULES[3:]]
"""The rules that share weights in the default network: those between chains, and within one."""
NODE_TYPE_COUNT = 9  # Home, work or neither, for a stay and for its predecessor or successor.
CURVE_STEP_DEGREES = 2e-4


def split_into_shards(chain_count: int, chains_per_shard: int) -> list[BucketRange]:
    """Split the users of a date that has `chain_count` chains into shards."""
    return BucketRange().split(math.ceil(chain_count / chains_per_shard))


def build_shard_nodes(chains: pd.DataFrame, shard_index: int) -> pd.DataFrame:
    """Return the rows of `graph_shards` for `chains`, which are one shard of one date."""
    nodes = chains[["user_id", "stay_id"]].join(link_stays(chains))
    return nodes.assign(shard=shard_index, node=nodes.index)


def resolve_links(stays: pd.DataFrame, nodes: pd.DataFrame) -> pd.DataFrame:
    """Return, for each of `stays` and each edge rule, the row of the linked stay, or `MISSING`.

    `nodes` are rows of `graph_shards`, of any dates and shards and in any order. They include every
    one of `stays`. An edge to a stay that is not among `stays` is dropped.
    """
    nodes = nodes.iloc[pd.Index(nodes["stay_id"]).get_indexer(pd.Index(stays["stay_id"]))]
    # Node numbers are unique within one shard of one date.
    shard_keys = (stays["epoch_day"].to_numpy() * 2**16 + nodes["shard"].to_numpy()) << 24
    node_keys = pd.Index(shard_keys + nodes["node"].to_numpy())
    return pd.DataFrame(
        {rule: node_keys.get_indexer(shard_keys + nodes[rule].to_numpy()) for rule in EDGE_RULES}
    )


def link_stays(chains: pd.DataFrame) -> pd.DataFrame:
    """Return, for each stay and edge rule, the node that the rule links it to, or `MISSING`.

    `nearby` (4a) links adjacent stays that are both at home, both at work or both at neither.
    `same_origin` (4b) and `same_destination` (4c) also require that both follow, or both precede,
    home or work. `consecutive` (4d) links adjacent stays of one chain that are at neither.
    """
    lon, lat, radius_m = (
        chains[name].to_numpy(float, copy=True) for name in ("lon", "lat", "radius_m")
    )
    discs = lon, lat, radius_m
    anchor_class = chains["anchor_class"].to_numpy()
    epoch_day = chains["epoch_day"].to_numpy(copy=True)
    z_order = np.lexsort((_dilate_bits(lon + 180) | _dilate_bits(lat + 90) << 1, epoch_day))
    anchor_type = anchor_class + 1
    links = {"nearby": _link_successors(z_order, anchor_type, epoch_day, *discs)}
    for rule, get_neighbour in (("same_origin", get_previous), ("same_destination", get_next)):
        neighbour_class = get_neighbour(chains, anchor_class, MISSING)
        types = np.where(neighbour_class == MISSING, MISSING, 3 * anchor_type + neighbour_class)
        links[rule] = _link_successors(z_order, types, epoch_day, *discs)
    # Every anchor starts a new group, so only consecutive visits are in the same one.
    groups = np.cumsum(chains["starts_chain"].to_numpy()) + np.cumsum(anchor_class != MISSING)
    types = np.where(anchor_class == MISSING, 0, MISSING)
    links["consecutive"] = _link_successors(np.arange(len(chains)), types, groups, *discs)
    return pd.DataFrame(links)


def build_edge_index(links: pd.DataFrame, rules: list[str]) -> Indices:
    """Return the edges of `rules` in both directions. Two rules may give the same edge."""
    targets = links[rules].to_numpy(np.int64)
    sources, columns = np.nonzero(targets != MISSING)
    targets = targets[sources, columns]
    return np.hstack([[sources, targets], [targets, sources]])


def _dilate_bits(degrees: FloatArray) -> Indices:
    """Quantise `degrees` and insert a zero after every bit, to interleave with the other axis."""
    bits = (degrees / CURVE_STEP_DEGREES).astype(np.int64)
    for shift in (16, 8, 4, 2, 1):
        bits = (bits | bits << shift) & (2**64 - 1) // (2**shift + 1)
    return bits


@compile_kernel
def _link_successors(
    order: Indices,
    types: Indices,
    groups: Indices,
    lon: FloatArray,
    lat: FloatArray,
    radius_m: FloatArray,
) -> Indices:
    """Link each node to the next of its type in `order`, if they share a group and overlap."""
    targets = np.full(len(order), MISSING)
    last_by_type = np.full(NODE_TYPE_COUNT, MISSING)
    for node in order:
        if types[node] == MISSING:
            continue
        previous, last_by_type[types[node]] = last_by_type[types[node]], node
        if previous != MISSING and groups[previous] == groups[node]:
            dx = (lon[node] - lon[previous]) * np.cos(np.radians(lat[node]))
            max_distance = (radius_m[node] + radius_m[previous]) / METRES_PER_DEGREE
            if dx**2 + (lat[node] - lat[previous]) ** 2 <= max_distance**2:
                targets[previous] = node
    return targets
