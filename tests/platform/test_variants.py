import shutil

import pandas as pd
import pytest

from tests.culture.factories import make_three_pattern_checkins
from tests.support import run_cli, write_inbox_file, write_settings
from urban_assets.errors import UserError
from urban_assets.landing.erasure import erase_user
from urban_assets.landing.warehouse import lock_city
from urban_assets.querying import query
from urban_assets.settings.assignments import apply_assignments
from urban_assets.settings.loading import parse_settings
from urban_resources.home import Home

CITY = "example"
ASSIGNMENT = "culture.patterns={min_k: 2, max_k: 2, sweeps: 10}"


def read_main_files(home):
    """Return the content of every file of the city, except those of its variants."""
    directories = home.inbox, home.root / "published", home.get_city_directory(CITY)
    paths = (path for directory in directories for path in directory.rglob("*"))
    return {
        path: path.read_bytes()
        for path in paths
        if path.is_file() and "variants" not in path.relative_to(home.root).parts
    }


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("home"))
    write_settings(home, CITY, "culture: {patterns: {max_k: 4, sweeps: 10}}", "UTC")
    write_inbox_file(home, CITY, "checkins/all.csv", make_three_pattern_checkins())
    run_cli(home, "run", "--until", "tlda_patterns")
    files = read_main_files(home)
    return home, files, run_cli(home, "variant", "Two-Patterns", ASSIGNMENT)


@pytest.fixture
def variant_home(first_run, tmp_path):
    return Home(shutil.copytree(first_run[0].root, tmp_path / "home"))


def test_variant_reports_differences_and_leaves_main_results(first_run):
    home, files, output = first_run
    assert read_main_files(home) == files
    rows = [line.split() for line in output.splitlines()]
    assert ["Cultural", "patterns", "3", "2", "-33.3%"] in rows
    assert ["user_mixtures", "36", "24", "24"] in rows
    assert "recomputed 8 of" in output and "fan_visits" not in output
    assert not list(home.root.rglob("published"))


def test_variant_is_queried_beside_main_tables(first_run):
    views = "pattern_names", '"Two-Patterns".pattern_names', '"two-patterns".fan_visits'
    sql = "SELECT " + ", ".join(f"(SELECT count(*) FROM {view})" for view in views)
    assert query(first_run[0], sql).to_numpy().tolist() == [[3, 2, 252]]


def test_variant_is_listed_shown_again_and_removed(variant_home, first_run):
    assert run_cli(variant_home, "variant") == f"{CITY}: two-patterns '{ASSIGNMENT}'\n"
    assert first_run[2].endswith(run_cli(variant_home, "variant", "two-patterns"))
    run_cli(variant_home, "variant", "two-patterns", "--remove")
    assert "no variants" in run_cli(variant_home, "variant")
    assert "has no variant" in run_cli(variant_home, "variant", "two-patterns", fails=True)
    assert len(query(variant_home, "FROM fan_visits")) == 252


@pytest.mark.slow
def test_stay_radius_variant_has_both_results(home):
    times = pd.date_range("2024-01-03", periods=144, freq="20min")
    lon = [120.05 if 9 <= time.hour < 17 else 120.0 for time in times]
    records = pd.DataFrame({"user_id": "a", "time": times, "lon": lon, "lat": 30.0})
    write_settings(home, CITY)
    write_inbox_file(home, CITY, "signalling/days.csv", records)
    run_cli(home, "run", "--until", "stay_chains")
    output = run_cli(home, "variant", "r300", "stays.radius_m=300")
    assert ["stay_chains", "6", "6", "6"] in [line.split() for line in output.splitlines()]
    sql = "SELECT DISTINCT radius_m = 300 FROM {}.stay_chains"
    results = [query(home, sql.format(name)).to_numpy().tolist() for name in ("main", "r300")]
    assert results == [[[False]], [[True]]]


def test_erasure_deletes_variants(variant_home):
    with lock_city(variant_home, CITY) as store:
        erase_user(store, CITY, "Gym0")
    assert "no variants" in run_cli(variant_home, "variant")
    for path in variant_home.warehouse.glob("cities/**/*.parquet"):
        assert "Gym0" not in set(pd.read_parquet(path).get("user_id", []))


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["../main", "seed=1"], "cannot name a variant"),
        (["seed=1"], "cannot name a variant"),
        (["Main", "seed=1"], "is reserved"),
        (["two-patterns", "seed"], "Expected KEY=VALUE"),
        (["two-patterns", "stays.radius=300"], "Did you mean `stays.radius_m`?"),
        (["two-patterns", "seed=-1"], "`seed`: Input should be greater"),
        (["two-patterns", "seed=" + "[" * 5000], "not valid YAML"),
        (["two-patterns", "seed=1", "--remove"], "no KEY=VALUE"),
    ],
)
def test_invalid_arguments_fail_and_keep_variant(first_run, arguments, expected_message):
    assert expected_message in run_cli(first_run[0], "variant", *arguments, fails=True)
    assert ASSIGNMENT in run_cli(first_run[0], "variant")


def test_assignments_keep_text_and_other_settings():
    text = "timezone: UTC\nseed: 3\ncells: &same {crs: gcj02}\ncheckins: *same\n"
    assignments = ["seed=", "cells.crs=wgs84", "categories.same_as={007: 'a=b', 图书馆: no}"]
    settings = parse_settings(apply_assignments(text, assignments))
    assert settings.seed == 0 and settings.categories.same_as == {"007": "a=b", "图书馆": "no"}
    assert settings.checkins == parse_settings(text).checkins != settings.cells
    with pytest.raises(UserError, match="`timezone` is missing"):
        apply_assignments(text, ["timezone="])
