"""INS-Net, the network that ECE-Net slims."""

from collections.abc import Sequence

import keras

from tfmedseg.models.two_paths import Layout, two_paths

_LAYOUT = Layout(
    detail=[[layer] for layer in [(7, 32), *[(3, 32)] * 8, (3, 48), (1, 32)]],
    down=[[(3, 16)], [(3, 32), (3, 32)], [(3, 32), (3, 32)], [(5, 32), (3, 32)]],
    wide=[(25, 4)],
    up=[[(3, 32), (3, 32)], [(3, 32)], [(3, 16)]],
    fusion=[],
)


def INSNet(
    input_shape: Sequence[int | None] = (64, 64, 3),
    num_classes: int = 3,
    *,
    width: float = 1.0,
    detail_width: float | None = None,
    downsample: int = 1,
) -> keras.Model:
    """Builds INS-Net. It takes the arguments of `ECENet`; the defaults give the paper's size.

    >>> model = INSNet(input_shape=(64, 64, 3), num_classes=3)
    """
    return two_paths(input_shape, num_classes, "ins-net", _LAYOUT, width, detail_width, downsample)
