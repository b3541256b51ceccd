"""From a mammogram to a detector's input: crop to the breast, face it right, standardise.

Everything is measured on a square thumbnail, so that a stretched copy gives the same input.
`tfmedseg.export.detector_graph` builds the same from TensorFlow ops.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from tfmedseg.io.intensity import with_channels
from tfmedseg.resize import resize

THUMBNAIL = 128
# Tissue lies this far up from the darkest level towards the brightest wide patch.
TISSUE_LEVEL = 0.08
# Air is flat. Where this much more of the image lies within a band of white than of black, the
# file is a negative, as when a MONOCHROME1 image is saved without its header.
LEAST_AIR, AIR_BAND = 0.15, 0.02
# In thumbnail cells. Film edges and lettering are thinner than the erosion.
EROSION = 7
MARGIN = 7
# The share of tissue at each end that may be a label or a fold, and is left out of the extent.
STRAY_SHARE = 0.002
# Standardised values are cut here, so that it matters little how dark the air is.
DARKEST, BRIGHTEST = -3.0, 6.0
# As a share of the image's range; keeps flat tissue from being stretched into noise.
LEAST_DEVIATION = 0.02


@dataclass(frozen=True)
class Breast:
    """Where the breast is, and how bright.

    Attributes:
        left, top, right, bottom: In pixels of the image.
        is_mirrored: The chest wall is on the right, and the crop is flipped to put it left.
        deviation: Of the tissue; below 0 for a negative, which turns it back.
    """

    left: int
    top: int
    right: int
    bottom: int
    is_mirrored: bool
    mean: float
    deviation: float

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    def view(self, grey: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
        """The network's input: float32 (height, width, 1)."""
        crop = grey[self.top : self.bottom, self.left : self.right, np.newaxis]
        view = resize(crop.astype(np.float32, copy=False), size)
        view = view[:, ::-1] if self.is_mirrored else view
        return np.clip((view - self.mean) / self.deviation, DARKEST, BRIGHTEST)

    def to_view(self, corners: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
        origin, scale = self._mapping(size)
        return _ordered((corners.reshape(-1, 2, 2) - origin) / scale)

    def to_image(self, corners: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
        origin, scale = self._mapping(size)
        return _ordered(corners.reshape(-1, 2, 2) * scale + origin)

    def _mapping(self, size: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        start, end = (self.right, self.left) if self.is_mirrored else (self.left, self.right)
        return np.array([start, self.top]), np.array([end - start, self.shape[0]]) / size[::-1]


def as_grey(pixels: np.ndarray) -> np.ndarray:
    """(height, width), without a copy where it is grey already."""
    return (pixels if pixels.shape[-1] == 1 else with_channels(pixels.astype("f"), 1))[..., 0]


def find_breast(grey: np.ndarray, crop: bool = True) -> Breast:
    """Without `crop` the whole image counts as tissue, as it does where none stands out."""
    rows, columns = (((np.arange(2 * THUMBNAIL) + 0.5) * n / (2 * THUMBNAIL)) for n in grey.shape)
    # The mean of the pixels on both sides of a sample keeps a mirrored copy exactly mirrored.
    columns = np.column_stack([np.ceil(columns) - 1, np.floor(columns)]).ravel()
    samples = grey[np.ix_(rows.astype(int), columns.astype(int))].astype(np.float32)
    thumbnail = samples.reshape(THUMBNAIL, 2, THUMBNAIL, 4).mean(axis=(1, 3))
    sign = -1 if crop and _is_inverted(thumbnail) else 1
    thumbnail *= sign
    eroded = cv2.erode(thumbnail, np.ones((EROSION, EROSION), np.uint8))
    darkest = thumbnail.min()
    tissue = eroded > darkest + TISSUE_LEVEL * (eroded.max() - darkest)
    if not (crop and tissue.any()):
        tissue = np.ones_like(tissue)
    (top, bottom), (left, right) = (
        _extent(tissue.sum(axis=1 - axis), grey.shape[axis]) for axis in (0, 1)
    )
    # A breast is tallest at the chest wall, so its weight lies off the middle of its extent.
    across = np.flatnonzero(tissue.any(axis=0))
    is_mirrored = bool(2 * np.nonzero(tissue)[1].sum() > (across[0] + across[-1]) * tissue.sum())
    values = thumbnail[tissue]
    deviation = float(max(values.std(), LEAST_DEVIATION * np.ptp(thumbnail))) or 1.0
    return Breast(
        left, top, right, bottom, is_mirrored, sign * float(values.mean()), sign * deviation
    )


def _is_inverted(thumbnail: np.ndarray) -> bool:
    low, high = thumbnail.min(), thumbnail.max()
    dark, bright = (np.mean(abs(thumbnail - end) < AIR_BAND * (high - low)) for end in (low, high))
    return bool(bright > dark + LEAST_AIR)


def _extent(counts: np.ndarray, length: int) -> tuple[int, int]:
    stray = STRAY_SHARE * counts.sum()
    before, after = (
        max(int(np.sum(np.cumsum(own) <= stray)) - MARGIN, 0) * length // THUMBNAIL
        for own in (counts, counts[::-1])
    )
    return before, length - after


def _ordered(corners: np.ndarray) -> np.ndarray:
    return np.sort(corners, axis=1).reshape(-1, 4).astype(np.float32)
