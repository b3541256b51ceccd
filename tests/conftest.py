from pathlib import Path

import pytest

import tfmedseg
from tests import files


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not beside this checkout")
    return folder


@pytest.fixture(scope="session")
def segmenter():
    return tfmedseg.Segmenter.load(files.PRESET, "litert")
