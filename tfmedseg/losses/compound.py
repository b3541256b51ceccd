"""Keras losses for `model.compile`."""

from typing import Any

import keras
from keras import KerasTensor, ops

from tfmedseg.losses import terms
from tfmedseg.losses.base import SegmentationLoss


@keras.saving.register_keras_serializable("tfmedseg")
class BoundaryAwareLoss(SegmentationLoss):
    """BAS-SegNet's loss: cross-entropy + Dice + focal + cross-entropy on the boundary.

    Args:
        boundary_weight: Weight of the boundary term.
        focal_alpha: The focal term's weight on foreground pixels.
        focal_gamma: The focal term's exponent.
        inner_boundary: Use the paper's boundary, the mask minus its erosion. It holds only
            foreground and so rewards spilling over; the default band lies on both sides.
        presence_weight: Weight of a term on whether the image holds a lesion at all.
        empty_weight: Weight of the Dice term where a mask is empty. Less finds more lesions, and
            raises more false alarms.
    """

    def __init__(
        self,
        boundary_weight: float = 0.5,
        focal_alpha: float = 0.25,
        focal_gamma: float = 2.0,
        inner_boundary: bool = False,
        presence_weight: float = 0.0,
        empty_weight: float = 1.0,
        **kwargs: Any,
    ) -> None:
        settings = {
            "boundary_weight": boundary_weight,
            "focal_alpha": focal_alpha,
            "focal_gamma": focal_gamma,
            "inner_boundary": inner_boundary,
            "presence_weight": presence_weight,
            "empty_weight": empty_weight,
        }
        super().__init__(settings, **kwargs)

    def per_image(self, truth: KerasTensor, predicted: KerasTensor, /, **settings: Any) -> Any:
        entropy = terms.cross_entropy_map(truth, predicted)
        focal = terms.focal_weight(
            truth, predicted, settings["focal_alpha"], settings["focal_gamma"]
        )
        overlap = terms.tversky(truth, predicted, empty_weight=settings["empty_weight"])
        loss = terms.image_mean(entropy * (1 + focal)) + overlap
        if settings["boundary_weight"]:
            band = terms.boundary_band(truth, settings["inner_boundary"])
            on_band = ops.divide_no_nan(terms.image_mean(entropy * band), terms.image_mean(band))
            loss += settings["boundary_weight"] * on_band
        if settings["presence_weight"]:
            loss += settings["presence_weight"] * terms.presence(truth, predicted)
        return loss


@keras.saving.register_keras_serializable("tfmedseg")
class TverskyDiceLoss(SegmentationLoss):
    """MC-CBAM U-Net's loss: the mean of the Tversky and Dice losses.

    Args:
        false_negative_weight: Tversky's weight on missed pixels; false positives get the rest.
    """

    def __init__(self, false_negative_weight: float = 0.7, **kwargs: Any) -> None:
        super().__init__({"false_negative_weight": false_negative_weight}, **kwargs)

    def per_image(self, truth: KerasTensor, predicted: KerasTensor, /, **settings: Any) -> Any:
        return (terms.tversky(truth, predicted, **settings) + terms.tversky(truth, predicted)) / 2


@keras.saving.register_keras_serializable("tfmedseg")
class DiceCrossEntropyLoss(SegmentationLoss):
    """Dice for each image + cross-entropy, the usual baseline."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__({}, **kwargs)

    def per_image(self, truth: KerasTensor, predicted: KerasTensor, /, **settings: Any) -> Any:
        entropy = terms.image_mean(terms.cross_entropy_map(truth, predicted))
        return entropy + terms.tversky(truth, predicted)
