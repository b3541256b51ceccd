"""DICOM images, cine loops and series."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pydicom
from pydicom import Dataset, pixels, uid

from tfmedseg.errors import InputError
from tfmedseg.io import dicom_geometry as geometry
from tfmedseg.io.scan import Kind, Scan, check_size

_SLICED_MODALITIES = ("CT", "MR", "PT", "NM", "MG")
_BAND = 16
_JPEG_END = b"\xff\xd9"


def read_dicom(files: Sequence[Path], as_stored: bool = False) -> Scan:
    """Reads one file, or the slices of one series.

    Images and cine loops come as a viewer shows them. Volumes keep their physical units.

    Args:
        as_stored: For a mask, whose header may still hold its image's window and rescaling.
    """
    headers = [read_header(path) for path in files]
    first = headers[0]
    frames = [(header, index) for header in headers for index in range(_count_frames(header))]
    check_size((first.Rows, first.Columns), len(frames), files[0])
    positions = [geometry.position(*frame) for frame in frames]
    is_placed = all(positions) and len(set(map(tuple, positions))) > 1
    kind = _kind(first, len(frames), is_placed)

    stack = _joined([_decode(path, kind != "volume", as_stored) for path in files])
    spacing: tuple[float, ...] | None = geometry.pixel_spacing(first)
    affine = None
    if is_placed and geometry.orientation(first):
        name = files[0].parent if len(files) > 1 else files[0]
        order, affine = geometry.stack_slices(first, np.array(positions, float), name)
        stack = stack[order]
        files = [files[index] for index in order] if len(files) > 1 else files
        spacing = spacing and tuple(np.linalg.norm(affine[:3, :3], axis=0).tolist())
    elif kind == "image" and positions[0] and geometry.orientation(first):
        affine = geometry.plane_affine(first)
    elif kind == "volume":
        between = first.get("SpacingBetweenSlices")
        spacing = (abs(float(between)), *spacing) if spacing and between else None
    stack = stack[0] if kind == "image" else stack
    return Scan(stack, kind, spacing, affine, tuple(files), _patient_hash(first))


def read_header(path: Path) -> Dataset:
    header = pydicom.dcmread(path, stop_before_pixels=True)
    if header.get("Modality") in ("SEG", "RTSTRUCT"):
        raise InputError(f"{path}: this is a DICOM segmentation, not an image. Give its source.")
    if not header.get("Rows") or not header.get("Columns"):
        raise InputError(
            f"{path}: this DICOM file holds no image, or is truncated. Export it again."
        )
    return header


def _count_frames(header: Dataset) -> int:
    count = int(header.get("NumberOfFrames") or 1)
    check_size((header.Rows, header.Columns), count, header.filename)
    return count


def _kind(header: Dataset, frames: int, is_placed: bool) -> Kind:
    if frames == 1:
        return "image"
    is_timed = "FrameTime" in header or "FrameTimeVector" in header
    is_sliced = header.get("Modality") in _SLICED_MODALITIES and not is_timed
    return "volume" if is_placed or is_sliced else "cine"


def _decode(path: Path, windowed: bool, as_stored: bool) -> np.ndarray:
    """(frame, row, column, channel), with bright meaning white."""
    dataset = pydicom.dcmread(path)
    _require_whole(dataset, path)
    shape = (-1, dataset.Rows, dataset.Columns, dataset.get("SamplesPerPixel", 1))
    stored = dataset.pixel_array.reshape(shape)
    stored = stored.astype(stored.dtype.newbyteorder("="), copy=False)
    if as_stored or stored.shape[-1] > 1:
        return stored
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        return np.asarray(pixels.apply_color_lut(stored[..., 0], dataset))[..., :3]
    shown = _joined([_grey(frame, dataset, i, windowed)[None] for i, frame in enumerate(stored)])
    if dataset.PhotometricInterpretation != "MONOCHROME1":
        return shown
    if shown.dtype.kind == "u":
        return max(2**dataset.BitsStored - 1, shown.max()) - shown
    shown = shown.astype(np.float32, copy=False)
    return np.subtract(shown.max(), shown, out=shown)


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    """Copying a lone mammogram would take as long as decoding it."""
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _grey(frame: np.ndarray, dataset: Dataset, index: int, windowed: bool) -> np.ndarray:
    rescale = geometry.frame_item(dataset, index, "PixelValueTransformationSequence")
    window = geometry.frame_item(dataset, index, "FrameVOILUTSequence")
    view = Dataset()
    view.file_meta = dataset.file_meta
    for part in (dataset, rescale, window):
        view.update(part.group_dataset(0x0028))

    def show(values: np.ndarray) -> np.ndarray:
        values = pixels.apply_modality_lut(values, view)
        if windowed and view.get("VOILUTSequence"):
            values = pixels.apply_voi(np.rint(values).astype(np.int64), view)
        elif windowed and _has_window(view):
            values = pixels.apply_windowing(values, view)
        return values.astype(np.float32) if values.dtype == np.float64 else values

    if windowed:
        frame = _with_dark_padding(frame, dataset)
    if frame.dtype.kind == "u" and frame.dtype.itemsize <= 2:
        # One pass over a table of the stored values, not several over a mammogram in float64.
        table = show(np.arange(int(frame.max()) + 1, dtype=frame.dtype))
        shown = np.empty(frame.shape, table.dtype)
        for top in range(0, len(frame), _BAND):  # NumPy widens its indices; these stay in cache.
            table.take(frame[top : top + _BAND], out=shown[top : top + _BAND], mode="clip")
        return shown
    return show(frame)


def _with_dark_padding(frame: np.ndarray, dataset: Dataset) -> np.ndarray:
    """Padding is no part of the image, and would pass for its brightest tissue."""
    padding = dataset.get("PixelPaddingValue")
    if not isinstance(padding, int):
        return frame
    low, high = sorted((padding, dataset.get("PixelPaddingRangeLimit") or padding))
    is_inverted = dataset.PhotometricInterpretation == "MONOCHROME1"
    brightest, darkest = (np.min, np.max) if is_inverted else (np.max, np.min)
    if not low <= brightest(frame) <= high:
        return frame
    return np.where((low <= frame) & (frame <= high), darkest(frame), frame)


def _require_whole(dataset: Dataset, path: Path) -> None:
    """JPEG decoders fill in what a cut stream lacks instead of failing."""
    if not any(key in dataset for key in ("PixelData", "FloatPixelData", "DoubleFloatPixelData")):
        raise InputError(f"{path}: the pixel data is missing or truncated. Export it again.")
    syntax = dataset.file_meta.TransferSyntaxUID
    is_jpeg = syntax in (*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes)
    if is_jpeg and _JPEG_END not in dataset.PixelData[-64:]:
        raise InputError(f"{path}: the compressed pixel data is truncated. Export it again.")


def _patient_hash(header: Dataset) -> str | None:
    patient = str(header.get("PatientID") or "").strip()
    return hashlib.sha256(patient.encode(errors="replace")).hexdigest() if patient else None


def _has_window(view: Dataset) -> bool:
    """Some writers fill in a width of 0 or 1 for "none"."""
    width = np.ravel(view.get("WindowWidth") or 0)[0]
    return bool(width > 1) and view.get("WindowCenter") is not None
