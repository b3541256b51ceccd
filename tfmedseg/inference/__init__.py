"""From scans to masks. On a CPU this needs no TensorFlow."""

from tfmedseg.inference.regions import Region
from tfmedseg.inference.segmentation import Segmentation
from tfmedseg.inference.segmenter import Segmenter

__all__ = ["Region", "Segmentation", "Segmenter"]
