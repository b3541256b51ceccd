"""The steps around the network, as TensorFlow ops that are all TFLite builtins.

They mirror `Preprocessing` and `Segmentation`; the export contract test holds them equal.
"""

import tensorflow as tf

from tfmedseg.io.intensity import GREY_WEIGHTS
from tfmedseg.preprocessing import LEAST_DEVIATION, WINDOW_REACH, Preprocessing


def prepare(image: tf.Tensor, steps: Preprocessing) -> tf.Tensor:
    """From uint8 (batch, height, width, 1, 3 or 4) to the network's input."""
    for size in steps.size:
        image = tf.transpose(resize_rows(image, size), [0, 2, 1, 3])
    image = tf.reshape(to_channels(image, steps), [-1, *steps.size, steps.channels])
    return standardise(image, steps)


def to_channels(image: tf.Tensor, steps: Preprocessing) -> tf.Tensor:
    """From levels of 0 to 255 to the network's grey or RGB, between 0 and 1."""
    # Grey fills all three channels; alpha is dropped.
    is_colour = tf.cast(tf.shape(image)[3] > 2, tf.int32)
    image = tf.gather(image, tf.constant([0, 1, 2]) * is_colour, axis=3) / 255
    if steps.channels == 1:
        return tf.reduce_sum(image * GREY_WEIGHTS, axis=3, keepdims=True)
    return image


def standardise(scan: tf.Tensor, steps: Preprocessing) -> tf.Tensor:
    if steps.normalisation == "dataset":
        return (scan - steps.mean) / steps.deviation

    def mean(x: tf.Tensor) -> tf.Tensor:
        # An image's three axes, or a volume's; one by one, as a long float32 sum drifts.
        for axis in (1, 2, 3):
            x = tf.reduce_mean(x, axis, keepdims=True)
        return x

    centred = scan - mean(scan)
    least = LEAST_DEVIATION if steps.rank == 2 else 1e-18
    own = centred / tf.maximum(tf.sqrt(mean(tf.square(centred))), least)
    if steps.normalisation == "image":
        return own
    is_ct = [float(deviation > 0) for deviation in steps.deviation]
    fixed = (scan - steps.mean) / [deviation or 1.0 for deviation in steps.deviation]
    return own + (tf.clip_by_value(fixed, -WINDOW_REACH, WINDOW_REACH) - own) * is_ct


def finish(coarse: tf.Tensor, size: tf.Tensor, threshold: float) -> dict[str, tf.Tensor]:
    """From the network's output to `mask` and `probabilities` at `size`."""
    _, rows, columns, classes = coarse.shape
    # Two matrix products are bilinear resizing, several times faster than TFLite's own.
    planes = tf.matmul(_interpolation(rows, size[0]), tf.transpose(coarse, [0, 3, 1, 2]))
    planes = tf.matmul(planes, _interpolation(columns, size[1]), transpose_b=True)
    if classes == 1:
        return decide(tf.expand_dims(tf.squeeze(planes, axis=1), 3), threshold, classes)
    return decide(tf.transpose(planes, [0, 2, 3, 1]), threshold, classes)


def decide(probabilities: tf.Tensor, threshold: float, classes: int) -> dict[str, tf.Tensor]:
    if classes == 1:
        mask = tf.squeeze(probabilities, axis=-1) > threshold
    else:
        mask = tf.argmax(probabilities, axis=-1, output_type=tf.int32)
    return {"mask": tf.cast(mask, tf.uint8), "probabilities": probabilities}


def _interpolation(old: int, new: tf.Tensor) -> tf.Tensor:
    """(new, old) weights of linear interpolation between pixel centres."""
    length = tf.cast(new, tf.float32)
    centres = tf.minimum(tf.maximum((tf.range(length) + 0.5) * old / length - 0.5, 0.0), old - 1.0)
    return tf.maximum(1 - tf.abs(centres[:, tf.newaxis] - tf.range(old, dtype=tf.float32)), 0.0)


def resize_rows(image: tf.Tensor, size: int) -> tf.Tensor:
    """`tfmedseg.resize.resize` for the rows, since TFLite's own resize does not average.

    Each new pixel is the mean of the old ones under a box. Where the axis grows the box is
    one old pixel wide, which is linear interpolation.
    """
    batch, rows, columns, channels = tf.unstack(tf.shape(image))
    length = tf.cast(rows, tf.float32)
    step = length / size
    box = tf.maximum(step, 1.0)
    start = ((tf.range(size, dtype=tf.float32) + 0.5) * step - box / 2)[:, tf.newaxis]
    taps = tf.floor(start) + tf.range(tf.math.ceil(box) + 1)
    weights = tf.maximum(tf.minimum(taps + 1, start + box) - tf.maximum(taps, start), 0.0) / box
    indices = tf.cast(tf.minimum(tf.maximum(taps, 0.0), length - 1), tf.int32)
    boxes = tf.gather(tf.reshape(image, [batch, rows, -1]), indices, axis=1)
    means = tf.matmul(weights[:, tf.newaxis], tf.cast(boxes, tf.float32))
    return tf.reshape(means, [batch, size, columns, channels])
