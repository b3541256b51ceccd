"""Plain functions that build the pieces every architecture shares, in 2D or 3D."""

from typing import Any

from keras import KerasTensor, layers

from tfmedseg.layers.atrous import AtrousConv2D
from tfmedseg.layers.planar import PlanarConv3D, PlanarPooling3D

# Short runs take a few hundred steps; Keras's 0.99 would leave the statistics stale.
NORM_MOMENTUM = 0.9
NORM_EPSILON = 1e-5
_WIDEST_NATIVE_RATE = 4


def spatial_rank(x: KerasTensor) -> int:
    return len(x.shape) - 2


def conv_layer(rank: int, filters: int, kernel: int, **options: Any) -> layers.Layer:
    is_wide = options.get("dilation_rate", 1) > _WIDEST_NATIVE_RATE
    layer = PlanarConv3D if rank == 3 else AtrousConv2D if is_wide else layers.Conv2D
    return layer(filters, kernel, **{"padding": "same", **options})


def conv(x: KerasTensor, filters: int, kernel: int, name: str, **options: object) -> KerasTensor:
    return conv_layer(spatial_rank(x), filters, kernel, name=name, **options)(x)


def pool(x: KerasTensor, name: str, average: bool = False) -> KerasTensor:
    """Halves each side, rounding up."""
    if spatial_rank(x) == 3:
        return PlanarPooling3D(average, name=name)(x)
    layer = layers.AveragePooling2D if average else layers.MaxPooling2D
    return layer(2, padding="same", name=name)(x)


def norm(x: KerasTensor, name: str, activation: str | None = "relu") -> KerasTensor:
    x = layers.BatchNormalization(momentum=NORM_MOMENTUM, epsilon=NORM_EPSILON, name=name)(x)
    return layers.Activation(activation, name=f"{name}_{activation}")(x) if activation else x


def conv_norm(
    x: KerasTensor,
    filters: int,
    kernel: int,
    name: str,
    activation: str | None = "relu",
    dilation: int = 1,
    use_bias: bool = False,
    stride: int = 1,
) -> KerasTensor:
    x = conv(x, filters, kernel, name, strides=stride, dilation_rate=dilation, use_bias=use_bias)
    return norm(x, f"{name}_norm", activation)


def double_conv(x: KerasTensor, filters: int, name: str) -> KerasTensor:
    return conv_norm(conv_norm(x, filters, 3, f"{name}_a"), filters, 3, f"{name}_b")


def residual_block(x: KerasTensor, filters: int, name: str) -> KerasTensor:
    """Two 3x3 convolutions added to a 1x1 projection of the input."""
    shortcut = conv_norm(x, filters, 1, f"{name}_shortcut", activation=None)
    x = conv_norm(x, filters, 3, f"{name}_a")
    x = conv_norm(x, filters, 3, f"{name}_b", activation=None)
    return layers.ReLU(name=name)(layers.Add(name=f"{name}_sum")([x, shortcut]))


def light_block(x: KerasTensor, filters: int, name: str) -> KerasTensor:
    """One residual 3x3 convolution, after another only where the width changes."""
    if x.shape[-1] != filters:
        x = conv_norm(x, filters, 3, f"{name}_a")
    return layers.Add(name=name)([x, conv_norm(x, filters, 3, f"{name}_b")])
