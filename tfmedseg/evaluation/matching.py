"""Findings against true boxes: COCO's precision, and the curve of finds against false alarms."""

import contextlib
import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfmedseg.box_geometry import overlaps
from tfmedseg.inference.finding import Found

LEAST_IOU = 0.5
_RECALLS = np.linspace(0, 1, 101)


@dataclass(frozen=True)
class Tally:
    """Every finding of some images, the most confident first.

    Attributes:
        images: The position of each finding's image.
        is_hit, is_false: A second finding on one lesion may be neither.
        lesions: For each image, the number of true boxes of each class.
    """

    confidences: np.ndarray
    images: np.ndarray
    classes: np.ndarray
    is_hit: np.ndarray
    is_false: np.ndarray
    lesions: np.ndarray

    @classmethod
    def of(
        cls, truths: Sequence[np.ndarray], founds: Sequence[Found], by_centre: bool = False
    ) -> "Tally":
        """A hit has an IoU of 0.5, or `by_centre`, its centre in the true box."""
        parts = [
            (found.confidences, np.full(len(found.boxes), index), found.classes, *outcomes)
            for index, (truth, found) in enumerate(zip(truths, founds, strict=True))
            for outcomes in [_match(truth, found, by_centre)]
        ]
        columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
        order = np.argsort(-columns[0], kind="stable")
        kinds = 1 + int(max(truth[:, 4].max(initial=1) for truth in truths))
        lesions = np.array([np.bincount(t[:, 4].astype(int), minlength=kinds) for t in truths])
        confidences, images, classes, is_hit, is_false = (column[order] for column in columns)
        return cls(confidences, images, classes, is_hit, is_false, lesions)

    def curve(self, weights: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """False alarms an image, and the share of lesions found, down to each finding."""
        weights = np.ones(len(self.lesions)) if weights is None else weights
        false, hits = (np.cumsum(x * weights[self.images]) for x in (self.is_false, self.is_hit))
        return false / weights.sum(), hits / max(weights @ self.lesions.sum(axis=1), 1)

    def sensitivity(self, false_alarms: float, weights: np.ndarray | None = None) -> float:
        rates, shares = self.curve(weights)
        return float(shares[rates <= false_alarms].max(initial=0))

    def mean_average_precision(self, weights: np.ndarray) -> float:
        """COCO's, with each image counted `weights` times; its own code is too slow to resample."""
        scores = []
        for index in np.flatnonzero(totals := weights @ self.lesions):
            own = weights[self.images] * (self.classes == index)
            hits = np.cumsum(own * self.is_hit)
            precision = np.append(hits / np.maximum(np.cumsum(own), 1), 0)
            best = np.maximum.accumulate(precision[::-1])[::-1]
            scores.append(best[np.searchsorted(hits / totals[index], _RECALLS)].mean())
        return float(np.mean(scores or [0]))

    def at(self, threshold: float) -> dict[str, Any]:
        is_kept = self.confidences > threshold
        hits, false = (int(np.sum(x & is_kept)) for x in (self.is_hit, self.is_false))
        lesions = int(self.lesions.sum())
        return {
            "threshold": threshold,
            "found": hits,
            "missed": lesions - hits,
            "false_alarms": false,
            "false_alarms_per_image": false / len(self.lesions),
            "precision": hits / (hits + false) if hits + false else None,
            "recall": hits / lesions if lesions else None,
        }

    def threshold_for(self, false_alarms: float) -> float | None:
        """The most finds within that many false alarms an image, and no alarm that buys none."""
        useful = np.flatnonzero(self.is_hit & (self.curve()[0] <= false_alarms))
        if not len(useful):
            return None
        return float(np.append(self.confidences, 0)[useful[-1] : useful[-1] + 2].mean())


def coco_precision(truths: Sequence[np.ndarray], founds: Sequence[Found]) -> tuple[float, float]:
    """mAP at an IoU of 0.5, and averaged from 0.5 to 0.95."""
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    classes = np.unique(np.concatenate([truth[:, 4] for truth in truths]))

    def as_coco(tables: Sequence[np.ndarray]) -> COCO:
        rows = ((image, row) for image, table in enumerate(tables) for row in table.tolist())
        coco = COCO()
        coco.dataset = {
            "images": [{"id": image} for image in range(len(tables))],
            "categories": [{"id": int(index)} for index in classes],
            "annotations": [
                {
                    "id": number,
                    "image_id": image,
                    "category_id": int(index),
                    "bbox": [left, top, right - left, bottom - top],
                    "area": (right - left) * (bottom - top),
                    "iscrowd": 0,
                    "score": score[0] if score else 1,
                }
                for number, (image, (left, top, right, bottom, index, *score)) in enumerate(rows, 1)
            ],
        }
        coco.createIndex()
        return coco

    claims = [np.column_stack([found.boxes, found.classes, found.confidences]) for found in founds]
    with contextlib.redirect_stdout(io.StringIO()):
        scorer = COCOeval(as_coco(truths), as_coco(claims), "bbox")
        scorer.evaluate()
        scorer.accumulate()
        scorer.summarize()
    return float(scorer.stats[1]), float(scorer.stats[0])


def _match(truth: np.ndarray, found: Found, by_centre: bool) -> tuple[np.ndarray, np.ndarray]:
    shared = overlaps(found.boxes, truth)
    centres = (found.boxes[:, np.newaxis, :2] + found.boxes[:, np.newaxis, 2:]) / 2
    is_inside = np.all((truth[:, :2] <= centres) & (centres <= truth[:, 2:4]), axis=-1)
    fits = is_inside if by_centre else shared >= LEAST_IOU
    fits &= found.classes[:, np.newaxis] == truth[:, 4]
    is_free, is_hit = np.ones(len(truth), bool), np.zeros(len(found.boxes), bool)
    for index, own in enumerate(fits):
        if (own & is_free).any():
            is_hit[index] = True
            is_free[np.argmax(shared[index] * (own & is_free))] = False
    return is_hit, ~fits.any(axis=1) if by_centre else ~is_hit
