"""ResUNet: pre-activation residual units, which stride where a U-Net pools."""

from collections.abc import Sequence

import keras
from keras import KerasTensor, layers

from tfmedseg.layers.blocks import conv, conv_norm, norm
from tfmedseg.models.heads import probability_head
from tfmedseg.models.u_shape import ascend


def ResUNet(
    input_shape: Sequence[int | None] = (256, 256, 3),
    num_classes: int = 1,
    *,
    filters: int = 64,
    levels: int = 3,
) -> keras.Model:
    """Builds ResUNet. See `UNet` for the arguments.

    >>> model = ResUNet(input_shape=(256, 256, 1), num_classes=1)
    """
    image = keras.Input(input_shape, name="image")
    features = [_unit(image, filters, "down0", preactivate=False)]
    for level in range(1, levels + 1):
        features.append(_unit(features[-1], filters * 2**level, f"down{level}", stride=2))
    x = norm(ascend(features, filters, _unit)[0], "last_norm")
    return keras.Model(image, probability_head(x, image, num_classes), name="resunet")


def _unit(
    x: KerasTensor, filters: int, name: str, stride: int = 1, preactivate: bool = True
) -> KerasTensor:
    shortcut = conv(x, filters, 1, f"{name}_shortcut", strides=stride)
    x = norm(x, f"{name}_norm") if preactivate else x
    x = conv_norm(x, filters, 3, f"{name}_a", stride=stride)
    return layers.Add(name=name)([conv(x, filters, 3, f"{name}_b", use_bias=False), shortcut])
