"""Upsampling that fits any input size."""

from typing import Any

import keras
from keras import KerasTensor, layers, ops

from tfmedseg.layers.planar import along_depth, over_slices


class _ToReference(layers.Layer):
    def compute_output_shape(self, input_shape: list[tuple]) -> tuple:
        x, reference = input_shape
        return (x[0], *reference[1:-1], x[-1])


@keras.saving.register_keras_serializable("tfmedseg")
class ResizeLike(_ToReference):
    """Resizes the first input, bilinearly or trilinearly, to the second one's size.

    Args:
        by_whole_factor: Enlarge a 2D map by a whole factor and crop it. Where pooling rounded an
            odd side up, stretching to fit would shift the features against their skip.
    """

    def __init__(self, by_whole_factor: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.by_whole_factor = by_whole_factor

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "by_whole_factor": self.by_whole_factor}

    def call(self, inputs: list[KerasTensor]) -> KerasTensor:
        x, reference = inputs
        size = tuple(ops.shape(reference)[1:-1])
        if len(size) == 2 and self.by_whole_factor:
            sides = zip(ops.shape(x)[1:3], size, strict=True)
            whole = tuple((wanted + own - 1) // own * own for own, wanted in sides)
            return self._resize(x, whole)[:, : size[0], : size[1]]
        if len(size) == 2:
            return self._resize(x, size)
        x = along_depth(x, lambda rows: self._resize(rows, (size[0], ops.shape(rows)[2])))
        return over_slices(x, lambda slices: self._resize(slices, size[1:]))

    def _resize(self, x: KerasTensor, size: tuple) -> KerasTensor:
        return ops.cast(ops.image.resize(x, size), self.compute_dtype)


@keras.saving.register_keras_serializable("tfmedseg")
class SubPixel(layers.Layer):
    """Spreads the first input's channels over cells of 2x2 (or 2x2x2), at the second one's size."""

    def call(self, inputs: list[KerasTensor]) -> KerasTensor:
        return _spread(*inputs)

    def compute_output_shape(self, input_shape: list[tuple]) -> tuple:
        x, reference = input_shape
        return (x[0], *reference[1:-1], x[-1] // 2 ** (len(x) - 2))


@keras.saving.register_keras_serializable("tfmedseg")
class MaxUnpooling(_ToReference):
    """Puts each value of the first input where the second one has its 2x2 maximum; 2D only."""

    def call(self, inputs: list[KerasTensor]) -> KerasTensor:
        x, source = inputs
        height, width = ops.shape(source)[1:3]
        # A repeated last row or column never wins, because the first of equals does.
        even = ops.pad(source, [(0, 0), (0, height % 2), (0, width % 2), (0, 0)], "symmetric")
        peak = ops.max_pool(even, 2, 2)
        placed = []
        for row, column in ((0, 0), (0, 1), (1, 0), (1, 1)):
            placed.append(x * ops.cast(even[:, row::2, column::2] >= peak, x.dtype))
            x = x - placed[-1]
        return _spread(ops.concatenate(placed, axis=-1), source)


def _spread(x: KerasTensor, reference: KerasTensor) -> KerasTensor:
    _, *sides, channels = ops.shape(x)
    channels //= 2 ** len(sides)
    if len(sides) == 2:
        x = ops.transpose(ops.reshape(x, (-1, sides[1], 2, 2 * channels)), (0, 2, 1, 3))
    else:
        x = ops.transpose(ops.reshape(x, (-1, *sides[1:], 2, 2, 2 * channels)), (0, 3, 1, 4, 2, 5))
    x = ops.reshape(x, (-1, *(2 * side for side in sides), channels))
    size = (-1, *ops.shape(reference)[1:-1], channels)
    return ops.slice(x, (0,) * len(size), size)
