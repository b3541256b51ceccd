"""Average precision while training, to choose the epoch by."""

from typing import Any

import keras
import numpy as np
from keras import KerasTensor, ops

from tfmedseg.box_geometry import CLASS_LOGITS, CORNERS, IGNORED
from tfmedseg.detection.assignment import covers, iou

_LEAST_CANDIDATES, _CANDIDATES_A_BOX = 48, 3
_SUPPRESSION = 0.3
# Logits, the most confident first.
_LEVELS = np.linspace(4, -6, 256, dtype=np.float32)


@keras.saving.register_keras_serializable("tfmedseg")
class AveragePrecision(keras.metrics.Metric):
    """At IoU 0.5, of all classes as one, from counts at fixed levels of confidence.

    Any better candidate suppresses a box, so this is close to the mAP50 of `evaluate`, not equal.
    """

    def __init__(self, name: str = "ap50", **kwargs: Any) -> None:
        super().__init__(name=name, **kwargs)
        self.found = self.add_variable(_LEVELS.shape, "zeros", name="found")
        self.claimed = self.add_variable(_LEVELS.shape, "zeros", name="claimed")
        self.lesions = self.add_variable((), "zeros", name="lesions")

    def update_state(self, truth: KerasTensor, raw: KerasTensor, sample_weight: Any = None) -> None:
        truth, raw = ops.convert_to_tensor(truth), ops.convert_to_tensor(raw)
        count = min(max(_LEAST_CANDIDATES, _CANDIDATES_A_BOX * truth.shape[1]), raw.shape[1])
        logits, best = ops.top_k(ops.max(raw[..., CLASS_LOGITS], axis=-1), count)
        boxes = ops.take_along_axis(raw[..., CORNERS], best[..., None], axis=1)
        is_better = np.tri(count, k=-1, dtype=bool)
        is_kept = ~ops.any((iou(boxes[:, :, None], boxes[:, None]) > _SUPPRESSION) & is_better, -1)
        kinds = truth[..., 4:]
        is_match = (iou(truth[:, :, None], boxes[:, None]) >= 0.5) & (kinds > 0)
        is_excused = covers(truth, (boxes[..., :2] + boxes[..., 2:]) / 2) & (kinds == IGNORED)
        is_claim = is_kept & (ops.any(is_match, axis=1) | ~ops.any(is_excused, axis=1))
        finds = ops.max(ops.where(is_match & is_kept[:, None], logits[:, None], -np.inf), axis=-1)
        for total, own in (
            (self.found, finds),
            (self.claimed, ops.where(is_claim, logits, -np.inf)),
        ):
            total.assign_add(ops.sum(ops.cast(own[..., None] >= _LEVELS, self.dtype), axis=(0, 1)))
        self.lesions.assign_add(ops.sum(ops.cast(kinds > 0, self.dtype)))

    def result(self) -> KerasTensor:
        found = ops.convert_to_tensor(self.found)
        gained = found - ops.pad(found[:-1], [(1, 0)])
        precision = ops.minimum(found / ops.maximum(self.claimed, 1), 1)
        return ops.sum(gained * precision) / ops.maximum(self.lesions, 1)
