"""Helpers for tests that operate on a home directory."""

from unittest import mock

import pandas as pd
from click.testing import CliRunner

from urban_assets.cli.main import urban as urban_command
from urban_resources.home import Home


def run_cli(home, *arguments, fails=False):
    """Run a command in this process, and return its output."""
    root = home.root if isinstance(home, Home) else home
    result = CliRunner().invoke(
        urban_command, [*map(str, arguments), "--home", str(root)], catch_exceptions=False
    )
    assert (result.exit_code != 0) == fails, result.output
    assert "Traceback" not in result.output, result.output
    return result.output


def write_inbox_file(home, city, path, content):
    """Write text, bytes or a frame to a city's inbox."""
    target_path = home.inbox / city / path
    target_path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, pd.DataFrame):
        content = content.to_csv(index=False)
    target_path.write_bytes(content.encode() if isinstance(content, str) else content)
    return target_path


def write_settings(home, city, text="", timezone="Asia/Shanghai"):
    """Write city.yaml, with `compute.settle_s` set to 0."""
    write_inbox_file(
        home, city, "city.yaml", f"timezone: {timezone}\ncompute: {{settle_s: 0}}\n{text}\n"
    )


def shorten_training():
    """Return a patch that trains for 20 steps, for tests that do not measure accuracy."""
    from urban_assets.activity import training

    return mock.patch.object(training, "MAX_STEP_COUNT", 20)
