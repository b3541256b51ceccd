"""Tells touching nuclei apart by their shape: a watershed on the distance to the background.

Each pixel climbs to a peak of the distance, and peaks that no real neck parts are joined again.
Only foreground pixels are visited, which makes it many times as fast as a flooding watershed, and
a nucleus comes out the same in any crop that holds it and its neighbours.
"""

import cv2
import numpy as np

# In µm. A neck must lie this far below the smaller nucleus's radius.
_LEAST_DEPTH = 0.08
_SMOOTHING = 0.25
# In µm². Anything smaller is a speck.
_LEAST_AREA = 2.0
# The distance along a digitised edge ripples by about this many pixels.
_RIPPLE = 0.3


def split_nuclei(mask: np.ndarray, microns: float) -> tuple[np.ndarray, np.ndarray]:
    """An int32 label image counting from 1, and the (row, column) of each nucleus's peak.

    Args:
        microns: The side of a pixel.
    """
    # The frame of background spares every bounds check below.
    inside = np.pad(mask > 0, 1)
    width, places = inside.shape[1], np.flatnonzero(inside)
    height = cv2.distanceTransform(inside.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    height = cv2.GaussianBlur(height, (0, 0), _SMOOTHING / microns, dst=height)
    # Whole numbers, so that rounding cannot decide a tie one way in one crop and not in the next.
    height = (np.rint(height * 64).astype(np.int32) + 1).ravel() * inside.ravel()

    labels = np.zeros(inside.size, np.int32)
    peaks, basins = _climb(places, height, width, labels)
    labels[places] = basins + 1
    depth = 64 * max(_LEAST_DEPTH / microns, _RIPPLE)
    owners = _join(height[peaks], _necks(places, labels, height, width), depth)

    is_kept = np.bincount(owners[basins], minlength=len(peaks)) * microns**2 >= _LEAST_AREA
    labels[places] = (np.cumsum(is_kept) * is_kept)[owners][basins]
    centres = np.column_stack(np.divmod(peaks[is_kept], width)) - 1
    return labels.reshape(inside.shape)[1:-1, 1:-1], centres


def _climb(
    places: np.ndarray, height: np.ndarray, width: int, scratch: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The peaks' places, and the peak that each pixel reaches by steepest ascent."""
    own = height[places]
    steepest, moves = np.zeros_like(own), np.zeros_like(own)
    for move in (-1, 1, -width, width, -width - 1, -width + 1, width - 1, width + 1):
        slope = (height[places + move] - own) * (7 if abs(move) in (1, width) else 5)
        np.putmask(moves, slope > steepest, move)
        np.maximum(steepest, slope, out=steepest)
    scratch[places] = np.arange(len(places))
    above = scratch[places + moves]
    while not np.array_equal(further := above[above], above):
        above = further
    is_peak = moves == 0
    return places[is_peak], (np.cumsum(is_peak) - 1)[above]


def _necks(places: np.ndarray, labels: np.ndarray, height: np.ndarray, width: int) -> np.ndarray:
    """Rows of two touching basins and the highest pass between them, highest first."""
    own, found = labels[places], []
    for move in (1, width - 1, width, width + 1):
        other = labels[places + move]
        at = np.flatnonzero((other != own) & (other > 0))
        level = np.minimum(height[places[at]], height[places[at] + move])
        found.append(
            [np.minimum(own[at], other[at]) - 1, np.maximum(own[at], other[at]) - 1, level]
        )
    first, second, level = np.concatenate(found, axis=1).astype(np.int64)
    order = np.lexsort((second, first, -level))
    _, highest = np.unique((first << 32 | second)[order], return_index=True)
    return np.column_stack([first, second, level])[order[np.sort(highest)]]


def _join(tops: np.ndarray, necks: np.ndarray, depth: float) -> np.ndarray:
    """For each basin, the highest one of its nucleus."""
    owners, heights = list(range(len(tops))), tops.tolist()

    def owner(basin: int) -> int:
        while owners[basin] != basin:
            owners[basin] = basin = owners[owners[basin]]
        return basin

    for first, second, level in necks.tolist():
        first, second = owner(first), owner(second)
        if (heights[first], second) < (heights[second], first):
            first, second = second, first
        if heights[second] - level < depth:
            owners[second] = first
    return np.array([owner(basin) for basin in range(len(tops))], np.intp)
