"""Recipes and the training path."""

from tfmedseg.training.launch import train
from tfmedseg.training.recipes import Recipe

__all__ = ["Recipe", "train"]
