"""Outlines a lesion from its box, with no network."""

from tfmedseg.contour.outlining import RECIPES, Patch, outline, trace

__all__ = ["RECIPES", "Patch", "outline", "trace"]
