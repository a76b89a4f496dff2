import os
from pathlib import Path

import pytest

from tests.browser import launch_page
from urban_resources.home import Home

# The suite runs one process on each core, so idle BLAS threads would only spin.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def real_data():
    directory = os.environ.get("URBAN_REAL_DATA")
    if not directory:
        pytest.skip("URBAN_REAL_DATA is not set to the directory of the public datasets")
    return Path(directory)


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path / "home")


@pytest.fixture(scope="module")
def short_training():
    from tests.support import shorten_training

    with shorten_training():
        yield


@pytest.fixture
def page():
    with launch_page() as page:
        yield page
