"""Folder to cases, splits, fingerprint and augmented batches."""

from tfmedseg.data.augment import Augmentation
from tfmedseg.data.dataset import Dataset, Example, Split
from tfmedseg.data.inspection import inspect_dataset
from tfmedseg.data.loading import DataWarning, load_dataset
from tfmedseg.data.settings import DataSettings

__all__ = [
    "Augmentation",
    "DataSettings",
    "DataWarning",
    "Dataset",
    "Example",
    "Split",
    "inspect_dataset",
    "load_dataset",
]
