"""Outlines as GeoJSON, in pixel coordinates: x right, y down, from the image's corner."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np


def outline_features(mask: np.ndarray, class_names: Sequence[str]) -> list[dict[str, Any]]:
    return [
        {
            "type": "Feature",
            "geometry": {"type": "Polygon", "coordinates": rings},
            "properties": {"objectType": "annotation", "classification": {"name": name}},
        }
        for index, name in enumerate(class_names[1:], 1)
        for rings in _polygons(mask == index)
    ]


def _polygons(region: np.ndarray) -> list[list[list[list[int]]]]:
    # OpenCV traces pixel centres. Tracing at twice the size and rounding gives pixel edges,
    # so that a polygon's area is exactly its pixel count.
    doubled = region.astype(np.uint8).repeat(2, axis=0).repeat(2, axis=1)
    contours, hierarchy = cv2.findContours(doubled, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    if not contours:
        return []
    parents = hierarchy[0, :, 3]
    polygons = {i: [_ring(contour)] for i, contour in enumerate(contours) if parents[i] < 0}
    for contour, parent in zip(contours, parents, strict=True):
        if parent >= 0:
            polygons[parent].append(_ring(contour))
    return list(polygons.values())


def _ring(contour: np.ndarray) -> list[list[int]]:
    corners = (contour.reshape(-1, 2)[::-1] + 1) // 2
    corners = corners[(corners != np.roll(corners, 1, axis=0)).any(axis=1)].tolist()
    return [*corners, corners[0]]
