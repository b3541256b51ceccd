"""Attention that weighs channels by their means over the whole input, in 2D or 3D."""

import math
from typing import Any

import keras
from keras import KerasTensor, layers, ops

from tfmedseg.layers.blocks import conv_layer


class _ChannelAttention(layers.Layer):
    def call(self, x: KerasTensor) -> KerasTensor:
        return x * self.scale(x)

    def scale(self, x: KerasTensor) -> KerasTensor:
        """A weight from 0 to 1 for each channel, shaped to multiply `x`."""
        space = tuple(range(1, len(x.shape) - 1))
        weights = ops.sigmoid(self.logits(ops.mean(x, axis=space)))
        return ops.reshape(weights, (-1, *[1] * len(space), x.shape[-1]))

    def logits(self, means: KerasTensor) -> KerasTensor:
        raise NotImplementedError

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return input_shape


@keras.saving.register_keras_serializable("tfmedseg")
class ECA(_ChannelAttention):
    """Efficient channel attention: one short convolution along the channels' means."""

    def build(self, input_shape: tuple) -> None:
        taps = max(int((math.log2(input_shape[-1]) + 1) / 2) | 1, 3)
        self.kernel = self.add_weight((taps, 1, 1), "glorot_uniform", name="kernel")

    def logits(self, means: KerasTensor) -> KerasTensor:
        return ops.conv(ops.expand_dims(means, -1), self.kernel, padding="same")


@keras.saving.register_keras_serializable("tfmedseg")
class SE(_ChannelAttention):
    """Squeeze and excitation: an MLP, `reduction` times narrower than its input, on the means."""

    def __init__(self, reduction: int = 8, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.reduction = reduction

    def build(self, input_shape: tuple) -> None:
        channels = input_shape[-1]
        hidden = max(channels // self.reduction, 4)
        self.squeeze = layers.Dense(hidden, "relu", dtype=self.dtype_policy)
        self.excite = layers.Dense(channels, dtype=self.dtype_policy)
        self.squeeze.build((None, channels))
        self.excite.build((None, hidden))

    def logits(self, means: KerasTensor) -> KerasTensor:
        return self.excite(self.squeeze(means))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "reduction": self.reduction}


@keras.saving.register_keras_serializable("tfmedseg")
class DCRA(layers.Layer):
    """Dual-channel cross reconstruction attention on `[main, auxiliary]`, both of one shape.

    Each stream is reweighted by the other's channel and spatial attention, and both are added to
    the main one. Memory is linear in the number of voxels.
    """

    def build(self, input_shape: list[tuple]) -> None:
        shape, policy = input_shape[0], self.dtype_policy
        self.channel = [SE(dtype=policy) for _ in input_shape]
        self.spatial = [
            conv_layer(len(shape) - 2, 1, 1, activation="sigmoid", dtype=policy)
            for _ in input_shape
        ]
        for layer in (*self.channel, *self.spatial):
            layer.build(shape)

    def call(self, inputs: list[KerasTensor]) -> KerasTensor:
        main, auxiliary = inputs
        from_main, from_auxiliary = (
            channel.scale(x) * spatial(x)
            for channel, spatial, x in zip(self.channel, self.spatial, inputs, strict=True)
        )
        return main + main * from_auxiliary + auxiliary * from_main

    def compute_output_shape(self, input_shape: list[tuple]) -> tuple:
        return input_shape[0]
