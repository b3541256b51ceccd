"""MC-CBAM U-Net: residual blocks, and cascaded attention on every skip."""

from collections.abc import Sequence
from functools import partial

import keras

from tfmedseg.layers import MCCBAM
from tfmedseg.layers.blocks import double_conv, residual_block
from tfmedseg.models.u_shape import u_shape


def MCCBAMUNet(
    input_shape: Sequence[int | None] = (256, 256, 3),
    num_classes: int = 1,
    *,
    filters: int = 32,
    levels: int = 4,
    encoder: str | None = None,
    encoder_weights: str | None = "imagenet",
    residual: bool = True,
    attention: bool = True,
    attention_kernels: Sequence[int] = (3, 5, 7),
) -> keras.Model:
    """Builds MC-CBAM U-Net. Its own arguments are the paper's ablations; see `UNet` for the rest.

    >>> model = MCCBAMUNet(input_shape=(256, 256, 1), encoder="resnet18")

    Args:
        residual: Residual blocks in place of plain pairs of convolutions.
        attention: MC-CBAM on each skip and on the bottleneck.
        attention_kernels: The spatial kernel of each CBAM in the cascade.
    """
    return u_shape(
        input_shape,
        num_classes,
        "mc-cbam-unet",
        filters=filters,
        levels=levels,
        encoder=encoder,
        encoder_weights=encoder_weights,
        block=residual_block if residual else double_conv,
        bridge=partial(MCCBAM, attention_kernels) if attention else None,
    )
