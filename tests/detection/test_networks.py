import math

import keras
import numpy as np
import pytest
from keras import ops

from tfmedseg.box_geometry import ANCHOR, BINS, CORNERS, IGNORED
from tfmedseg.detection import AveragePrecision, DetectionLoss
from tfmedseg.detection.assignment import assign, complete_iou
from tfmedseg.errors import UsageError
from tfmedseg.layers.detection import BoxDecoder
from tfmedseg.models import build_model

BOX = [12.0, 20.0, 44.0, 52.0]


def raw_output(logit=-8.0):
    """Of a 64 x 96 image, where every anchor frames one cell on each side of itself."""
    cell = np.append(np.tile(20.0 * (np.arange(BINS) == 1), 4), logit).astype("f")
    maps = [np.tile(cell, (1, 64 // stride, 96 // stride, 1)) for stride in (8, 16, 32)]
    return np.array(BoxDecoder()([np.zeros((1, 64, 96, 1), "f"), *maps]))


def truth(*rows):
    return np.array([[*rows, [0] * 5]], np.float32)


@pytest.mark.parametrize(
    ("name", "count"), [("yolo11n", 2_590_019), ("yolo11s", 9_428_163), ("yolo11m", 20_053_763)]
)
def test_parameter_counts_are_the_published_ones(name, count):
    model = build_model(name, (640, 640, 3), 1)
    assert sum(math.prod(weight.shape) for weight in model.trainable_weights) == count
    assert model.output_shape[1] == 8400


def test_a_size_off_the_grid_is_refused():
    with pytest.raises(UsageError, match="multiples of 32"):
        build_model("yolo11n", (100, 128, 1))


def test_anchors_run_along_rows_and_boxes_are_in_pixels():
    raw = raw_output()[0]
    np.testing.assert_allclose(raw[1, CORNERS], [4, -4, 20, 12], atol=1e-3)
    np.testing.assert_allclose(raw[-1, CORNERS], [48, 16, 112, 80], atol=1e-3)


def test_complete_iou_agrees_with_keras():
    first, second = np.float32([BOX, BOX]), np.float32([[20, 10, 70, 40], [60, 60, 70, 90]])
    expected = keras.utils.bounding_boxes.compute_ciou(first, second, "xyxy")
    np.testing.assert_allclose(complete_iou(first, second), expected, atol=1e-3)


def test_each_box_takes_up_to_ten_anchors_on_it():
    raw, speck = raw_output(), [81.0, 9.0, 83.0, 11.0]
    boxes, scores, _ = map(np.array, assign(truth([*BOX, 1], [*speck, 1]), raw, top=3))
    is_taken = scores[0, :, 0] > 0
    assert {tuple(box) for box in boxes[0, is_taken]} == {tuple(BOX), tuple(speck)}
    centres, own = raw[0, is_taken, ANCHOR], boxes[0, is_taken]
    assert np.all((own[:, :2] - 4 <= centres) & (centres <= own[:, 2:] + 4))
    # The best anchor's target is its own IoU: the 32 px box around (24, 40).
    assert scores.max() == pytest.approx(28 * 28 / (2 * 32 * 32 - 28 * 28), abs=1e-3)


def test_an_ignored_box_costs_nothing_and_a_false_alarm_does():
    raw = raw_output(logit=-30)
    raw[0, np.all(raw[0, :, ANCHOR] == [28, 36], axis=-1), -1] = 5
    assert float(DetectionLoss()(truth([*BOX, IGNORED]), raw)) < 1e-6
    assert float(DetectionLoss()(truth(), raw)) > 1


def test_the_training_metric_ranks_finds_against_false_alarms():
    raw, metric = raw_output(), AveragePrecision()
    raw[0, :2, CORNERS], raw[0, :2, -1] = [[60, 0, 90, 30], BOX], [2, 1]
    metric.update_state(truth([*BOX, 1]), raw)
    assert float(ops.convert_to_numpy(metric.result())) == pytest.approx(0.5)
