"""Random changes that imitate other films, and what digital systems do to a mammogram."""

from functools import cache

import cv2
import numpy as np

from tfmedseg.breast import BRIGHTEST, DARKEST

# What each stored level stands for, in deviations of the tissue.
LEVELS = np.linspace(DARKEST, BRIGHTEST, 256, dtype=np.float32)
_KNOTS = np.linspace(DARKEST, BRIGHTEST, 8)
_NOISE_SIDE = 1024


def random_curve(histogram: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Other `LEVELS`, which rise and keep about the mean and deviation of the tissue."""
    slopes = np.exp(np.interp(LEVELS, _KNOTS, np.cumsum(rng.normal(0, 0.3, len(_KNOTS)))))
    curve = np.cumsum(slopes)
    (mean, deviation), (old_mean, old_deviation) = (_moments(x, histogram) for x in (curve, LEVELS))
    curve = (curve - mean) * old_deviation / deviation + old_mean
    return np.asarray(curve * 1.3 ** rng.uniform(-1, 1) + rng.normal(0, 0.2), np.float32)


def processed(image: np.ndarray, chance: float, rng: np.random.Generator) -> np.ndarray:
    """Takes and gives float32 (height, width)."""
    size = image.shape[::-1]
    if rng.random() < 0.4 * chance:
        # Digital systems even out the thickness of the breast, and spend the range on detail.
        coarse = cv2.resize(image, (size[0] // 8, size[1] // 8), interpolation=cv2.INTER_AREA)
        background = cv2.resize(cv2.GaussianBlur(coarse, (0, 0), rng.uniform(3, 8)), size)
        share = rng.uniform(0.1, 0.6)
        image = cv2.addWeighted(image, 1 + share, background, -share * (1 + share), 0)
    if rng.random() < 0.5 * chance:
        blurred = cv2.GaussianBlur(image, (9, 9), sigma := rng.uniform(0.7, 3))
        amount = rng.uniform(-0.7 / sigma, 1.2)
        image = cv2.addWeighted(image, 1 + amount, blurred, -amount, 0)
    if rng.random() < 0.3 * chance and max(size) <= _NOISE_SIDE:
        x, y = rng.integers(_NOISE_SIDE - np.array(size) + 1)
        image = cv2.scaleAdd(_noise()[y : y + size[1], x : x + size[0]], rng.uniform(0, 0.1), image)
    return image


def _moments(levels: np.ndarray, histogram: np.ndarray) -> tuple[float, float]:
    mean = levels @ histogram
    return mean, np.sqrt(np.square(levels - mean) @ histogram) + 1e-3


@cache
def _noise() -> np.ndarray:
    return np.random.default_rng(0).standard_normal((_NOISE_SIDE, _NOISE_SIDE), np.float32)
