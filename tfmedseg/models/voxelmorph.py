"""A VoxelMorph-style baseline: a plain U-Net that predicts a displacement field."""

from collections.abc import Sequence

import keras

from tfmedseg.models.fields import field_head, joined, leaky_conv, pair_input


def VoxelMorph(
    input_shape: Sequence[int | None] = (32, 48, 32, 2),
    num_classes: int = 1,
    *,
    widths: Sequence[int] = (16, 32, 32, 32),
    full_size: bool = True,
) -> keras.Model:
    """Takes and gives what `EDDNet` does, and has its options of the same names.

    >>> field = VoxelMorph((32, 48, 32, 2))(np.concatenate([fixed, moving], axis=-1))
    """
    pair = pair_input(input_shape)
    levels = [pair]
    for level, width in enumerate(widths, 1):
        levels.append(leaky_conv(levels[-1], width, f"down{level}", strides=2))
    x = levels.pop()
    for level in reversed(range(1, len(widths))):
        x = joined(leaky_conv(x, widths[-1], f"up{level}"), levels[level], f"up{level}")
    x = leaky_conv(x, widths[-1], "up0")
    if full_size:
        x = joined(x, pair, "up0")
    x = leaky_conv(x, widths[0], "refine")
    return keras.Model(pair, field_head(x, pair), name="voxelmorph")
