import math

import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy.special import expit, softmax

from tests.layers.test_volumes import at_unknown_size, noise
from tfmedseg.layers import (
    DCRA,
    ECA,
    SE,
    AtrousConv2D,
    ChannelSelfAttention,
    GridPooling,
    MaxUnpooling,
)


def test_eca_convolves_the_channel_means():
    x, layer = noise(2, 3, 4, 5, 8) + 1, ECA()
    scaled = layer(x)
    taps = layer.kernel.numpy().ravel()
    scales = expit([np.correlate(means, taps, "same") for means in x.mean(axis=(1, 2, 3))])
    np.testing.assert_allclose(scaled, x * scales[:, None, None, None], atol=1e-5)


def test_se_scales_whole_channels():
    x = noise(2, 4, 5, 8) + 5
    ratio = SE()(x).numpy() / x
    assert np.ptp(ratio, axis=(1, 2)).max() < 1e-5 < np.ptp(ratio, axis=-1).min()
    assert 0 <= ratio.min() < ratio.max() <= 1


def test_dcra_weighs_each_stream_by_the_other():
    main, auxiliary = noise(2, 1, 3, 4, 5, 8)
    layer = DCRA()
    layer([main, auxiliary])
    # The main stream's attention shuts, and the auxiliary one's stands at a half, twice.
    layer.set_weights([np.zeros(weight.shape) for weight in layer.weights])
    layer.spatial[0].bias.assign([-100.0])
    np.testing.assert_allclose(layer([main, auxiliary]), 1.25 * main, atol=1e-5)


def test_channel_self_attention():
    x = noise(1, 4, 5, 3)
    tokens = x.reshape(20, 3)
    expected = tokens @ softmax(tokens.T @ tokens / 20, axis=1).T
    np.testing.assert_allclose(ChannelSelfAttention()(x), expected.reshape(x.shape), atol=1e-5)


@pytest.mark.parametrize("size", [(6, 7), (7, 2, 4)])
@pytest.mark.parametrize("bins", [1, 3])
def test_grid_pooling_averages_each_cell(size, bins):
    x = noise(2, *size, 3)
    pooled = at_unknown_size(GridPooling(bins), x).numpy()
    for cell in np.ndindex((bins,) * len(size)):
        spans = zip(cell, size, strict=True)
        window = [slice(at * side // bins, math.ceil((at + 1) * side / bins)) for at, side in spans]
        expected = x[:, *window].reshape(2, -1, 3).mean(axis=1)
        np.testing.assert_allclose(pooled[:, *cell], expected, atol=1e-5)


def test_unpooling_takes_the_first_maximum_of_each_window():
    source = np.float32([[0, 3, 1], [3, 2, 4], [0, 0, -1]])[None, ..., None]
    values = np.float32([[5, 6], [7, 8]])[None, ..., None]
    unpooled = at_unknown_size(MaxUnpooling(), values, source)[0, ..., 0]
    np.testing.assert_array_equal(unpooled, [[0, 5, 0], [0, 0, 6], [7, 0, 8]])


@pytest.mark.parametrize("declared", [(7, 13), (None, None)])
@pytest.mark.parametrize("rate", [5, 7, 12, 36])
def test_an_atrous_convolution_is_keras_own(rate, declared):
    x = np.random.default_rng(rate).normal(size=(2, 7, 13, 3)).astype(np.float32)
    ours, theirs = (
        keras.Sequential([keras.Input((*declared, 3)), kind(4, 3, 1, "same", dilation_rate=rate)])
        for kind in (AtrousConv2D, keras.layers.Conv2D)
    )
    ours.set_weights(theirs.get_weights())
    traced = tf.function(ours, [tf.TensorSpec((None, *declared, 3))])
    np.testing.assert_allclose(traced(x), theirs(x), atol=1e-5)
