from dataclasses import replace

import cv2
import numpy as np
import pytest

import tfmedseg
from tests.files import save
from tfmedseg.box_geometry import overlaps
from tfmedseg.breast import find_breast
from tfmedseg.data import Augmentation, Dataset
from tfmedseg.data.box_sampler import BoxSampler, Cropping
from tfmedseg.mammogram_phantom import mammogram_phantom
from tfmedseg.training.run_folder import Plan
from tfmedseg.training.tasks.detection import TASK

IMAGE = mammogram_phantom((300, 200))[0]


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    """Flat breasts of either side, whose white masses a threshold finds."""
    root = tmp_path_factory.mktemp("flat")
    for seed in range(6):
        image, mask = mammogram_phantom((300, 220), seed)
        for folder, pixels in (("images", np.where(mask, 255, (image > 0) * 80)), ("masks", mask)):
            save(root / folder / f"{seed}.png", pixels.astype("u1")[:, :: 1 - seed % 2 * 2])
    return tfmedseg.load_dataset(root).examples


@pytest.mark.parametrize("mosaic", [None, 0, 1])
def test_boxes_follow_their_masses(examples, mosaic):
    changes = None if mosaic is None else Augmentation(False, 45, stretch=1.4, appearance=0)
    cropping = Cropping((256, 192), mosaic=mosaic or 0, veil=0)
    images, tables = BoxSampler(examples, (160, 128), 24, cropping, changes).batch(0, 0)
    shared = []
    for image, table in zip(images, tables, strict=True):
        regions = cv2.connectedComponentsWithStats((image[..., 0] > 2.5).view("u1"))[2][1:, :4]
        regions[:, 2:] += regions[:, :2]
        assert len(regions) <= np.count_nonzero(table[:, 4])
        shared += list(overlaps(table[table[:, 4] > 0], regions).max(axis=1, initial=0))
    assert len(shared) > 8 and np.median(shared) > 0.9 and np.percentile(shared, 20) > 0.7


def test_some_crops_are_free_of_masses_and_a_batch_repeats(examples):
    sampler = BoxSampler(examples, (96, 96), 32, Cropping((256, 192)), Augmentation(), repeats=16)
    images, tables = sampler.batch(1, 2)
    assert len(sampler) == 3 and 4 < np.sum(~tables.any(axis=(1, 2))) < 20
    np.testing.assert_array_equal(images, sampler.batch(1, 2)[0])


def test_the_view_ignores_side_depth_polarity_air_and_labels():
    def view(image):
        return find_breast(image).view(image, (96, 64))

    np.testing.assert_allclose(view(IMAGE[:, ::-1]), view(IMAGE), atol=1e-3)
    np.testing.assert_allclose(view(IMAGE * np.float32(16) - 900), view(IMAGE), atol=1e-3)
    np.testing.assert_allclose(view(255 - IMAGE), view(IMAGE), atol=1e-3)
    film = np.pad(IMAGE, [(0, 0), (0, 200)])
    cv2.putText(film, "LCC", (320, 40), 0, 0.8, 255, 2)
    assert np.flatnonzero(IMAGE.any(axis=0))[-1] <= find_breast(film).right < 220


def test_the_papers_recipe_trains_on_whole_images(examples):
    data = Dataset(examples, ("background", "lesion"))
    recipe = TASK.fitted(TASK.recipe("paper", "yolo11n", data), "yolo11n", data)
    plan = Plan("yolo11n", {}, replace(recipe, batch_size=4), None, 0, None, {}, "")
    info = TASK.describe(plan, data)
    images, tables = TASK.batches(data.train, plan, info).batch(0, 0)
    assert images.shape == (4, 640, 640, 1) and tables[..., 4].max() == 1
    assert (info.threshold, info.settings["contour"], info.settings["breast"]) == (
        0.4,
        "paper",
        False,
    )
