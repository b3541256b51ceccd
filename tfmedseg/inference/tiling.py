"""The one sliding window, for images and volumes of any size."""

import itertools
import math
from collections.abc import Callable
from functools import reduce

import numpy as np

from tfmedseg.preprocessing import Preprocessing

# As nnU-Net's: a window's weight is a Gaussian of this share of its side.
BLEND_DEVIATION = 1 / 8
_BATCH_VALUES = 1 << 21
_MOST_WINDOWS_A_BATCH = 16


def window_starts(length: int, side: int, overlap: float, alignment: int) -> np.ndarray:
    """Evenly spread. Windows may reach past the ends, where they see the scan's mean."""
    if length <= side:
        return np.array([-((side - length) // 2 // alignment) * alignment])
    span, step = math.ceil((length - side) / alignment), longest_step(side, overlap, alignment)
    gaps = math.ceil(span / step)
    return np.arange(gaps + 1) * span // gaps * alignment


def longest_step(side: int, overlap: float, alignment: int) -> int:
    """In units of `alignment`."""
    return max(int(side * (1 - overlap) + 1e-6) // alignment, 1)


def bell(side: int) -> np.ndarray:
    offsets = (np.arange(side) - (side - 1) / 2) / (side * BLEND_DEVIATION)
    return np.exp(-0.5 * offsets**2).astype(np.float32)


def blend_windows(
    scaled: np.ndarray, steps: Preprocessing, infer: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """The probabilities for all of `scaled`, a scan at the model's pixel size."""
    assert steps.tiling
    shape, moments = scaled.shape[:-1], steps.moments(scaled)
    axes = [
        _spans(
            length, side, window_starts(length, side, steps.tiling.overlap, steps.tiling.alignment)
        )
        for length, side in zip(shape, steps.size, strict=True)
    ]
    windows = (tuple(zip(*spans, strict=True)) for spans in itertools.product(*axes))
    count = min(max(_BATCH_VALUES // math.prod(steps.size), 2), _MOST_WINDOWS_A_BATCH)
    total = None
    while chosen := list(itertools.islice(windows, count)):
        batch = np.zeros((len(chosen), *steps.size, steps.channels), np.float32)
        for window, (in_scan, in_window, _) in zip(batch, chosen, strict=True):
            window[in_window] = steps.standardise(scaled[in_scan], moments)
        outputs = infer(batch)
        total = np.zeros((*shape, outputs.shape[-1]), np.float32) if total is None else total
        for output, (in_scan, in_window, weights) in zip(outputs, chosen, strict=True):
            # Repeating the last weights over the classes keeps NumPy's inner loop long.
            last = np.repeat(weights[-1][:, None], output.shape[-1], axis=1)
            total[in_scan] += output[in_window] * reduce(np.multiply.outer, (*weights[:-1], last))
    assert total is not None
    return total


def _spans(length: int, side: int, starts: np.ndarray) -> list[tuple[slice, slice, np.ndarray]]:
    """Each window's place in the scan and in itself, and weights that sum to 1 along the axis."""
    places = [
        (slice(max(start, 0), start + side), slice(max(-start, 0), min(length - start, side)))
        for start in starts.tolist()
    ]
    weights, cover = bell(side), np.zeros(length, np.float32)
    for in_scan, in_window in places:
        cover[in_scan] += weights[in_window]
    return [(outer, inner, weights[inner] / cover[outer]) for outer, inner in places]
