"""Reads what a mask file holds. Which class each value means is the data set's decision."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tfmedseg.errors import InputError
from tfmedseg.io import raster
from tfmedseg.io.discover import Source, is_dicom
from tfmedseg.io.read import decoding, is_nifti, read_scan
from tfmedseg.io.scan import Scan, require_finite
from tfmedseg.io.signature import SOFTWARE, is_own_output, signature

# Colours and grey levels share one number line: a colour is COLOUR + 0xRRGGBB.
COLOUR = 1 << 24


@dataclass(frozen=True, eq=False)
class StoredMask:
    """One value a pixel: a grey level, a colour, or an index into `palette`.

    Attributes:
        is_predicted: tfmedseg wrote it, and nobody has edited it since.
    """

    name: str
    values: np.ndarray
    is_predicted: bool = False
    palette: np.ndarray | None = None
    is_lossy: bool = False
    affine: np.ndarray | None = None


def read_mask(source: Path | Source) -> StoredMask:
    files = [source] if isinstance(source, Path) else [Path(file) for file in source.files]
    path = files[0]
    if is_nifti(path) or is_dicom(path):
        scan = read_scan(path) if is_nifti(path) else _stored_dicom(files)
        if scan.pixels.shape[-1] > 1:
            raise InputError(f"{path}: a mask must have one channel. Save class numbers in one.")
        return StoredMask(str(path), scan.pixels[..., 0], is_own_output(path), affine=scan.affine)
    with decoding(path):
        decoded = raster.decode(path)
    require_finite(decoded.pixels, path)
    is_own = decoded.software.startswith(SOFTWARE) and decoded.software == signature(decoded.pixels)
    if decoded.palette is None:
        return StoredMask(str(path), _flatten(decoded.pixels), is_own, is_lossy=decoded.is_lossy)
    indices = decoded.pixels[..., 0]
    used = np.flatnonzero(np.bincount(indices.ravel()))
    palette = np.zeros(256, np.int32)
    palette[used] = _flatten(decoded.palette[used])
    return StoredMask(str(path), indices, is_own, palette)


def colour_value(red: int, green: int, blue: int) -> int:
    return int(_flatten(np.array([[red, green, blue]], np.uint8))[0])


def to_rgb(values: np.ndarray) -> np.ndarray:
    values = values.astype(np.int32)[..., None]
    return np.where(values >= COLOUR, (values >> np.array([16, 8, 0], np.int32)) & 255, values)


def describe_value(value: float) -> str:
    return f"#{int(value) - COLOUR:06x}" if value >= COLOUR else f"{value:g}"


def _stored_dicom(files: list[Path]) -> Scan:
    from tfmedseg.io.dicom import read_dicom

    with decoding(files[0] if len(files) == 1 else files[0].parent):
        return read_dicom(files, as_stored=True)


def _flatten(pixels: np.ndarray) -> np.ndarray:
    if pixels.shape[-1] == 1:
        return pixels[..., 0]
    if pixels.shape[-1] == 4:
        pixels = _without_alpha(pixels[..., :3], pixels[..., 3])
    red, green, blue = np.moveaxis(pixels, -1, 0)
    is_grey = (red == green) & (green == blue)
    if is_grey.all():
        return np.ascontiguousarray(red)
    shift = 8 * (pixels.dtype.itemsize - 1)
    red, green, blue = (channel.astype(np.int32) >> shift for channel in (red, green, blue))
    return np.where(is_grey, red, COLOUR + (red << 16) + (green << 8) + blue)


def _without_alpha(colours: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """A transparent pixel is background, whatever colour hides under it."""
    if alpha.min() > 0:
        return colours
    if alpha.max() == 0:
        # Either an empty layer, or a tool that never set alpha.
        return colours * (np.ptp(colours.reshape(-1, 3), axis=0).max() > 0)
    painted = (alpha > alpha.max() // 2)[..., None]
    visible = colours * painted
    return visible if visible.any() else np.repeat(painted * np.uint8(255), 3, axis=-1)
