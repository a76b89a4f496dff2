import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from tests.platform.helpers import query_rows
from tests.platform.test_papers_page import QUERIES
from tests.support import run_cli
from urban_assets.landing.warehouse import SCHEMAS
from urban_assets.simulate.scenario import Scenario
from urban_assets.simulate.write import write_city

ROOT = Path(__file__).parents[2]
TABLES_WITHOUT_DEMO_INPUT = {
    *("user_attributes", "checkin_user_attributes", "water", "place_names", "candidates"),
    *("survey_trips", "survey_shares", "survey_scores", "survey_comparison", "calibration_factors"),
    *("through_trips", "zone_anomalies"),
}


def test_generated_pages_are_up_to_date():
    for path, expected in runpy.run_path(str(ROOT / "docs/generate.py"))["build_pages"]().items():
        assert path.read_text(encoding="utf-8") == expected, "run `make docs`"


def test_relative_links_resolve():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


@pytest.mark.slow
def test_demo_fills_every_table(home):
    assert run_cli(home, "demo").endswith(
        f"{home.get_published_directory('demo') / 'report.html'}\n"
    )
    empty_tables = {name for name in SCHEMAS if not query_rows(home, f"FROM {name} LIMIT 1")}
    assert empty_tables == TABLES_WITHOUT_DEMO_INPUT
    assert [sql for sql in QUERIES if not query_rows(home, sql)] == []


@pytest.mark.slow
def test_tutorial_produces_site_list(tmp_path):
    input_directory = tmp_path / "input"
    write_city(
        Scenario(users=1000, days=14, fan_share=0.3, signalling=False), input_directory, None
    )
    checkins = pd.concat(
        pd.read_csv(path, dtype=str) for path in input_directory.glob("checkins/*.csv")
    )
    checkins.to_csv(tmp_path / "checkins.csv", index=False)
    shutil.copy(input_directory / "venues/venues.csv", tmp_path)

    script = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.S))
    search_path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": search_path, "URBAN_HOME": ""}
    subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=environment, check=True)

    sites = pd.read_csv(tmp_path / "sites.csv")
    assert sites["name"].nunique() >= 3 and sites["rank"].max() == 10 and sites["gain"].min() > 0
    assert (tmp_path / "data/published/nanjing/report.html").exists()
