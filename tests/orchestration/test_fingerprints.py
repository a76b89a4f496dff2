"""An asset's fingerprint must cover every setting that the asset reads."""

from collections import defaultdict

import dagster as dg
import pytest

from tests.support import run_cli, write_settings
from urban_assets.defs.assets import ASSET_GRAPH
from urban_assets.defs.resources import City
from urban_assets.landing.release_deferral import Deferral
from urban_assets.settings import Settings
from urban_assets.settings.section import Section
from urban_resources import io_manager
from urban_resources.home import Home

# No result depends on `compute`. `baseline_start` selects the inputs, whose fingerprints are
# included, and `retention` only decides when a release is due, which the planner always checks.
EXEMPT_PREFIXES = ("timezone", "compute", "baseline_start", "retention")


def list_section_prefixes(section=Settings, prefix=""):
    yield section, prefix
    for name, field in section.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, Section):
            yield from list_section_prefixes(field.annotation, f"{prefix}{name}.")


@pytest.fixture(scope="module")
def settings_read_by_asset(tmp_path_factory):
    """The settings that each asset's function and deferred call read, on a city with all inputs."""
    home = Home(tmp_path_factory.mktemp("home"))
    run_cli(home, "simulate", "town", "--users", 300, "--days", 3, "--labelled", 0.1)
    write_settings(home, "town", "culture: {fans: {min_checkins: 3}}")
    # The sources share one class, so a read of any is recorded under the first, `signalling`.
    prefixes = dict(reversed(list(list_section_prefixes())))
    read_settings, active_assets = defaultdict(set), []

    def record_attribute(section, name):
        value = object.__getattribute__(section, name)
        is_leaf = name in type(section).__pydantic_fields__ and not isinstance(value, Section)
        if is_leaf and active_assets and type(section) in prefixes:
            read_settings[active_assets[-1]].add(prefixes[type(section)] + name)
        return value

    get_settings, execute_deferred = City.settings.fget, io_manager.execute_deferred
    handle_output, detect_deferral = io_manager.DuckDBIOManager.handle_output, Deferral.detect

    def get_traced_settings(city):
        """Trace the asset's function from its first use of the settings."""
        active_assets.clear()
        settings = get_settings(city)
        active_assets.append(dg.AssetExecutionContext.get().assets_def.op.name)
        return settings

    def handle_untraced_output(*arguments):
        active_assets.clear()
        handle_output(*arguments)

    def detect_untraced_deferral(*arguments):
        """The inbox's state decides only when a release is due, which the planner always checks."""
        traced_assets = active_assets.copy()
        active_assets.clear()
        deferral = detect_deferral(*arguments)
        active_assets.extend(traced_assets)
        return deferral

    def execute_traced(deferred, dates, select_window, writers, *other_arguments):
        active_assets.append(next(iter(writers)))
        results = execute_deferred(deferred, dates, select_window, writers, *other_arguments)
        active_assets.clear()
        return results

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Section, "__getattribute__", record_attribute, raising=False)
        patch.setattr(City, "settings", property(get_traced_settings))
        patch.setattr(io_manager.DuckDBIOManager, "handle_output", handle_untraced_output)
        patch.setattr(io_manager, "execute_deferred", execute_traced)
        patch.setattr(Deferral, "detect", detect_untraced_deferral)
        run_cli(home, "run")
    return read_settings


def find_undeclared_settings(read_settings, declared_settings):
    covered_prefixes = (*EXEMPT_PREFIXES, *declared_settings)
    return {
        name
        for name in read_settings
        if not any(name == prefix or name.startswith(f"{prefix}.") for prefix in covered_prefixes)
    }


@pytest.mark.parametrize("node", ASSET_GRAPH.nodes, ids=lambda node: node.name)
def test_fingerprint_covers_the_settings_that_are_read(settings_read_by_asset, node):
    read_settings = settings_read_by_asset[node.name]
    assert find_undeclared_settings(read_settings, node.settings) == set()
    if node.settings:
        assert find_undeclared_settings(read_settings, []), "the trace recorded no setting"
