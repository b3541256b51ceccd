"""Keras metrics for `model.compile`."""

from tfmedseg.metrics.overlap import Dice, IoU

__all__ = ["Dice", "IoU"]
