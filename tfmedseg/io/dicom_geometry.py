"""Where a DICOM image's pixels lie in the patient."""

from typing import Any

import numpy as np
from pydicom import Dataset

from tfmedseg.errors import InputError

_LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
_CENTIMETRES = 3
_TWO_DIMENSIONAL = 1
_GAP_TOLERANCE = 0.05


def frame_item(dataset: Dataset, frame: int, group: str) -> Dataset:
    """The part of the header that holds `group` for a frame; classic files keep it at the top."""
    for keyword, index in (
        ("PerFrameFunctionalGroupsSequence", frame),
        ("SharedFunctionalGroupsSequence", 0),
    ):
        items = dataset.get(keyword) or []
        if index < len(items) and items[index].get(group):
            return items[index].get(group)[0]
    return dataset


def pixel_spacing(dataset: Dataset) -> tuple[float, float] | None:
    """Millimetres between rows and between columns."""
    regions = {
        (abs(region.PhysicalDeltaY) * 10, abs(region.PhysicalDeltaX) * 10)
        for region in dataset.get("SequenceOfUltrasoundRegions") or []
        if region.get("RegionSpatialFormat") == _TWO_DIMENSIONAL
        and region.get("PhysicalUnitsXDirection") == _CENTIMETRES
        and region.get("PhysicalUnitsYDirection") == _CENTIMETRES
    }
    if len(regions) > 1:
        return None  # Views at different zooms share the picture: no one size is right.
    measures = frame_item(dataset, 0, "PixelMeasuresSequence")
    for spacing in (*regions, measures.get("PixelSpacing"), dataset.get("ImagerPixelSpacing")):
        if np.shape(spacing) == (2,) and min(spacing) > 0:
            return float(spacing[0]), float(spacing[1])
    return None


def position(dataset: Dataset, frame: int = 0) -> Any:
    return frame_item(dataset, frame, "PlanePositionSequence").get("ImagePositionPatient")


def orientation(dataset: Dataset) -> Any:
    return frame_item(dataset, 0, "PlaneOrientationSequence").get("ImageOrientationPatient")


def stack_slices(
    first: Dataset, positions: np.ndarray, name: object
) -> tuple[np.ndarray, np.ndarray]:
    """The slices' order along their normal, and the affine of (slice, row, column) to RAS."""
    along_row, along_column = np.array(orientation(first), float).reshape(2, 3)
    order = np.argsort(positions @ np.cross(along_row, along_column), kind="stable")
    positions = positions[order]
    step = (positions[-1] - positions[0]) / (len(positions) - 1)
    gaps = np.diff(positions, axis=0)
    if np.linalg.norm(gaps, axis=1).min() < 1e-3:
        raise InputError(
            f"{name}: several slices share one position (copies, echoes or time points). "
            "Keep one of each in the folder."
        )
    if np.linalg.norm(gaps - step, axis=1).max() > _GAP_TOLERANCE * np.linalg.norm(step):
        raise InputError(
            f"{name}: the slices are unevenly spaced, so some may be missing. "
            "Export the whole series again."
        )
    affine = plane_affine(first)[:, [2, 0, 1, 3]]
    affine[:3, [0, 3]] = _LPS_TO_RAS[:3, :3] @ np.column_stack([step, positions[0]])
    return order, affine


def plane_affine(dataset: Dataset) -> np.ndarray:
    """From (row, column, normal) to RAS."""
    along_row, along_column = np.array(orientation(dataset), float).reshape(2, 3)
    row_step, column_step = pixel_spacing(dataset) or (1.0, 1.0)
    normal = np.cross(along_row, along_column) * float(dataset.get("SliceThickness") or 1)
    steps = [along_column * row_step, along_row * column_step, normal, position(dataset)]
    return _LPS_TO_RAS @ np.vstack([np.array(steps, float).T, [0, 0, 0, 1]])
