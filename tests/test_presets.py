"""The shipped weights, and model folders of earlier formats."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import tfmedseg
from tests import files
from tfmedseg import Segmenter
from tfmedseg.model_folder import PRESETS, preset_names, read_info, write_info
from tfmedseg.phantom import nuclei_phantom, ultrasound_phantom
from tfmedseg.training.run_folder import read_plan

FORMAT_1 = Path(__file__).parent / "fixtures/format-1"


@pytest.mark.parametrize("preset", preset_names())
def test_size_and_card(preset):
    assert sum(file.stat().st_size for file in (PRESETS / preset).iterdir()) <= 16e6
    assert "## Data and terms" in (PRESETS / preset / "README.md").read_text()


@pytest.mark.parametrize("preset", ["nuclei", "tumour-nuclei"])
def test_tiles_meet_without_seams(preset):
    image = nuclei_phantom((300, 1000))[0]
    segmenter = Segmenter.load(preset)
    whole = tfmedseg.load_model(preset)(segmenter.info.preprocessing.standardise(image)[None])[0]
    mask = np.argmax(whole, axis=-1) if whole.shape[-1] > 1 else np.greater(whole[..., 0], 0.5)
    assert mask.any()
    assert (segmenter.predict(image).mask == mask).mean() >= 0.995


def test_hippocampus_ignores_orientation_and_scale(shared, tmp_path):
    import nibabel

    path = shared / "hippocampus/imagesTr/hippocampus_001.nii.gz"
    segmenter, turn = Segmenter.load("hippocampus"), np.array([[2, -1], [0, 1], [1, -1]])
    turned = nibabel.load(path).as_reoriented(turn)
    files.nifti(tmp_path / "a.nii", turned.get_fdata() * 1000, turned.affine)
    expected = nibabel.apply_orientation(segmenter.predict(path).mask, turn)
    assert expected.any() and (segmenter.predict(tmp_path / "a.nii").mask != expected).sum() <= 3


@pytest.mark.parametrize("runtime", ["litert", "keras"])
def test_format_1_opens_whole_and_answers_as_it_did(runtime, tmp_path):
    segmenter = Segmenter.load(FORMAT_1, runtime)
    probabilities = segmenter.predict(ultrasound_phantom((64, 80), 50)[0]).probabilities
    np.testing.assert_allclose(
        probabilities, np.load(FORMAT_1.with_name(f"{runtime}.npy")), atol=0.02
    )
    assert read_plan(FORMAT_1).recipe.size == (32, 32)
    copy = shutil.copytree(FORMAT_1, tmp_path / "copy")
    write_info(copy, segmenter.info)
    assert replace(read_info(copy), cases={}) == replace(segmenter.info, cases={})
    assert segmenter.info.scores["val"]["cases"] and segmenter.info.seen
