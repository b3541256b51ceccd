"""One volume laid onto another."""

import gzip
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path

import nibabel
import numpy as np

from tfmedseg.errors import InputError
from tfmedseg.io import Scan
from tfmedseg.io.atomic import write_bytes
from tfmedseg.io.nifti import encode_nifti
from tfmedseg.io.scan import describe_shape
from tfmedseg.io.signature import signature
from tfmedseg.io.write import require_replaceable
from tfmedseg.registration.deformation import folded_share, sample, sample_labels

RAS_TO_LPS = np.array([-1, -1, 1], np.float32)


@dataclass(frozen=True, eq=False)
class Registration:
    """Every array here lies on the fixed scan's grid.

    Attributes:
        positions: (axis, x, y, z): where each fixed voxel lies, in the moving scan's indices.
        moving_labels: What `labels` warps, if any.
    """

    moving: Scan
    fixed: Scan
    positions: np.ndarray
    moving_labels: np.ndarray | None = None

    @cached_property
    def warped(self) -> np.ndarray:
        """The moving volume, in its own units."""
        return sample(self.moving.pixels[..., 0], self.positions)

    @cached_property
    def labels(self) -> np.ndarray | None:
        return None if self.moving_labels is None else self.warp_labels(self.moving_labels)

    @cached_property
    def field(self) -> np.ndarray:
        """(x, y, z, 3): from each fixed voxel to its match, in mm right, anterior and superior."""
        own = np.indices(self.fixed.shape, np.float32)
        return np.asarray(_in_world(self.positions, self.moving) - _in_world(own, self.fixed))

    @cached_property
    def folded(self) -> float:
        """The share of voxels that the field turns inside out."""
        handedness = np.linalg.det(affine_of(self.moving)) * np.linalg.det(affine_of(self.fixed))
        return folded_share(self.positions, mirrored=handedness < 0)

    def warp_labels(self, labels: np.ndarray) -> np.ndarray:
        """Carries any label map of the moving scan over. No new values arise."""
        if labels.shape != self.moving.shape:
            raise InputError(
                f"The labels are {describe_shape(labels.shape)} but {self.moving.name} is "
                f"{describe_shape(self.moving.shape)}. Give labels of the moving volume."
            )
        return sample_labels(labels, self.positions)

    def save(self, stem: str | PathLike[str]) -> dict[str, Path]:
        """Writes `STEM_warped.nii.gz`, `STEM_field.nii.gz` and, with labels, `STEM_labels.nii.gz`.

        The field is stored as ITK, ANTs and 3D Slicer take it: vectors in LPS millimetres.
        """
        volumes = {"warped": self.warped, "labels": self.labels}
        contents = {
            name: encode_nifti(volume, self.fixed, signature(volume), compress=True)
            for name, volume in volumes.items()
            if volume is not None
        }
        contents["field"] = self._encoded_field()
        paths = {name: Path(f"{stem}_{name}.nii.gz") for name in contents}
        for path in paths.values():
            for scan in (self.moving, self.fixed):
                require_replaceable(path, scan, overwrite=False)
        for name, path in paths.items():
            write_bytes(path, contents[name])
        return paths

    def _encoded_field(self) -> bytes:
        vectors = self.field * RAS_TO_LPS
        image = nibabel.Nifti1Image(vectors[:, :, :, None], affine_of(self.fixed))
        image.set_qform(image.affine, "scanner")
        image.header.set_intent("vector")
        image.header.set_xyzt_units("mm")
        image.header["descrip"] = signature(vectors)
        return gzip.compress(image.to_bytes(), 1, mtime=0)


def affine_of(scan: Scan) -> np.ndarray:
    return np.diag([*(scan.spacing or (1, 1, 1)), 1.0]) if scan.affine is None else scan.affine


def _in_world(indices: np.ndarray, scan: Scan) -> np.ndarray:
    affine = affine_of(scan).astype(np.float32)
    return np.asarray(np.moveaxis(indices, 0, -1) @ affine[:3, :3].T + affine[:3, 3])
