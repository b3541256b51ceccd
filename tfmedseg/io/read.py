"""The one reader behind training, prediction and evaluation."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from PIL import UnidentifiedImageError

from tfmedseg.errors import InputError, TfmedsegError
from tfmedseg.io.discover import (
    NIFTI_SUFFIXES,
    SLIDE_SUFFIXES,
    UNREAD_SUFFIXES,
    Source,
    find_scans,
    is_dicom,
)
from tfmedseg.io.raster import read_raster
from tfmedseg.io.scan import Scan
from tfmedseg.io.sequences import only_part, stacked


def read_scan(source: str | PathLike[str] | Source) -> Scan:
    """Reads an image, a DICOM file, a folder that holds one DICOM series, or a NIfTI volume."""
    if not isinstance(source, Source):
        source = _only_scan(Path(source))
    if source.parts:
        return stacked(
            {name: read_scan(only_part(source, name, own)) for name, own in source.parts}
        )
    files = [Path(file) for file in source.files]
    path = files[0]
    if path.name.lower().endswith(SLIDE_SUFFIXES) and path.exists():
        raise InputError(
            f"{path}: a whole slide is not read into memory. Stream it through a tiled model, such "
            "as nuclei, with predict or predict_slide. To train or score, cut tiles from it."
        )
    # pydicom and nibabel load on demand: each would double the start-up time for a PNG.
    with decoding(path if len(files) == 1 else path.parent):
        if is_nifti(path):
            from tfmedseg.io.nifti import read_nifti

            return read_nifti(path)
        if is_dicom(path):
            from tfmedseg.io.dicom import read_dicom

            return read_dicom(files)
        return read_raster(path)


def is_nifti(path: Path) -> bool:
    return path.name.lower().endswith(NIFTI_SUFFIXES)


@contextmanager
def decoding(path: Path) -> Iterator[None]:
    """Turns whatever a decoder raises on a bad file into a message that names the file."""
    if not path.exists():
        raise InputError(f"{path}: there is no such file. Check the path.")
    if path.is_file() and not path.stat().st_size:
        raise InputError(f"{path}: the file is empty. Copy or export it again.")
    if path.name.lower().endswith(UNREAD_SUFFIXES):
        raise InputError(f"{path}: this format is not read. Convert it to PNG, TIFF or NIfTI.")
    try:
        yield
    except TfmedsegError:
        raise
    except UnidentifiedImageError as error:
        raise InputError(
            f"{path}: the file is damaged, or is no PNG, JPEG, TIFF, BMP, PGM, DICOM or NIfTI. "
            "Export it again in one of those formats."
        ) from error
    except MemoryError as error:
        raise InputError(
            f"{path}: its header claims more pixels than fit in memory. Crop it, or if it is "
            "truncated, export it again."
        ) from error
    except PermissionError as error:
        raise InputError(f"{path}: reading is not permitted. Check its permissions.") from error
    except Exception as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(
            f"{path}: the file is truncated or damaged ({cause}). Copy or export it again."
        ) from error


def _only_scan(path: Path) -> Source:
    sources = find_scans(path)
    if len(sources) != 1:
        raise InputError(
            f"{path}: the folder holds {len(sources)} scans, not one. Name a file, or go "
            "through tfmedseg.io.find_scans(folder)."
        )
    return sources[0]
