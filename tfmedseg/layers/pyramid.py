"""Pyramid pooling, in 2D or 3D."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import KerasTensor, layers, ops

from tfmedseg.layers.blocks import conv, conv_norm
from tfmedseg.layers.resize import ResizeLike


def pyramid_pooling(
    x: KerasTensor, filters: int, bins: Sequence[int] = (1, 2, 3, 6), name: str = "pyramid"
) -> KerasTensor:
    """The input and its means over a grid for each of `bins`, fused by a 3x3 to `filters`."""
    branches = [x]
    for count in bins:
        pooled = GridPooling(count, name=f"{name}{count}_pool")(x)
        # No normalisation: one bin of one volume has no statistics.
        pooled = conv(pooled, max(filters // len(bins), 1), 1, f"{name}{count}", activation="relu")
        branches.append(ResizeLike(name=f"{name}{count}_spread")([pooled, x]))
    return conv_norm(layers.Concatenate(name=f"{name}_all")(branches), filters, 3, f"{name}_fuse")


@keras.saving.register_keras_serializable("tfmedseg")
class GridPooling(layers.Layer):
    """Adaptive average pooling to `bins` cells a side. Cells overlap on uneven sides."""

    def __init__(self, bins: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.bins = bins

    def call(self, x: KerasTensor) -> KerasTensor:
        for _ in x.shape[1:-1]:
            # The first side is pooled and becomes the last, so all come round once.
            x = ops.moveaxis(x, 1, -1)
            _, *others, length = ops.shape(x)
            x = ops.reshape(x, (-1, length)) @ self._shares(length)
            x = ops.swapaxes(ops.reshape(x, (-1, *others, self.bins)), -1, -2)
        return x

    def _shares(self, length: Any) -> KerasTensor:
        at, cell = ops.arange(length)[:, None] * self.bins, ops.arange(self.bins) * length
        inside = ops.cast((at + self.bins > cell) & (at < cell + length), "float32")
        return ops.cast(inside / ops.sum(inside, axis=0), self.compute_dtype)

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        batch, *sides, channels = input_shape
        return (batch, *[self.bins] * len(sides), channels)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "bins": self.bins}
