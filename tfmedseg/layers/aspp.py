"""Atrous spatial pyramid pooling."""

from collections.abc import Sequence

from keras import KerasTensor, layers

from tfmedseg.layers.blocks import conv_norm
from tfmedseg.layers.resize import ResizeLike


def aspp(
    x: KerasTensor, filters: int, rates: Sequence[int], dropout: float = 0.0, name: str = "aspp"
) -> KerasTensor:
    """Global pooling, a 1x1 and one dilated 3x3 for each rate, fused by a 3x3."""
    pooled = layers.GlobalAveragePooling2D(keepdims=True, name=f"{name}_pool")(x)
    pooled = conv_norm(pooled, filters, 1, f"{name}_global")
    branches = [
        ResizeLike(name=f"{name}_spread")([pooled, x]),
        conv_norm(x, filters, 1, f"{name}_point"),
        *(conv_norm(x, filters, 3, f"{name}_rate{rate}", dilation=rate) for rate in rates),
    ]
    x = conv_norm(layers.Concatenate(name=f"{name}_all")(branches), filters, 3, f"{name}_fuse")
    return layers.SpatialDropout2D(dropout, name=name)(x) if dropout else x
