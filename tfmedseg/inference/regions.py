"""Measures each connected region of a mask."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

_PIXEL_EDGES = np.array([[-0.5, 0], [0.5, 0], [0, -0.5], [0, 0.5]], np.float32)


@dataclass(frozen=True)
class Region:
    """One connected lesion.

    Attributes:
        area: In `unit` squared.
        longest_diameter: In `unit`.
        unit: "mm" where the pixel size is known, else "px".
        confidence: The mean probability of the region's class over its pixels.
        x, y, width, height: Its bounding box, in pixels.
        frame: In a cine loop, counted from 1.
    """

    class_name: str
    area: float
    longest_diameter: float
    unit: str
    confidence: float
    x: int
    y: int
    width: int
    height: int
    frame: int | None = None


def measure_regions(
    mask: np.ndarray,
    probabilities: np.ndarray,
    class_names: Sequence[str],
    spacing: Sequence[float] | None,
    frame: int | None = None,
) -> list[Region]:
    """The regions of one plane, largest first."""
    row_step, column_step = spacing or (1.0, 1.0)
    regions = []
    for index, name in enumerate(class_names[1:], 1):
        likelihood = probabilities[..., min(index, probabilities.shape[-1] - 1)]
        for (x, y), inside in _components((mask == index).view(np.uint8)):
            height, width = inside.shape
            confidence = float(likelihood[y : y + height, x : x + width][inside].mean())
            area = int(np.count_nonzero(inside)) * row_step * column_step
            diameter = _longest_diameter(inside, (column_step, row_step))
            unit = "mm" if spacing else "px"
            regions.append(
                Region(name, area, diameter, unit, confidence, x, y, width, height, frame)
            )
    return sorted(regions, key=lambda region: -region.area)


def _components(mask: np.ndarray) -> Iterator[tuple[tuple[int, int], np.ndarray]]:
    left, top, width, height = cv2.boundingRect(mask)
    if not width:
        return
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(
        mask[top : top + height, left : left + width]
    )
    for label, (x, y, across, down, _) in enumerate(boxes[1:].tolist(), 1):
        yield (left + x, top + y), labels[y : y + down, x : x + across] == label


def _longest_diameter(inside: np.ndarray, steps: tuple[float, float]) -> float:
    contours, _ = cv2.findContours(
        inside.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    outline = cv2.convexHull(contours[0]).reshape(-1, 1, 2).astype(np.float32) + _PIXEL_EDGES
    hull = cv2.convexHull(outline.reshape(-1, 2)).reshape(-1, 2) * steps
    points = hull[:, 0] + 1j * hull[:, 1]
    return float(np.abs(points[:, None] - points).max())
