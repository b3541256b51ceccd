"""Batches of whole images, on NumPy and OpenCV alone."""

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from tfmedseg.data.augment import Augmentation
from tfmedseg.io import Scan
from tfmedseg.preprocessing import Preprocessing
from tfmedseg.resize import resize_labels

CACHE_BYTES = 1 << 30
# Augmentation zooms in as well as out, so it starts from a little more detail.
_OVERSAMPLING = 1.25


class Batches(Protocol):
    """Float32 inputs and targets, whose shapes are fixed but for the size of the batch.

    A batch depends on its epoch and step alone, so any thread may ask in any order.
    """

    def __len__(self) -> int: ...

    def batch(self, epoch: int, step: int) -> tuple[np.ndarray, np.ndarray]: ...


@dataclass(eq=False)
class Sampler:
    """Shrunk cases are kept up to `CACHE_BYTES`; the rest are read again for each epoch.

    Attributes:
        read: From a position to that case's scan and class indices.
        count: The number of cases.
        repeats: How often an epoch draws on each case.
    """

    read: Callable[[int], tuple[Scan, np.ndarray]]
    count: int
    num_classes: int
    batch_size: int
    preprocessing: Preprocessing
    augmentation: Augmentation | None
    shuffle: bool
    seed: int
    repeats: int = 1
    _cache: dict[int, Any] = field(default_factory=dict, init=False)
    _cached_bytes: int = field(default=0, init=False)
    _order: tuple[int, np.ndarray] | None = field(default=None, init=False)
    _lock: threading.Lock = field(default_factory=threading.Lock, init=False)

    def __len__(self) -> int:
        return math.ceil(self.count * self.repeats / self.batch_size)

    def batch(self, epoch: int, step: int) -> tuple[np.ndarray, np.ndarray]:
        """Standardised float32 images, and masks of 0 and 1 with one channel a class."""
        total = self.count * self.repeats
        epoch = epoch if self.shuffle or self.augmentation else 0
        positions = np.arange(step * self.batch_size, (step + 1) * self.batch_size)
        if self.augmentation and self.shuffle and total >= self.batch_size:
            # A last batch of one or two would upset batch normalisation; fill it up.
            positions %= total
        indices = self._order_of(epoch)[positions[positions < total]] % self.count
        rng = np.random.default_rng([self.seed, epoch, step, 1])
        images, labels = zip(*(self._sample(index, rng) for index in indices), strict=True)
        is_binary = self.num_classes == 1
        codes = np.eye(max(self.num_classes, 2), dtype=np.float32)[:, int(is_binary) :]
        return np.stack(images), codes.take(np.stack(labels), axis=0)

    def _order_of(self, epoch: int) -> np.ndarray:
        with self._lock:
            if self._order is None or self._order[0] != epoch:
                order = np.arange(self.count * self.repeats)
                rng = np.random.default_rng([self.seed, epoch])
                self._order = epoch, rng.permutation(order) if self.shuffle else order
            return self._order[1]

    def _sample(self, index: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        image, labels = self._cache.get(index) or self._load(index)
        if self.augmentation:
            image, labels = self.augmentation(image, labels, self.preprocessing.size, rng)
        return self.preprocessing.standardise(image), labels

    def _load(self, index: int) -> Any:
        scan, labels = self.read(index)
        factor = _OVERSAMPLING if self.augmentation else 1
        size = tuple(round(side * factor) for side in self.preprocessing.size)
        image = self.preprocessing.scale(scan.pixels, size)
        loaded = (
            np.rint(np.clip(image, 0, 1) * 65535).astype(np.uint16),
            resize_labels(labels, size),
        )
        if self._has_room(*loaded):
            self._cache[index] = loaded
        return loaded

    def _has_room(self, *arrays: np.ndarray) -> bool:
        """Reserves it too."""
        size = sum(array.nbytes for array in arrays)
        with self._lock:
            fits = self._cached_bytes + size <= CACHE_BYTES
            self._cached_bytes += size * fits
            return fits
