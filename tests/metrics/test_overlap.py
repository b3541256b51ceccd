import numpy as np
import pytest

from tests.files import box
from tfmedseg.metrics import Dice, IoU


@pytest.mark.parametrize(("metric", "half"), [(Dice, 0.5), (IoU, 1 / 3)])
def test_mean_counts_misses_and_skips_empty_images(metric, half):
    truth = np.stack([box(1), box(1), box(0)])[..., None]
    predicted = np.stack([box(1, at=(8, 18)), box(0), box(0)])[..., None] * 0.9
    assert float(metric()(truth, predicted)) == pytest.approx(half / 2)
    assert float(metric()(truth * 0, predicted)) == 0
