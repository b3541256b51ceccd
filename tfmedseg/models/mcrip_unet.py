"""MCRIP-UNet: an encoder for each modality, cross attention, and an inverted pyramid decoder."""

import math
from collections.abc import Sequence
from functools import partial

import keras
from keras import KerasTensor, layers

from tfmedseg.errors import UsageError
from tfmedseg.layers import DCRA, ECA, SE, ResizeLike
from tfmedseg.layers.blocks import conv_norm, double_conv
from tfmedseg.models.heads import probability_head
from tfmedseg.models.u_shape import ascend, descend, stem, undo_stem

_CHANNEL_ATTENTION = {"eca": ECA, "se": SE, None: None}


def MCRIPUNet(
    input_shape: Sequence[int | None] = (64, 64, 64, 1),
    num_classes: int = 1,
    *,
    filters: int = 32,
    levels: int = 4,
    downsample: int = 1,
    mem: bool = True,
    dcra: bool = True,
    ipd: bool = True,
    channel_attention: str | None = "eca",
) -> keras.Model:
    """Builds MCRIP-UNet, for volumes or images. With its four switches off it is `UNet`.

    >>> model = MCRIPUNet(input_shape=(80, 96, 24, 3), num_classes=1, filters=16, levels=3)

    Args:
        input_shape: Two or three sides, each of which may be None, then a channel a modality.
        mem: Give each modality an encoder, whose features the main encoder takes at each level.
        dcra: Fuse the two streams by cross attention, not by a sum. Without `mem`, the second
            stream is a projection of the level's input.
        ipd: Predict from every level of the decoder, not only from the last.
        channel_attention: "eca", "se" or None, after each block of the main encoder and decoder.
    """
    if channel_attention not in _CHANNEL_ATTENTION:
        raise UsageError(f"channel_attention is 'eca', 'se' or None, not {channel_attention!r}.")
    block = partial(_attended, attention=_CHANNEL_ATTENTION[channel_attention])
    image = keras.Input(input_shape, name="image")
    modalities = iter(_modality_features(image, filters, levels, downsample) if mem else ())

    def fusing_block(x: KerasTensor, width: int, name: str) -> KerasTensor:
        main = block(x, width, name)
        if not (mem or dcra):
            return main
        auxiliary = next(modalities) if mem else x
        if auxiliary.shape[-1] != width or not mem:
            auxiliary = conv_norm(auxiliary, width, 1, f"{name}_auxiliary")
        fused = (DCRA if dcra else layers.Add)(name=f"{name}_streams")([main, auxiliary])
        return conv_norm(fused, width, 3, f"{name}_fuse") if mem else fused

    features = descend(stem(image, filters, downsample), filters, levels, fusing_block)
    decoded = ascend(features, filters, block)
    x = undo_stem(_inverted_pyramid(decoded, filters) if ipd else decoded[0], image, downsample)
    return keras.Model(image, probability_head(x, image, num_classes), name="mcrip-unet")


def _attended(x: KerasTensor, filters: int, name: str, attention: type | None) -> KerasTensor:
    x = double_conv(x, filters, name)
    return attention(name=f"{name}_attention")(x) if attention else x


def _modality_features(
    image: KerasTensor, filters: int, levels: int, downsample: int
) -> list[KerasTensor]:
    """Each level's features from all modalities. Together their encoders cost as much as one."""
    count = image.shape[-1]
    filters = math.ceil(filters / math.sqrt(count))
    encoders = []
    for index in range(count):
        prefix = f"modality{index}_"
        x = stem(image[..., index : index + 1], filters, downsample, f"{prefix}stem")
        encoders.append(descend(x, filters, levels, prefix=prefix))
    if count == 1:
        return encoders[0]
    return [
        layers.Concatenate(name=f"modalities{level}")(list(features))
        for level, features in enumerate(zip(*encoders, strict=True))
    ]


def _inverted_pyramid(decoded: Sequence[KerasTensor], filters: int) -> KerasTensor:
    branches = [decoded[0]]
    for level, x in enumerate(decoded[1:], 1):
        x = conv_norm(x, math.ceil(filters / 2), 1, f"pyramid{level}")
        branches.append(ResizeLike(name=f"pyramid{level}_resize")([x, decoded[0]]))
    return conv_norm(layers.Concatenate(name="pyramid_all")(branches), filters, 1, "pyramid_fuse")
