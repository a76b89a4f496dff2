"""The page model, without a browser."""

import numpy as np
import pandas as pd
import pytest
import shapely

from urban_assets.geo.plane import METRES_PER_DEGREE
from urban_assets.publish.page import maps
from urban_assets.publish.page.basemap import Basemap
from urban_assets.publish.page.blocks import Question, Section
from urban_assets.publish.page.charts import disaggregate_blocks
from urban_assets.publish.page.density import Density
from urban_assets.publish.page.layers import Geometry
from urban_assets.publish.page.palette import ColourClasses
from urban_assets.publish.page.render import render_page
from urban_assets.vocabulary import LAND_USES


def make_random_lines(rng, line_count, vertex_count):
    starts = rng.uniform((116.2, 39.8), (116.6, 40.1), (line_count, 1, 2))
    return shapely.linestrings(
        starts + rng.normal(0, 5e-4, (line_count, vertex_count, 2)).cumsum(1)
    )


def test_report_of_largest_city_is_under_15_mb():
    """Use 500,000 street vertices and 3,000 zones. Random values compress worse than real ones."""
    rng = np.random.default_rng(0)
    streets = pd.DataFrame(
        {
            "geometry": shapely.to_wkb(make_random_lines(rng, 25_000, 20)),
            "name": [f"Street {index // 2}" for index in range(25_000)],
            "street_class": rng.choice(["primary", "tertiary", "local", "path"], 25_000),
        }
    )
    lon, lat = rng.uniform((116.2, 39.8), (116.6, 40.1), (40_000, 2)).T
    shapes = shapely.buffer(shapely.points(lon, lat)[:12_000], 0.002, quad_segs=3)
    land_use = pd.DataFrame(
        {"land_use": rng.choice(list(LAND_USES), len(shapes)), "geometry": shapely.to_wkb(shapes)}
    )
    zones = land_use[:3000].assign(zone_id=lambda rows: rows.index.astype(str))
    frames = {"streets": streets, "land_use": land_use, "zones": zones}
    basemap = Basemap.from_frames(lon, lat, frames=frames)
    classes = ColourClasses.build_sequential([0, 100])
    views = {
        (str(index),): maps.build_cell_view(
            lon[:cell_count], lat[:cell_count], rng.uniform(0, 100, cell_count), 100, classes, ""
        )
        for index, cell_count in enumerate([8000] * 27 + [40_000] * 6)
    }
    figure = basemap.build_figure("", "", views, ["Layer"])
    other_figures_mb = 4
    page = render_page("", "", [Section("", blocks=[figure])], private=False)
    assert len(page.encode()) < (15 - other_figures_mb) * 1e6
    assert "local_street" in {layer.kind for layer in basemap.spec["layers"]}


def test_summary_precedes_scripts_and_quotes_first_finding_of_each_section():
    sections = [
        Section(name, findings=[f"{name} one.", f"{name} two."], question=Question.TRAVEL)
        for name in ("Walking", "Cycling")
    ]
    page = render_page("", "", sections, private=False, group_by_question=True)
    summary = page[: page.index('class="chapter"')]
    assert "Walking one." in summary and "Cycling one." in summary
    assert "two." not in summary and "<script" not in summary


def test_unanswered_questions_share_one_note_and_have_no_chapter():
    sections = [
        Section("Homes", question=Question.HOMES, missing="Add signalling."),
        Section("Trips", question=Question.TRAVEL, missing="Add signalling."),
        Section("Libraries", question=Question.ACCESS),
    ]
    page = render_page("", "", sections, private=False, group_by_question=True)
    assert "Not available: Homes · Trips.</strong> Add signalling." in page
    assert page.count('class="chapter"') == 1


def test_geometry_keeps_one_feature_for_each_shape():
    ring = shapely.box(0, 0, 3, 3).difference(shapely.box(1, 1, 2, 2))
    collection = shapely.GeometryCollection([shapely.Point(0, 0), shapely.MultiPolygon([ring] * 2)])
    geometry = Geometry.from_polygons(
        [None, collection, shapely.Point(1, 1), shapely.box(0, 0, 1, 1)]
    )
    assert [counts.tolist() for counts in geometry.lengths] == [[5] * 5, [2, 2, 1], [0, 2, 0, 1]]


def test_density_preserves_mass_and_position_across_antimeridian():
    squares = pd.DataFrame(
        {"lon": [179.999, -179.995], "lat": 60, "value": [30, 70], "side_m": [200, 1600]}
    )
    density = Density.from_squares(squares)
    pixel_km = np.diff(density.lat)[0] * METRES_PER_DEGREE / 1000
    assert density.values.sum() * pixel_km**2 == pytest.approx(100, rel=0.01)
    (peak_band,) = density.trace_bands([density.values.max() / 2])
    assert (peak_band.centroid.x % 360, peak_band.centroid.y) == pytest.approx(
        (179.999, 60), abs=5e-4
    )


def test_basemap_opens_on_people_and_not_on_outliers():
    basemap = Basemap.from_frames([10, 10.05, 11], [50, 50.05, 51], weights=[60, 39, 1])
    assert basemap.bounds == pytest.approx((10, 50, 10.05, 50.05))


def test_sequential_classes_use_round_breaks_and_skip_nan():
    classes = ColourClasses.build_sequential([0, 130])
    assert classes.edges == [1, 2, 5, 10, 20, 50, 100]
    assert classes.classify_values([np.nan, 0.5, 1, 7, 130]).tolist() == [0, 0, 1, 3, 7]


@pytest.mark.parametrize("min_limit", [1, 2, 3, 5])
def test_diverging_classes_keep_small_change_neutral(min_limit):
    classes = ColourClasses.build_diverging([0.004], min_limit)
    assert min_limit <= classes.edges[-1] < 2.5 * min_limit
    assert classes.classify_values([0.004]).tolist() == [4]


def test_merged_row_fills_cells_without_finer_row():
    blocks = [(slice(0, 1), slice(0, 1), 9.0), (slice(0, 2), slice(0, 2), 4.0)]
    assert disaggregate_blocks(blocks, np.array([[True, True], [True, False]])).tolist() == [
        [9, 2],
        [2, 0],
    ]


def test_sequential_classes_start_at_minimum():
    assert ColourClasses.build_sequential([12, 130]).edges == [10, 20, 50, 100]


def test_linear_classes_separate_values_of_narrow_range():
    classes = ColourClasses.build_linear([21, 24, 27, 30, np.nan])
    assert classes.edges == [20, 22, 24, 26, 28, 30, 32]


def test_polygon_below_first_class_differs_from_missing_one():
    shapes, classes = [shapely.box(0, 0, 1, 1)] * 2, ColourClasses.build_sequential([0, 130])
    (layer,) = maps.build_polygon_view(shapes, [0.2, np.nan], classes, "").layers
    assert layer.classes.classify_values(layer.properties["value"]).tolist() == [1, 0]
