"""The test-time ensemble: one model's answers to several views of a scan."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from tfmedseg.errors import UsageError
from tfmedseg.inference.presence import mean_of_present
from tfmedseg.io.intensity import unit_range, with_channels
from tfmedseg.model_folder import ModelInfo
from tfmedseg.resize import resize

COMBINATIONS = ("mean", "vote")
_EDGE_GAIN = 20
_CANNY_THRESHOLDS = 100, 200

Change = Callable[[np.ndarray], np.ndarray]


class View(NamedTuple):
    """A change of the first two axes, which for a volume are the axial plane, and its inverse."""

    apply: Change
    undo: Change


@dataclass(frozen=True)
class Ensemble:
    views: tuple[View, ...]
    combine: str
    has_presence_head: bool

    @classmethod
    def of(cls, tta: bool | int, combine: str, info: ModelInfo) -> "Ensemble | None":
        """True takes the changes that the model was trained to ignore; 3 and 5 are ECE-Net's."""
        if combine not in COMBINATIONS or tta not in (False, True, 3, 5):
            raise UsageError("The ensemble has 3 or 5 views, and combines them by mean or vote.")
        if not tta or (tta == 1 and tta is not True):
            return None
        if info.task != "segmentation":
            raise UsageError("The test-time ensemble is for segmenters. Leave it out.")
        if tta is not True:
            turns = tuple(map(_turned, (0, 1, 3) if tta == 3 else range(4)))
            edged = (View(_with_edges, np.asarray),) * (tta == 5)
            return cls(turns + edged, combine, info.has_presence_head)
        trained = info.training.get("recipe", {}).get("augmentation") or {}
        views = tuple(map(_turned, range(1 if trained.get("upright", True) else 4)))
        if trained.get("mirror", True):
            across = 0 if info.preprocessing.rank == 3 else 1
            views += tuple(_mirrored(view, across) for view in views)
        return cls(views, combine, info.has_presence_head)

    def __call__(self, pixels: np.ndarray, predict: Change, threshold: float) -> np.ndarray:
        """`predict` gives probabilities at any size; all views are brought to the first one's."""
        answers = self._answers(pixels, predict)
        if self.has_presence_head and self.combine == "mean":
            return mean_of_present(np.stack(list(answers)))
        return self._combined(answers, threshold)

    def _answers(self, pixels: np.ndarray, predict: Change) -> Iterator[np.ndarray]:
        size: tuple[int, ...] = ()
        for view in self.views:
            answer = view.undo(predict(np.ascontiguousarray(view.apply(pixels))))
            size = size or answer.shape[:-1]
            yield resize(np.ascontiguousarray(answer), size)

    def _combined(self, answers: Iterable[np.ndarray], threshold: float) -> np.ndarray:
        total: np.ndarray = np.empty(0, np.float32)
        count = len(self.views)
        for answer in answers:
            total = total if total.size else np.zeros(answer.shape, np.float32)
            if self.combine == "vote":
                # The mean adds less than one vote, so it only breaks ties.
                is_binary = answer.shape[-1] == 1
                votes = answer > threshold if is_binary else answer == answer.max(-1, keepdims=True)
                answer = (count * votes.astype(np.float32) + answer) / (count + 1)
            total += answer / count
        return total


def _turned(quarters: int) -> View:
    return View(lambda x: np.rot90(x, quarters), lambda x: np.rot90(x, -quarters))


def _mirrored(view: View, axis: int) -> View:
    return View(lambda x: np.flip(view.apply(x), axis), lambda x: view.undo(np.flip(x, axis)))


def _with_edges(pixels: np.ndarray) -> np.ndarray:
    """A 3x3 Gaussian plus 20 on Canny's edges, on a scale of 0 to 255; a volume slice by slice."""
    black, white = unit_range(pixels)
    level = (white - black) / 255

    def enhanced(plane: np.ndarray) -> np.ndarray:
        plane = plane.astype(np.float32)
        grey = with_channels((plane - black) / level, 1).astype(np.uint8)
        edges = cv2.Canny(grey, *_CANNY_THRESHOLDS)[..., None] > 0
        blurred = cv2.GaussianBlur(plane, (3, 3), 0).reshape(plane.shape)
        return np.asarray(np.minimum(blurred + np.float32(_EDGE_GAIN * level) * edges, white))

    if pixels.ndim == 3:
        changed = enhanced(pixels)
        return np.rint(changed).astype(np.uint8) if pixels.dtype == np.uint8 else changed
    sheets = np.moveaxis(pixels.reshape(*pixels.shape[:2], -1, 1), 2, 0)
    return np.concatenate([enhanced(sheet) for sheet in sheets], axis=-1).reshape(pixels.shape)
