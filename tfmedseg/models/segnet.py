"""SegNet: VGG-16 and its mirror image, which unpools to where each maximum lay."""

from collections.abc import Sequence

import keras

from tfmedseg.layers import MaxUnpooling
from tfmedseg.layers.blocks import conv_norm, pool
from tfmedseg.models.heads import probability_head
from tfmedseg.models.vgg import DEPTHS, vgg16


def SegNet(
    input_shape: Sequence[int | None] = (256, 256, 3), num_classes: int = 1, *, filters: int = 64
) -> keras.Model:
    """Builds SegNet. See `UNet` for the arguments.

    >>> model = SegNet(input_shape=(256, 256, 1), num_classes=1)
    """
    image = keras.Input(input_shape, name="image")
    widths = [filters * factor for factor in (1, 2, 4, 8, 8)]
    features = vgg16(image, widths)
    x = pool(features[-1], "pool5")
    for level, source in reversed(list(enumerate(features))):
        x = MaxUnpooling(name=f"up{level}_unpool")([x, source])
        for index in range(DEPTHS[level] - 1):
            x = conv_norm(x, widths[level], 3, f"up{level}_{index}")
        if level:
            x = conv_norm(x, widths[level - 1], 3, f"up{level}_narrow")
    return keras.Model(image, probability_head(x, image, num_classes), name="segnet")
