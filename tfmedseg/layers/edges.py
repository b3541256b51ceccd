"""Sobel edges, and the attention that BAS-SegNet derives from them."""

from typing import Any

import keras
import numpy as np
from keras import KerasTensor, ops

_SOBEL_X = np.array([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]], "float32") / 4


@keras.saving.register_keras_serializable("tfmedseg")
class Sobel(keras.layers.Layer):
    """The gradient magnitude of each channel of a 2D map; 0 on the outermost pixels.

    Args:
        norm: "l2" is the usual magnitude. "l1" adds the absolute gradients, which
            survives int8 quantisation where squares do not.
    """

    def __init__(self, norm: str = "l2", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if norm not in ("l1", "l2"):
            raise ValueError(f"norm must be 'l1' or 'l2', not {norm!r}")
        self.norm = norm

    def call(self, x: KerasTensor) -> KerasTensor:
        kernels = (_SOBEL_X, _SOBEL_X.T)
        if self.norm == "l1":
            # XNNPACK has no int8 abs, but fuses each relu into its convolution.
            halves = [ops.relu(self._filter(x, sign * k)) for k in kernels for sign in (1, -1)]
            magnitude = sum(halves[1:], halves[0])
        else:
            across, down = (self._filter(x, kernel) for kernel in kernels)
            # The root has no finite slope at 0, and flat regions are common.
            magnitude = ops.sqrt(ops.square(across) + ops.square(down) + 1e-4)
        # Padding the input instead would draw a false edge around the picture.
        return ops.pad(magnitude, [(0, 0), (1, 1), (1, 1), (0, 0)])

    def _filter(self, x: KerasTensor, kernel: np.ndarray) -> KerasTensor:
        per_channel = np.tile(kernel[:, :, None, None], (1, 1, x.shape[-1], 1))
        return ops.depthwise_conv(x, ops.cast(per_channel, x.dtype), padding="valid")

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "norm": self.norm}


@keras.saving.register_keras_serializable("tfmedseg")
class EdgeAttention(keras.layers.Layer):
    """Scales each channel by a weight learned from how much edge the channels hold."""

    def __init__(self, norm: str = "l2", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.sobel = Sobel(norm, dtype=self.dtype_policy)

    def build(self, input_shape: tuple) -> None:
        self.dense = keras.layers.Dense(
            input_shape[-1], "sigmoid", kernel_initializer="zeros", dtype=self.dtype_policy
        )
        self.dense.build(input_shape)

    def call(self, x: KerasTensor) -> KerasTensor:
        return x * self.dense(ops.mean(self.sobel(x), axis=(1, 2), keepdims=True))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "norm": self.sobel.norm}
