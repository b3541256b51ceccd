"""ECE-Net's network. Its test-time ensemble belongs to inference, and suits any model."""

from collections.abc import Sequence

import keras

from tfmedseg.models.two_paths import Layout, two_paths

_LAYOUT = Layout(
    detail=[
        [(5, 16), (3, 16)],
        [(3, 32), (3, 16)],
        [(1, 16), (5, 16)],
        [(3, 32), (3, 16)],
        [(1, 32)],
    ],
    down=[[(5, 16)], [(5, 16)], [(5, 24)], [(5, 24)], [(5, 16)]],
    wide=[(23, 4)],
    up=[[(5, 16)], [(5, 16)], [(5, 16)], [(5, 8)]],
    fusion=[(3, 24)],
)


def ECENet(
    input_shape: Sequence[int | None] = (64, 64, 3),
    num_classes: int = 3,
    *,
    width: float = 1.0,
    detail_width: float | None = None,
    downsample: int = 1,
) -> keras.Model:
    """Builds ECE-Net; the defaults give the paper's size.

    >>> model = ECENet(input_shape=(None, None, 3), num_classes=3, width=2, downsample=2)

    Args:
        input_shape: Height, width and channels. Height and width may be None.
        num_classes: 1 for nuclei against background; else all classes, background included.
        width: Multiplies the filters of every layer.
        detail_width: Takes the place of `width` in the detail path and the fusion, which do
            three quarters of the work.
        downsample: 2 averages the image to half its size and upsamples the logits, for 40x scans.
    """
    return two_paths(input_shape, num_classes, "ece-net", _LAYOUT, width, detail_width, downsample)
