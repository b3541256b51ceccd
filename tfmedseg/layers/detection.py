"""The layers of a detector that hold no weights."""

from typing import Any

import keras
import numpy as np
from keras import KerasTensor, layers, ops

from tfmedseg.box_geometry import BIN_LOGITS, BINS, STRIDES


@keras.saving.register_keras_serializable("tfmedseg")
class Attend(layers.Layer):
    """Multi-head attention among the positions of `[queries, keys, values]` maps."""

    def __init__(self, heads: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.heads = heads

    def call(self, inputs: list[KerasTensor]) -> KerasTensor:
        _, height, width, channels = inputs[-1].shape
        queries, keys, values = (
            ops.swapaxes(
                ops.reshape(x, (-1, height * width, self.heads, x.shape[-1] // self.heads)), 1, 2
            )
            for x in inputs
        )
        weights = ops.softmax(queries @ ops.swapaxes(keys, 2, 3) * keys.shape[-1] ** -0.5)
        return ops.reshape(ops.swapaxes(weights @ values, 1, 2), (-1, height, width, channels))

    def compute_output_shape(self, input_shape: list[tuple]) -> tuple:
        return input_shape[-1]

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "heads": self.heads}


@keras.saving.register_keras_serializable("tfmedseg")
class BoxDecoder(layers.Layer):
    """From `[image, *maps]` to the raw output that `tfmedseg.box_geometry` lays out.

    The maps hold each anchor's bin logits and then its class logits, finest stride first.
    """

    def call(self, inputs: list[KerasTensor]) -> KerasTensor:
        image, *maps = inputs
        anchors = _anchors(*image.shape[1:3])
        rows = [ops.reshape(x, (-1, int(np.prod(x.shape[1:-1])), x.shape[-1])) for x in maps]
        logits = ops.concatenate(rows, axis=1)
        bins = ops.reshape(logits[..., : 4 * BINS], (-1, len(anchors), 4, BINS))
        cells = ops.sum(ops.softmax(bins) * np.arange(BINS, dtype=np.float32), axis=-1)
        steps = anchors[:, 2:] * np.array([-1, -1, 1, 1], np.float32)
        corners = cells * steps + np.tile(anchors[:, :2], 2)
        places = ops.broadcast_to(anchors, (ops.shape(logits)[0], *anchors.shape))
        return ops.concatenate([corners, places, logits], axis=-1)

    def compute_output_shape(self, input_shape: list[tuple]) -> tuple:
        image, first, *_ = input_shape
        return image[0], len(_anchors(*image[1:3])), BIN_LOGITS.start + first[-1]


def _anchors(height: int, width: int) -> np.ndarray:
    """x, y and stride."""
    levels = []
    for stride in STRIDES:
        y, x = (np.mgrid[: height // stride, : width // stride].reshape(2, -1) + 0.5) * stride
        levels.append(np.column_stack([x, y, np.full_like(x, stride)]))
    return np.concatenate(levels).astype(np.float32)
