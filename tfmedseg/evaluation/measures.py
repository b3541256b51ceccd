"""One class of one case against its truth."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import spatial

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


def class_dice(first: np.ndarray, second: np.ndarray, classes: int) -> np.ndarray:
    """For each class but background; NaN where neither label map holds it."""
    counts = (Counts.of(first == index, second == index) for index in range(1, classes))
    return np.array([c.overlap()["dice"] if c.rest < first.size else np.nan for c in counts])


def dice_between(first: np.ndarray, second: np.ndarray) -> float:
    """How well two label maps agree: mean Dice of the classes in either; 1 if both are empty."""
    scores = class_dice(first, second, int(max(first.max(), second.max())) + 1)
    return float(np.nanmean(scores)) if len(scores) else 1.0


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
    both_ways = _to_nearest(first, second), _to_nearest(second, first)
    return {
        "hd": float(max(distances.max() for distances in both_ways)),
        "hd95": float(max(np.percentile(distances, 95) for distances in both_ways)),
        "asd": float(np.concatenate(both_ways).mean()),
    }


def _to_nearest(points: np.ndarray, targets: np.ndarray) -> np.ndarray:
    # The default tree takes several times as long where two surfaces lie far apart.
    tree = spatial.KDTree(targets, leafsize=32, compact_nodes=False, balanced_tree=False)
    return np.asarray(tree.query(points)[0])


def _surface(mask: np.ndarray) -> np.ndarray:
    """The indices of the pixels that share a side with the outside."""
    axes, corner = range(mask.ndim), []
    for axis in axes:
        held = np.flatnonzero(mask.any(axis=tuple(other for other in axes if other != axis)))
        mask = mask[(*[slice(None)] * axis, slice(held[0], held[-1] + 1))]
        corner.append(held[0] - 1)
    padded = np.pad(mask, 1)
    interior = padded.copy()
    for axis, step in itertools.product(axes, (-1, 1)):
        interior &= np.roll(padded, step, axis)
    places = np.unravel_index(np.flatnonzero(padded ^ interior), padded.shape)
    return np.column_stack(places) + corner
