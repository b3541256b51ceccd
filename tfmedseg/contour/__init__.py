"""Outlines a lesion from its box, with no network."""

from tfmedseg.contour.outlining import RECIPES, Patch, corners_within, outline, trace

__all__ = ["RECIPES", "Patch", "corners_within", "outline", "trace"]
