"""The documented Python examples, executed on one small simulated city."""

import doctest
import json
import re
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import matplotlib
import pandas as pd
import pyarrow as pa
import pytest

import urban_assets as ua
from tests.mobility.test_api import get_api_schema
from tests.support import run_cli, write_settings
from urban_assets.simulate.scenario import Scenario
from urban_assets.simulate.write import write_city
from urban_assets.tables import TABLES
from urban_resources.home import Home

ROOT = Path(__file__).parents[2]
NOTEBOOK = json.loads((ROOT / "docs/walkthrough.ipynb").read_text(encoding="utf-8"))
CODE_CELLS = [cell for cell in NOTEBOOK["cells"] if cell["cell_type"] == "code"]
CITY = "springfield"


@pytest.fixture(scope="module")
def simulated_home(tmp_path_factory):
    """Return a home with 2 days of signalling, and the 14 days of check-ins that fans need."""
    home = Home(tmp_path_factory.mktemp("walkthrough") / "data")
    scenario = Scenario(users=100, days=14, fan_share=0.5)
    write_city(replace(scenario, signalling=False), home.inbox / CITY, None)
    write_city(replace(scenario, days=2, checkins=False), home.inbox / CITY, None)
    write_settings(home, CITY, "publish: {interval: never}")
    run_cli(home, "run")
    return home


@pytest.fixture(scope="module")
def notebook_variables(simulated_home):
    variables = {}
    with chdir(simulated_home.root.parent), matplotlib.rc_context({"backend": "agg"}):
        for cell in CODE_CELLS:
            exec(compile("".join(cell["source"]), f"<cell {cell['id']}>", "exec"), variables)
    return variables


def read_python_example(page):
    return re.search(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.S)[1]


def normalise_rows(table, frame):
    """Cast `frame` to the schema of `table`, and sort its distinct rows."""
    schema = get_api_schema(table)
    rows = pa.Table.from_pandas(frame[schema.names], preserve_index=False).cast(schema)
    return rows.to_pandas().drop_duplicates().sort_values(schema.names, ignore_index=True)


def test_notebook_has_unique_cell_ids_no_outputs_and_valid_links():
    cells = NOTEBOOK["cells"]
    assert len({cell["id"] for cell in cells}) == len(cells)
    assert all(cell["outputs"] == [] and cell["execution_count"] is None for cell in CODE_CELLS)
    text = "".join(line for cell in cells if cell not in CODE_CELLS for line in cell["source"])
    targets = re.findall(r"\]\(([^)#]+)", text)
    assert targets and all((ROOT / "docs" / target).exists() for target in targets)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("table_name", "expression"),
    {
        "raw_mps": "records",
        "stay_chains": "stays",
        "trips": "trips",
        "user_anchors": "anchors",
        "uaim_predictions": "purposes",
        "tlda_patterns": "model.patterns_",
        "pattern_names": "model.names_",
        "user_patterns": "model.user_patterns_",
    }.items(),
)
def test_notebook_result_equals_table_of_urban_run(
    simulated_home, notebook_variables, table_name, expression
):
    table = TABLES[table_name]
    expected = normalise_rows(table, ua.query(simulated_home, f"FROM {table_name}"))
    actual = normalise_rows(table, eval(expression, notebook_variables))
    assert len(expected) > 0
    pd.testing.assert_frame_equal(actual, expected)


@pytest.mark.slow
def test_reference_page_example_runs(notebook_variables):
    variables = {name: notebook_variables[name] for name in ("records", "checkins")}
    variables["polygons"] = notebook_variables["land_use"]
    exec(read_python_example("docs/api.md"), variables)
    assert {"H", "W", "S"} <= set(variables["stays"]["activity"])
    assert set(variables["trips"]["origin_stay_id"]) < set(variables["stays"]["stay_id"])
    assert len(variables["trips"]) > 0 and variables["patterns"].k_ >= 3


@pytest.mark.slow
def test_readme_example_runs(simulated_home, monkeypatch):
    monkeypatch.chdir(simulated_home.root.parent)
    variables = {}
    exec(read_python_example("README.md").replace("nanjing", CITY), variables)
    assert {"H", "W", "S"} <= set(variables["purposes"]["activity"])


@pytest.mark.slow
@pytest.mark.parametrize("function", [ua.run, ua.query])
def test_docstring_example_that_needs_a_home_runs(simulated_home, monkeypatch, function):
    monkeypatch.chdir(simulated_home.root.parent)
    [example] = doctest.DocTestParser().get_examples(function.__doc__.replace("nanjing", CITY))
    with matplotlib.rc_context({"backend": "agg"}):
        result = eval(example.source, {function.__name__: function})
    assert repr(result) == example.want.strip() if example.want else result.has_data()
