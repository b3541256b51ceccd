"""Finds the scans below a folder."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tfmedseg.errors import InputError

RASTER_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jfif", ".tif", ".tiff"),
    *(".bmp", ".pgm", ".ppm", ".pbm", ".gif", ".webp"),
)
NIFTI_SUFFIXES = (".nii.gz", ".nii")
DICOM_SUFFIXES = (".dcm", ".dicom", ".ima")
SLIDE_SUFFIXES = (".svs", ".ndpi", ".mrxs", ".scn", ".bif", ".vms", ".svslide")
# Listed so that they are refused by name instead of passed over as notes.
UNREAD_SUFFIXES = (
    *(".heic", ".avif", ".jp2", ".mp4", ".avi", ".mov", ".npy"),
    *(".mha", ".mhd", ".nrrd"),
)
_NOT_DICOM = RASTER_SUFFIXES + NIFTI_SUFFIXES + SLIDE_SUFFIXES + UNREAD_SUFFIXES
_SCAN_SUFFIXES = _NOT_DICOM + DICOM_SUFFIXES
_NOTE_SUFFIXES = (".txt", ".md", ".csv", ".json", ".geojson", ".xml", ".db", ".ini", ".pdf")
_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN")

Location = str | os.PathLike[str]


class Source(NamedTuple):
    """A scan on disk. Plain strings keep a listing of a million files small.

    Attributes:
        name: Its path below the folder searched, with forward slashes. A DICOM series is
            named after its folder.
        files: One file, or the slices of a series.
        parts: For a case with a file for each sequence, each one's name and what was found for it.
    """

    name: str
    files: tuple[str, ...]
    parts: tuple[tuple[str, tuple["Source", ...]], ...] = ()

    @property
    def stem(self) -> str:
        """The name without its extension."""
        return strip_suffix(self.name)


def strip_suffix(name: str) -> str:
    """Removes only a scan's extension: the dots in `1.2.840.7` belong to the name."""
    lowered = name.lower()
    return next((name[: -len(end)] for end in _SCAN_SUFFIXES if lowered.endswith(end)), name)


def walk(root: Path, skip: Path | None = None) -> Iterator[tuple[str, list[str]]]:
    """Each visible folder below `root` with its visible files, sorted. Links are followed."""

    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: this folder cannot be listed ({error.strerror}).")

    # For each folder still to come: where it and those above it really are, and what is skipped.
    closed = {os.path.realpath(path) for path in (root, *root.parents, *([skip] if skip else []))}
    pending = {os.fspath(root): (os.path.realpath(root), closed)}
    for folder, children, files in os.walk(root, onerror=refuse, followlinks=True):
        here, closed = pending.pop(folder)
        kept = []
        for child in sorted(children):
            path, real = os.path.join(folder, child), os.path.join(here, child)
            real = os.path.realpath(real) if os.path.islink(path) else real
            if not (child.startswith(".") or child in _SYSTEM_FOLDERS or real in closed):
                kept.append(child)
                pending[path] = real, closed | {real}
        children[:] = kept
        yield folder, sorted(name for name in files if not name.startswith("."))


def find_scans(root: str | os.PathLike[str], skip: Path | None = None) -> list[Source]:
    """The file `root`, or every scan below the folder `root` except those below `skip`."""
    root = Path(root)
    if not root.exists():
        raise InputError(f"{root}: there is no such file or folder. Check the path.")
    if not root.is_dir():
        return [Source(root.name, (str(root),))]
    sources = []
    for folder, names in walk(root, skip):
        below = Path(folder).relative_to(root).as_posix()
        prefix = "" if below == "." else f"{below}/"
        dicom_files = []
        for name in names:
            path, lowered = os.path.join(folder, name), name.lower()
            if lowered.endswith(_NOT_DICOM):
                sources.append(Source(prefix + name, (path,)))
            elif lowered.endswith(DICOM_SUFFIXES) or (
                not lowered.endswith(_NOTE_SUFFIXES) and is_dicom(Path(path))
            ):
                dicom_files.append(Path(path))
        if dicom_files:
            sources += _dicom_sources(dicom_files, prefix, prefix[:-1] or root.resolve().name)
    return sources


def is_dicom(path: Path) -> bool:
    if path.name.lower().endswith(_NOT_DICOM) or not path.is_file():
        return False
    from pydicom import misc

    return misc.is_dicom(path)


def _dicom_sources(files: list[Path], prefix: str, folder_name: str) -> list[Source]:
    from tfmedseg.io.dicom_series import group_series

    scans = group_series(files)
    series = [scan for scan in scans if len(scan) > 1]
    sources = [Source(prefix + scan[0].name, (str(scan[0]),)) for scan in scans if len(scan) == 1]
    for number, slices in enumerate(series, 1):
        name = folder_name if len(series) == 1 else f"{folder_name}_series{number}"
        sources.append(Source(name, tuple(map(str, slices))))
    return sources
