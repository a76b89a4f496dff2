import numpy as np
import pandas as pd
import pytest

from tests.culture.factories import make_checkins, make_points
from tests.support import run_cli, write_inbox_file, write_settings
from urban_resources.home import Home

CITY = "example"
UNSAFE_CATEGORY = "=1+1<script>zoo"


@pytest.fixture(scope="module")
def city_home(tmp_path_factory):
    """All venues are at the origin. Four gym fans live there, and all other fans 8 km east."""
    home = Home(tmp_path_factory.mktemp("whatif"))
    checkins = []
    for category, hour, home_xs in [
        ("Gym", 7, [0] * 4 + [8000] * 3),
        ("Library", 15, [8000] * 5),
        (UNSAFE_CATEGORY, 20, [8000] * 3),
    ]:
        for index, x in enumerate(home_xs):
            checkins.append(make_checkins(f"{hour}-{index}", category, 0, 0, 20, hour, f"00{hour}"))
            checkins.append(make_checkins(f"{hour}-{index}", "Bakery", x, 0, 20, 12))
    write_settings(home, CITY, "culture: {sites: {reach_m: 800}}", "UTC")
    write_inbox_file(home, CITY, "checkins/all.csv", pd.concat(checkins))
    run_cli(home, "run", "--until", "site_priorities")
    return home


def run_whatif(home, directory, content, fails=False):
    (path := directory / "plan.csv").write_text(content, encoding="utf-8")
    return run_cli(home, "whatif", path, fails=fails)


def get_output_path(home, name):
    return home.get_city_directory(CITY) / "whatif" / "plan" / name


def format_position(x):
    return "{lon},{lat}".format(**make_points(x, 0).iloc[0])


def test_opening_and_closing_match_closed_form(city_home, tmp_path, page):
    content = (
        "action,venue_id,category,lon,lat\n"
        "close,007,,,\n"
        f"Open,,fitness_centre,{format_position(8800)}\n"
        f"open,,Bakery,{format_position(8000)}\n"
    )
    output = run_whatif(city_home, tmp_path, content)
    summary = pd.read_csv(get_output_path(city_home, "patterns.csv"))
    opening_gain = 3 * np.exp(-1 / 2)
    gym_row = summary.drop(columns=["pattern", "name"]).iloc[1].tolist()
    assert gym_row == pytest.approx([1, 1, 3, 7 - opening_gain, opening_gain - 4, 3, 4], abs=0.001)
    assert summary.gain[::2].tolist() == [0, 0]
    assert "no pattern has their category: 3." in output
    assert summary.name[0].startswith(f"'{UNSAFE_CATEGORY}")
    cells = pd.read_csv(get_output_path(city_home, "cells.csv"))
    assert cells.served_change.sum() * 0.16 == pytest.approx(opening_gain - 4, abs=0.05)

    page.goto(get_output_path(city_home, "map.html").as_uri())
    page.wait_for_selector("body[data-drawn]")
    assert f"1. {UNSAFE_CATEGORY}" in page.inner_text("table")
    assert not city_home.get_published_directory(CITY).exists()


def test_gains_match_site_priorities(city_home, tmp_path):
    run_whatif(city_home, tmp_path, run_cli(city_home, "sql", "FROM site_priorities"))
    gains = pd.read_csv(get_output_path(city_home, "patterns.csv")).gain
    expected_gains = pd.read_csv(tmp_path / "plan.csv").groupby("pattern").gain.sum()
    assert gains.tolist() == pytest.approx(expected_gains.tolist())
    assert gains.min() > 1


def test_closure_matches_by_position_and_category(city_home, tmp_path):
    content = f"action,category,lon,lat\nclose,library,{format_position(60)}\n"
    run_whatif(city_home, tmp_path, content)
    assert pd.read_csv(get_output_path(city_home, "patterns.csv")).closed.tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("", "has no venue"),
        ("action,venue_id\n", "has no venue"),
        ("action,venue_id\nclose,007\nshut,007\n", "Row 2 has an action that is neither"),
        ("action,venue_id\nclose,7\n", "Row 1 closes a venue that is not in"),
        ("action,lon,lat\nclose,116.5,39.9\n", "Row 1 closes a venue that is not in"),
        ("action,category\nopen,Gym\n", "Row 1 opens a venue with no lon and lat"),
        ("status,category,lon,lat\nClose,Gym,116.4,39.9\n", "Row 1 has a close action outside"),
        ("category,lon,lng,lat\nGym,116.4,116.4,39.9\n", "ambiguous: category, lon, lng, lat. The"),
        ("lon,lat\n116.4,39.9\n", "Row 1 opens a venue with no category"),
        ("category,lon,lat\nGym,39.9,116.4\n", "Row 1 has no valid WGS84"),
        ("category,lon,lat\nGym,-74,40.7\n", "Row 1 is over 150 km"),
        ("category,lon,lat\nGym,116.4,40.75\n", "Row 1 is over 94 km from the nearest person"),
        ("pattern,lon,lat\n9,116.4,39.9\n", "Row 1 has a pattern that is not in"),
    ],
)
def test_invalid_file_fails_with_path_and_reason(city_home, tmp_path, content, expected_message):
    output = run_whatif(city_home, tmp_path, content, fails=True)
    assert "plan.csv" in output and expected_message in output


def test_city_without_patterns_fails_with_reason(home, tmp_path):
    write_settings(home, CITY)
    run_cli(home, "run")
    output = run_whatif(home, tmp_path, "action,venue_id\nclose,7\n", fails=True)
    assert "no cultural patterns" in output
