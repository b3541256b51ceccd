"""Batches of patches, from images or volumes at the model's pixel size."""

import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tfmedseg.data.augment import cut
from tfmedseg.data.sampler import Sampler
from tfmedseg.grid import Grid
from tfmedseg.preprocessing import Moments
from tfmedseg.resize import resize_labels

# As in nnU-Net, this share of patches is placed on a class, each class as often as the others.
FOREGROUND_SHARE = 1 / 3
_POINTS_A_CLASS = 500


class _Stored(NamedTuple):
    """`arrays` are the pixels and the labels, or files of them."""

    arrays: tuple[np.ndarray | Path, ...]
    moments: Moments
    points: list[np.ndarray]


@dataclass(eq=False)
class PatchSampler(Sampler):
    """Each case is resampled once. Those past `CACHE_BYTES` wait in a temporary folder."""

    def _sample(self, index: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        stored = self._cache.get(index) or self._cache.setdefault(index, self._load(index))
        pixels, labels = (np.load(a, "r") if isinstance(a, Path) else a for a in stored.arrays)
        steps, size = self.preprocessing, np.array(self.preprocessing.size)
        corner = _corner(np.array(labels.shape), size, stored.points, rng, self.shuffle)
        if steps.rank == 3 and self.augmentation:
            return self.augmentation.of_volume(pixels, labels, steps.size, rng, corner)
        if self.augmentation:
            image, labels = self.augmentation(
                pixels, labels, steps.size, rng, corner + (size - 1) / 2
            )
            return steps.standardise(image, stored.moments), labels
        inside = pixels[tuple(map(slice, np.maximum(corner, 0), corner + size))]
        inside = steps.standardise(inside, stored.moments) if steps.rank == 2 else inside
        return cut(inside, np.minimum(corner, 0), size).astype("f"), cut(labels, corner, size)

    def _load(self, index: int) -> _Stored:
        (scan, labels), steps = self.read(index), self.preprocessing
        grid = Grid.of(scan, steps.spacing)
        pixels = steps.scale(grid.upright(scan.pixels), grid.shape)
        labels, moments = resize_labels(grid.upright(labels), grid.shape), steps.moments(pixels)
        if steps.rank == 3:
            pixels = steps.standardise(pixels, moments).astype(np.float16)
        arrays = np.ascontiguousarray(pixels), np.ascontiguousarray(labels)
        found = (np.flatnonzero(arrays[1] == own) for own in range(1, max(self.num_classes, 2)))
        points = [
            np.column_stack(np.unravel_index(own[:: len(own) // _POINTS_A_CLASS + 1], labels.shape))
            for own in found
            if len(own)
        ]
        return _Stored(arrays if self._has_room(*arrays) else self._spill(arrays), moments, points)

    def _spill(self, arrays: tuple[np.ndarray, ...]) -> tuple[Path, ...]:
        with self._lock:
            folder = Path(tempfile.mkdtemp(dir=self._scratch.name))
        for index, array in enumerate(arrays):
            np.save(folder / f"{index}.npy", array)
        return tuple(sorted(folder.iterdir()))

    @cached_property
    def _scratch(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="tfmedseg-patches-")


def _corner(
    shape: np.ndarray,
    size: np.ndarray,
    points: list[np.ndarray],
    rng: np.random.Generator,
    is_training: bool,
) -> np.ndarray:
    room = shape - size
    # A scan smaller than the patch is centred in it, as in prediction; training shifts it about.
    slack = size // 16 * (room <= 0) * is_training
    low, high = np.minimum(room, 0) - slack, np.maximum(room, 0) + slack
    if points and rng.random() < FOREGROUND_SHARE:
        own = points[rng.integers(len(points))]
        corner = own[rng.integers(len(own))] - rng.integers(size // 4, size - size // 4)
    else:
        corner = rng.integers(low, high + 1)
    corner = np.where(
        room > 0, corner, rng.integers(low, high + 1) if is_training else -(-room // 2)
    )
    return np.asarray(np.clip(corner, low, high))
