"""Losses on probabilities, in 2D or 3D. Truth may be one channel a class, or class indices."""

from tfmedseg.losses.compound import BoundaryAwareLoss, DiceCrossEntropyLoss, TverskyDiceLoss
from tfmedseg.losses.edges import EdgeLoss as EdgeLoss
from tfmedseg.losses.hybrid import FocalLoss, HybridLoss, RecallLoss

# The losses that a recipe may name. `EdgeLoss` trains no mask.
__all__ = [
    "BoundaryAwareLoss",
    "DiceCrossEntropyLoss",
    "FocalLoss",
    "HybridLoss",
    "RecallLoss",
    "TverskyDiceLoss",
]
