"""The names that `urban_assets` exports, and their docstrings."""

import doctest
import inspect
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest
from docstring_parser import google

import urban_assets as ua

HEAVY_LIBRARIES = {"dagster", "duckdb", "numba", "numpy", "pandas", "pyarrow", "pydantic", "torch"}
PUBLIC_OBJECTS = {name: getattr(ua, name) for name in ua.__all__}
PUBLIC_METHODS = {
    f"{class_name}.{name}": method
    for class_name, public_class in PUBLIC_OBJECTS.items()
    if inspect.isclass(public_class)
    for name, method in inspect.getmembers(public_class, inspect.isfunction)
    if not name.startswith("_")
}
# Named tuples are only returned, and the example of the function that returns one covers it.
NAMES_WITH_EXAMPLES = [
    name for name, value in PUBLIC_OBJECTS.items() if not hasattr(value, "_fields")
]


def test_every_name_of_the_api_modules_is_exported():
    paths = Path(ua.__file__).parent.glob("*/*api.py")
    modules = [import_module(f"urban_assets.{path.parent.name}.{path.stem}") for path in paths]
    expected = {
        name: getattr(module, name) for module in modules for name in getattr(module, "__all__", ())
    }
    expected["run"] = import_module("urban_assets.running").run
    expected["query"] = import_module("urban_assets.querying").query
    assert expected == PUBLIC_OBJECTS, "update `_NAMES_BY_MODULE` in urban_assets/__init__.py"
    assert {name for name in dir(ua) if not name.startswith("__")} == expected.keys()


def test_unknown_name_raises_attribute_error():
    with pytest.raises(AttributeError, match="has no attribute 'find_stay'"):
        _ = ua.find_stay


@pytest.mark.parametrize(
    "arguments",
    [["-c", "import urban_assets as ua; dir(ua)"], ["-m", "urban_assets", "--help"]],
)
def test_import_and_help_load_no_heavy_library(arguments):
    command = [sys.executable, "-X", "importtime", *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    modules = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "urban_assets" in modules
    assert not modules & HEAVY_LIBRARIES


@pytest.mark.parametrize("name", PUBLIC_OBJECTS | PUBLIC_METHODS)
def test_docstring_documents_each_parameter_and_the_result(name):
    value = (PUBLIC_OBJECTS | PUBLIC_METHODS)[name]
    docstring = google.parse(value.__doc__)
    descriptions = {entry.arg_name.lstrip("*"): entry.description for entry in docstring.params}
    parameters = inspect.signature(value).parameters.keys() - {"self"}
    assert docstring.short_description
    assert not [parameter for parameter in parameters if not descriptions.get(parameter)]
    if inspect.isclass(value):
        assert any(entry.args[0] == "attribute" for entry in docstring.params)
    else:
        assert descriptions.keys() == parameters
        assert docstring.returns and docstring.returns.description


@pytest.mark.parametrize("name", NAMES_WITH_EXAMPLES)
def test_docstring_example_calls_the_function_and_passes(name):
    """Examples that need a home are skipped here, and run in test_walkthrough.py."""
    value = PUBLIC_OBJECTS[name]
    doctests = doctest.DocTestFinder().find(value, globs=dict(PUBLIC_OBJECTS))
    assert any(f"{name}(" in example.source for test in doctests for example in test.examples)
    assert not any(doctest.DocTestRunner().run(test).failed for test in doctests)
