import numpy as np
import pytest
import shapely
from scipy.sparse.csgraph import connected_components

from tests.geography.helpers import (
    build_tables,
    get_shapes,
    label_components,
    make_grid_lines,
    make_layer,
    make_line,
    read_sources,
)
from urban_assets.errors import UserError
from urban_assets.ingest.api import read_streets
from urban_resources.notes import collect_notes

EAST_WEST, NORTH_SOUTH = make_line((0, 0), (200, 0)), make_line((100, -100), (100, 100))
MODE_COLUMNS = ["is_walkable", "is_cyclable", "is_drivable"]


def count_components(shapes, **columns):
    return len(set(label_components(read_streets(make_layer(shapes, **columns)).geometry)))


@pytest.mark.parametrize(
    ("other_line", "columns", "expected_count"),
    [
        (NORTH_SOUTH, {}, 1),
        (NORTH_SOUTH, {"bridge": ["F", "T"]}, 2),
        (NORTH_SOUTH, {"tunnel": [False, True]}, 2),
        (NORTH_SOUTH, {"layer": [0, 1]}, 2),
        (NORTH_SOUTH, {"road_class": ["Local", "Freeway"]}, 2),
        (make_line((100, 0.6), (100, 100)), {}, 1),
        (make_line((100, 3), (100, 100)), {}, 2),
        (make_line((100, 0), (100, 100)), {"bridge": ["no", "yes"]}, 1),
        (make_line((100, 0), (100, 100)), {"bridge": ["yes", "no"]}, 2),
        (make_line((200.5, 0), (300, 0)), {"bridge": ["yes", "no"]}, 1),
    ],
)
def test_unnoded_lines_are_joined_only_at_grade(other_line, columns, expected_count):
    assert count_components([EAST_WEST, other_line], **columns) == expected_count


def test_crossing_in_noded_layer_is_a_bridge():
    with collect_notes() as notes:
        assert count_components([*make_grid_lines(), make_line((50, 50), (50, 250))]) == 2
    assert "2 crossings were left as bridges" in notes[0]


def test_line_of_another_file_is_joined_to_noded_layer(tmp_path):
    make_layer(make_grid_lines()).to_parquet(tmp_path / "city.parquet")
    make_layer([make_line((50, 50), (50, 250))]).to_parquet(tmp_path / "planned.parquet")
    assert len(set(label_components(read_streets(tmp_path).geometry))) == 1


@pytest.mark.parametrize("seed", range(3))
def test_noding_connects_the_lines_that_intersect(seed):
    rng = np.random.default_rng(seed)
    lines = shapely.linestrings(rng.uniform(0, 3000, (60, 1, 2)) + rng.normal(0, 150, (60, 3, 2)))
    ends = shapely.multipoints(shapely.get_point(lines[:, None], [0, -1]))
    is_joined = shapely.intersects(lines[:, None], lines) | shapely.dwithin(ends[:, None], lines, 1)
    expected = connected_components(is_joined, directed=False)[1]
    streets = read_streets(make_layer(lines))
    actual = label_components(streets.geometry)
    assert np.array_equal(actual[:, None] == actual, expected[:, None] == expected)
    assert shapely.length(get_shapes(streets.to_wkb())) == pytest.approx(
        shapely.length(lines), abs=3
    )


def test_extract_keeps_bridges_and_applies_tags(tmp_path):
    cases = [
        ({"highway": "residential"}, [True, True, True, False, False, 30]),
        ({"highway": "motorway"}, [False, False, True, True, True, 90]),
        ({"highway": "footway", "bicycle": "yes"}, [True, True, False, False, False, 5]),
        (
            {"highway": "service", "access": "private", "foot": "yes"},
            [True, False, False, False, False, 15],
        ),
        (
            {"highway": "trunk", "motorroad": "yes", "maxspeed": "50 mph"},
            [False, False, True, False, False, 80],
        ),
        (
            {"highway": "tertiary", "oneway": "-1", "oneway:bicycle": "no"},
            [True, True, True, True, False, 40],
        ),
    ]
    lines = [make_line((10 * index, -50), (90 - 10 * index, 50)) for index in range(len(cases))]
    features = [(line, tags) for line, (tags, _) in zip(lines, cases, strict=True)]
    features += [(EAST_WEST, {"highway": "proposed"}), (EAST_WEST, {"railway": "rail"})]
    for source in ("osm", "streets"):
        streets = build_tables(read_sources(tmp_path, **{source: features}))["streets"]
        columns = [*MODE_COLUMNS, "is_one_way", "is_one_way_for_bikes", "speed_kmh"]
        assert streets[columns].round().to_numpy().tolist() == [expected for _, expected in cases]
        assert len(set(label_components(get_shapes(streets)))) == len(cases)
        assert get_shapes(streets)[-1].coords[0] == pytest.approx((40, 50), abs=0.1)


def test_own_layer_columns_are_interpreted():
    lines = [make_line((0, offset), (100, offset)) for offset in (0, 10, 20, 30)]
    layer = make_layer(
        lines,
        FULLNAME=["Main St", "I-5", "River Walk", "Harbour Ferry"],
        FUNC_CLASS=["Minor Arterial", "Interstate", "Trail", "Ferry route"],
        ONEWAY=["T", "F", "B", "B"],
        SPEED_MPH=[25, 0, None, None],
    )
    with collect_notes() as notes:
        streets = read_streets(layer.to_crs(32632))
    assert streets["name"].tolist() == ["Main St", "I-5", "River Walk"]
    assert streets["street_class"].tolist() == ["secondary", "motorway", "path"]
    assert streets["is_one_way"].tolist() == [True, True, False]
    assert streets["speed_kmh"].round().tolist() == [40, 90, 5]
    assert streets.geometry[0].coords[0][0] > streets.geometry[0].coords[1][0]
    assert "1 as not_a_street" in notes[0]
    assert read_streets(streets).drop(columns="geometry").equals(streets.drop(columns="geometry"))


def test_own_streets_replace_those_of_the_extract(tmp_path):
    rows = read_sources(
        tmp_path, osm=[(EAST_WEST, {"highway": "primary"})], streets=make_layer([NORTH_SOUTH])
    )
    tables = build_tables(rows)
    assert (
        tables["streets"]["source"].tolist()
        == tables["study_area"]["source"].tolist()
        == ["streets"]
    )


def test_polygons_are_refused_as_streets():
    with pytest.raises(UserError, match="not_a_line"):
        read_streets(make_layer([shapely.box(0, 0, 10, 10)]))
