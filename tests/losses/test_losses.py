import numpy as np
import pytest
import tensorflow as tf

from tests.files import box
from tfmedseg import losses
from tfmedseg.losses import terms

TRUTH = box(1)[None, ..., None].astype(np.float32)
ALL = [getattr(losses, name)() for name in losses.__all__]
ALL.append(losses.BoundaryAwareLoss(presence_weight=0.2, inner_boundary=True, name="presence"))


@pytest.mark.parametrize("loss", ALL, ids=lambda loss: loss.name)
class TestEveryLoss:
    @pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
    @pytest.mark.parametrize("logit", [-100.0, 0.0, 100.0])
    def test_is_finite_and_pushes_down_on_an_empty_mask(self, loss, dtype, logit):
        logits = tf.fill(TRUTH.shape, logit)
        with tf.GradientTape() as tape:
            tape.watch(logits)
            value = loss(TRUTH * 0, tf.cast(tf.sigmoid(logits), dtype))
        gradient = tape.gradient(value, logits).numpy()
        assert np.isfinite(value) and np.isfinite(gradient).all()
        assert logit or (gradient > 0).all()

    def test_is_finite_in_a_graph_when_surely_wrong(self, loss):
        assert np.isfinite(tf.function(loss)(TRUTH, 1 - TRUTH))

    def test_is_zero_when_right_however_the_truth_is_coded(self, loss):
        one_hot = np.eye(3, dtype=np.float32)[box(2)][None]
        for truth, predicted in ((TRUTH * 255, TRUTH), (one_hot, one_hot), (box(2)[None], one_hot)):
            assert float(loss(truth, predicted)) == pytest.approx(0, abs=1e-3)

    def test_keeps_its_settings(self, loss):
        assert type(loss).from_config(loss.get_config()).settings == loss.settings


def test_tversky_weighs_misses_more():
    half = TRUTH * (np.arange(48) < 18)[:, None]
    expected = (1 - 96 / (96 + 0.7 * 96) + 1 - 2 / 3) / 2
    assert float(losses.TverskyDiceLoss()(TRUTH, half)) == pytest.approx(expected, abs=1e-4)


def test_boundary_band_lies_on_both_sides():
    assert float(tf.reduce_sum(terms.boundary_band(TRUTH, False))) == 14 * 18 - 10 * 14
    assert float(tf.reduce_sum(terms.boundary_band(TRUTH, True))) == 12 * 16 - 10 * 14
