"""Brings pixels of any bit depth to one scale."""

import cv2
import numpy as np

# Floats, then 8, 10, 12, 14 and 16 bits.
_WHITE_LEVELS = (1, 255, 1023, 4095, 16383, 65535)
GREY_WEIGHTS = (0.299, 0.587, 0.114)


def unit_range(pixels: np.ndarray, absolute: bool = False) -> tuple[float, float]:
    """The values that stand for black and white.

    Past 8 bits a file does not say. They are then the image's own extremes, or, where
    `absolute` brightness matters, those of the smallest usual depth that holds it.
    """
    if pixels.dtype == np.uint8:
        return 0.0, 255.0
    low, high = float(pixels.min()), float(pixels.max())
    if absolute and low >= 0:
        # Resampled floats overshoot their white a little.
        slack = 1.5 if pixels.dtype.kind == "f" and high < 2 else 1
        return 0.0, float(next((white for white in _WHITE_LEVELS if high <= white * slack), high))
    return low, high if high > low else low + 1


def with_channels(image: np.ndarray, channels: int) -> np.ndarray:
    """A uint8 or float32 image as grey (1) or RGB (3)."""
    if image.shape[-1] == channels:
        return image
    conversion = cv2.COLOR_RGB2GRAY if channels == 1 else cv2.COLOR_GRAY2RGB
    return np.atleast_3d(cv2.cvtColor(np.ascontiguousarray(image), conversion))


def for_display(pixels: np.ndarray) -> np.ndarray:
    """An image as 8-bit RGB."""
    if pixels.dtype != np.uint8:
        black, white = unit_range(pixels)
        pixels = np.rint((pixels.astype(np.float32) - black) * (255 / (white - black)))
    return with_channels(pixels.astype(np.uint8), 3)
