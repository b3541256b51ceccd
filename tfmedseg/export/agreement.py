"""Compares a converted model's answers with the Keras model's."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from tfmedseg.data import Dataset, Example
from tfmedseg.evaluation.measures import dice_between
from tfmedseg.grid import Grid
from tfmedseg.inference import Segmenter
from tfmedseg.inference.inputs import scan_for
from tfmedseg.io import Scan
from tfmedseg.io.intensity import for_display, with_channels
from tfmedseg.model_folder import ModelInfo
from tfmedseg.phantom import nuclei_phantom, ultrasound_phantom, volume_phantom
from tfmedseg.preprocessing import Preprocessing
from tfmedseg.resize import resize, resize_labels

Sample = tuple[np.ndarray, np.ndarray | None]
# From a uint8 image or float32 volume to its mask and probabilities.
Predictor = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]

CALIBRATION_IMAGES = 64
CHECKED_IMAGES = 160
_CHECKED_WITH_WINDOWS = 8
_LEAST_DICE = {"float32": 0.99, "float16": 0.99, "int8": 0.98}
_MOST_DICE_LOST = 0.005
_MOST_PROBABILITY_GAP = 0.03
_GENERATED_SIZES = [(96, 120), (384, 480), (100, 640), (601, 533), (256, 256), (768, 1024)] * 2


@dataclass(frozen=True)
class Agreement:
    """Means over the images compared.

    Attributes:
        dice: Between the two models' masks.
        dice_lost: Against the truth, where there is one.
        milliseconds: The converted model's median time for one image.
    """

    images: int
    dice: float
    probability_gap: float
    dice_lost: float | None
    milliseconds: float

    def holds(self, precision: str) -> bool:
        is_close = self.probability_gap <= _MOST_PROBABILITY_GAP
        if self.dice_lost is None and precision == "int8":
            # Generated images may leave a model undecided, and then any rounding flips its mask.
            return is_close
        is_harmless = precision != "int8" or (self.dice_lost or 0) <= _MOST_DICE_LOST
        return is_close and is_harmless and self.dice >= _LEAST_DICE[precision]


def compare(reference: Predictor, candidate: Predictor, samples: Iterable[Sample]) -> Agreement:
    dice, gaps, lost, seconds, has_truth = [], [], [], [], False
    for image, truth in samples:
        expected, expected_probabilities = reference(image)
        start = time.perf_counter()
        mask, probabilities = candidate(image)
        seconds.append(time.perf_counter() - start)
        dice.append(dice_between(expected, mask))
        gaps.append(np.abs(probabilities - expected_probabilities).mean())
        has_truth |= truth is not None
        if truth is not None and truth.any():
            lost.append(dice_between(truth, expected) - dice_between(truth, mask))
    return Agreement(
        images=len(dice),
        dice=float(np.mean(dice)),
        probability_gap=float(np.mean(gaps)),
        dice_lost=float(np.mean(lost or [0])) if has_truth else None,
        milliseconds=float(np.median(seconds)) * 1000,
    )


def predictor_of(segmenter: Segmenter) -> Predictor:
    def predict(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        result = segmenter.predict(image)
        return result.mask, result.probabilities

    return predict


def samples_for(data: Dataset | None, info: ModelInfo) -> Iterator[Sample]:
    """Validation scans, which leaves the test split untouched; else generated ones."""
    steps = info.preprocessing
    if data is None:
        yield from ((scan, None) for scan in _generated(steps))
        return
    most = _CHECKED_WITH_WINDOWS if steps.tiling else CHECKED_IMAGES
    for example in spread(list(data.val or data.examples), most):
        scan, truth = _one_scan(example)
        pixels = scan_for(steps, scan, None).pixels
        if steps.rank == 3:
            pixels = pixels.astype(np.float32)
        elif pixels.dtype != np.uint8:
            pixels = for_display(pixels)
        if steps.tiling:
            grid = Grid.of(scan, steps.tiling.spacing)
            pixels = np.ascontiguousarray(resize(grid.upright(pixels), grid.shape))
            truth = resize_labels(grid.upright(truth), grid.shape)
        yield pixels, truth


def _generated(steps: Preprocessing) -> Iterator[np.ndarray]:
    if not steps.tiling:
        for seed, size in enumerate(_GENERATED_SIZES):
            yield with_channels(ultrasound_phantom(size, seed)[0][..., None], 1 + seed % 2 * 2)
        return
    for seed, factors in enumerate([(0.8, 0.9, 0.7), (1, 1, 1), (1.3, 0.9, 1.2)]):
        sides = tuple(round(side * f) for side, f in zip(steps.size, factors, strict=False))
        if steps.rank == 2:
            yield nuclei_phantom(sides, seed)[0]
        else:
            yield volume_phantom(sides, seed, steps.channels)[0]


def calibration_images(data: Dataset, preprocessing: Preprocessing) -> list[np.ndarray]:
    examples = spread(list(data.train or data.examples), CALIBRATION_IMAGES)
    return [preprocessing(_one_scan(example)[0].pixels) for example in examples]


def _one_scan(example: Example) -> tuple[Scan, np.ndarray]:
    """An export takes no cine loop, so its middle frame stands for it."""
    scan, truth = example.read()
    if scan.kind != "cine":
        return scan, truth
    middle = len(truth) // 2
    return replace(scan, pixels=scan.pixels[middle], kind="image"), truth[middle]


def spread(examples: list[Example], most: int) -> list[Example]:
    positions = np.linspace(0, len(examples) - 1, min(most, len(examples)))
    return [examples[round(position)] for position in positions]


def can_quantise(info: ModelInfo) -> bool:
    return info.task == "segmentation" and not info.preprocessing.tiling
