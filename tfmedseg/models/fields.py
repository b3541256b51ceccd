"""What the registration networks share: from a pair of volumes to a displacement field."""

from collections.abc import Sequence

import keras
from keras import KerasTensor, initializers, layers

from tfmedseg.errors import UsageError
from tfmedseg.layers import ResizeLike
from tfmedseg.layers.blocks import conv

_LEAK = 0.2


def pair_input(input_shape: Sequence[int | None]) -> KerasTensor:
    if len(input_shape) != 4 or input_shape[-1] != 2:
        raise UsageError(
            f"A registration network takes three sides and two channels, fixed and moving, not "
            f"{tuple(input_shape)}."
        )
    return keras.Input(input_shape, name="pair")


def leaky(x: KerasTensor, name: str) -> KerasTensor:
    return layers.LeakyReLU(_LEAK, name=f"{name}_leaky")(x)


def leaky_conv(x: KerasTensor, filters: int, name: str, **options: object) -> KerasTensor:
    """No normalisation: the papers train on one pair a step."""
    return leaky(conv(x, filters, 3, name, kernel_initializer="he_normal", **options), name)


def joined(x: KerasTensor, skip: KerasTensor, name: str) -> KerasTensor:
    x = ResizeLike(name=f"{name}_resized")([x, skip])
    return layers.Concatenate(name=f"{name}_joined")([x, skip])


def field_head(x: KerasTensor, pair: KerasTensor) -> KerasTensor:
    """Float32 displacements at the pair's size, in its voxels. They start near zero."""
    start = initializers.RandomNormal(stddev=1e-4)
    x = conv(x, 3, 3, "displacement", kernel_initializer=start)
    return ResizeLike(dtype="float32", name="field")([x, pair])
