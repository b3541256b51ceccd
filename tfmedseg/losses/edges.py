"""Supervises a shape branch."""

from typing import Any

import keras
from keras import KerasTensor, ops

from tfmedseg.losses import terms
from tfmedseg.losses.compound import DiceCrossEntropyLoss


@keras.saving.register_keras_serializable("tfmedseg")
class EdgeLoss(DiceCrossEntropyLoss):
    """Dice + cross-entropy between an `edges` output and the borders of the mask's classes.

    Its truth is the ordinary mask, one-hot or as class indices.
    """

    def call(self, y_true: KerasTensor, y_pred: KerasTensor) -> Any:
        if len(y_true.shape) < len(y_pred.shape):
            y_true = ops.expand_dims(y_true, -1)
        return super().call(terms.boundary_band(y_true, inner_only=False), y_pred)
