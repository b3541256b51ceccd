"""One class of one case against its truth."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage, spatial

OVERLAP_METRICS = ("dice", "iou", "precision", "recall", "accuracy")
DISTANCE_METRICS = ("hd", "hd95", "asd")
METRICS = (*OVERLAP_METRICS, *DISTANCE_METRICS, "volume_difference", "relative_volume_difference")


class Counts(NamedTuple):
    """Pixels that are rightly found, wrongly claimed, missed, and rightly left."""

    hit: int
    claimed: int
    missed: int
    rest: int

    @classmethod
    def of(cls, truth: np.ndarray, predicted: np.ndarray) -> "Counts":
        hit, true, found = (int(np.count_nonzero(x)) for x in (truth & predicted, truth, predicted))
        return cls(hit, found - hit, true - hit, truth.size - true - found + hit)

    def overlap(self) -> dict[str, float]:
        hit, claimed, missed, rest = self
        return {
            "dice": 2 * hit / max(2 * hit + claimed + missed, 1),
            "iou": hit / max(hit + claimed + missed, 1),
            "precision": hit / max(hit + claimed, 1),
            "recall": hit / max(hit + missed, 1),
            "accuracy": (hit + rest) / max(sum(self), 1),
        }


def dice_between(first: np.ndarray, second: np.ndarray) -> float:
    """How well two label maps agree: mean Dice of the classes in either; 1 if both are empty."""
    counts = (
        Counts.of(first == i, second == i)
        for i in range(1, int(max(first.max(), second.max())) + 1)
    )
    scores = [count.overlap()["dice"] for count in counts if count.rest < first.size]
    return float(np.mean(scores)) if scores else 1.0


def score_lesion(
    truth: np.ndarray, predicted: np.ndarray, spacing: Sequence[float]
) -> dict[str, float]:
    """Every metric for boolean masks, where the truth is not empty."""
    counts = Counts.of(truth, predicted)
    difference = abs(counts.claimed - counts.missed)
    return {
        **counts.overlap(),
        **_distances(truth, predicted, np.array(spacing)),
        "volume_difference": difference * math.prod(spacing),
        "relative_volume_difference": difference / (counts.hit + counts.missed),
    }


def _distances(truth: np.ndarray, predicted: np.ndarray, spacing: np.ndarray) -> dict[str, float]:
    if not predicted.any():
        # Leaving a miss out would flatter the mean; no two points lie further apart than this.
        return dict.fromkeys(DISTANCE_METRICS, float(np.linalg.norm(truth.shape * spacing)))
    first, second = (_surface(mask) * spacing for mask in (truth, predicted))
    both_ways = spatial.KDTree(second).query(first)[0], spatial.KDTree(first).query(second)[0]
    return {
        "hd": float(max(distances.max() for distances in both_ways)),
        "hd95": float(max(np.percentile(distances, 95) for distances in both_ways)),
        "asd": float(np.concatenate(both_ways).mean()),
    }


def _surface(mask: np.ndarray) -> np.ndarray:
    (box,) = ndimage.find_objects(mask.astype(np.uint8))
    inside = mask[box]
    return np.argwhere(inside ^ ndimage.binary_erosion(inside)) + [axis.start for axis in box]
