"""Pixels together with the geometry that puts a mask back where they came from."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from PIL import Image

from tfmedseg.errors import InputError, UsageError

MAX_PIXELS = 150_000_000
MAX_VOXELS = 1_000_000_000

Kind = Literal["image", "cine", "volume"]


@dataclass(frozen=True, eq=False)
class Scan:
    """One image, cine loop or volume.

    Attributes:
        pixels: Channels last: (row, column, channel) for an image, with a leading frame axis
            for a cine loop, and the file's own three axes for a volume.
        spacing: Millimetres a step along each spatial axis, where known.
        affine: From a volume's or slice's indices to RAS millimetres, where known.
        files: What was read; for a DICOM series, in slice order.
        patient: A one-way hash of the header's patient id, for keeping patients in one split.
        sequences: The name of each channel of a volume, where known.
        other_files: What was read for the channels after the first.
    """

    pixels: np.ndarray
    kind: Kind = "image"
    spacing: tuple[float, ...] | None = None
    affine: np.ndarray | None = None
    files: tuple[Path, ...] = ()
    patient: str | None = None
    sequences: tuple[str, ...] = ()
    other_files: tuple[Path, ...] = ()

    def __post_init__(self) -> None:
        if self.pixels.ndim != (3 if self.kind == "image" else 4) or not self.pixels.size:
            raise InputError(
                f"{self.name}: pixels of shape {self.pixels.shape} are no {self.kind}. "
                "Give them with channels last, or use Scan.from_array."
            )
        if self.pixels.dtype.kind not in "buif":
            raise InputError(f"{self.name}: pixels must be real numbers, not {self.pixels.dtype}.")
        require_finite(self.pixels, self.name)

    @classmethod
    def from_array(
        cls, array: np.ndarray | Image.Image, spacing: tuple[float, ...] | None = None
    ) -> "Scan":
        """Takes (rows, columns), or that with 1, 3 (RGB) or 4 (RGBA) channels last, as an image."""
        if isinstance(array, Image.Image) and array.mode in ("P", "PA", "LA", "CMYK", "YCbCr"):
            array = array.convert("RGB")
        array = np.asarray(array)
        if array.ndim == 2:
            array = array[..., None]
        if array.ndim == 3 and array.shape[-1] in (1, 3, 4):
            check_size(array.shape[:2], 1, "the array")
            return cls(array[..., :3], spacing=spacing)
        return cls(array[..., None] if array.ndim == 3 else array, "volume", spacing)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of a mask for this scan."""
        return self.pixels.shape[:-1]

    @property
    def name(self) -> str:
        if len(self.files) > 1:
            return f"{self.files[0].parent} (the series of {self.files[0].name})"
        return str(self.files[0]) if self.files else "the array"


def check_size(plane: tuple[int, ...], planes: int, name: object) -> None:
    """Refuses an oversized input; readers call this on the header, before decoding."""
    pixels = math.prod(map(int, plane))
    if pixels > MAX_PIXELS:
        raise InputError(
            f"{name}: {describe_shape(plane)} is past the limit of {MAX_PIXELS:,} pixels. "
            "Crop or shrink it."
        )
    if pixels * planes > MAX_VOXELS:
        raise InputError(
            f"{name}: {describe_shape((planes, *plane))} is past the limit of "
            f"{MAX_VOXELS:,} voxels. Crop or split it."
        )


def require_finite(pixels: np.ndarray, name: object) -> None:
    if pixels.dtype.kind == "f" and not np.isfinite([pixels.min(), pixels.max()]).all():
        raise InputError(f"{name}: some pixels are NaN or infinite. Replace them with numbers.")


def describe_shape(shape: tuple[int, ...]) -> str:
    return " x ".join(map(str, shape))


def is_pixel_size(value: object) -> bool:
    sizes = value if isinstance(value, list | tuple) else [value]
    return 0 < len(sizes) <= 3 and all(
        isinstance(size, int | float | np.floating) and size is not True and 0 < size < math.inf
        for size in sizes
    )


def spacing_from(pixel_size: float | Sequence[float], rank: int) -> tuple[float, ...]:
    """One size for all axes, or one for each."""
    if not is_pixel_size(pixel_size) or np.size(pixel_size) not in (1, rank):
        raise UsageError(f"The pixel size must be 1 or {rank} positive numbers, not {pixel_size}.")
    return tuple(np.broadcast_to(np.asarray(pixel_size, float), rank).tolist())
