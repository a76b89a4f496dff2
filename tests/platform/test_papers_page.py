"""The queries and settings that docs/papers.md gives exist and work."""

import re
from pathlib import Path

import pytest

from urban_assets.landing.warehouse import prepare_warehouse
from urban_assets.querying import query
from urban_assets.settings import Settings
from urban_assets.settings.assignments import apply_assignments
from urban_assets.settings.loading import parse_settings

PAGE = (Path(__file__).parents[2] / "docs/papers.md").read_text(encoding="utf-8")
QUERIES = re.findall(r"`((?:SELECT|PIVOT) [^`]+)`", PAGE)


def test_queries_run(home):
    """The test of the demo also checks that each has rows."""
    prepare_warehouse(home)
    counts = ", ".join(f"(SELECT count(*) FROM ({sql}))" for sql in QUERIES)
    assert query(home, f"SELECT {counts}").shape == (1, len(QUERIES))


def test_settings_exist_and_variants_are_valid():
    values = Settings(timezone="UTC").model_dump()
    keys = re.findall(r"`([a-z]+\.[a-z_.]+)[`:]", PAGE)
    assert len(keys) > 15
    for key in keys:
        section = values if key.partition(".")[0] in values else values["culture"]
        for name in key.split("."):
            section = section[name]
    for assignments in re.findall(r"^urban variant \w+ (.*)", PAGE, re.MULTILINE):
        text = apply_assignments("timezone: UTC", assignments.split())
        assert parse_settings(text) != Settings(timezone="UTC")


@pytest.mark.parametrize(("paper", "last_figure", "diagrams"), [(1, 9, "1234"), (2, 10, "13")])
def test_every_figure_has_a_query(paper, last_figure, diagrams):
    section = re.search(rf"^## Paper {paper}.*?(?=^## )", PAGE, re.MULTILINE | re.DOTALL)[0]
    titles = re.findall(r"^\| Figures? ([^,]+),.*`(?:SELECT|PIVOT) ", section, re.MULTILINE)
    numbers = {*re.findall(r"\d+", " ".join(titles)), *diagrams}
    assert numbers == set(map(str, range(1, last_figure + 1)))
