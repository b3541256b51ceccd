"""Convolutional block attention (CBAM) and its multi-cascade form."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import KerasTensor, layers, ops


@keras.saving.register_keras_serializable("tfmedseg")
class CBAM(layers.Layer):
    """Channel attention from pooled features, then spatial attention.

    Args:
        kernel_size: Of the spatial attention's convolution.
        reduction: How much narrower the shared MLP is than its input.
    """

    def __init__(self, kernel_size: int = 7, reduction: int = 8, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.kernel_size = kernel_size
        self.reduction = reduction

    def build(self, input_shape: tuple) -> None:
        *outer, channels = input_shape
        hidden = max(channels // self.reduction, 4)
        self.squeeze = layers.Dense(hidden, "relu", dtype=self.dtype_policy)
        self.excite = layers.Dense(channels, dtype=self.dtype_policy)
        self.spatial = layers.Conv2D(
            1, self.kernel_size, padding="same", activation="sigmoid", dtype=self.dtype_policy
        )
        self.squeeze.build(input_shape)
        self.excite.build((*outer, hidden))
        self.spatial.build((*outer, 2))

    def call(self, x: KerasTensor) -> KerasTensor:
        mean, peak = (
            self.excite(self.squeeze(pool(x, axis=(1, 2), keepdims=True)))
            for pool in (ops.mean, ops.max)
        )
        x = x * ops.sigmoid(mean + peak)
        summary = [pool(x, axis=-1, keepdims=True) for pool in (ops.mean, ops.max)]
        return x * self.spatial(ops.concatenate(summary, axis=-1))

    def get_config(self) -> dict[str, Any]:
        own = {"kernel_size": self.kernel_size, "reduction": self.reduction}
        return {**super().get_config(), **own}


@keras.saving.register_keras_serializable("tfmedseg")
class MCCBAM(layers.Layer):
    """A chain of CBAMs whose stages are fused by a 1x1 convolution and added to the input."""

    def __init__(self, kernel_sizes: Sequence[int] = (3, 5, 7), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.kernel_sizes = tuple(kernel_sizes)
        self.stages = [CBAM(size, dtype=self.dtype_policy) for size in self.kernel_sizes]

    def build(self, input_shape: tuple) -> None:
        *outer, channels = input_shape
        for stage in self.stages:
            stage.build(input_shape)
        self.fuse = layers.Conv2D(channels, 1, dtype=self.dtype_policy)
        self.fuse.build((*outer, channels * len(self.stages)))

    def call(self, x: KerasTensor) -> KerasTensor:
        refined = [x]
        for stage in self.stages:
            refined.append(stage(refined[-1]))
        return x + self.fuse(ops.concatenate(refined[1:], axis=-1))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "kernel_sizes": self.kernel_sizes}
