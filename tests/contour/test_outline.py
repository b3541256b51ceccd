import json

import cv2
import numpy as np
import pytest
from PIL import Image

from tests.files import run, save
from tfmedseg.contour import RECIPES, outline
from tfmedseg.errors import UsageError
from tfmedseg.evaluation.measures import dice_between

MASK = cv2.ellipse(np.zeros((160, 200), np.uint8), (90, 70), (40, 20), 35, 0, 360, 1, -1)
NOISE = np.random.default_rng(0).normal(0, 6, MASK.shape)
IMAGE = (cv2.GaussianBlur(MASK * 60.0, (0, 0), 2) + np.linspace(60, 120, 200) + NOISE).astype("u1")
# Too tight on the right, too loose on the left.
BOX = (48, 40, 118, 100)


def test_the_contour_beats_the_ellipse_and_leaves_the_box():
    mask = outline(IMAGE, BOX)
    assert dice_between(mask, MASK) > max(0.9, dice_between(outline(IMAGE, BOX, "ellipse"), MASK))
    assert mask[:, BOX[2] :].any()


def test_polarity_depth_and_resolution_do_not_matter():
    mask = outline(IMAGE, BOX)
    assert dice_between(outline(255 - IMAGE, BOX), mask) > 0.995
    assert dice_between(outline(IMAGE * np.int16(-16), BOX), mask) > 0.995
    large = outline(cv2.resize(IMAGE, None, fx=5, fy=5), np.multiply(BOX, 5))
    assert dice_between(large[2::5, 2::5], mask) > 0.97


def test_the_papers_recipe_finds_a_plain_mass():
    film = np.pad(IMAGE, [(0, 1120), (0, 1080)])
    assert dice_between(outline(film, (52, 38, 128, 102), "paper")[:160, :200], MASK) > 0.7


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("box", [(3, 3, 3.2, 3.2), (-9, -9, 12, 8), (0, 5, 20, 6)])
def test_odd_boxes_and_flat_images_still_give_an_outline(box, recipe):
    for image in (np.zeros((1280, 1280)), np.tile(IMAGE, (8, 8))):
        assert outline(image, box, recipe).any()


@pytest.mark.parametrize("box", [(5, 5, 5, 9), (300, 0, 400, 50), (1, 2, 3), (0, 0, np.nan, 9)])
def test_a_box_that_covers_nothing_is_refused(box):
    with pytest.raises(UsageError, match="left, top, right and bottom"):
        outline(IMAGE, box)


def test_the_command_writes_a_mask_and_spares_other_files(tmp_path):
    image, out = save(tmp_path / "a.png", IMAGE), tmp_path / "mask.png"
    call = "outline", image, "--box", ",".join(map(str, BOX)), "--out"
    done = run(*call, out, "--pixel-size", "0.5", "--overlay", tmp_path / "o.png", "--json")
    mask = np.asarray(Image.open(out)) > 0
    np.testing.assert_array_equal(mask, outline(IMAGE, BOX))
    assert json.loads(done.stdout)["regions"][0]["area"] == mask.sum() / 4
    done = run(*call, image)
    assert done.returncode == 1 and "the input itself" in done.stderr
