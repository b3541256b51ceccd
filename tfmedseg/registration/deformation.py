"""Arithmetic on a map: for each fixed voxel, its position in the moving volume's indices.

Maps are (axis, x, y, z). Large ones are taken a slab at a time, to bound memory.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import ndimage

_SLAB_VOXELS = 1 << 20


def determinant(rows: Sequence[Sequence[Any]]) -> Any:
    """Of 3 x 3 matrices whose entries are arrays or tensors."""
    (a, b, c), (d, e, f), (g, h, i) = rows
    return a * (e * i - f * h) - b * (d * i - f * g) + c * (d * h - e * g)


def folded_share(positions: np.ndarray, mirrored: bool = False) -> float:
    """Of voxels whose Jacobian, by central differences, is not positive.

    `mirrored` says that the two grids differ in handedness, which reverses its sign.
    """
    folded = 0
    for slab in _slabs(positions):
        start = max(slab.start - 1, 0)
        rows = [list(np.gradient(along)) for along in positions[:, start : slab.stop + 1]]
        jacobian = determinant(rows)[slab.start - start : slab.stop - start]
        folded += int(np.count_nonzero(jacobian >= 0 if mirrored else jacobian <= 0))
    return float(folded / positions[0].size)


def sample(volume: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Linearly, as float32. What lies outside is 0, or the darkest value if that is lower."""
    warped = np.empty(positions.shape[1:], np.float32)
    volume = volume.astype(np.float32, copy=False)
    ndimage.map_coordinates(volume, positions, warped, order=1, mode="nearest")
    warped[~_inside(positions, volume.shape)] = min(volume.min(), 0)
    return warped


def sample_labels(labels: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Gives each voxel the label with most weight among its eight neighbours; 0 outside."""
    labels = np.ascontiguousarray(labels)
    parts = [_heaviest(labels, positions[:, slab].reshape(3, -1)) for slab in _slabs(positions)]
    warped = np.concatenate(parts).reshape(positions.shape[1:])
    warped[~_inside(positions, labels.shape)] = 0
    return warped


def _heaviest(labels: np.ndarray, points: np.ndarray) -> np.ndarray:
    last = np.array(labels.shape, np.float32)[:, None] - 1
    points = np.clip(points, 0, last)
    below = np.minimum(np.floor(points), last - 1)
    corners = np.array(list(itertools.product((0, 1), repeat=3)))
    first = np.ravel_multi_index(tuple(below.astype(np.intp)), labels.shape)
    steps = np.ravel_multi_index(tuple(corners.T), labels.shape)
    found = np.stack([labels.take(first + step) for step in steps])
    mixed = np.flatnonzero((found != found[0]).any(axis=0))
    rivals, share = found[:, mixed], points[:, mixed] - below[:, mixed]
    weights = np.where(corners[..., None], share, 1 - share).prod(axis=1)
    totals = [(weights * (rivals == rival)).sum(axis=0) for rival in rivals]
    found[0, mixed] = rivals[np.argmax(totals, axis=0), np.arange(len(mixed))]
    return np.array(found[0])


def _inside(positions: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    inside = np.ones(positions.shape[1:], bool)
    for along, side in zip(positions, shape, strict=True):
        inside &= (along >= -0.5) & (along < side - 0.5)
    return inside


def _slabs(positions: np.ndarray) -> Iterator[slice]:
    step = max(_SLAB_VOXELS // positions[0, 0].size, 1)
    return (slice(start, start + step) for start in range(0, positions.shape[1], step))
