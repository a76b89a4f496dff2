"""The labelling page loses no label, and is usable on a phone and without a mouse."""

import json

import pandas as pd
import pytest
import shapely

from tests.browser import (
    PHONE_VIEWPORT,
    find_serious_violations,
    launch_page,
    open_page,
    read_download,
)
from tests.datasets import make_datasets
from urban_assets.publish.labelling import LAYER_TABLES, write_labelling_page
from urban_assets.settings import Settings
from urban_assets.tables import TABLES
from urban_assets.tables.geography import STREETS
from urban_assets.tables.mobility import STAY_PLACES

TIMEZONE = "Asia/Shanghai"
DAY_START = pd.Timestamp("2024-01-03", tz=TIMEZONE)
SPANS_MIN = [(-519, 0), (0, 21), (60, 120), (180, 1440), (1440, 1500)]
"""The first and the last are the parts of stays on the neighbouring dates."""
VENUES = pd.DataFrame({"lon": [120.001], "lat": 30.0, "category": "Bakery", "activity": "S"})


def make_stays():
    rows = [
        (f"user{index}", *(DAY_START + pd.Timedelta(minutes=minute) for minute in span))
        for index in range(20)
        for span in SPANS_MIN
    ]
    stays = pd.DataFrame(rows, columns=["user_id", "started_at", "finished_at"])
    return stays.assign(
        date=stays.started_at.dt.date,
        stay_id=stays.index,
        chain_index=stays.index // len(SPANS_MIN),
        lon=120 + stays.index % len(SPANS_MIN) / 100 - 0.01,
        **{"lat": 30.0, "radius_m": 300.0, "place_days": 2, "days_seen": 3, "anchor": None},
    )


@pytest.fixture
def write_page(tmp_path):
    def write(user_indices=range(20), streets=None, language="en"):
        stays, path = make_stays(), tmp_path / "label.html"
        tables = [STAY_PLACES, *(TABLES[name] for name in LAYER_TABLES)]
        datasets = make_datasets(tmp_path, tables, {STAY_PLACES: stays, STREETS: streets})
        sample = stays[stays.chain_index.isin(user_indices) & (stays.date == DAY_START.date())]
        sample = sample.assign(chain_index=pd.factorize(sample.user_id)[0])
        settings = Settings(timezone=TIMEZONE, language=language)
        write_labelling_page(path, "city", sample, VENUES, datasets, settings)
        return path

    return write


@pytest.fixture(scope="module")
def browser():
    with launch_page(has_webgl=False) as page:
        yield page.context.browser


@pytest.fixture
def open_tab(browser):
    """Return a function that opens a page as Ana. Its tabs share their storage."""
    context, event_lists = browser.new_context(), []

    def open_as_labeller(path):
        event_lists.append(open_page(tab := context.new_page(), path))
        tab.keyboard.type("Ana\n")
        return tab

    yield open_as_labeller
    context.close()
    assert not any(event_lists)


def save_labels(tab):
    lines = read_download(tab, tab.locator("#save")).splitlines()
    return [(row["user_id"], row["activity"]) for row in map(json.loads, lines)]


def test_older_tab_keeps_labels_of_newer_tab(write_page, open_tab):
    path = write_page()
    older_tab, newer_tab = open_tab(path), open_tab(path)
    newer_tab.keyboard.type("hsw" * 10)
    older_tab.keyboard.type("m")
    newer_tab.wait_for_function("store.getLabel(0) === 'M'")
    assert "".join(label for _, label in save_labels(older_tab)) == "MSW" + "HSW" * 9


def test_held_key_labels_once_and_work_resumes_after_skipped_stay(write_page, open_tab):
    tab = open_tab(path := write_page())
    assert "from Tue 15:21 to Wed 00:21: 9 h 0 min" in tab.inner_text("#description")
    tab.keyboard.press("ArrowRight")
    assert "from 01:00 to 02:00: 1 h 0 min" in tab.inner_text("#description")
    for _ in range(16):
        tab.keyboard.down("s")
    tab.keyboard.up("s")
    assert tab.inner_text("#progress") == "1 of 60 stays labelled"
    tab.close()
    assert "Stay 3, from Wed 03:00 to Thu 01:00: 22 h" in open_tab(path).inner_text("#description")


def test_new_sample_saves_labels_of_earlier_pages(write_page, open_tab, tmp_path):
    # A page of version 0.1, with a label in that version's storage format.
    data = {"id": "old", "stays": [{"user_id": "early", "time": "2024-01-01T00:00:00Z"}]}
    (tmp_path / "label.html").write_text(f"<script>const data = {json.dumps(data)};</script>\n")
    tab = open_tab(write_page([0, 1]))
    tab.evaluate("""localStorage.setItem("urban-labels-old-ana", '{"0": "G"}')""")
    tab.keyboard.type("hswm")
    write_page([1, 2])
    tab.reload()
    assert tab.inner_text("#progress") == "1 of 6 stays labelled"
    assert "earlier samples are saved with these: 4" in tab.inner_text("#notice")
    expected = [("early", "G"), ("user0", "H"), ("user0", "S"), ("user0", "W"), ("user1", "M")]
    assert sorted(save_labels(tab)) == expected


def test_page_without_streets_gives_coordinates_and_fits_a_phone(write_page, open_tab):
    tab = open_tab(write_page())
    tab.set_viewport_size(PHONE_VIEWPORT)
    assert "30.000, 120.000" in tab.inner_text("#location")
    assert "no file in osm/" in tab.inner_text("#missing-streets")
    assert tab.evaluate("document.documentElement.scrollWidth") <= PHONE_VIEWPORT["width"]
    assert not find_serious_violations(tab)
    box = tab.get_by_role("button", name="Sports").bounding_box()
    tab.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)  # No map covers it.
    tab.get_by_role("button", name="Medical").press("Enter")
    assert save_labels(tab) == [("user0", "G"), ("user0", "M")]


def test_page_names_street_in_the_language_of_the_city(write_page, open_tab):
    line = shapely.LineString([(119.99, 30.0005), (120.03, 30.0005)])
    streets = pd.DataFrame({"name": ["文三路"], "street_class": "primary", "geometry": line.wkb})
    tab = open_tab(write_page(streets=streets, language="zh"))
    assert "文三路" in tab.inner_text("#location") and "文三路" in tab.text_content("#stay-map")
    assert "2024年1月3日" in tab.inner_text("#heading")
    assert not tab.locator("#missing-streets").count()
