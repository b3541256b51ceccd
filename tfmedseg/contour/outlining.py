"""From a box on an image to the pixels of its lesion."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tfmedseg.breast import as_grey
from tfmedseg.contour import ellipse, paper, settling
from tfmedseg.contour.window import Window
from tfmedseg.errors import InputError, UsageError
from tfmedseg.io import Scan
from tfmedseg.io.scan import describe_shape

# Each gives a window, and a map over it that is above 0.5 in the lesion.
RECIPES: dict[str, Callable[[np.ndarray, np.ndarray], tuple[Window, np.ndarray]]] = {
    "default": settling.contour,
    "paper": paper.contour,
    "ellipse": ellipse.contour,
}


class Patch(NamedTuple):
    """A lesion's pixels: `image[place][inside]`."""

    place: tuple[slice, slice]
    inside: np.ndarray


def outline(image: np.ndarray, box: Sequence[float], recipe: str = "default") -> np.ndarray:
    """A boolean mask, at the image's size, of the bright or dark lesion in `box`.

    >>> mask = outline(image, (120, 80, 190, 160))

    Args:
        image: Rows and columns, with RGB last if any.
        box: Left, top, right and bottom, in pixels.
        recipe: "default", "paper", or "ellipse" for the one that fits in the box.
    """
    scan = Scan.from_array(image)
    if scan.kind != "image":
        raise InputError(f"An array of {describe_shape(scan.shape)} is no image. Give one plane.")
    mask, patch = np.zeros(scan.shape, bool), trace(as_grey(scan.pixels), box, recipe)
    mask[patch.place] = patch.inside
    return mask


def trace(grey: np.ndarray, box: Sequence[float], recipe: str = "default") -> Patch:
    """Never empty: where the contour finds nothing, the ellipse stands in."""
    if recipe not in RECIPES:
        raise UsageError(f"Unknown contour {recipe!r}. Choose from {', '.join(RECIPES)}.")
    corners = corners_within(box, grey.shape)
    for method in (RECIPES[recipe], ellipse.contour):
        window, level = method(grey, corners)
        if (inside := window.enlarged(level) > 0.5).any():
            break
    return Patch(window.place, inside)


def corners_within(box: Sequence[float], shape: tuple[int, ...]) -> np.ndarray:
    corners = np.array(box, float)
    if corners.shape == (4,):
        corners = np.clip(corners, 0, shape[::-1] * 2)
    if corners.shape != (4,) or not np.all(corners[:2] < corners[2:]):
        raise UsageError(
            f"The box {tuple(box)} covers nothing of an image of {describe_shape(shape)} "
            "(height x width). Give left, top, right and bottom, in pixels."
        )
    return corners
