"""The default contour: Chan-Vese with local means, held near the box's ellipse.

Each step gives every pixel to the side whose nearby mean it is closer to, and smooths the
result. Masses fade into tissue that is as bright on one side, which one mean cannot follow.
"""

import cv2
import numpy as np
from scipy import ndimage

from tfmedseg.contour.window import Window

# Lengths are in pixels of the window at this size, so the time does not grow with the lesion.
_SIZE = (48, 48)
_MARGIN = 0.3
_REACH = 9
_SMOOTHING = 0.6
_EDGE_SCALES, _EDGE_WEIGHT = (1, 4), 0.5
# Brightness counts up to this many deviations. Against the pull of the ellipse, that lets the
# contour leave the box by a quarter of its radius.
_MOST_EVIDENCE = 0.7
_PULL, _REST = 2 / 3, 0.85
_MOST_STEPS = 20
_SETTLED = 3


def contour(grey: np.ndarray, box: np.ndarray) -> tuple[Window, np.ndarray]:
    window = Window.around(box, grey.shape, _MARGIN)
    image, radii = window.cut(grey, _SIZE), window.radii(box, _SIZE)
    inside, near = radii < 1, image[radii < 1.1]
    if not (near.size and np.ptp(near) and inside.any()) or inside.all():
        return window, np.zeros(_SIZE)
    image = (image - near.mean()) / near.std()
    if image[inside].mean() < image[~inside].mean():
        image = -image  # A dark lesion.
    edges = _EDGE_WEIGHT * (_blurred(image, _EDGE_SCALES[0]) - _blurred(image, _EDGE_SCALES[1]))
    pull = _PULL * (_REST - radii**3)
    for _ in range(_MOST_STEPS):
        own = inside.astype(np.float32)
        around = (1 - own) * _blurred(own, _REACH)
        midway = (_local_mean(image, own) + _local_mean(image, around)) / 2
        evidence = np.clip(image - midway + edges, -_MOST_EVIDENCE, _MOST_EVIDENCE)
        level = _blurred(evidence + pull, _SMOOTHING)
        moved, inside = np.count_nonzero(inside != (level > 0)), level > 0
        if moved < _SETTLED or not inside.any():
            break
    return window, _one_piece(level) + 0.5


def _blurred(image: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), sigma)


def _local_mean(image: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Far from any weight it becomes the mean of all."""
    overall = 1e-3 * np.sum(image * weights) / (weights.sum() + 1e-6)
    return (_blurred(image * weights, _REACH) + overall) / (_blurred(weights, _REACH) + 1e-3)


def _one_piece(level: np.ndarray) -> np.ndarray:
    """Above 0 in the largest piece alone, and in its holes."""
    pieces, count = ndimage.label(level > 0)
    if not count:
        return level
    largest = ndimage.binary_fill_holes(pieces == np.bincount(pieces.ravel())[1:].argmax() + 1)
    return np.where(largest, np.abs(level), -np.abs(level))
