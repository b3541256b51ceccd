"""A case's true boxes, whether it has boxes or masks."""

from collections.abc import Sequence

import cv2
import numpy as np

from tfmedseg.data.dataset import Example
from tfmedseg.io import Scan
from tfmedseg.io.boxes import Boxes


def true_boxes(example: Example, scan: Scan) -> np.ndarray:
    """Rows of left, top, right, bottom and class. In a mask, each connected region is a lesion."""
    first = example.case.masks[0]
    if isinstance(first, Boxes):
        return first.table(example.label_map.class_names)
    labels, rows = example.label_map.apply(example.case.read_masks(scan)), []
    for index in sorted(example.classes):
        regions = cv2.connectedComponentsWithStats((labels == index).view(np.uint8))[2][1:]
        rows += [(x, y, x + width, y + height, index) for x, y, width, height, _ in regions]
    return np.array(rows, np.float32).reshape(-1, 5)


def count_lesions(example: Example) -> int:
    """Without reading a file, and so without a mask's smallest regions."""
    first = example.case.masks[0]
    return len(first.marks) if isinstance(first, Boxes) else example.facts.objects


def have_outlines(examples: Sequence[Example]) -> bool:
    masks = (mask for example in examples for mask in example.case.masks)
    marks = (mark for mask in masks if isinstance(mask, Boxes) for mark in mask.marks)
    return all(mark.outline is not None for mark in marks)
