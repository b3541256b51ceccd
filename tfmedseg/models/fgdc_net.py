"""FGDC-Net: a U without skips, in which each level weighs the channels of the next."""

from collections.abc import Sequence

import keras
from keras import KerasTensor, layers

from tfmedseg.layers import ResizeLike
from tfmedseg.layers.blocks import conv, conv_norm, residual_block
from tfmedseg.models.heads import probability_head
from tfmedseg.models.u_shape import descend


def FGDCNet(
    input_shape: Sequence[int | None] = (64, 64, 3),
    num_classes: int = 3,
    *,
    filters: int = 64,
    levels: int = 2,
) -> keras.Model:
    """Builds FGDC-Net from its description in the ECE-Net paper. See `UNet` for the arguments.

    >>> model = FGDCNet(input_shape=(64, 64, 3), num_classes=3)
    """
    image = keras.Input(input_shape, name="image")
    *finer, x = descend(conv_norm(image, filters, 15, "stem"), filters, levels, _delivery_block)
    for level, reference in reversed(list(enumerate(finer))):
        x = ResizeLike(name=f"up{level}_resize")([x, reference])
        x = _delivery_block(x, filters * 2**level, f"up{level}")
    return keras.Model(image, probability_head(x, image, num_classes), name="fgdc-net")


def _delivery_block(x: KerasTensor, filters: int, name: str) -> KerasTensor:
    """A residual block, scaled by what the level before it holds on average."""
    scale = layers.GlobalAveragePooling2D(keepdims=True, name=f"{name}_mean")(x)
    scale = conv(scale, max(filters // 4, 4), 1, f"{name}_squeeze", activation="relu")
    scale = conv(scale, filters, 1, f"{name}_scale", activation="sigmoid")
    return layers.Multiply(name=f"{name}_scaled")([residual_block(x, filters, name), scale])
