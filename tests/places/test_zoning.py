import numpy as np
import pandas as pd
import pytest
import shapely

from urban_assets.geo.plane import compute_distance_m
from urban_assets.geo.squares import Squares
from urban_assets.geo.zoning import OUTSIDE, Zones


def make_zones(**shapes):
    table = pd.DataFrame(
        {"zone_id": list(shapes), "geometry": shapely.to_wkb(list(shapes.values()))}
    )
    return Zones(table, Squares(1000))


@pytest.mark.parametrize(
    "lon, lat", [(0, 0), (120.2, 30.3), (-70.6, -33.4), (179.9, 54), (-74, 40.7)]
)
def test_squares_have_nominal_size_and_nest(lon, lat):
    squares, rng = Squares(200), np.random.default_rng(0)
    lon, lat = lon + rng.uniform(-0.1, 0.1, 300), lat + rng.uniform(-1, 1, 300)
    codes = squares.locate_points(lon, lat)
    west, south, east, north = shapely.bounds(squares.get_shapes(codes)).T
    assert compute_distance_m(west, south, east, south) == pytest.approx(200, rel=0.02)
    assert compute_distance_m(west, south, west, north) == pytest.approx(200)
    for level in range(7):
        assert shapely.intersects_xy(
            squares.get_shapes(squares.merge_to_level(codes, level)), lon, lat
        ).all()


def test_square_name_depends_only_on_position():
    squares = Squares(1000)
    codes = squares.locate_points([0.02, -0.001], [0.03, -0.001])
    assert squares.get_names(codes).tolist() == ["1000m_E2_N3", "1000m_E-1_N-1"]
    assert squares.get_names(squares.merge_to_level(codes, 1)).tolist() == [
        "2000m_E1_N1",
        "2000m_E-1_N-1",
    ]


def test_locate_points_matches_brute_force():
    rng = np.random.default_rng(0)
    discs = shapely.buffer(shapely.points(rng.uniform(0, 1, (20, 2))), 0.15)
    lon, lat = rng.uniform(-0.2, 1.2, (2, 2000))
    lon[:5] = np.nan
    inside = shapely.intersects_xy(discs[:, None], lon, lat)
    actual = make_zones(**{f"z{index}": disc for index, disc in enumerate(discs)}).locate_points(
        lon, lat
    )
    assert actual.tolist() == np.where(inside.any(axis=0), inside.argmax(axis=0), OUTSIDE).tolist()


def test_merged_zones_have_names_and_geometries():
    west, east = shapely.box(0, 0, 0.008, 0.008), shapely.box(0.008, 0, 0.016, 0.008)
    zones = make_zones(outside=west, east=east)
    merged = zones.merge_to_level([0, 1, OUTSIDE], 1)
    assert zones.get_names([0, *merged]).tolist() == [
        "outside",
        *["zones_in_2000m_E0_N0"] * 2,
        "outside_",
    ]
    assert zones.get_shapes(merged)[0].equals(west | east)
    assert zones.get_shapes(merged)[2] is None


def test_unknown_position_is_outside_every_square():
    squares = Squares(1000)
    assert squares.merge_to_level([OUTSIDE], 3).tolist() == [OUTSIDE]
    assert squares.get_names([OUTSIDE]).tolist() == ["outside"]
    assert squares.get_shapes([OUTSIDE]).tolist() == [None]
