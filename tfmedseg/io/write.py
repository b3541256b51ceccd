"""The one writer: a mask in its scan's own geometry, in the format that its name asks for."""

import zlib
from collections.abc import Sequence
from io import BytesIO
from os import PathLike
from pathlib import Path

import numpy as np
from PIL import Image, PngImagePlugin

from tfmedseg.errors import InputError, UsageError
from tfmedseg.io.atomic import write_bytes
from tfmedseg.io.geojson import outline_features, write_features
from tfmedseg.io.read import is_nifti
from tfmedseg.io.scan import Scan, describe_shape
from tfmedseg.io.signature import SOFTWARE, is_own_output, signature

# Background, then Okabe and Ito's colours, which colour-blind readers can tell apart.
_FIRST_COLOURS = "000000 e69f00 56b4e9 009e73 f0e442 0072b2 d55e00 cc79a7"
_FURTHER_COLOURS = (np.arange(8, 256)[:, None] * [67, 151, 211] + [40, 90, 10]) % 256
CLASS_COLOURS = np.vstack(
    [np.frombuffer(bytes.fromhex(_FIRST_COLOURS), np.uint8).reshape(-1, 3), _FURTHER_COLOURS]
).astype(np.uint8)


def write_mask(
    path: str | PathLike[str],
    mask: np.ndarray,
    scan: Scan,
    class_names: Sequence[str] = ("background", "lesion"),
    overwrite: bool = False,
) -> None:
    """Writes class indices as `.png`, `.nii`, `.nii.gz`, `.dcm` (DICOM SEG) or `.geojson`.

    Without `overwrite`, only an unedited earlier output is replaced. The scan's own files
    never are.
    """
    path = Path(path)
    if mask.shape != scan.shape:
        raise InputError(
            f"{path}: the mask is {describe_shape(mask.shape)} but {scan.name} is "
            f"{describe_shape(scan.shape)}. Give a mask of the scan's size."
        )
    if mask.min() < 0 or mask.max() >= len(class_names):
        raise InputError(f"{path}: mask values must be indices into {list(class_names)}.")
    require_replaceable(path, scan, overwrite)
    mask = mask.astype(np.uint8, copy=False)
    if path.suffix.lower() == ".geojson" and mask.ndim == 2:
        write_features(path, outline_features(mask, class_names))
    else:
        write_bytes(path, _encode(path, mask, scan, class_names))


def write_picture(path: Path, rgb: np.ndarray, scan: Scan, overwrite: bool = False) -> None:
    if path.suffix.lower() != ".png":
        raise UsageError(f"{path}: pictures are written as PNG. End the name in .png.")
    require_replaceable(path, scan, overwrite)
    write_bytes(path, _encode_png(Image.fromarray(rgb), rgb))


def require_replaceable(path: Path, scan: Scan, overwrite: bool) -> None:
    if not path.exists():
        return
    if any(path.samefile(file) for file in (*scan.files, *scan.other_files) if file.exists()):
        raise InputError(f"{path}: this is the input itself. Choose another place for outputs.")
    if not overwrite and path.stat().st_size and not is_own_output(path):
        raise InputError(
            f"{path}: a file that tfmedseg did not write, or that was edited since, is there "
            "already. It may be an input or a truth mask; choose another place for outputs."
        )


def _encode(path: Path, mask: np.ndarray, scan: Scan, class_names: Sequence[str]) -> bytes:
    suffix = path.suffix.lower()
    if is_nifti(path):
        from tfmedseg.io.nifti import encode_nifti

        return encode_nifti(mask, scan, signature(mask), compress=suffix == ".gz")
    if suffix == ".dcm":
        from tfmedseg.io.dicom_seg import encode_segmentation

        return encode_segmentation(mask, scan, class_names, SOFTWARE)
    if suffix not in (".png", ".geojson"):
        raise UsageError(f"{path}: end a mask's name in .png, .nii.gz, .nii, .dcm or .geojson.")
    if mask.ndim != 2:
        raise UsageError(f"{path}: {suffix} holds one plane. Save a {scan.kind} as .nii.gz.")
    if len(class_names) == 2:
        levels = mask * np.uint8(255)
        return _encode_png(Image.fromarray(levels), levels)
    image = Image.fromarray(mask)
    image.putpalette(CLASS_COLOURS.tobytes())
    return _encode_png(image, mask)


def _encode_png(image: Image.Image, pixels: np.ndarray) -> bytes:
    text = PngImagePlugin.PngInfo()
    text.add_text("Software", signature(pixels))
    content = BytesIO()
    image.save(content, "PNG", pnginfo=text, compress_level=1, compress_type=zlib.Z_RLE)
    return content.getvalue()
