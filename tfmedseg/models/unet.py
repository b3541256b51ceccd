"""The plain U-Net."""

from collections.abc import Sequence
from functools import partial

import keras

from tfmedseg.layers.blocks import double_conv, light_block
from tfmedseg.models.u_shape import u_shape


def UNet(
    input_shape: Sequence[int | None] = (256, 256, 3),
    num_classes: int = 1,
    *,
    filters: int = 32,
    levels: int = 4,
    downsample: int = 1,
    light: bool = False,
    encoder: str | None = None,
    encoder_weights: str | None = "imagenet",
) -> keras.Model:
    """Builds a U-Net with batch normalisation, for images or volumes.

    >>> model = UNet(input_shape=(256, 256, 1), num_classes=1)
    >>> model = UNet((32, 48, 32, 1), num_classes=3, filters=16, levels=3, downsample=2)

    Args:
        input_shape: Two or three sides, each of which may be None, then the channels.
        num_classes: 1 for a lesion against background; else all classes, background included.
        filters: Width of the first level; it doubles at each level down.
        levels: How often the first level is halved. An encoder is cut after as many.
        downsample: 2 runs the U at half the size, between a strided convolution and a learned
            upsampling. That is a quarter of the work for images and an eighth for volumes.
        light: Single residual convolutions, and skips that are summed: about half the work.
        encoder: A named 2D encoder (see `BASSegNet`) in place of the U-Net's own.
        encoder_weights: "imagenet" or None; used only with `encoder`.
    """
    return u_shape(
        input_shape,
        num_classes,
        "unet",
        filters=filters,
        levels=levels,
        downsample=downsample,
        encoder=encoder,
        encoder_weights=encoder_weights,
        block=light_block if light else double_conv,
        sum_skips=light,
    )


# ResNet-18 to stride 16. It pools nothing globally, so tiles meet without seams.
UNetSmall = partial(UNet, filters=16, levels=3, encoder="resnet18")
