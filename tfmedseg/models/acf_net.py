"""ACF-Net: VGG-16's convolutions, with channel and spatial self-attention on the deepest."""

from collections.abc import Sequence

import keras
from keras import KerasTensor, layers

from tfmedseg.layers import ChannelSelfAttention, SpatialSelfAttention
from tfmedseg.layers.blocks import conv_norm
from tfmedseg.models.heads import probability_head
from tfmedseg.models.u_shape import ascend
from tfmedseg.models.vgg import vgg16


def ACFNet(
    input_shape: Sequence[int | None] = (64, 64, 3), num_classes: int = 3, *, filters: int = 32
) -> keras.Model:
    """Builds ACF-Net from its description in the ECE-Net paper. See `UNet` for the arguments.

    >>> model = ACFNet(input_shape=(64, 64, 3), num_classes=3)
    """
    image = keras.Input(input_shape, name="image")
    *skips, x = vgg16(image, [filters * 2**level for level in range(5)])
    attended = [
        _projected(ChannelSelfAttention(name="channel_attention")(x), "channel"),
        _projected(SpatialSelfAttention(heads=1, name="spatial_attention")(x), "spatial"),
    ]
    x = layers.Add(name="attended")([x, *attended])
    x = ascend([*skips, x], filters)[0]
    return keras.Model(image, probability_head(x, image, num_classes), name="acf-net")


def _projected(x: KerasTensor, name: str) -> KerasTensor:
    return conv_norm(x, x.shape[-1], 1, name)
