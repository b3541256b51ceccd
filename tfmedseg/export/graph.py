"""The steps around the network, as TensorFlow ops that are all TFLite builtins.

They mirror `Preprocessing` and `Segmentation`; the export contract test holds them equal.
"""

import tensorflow as tf

from tfmedseg.io.intensity import GREY_WEIGHTS
from tfmedseg.preprocessing import LEAST_DEVIATION, Preprocessing


def prepare(image: tf.Tensor, steps: Preprocessing) -> tf.Tensor:
    """From uint8 (batch, height, width, 1, 3 or 4) to the network's input."""
    for axis, size in enumerate(steps.size, 1):
        image = _resize_axis(tf.cast(image, tf.float32), axis, size)
    # Grey fills all three channels; alpha is dropped.
    is_colour = tf.cast(tf.shape(image)[3] > 2, tf.int32)
    image = tf.gather(image, tf.constant([0, 1, 2]) * is_colour, axis=3)
    image = tf.reshape(image, [-1, *steps.size, 3]) / 255
    if steps.channels == 1:
        image = tf.reduce_sum(image * GREY_WEIGHTS, axis=3, keepdims=True)
    if steps.normalisation == "dataset":
        return (image - steps.mean) / steps.deviation
    centred = image - tf.reduce_mean(image, axis=[1, 2, 3], keepdims=True)
    deviation = tf.sqrt(tf.reduce_mean(tf.square(centred), axis=[1, 2, 3], keepdims=True))
    return centred / tf.maximum(deviation, LEAST_DEVIATION)


def finish(coarse: tf.Tensor, size: tf.Tensor, threshold: float) -> dict[str, tf.Tensor]:
    """From the network's output to `mask` and `probabilities` at `size`."""
    probabilities = tf.image.resize(coarse, size)
    if coarse.shape[-1] == 1:
        mask = tf.squeeze(probabilities, axis=3) > threshold
    else:
        mask = tf.argmax(probabilities, axis=3, output_type=tf.int32)
    return {"mask": tf.cast(mask, tf.uint8), "probabilities": probabilities}


def _resize_axis(image: tf.Tensor, axis: int, size: int) -> tf.Tensor:
    """`tfmedseg.resize.resize` along one axis, since TFLite's own resize does not average.

    Each new pixel is the mean of the old ones under a box. Where the axis grows the box is
    one old pixel wide, which is linear interpolation.
    """
    length = tf.cast(tf.shape(image)[axis], tf.float32)
    step = length / size
    box = tf.maximum(step, 1.0)
    start = ((tf.range(size, dtype=tf.float32) + 0.5) * step - box / 2)[:, tf.newaxis]
    taps = tf.floor(start) + tf.range(tf.math.ceil(box) + 1)
    weights = tf.maximum(tf.minimum(taps + 1, start + box) - tf.maximum(taps, start), 0.0) / box
    indices = tf.cast(tf.minimum(tf.maximum(taps, 0.0), length - 1), tf.int32)
    weights = tf.reshape(weights, [size, -1, *[1] * (3 - axis)])
    return tf.reduce_sum(tf.gather(image, indices, axis=axis) * weights, axis=axis + 1)
