"""Sorts one folder's DICOM files into scans."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from pathlib import Path

import pydicom

_TAGS = [
    "SeriesInstanceUID",
    "SeriesNumber",
    "ImagePositionPatient",
    "ImageOrientationPatient",
    "NumberOfFrames",
    "Rows",
    "Columns",
]
_NOT_PICTURES = ("Directory", " SR ", "Presentation State", "Key Object", "PDF")


def group_series(files: Iterable[Path]) -> list[list[Path]]:
    """Parallel slices of one series form a scan. Any other image is a scan by itself."""
    stacks: dict[Hashable, list[Path]] = defaultdict(list)
    places = defaultdict(set)
    for path in files:
        try:
            header = pydicom.dcmread(path, stop_before_pixels=True, specific_tags=list(_TAGS))
            purpose = header.file_meta.get("MediaStorageSOPClassUID")
            if purpose and any(word in purpose.name for word in _NOT_PICTURES):
                continue
            key = _stack_key(header) or path
            places[key].add(str(header.get("ImagePositionPatient")))
        except Exception:  # Reading it as a scan will name the fault.
            key = path
        stacks[key].append(path)
    scans = []
    for stack in sorted(stacks, key=str):
        scans += [stacks[stack]] if len(places[stack]) > 1 else [[path] for path in stacks[stack]]
    return scans


def _stack_key(header: pydicom.Dataset) -> Hashable:
    orientation = header.get("ImageOrientationPatient")
    if not orientation or not header.get("ImagePositionPatient"):
        return None
    if int(header.get("NumberOfFrames") or 1) > 1:
        return None
    return (
        f"{int(header.get('SeriesNumber') or 0):012d}",
        header.get("SeriesInstanceUID"),
        tuple(round(float(cosine), 2) + 0.0 for cosine in orientation),
        header.get("Rows"),
        header.get("Columns"),
    )
