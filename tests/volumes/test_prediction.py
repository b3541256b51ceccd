import itertools
import json

import nibabel
import numpy as np
import pytest

from tests import files
from tests.inference.test_tiling import model
from tfmedseg.errors import InputError
from tfmedseg.inference.batch import BatchJob
from tfmedseg.preprocessing import Preprocessing, Tiling

STEPS = Preprocessing((16, 16, 16), 1, tiling=Tiling((1.0, 1.0, 1.0)))
BOTH = Preprocessing((16, 16, 16), 2, sequences=("T1", "flair"), tiling=Tiling())


def block():
    volume = np.zeros((20, 24, 10), np.float32)
    volume[2:8, 10:20, 5:9] = 100
    return volume


def test_every_orientation_and_scale_gives_the_network_the_same(tmp_path):
    upright = nibabel.Nifti1Image(block(), np.diag([0.8, 1.0, 2.5, 1]))
    segmenter = model(STEPS)
    expected = segmenter.predict(files.nifti(tmp_path / "a.nii", block(), upright.affine))
    first, segmenter.runtime.given = np.array(segmenter.runtime.given), []
    assert (expected.mask == (block() > 0)).mean() > 0.98
    for order, flips in itertools.product(
        itertools.permutations(range(3)), [(1, -1, 1), (-1, 1, -1)]
    ):
        turn = np.column_stack([order, flips])
        turned = upright.as_reoriented(turn)
        result = segmenter.predict(
            files.nifti(tmp_path / "b.nii", turned.get_fdata() * 1000, turned.affine)
        )
        assert (result.mask == nibabel.apply_orientation(expected.mask, turn)).all()
        assert result.probabilities.shape == (*turned.shape, 1)
        np.testing.assert_allclose(segmenter.runtime.given, first, atol=1e-4)
        assert np.array_equal(result.overlay().shape, expected.overlay().shape)
        segmenter.runtime.given = []


def test_regions_are_in_millilitres_and_the_mask_keeps_the_affine(tmp_path):
    affine = np.diag([-2.0, 2, 2, 1])
    files.nifti(tmp_path / "in/a.nii.gz", block(), affine)
    segmenter = model(Preprocessing((16, 16, 16), 1, tiling=Tiling()))
    job = BatchJob([tmp_path / "in"], tmp_path / "out", segmenter.info, overlay=True)
    ((region,),) = (outcome.regions for outcome in job.record(job.outcomes(segmenter, [0])))
    assert (region.volume, region.unit) == (pytest.approx(6 * 10 * 4 * 8 / 1000), "mm")
    assert region.longest_diameter == pytest.approx(np.linalg.norm([10, 20, 6]), rel=0.03)
    assert (nibabel.load(tmp_path / "out/a.nii.gz").affine == affine).all()
    assert (tmp_path / "out/a.overlay.png").exists()


def test_a_dicom_series_is_a_volume(tmp_path):
    folder = files.series(tmp_path / "series", block().astype(np.uint16))
    result = model(STEPS).predict(folder)
    assert (result.mask == (result.scan.pixels[..., 0] > 0)).mean() > 0.98


@pytest.mark.parametrize(
    "names", [("t1", "flair"), ("T1w", "FLAIR"), ("t1n", "t2f"), ("0000", "0001")]
)
def test_sequences_go_by_name(names, tmp_path):
    paths = [
        files.nifti(tmp_path / f"a_{n}.nii.gz", v)
        for n, v in zip(names, (block(), -block()), strict=True)
    ]
    files.nifti(tmp_path / "a_seg.nii.gz", block())
    for source in (tmp_path, {"flair": paths[1], "t1": paths[0]}):
        assert (model(BOTH).predict(source).mask == (block() > 0)).all()
    paths[1].unlink()
    with pytest.raises(InputError, match="flair sequence is missing"):
        model(BOTH).predict(tmp_path)


def test_dataset_json_names_numbered_and_4d_channels(tmp_path):
    (tmp_path / "dataset.json").write_text(json.dumps({"channel_names": {"0": "FLAIR", "1": "T1"}}))
    files.nifti(tmp_path / "split/a_0000.nii.gz", -block())
    files.nifti(tmp_path / "split/a_0001.nii.gz", block())
    whole = files.nifti(tmp_path / "whole/a.nii.gz", np.stack([-block(), block()], -1))
    for source in (tmp_path / "split", whole):
        assert (model(BOTH).predict(source).mask == (block() > 0)).all()


def test_what_is_no_volume_of_the_models_kind_is_refused(tmp_path):
    with pytest.raises(InputError, match="no volume"):
        model(STEPS).predict(files.save(tmp_path / "a.png", files.noise(0)))
    with pytest.raises(InputError, match="takes 2"):
        model(BOTH).predict(block())
    files.nifti(tmp_path / "case/a_t1.nii", block())
    files.nifti(tmp_path / "case/a_flair.nii", block(), np.diag([2.0, 1, 1, 1]))
    with pytest.raises(InputError, match="geometry"):
        model(BOTH).predict(tmp_path / "case")


def test_a_model_of_one_sequence_takes_no_other_and_drops_no_numbered_case(tmp_path):
    flair = model(Preprocessing((16, 16, 16), 1, sequences=("flair",), tiling=Tiling()))
    with pytest.raises(InputError, match="takes flair"):
        flair.predict(files.nifti(tmp_path / "a_t1.nii.gz", block()))
    for number in range(3):
        files.nifti(tmp_path / f"in/patient_000{number}.nii.gz", block())
    outcomes = files.predict(flair, tmp_path / "in", tmp_path / "out")
    assert [outcome.error for outcome in outcomes] == [None] * 3
