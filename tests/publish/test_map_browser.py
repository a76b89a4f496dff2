"""The map component and the downloads, on a small page in a browser."""

import json
from io import StringIO
from xml.etree import ElementTree

import pandas as pd
import pytest
import shapely

from tests.browser import launch_page, open_page, read_download
from urban_assets.publish.page import charts, maps
from urban_assets.publish.page.basemap import Basemap
from urban_assets.publish.page.blocks import Figure, Section, TableBlock
from urban_assets.publish.page.palette import ColourClasses
from urban_assets.publish.page.render import render_page

PROVENANCE = {"version": "1.2.3", "seed": 7, "settings": {"publish.min_people": 20}}
SITE = [10.004], [50.0005]
MAP_COUNT = 6


def make_basemap():
    street = shapely.LineString([(9.98, 50), (10.02, 50)])
    frames = {
        "streets": {
            "name": "Harbour Road",
            "street_class": "primary",
            "geometry": street.wkb,
            "source": "osm",
        },
        "water": {"geometry": shapely.box(9.9, 49.9, 10.1, 49.995).wkb},
        "place_names": {
            "name": "Old Town",
            "kind": "suburb",
            "rank": 3,
            "lon": 10.0,
            "lat": 50.006,
        },
    }
    frames = {name: pd.DataFrame([row]) for name, row in frames.items()}
    return Basemap.from_frames([10], [50], frames=frames)


@pytest.fixture(scope="module")
def page_path(tmp_path_factory):
    basemap = make_basemap()
    cells = maps.build_cell_view(
        [10, 10.01], [50, 50], [12.34, 56], 400, ColourClasses.build_sequential([0, 60]), "People"
    )
    site = maps.build_marker_view(*SITE, ["1"], "Site", names=basemap.describe_locations(*SITE))
    bars = pd.Series([3.5, 1], ["=SUM(A1)", 'Park, "east"'])
    blocks = [
        *(
            basemap.build_figure(f"Map {index}", "", {(): cells + site})
            for index in range(MAP_COUNT)
        ),
        Figure("Bars", "", {(): charts.build_bar_chart(bars, ["", ""], "Visits")}),
        TableBlock("Totals", "", ["Zone", "Trips"], [["West", "1,200"]]),
    ]
    path = tmp_path_factory.mktemp("page") / "page.html"
    html = render_page(
        "Town", "", [Section("", blocks=blocks)], private=False, provenance=PROVENANCE
    )
    path.write_text(html, "utf-8")
    return path


@pytest.fixture(scope="module")
def map_page(page_path):
    with launch_page() as page:
        page.set_viewport_size({"width": 800, "height": 600})
        events = open_page(page, page_path)
        yield page
        assert events == []


def test_live_map_pans_and_zooms_by_keyboard_and_shows_values(map_page):
    element = map_page.locator(".map").first
    element.scroll_into_view_if_needed()
    element.and_(map_page.locator("[data-live]")).wait_for()
    element.hover()
    element.locator(".map-tooltip", has_text="People: 12.3").wait_for()
    camera = element.evaluate("element => element.map.getCamera()")
    scale = element.locator(".scale").text_content()
    map_page.emulate_media(reduced_motion="reduce")
    element.locator("canvas").press("ArrowRight")
    element.get_by_label("Zoom in").press("Enter")
    moved_camera = element.evaluate("element => element.map.getCamera()")
    assert moved_camera["center"][0] > camera["center"][0] + 0.001
    assert moved_camera["zoom"] == pytest.approx(camera["zoom"] + 1)
    assert element.locator(".scale").text_content() != scale
    element.get_by_label("Reset the map").press("Enter")
    assert element.evaluate("element => element.map.getCamera()") == camera


def test_off_screen_map_releases_webgl_context_and_stays_drawn(map_page):
    first_map, last_map = map_page.locator(".map").first, map_page.locator(".map").last
    last_map.scroll_into_view_if_needed()
    last_map.locator("canvas").wait_for()
    first_map.locator("canvas").wait_for(state="detached")
    assert map_page.locator("canvas").count() <= 3
    assert "Harbour Road" in first_map.locator(".map-static").text_content()


def test_map_svg_has_names_water_legend_credit_and_provenance(map_page):
    svg = ElementTree.fromstring(
        read_download(map_page, map_page.get_by_label("Download SVG: Map 5"))
    )
    texts = {element.text for element in svg.iterfind(".//{*}text")}
    assert {"Harbour Road", "Old Town", "People", "10 to 20"} <= texts
    site_rows = svg.iterfind(".//{*}g[@data-source='marker']/{*}text")
    assert " ".join(dict.fromkeys(row.text for row in site_rows)) == "Harbour Road, Old Town 1"
    assert any("OpenStreetMap contributors" in text for text in texts)
    assert svg.find(".//{*}g[@data-source='water']/{*}path") is not None
    assert json.loads(svg.find("{*}metadata").text).items() >= PROVENANCE.items()


def test_chart_svg_has_labels_as_text(map_page):
    svg = ElementTree.fromstring(
        read_download(map_page, map_page.get_by_label("Download SVG: Bars"))
    )
    assert {"Bars", "Visits", 'Park, "east"'} <= set(svg.itertext())


@pytest.mark.parametrize(
    ("title", "expected_columns"),
    [
        ("Map 5", {"lon": [10, 10.01, 10.004], "layer": ["People", "People", "Site"]}),
        ("Bars", {"label": ["'=SUM(A1)", 'Park, "east"'], "Visits": [3.5, 1]}),
        ("Totals", {"Zone": ["West"], "Trips": [1200]}),
    ],
)
def test_csv_has_values_and_provenance(map_page, title, expected_columns):
    text = read_download(map_page, map_page.get_by_label(f"Download CSV: {title}"))
    table = pd.read_csv(StringIO(text))
    assert table[list(expected_columns)].to_dict("list") == expected_columns
    version, seed, settings = table.loc[0, list(PROVENANCE)]
    assert [version, seed, json.loads(settings)] == list(PROVENANCE.values())
