"""Several classes and many lesions, with a stand-in for the network."""

from dataclasses import replace

import numpy as np
import pytest

import tfmedseg
from tests.files import noise, save
from tfmedseg.box_geometry import CLASS_LOGITS, CORNERS
from tfmedseg.training.launch import plan_run
from tfmedseg.training.tasks import task_of

SIDE = 128
GRID = [[x, y, x + 12, y + 12] for x in range(4, SIDE - 16, 20) for y in range(4, SIDE - 16, 20)]


class Oracle:
    """Twelve anchors on each box of the grid, whose classes alternate."""

    input_shape, classes = (SIDE, SIDE, 1), CLASS_LOGITS.start + 2

    def __call__(self, batch):
        raw = np.full((len(GRID), self.classes), -9, np.float32)
        raw[:, CORNERS] = GRID
        raw[::2, -2], raw[1::2, -1] = 3, 2
        return np.repeat(raw, 12, axis=0)[np.newaxis]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root, rows = tmp_path_factory.mktemp("crowded"), ["image,split,x1,y1,x2,y2,class"]
    for seed, split in enumerate(("train", "val", "test")):
        save(root / f"{seed}.png", noise(seed, (SIDE, SIDE)))
        rows += [
            ",".join(map(str, [f"{seed}.png", split, *box, ("cyst", "mass")[index % 2]]))
            for index, box in enumerate(GRID)
        ]
    (root / "boxes.csv").write_text("\n".join(rows))
    return tfmedseg.load_dataset(root)


@pytest.fixture(scope="module")
def plan(data):
    return plan_run({}, None, {"sampling.mosaic": 0}, None, data)


@pytest.fixture(scope="module")
def detector(plan, data):
    return tfmedseg.Segmenter(task_of(plan.model).describe(plan, data), Oracle())


def test_every_lesion_of_a_crowded_image_is_taught(plan, data, detector):
    boxes = task_of(plan.model).batches(data.val, plan, detector.info).batch(0, 0)[1][0]
    assert np.bincount(boxes[:, 4].astype(int))[1:].tolist() == [18, 18]


def test_every_lesion_is_found_and_drawn_in_its_class(data, detector):
    assert tfmedseg.evaluate(data, detector, split="test").headline == pytest.approx(1)
    result = detector.predict(noise(0, (SIDE, SIDE)))
    assert [region.class_name for region in result.regions] == ["cyst"] * 18 + ["mass"] * 18
    assert (result.mask[10, 10], result.mask[30, 10]) == (1, 2)
    np.testing.assert_array_equal(result.probabilities.argmax(axis=-1), result.mask)


def test_a_box_of_the_wrong_class_is_no_hit(data, detector):
    swapped = replace(detector.info, class_names=("background", "mass", "cyst"))
    result = tfmedseg.evaluate(data, tfmedseg.Segmenter(swapped, Oracle()), split="test")
    assert (result.headline, result.figures["false_alarms"]) == (0, len(GRID))
