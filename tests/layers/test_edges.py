import numpy as np
import pytest
from scipy import ndimage

from tfmedseg.layers import Sobel


@pytest.mark.parametrize("norm", ["l1", "l2"])
def test_sobel_matches_scipy_and_draws_no_frame(norm):
    image = np.random.default_rng(0).normal(size=(12, 14)).astype(np.float32)
    gradients = [ndimage.sobel(image, axis)[1:-1, 1:-1] / 4 for axis in (0, 1)]
    expected = np.pad(np.linalg.norm(gradients, int(norm[1]), axis=0), 1)
    np.testing.assert_allclose(Sobel(norm)(image[None, ..., None])[0, ..., 0], expected, atol=0.01)
