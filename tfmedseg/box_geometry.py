"""Boxes as rows of left, top, right and bottom, and the layout of a detector's raw output."""

import numpy as np

STRIDES = (8, 16, 32)
# Each side's distance from its anchor is a distribution over this many multiples of the stride.
BINS = 16

# The raw output has a row for each anchor. Lengths are in pixels of the input.
CORNERS = slice(0, 4)
ANCHOR = slice(4, 6)
STRIDE = slice(6, 7)
BIN_LOGITS = slice(7, 7 + 4 * BINS)
CLASS_LOGITS = slice(BIN_LOGITS.stop, None)

# A true box's fifth number is its class, counted from 1; or 0 in a row of padding; or this.
IGNORED = -1


def areas(boxes: np.ndarray) -> np.ndarray:
    return np.asarray(np.prod(np.maximum(boxes[..., 2:4] - boxes[..., :2], 0), axis=-1))


def overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The IoU of every pair."""
    first, second = first[:, np.newaxis, :4], second[:, :4]
    shared = areas(np.where([1, 1, 0, 0], np.maximum(first, second), np.minimum(first, second)))
    return np.asarray(shared / np.maximum(areas(first) + areas(second) - shared, 1e-9))
