"""One small detector is trained, and then used in every way."""

import csv
import json
from dataclasses import replace

import cv2
import numpy as np
import pytest

import tfmedseg
from tests.files import dicom, run, save
from tfmedseg.box_geometry import overlaps
from tfmedseg.data import Augmentation
from tfmedseg.errors import InputError, UsageError
from tfmedseg.evaluation.measures import dice_between
from tfmedseg.export import export_model
from tfmedseg.export.splice import is_export
from tfmedseg.io import Scan
from tfmedseg.mammogram_phantom import mammogram_phantom
from tfmedseg.training.launch import plan_run

IMAGE, MASK = mammogram_phantom((600, 400), 100)


@pytest.fixture(scope="module")
def films(tmp_path_factory):
    """Of either side, with masks; every fourth is normal."""
    root = tmp_path_factory.mktemp("films")
    for index in range(40):
        split = "train" if index < 24 else "val" if index < 32 else "test"
        image, mask = mammogram_phantom((150, 100), index, masses=[1, 2, 1, 0][index % 4])
        for folder, pixels in (("images", image), ("masks", mask.view("u1") * 255)):
            save(root / split / folder / f"{index}.png", pixels[:, :: -1 if index % 3 else 1])
    return root


@pytest.fixture(scope="module")
def detector(films, tmp_path_factory):
    return tfmedseg.train(
        films,
        tmp_path_factory.mktemp("runs") / "detector",
        model="yolo11n",
        options={"neck_width": 32},
        size=64,
        epochs=1,
        repeats=50,
        learning_rate=4e-3,
        sampling={"view": [96, 64], "mosaic": 0.1},
        augmentation=Augmentation(zoom=1.15),
        progress=False,
    )


def test_a_detector_learns_from_masks_and_is_scored_on_them(detector, films, tmp_path):
    result = tfmedseg.evaluate(films, detector)
    summary = json.loads(json.dumps(result.summary(), allow_nan=False))
    assert result.headline > 0.8
    assert (summary["lesions"], summary["normal_images"], len(result.per_image)) == (8, 2, 6)
    assert summary["outlines"]["lesion"]["metrics"]["dice"]["mean"] > 0.6
    assert detector.info.scores["val"]["false_alarms_per_image"] <= 0.5
    result.save_froc(tmp_path / "froc.csv")
    result.save_cases(tmp_path / "cases.csv")
    rows = list(csv.DictReader((tmp_path / "cases.csv").open(encoding="utf-8-sig")))
    assert sum(int(row["found"]) for row in rows) == summary["found"]


def test_missed_masses_count_against_the_outlines(detector, films):
    silent = tfmedseg.Segmenter(replace(detector.info, threshold=0.9999), detector.runtime)
    summary = tfmedseg.evaluate(films, silent).summary()
    assert (summary["missed"], summary["precision"]) == (8, None)
    assert summary["outlines"]["lesion"]["metrics"]["dice"]["mean"] == 0


def test_a_dicom_file_gives_boxes_and_outlines_at_its_own_size(detector, tmp_path):
    stored = 4095 - IMAGE[:, ::-1].astype(np.uint16) * 16
    path = dicom(tmp_path / "a.dcm", stored, "MONOCHROME1", 12, PixelSpacing=[0.5, 0.5])
    result, plain = detector.predict(path), detector.predict(IMAGE)
    assert dice_between(result.mask, MASK[:, ::-1]) > 0.85
    assert dice_between(result.mask[:, ::-1], plain.mask) > 0.99
    best = result.regions[0]
    assert (best.unit, best.confidence) == ("mm", pytest.approx(plain.confidences[0], abs=1e-3))
    assert best.area == pytest.approx(MASK.sum() / 4, rel=0.3)
    assert result.probabilities.max() == pytest.approx(best.confidence)
    assert result.overlay().shape == (600, 400, 3)


def test_a_stretched_copy_gives_the_stretched_box(detector):
    square = detector.predict(cv2.resize(IMAGE, (600, 600))).boxes[:1] / [1.5, 1, 1.5, 1]
    assert overlaps(square, detector.predict(IMAGE).boxes[:1]) > 0.9


def test_a_blank_image_has_no_finding_and_a_loop_is_refused(detector):
    assert not len(detector.predict(np.full((50, 3), 7, np.uint8)).candidates.boxes)
    with pytest.raises(InputError, match="single images"):
        detector.predict(Scan(np.stack([IMAGE] * 2)[..., None], "cine"))


def test_the_commands_take_a_detector(detector, films, tmp_path):
    image = save(tmp_path / "film.png", IMAGE)
    done = run("predict", image, "--model", detector.folder, "--out", tmp_path / "out", "--json")
    assert json.loads(done.stdout)["regions"][0]["confidence"] > detector.info.threshold
    done = run("evaluate", films, "--model", detector.folder)
    assert all(word in done.stdout for word in ("mAP50-95", "HD95", "Threshold")), done.stderr


@pytest.mark.parametrize(("format", "precision"), [("tflite", "float16"), ("savedmodel", None)])
def test_exports_give_the_same_boxes(detector, films, tmp_path, format, precision):
    data = films if format == "savedmodel" else None
    export = export_model(detector.folder, format, tmp_path / "export", precision, data)
    if data:  # Without a truth, int8 would not be held to its boxes.
        assert export.agreement.dice_lost == pytest.approx(0, abs=0.005)
    assert export.agreement.dice > 0.995 and export.agreement.probability_gap < 0.005
    if format == "tflite":
        assert is_export(export.path)
        return
    import tensorflow as tf

    files = [cv2.imencode(".png", image)[1].tobytes() for image in (IMAGE, IMAGE[:90] * 0)]
    serve = tf.saved_model.load(str(export.path)).signatures["serving_bytes"]
    outputs, expected = serve(image_bytes=tf.constant(files)), detector.predict(IMAGE).boxes
    assert outputs["count"].numpy().tolist() == [len(expected), 0]
    np.testing.assert_allclose(outputs["boxes"][0, : len(expected)], expected, atol=0.5)


@pytest.mark.parametrize(
    "changes",
    [
        *({"sampling": {name: 2.5}} for name in ("mosiac", "view", "clear", "contour", "breast")),
        {"sampling.view": [100, 64]},
        {"sampling.view": 64, "size": 96},
        {"patches": True},
        {"spacing": 0.5},
        {"augmentation.stain": True},
    ],
)
def test_wrong_switches_are_refused_before_training(films, tmp_path, changes):
    with pytest.raises(UsageError, match="sampling"):
        tfmedseg.train(films, tmp_path / "run", model="yolo11n", **changes)
    assert not (tmp_path / "run").exists()


def test_one_change_to_the_augmentation_leaves_the_rest(films):
    data, asked = tfmedseg.load_dataset(films), {"model": "yolo11n"}
    usual, changed = (
        plan_run(asked, None, changes, None, data).recipe.augmentation
        for changes in ({}, {"augmentation.zoom": 1.1})
    )
    assert changed == replace(usual, zoom=1.1)
