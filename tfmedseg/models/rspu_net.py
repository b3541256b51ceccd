"""RSPU-Net: residual blocks with squeeze and excitation, and pyramid pooling at the bottom."""

from collections.abc import Sequence

import keras
from keras import KerasTensor

from tfmedseg.layers import SE, pyramid_pooling
from tfmedseg.layers.blocks import residual_block
from tfmedseg.models.heads import probability_head
from tfmedseg.models.u_shape import ascend, descend, stem, undo_stem


def RSPUNet(
    input_shape: Sequence[int | None] = (64, 64, 64, 1),
    num_classes: int = 1,
    *,
    filters: int = 32,
    levels: int = 4,
    downsample: int = 1,
    pyramid_bins: Sequence[int] = (1, 2, 3, 6),
) -> keras.Model:
    """Builds the 3D RSPU-Net. See `UNet` for the other arguments.

    >>> model = RSPUNet(input_shape=(96, 96, 96, 1), num_classes=1)

    Args:
        pyramid_bins: Cells a side of each grid that the bottleneck is averaged over.
    """
    image = keras.Input(input_shape, name="image")
    *skips, bottom = descend(stem(image, filters, downsample), filters, levels, _excited_block)
    bottom = pyramid_pooling(bottom, bottom.shape[-1], pyramid_bins)
    x = undo_stem(ascend([*skips, bottom], filters, _excited_block)[0], image, downsample)
    return keras.Model(image, probability_head(x, image, num_classes), name="rspu-net")


def _excited_block(x: KerasTensor, filters: int, name: str) -> KerasTensor:
    return SE(name=f"{name}_excite")(residual_block(x, filters, name))
