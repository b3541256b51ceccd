"""Finds the distinct values of one mask, seeing through JPEG noise and soft edges."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from tfmedseg.errors import InputError
from tfmedseg.io.masks import COLOUR, StoredMask, to_rgb

MAX_CLASSES = 256
# What "on" is in a binary mask of each depth.
WHITES = frozenset({1, 255, 65535})
JPEG_NOISE = 48
_LEAST_CLEAN_SHARE = 0.75


@dataclass(frozen=True)
class MaskSummary:
    """The distinct values of one mask.

    Attributes:
        colours: For a palette file, the colour of each index in `values`.
        is_blurred: JPEG or resizing has smeared the edges; `values` are then the solid levels,
            and None where they cannot be told.
        border: The value that lies nearly all along the image's edge, or else 0.
        thin: Values that fill no 2 x 2 square.
    """

    name: str
    values: tuple[float, ...] | None
    border: float
    is_predicted: bool
    colours: tuple[float, ...] | None = None
    is_blurred: bool = False
    thin: frozenset[float] = frozenset()

    def seen(self, by_colour: bool) -> tuple[float, ...]:
        return (self.colours if by_colour and self.colours else self.values) or ()


def distinct_values(values: np.ndarray) -> np.ndarray:
    if values.dtype == np.uint8:
        counts = cv2.calcHist([values.reshape(len(values), -1)], [0], None, [256], [0, 256])
        return np.flatnonzero(counts)
    return np.unique(rounded(values))


def summarise(mask: StoredMask) -> MaskSummary:
    values = distinct_values(mask.values)
    edge = rounded(np.concatenate([mask.values[[0, -1]].ravel(), mask.values[:, [0, -1]].ravel()]))
    middle = np.partition(edge, len(edge) // 2)[len(edge) // 2]
    border = float(middle) if np.count_nonzero(edge == middle) > 0.95 * len(edge) else 0
    summary = MaskSummary(mask.name, tuple(values.tolist()), border, mask.is_predicted)
    if mask.palette is not None:
        return replace(summary, colours=tuple(mask.palette[values].tolist()))
    if mask.is_lossy or len(values) > 4:
        white = _blurred_white(mask, values)
        if white is not None:
            solid, border = (0, white) if white else (0,), white * (border > white / 2)
            return replace(summary, values=solid, border=border, is_blurred=True)
        if mask.is_lossy or len(values) > MAX_CLASSES:
            return replace(summary, values=None, is_blurred=True)
    return replace(summary, thin=_thin_values(mask.values, values)) if len(values) > 2 else summary


def _thin_values(mask: np.ndarray, values: np.ndarray) -> frozenset[float]:
    corner = mask[:-1, :-1]
    is_filled = (corner == mask[1:, :-1]) & (corner == mask[:-1, 1:]) & (corner == mask[1:, 1:])
    return (
        frozenset(np.setdiff1d(values, distinct_values(corner * is_filled)).tolist())
        if corner.size
        else frozenset()
    )


def rounded(values: np.ndarray) -> np.ndarray:
    """Scaled and resampled files hold 0.99999 for 1."""
    return np.round(values.astype(np.float64), 3) if values.dtype.kind == "f" else values


def brightness_of(values: np.ndarray) -> np.ndarray:
    return to_rgb(values).max(axis=-1) if values.max() >= COLOUR else values


def _blurred_white(mask: StoredMask, values: np.ndarray) -> float | None:
    """The "on" level, if the mask is black and white with in-between values only along edges."""
    if values.max() >= COLOUR and np.ptp(to_rgb(values), axis=-1).max() > JPEG_NOISE:
        return None
    brightness = brightness_of(mask.values)
    top = float(brightness.max())
    if mask.is_lossy:
        if top == 0:
            return 0
        if top <= JPEG_NOISE:
            raise InputError(
                f"{mask.name}: its values, up to {top:g}, drown in JPEG's noise. Save it as PNG."
            )
        white = 255 if top > 255 - JPEG_NOISE else None
    else:
        white = round(top) if round(top, 3) in WHITES else None
        is_spread = white and np.any((values > white / 4) & (values < white * 3 / 4))
        white = white if is_spread else None
    if white is None:
        return None
    margin = JPEG_NOISE / 255 if mask.is_lossy else 0
    plane = brightness.reshape(-1, brightness.shape[-1]).astype(np.float32) / white
    window = np.ones((5, 5), np.uint8)
    low, high = cv2.erode(plane, window), cv2.dilate(plane, window)
    # A class fills an area with one level; a soft edge is a slope.
    is_plateau = (
        (high - low <= margin / 2) & (low > max(margin, 0.05)) & (high < 1 - max(margin, 0.05))
    )
    is_mostly_clean = np.mean(np.abs(plane - 0.5) > 0.35) > _LEAST_CLEAN_SHARE
    return white if is_mostly_clean and not is_plateau.any() else None
