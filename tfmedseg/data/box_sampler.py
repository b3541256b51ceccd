"""Batches of crops and their boxes, for a detector."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from tfmedseg.box_geometry import IGNORED, STRIDES, areas
from tfmedseg.breast import BRIGHTEST, DARKEST, as_grey, find_breast
from tfmedseg.data.augment import Augmentation
from tfmedseg.data.box_look import LEVELS, processed, random_curve
from tfmedseg.data.box_truth import true_boxes
from tfmedseg.data.dataset import Example
from tfmedseg.data.sampler import CACHE_BYTES

# A lesion that a crop shows less of than this is neither one to find nor background.
_LEAST_SHOWN = 0.5
_TRIES = 8
Crop = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Cropping:
    """How a detector's training crops are drawn.

    Attributes:
        view: The size that the breast is resized to; crops are cut from that.
        breast: Crop to the breast. Otherwise the view is the whole image.
        clear: The share of crops that avoid the lesions, as far as there is room.
        mosaic: The share that are put together from four images.
        veil: The share that have another image's tissue laid faintly over them.
        most_boxes: In one crop.
    """

    view: tuple[int, ...]
    breast: bool = True
    clear: float = 0.3
    mosaic: float = 0.2
    veil: float = 0.25
    most_boxes: int = 16

    def __post_init__(self) -> None:
        if len(self.view) != 2 or any(side <= 0 or side % STRIDES[-1] for side in self.view):
            raise ValueError(f"view must be a height and width, multiples of {STRIDES[-1]}")
        if not all(0 <= share <= 1 for share in (self.clear, self.mosaic, self.veil)):
            raise ValueError("clear, mosaic and veil must lie between 0 and 1")
        if not (isinstance(self.most_boxes, int) and self.most_boxes > 0):
            raise ValueError("most_boxes must be a whole number above 0")


class _View(NamedTuple):
    """`levels` keeps the image's own resolution where that is lower, to interpolate only once."""

    levels: np.ndarray
    boxes: np.ndarray
    histogram: np.ndarray
    tissue: np.ndarray


class BoxSampler:
    """Random crops with an `augmentation`; without one, windows that cover every view."""

    def __init__(
        self,
        examples: Sequence[Example],
        size: tuple[int, ...],
        batch_size: int,
        cropping: Cropping,
        augmentation: Augmentation | None = None,
        seed: int = 0,
        repeats: int = 1,
    ) -> None:
        self._examples, self._batch_size, self._cropping = examples, batch_size, cropping
        self._augmentation, self._seed, self._repeats = augmentation, seed, repeats
        self._size, self._extent = np.array(size[::-1]), np.array(cropping.view[::-1])
        centres = (
            np.linspace(side / 2, whole - side / 2, math.ceil(whole / side))
            for side, whole in zip(self._size, self._extent, strict=True)
        )
        self._windows = np.array(list(itertools.product(*centres)))
        self._view: Callable[[int], _View] = lru_cache(CACHE_BYTES // self._extent.prod().item())(
            self._load
        )

    def __len__(self) -> int:
        each = self._repeats if self._augmentation else len(self._windows)
        return math.ceil(len(self._examples) * each / self._batch_size)

    def batch(self, epoch: int, step: int) -> tuple[np.ndarray, np.ndarray]:
        """Always whole, so that one compiled step serves. Boxes are as `DetectionLoss` takes."""
        images = np.empty((self._batch_size, *self._size[::-1], 1), np.float32)
        boxes = np.zeros((self._batch_size, self._cropping.most_boxes, 5), np.float32)
        rng = np.random.default_rng([self._seed, epoch, step, 1])
        order = np.random.default_rng([self._seed, epoch]).permutation(len(self._examples))
        for slot in range(self._batch_size):
            position = step * self._batch_size + slot
            if self._augmentation:
                image, own = self._augmented(int(order[position % len(order)]), rng)
            else:
                index, window = divmod(position, len(self._windows))
                view = self._view(index % len(order))
                image, own = self._cut(view, np.eye(2), self._windows[window], self._size, LEVELS)
            np.clip(image, DARKEST, BRIGHTEST, out=images[slot, ..., 0])
            own = own[np.argsort(-own[:, 4], kind="stable")][: boxes.shape[1]]
            boxes[slot, : len(own)] = own
        return images, boxes

    def _augmented(self, index: int, rng: np.random.Generator) -> Crop:
        assert self._augmentation
        cropping, count = self._cropping, len(self._examples)
        if rng.random() < cropping.mosaic:
            image, boxes = self._mosaic([index, *rng.integers(count, size=3).tolist()], rng)
        else:
            image, boxes = self._random(index, self._size, rng.random() < cropping.clear, rng)
        if rng.random() < cropping.veil:
            veil, hidden = self._random(int(rng.integers(count)), self._size, True, rng)
            if not len(hidden):
                share = rng.uniform(0.1, 0.35)
                image = cv2.addWeighted(image, math.sqrt(1 - share**2), veil, share, share)
        return processed(image, self._augmentation.appearance, rng), boxes

    def _mosaic(self, indices: list[int], rng: np.random.Generator) -> Crop:
        image, boxes = np.empty(self._size[::-1], np.float32), []
        seams = (self._size * rng.uniform(0.3, 0.7, 2)).astype(int)
        spans = ([(0, seam), (seam, side)] for seam, side in zip(seams, self._size, strict=True))
        for index, ((left, right), (top, bottom)) in zip(
            indices, itertools.product(*spans), strict=True
        ):
            size = np.array([right - left, bottom - top])
            image[top:bottom, left:right], own = self._random(index, size, rng.random() < 0.5, rng)
            boxes.append(own + np.array([left, top, left, top, 0]))
        return image, np.concatenate(boxes)

    def _random(self, index: int, size: np.ndarray, clear: bool, rng: np.random.Generator) -> Crop:
        view, changes = self._view(index), self._augmentation
        assert changes
        linear = changes.turn_and_scale(rng)
        lesions = (view.boxes[:, :2] + view.boxes[:, 2:4]) / 2
        if np.all(size >= self._extent):
            centre = self._extent * (0.5 + rng.uniform(-changes.shift, changes.shift, 2))
        elif clear or not len(lesions):
            centres = view.tissue[rng.integers(len(view.tissue), size=_TRIES)]
            away = np.abs((lesions[:, np.newaxis] - centres) @ linear.T) / size
            centre = centres[away.max(axis=-1).min(axis=0, initial=0.6).argmax()]
        else:
            # Of two places that show the lesion, the one that shows less air beyond the view.
            offsets = (rng.uniform(-0.42, 0.42, (2, 2)) * size) @ np.linalg.inv(linear).T
            centres = lesions[rng.integers(len(lesions))] + offsets
            centre = centres[np.abs(centres / self._extent - 0.5).max(axis=1).argmin()]
        is_changed = rng.random() < 0.8 * changes.appearance
        curve = random_curve(view.histogram, rng) if is_changed else LEVELS
        return self._cut(view, linear, centre, size, curve)

    def _cut(
        self,
        view: _View,
        linear: np.ndarray,
        centre: np.ndarray,
        size: np.ndarray,
        curve: np.ndarray,
    ) -> Crop:
        offset = size / 2 - linear @ centre
        stored = linear * (self._extent / view.levels.shape[::-1])
        # OpenCV counts from the centres of pixels, and boxes from their edges.
        matrix = np.column_stack([stored, offset + stored.sum(axis=1) / 2 - 0.5])
        image = cv2.LUT(cv2.warpAffine(view.levels, matrix, size.tolist()), curve)
        low, high, classes = np.split(view.boxes, [2, 4], axis=1)
        middles = (low + high) / 2 @ linear.T + offset
        # Lesions are round: the box of the turned ellipse, as that of the corners is too loose.
        reach = np.sqrt(np.square((high - low) / 2) @ np.square(linear).T)
        whole = np.hstack([middles - reach, middles + reach])
        shown = np.clip(whole, 0, np.tile(size, 2))
        shares = areas(shown) / areas(whole)
        classes = np.where(shares[:, np.newaxis] < _LEAST_SHOWN, IGNORED, classes)
        return image, np.hstack([shown, classes])[shares > 0]

    def _load(self, index: int) -> _View:
        example, size = self._examples[index], self._cropping.view
        scan = example.case.read_scan()
        grey, boxes = as_grey(scan.pixels), true_boxes(example, scan)
        breast = find_breast(grey, self._cropping.breast)
        boxes[:, :4] = np.clip(breast.to_view(boxes[:, :4], size), 0, np.tile(self._extent, 2))
        view = breast.view(grey, tuple(np.minimum(breast.shape, size).tolist()))[..., 0]
        levels = np.rint((view - DARKEST) * (255 / (BRIGHTEST - DARKEST))).astype(np.uint8)
        coarse = cv2.resize(levels, (32, 32), interpolation=cv2.INTER_NEAREST_EXACT)
        is_tissue = coarse >= min(coarse.min() + 8, coarse.max())
        histogram = np.bincount(coarse[is_tissue], minlength=256) / is_tissue.sum()
        tissue = (np.argwhere(is_tissue)[:, ::-1] + 0.5) * self._extent / 32
        return _View(levels, boxes[areas(boxes) > 0], histogram, tissue)
