"""The steps around the network, as TensorFlow ops that are all TFLite builtins.

They mirror `Preprocessing` and `Segmentation`; the export contract test holds them equal.
"""

import tensorflow as tf

from tfmedseg.export.resizing import interpolate, resize
from tfmedseg.io.intensity import GREY_WEIGHTS
from tfmedseg.preprocessing import LEAST_DEVIATION, WINDOW_REACH, Preprocessing


def prepare(image: tf.Tensor, steps: Preprocessing) -> tf.Tensor:
    """From uint8 (batch, height, width, 1, 3 or 4), or a float32 volume, to standardised values."""
    return standardise(scale(image, steps), steps)


def scale(scan: tf.Tensor, steps: Preprocessing) -> tf.Tensor:
    """Float32: an image between 0 and 1, at the network's size unless it is tiled."""
    if steps.rank == 3:
        return scan
    if steps.tiling:
        return to_channels(tf.cast(scan, tf.float32), steps)
    image = to_channels(resize(scan, steps.size), steps)
    return tf.reshape(image, [-1, *steps.size, steps.channels])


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
    return decide(interpolate(coarse, size), threshold, coarse.shape[-1])


def decide(probabilities: tf.Tensor, threshold: float, classes: int) -> dict[str, tf.Tensor]:
    if classes == 1:
        mask = tf.squeeze(probabilities, axis=-1) > threshold
    else:
        mask = tf.argmax(probabilities, axis=-1, output_type=tf.int32)
    return {"mask": tf.cast(mask, tf.uint8), "probabilities": probabilities}
