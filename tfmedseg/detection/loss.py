"""Cross-entropy, complete IoU and distribution focal loss, on task-aligned anchors."""

from typing import Any

import keras
from keras import KerasTensor, ops

from tfmedseg.box_geometry import ANCHOR, BIN_LOGITS, BINS, CLASS_LOGITS, CORNERS, STRIDE
from tfmedseg.detection.assignment import assign, complete_iou


@keras.saving.register_keras_serializable("tfmedseg")
class DetectionLoss(keras.losses.Loss):
    """Of true boxes (batch, box, 5) and a detector's raw output.

    A true box is its corners in pixels and its class, counted from 1. Class 0 pads the list,
    and -1 marks a place where the detector may say anything.
    """

    def __init__(
        self,
        box_weight: float = 7.5,
        class_weight: float = 0.5,
        distribution_weight: float = 1.5,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.box_weight = float(box_weight)
        self.class_weight = float(class_weight)
        self.distribution_weight = float(distribution_weight)

    def call(self, truth: KerasTensor, raw: KerasTensor) -> KerasTensor:
        boxes, scores, is_counted = assign(truth, raw)
        entropy = ops.binary_crossentropy(scores, raw[..., CLASS_LOGITS], from_logits=True)
        entropy = ops.where(is_counted, ops.sum(entropy, axis=-1), 0.0)
        placing = self.box_weight * (1 - complete_iou(raw[..., CORNERS], boxes))
        placing += self.distribution_weight * _distribution_focal(raw, boxes)
        weights = ops.sum(scores, axis=-1)
        by_image = ops.sum(self.class_weight * entropy + weights * placing, axis=-1)
        images = ops.cast(ops.shape(raw)[0], raw.dtype)
        # The floor keeps a batch with no lesion from outweighing all the others.
        return by_image / ops.maximum(ops.sum(weights) / images, 0.5)

    def get_config(self) -> dict[str, Any]:
        names = ("box_weight", "class_weight", "distribution_weight")
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}


def _distribution_focal(raw: KerasTensor, boxes: KerasTensor) -> KerasTensor:
    """Cross-entropy against the two bins on either side of each true distance."""
    anchors = raw[..., ANCHOR]
    distances = ops.concatenate([anchors - boxes[..., :2], boxes[..., 2:] - anchors], axis=-1)
    cells = ops.stop_gradient(ops.clip(distances / raw[..., STRIDE], 0, BINS - 1))
    shares = ops.relu(1 - ops.abs(cells[..., None] - ops.arange(BINS, dtype=raw.dtype)))
    logits = ops.reshape(raw[..., BIN_LOGITS], (-1, raw.shape[1], 4, BINS))
    return -ops.mean(ops.sum(shares * ops.log_softmax(logits), axis=-1), axis=-1)
