"""From features to probabilities."""

from collections.abc import Sequence

import numpy as np
from keras import KerasTensor, initializers, layers

from tfmedseg.errors import UsageError
from tfmedseg.layers import PresenceGate, ResizeLike
from tfmedseg.layers.blocks import conv

# Lesions are small. Starting near that prior spares the first steps from learning it.
_FOREGROUND_LOGIT = -2.0


def probability_head(
    x: KerasTensor, image: KerasTensor, num_classes: int, context: KerasTensor | None = None
) -> KerasTensor:
    """Float32 probabilities at the image's size: a sigmoid for one class, else a softmax.

    With `context`, features of the whole image decide whether each class is there at all.
    """
    if num_classes < 1:
        raise UsageError(f"num_classes must be 1 or more, not {num_classes}.")
    prior = np.full(num_classes, _FOREGROUND_LOGIT)
    prior[0] = 0 if num_classes > 1 else prior[0]
    bias = initializers.Constant(prior.tolist())
    x = conv(x, num_classes, 1, "logits", dtype="float32", bias_initializer=bias)
    if None in x.shape[1:-1] or x.shape[1:-1] != image.shape[1:-1]:
        x = ResizeLike(dtype="float32", name="logits_resized")([x, image])
    activation = "sigmoid" if num_classes == 1 else "softmax"
    if context is None:
        return layers.Activation(activation, dtype="float32", name="probabilities")(x)
    x = layers.Activation(activation, dtype="float32", name="ungated")(x)
    presence = _presence(context, max(num_classes - 1, 1))
    return PresenceGate(dtype="float32", name="probabilities")([x, presence])


def edge_head(x: KerasTensor, image: KerasTensor) -> KerasTensor:
    """The float32 probability that a pixel lies next to the border of a class."""
    bias = initializers.Constant(_FOREGROUND_LOGIT)
    x = conv(x, 1, 1, "edge_logits", bias_initializer=bias)
    x = ResizeLike(name="edge_logits_resized")([x, image])
    return layers.Activation("sigmoid", dtype="float32", name="edges")(x)


def presence_features(maps: Sequence[KerasTensor], dtype: str | None = None) -> KerasTensor:
    """Each channel's mean and peak."""
    pools = {"mean": layers.GlobalAveragePooling2D, "peak": layers.GlobalMaxPooling2D}
    pooled = [
        pool(keepdims=True, dtype=dtype, name=f"presence_{name}{index or ''}")(x)
        for index, x in enumerate(maps)
        for name, pool in pools.items()
    ]
    return layers.Concatenate(dtype=dtype, name="presence_features")(pooled)


def _presence(context: KerasTensor, classes: int) -> KerasTensor:
    return layers.Conv2D(
        classes,
        1,
        activation="sigmoid",
        kernel_initializer="zeros",
        bias_initializer=initializers.Constant(2.0),
        dtype="float32",
        name="presence",
    )(presence_features([context]))
