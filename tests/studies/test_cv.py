import csv
import json
import shutil
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import nibabel
import numpy as np
import pytest

import tfmedseg
from tests import files
from tfmedseg import Segmenter, load_dataset
from tfmedseg.errors import InputError, UsageError
from tfmedseg.inference import ensemble
from tfmedseg.inference.finding import Found
from tfmedseg.model_folder import locate
from tfmedseg.preprocessing import Preprocessing, Tiling
from tfmedseg.studies import compare, cross_validate, cross_validation
from tfmedseg.studies.folds import checked_plan, draw_folds, given, without_test_cases

TINY = """--model unet --option filters=4 --option levels=2 --size 32 --epochs 1
--set loss_options.boundary_weight=0"""


def patients(root, count, split=lambda patient, image: ""):
    """Two images a patient. Every third patient has no lesion."""
    for patient in range(count):
        for image in range(2):
            name = f"{split(patient, image)}/{{}}/patient{patient}_{image}.png".lstrip("/")
            files.save(root / name.format("images"), files.noise(2 * patient + image))
            files.save(root / name.format("masks"), files.box(255 * bool(patient % 3)))
    return root


def patient_of(example):
    return example.name.split("/")[-1].split("_")[0]


def test_folds_are_stratified_and_keep_patients_whole(tmp_path):
    data = load_dataset(patients(tmp_path, 15))
    folds = draw_folds(without_test_cases(data, also_drawn=False), 5)
    assert sorted(e.name for fold in folds for e in fold.test) == sorted(
        e.name for e in data.examples
    )
    for fold in folds:
        assert Counter(bool(example.classes) for example in fold.test) == {True: 4, False: 2}
        sides = [set(map(patient_of, split)) for split in (fold.train, fold.val, fold.test)]
        assert all(sides) and sum(map(len, sides)) == 15
    with pytest.raises(InputError, match="too few"):
        draw_folds(data, 14)


def test_a_given_test_split_stays_out_and_patients_join_across_the_rest(tmp_path):
    root = patients(tmp_path, 12, lambda p, image: "test" if p > 9 else ("train", "val")[image])
    shutil.copy(root / "test/images/patient10_0.png", root / "train/images/patient0_0.png")
    shutil.copy(root / "train/images/patient1_0.png", root / "val/images/patient2_1.png")
    data = without_test_cases(load_dataset(root), also_drawn=False)
    assert len(data) == 19 and not data.test
    homes = {(patient_of(e), n) for n, fold in enumerate(draw_folds(data, 4)) for e in fold.test}
    assert len(homes) == 10
    assert dict(homes)["patient1"] == dict(homes)["patient2"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return files.phantoms(tmp_path_factory.mktemp("phantoms"), 12, colour=True)


@pytest.fixture(scope="module")
def folds(data, command, tmp_path_factory):
    """Interrupted before its second fold, then resumed without its settings."""
    out, train = tmp_path_factory.mktemp("cv"), cross_validation.train

    def interrupted(data, folder, **settings):
        if folder.name == "fold-2":
            raise InputError("interrupted")
        return train(data, folder, **settings)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(InputError, match="interrupted"):
        patch.setattr(cross_validation, "train", interrupted)
        command("cv", data, "--out", out, "--folds", 2, *TINY.split())
    with pytest.raises(InputError, match="cv --resume"):
        Segmenter.load(out)
    first = (out / "fold-1/model.keras").stat().st_mtime_ns
    printed = json.loads(command("cv", data, "--out", out, "--resume", "--json").stdout)
    assert (out / "fold-1/model.keras").stat().st_mtime_ns == first
    return out, printed


def test_each_case_is_scored_by_the_fold_that_never_saw_it(folds, data):
    out, printed = folds
    with (out / "folds.csv").open(encoding="utf-8-sig") as file:
        homes = {row["image"]: row["fold"] for row in csv.DictReader(file)}
    scored = {row["case"]: row["dice"] for row in printed["out_of_fold"]["per_case"]}
    assert len(homes) == len(printed["out_of_fold"]["per_case"]) == 12
    for number in "12":
        own = tfmedseg.evaluate(data, out / f"fold-{number}")
        assert not own.notes
        assert {s.case: s.metrics["dice"] for s in own.scores} == {
            case: dice for case, dice in scored.items() if homes[case] == number
        }
        recipe = Segmenter.load(out / f"fold-{number}").info.training["recipe"]
        assert recipe["loss_options"] == {"presence_weight": 0.2, "boundary_weight": 0}


def test_the_ensemble_is_the_mean_of_its_folds_and_has_seen_every_case(folds, data):
    out, image = folds[0], data / "images/0.png"
    members = [Segmenter.load(out / f"fold-{number}") for number in (1, 2)]
    assert members[0].info.preprocessing.mean != members[1].info.preprocessing.mean
    mean = np.mean([member.predict(image).probabilities for member in members], axis=0)
    np.testing.assert_allclose(Segmenter.load(out).predict(image).probabilities, mean, atol=1e-4)
    with pytest.raises(InputError, match="nothing to score"):
        tfmedseg.evaluate(data, out)
    assert "has seen 12" in tfmedseg.evaluate(data, out, split="all").notes[0]


def test_each_fold_sees_ct_through_its_own_window(segmenter, tmp_path, monkeypatch):
    class Echo:
        input_shape, classes = (1, 1, 9, 1), 1

        def __call__(self, batch):
            return batch

    first = Preprocessing((1, 1, 9), 1, "window", (0,), (20,), tiling=Tiling())
    windows = first, replace(first, mean=(90,), deviation=(50,))
    infos = [replace(segmenter.info, preprocessing=steps) for steps in windows]
    monkeypatch.setattr(ensemble, "fold_folders", lambda _: infos)
    monkeypatch.setattr(ensemble, "read_info", lambda info: info)
    info, runtime = ensemble.load_ensemble(
        tmp_path, lambda i: SimpleNamespace(info=i, runtime=Echo())
    )
    scan = np.linspace(-400, 400, 6, dtype=np.float32).reshape(1, 1, 6, 1)
    ends = [(0, 0)] * 3 + [(1, 2), (0, 0)]
    padded = np.pad([steps.standardise(scan) for steps in (info.preprocessing, *windows)], ends)
    np.testing.assert_allclose(runtime(padded[:1])[0], padded[1:].mean(axis=0), atol=1e-5)


def test_folds_of_volumes_follow_one_plan(tmp_path, monkeypatch):
    """Their median voxel sizes differ, and each would else resample to its own."""
    root, plans = files.volumes(tmp_path / "data", 8), []
    for path in root.glob("*/*.nii.gz"):
        step = 1 + int(path.name[5]) / 10
        files.nifti(path, np.asarray(nibabel.load(path).dataobj), np.diag([step] * 3 + [1]))

    def plan_only(data, _, resume, on_epoch, **settings):
        plans.append(checked_plan(given(settings), data))
        assert plans[-1].recipe.spacing and on_epoch is print

    monkeypatch.setattr(cross_validation, "train", plan_only)
    for name in ("evaluate", "scores_of", "_gathered"):
        monkeypatch.setattr(cross_validation, name, lambda *_, **__: 0)
    cross_validate(root, tmp_path / "cv", folds=3, on_epoch=print)
    assert len(plans) == 3 and len({repr((plan.options, plan.recipe)) for plan in plans}) == 1


def test_a_study_can_fine_tune(data):
    settings = given({"start_from": locate(files.PRESET), "options": {}, "epochs": None})
    assert checked_plan(settings, load_dataset(data)).start_from == str(locate(files.PRESET))


def test_cross_validations_compare_out_of_fold(folds, tmp_path):
    out, printed = folds
    result = compare([out, shutil.copytree(out, tmp_path / "copy")])
    dice = printed["out_of_fold"]["classes"]["lesion"]["metrics"]["dice"]["mean"]
    assert (len(result.cases), result.variants[0].mean) == (12, pytest.approx(dice))


def test_wrong_calls_leave_everything_as_it_was(folds, data, command, tmp_path):
    out, before = folds[0], (folds[0] / "cv.json").read_bytes()
    for wrong in ({}, {"resume": True, "folds": 3}, {"resume": True, "epochs": 2}):
        with pytest.raises(UsageError):
            cross_validate(data, out, **wrong)
    assert (out / "cv.json").read_bytes() == before
    for wrong in (
        ["--model", "nothing"],
        ["--folds", 1],
        ["--set", "resume=true"],
        ["--minutes", 1, "--epochs", 1],
    ):
        with pytest.raises(UsageError):
            command("cv", data, "--out", tmp_path, *wrong)
    assert not any(tmp_path.iterdir())
    with pytest.raises(UsageError, match="other files"):
        cross_validate(data, data)


def test_detectors_get_a_row_for_each_image(segmenter, command, tmp_path, monkeypatch):
    """No network is trained: every image gets the box of the lesion that two in three hold."""
    found = Found(np.array([[10.0, 8, 26, 20]]), np.array([0.8]), np.array([1]))
    info = replace(segmenter.info, task="detection")
    monkeypatch.setattr("tfmedseg.inference.detecting.find", lambda *_: found)
    monkeypatch.setattr(
        cross_validation, "train", lambda _, out, **__: Segmenter(info, segmenter.runtime, out)
    )
    root, out = patients(tmp_path / "data", 6), tmp_path / "cv"
    assert "mAP50" in command("cv", root, "--out", out, "--folds", 2, "--model", "yolo11n").stdout
    with (out / "out-of-fold.csv").open() as file:
        counts = Counter((row["found"], row["false_alarms"]) for row in csv.DictReader(file))
    assert counts == {("1", "0"): 8, ("0", "1"): 4}
