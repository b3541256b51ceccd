"""VGG-16's thirteen convolutions, with batch normalisation and no pretrained weights."""

from collections.abc import Sequence

from keras import KerasTensor

from tfmedseg.layers.blocks import conv_norm, pool

DEPTHS = (2, 2, 3, 3, 3)


def vgg16(x: KerasTensor, widths: Sequence[int]) -> list[KerasTensor]:
    """Features at strides 1, 2, 4, 8 and 16."""
    features = []
    for level, (depth, width) in enumerate(zip(DEPTHS, widths, strict=True)):
        x = pool(x, f"pool{level}") if level else x
        for index in range(depth):
            x = conv_norm(x, width, 3, f"down{level}_{index}")
        features.append(x)
    return features
