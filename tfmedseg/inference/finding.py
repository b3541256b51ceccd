"""From a mammogram to boxes: the breast's view, the network, and one box for each finding."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import cv2
import numpy as np

from tfmedseg.box_geometry import CLASS_LOGITS, CORNERS, areas, overlaps
from tfmedseg.breast import find_breast
from tfmedseg.errors import InputError
from tfmedseg.inference.runtimes import Runtime
from tfmedseg.model_folder import ModelInfo

MOST_FINDINGS = 300
# Average precision is computed down to this confidence.
LEAST_CONFIDENCE = 0.001


@dataclass(frozen=True)
class Finding:
    """A detector's `ModelInfo.settings`.

    Attributes:
        breast: The network sees the breast alone, not the whole image.
        nms_iou: A box that overlaps a more confident one by more than this is dropped.
        vote_iou: Those that overlap a kept box by this much are averaged into it. 1 for none.
        most_findings: In one image.
        contour: The name of a recipe in `tfmedseg.contour.RECIPES`.
    """

    breast: bool = True
    nms_iou: float = 0.2
    vote_iou: float = 0.5
    most_findings: int = 10
    contour: str = "default"

    def __post_init__(self) -> None:
        if not (0 <= self.nms_iou <= 1 and 0 < self.vote_iou <= 1):
            raise ValueError("nms_iou and vote_iou must lie between 0 and 1")
        if not (isinstance(self.most_findings, int) and 0 < self.most_findings <= MOST_FINDINGS):
            raise ValueError(f"most_findings must lie between 1 and {MOST_FINDINGS}")
        if not isinstance(self.breast, bool):
            raise ValueError("breast must be true or false")

    @property
    def candidates(self) -> int:
        """How many of the best anchors are looked at. Each lesion takes ten or more."""
        return 30 * max(self.most_findings, 10)

    @classmethod
    def among(cls, settings: Mapping[str, Any]) -> "Finding":
        return cls(**{f.name: settings[f.name] for f in fields(cls) if f.name in settings})

    @classmethod
    def of(cls, info: ModelInfo) -> "Finding":
        try:
            return cls(**info.settings)
        except (TypeError, ValueError) as error:
            raise InputError(f"model.json: its settings are damaged ({error}).") from error


class Found(NamedTuple):
    """The most confident first. Classes count from 1."""

    boxes: np.ndarray
    confidences: np.ndarray
    classes: np.ndarray

    def where(self, is_kept: np.ndarray) -> "Found":
        return Found(*(column[is_kept] for column in self))

    def above(self, threshold: float) -> "Found":
        return self.where(self.confidences > threshold)


def find(grey: np.ndarray, info: ModelInfo, runtime: Runtime) -> Found:
    """In the image's pixels, whatever the model's threshold."""
    settings, size = Finding.of(info), info.preprocessing.size
    breast = find_breast(grey, settings.breast)
    view = breast.view(grey, size)
    raw = runtime(view[np.newaxis])[0]
    if np.isnan(raw.max()):
        raise InputError("The model: it gives NaN. Train it again.")
    found = suppress(raw, settings)
    inside = np.clip(found.boxes, 0, size[::-1] * 2)
    found = found._replace(boxes=breast.to_image(inside, size))
    return found.where((areas(inside) > 0) & (view.max() > view.min()))


def suppress(raw: np.ndarray, settings: Finding) -> Found:
    """One image's raw output as findings. Classes compete, since a place holds one lesion."""
    logits = raw[:, CLASS_LOGITS]
    best = np.argsort(-logits.max(axis=1), kind="stable")[: settings.candidates]
    boxes, logits = raw[best, CORNERS], logits[best]
    confidences = np.exp(-np.logaddexp(0, -logits.max(axis=1)))
    rectangles = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])
    kept = cv2.dnn.NMSBoxes(rectangles, confidences, LEAST_CONFIDENCE, settings.nms_iou)
    kept = np.array(kept, int)[: settings.most_findings]
    is_voter = overlaps(boxes[kept], boxes) >= settings.vote_iou
    votes = (is_voter | (kept[:, np.newaxis] == np.arange(len(boxes)))) * confidences
    voted = votes @ boxes / votes.sum(axis=1, keepdims=True)
    return Found(voted, confidences[kept], logits[kept].argmax(axis=1) + 1)
