"""Measures all the nuclei of a label image at once."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tfmedseg.inference.regions import Region
from tfmedseg.io.geojson import feature, polygons

# The widest of this many directions is within 0.5% of the longest diameter.
_DIRECTIONS = 16


def measure_nuclei(
    instances: np.ndarray,
    mask: np.ndarray,
    confidence: np.ndarray,
    class_names: Sequence[str],
    spacing: Sequence[float] | None,
) -> list[Region]:
    """One region for each label from 1 on, of the class that most of its pixels have.

    Args:
        confidence: Each pixel's probability of being in the class that `mask` gives it.
        spacing: In mm. Where it is known, sizes are in µm.
    """
    rows, columns = np.nonzero(instances)
    if not len(rows):
        return []
    owners, classes = instances[rows, columns].astype(np.intp) - 1, len(class_names)
    votes = np.bincount(
        owners * classes + mask[rows, columns], minlength=(owners.max() + 1) * classes
    )
    votes = votes.reshape(-1, classes)
    pixels = votes.sum(axis=1)
    certainty = np.bincount(owners, confidence[rows, columns]) / pixels

    # A nucleus's extremes in any direction lie at the ends of its runs along rows.
    is_break = (np.diff(owners) != 0) | (np.diff(columns) != 1) | (np.diff(rows) != 0)
    ends = np.flatnonzero(np.r_[True, is_break] | np.r_[is_break, True])
    ends = ends[np.argsort(owners[ends], kind="stable")]
    starts = np.searchsorted(owners[ends], np.arange(len(pixels)))
    y, x = rows[ends], columns[ends]

    def span(values: np.ndarray) -> Any:
        return np.maximum.reduceat(values, starts) - np.minimum.reduceat(values, starts)

    steps = np.multiply(spacing, 1000) if spacing else np.ones(2)
    turns = np.arange(_DIRECTIONS) * np.pi / _DIRECTIONS
    directions = np.column_stack([np.sin(turns), np.cos(turns)]) * steps
    widths = [span(y * down + x * across) + max(down, abs(across)) for down, across in directions]
    table = (
        np.array(class_names, object)[votes.argmax(axis=1)],
        pixels * steps.prod(),
        np.max(widths, axis=0),
        np.full(len(pixels), "µm" if spacing else "px", object),
        certainty,
        *(np.minimum.reduceat(along, starts) for along in (x, y)),
        *(span(along) + 1 for along in (x, y)),
    )
    return [Region(*row) for row in zip(*(column.tolist() for column in table), strict=True)]


def outline_nucleus(
    instances: np.ndarray, label: int, region: Region, origin: Sequence[int] = (0, 0)
) -> dict[str, Any]:
    """As a detection for QuPath. `origin` is the (x, y) at which `instances` begins."""
    x, y, unit = region.x, region.y, region.unit
    inside = instances[y : y + region.height, x : x + region.width] == label
    measurements = {
        f"Area {unit}^2": round(region.area, 2),
        f"Longest diameter {unit}": round(region.longest_diameter, 2),
        "Confidence": round(region.confidence, 3),
    }
    (rings,) = polygons(inside, (origin[0] + x, origin[1] + y))
    return feature(rings, region.class_name, "detection", measurements)
