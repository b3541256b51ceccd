"""MCRIP-UNet's loss and its parts, each a reweighted cross-entropy."""

from typing import Any

import keras
from keras import KerasTensor

from tfmedseg.losses import terms
from tfmedseg.losses.base import SegmentationLoss


class _WeightedCrossEntropy(SegmentationLoss):
    def per_image(self, truth: KerasTensor, predicted: KerasTensor, /, **settings: Any) -> Any:
        entropy = terms.cross_entropy_map(truth, predicted)
        return terms.image_mean(entropy * self.weight(truth, predicted))

    def weight(self, truth: KerasTensor, predicted: KerasTensor) -> KerasTensor:
        raise NotImplementedError


@keras.saving.register_keras_serializable("tfmedseg")
class FocalLoss(_WeightedCrossEntropy):
    """Cross-entropy that fades on the pixels that are already right.

    Args:
        gamma: The exponent; 0 gives plain cross-entropy.
        alpha: Weight on foreground pixels, with the rest on the background. None weighs all by 1.
    """

    def __init__(self, gamma: float = 2.0, alpha: float | None = None, **kwargs: Any) -> None:
        super().__init__({"gamma": gamma, "alpha": alpha}, **kwargs)

    def weight(self, truth: KerasTensor, predicted: KerasTensor) -> KerasTensor:
        return terms.focal_weight(truth, predicted, **self.settings)


@keras.saving.register_keras_serializable("tfmedseg")
class RecallLoss(_WeightedCrossEntropy):
    """Cross-entropy, weighted for each class by FN / (FN + TP) over the batch."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__({}, **kwargs)

    def weight(self, truth: KerasTensor, predicted: KerasTensor) -> KerasTensor:
        return terms.recall_weight(truth, predicted)


@keras.saving.register_keras_serializable("tfmedseg")
class HybridLoss(FocalLoss):
    """Cross-entropy + focal loss + recall loss. It takes the arguments of `FocalLoss`."""

    def weight(self, truth: KerasTensor, predicted: KerasTensor) -> KerasTensor:
        return 1 + super().weight(truth, predicted) + terms.recall_weight(truth, predicted)
