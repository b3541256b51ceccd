"""Losses on probabilities. Truth may be one channel a class, or class indices."""

from tfmedseg.losses.compound import BoundaryAwareLoss, DiceCrossEntropyLoss, TverskyDiceLoss

__all__ = ["BoundaryAwareLoss", "DiceCrossEntropyLoss", "TverskyDiceLoss"]
