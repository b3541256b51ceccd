"""Batches of pairs, on NumPy and SciPy alone."""

import functools
import math
from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from tfmedseg.data import Augmentation, Example, Split
from tfmedseg.data.sampler import CACHE_BYTES
from tfmedseg.grid import Grid
from tfmedseg.preprocessing import Preprocessing
from tfmedseg.resize import resize, resize_labels

# Augmentation zooms in as well as out, so it starts from a little more detail.
_MOST_DETAIL = 1.3

Labelled = tuple[np.ndarray, np.ndarray]


def fixed_pairs(examples: Sequence[Example]) -> list[tuple[int, int]]:
    """Each case as the fixed one, with the next case of another patient as the moving one."""
    count = len(examples)

    def partner(own: int) -> int:
        onward = ((own + step) % count for step in range(1, count))
        strangers = (other for other in onward if examples[other].group != examples[own].group)
        return next(strangers, (own + 1) % count)

    return [(own, partner(own)) for own in range(count)]


class PairSampler:
    """Inputs hold the fixed and the moving volume; targets hold those and then their labels.

    Training pairs are drawn afresh, each volume with changes of its own. Other splits give
    `fixed_pairs`.
    """

    def __init__(
        self,
        split: Split,
        batch_size: int,
        preprocessing: Preprocessing,
        augmentation: Augmentation | None = None,
        repeats: int = 1,
        seed: int = 0,
    ) -> None:
        self._split, self._batch_size, self._steps, self._seed = (
            split,
            batch_size,
            preprocessing,
            seed,
        )
        self._pairs = None if split.name == "train" else fixed_pairs(list(split))
        self._augmentation = None if self._pairs else augmentation
        self._count = len(split) * (1 if self._pairs else repeats)
        case_bytes = 5 * math.prod(preprocessing.size) * _MOST_DETAIL**3
        self._read = functools.lru_cache(int(CACHE_BYTES / case_bytes))(self._load)

    def __len__(self) -> int:
        return math.ceil(self._count / self._batch_size)

    def batch(self, epoch: int, step: int) -> tuple[np.ndarray, np.ndarray]:
        if self._pairs:
            chosen = self._pairs[step * self._batch_size : (step + 1) * self._batch_size]
            pairs = [(self._read(fixed), self._read(moving)) for fixed, moving in chosen]
        else:
            pairs = self._drawn(np.random.default_rng([self._seed, epoch, step]))
        # From (pair, fixed or moving, volume or labels, x, y, z).
        targets = np.array(pairs, np.float32).transpose(0, 3, 4, 5, 2, 1)
        targets = targets.reshape(len(pairs), *self._steps.size, 4)
        inputs = np.stack([self._steps.standardise(pair) for pair in targets[..., :2]])
        targets[..., :2] = inputs
        return inputs, targets

    def _drawn(self, rng: np.random.Generator) -> list[tuple[Labelled, Labelled]]:
        """A ring, in which each volume is fixed once and moving once: half the resampling."""
        count = max(self._batch_size, 2)
        indices = rng.choice(len(self._split), count, replace=count > len(self._split))
        cases = [self._read(index) for index in indices]
        if changes := self._augmentation:
            # Both of a pair are mirrored or neither: no smooth field undoes a mirror.
            mirror = np.array([rng.choice([-1, 1]) if changes.mirror else 1, 1, 1])
            cases = [_changed(*case, self._steps.size, changes, mirror, rng) for case in cases]
        return [(cases[index], cases[index - 1]) for index in range(self._batch_size)]

    def _load(self, index: int) -> Labelled:
        scan, labels = self._split[index].read()
        grid, size = Grid.of(scan, None), self._steps.size
        if self._augmentation:
            sides = zip(grid.shape, size, strict=True)
            size = tuple(min(own, round(side * _MOST_DETAIL)) for own, side in sides)
        volume = resize(grid.upright(scan.pixels).astype(np.float32), size)[..., 0]
        labels = resize_labels(grid.upright(labels), size)
        return np.ascontiguousarray(volume), np.ascontiguousarray(labels)


def _changed(
    volume: np.ndarray,
    labels: np.ndarray,
    size: tuple[int, ...],
    changes: Augmentation,
    mirror: np.ndarray,
    rng: np.random.Generator,
) -> Labelled:
    # Some volumes stay nearly as they are, as real pairs mostly do.
    strength = rng.random()
    zoom, *stretch = strength * rng.uniform(-1, 1, 4)
    angles, shift = strength * rng.uniform(-1, 1, (2, 3))
    turn = Rotation.from_rotvec(angles * changes.rotation, degrees=True).as_matrix()
    shape = np.array(volume.shape)
    scale = changes.zoom**zoom * changes.stretch ** np.array(stretch) * shape / size
    matrix = turn * scale * mirror
    offset = (shape - 1) / 2 + shift * changes.shift * shape - matrix @ (np.array(size) - 1) / 2
    volume, labels = (
        ndimage.affine_transform(array, matrix, offset, size, order=order, mode="nearest")
        for array, order in ((volume, 1), (labels, 0))
    )
    if rng.random() < 0.5 * changes.appearance:
        volume = (volume - volume.min()) / (np.ptp(volume) or 1)
        volume **= np.float32(np.exp(rng.uniform(-0.4, 0.4)))
    if rng.random() < 0.25 * changes.appearance:
        volume += rng.standard_normal(size, np.float32) * (rng.uniform(0, 0.2) * volume.std())
    return volume, labels
