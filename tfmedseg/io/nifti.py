"""NIfTI volumes, in the file's own axis order."""

import gzip
import math
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from tfmedseg.errors import InputError
from tfmedseg.io.scan import Scan, check_size

_MILLIMETRES = {"meter": 1000.0, "micron": 0.001}


def read_nifti(path: Path) -> Scan:
    image: Any = nibabel.load(path, mmap=False)
    shape = (*image.shape, 1, 1)
    check_size(shape[:2], math.prod(shape[2:]), path)
    pixels = np.asanyarray(image.dataobj)
    if pixels.dtype.names:
        pixels = structured_to_unstructured(pixels)
    pixels = pixels.astype(pixels.dtype.newbyteorder("="), copy=False).reshape(*shape[:3], -1)
    affine = image.affine.copy()
    affine[:3] *= _MILLIMETRES.get(image.header.get_xyzt_units()[0], 1.0)
    if not np.isfinite(affine).all() or not np.linalg.det(affine):
        raise InputError(f"{path}: the header's affine is degenerate. Export the volume again.")
    spacing = tuple(nibabel.affines.voxel_sizes(affine).tolist())
    return Scan(pixels, "volume", spacing, affine, (path,))


def encode_nifti(mask: np.ndarray, scan: Scan, description: str, compress: bool) -> bytes:
    if scan.files and scan.files[0].name.lower().endswith((".nii", ".nii.gz")):
        image = _with_geometry_of(mask, nibabel.load(scan.files[0]))
    else:
        steps = (*(scan.spacing or ()), 1.0, 1.0, 1.0)[:3]
        if scan.kind == "cine":
            steps = (1.0, *steps[:2])
        image = nibabel.Nifti1Image(
            mask, np.diag([*steps, 1.0]) if scan.affine is None else scan.affine
        )
        image.header.set_xyzt_units("mm" if scan.spacing else "unknown")
    image.header["descrip"] = description
    return gzip.compress(image.to_bytes(), 1, mtime=0) if compress else image.to_bytes()


def read_description(path: Path) -> str:
    image: Any = nibabel.load(path)
    return str(image.header["descrip"].item().decode("latin-1"))


def _with_geometry_of(mask: np.ndarray, source: Any) -> Any:
    """Copies both transforms, since viewers differ on which they trust, and no free text."""
    image = type(source)(mask, source.affine)
    image.header.set_zooms((*source.header.get_zooms(), 1.0)[: mask.ndim])
    image.set_qform(*source.get_qform(coded=True))
    image.set_sform(*source.get_sform(coded=True))
    image.header.set_xyzt_units(source.header.get_xyzt_units()[0])
    return image
