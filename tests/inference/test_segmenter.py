import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests import files
from tfmedseg import Segmenter
from tfmedseg.errors import InputError
from tfmedseg.evaluation.measures import dice_between
from tfmedseg.inference.regions import measure_regions
from tfmedseg.inference.segmentation import Segmentation
from tfmedseg.io import Scan
from tfmedseg.phantom import ultrasound_phantom
from tfmedseg.resize import resize, resize_as_float

IMAGE, TRUTH = ultrasound_phantom()


def test_result_is_at_the_images_size(segmenter):
    result = segmenter.predict(IMAGE, pixel_size=0.1)
    assert dice_between(TRUTH, result.mask) > 0.8
    np.testing.assert_array_equal(result.mask, result.probabilities[..., 0] > 0.5)
    assert result.regions[0].unit == "mm"
    assert sum(r.area for r in result.regions) == pytest.approx(result.mask.sum() * 0.01)
    assert result.plot().images[0].get_array().shape == (*IMAGE.shape, 3)
    np.testing.assert_array_equal(IMAGE, ultrasound_phantom()[0])


def test_regions_are_measured_with_unequal_spacing():
    mask = np.zeros((20, 30), np.uint8)
    mask[2, 3:13], mask[8:14, 20] = 1, 1
    wide, tall = measure_regions(mask, np.full((20, 30, 1), 0.75), ["", "mass"], (2.0, 0.5))
    assert (wide.area, wide.longest_diameter, wide.confidence) == (10, 5, 0.75)
    assert (tall.longest_diameter, tall.x, tall.y, tall.height) == (12, 20, 8, 6)


@pytest.mark.parametrize("value", [0, 128, 255])
def test_a_blank_image_holds_nothing(segmenter, value):
    assert not segmenter.predict(np.full((300, 400), value, np.uint8)).mask.any()


def test_one_many_and_threads_agree(segmenter):
    images = [ultrasound_phantom((100 + seed, 120), seed)[0] for seed in range(20)]
    expected = [segmenter.predict(image).mask for image in images]
    results = list(segmenter.predict_many([*images[:5], "absent.png", *images[5:]]))
    assert isinstance(results.pop(5), InputError)
    np.testing.assert_equal([result.mask for result in results], expected)
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_equal([r.mask for r in pool.map(segmenter.predict, images)], expected)


def test_a_loop_gets_a_mask_for_each_frame(segmenter, tmp_path):
    frames = np.stack([IMAGE, IMAGE[:, ::-1]])
    result = segmenter.predict(files.dicom(tmp_path / "loop.dcm", frames))
    np.testing.assert_equal(list(result.mask), [segmenter.predict(frame).mask for frame in frames])
    assert {region.frame for region in result.regions} == {1, 2}


@pytest.mark.parametrize(
    ("array", "cause"),
    [(np.zeros((3, 40, 40)), "volume"), (np.full((9, 9), np.nan), "NaN"), (np.zeros(5), "shape")],
)
def test_bad_arrays_are_refused(segmenter, array, cause):
    with pytest.raises(InputError, match=cause):
        segmenter.predict(array)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [({"format_version": 99}, "newer"), ({"class_names": ["a", "b", "c"]}, "does not fit")],
)
def test_foreign_model_folders_are_refused(segmenter, edit, cause, tmp_path):
    path = shutil.copytree(segmenter.folder, tmp_path / "model") / "model.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | edit))
    with pytest.raises(InputError, match=cause):
        Segmenter.load(path.parent)


@pytest.mark.parametrize("shape", [(1201, 700, 1), (1280, 300, 3), (9000, 70, 1)])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_a_large_image_is_averaged_as_a_small_one(shape, dtype):
    image = files.noise(0, shape).astype(dtype)
    expected = resize(image.astype(np.float32), (160, 96))
    np.testing.assert_allclose(resize_as_float(image, (160, 96)), expected, atol=0.05)


@pytest.mark.parametrize("shape", [(700, 901), (20, 300), (33, 7)])
@pytest.mark.parametrize("classes", [1, 3])
def test_the_mask_follows_the_probabilities(shape, classes):
    planes = np.random.default_rng(0).random((1, 40, 48, classes), np.float32)
    planes[:, :, :20] = 0
    result = Segmentation(Scan.from_array(np.zeros(shape)), planes, ("a", "b", "c"), 0.5)
    own = result.probabilities
    assert (result.mask != (own.argmax(-1) if classes > 1 else own[..., 0] > 0.5)).sum() <= 1
