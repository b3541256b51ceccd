import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy import ndimage
from scipy.special import softmax

from tests.files import box
from tfmedseg import losses
from tfmedseg.losses import terms

TRUTH = box(1)[None, ..., None].astype(np.float32)
ALL = [getattr(losses, name)() for name in losses.__all__]
ALL.append(losses.BoundaryAwareLoss(presence_weight=0.2, inner_boundary=True, name="presence"))


def random_probabilities(classes, foreground_logit=0, sharpness=1):
    logits = np.random.default_rng(0).normal(size=(1, 40, 48, max(classes, 2)))
    logits[..., 1:] += foreground_logit
    return softmax(logits * sharpness, axis=-1)[..., -classes:].astype(np.float32)


@pytest.mark.parametrize("loss", ALL, ids=lambda loss: loss.name)
class TestEveryLoss:
    @pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
    @pytest.mark.parametrize("logit", [-100.0, 0.5, 100.0])
    def test_is_finite_and_pushes_down_on_an_empty_mask(self, loss, dtype, logit):
        logits = tf.fill(TRUTH.shape, logit)
        with tf.GradientTape() as tape:
            tape.watch(logits)
            value = loss(TRUTH * 0, tf.cast(tf.sigmoid(logits), dtype))
        gradient = tape.gradient(value, logits).numpy()
        assert np.isfinite(value) and np.isfinite(gradient).all()
        assert abs(logit) == 100 or (gradient > 0).all()

    def test_is_finite_in_a_graph_when_surely_wrong(self, loss):
        assert np.isfinite(tf.function(loss)(TRUTH, 1 - TRUTH))

    def test_is_zero_when_right_however_the_truth_is_coded(self, loss):
        one_hot = np.eye(3, dtype=np.float32)[box(2)][None]
        for truth, predicted in ((TRUTH * 255, TRUTH), (one_hot, one_hot), (box(2)[None], one_hot)):
            assert float(loss(truth, predicted)) == pytest.approx(0, abs=1e-3)

    def test_a_volume_of_equal_slices_costs_as_much_as_one(self, loss):
        truth, predicted = box(2)[None], random_probabilities(3)
        volumes = (np.stack([x] * 3, axis=1) for x in (truth, predicted))
        assert float(loss(*volumes)) == pytest.approx(float(loss(truth, predicted)), rel=1e-4)

    @pytest.mark.parametrize("classes", [1, 3])
    @pytest.mark.parametrize("foreground_logit", [0, -9])
    def test_a_soft_target_is_its_own_best_prediction(self, loss, classes, foreground_logit):
        target = random_probabilities(classes, foreground_logit)
        for sharpness in (0.8, 1.25):
            other = random_probabilities(classes, foreground_logit, sharpness)
            assert float(loss(target, target)) <= float(loss(target, other))

    def test_keeps_its_settings(self, loss):
        assert type(loss).from_config(loss.get_config()).settings == loss.settings


def test_tversky_weighs_misses_more():
    half = TRUTH * (np.arange(48) < 18)[:, None]
    expected = (1 - 96 / (96 + 0.7 * 96) + 1 - 2 / 3) / 2
    assert float(losses.TverskyDiceLoss()(TRUTH, half)) == pytest.approx(expected, abs=1e-4)


def test_boundary_band_lies_on_both_sides():
    assert float(tf.reduce_sum(terms.boundary_band(TRUTH, False))) == 14 * 18 - 10 * 14
    assert float(tf.reduce_sum(terms.boundary_band(TRUTH, True))) == 12 * 16 - 10 * 14


@pytest.mark.parametrize("classes", [1, 3])
def test_focal_loss_matches_keras(classes):
    truth = TRUTH if classes == 1 else np.eye(3, dtype=np.float32)[box(2)][None]
    binary, categorical = (
        keras.losses.BinaryFocalCrossentropy,
        keras.losses.CategoricalFocalCrossentropy,
    )
    reference = binary() if classes == 1 else categorical(alpha=1.0)
    predicted = random_probabilities(classes)
    expected = float(reference(truth, predicted))
    assert float(losses.FocalLoss()(truth, predicted)) == pytest.approx(expected, rel=1e-4)


def test_recall_loss_weighs_a_class_by_what_the_batch_misses():
    truth = np.float32([[1, 1, 0], [1, 1, 0]]).reshape(2, 1, 3, 1)
    predicted = np.float32([[0.9, 0.8, 0.1], [0.7, 0.4, 0.2]]).reshape(truth.shape)
    recall = -np.log([0.9, 0.8, 0.7, 0.4]).sum() / 4 / 6
    assert float(losses.RecallLoss()(truth, predicted)) == pytest.approx(recall, rel=1e-4)
    others = sum(float(losses.FocalLoss(gamma)(truth, predicted)) for gamma in (0, 2))
    assert float(losses.HybridLoss()(truth, predicted)) == pytest.approx(others + recall, rel=1e-4)


def test_edge_loss_wants_the_borders_of_every_class():
    indices = np.maximum(box(1), box(2, at=(8, 26)))[None]
    highest, lowest = (
        pick(indices, 3) for pick in (ndimage.maximum_filter, ndimage.minimum_filter)
    )
    edges = np.float32(highest != lowest)[..., None]
    for truth in (indices, np.eye(3)[indices]):
        assert float(losses.EdgeLoss()(truth, edges)) == pytest.approx(0, abs=1e-3)
        assert float(losses.EdgeLoss()(truth, np.float32(indices > 0)[..., None])) > 0.5


def test_empty_weight_scales_the_cost_of_a_false_alarm_alone():
    def cost(truth, weight):
        return float(losses.BoundaryAwareLoss(empty_weight=weight)(truth, TRUTH * 0.9))

    claimed = 0.9 * TRUTH.mean()
    added = cost(TRUTH * 0, 0.3) - cost(TRUTH * 0, 0)
    assert added == pytest.approx(0.3 * claimed / (claimed + 0.01), abs=1e-4)
    assert cost(TRUTH, 0.3) == cost(TRUTH, 1)
