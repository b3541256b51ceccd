"""`tfmedseg.resize` as TensorFlow ops that are all TFLite builtins.

TFLite's own resize does not average, and is several times slower. Images are (batch, height,
width, channels), and each axis is resized while it is the first, where its lines are contiguous.
"""

import numpy as np
import tensorflow as tf

# A large image is worked through in up to this many bands of rows, which stay in the cache.
_BANDS = 32


def resize(image: tf.Tensor, size: tuple[int, ...]) -> tf.Tensor:
    """From any size and type to float32 of a fixed size."""
    height, width = size
    return _turned(_resize_rows(_turned(_resize_rows(image, height, _BANDS)), width, 1))


def interpolate(image: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    """From a fixed size to any, linearly."""
    _, rows, columns, _ = image.shape
    wide = _turned(_interpolate_rows(_turned(image), columns, size[1]))
    return _interpolate_rows(wide, rows, size[0])


def _turned(image: tf.Tensor) -> tf.Tensor:
    return tf.transpose(image, [0, 2, 1, 3])


def _resize_rows(image: tf.Tensor, new: int, bands: int) -> tf.Tensor:
    """Each new pixel is the mean of the old ones under a box.

    Where the axis grows the box is one old pixel wide, which is linear interpolation.
    """
    batch, rows, columns, channels = tf.unstack(tf.shape(image))
    length = tf.cast(rows, tf.float32)
    step = length / new
    box = tf.maximum(step, 1.0)
    start = ((tf.range(new, dtype=tf.float32) + 0.5) * step - box / 2)[:, tf.newaxis]
    taps = tf.floor(start) + tf.range(tf.math.ceil(box) + 1)
    weights = tf.maximum(tf.minimum(taps + 1, start + box) - tf.maximum(taps, start), 0.0) / box
    indices = tf.cast(tf.minimum(tf.maximum(taps, 0.0), length - 1), tf.int32)
    lines = tf.reshape(image, [batch, rows, -1])
    counts = [len(band) for band in np.array_split(range(new), min(bands, new))]
    means = [
        tf.reduce_sum(tf.cast(tf.gather(lines, own, axis=1), tf.float32) * shares, axis=2)
        for own, shares in zip(
            tf.split(indices, counts), tf.split(tf.expand_dims(weights, 2), counts), strict=True
        )
    ]
    return tf.reshape(tf.concat(means, axis=1), [batch, new, columns, channels])


def _interpolate_rows(image: tf.Tensor, old: int, new: tf.Tensor) -> tf.Tensor:
    """Each band of new rows is one matrix product with the few old rows under it."""
    batch, _, columns, channels = tf.unstack(tf.shape(image))
    # Bands of one height need no padding, which would cost a copy of the result to remove.
    counts = tf.range(1, _BANDS + 1)
    bands = tf.reduce_max(counts * tf.cast(tf.equal(new % counts, 0), tf.int32))
    length = tf.cast(new, tf.float32)
    centres = tf.minimum(tf.maximum((tf.range(length) + 0.5) * old / length - 0.5, 0.0), old - 1.0)
    centres = tf.reshape(centres, [bands, -1, 1])
    taps = tf.floor(centres[:, :1]) + tf.cast(tf.range(old // bands + 3), tf.float32)
    indices = tf.minimum(tf.cast(taps[:, 0], tf.int32), old - 1)
    near = tf.gather(tf.reshape(image, [batch, old, -1]), indices, axis=1)
    lines = tf.matmul(tf.maximum(1 - tf.abs(centres - taps), 0.0), near)
    return tf.reshape(lines, [batch, new, columns, channels])
