"""The baseline: the ellipse that fits in the box."""

import numpy as np

from tfmedseg.contour.window import Window


def contour(grey: np.ndarray, box: np.ndarray) -> tuple[Window, np.ndarray]:
    window = Window.around(box, grey.shape)
    radii = window.radii(box, window.shape)
    return window, radii <= max(1, radii.min())
