"""Self-attention over a 2D or 3D map. Its memory is quadratic in pixels, so keep the map coarse."""

from typing import Any

import keras
from keras import KerasTensor, layers, ops


@keras.saving.register_keras_serializable("tfmedseg")
class SpatialSelfAttention(layers.Layer):
    """Multi-head attention from every position to every other."""

    def __init__(self, heads: int = 4, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.heads = heads

    def build(self, input_shape: tuple) -> None:
        channels = input_shape[-1]
        self.attention = layers.MultiHeadAttention(
            self.heads, max(channels // self.heads, 1), dtype=self.dtype_policy
        )
        self.attention.build((None, None, channels), (None, None, channels))

    def call(self, x: KerasTensor) -> KerasTensor:
        tokens = _tokens(x)
        return ops.reshape(self.attention(tokens, tokens), ops.shape(x))

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "heads": self.heads}


@keras.saving.register_keras_serializable("tfmedseg")
class ChannelSelfAttention(layers.Layer):
    """Mixes the channels by the softmax of their mean products."""

    def call(self, x: KerasTensor) -> KerasTensor:
        tokens = _tokens(x)
        channels = ops.swapaxes(tokens, 1, 2)
        likeness = (channels / ops.cast(ops.shape(tokens)[1], x.dtype)) @ tokens
        return ops.reshape(tokens @ ops.swapaxes(ops.softmax(likeness), 1, 2), ops.shape(x))

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return input_shape


def _tokens(x: KerasTensor) -> KerasTensor:
    return ops.reshape(x, (ops.shape(x)[0], -1, x.shape[-1]))
