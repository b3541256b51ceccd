"""The shape of INS-Net and ECE-Net: a detail path and a coarse path beside the image itself."""

from collections.abc import Sequence
from typing import NamedTuple

import keras
from keras import KerasTensor, layers

from tfmedseg.errors import UsageError
from tfmedseg.layers.blocks import conv_norm, pool
from tfmedseg.models.heads import probability_head
from tfmedseg.models.u_shape import is_halved, join

Chain = Sequence[tuple[int, int]]  # The kernel and filters of each convolution.
_WIDE_LEVEL = 2
_FILTER_STEP = 4


class Layout(NamedTuple):
    """The convolutions of a two-path network.

    Attributes:
        detail: Chains at full size; each hands on all its outputs, concatenated.
        down: A chain for each level of the coarse path.
        wide: The coarse path's largest kernel. It reads the image at a quarter of its size, where
            it is cheap and does not reach far beyond a tile.
        up: A chain after each skip, coarsest first.
        fusion: What follows the concatenation of the paths, before the logits.
    """

    detail: Sequence[Chain]
    down: Sequence[Chain]
    wide: Chain
    up: Sequence[Chain]
    fusion: Chain


def two_paths(
    input_shape: Sequence[int | None],
    num_classes: int,
    name: str,
    layout: Layout,
    width: float,
    detail_width: float | None,
    downsample: int,
) -> keras.Model:
    detail_width = width if detail_width is None else detail_width
    if min(width, detail_width) <= 0:
        raise UsageError(f"A width must be above 0, not {min(width, detail_width)}.")
    image = keras.Input(input_shape, name="image")
    seen = pool(image, "downsample", average=True) if is_halved(downsample) else image
    paths = [seen, _detail_path(seen, layout, detail_width), _coarse_path(seen, layout, width)]
    x = layers.Concatenate(name="paths")(paths)
    x = [x, *_chain(x, layout.fusion, detail_width, "fusion")][-1]
    return keras.Model(image, probability_head(x, image, num_classes), name=name)


def _detail_path(x: KerasTensor, layout: Layout, width: float) -> KerasTensor:
    for index, chain in enumerate(layout.detail):
        outputs = _chain(x, chain, width, f"detail{index}")
        x = layers.Concatenate(name=f"detail{index}")(outputs) if outputs[1:] else outputs[0]
    return x


def _coarse_path(image: KerasTensor, layout: Layout, width: float) -> KerasTensor:
    wide = layers.AveragePooling2D(2**_WIDE_LEVEL, padding="same", name="coarse_image")(image)
    [wide] = _chain(wide, layout.wide, width, "coarse_wide")
    features: list[KerasTensor] = []
    for level, chain in enumerate(layout.down):
        x = pool(features[-1], f"coarse_pool{level}") if level else image
        if level == _WIDE_LEVEL:
            x = layers.Concatenate(name="coarse_with_wide")([x, wide])
        features.append(_chain(x, chain, width, f"coarse_down{level}")[-1])
    x = features.pop()
    for chain in layout.up:
        name = f"coarse_up{len(features) - 1}"
        x = _chain(join(x, [features.pop()], name), chain, width, name)[-1]
    return x


def _chain(x: KerasTensor, chain: Chain, width: float, name: str) -> list[KerasTensor]:
    outputs = []
    for index, (kernel, filters) in enumerate(chain):
        filters = max(round(filters * width / _FILTER_STEP), 1) * _FILTER_STEP
        x = conv_norm(x, filters, kernel, f"{name}_{index}")
        outputs.append(x)
    return outputs
