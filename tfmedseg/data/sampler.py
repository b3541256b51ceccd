"""Batches from cases, on NumPy and OpenCV alone."""

import math
import threading
from collections.abc import Callable
from typing import Protocol

import numpy as np

from tfmedseg.data.augment import Augmentation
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


class Sampler:
    """Batch `step` of `epoch` depends on the seed alone, so any thread may ask in any order.

    Shrunk cases are kept up to `CACHE_BYTES`; the rest are read again for each epoch.

    Args:
        read: From a position to that case's pixels and class indices.
        count: The number of cases.
    """

    def __init__(
        self,
        read: Callable[[int], tuple[np.ndarray, np.ndarray]],
        count: int,
        num_classes: int,
        batch_size: int,
        preprocessing: Preprocessing,
        augmentation: Augmentation | None,
        shuffle: bool,
        seed: int,
    ) -> None:
        self.count = count
        self.num_classes = num_classes
        self.batch_size = batch_size
        self.preprocessing = preprocessing
        self._read = read
        self._augmentation = augmentation
        self._shuffle = shuffle
        self._seed = seed
        self._cache: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        self._cached_bytes = 0
        self._order = (-1, np.arange(count))
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return math.ceil(self.count / self.batch_size)

    def batch(self, epoch: int, step: int) -> tuple[np.ndarray, np.ndarray]:
        """Standardised float32 images, and masks of 0 and 1 with one channel a class."""
        positions = np.arange(step * self.batch_size, (step + 1) * self.batch_size)
        if self._augmentation and self._shuffle and self.count >= self.batch_size:
            # A last batch of one or two would upset batch normalisation; fill it up.
            positions %= self.count
        indices = self._order_of(epoch)[positions[positions < self.count]]
        rng = np.random.default_rng([self._seed, epoch, step, 1])
        images, labels = zip(*(self._sample(index, rng) for index in indices), strict=True)
        classes = np.arange(self.num_classes) if self.num_classes > 1 else [1]
        return np.stack(images), (np.stack(labels)[..., None] == classes).astype(np.float32)

    def _order_of(self, epoch: int) -> np.ndarray:
        with self._lock:
            if self._shuffle and self._order[0] != epoch:
                rng = np.random.default_rng([self._seed, epoch])
                self._order = epoch, rng.permutation(self.count)
            return self._order[1]

    def _sample(self, index: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        stored, labels = self._cache.get(index) or self._load(index)
        image = stored * np.float32(1 / 65535)
        if self._augmentation:
            image, labels = self._augmentation(image, labels, self.preprocessing.size, rng)
        return self.preprocessing.standardise(image), labels

    def _load(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        pixels, labels = self._read(index)
        factor = _OVERSAMPLING if self._augmentation else 1
        height, width = (round(side * factor) for side in self.preprocessing.size)
        image = self.preprocessing.scale(pixels, (height, width))
        image = np.rint(np.clip(image, 0, 1) * 65535).astype(np.uint16)
        labels = resize_labels(labels, (height, width))
        with self._lock:
            if self._cached_bytes + image.nbytes + labels.nbytes <= CACHE_BYTES:
                self._cache[index] = image, labels
                self._cached_bytes += image.nbytes + labels.nbytes
        return image, labels
