"""What every segmentation loss shares."""

from typing import Any

import keras
from keras import KerasTensor

from tfmedseg.losses import terms


class SegmentationLoss(keras.losses.Loss):
    """Runs in float32 under any precision policy, and serialises its settings."""

    def __init__(self, settings: dict[str, Any], **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.settings = settings

    def call(self, y_true: KerasTensor, y_pred: KerasTensor) -> KerasTensor:
        return self.per_image(*terms.aligned(y_true, y_pred), **self.settings)

    def per_image(self, truth: KerasTensor, predicted: KerasTensor, /, **settings: Any) -> Any:
        raise NotImplementedError

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), **self.settings}
