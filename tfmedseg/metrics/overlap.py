"""Overlap of thresholded predictions, averaged as `tfmedseg evaluate` averages it."""

from typing import Any

import keras
from keras import KerasTensor, ops

from tfmedseg.losses import terms


class _MeanOverlap(keras.metrics.Metric):
    """The mean over images for each foreground class that an image holds.

    Images with no lesion are left out, so that predicting nothing cannot look good.
    """

    def __init__(self, threshold: float = 0.5, **kwargs: Any) -> None:
        super().__init__(**{"name": type(self).__name__.lower(), **kwargs, "dtype": "float32"})
        self.threshold = threshold
        self._direction = "up"  # Read by Keras callbacks in mode="auto".
        self.total = self.add_weight(name="total", initializer="zeros")
        self.count = self.add_weight(name="count", initializer="zeros")

    def score(self, overlap: KerasTensor, both_sizes: KerasTensor) -> KerasTensor:
        raise NotImplementedError

    def update_state(
        self, y_true: KerasTensor, y_pred: KerasTensor, sample_weight: KerasTensor | None = None
    ) -> None:
        truth, predicted = terms.aligned(y_true, y_pred)
        if predicted.shape[-1] == 1:
            chosen = ops.cast(predicted > self.threshold, "float32")
        else:
            chosen = ops.one_hot(ops.argmax(predicted, -1), predicted.shape[-1], dtype="float32")
        truth, chosen = terms.foreground(truth), terms.foreground(chosen)
        overlap, true, claimed = (
            ops.sum(x, axis=terms.space_axes(x)) for x in (truth * chosen, truth, chosen)
        )
        weight = ops.cast(true > 0, "float32")
        if sample_weight is not None:
            weight *= ops.reshape(ops.cast(sample_weight, "float32"), (-1, 1))
        self.total.assign_add(ops.sum(weight * self.score(overlap, true + claimed)))
        self.count.assign_add(ops.sum(weight))

    def result(self) -> KerasTensor:
        return ops.divide_no_nan(self.total, self.count)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "threshold": self.threshold}


@keras.saving.register_keras_serializable("tfmedseg")
class Dice(_MeanOverlap):
    """Mean Dice over the images that hold a lesion."""

    def score(self, overlap: KerasTensor, both_sizes: KerasTensor) -> KerasTensor:
        return ops.divide_no_nan(2 * overlap, both_sizes)


@keras.saving.register_keras_serializable("tfmedseg")
class IoU(_MeanOverlap):
    """Mean intersection over union (Jaccard) over the images that hold a lesion."""

    def score(self, overlap: KerasTensor, both_sizes: KerasTensor) -> KerasTensor:
        return ops.divide_no_nan(overlap, both_sizes - overlap)
