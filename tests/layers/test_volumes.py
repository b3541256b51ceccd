"""The layers that work on slices agree with Keras's own 3D layers."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy import ndimage

from tfmedseg.layers import PlanarConv3D, PlanarPooling3D, ResizeLike, SubPixel


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def at_unknown_size(layer, *inputs):
    specs = [tf.TensorSpec([None] * (x.ndim - 1) + [x.shape[-1]]) for x in inputs]
    traced = tf.function(lambda *x: layer(list(x) if x[1:] else x[0]), specs, autograph=False)
    return traced(*inputs)


@pytest.mark.parametrize("depth", [7, 8])
@pytest.mark.parametrize(
    "options",
    [
        {"kernel_size": 1, "activation": "relu"},
        {"kernel_size": 1, "strides": 2},
        {"kernel_size": 3, "use_bias": False},
        {"kernel_size": 3, "strides": 2},
        {"kernel_size": 4, "strides": 2},
        {"kernel_size": 2, "strides": 3},
        {"kernel_size": 3, "dilation_rate": 2},
        {"kernel_size": (3, 1, 2), "strides": (2, 1, 1), "padding": "valid"},
    ],
    ids=str,
)
def test_convolution(options, depth):
    x, options = noise(2, depth, 6, 5, 3), {"padding": "same", **options}
    ours, native = PlanarConv3D(4, **options), keras.layers.Conv3D(4, **options)
    for layer in (ours, native):
        layer.build(x.shape)
        layer.set_weights([noise(*weight.shape) for weight in layer.weights])
    np.testing.assert_allclose(ours(x), native(x), atol=1e-4)
    np.testing.assert_allclose(at_unknown_size(ours, x), native(x), atol=1e-4)


@pytest.mark.parametrize("average", [False, True])
def test_pooling(average):
    x, ours = noise(2, 7, 6, 5, 3), PlanarPooling3D(average)
    native = keras.layers.AveragePooling3D if average else keras.layers.MaxPooling3D
    expected = native(2, padding="same")(x)
    np.testing.assert_allclose(at_unknown_size(ours, x), expected, atol=1e-6)
    assert ours.compute_output_shape(x.shape) == expected.shape


def test_resizing_is_trilinear():
    x, reference = noise(2, 4, 3, 5, 2), noise(2, 7, 6, 11, 1)
    zoom = (1, 7 / 4, 6 / 3, 11 / 5, 1)
    expected = ndimage.zoom(x, zoom, order=1, mode="nearest", grid_mode=True)
    np.testing.assert_allclose(at_unknown_size(ResizeLike(), x, reference), expected, atol=1e-5)


@pytest.mark.parametrize("size", [(5, 8), (5, 8, 3)])
def test_sub_pixel_gives_each_place_in_a_cell_its_own_channels(size):
    rank = len(size)
    x = noise(2, *[(side + 1) // 2 for side in size], 3 * 2**rank)
    spread = at_unknown_size(SubPixel(), x, noise(2, *size, 1)).numpy()
    cells = x.reshape(*x.shape[:-1], *[2] * rank, 3)
    assert spread.shape == (2, *size, 3)
    for at in np.ndindex(size):
        cell, place = np.divmod(at, 2)
        np.testing.assert_array_equal(spread[:, *at], cells[:, *cell, *place])
