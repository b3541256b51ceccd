"""EDD-Net: deformable registration by a residual U-Net with channel attention."""

from collections.abc import Sequence

import keras
from keras import KerasTensor, layers

from tfmedseg.layers import ECA
from tfmedseg.layers.blocks import conv
from tfmedseg.models.fields import field_head, joined, leaky, leaky_conv, pair_input


def EDDNet(
    input_shape: Sequence[int | None] = (32, 48, 32, 2),
    num_classes: int = 1,
    *,
    widths: Sequence[int] = (16, 32, 32, 32),
    attention: bool = True,
    dilation: int = 2,
    full_size: bool = False,
) -> keras.Model:
    """From a fixed and a moving volume to where each fixed voxel lies in the moving one.

    >>> field = EDDNet((32, 48, 32, 2))(np.concatenate([fixed, moving], axis=-1))

    Args:
        num_classes: Unused: a field has one channel an axis.
        widths: Of each level; each halves the size.
        attention: ECA after each level's residual addition.
        dilation: Of the two convolutions at the bottom.
        full_size: Convolves after the last upsampling too, as the paper does. Otherwise the field
            is predicted at half size and interpolated, which is smoother and far cheaper.
    """
    pair = pair_input(input_shape)
    levels = [pair]
    for level, width in enumerate(widths, 1):
        levels.append(_down(levels[-1], width, attention, f"down{level}"))
    x = levels.pop()
    for part in "ab":
        x = leaky_conv(x, widths[-1], f"bottom_{part}", dilation_rate=dilation)
    for level in reversed(range(0 if full_size else 1, len(widths))):
        x = joined(x, levels[level], f"up{level}")
        x = leaky_conv(x, widths[max(level - 1, 0)], f"up{level}")
    x = leaky_conv(x, widths[0], "refine")
    return keras.Model(pair, field_head(x, pair), name="edd-net")


def _down(x: KerasTensor, width: int, attention: bool, name: str) -> KerasTensor:
    x = leaky_conv(x, width, name, strides=2)
    x = layers.Add(name=f"{name}_sum")([x, conv(x, width, 3, f"{name}_residual")])
    x = leaky(x, f"{name}_sum")
    return ECA(name=f"{name}_eca")(x) if attention else x
