import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from tests import files
from tests.files import box, pairs, save
from tfmedseg import Scan, evaluate, load_dataset
from tfmedseg.errors import InputError
from tfmedseg.evaluation.lookup import CaseFinder
from tfmedseg.evaluation.measures import score_lesion
from tfmedseg.evaluation.scoring import class_order
from tfmedseg.evaluation.selection import select_cases
from tfmedseg.io import write_mask
from tfmedseg.phantom import ultrasound_phantom
from tfmedseg.preprocessing import Preprocessing


def test_metrics_of_a_shifted_box():
    scores = score_lesion(box(1) > 0, box(1, at=(8, 14)) > 0, (2.0, 0.5))
    assert scores["dice"] == scores["precision"] == scores["recall"] == 0.75
    assert (scores["iou"], scores["hd"], scores["volume_difference"]) == (0.6, 2.0, 0)
    assert scores["accuracy"] == 1 - 96 / (40 * 48)


@pytest.mark.parametrize("spacing", [(2.0, 0.5), (1.0, 0.7, 3.0)])
def test_distances_are_those_of_a_distance_transform(spacing):
    noise = np.random.default_rng(0).normal(size=(2, *(18, 15, 12)[: len(spacing)]))
    masks = [ndimage.gaussian_filter(own, 1.5) > 0.05 for own in noise]
    first, second = (mask ^ ndimage.binary_erosion(mask) for mask in masks)
    there = ndimage.distance_transform_edt(~second, spacing)[first]
    both = np.append(there, ndimage.distance_transform_edt(~first, spacing)[second])
    scores = score_lesion(*masks, spacing)
    assert (scores["hd"], scores["asd"]) == pytest.approx((both.max(), both.mean()))


def test_misses_count_and_false_alarms_stand_apart(tmp_path):
    pairs(tmp_path / "data", [box(), box(), box(0), box(0)])
    for index, mask in enumerate([box(1), box(0), box(1), box(0)]):
        save(tmp_path / f"theirs/{index}_pred.png", mask)
    result = evaluate(tmp_path / "data", predictions=tmp_path / "theirs")
    lesion = result.classes["lesion"]
    assert (result.scored, result.unit) == ("every case", "px")
    assert (lesion["missed"], lesion["false_alarms"], lesion["without_lesion"]) == (1, 1, 2)
    assert lesion["metrics"]["dice"] == {"mean": 0.5, "low": 0, "high": 1}
    assert lesion["metrics"]["hd95"]["mean"] == pytest.approx(math.hypot(40, 48) / 2)
    assert lesion["pooled"]["dice"] == 0.5
    assert [score.outcome for score in result.scores] == ["found", "missed", "false alarm", "clear"]


def test_missing_and_misfitting_predictions_are_named(tmp_path):
    data = load_dataset(pairs(tmp_path / "data", [box(), box()]), pixel_size=0.5)
    save(tmp_path / "theirs/0.png", box())
    with pytest.raises(InputError, match=r"images/1\.png"):
        evaluate(data, predictions=tmp_path / "theirs")
    save(tmp_path / "theirs/1.png", box().T.copy())
    with pytest.raises(InputError, match="size"):
        evaluate(data, predictions=tmp_path / "theirs")
    save(tmp_path / "theirs/1.png", box()[::2, ::2].copy())
    result = evaluate(data, predictions=tmp_path / "theirs")
    assert (result.dice, result.unit) == (1, "mm")
    assert "resized" in result.notes[0]


@pytest.mark.parametrize("values", [(0, 128, 255), (0, 2, 4)])
def test_predictions_as_indices_or_as_the_truths_values(values, tmp_path):
    masks = [box(1) + box(2, at=(24, 28)), box(2)]
    data = load_dataset(pairs(tmp_path / "data", np.array(values, np.uint8)[masks]))
    for index, mask in enumerate(masks):
        write_mask(tmp_path / f"ours/{index}.png", mask, Scan.from_array(mask), data.class_names)
        save(tmp_path / f"indices/{index}.png", mask)
    for folder in ("ours", "indices", "data/masks"):
        assert evaluate(data, predictions=tmp_path / folder).dice == 1


def test_a_model_is_scored_on_what_it_has_not_seen(tmp_path):
    trained_on = load_dataset(pairs(tmp_path, [box()] * 20), seed=1)
    info = trained_on.describe_model("unet", Preprocessing((32, 32), 1))
    redrawn = load_dataset(tmp_path, seed=2)
    for split in (None, "test"):
        chosen = select_cases(redrawn, split, info)
        assert [e.name for e in chosen.examples] == [e.name for e in trained_on.test]
        assert "recorded test" in chosen.description
    assert "has seen 16" in select_cases(redrawn, "all", info).notes[0]
    assert len(select_cases(redrawn, None, replace(info, cases={})).examples) == 20


def test_a_model_without_test_cases_is_scored_on_other_patients(tmp_path):
    for number in range(20):
        name = f"patient{number // 2}_{number % 2}.png"
        save(tmp_path / "images" / name, files.noise(number))
        save(tmp_path / "masks" / name, box())
    data = load_dataset(tmp_path)
    info = data.describe_model("unet", Preprocessing((32, 32), 1))
    # As after `tune`, and one image of a training patient came later.
    info = replace(info, cases={**info.cases, "train": info.cases["train"][1:], "test": []})
    for split in (None, "test"):
        assert select_cases(data, split, info).examples == list(data.test)
    assert "1 cases are left out" in select_cases(data, None, info).notes[0]


def test_classes_match_by_name_whatever_the_background_is_called():
    def order(*names):
        model = SimpleNamespace(info=SimpleNamespace(class_names=("background", "cyst", "mass")))
        return class_order(model, SimpleNamespace(class_names=names, roots=["data"])).tolist()

    assert order("rest", "Mass", "Cyst") == [0, 2, 1]
    assert order("background", "a", "b") == order("background", "cyst", "b") == [0, 1, 2]
    with pytest.raises(InputError, match="--class-names"):
        order("background", "mass", "other")


def test_folders_of_one_name_keep_their_cases_apart(tmp_path, segmenter):
    roots = pairs(tmp_path / "a/data", [box()]), files.phantoms(tmp_path / "b/data", 1)
    data = load_dataset(*roots)
    names = [score.case for score in evaluate(data, segmenter).scores]
    assert names == ["a/data/images/0.png", "b/data/images/0.png"]
    assert [CaseFinder(data)[name].example for name in names] == list(data.examples)


def test_preset_scores_what_its_card_says(shared, segmenter):
    result = evaluate(shared / "busi", segmenter)
    recorded = segmenter.info.scores["busi test"]["classes"]["lesion"]
    assert (result.cases, result.classes["lesion"]["with_lesion"]) == (159, 131)
    assert result.dice == pytest.approx(recorded["metrics"]["dice"]["mean"], abs=0.005)


def test_class_count_must_match_the_models(tmp_path, segmenter):
    with pytest.raises(InputError, match="classes"):
        evaluate(files.phantoms(tmp_path, 2, classes=3), segmenter)


def test_the_truth_scores_one_or_is_called_ambiguous(tmp_path):
    data = load_dataset(
        pairs(tmp_path / "a", [box(1) + box(255, at=(24, 28))]), mask_values={1: 1, 255: 0}
    )
    assert evaluate(data, predictions=tmp_path / "a/masks").dice == 1
    inverted = {0: 1, 255: 0}
    data = load_dataset(pairs(tmp_path / "b", [255 - box()]), mask_values=inverted)
    with pytest.raises(InputError, match="--prediction-values"):
        evaluate(data, predictions=tmp_path / "b/masks")
    assert evaluate(data, predictions=tmp_path / "b/masks", prediction_values=inverted).dice == 1


@pytest.mark.parametrize("format", ["png", "nifti"])
def test_our_own_outputs_score_as_the_model_does(format, tmp_path, segmenter):
    data = files.phantoms(tmp_path / "data", 2)
    frames, truths = zip(*(ultrasound_phantom((64, 80), seed) for seed in (5, 6)), strict=True)
    files.dicom(data / "images/loop.dcm", np.stack(frames))
    first, second = map(Image.fromarray, truths)
    save(data / "masks/loop.tif", first, save_all=True, append_images=[second])
    assert not any(
        o.error for o in files.predict(segmenter, data / "images", tmp_path / "out", [format])
    )
    assert evaluate(data, predictions=tmp_path / "out").dice == evaluate(data, segmenter).dice


def test_a_test_images_copy_in_train_is_not_scored_too(tmp_path):
    save(pairs(tmp_path, [box()] * 4) / "images/3.png", files.noise(0))
    (tmp_path / "split.csv").write_text("image,split\n0,test\n1,val\n2,train\n3,train\n")
    data = load_dataset(tmp_path)
    info = data.describe_model("unet", Preprocessing((32, 32), 1))
    assert [e.name for e in select_cases(data, None, info).examples] == ["images/0.png"]


def test_loops_of_one_name_each_get_their_own_frames(tmp_path):
    data, out = tmp_path / "data", tmp_path / "out"
    truths = {"a": box(at=(2, 2)), "b": box(at=(20, 20))}
    for seed, (name, truth) in enumerate(truths.items()):
        files.dicom(data / name / "loop.dcm", np.stack([files.noise(seed)] * 2))
        files.dicom(data / name / "loop_mask.dcm", np.stack([truth] * 2))

    def predict(name):
        for number in (1, 2):
            save(out / name / f"loop/frame_{number:04d}.png", truths[name])

    predict("a")
    with pytest.raises(InputError, match=r"b/loop\.dcm"):
        evaluate(data, predictions=out)
    predict("b")
    assert evaluate(data, predictions=out).dice == 1


def test_a_given_test_split_is_scored_with_the_cases_added_since(tmp_path):
    def add(split, seeds):
        for seed in seeds:
            save(tmp_path / split / f"{seed}.png", files.noise(seed))
            save(tmp_path / split / f"{seed}_mask.png", box())

    add("train", range(10))
    add("test", range(10, 13))
    info = load_dataset(tmp_path).describe_model("unet", Preprocessing((32, 32), 1))
    add("test", range(13, 17))
    assert len(select_cases(load_dataset(tmp_path), "test", info).examples) == 7
