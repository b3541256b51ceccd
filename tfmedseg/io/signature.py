"""Marks our outputs, so that they can be told from a user's files and from corrected copies."""

import zlib
from pathlib import Path

import numpy as np
from PIL import Image

from tfmedseg.io.read import is_nifti, read_scan

SOFTWARE = "tfmedseg"
REGIONS_FILE = "regions.csv"


def signature(pixels: np.ndarray) -> str:
    """Editors keep metadata, so it holds a checksum of the pixels."""
    return f"{SOFTWARE} {zlib.crc32(np.ascontiguousarray(pixels).data):08x}"


def is_own_output(path: Path) -> bool:
    try:
        if is_nifti(path):
            from tfmedseg.io.nifti import read_description

            claim = read_description(path)
            return claim.startswith(SOFTWARE) and claim == signature(read_scan(path).pixels)
        if path.suffix.lower() == ".geojson":
            from tfmedseg.io import geojson

            return geojson.is_as_written(path)
        if path.suffix.lower() == ".tiff":
            from tfmedseg.io import slide_mask

            return slide_mask.is_as_written(path)
        if path.suffix.lower() == ".dcm":
            from pydicom import dcmread

            return bool(dcmread(path, stop_before_pixels=True).get("Manufacturer") == SOFTWARE)
        with Image.open(path, formats=["PNG"]) as image:
            claim = image.info.get("Software", "")
            return claim.startswith(SOFTWARE) and claim == signature(np.asarray(image))
    except Exception:  # What cannot be read is not ours.
        return False
