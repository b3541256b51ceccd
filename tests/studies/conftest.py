import shutil
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from tests import files
from tfmedseg import model_folder
from tfmedseg.cli.app import app


@pytest.fixture(scope="session")
def command():
    """Runs the command line in this process. Users' mistakes come out as exceptions."""

    def run(*arguments):
        done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return done

    return run


@pytest.fixture(scope="session")
def copy_preset():
    """Stands in for a run without training one: the threshold changes the masks."""

    def copy(folder, seed, threshold=0.5, **options):
        shutil.copytree(model_folder.locate(files.PRESET), folder)
        info = model_folder.read_info(folder)
        training = {**info.training, "seed": seed, "options": options}
        model_folder.write_info(folder, replace(info, threshold=threshold, training=training))
        return folder

    return copy
