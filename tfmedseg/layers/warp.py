"""The spatial transformer."""

import itertools
import math

import keras
import numpy as np
from keras import KerasTensor, ops


def warp(image: KerasTensor, field: KerasTensor) -> KerasTensor:
    """Samples `image` linearly at each position plus its displacement; the edge repeats.

    `field` has the image's shape with one channel an axis, and counts in pixels.
    """
    shape = tuple(image.shape[1:-1])
    rank, last = len(shape), np.array(shape, "float32") - 1
    own = np.moveaxis(np.indices(shape, "float32"), 0, -1)
    position = ops.minimum(ops.maximum(ops.cast(field, "float32") + own, 0.0), last)
    below = ops.minimum(ops.floor(ops.stop_gradient(position)), np.maximum(last - 1, 0))
    shares = ops.split(position - below, rank, axis=-1)

    # One gather from the flattened batch for each corner of the cell.
    strides = np.array([math.prod(shape[axis + 1 :]) for axis in range(rank)], "int32")
    starts = ops.arange(ops.shape(image)[0], dtype="int32") * math.prod(shape)
    first = ops.sum(ops.cast(below, "int32") * strides, axis=-1)
    first = first + ops.reshape(starts, (-1, *[1] * rank))
    flat = ops.reshape(ops.cast(image, "float32"), (-1, image.shape[-1]))
    values = [
        ops.take(flat, first + int(strides @ np.minimum(corner, last)), axis=0)
        for corner in itertools.product((0, 1), repeat=rank)
    ]
    for share in reversed(shares):
        pairs = zip(values[::2], values[1::2], strict=True)
        values = [low + (high - low) * share for low, high in pairs]
    return values[0]


@keras.saving.register_keras_serializable("tfmedseg")
class SpatialTransformer(keras.layers.Layer):
    """Warps the first input, an image or volume, by the second, a displacement field.

    >>> warped = SpatialTransformer()([moving, field])
    """

    def __init__(self, **options: object) -> None:
        # In bfloat16 a position past 128 would be rounded to whole pixels.
        super().__init__(**{**options, "autocast": False})

    def call(self, inputs: list[KerasTensor]) -> KerasTensor:
        return ops.cast(warp(*inputs), self.compute_dtype)

    def compute_output_shape(self, input_shape: list[tuple]) -> tuple:
        return input_shape[0]
