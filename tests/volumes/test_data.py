import json

import numpy as np
import pytest
from typer.testing import CliRunner

from tests import files
from tfmedseg import load_dataset, train
from tfmedseg.cli.app import app
from tfmedseg.data import sampler as sampling
from tfmedseg.errors import InputError
from tfmedseg.evaluation.selection import select_cases
from tfmedseg.inference.inputs import scan_for, sources_for
from tfmedseg.phantom import volume_phantom


def test_brats_names(tmp_path):
    data = load_dataset(files.volumes(tmp_path, 5, sequences=("t2", "flair", "t1ce")))
    scan, _ = data.train[0].read()
    assert (len(data), scan.sequences) == (5, ("flair", "t1ce", "t2"))
    assert (scan.pixels.mean(axis=(0, 1, 2)) // 1000).tolist() == [1, 2, 0]
    assert "flair + t1ce + t2" in CliRunner().invoke(app, ["inspect", str(tmp_path)]).output
    assert load_dataset(tmp_path, sequences=["t2"]).channels == 1
    (tmp_path / "p3/p3_t1ce.nii.gz").unlink()
    with pytest.raises(InputError, match=r"p3.*t1ce sequence is missing"):
        load_dataset(tmp_path)


@pytest.mark.parametrize("is_4d", [False, True])
def test_nnunet_and_decathlon_with_a_window_for_ct(is_4d, tmp_path):
    key = "modality" if is_4d else "channel_names"
    document = {key: {"1": "PET", "0": "CT"}, "labels": {"background": 0, "a": 1, "b": 2}}
    (tmp_path / "dataset.json").write_text(json.dumps(document))
    for seed in range(4):
        volume, labels = volume_phantom((20, 28, 18), seed, 2)
        volume[0, 0, 0] = 3000
        files.nifti(tmp_path / f"labelsTr/c{seed}.nii.gz", labels)
        parts = {"": volume} if is_4d else {f"_000{i}": volume[..., i] for i in range(2)}
        for suffix, values in parts.items():
            files.nifti(tmp_path / f"imagesTr/c{seed}{suffix}.nii.gz", values)
    data = load_dataset(tmp_path)
    steps = data.fingerprint.preprocessing((24, 32, 24))
    assert (len(data), steps.sequences, steps.normalisation) == (4, ("CT", "PET"), "window")
    assert steps.mean[0] == pytest.approx(55, abs=3)
    ct, pet = steps.standardise(data.train[0].read()[0].pixels).max(axis=(0, 1, 2))
    assert ct == 3 < pet


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ({"sequences": ["t2"]}, "holds 2 sequences"),
        ({"sequences": ["t2"], "channel_names": ["t1"]}, "t2 is missing"),
        ({"labels": {"background": 0, "a": 1.5}}, "one number"),
        ({"labels": {"background": 0, "a": float("inf")}}, "one number"),
        ({"labels": {"background": 0, "a": 1, "ignore": 2}}, "partly labelled"),
        ({"labels": {"background": 0, "a": 1}, "modality": {"0": None}}, "needs a name"),
    ],
)
def test_settings_that_cannot_be_followed_are_refused(document, cause, tmp_path):
    volume, labels = volume_phantom((20, 28, 18), 0, 2)
    files.nifti(tmp_path / "images/a.nii.gz", volume)
    files.nifti(tmp_path / "labels/a.nii.gz", labels)
    (tmp_path / "dataset.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match=cause):
        load_dataset(tmp_path)


def test_numbered_cases_are_not_sequences(tmp_path):
    for seed in range(3):
        volume, labels = volume_phantom((20, 28, 18), seed)
        files.nifti(tmp_path / f"images/case_000{seed}.nii.gz", volume[..., 0])
        files.nifti(tmp_path / f"labels/case_000{seed}.nii.gz", labels)
    data = load_dataset(tmp_path)
    assert (len(data), data.channels) == (3, 1)


@pytest.mark.parametrize("cache", [0, sampling.CACHE_BYTES])
def test_patches_find_a_small_lesion_and_keep_it_under_its_label(cache, tmp_path, monkeypatch):
    monkeypatch.setattr(sampling, "CACHE_BYTES", cache)
    for seed in range(4):
        labels = np.zeros((30, 90, 90), np.uint8)
        labels[20:25, 10 + seed : 18 + seed, 70:80] = 1
        affine = np.diag([2.0, 1, 1, 1])[[1, 0, 2, 3]]
        files.nifti(tmp_path / f"images/{seed}.nii.gz", labels * 100.0, affine)
        files.nifti(tmp_path / f"labels/{seed}.nii.gz", labels, affine)
    data = load_dataset(tmp_path)
    assert data.fingerprint.median_spacing == (1, 2, 1)
    steps = data.fingerprint.preprocessing((16, 16, 16))
    sampler = data.train.sampler(60, steps, data.augmentation())
    patches, masks = sampler.batch(0, 0)
    assert 0.25 < masks.any(axis=(1, 2, 3, 4)).mean() < 0.55
    assert np.corrcoef(patches.ravel(), masks.ravel())[0, 1] > 0.8
    assert (sampler.batch(0, 0)[0] == patches).all()


def test_left_and_right_classes_are_never_mirrored(tmp_path):
    root = files.volumes(tmp_path, 3)
    assert load_dataset(root).augmentation().mirror
    assert (
        not load_dataset(root, class_names=["none", "Parotid_L", "Parotid_R"]).augmentation().mirror
    )


def test_lgg(shared):
    data = load_dataset(shared / "lgg")
    assert [len(split) for split in (data.train, data.val, data.test)] == [68, 10, 19]
    assert data.fingerprint.sequences == ("flair", "t1", "t1ce")


@pytest.mark.parametrize("is_4d", [False, True])
@pytest.mark.parametrize("wanted", [["FLAIR", "T2"], ["FLAIR"]])
def test_a_choice_of_sequences_is_the_same_in_training_prediction_and_scoring(
    wanted, is_4d, tmp_path
):
    document = {"channel_names": {"0": "T2", "1": "FLAIR"}, "labels": {"none": 0, "a": 1, "b": 2}}
    (tmp_path / "dataset.json").write_text(json.dumps(document))
    for seed in range(6):
        volume, labels = volume_phantom((20, 28, 18), seed, 2)
        volume[..., 1] += 1000
        files.nifti(tmp_path / f"labelsTr/c{seed}.nii.gz", labels)
        parts = {"": volume} if is_4d else {f"_000{i}": volume[..., i] for i in range(2)}
        for suffix, values in parts.items():
            files.nifti(tmp_path / f"imagesTr/c{seed}{suffix}.nii.gz", values)
    data = load_dataset(tmp_path, sequences=wanted)
    info = data.describe_model("unet", data.fingerprint.preprocessing((16, 16, 16)))
    trained = data.examples[0].read()[0].pixels
    assert trained.shape[-1] == len(wanted) and trained[..., 0].min() > 900
    source = sources_for(info.preprocessing.sequences, tmp_path / "imagesTr")[0]
    assert (scan_for(info.preprocessing, source, None).pixels == trained).all()
    scored = select_cases(load_dataset(tmp_path), None, info).examples
    assert [example.name for example in scored] == [example.name for example in data.test]


def test_single_slices_are_refused_before_training(tmp_path):
    with pytest.raises(InputError, match="one slice thick"):
        train(files.volumes(tmp_path / "data", 5, (40, 40, 1)), tmp_path / "run")
