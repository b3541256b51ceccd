"""The sliding window as TensorFlow ops that are all TFLite builtins.

It mirrors `inference.tiling`; the export contract test holds the two equal.
"""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tfmedseg.export import graph
from tfmedseg.inference.tiling import bell, longest_step
from tfmedseg.model_folder import ModelInfo
from tfmedseg.preprocessing import Preprocessing

Network = Callable[[tf.Tensor], tf.Tensor]


def input_spec(steps: Preprocessing, batch: int | None) -> tf.TensorSpec:
    if steps.rank == 2:
        return tf.TensorSpec((batch, None, None, None), tf.uint8, name="image")
    return tf.TensorSpec((batch, None, None, None, steps.channels), tf.float32, name="image")


def segment(values: tf.Tensor, network: Network, info: ModelInfo) -> dict[str, tf.Tensor]:
    """From a prepared scan at the model's pixel size to its `mask` and `probabilities`."""
    steps = info.preprocessing

    def on_one(window: tf.Tensor) -> tf.Tensor:
        return network(tf.reshape(window, [values.shape[0] or -1, *steps.size, steps.channels]))

    on_window: Network = on_one
    for axis in range(steps.rank, 0, -1):
        on_window = _sliding(on_window, axis, steps)
    return graph.decide(on_window(values), info.threshold, info.output_channels)


def _sliding(inner: Network, axis: int, steps: Preprocessing) -> Network:
    """Lets `inner`, which takes one window's length along `axis`, take any length."""
    assert steps.tiling
    side, alignment, rank = steps.size[axis - 1], steps.tiling.alignment, steps.rank + 2
    step = longest_step(side, steps.tiling.overlap, alignment)
    along = [-1 if own == axis else 1 for own in range(rank)]
    is_axis = np.equal(along, -1).astype(np.int32)

    def padded(x: tf.Tensor, before: tf.Tensor, after: tf.Tensor) -> tf.Tensor:
        return tf.pad(x, is_axis[:, None] * tf.stack([before, after]))

    def part(x: tf.Tensor, start: tf.Tensor, length: tf.Tensor) -> tf.Tensor:
        return tf.slice(x, is_axis * start, is_axis * (length + 1) - 1)

    def slide(x: tf.Tensor) -> tf.Tensor:
        length = tf.shape(x)[axis]
        span = (tf.maximum(length - side, 0) + alignment - 1) // alignment
        gaps = (span + step - 1) // step
        before = tf.maximum(side - length, 0) // 2 // alignment * alignment
        x = padded(x, before, span * alignment + side - length - before)
        weights = tf.constant(bell(side).reshape(along))

        def add(index: tf.Tensor, total: tf.Tensor, cover: tf.Tensor) -> tuple[tf.Tensor, ...]:
            start = index * span // tf.maximum(gaps, 1) * alignment
            place = start, span * alignment - start
            answer = inner(part(x, start, tf.constant(side))) * weights
            return index + 1, total + padded(answer, *place), cover + padded(weights, *place)

        free, zero = tf.TensorShape([None] * rank), tf.zeros([1] * rank)
        _, total, cover = tf.while_loop(
            lambda index, *_: index <= gaps, add, (0, zero, zero), (tf.TensorShape([]), free, free)
        )
        return part(total / cover, before, length)

    return slide
