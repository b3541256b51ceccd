"""MassSeg's contour, with its published values."""

import cv2
import numpy as np

from tfmedseg.contour.window import Window

# The paper works on the whole mammogram at this size, and its lengths are pixels of that.
SIDE = 640
_RADIUS = 40
_STEPS = 436
_SMOOTHING = 3


def contour(grey: np.ndarray, box: np.ndarray) -> tuple[Window, np.ndarray]:
    window = Window.around(box, grey.shape)
    size = np.maximum(np.rint(np.multiply(window.shape, SIDE) / grey.shape), 3).astype(int)
    return window, chan_vese(window.cut(grey, tuple(size.tolist())))


def chan_vese(crop: np.ndarray) -> np.ndarray:
    """CLAHE, a median, and the morphological contour from a circle, on one box's pixels."""
    from skimage import segmentation

    levels = cv2.normalize(crop, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    levels = cv2.medianBlur(cv2.createCLAHE(2.0, (8, 8)).apply(levels), 3)
    # A circle that covers the whole of a small box would leave nothing to compare it with.
    start = segmentation.disk_level_set(crop.shape, radius=min(_RADIUS, min(crop.shape) / 2))
    return np.asarray(segmentation.morphological_chan_vese(levels, _STEPS, start, _SMOOTHING))
