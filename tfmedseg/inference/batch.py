"""Segments files and folders into an output folder."""

import os
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import astuple, fields
from pathlib import Path
from typing import NamedTuple

from tfmedseg.errors import InputError, TfmedsegError, UsageError
from tfmedseg.inference.regions import Region
from tfmedseg.inference.segmentation import Segmentation
from tfmedseg.inference.segmenter import PixelSize, Segmenter
from tfmedseg.io import Source, find_scans
from tfmedseg.io.signature import REGIONS_FILE
from tfmedseg.io.tables import encode_rows, write_table
from tfmedseg.parallel import ordered_map

FORMATS = {"png": ".png", "nifti": ".nii.gz", "dicom-seg": ".seg.dcm", "geojson": ".geojson"}
_HEADINGS = ["image", *(field.name for field in fields(Region))]


class Outcome(NamedTuple):
    """One input's regions, or why it failed."""

    name: str
    regions: Sequence[Region] = ()
    error: TfmedsegError | None = None


class BatchJob:
    """Plans every output's name at once, then streams the inputs through a model.

    Attributes:
        sources: The scans found.
        problems: Inputs that are missing or hold no scan.
    """

    def __init__(
        self,
        inputs: Sequence[Path],
        out: Path,
        formats: Sequence[str] = ("png",),
        overlay: bool = False,
    ) -> None:
        if unknown := set(formats) - FORMATS.keys():
            raise UsageError(f"Unknown format {min(unknown)!r}. Choose from {', '.join(FORMATS)}.")
        if out.exists() and (not out.is_dir() or any(_is_same(out, path) for path in inputs)):
            raise UsageError(f"{out}: this is a file or an input. Give another folder for outputs.")
        self._out = out
        self._suffixes = [FORMATS[name] for name in dict.fromkeys(formats)]
        self._overlay = overlay
        self.problems: list[InputError] = []
        self.sources: list[Source] = []
        origins: list[str] = []
        for path in {os.path.abspath(path): path for path in inputs}.values():
            found = self._find(path)
            self.sources += found
            origins += [(path if path.is_dir() else path.parent).resolve().name] * len(found)
        self._stems = _distinct_stems(self.sources, origins)
        # A hash stands for each path, to keep a million of them small.
        self._taken = {_identity(file) for source in self.sources for file in source.files}
        self._lock = threading.Lock()

    def run(self, segmenter: Segmenter, pixel_size: PixelSize = None) -> Iterator[Outcome]:
        """Yields each input's outcome in order. The table of regions appears at the end."""
        if not self.sources:
            return
        results = segmenter.predict_many(self.sources, pixel_size)
        with write_table(self._out / REGIONS_FILE, _HEADINGS) as file:
            for outcome in ordered_map(self._write, enumerate(results)):
                file.write(encode_rows([outcome.name, *astuple(r)] for r in outcome.regions))
                yield outcome

    def _find(self, path: Path) -> list[Source]:
        try:
            found = find_scans(path, skip=self._out)
        except InputError as error:
            self.problems.append(error)
            return []
        if not found:
            self.problems.append(InputError(f"{path}: no images are in it. Check the path."))
        return found

    def _write(self, item: tuple[int, Segmentation | InputError]) -> Outcome:
        index, result = item
        source, stem = self.sources[index], self._stems[index]
        name = source.name if stem in (source.stem, source.name) else stem
        if isinstance(result, InputError):
            return Outcome(name, error=result)
        whole = [suffix for suffix in self._suffixes if suffix not in (".png", ".geojson")]
        try:
            for number, frame in enumerate(result.frames(), 1):
                plane = f"{stem}/frame_{number:04d}" if result.scan.kind == "cine" else stem
                for suffix in self._suffixes:
                    if suffix not in whole:
                        frame.save(self._claim(plane + suffix))
                if self._overlay:
                    frame.save_overlay(self._claim(f"{plane}.overlay.png"))
            for suffix in whole:
                result.save(self._claim(stem + suffix))
        except TfmedsegError as error:
            return Outcome(name, error=error)
        return Outcome(name, result.regions)

    def _claim(self, name: str) -> Path:
        path = self._out / name
        identity = _identity(path)
        with self._lock:
            if identity in self._taken:
                raise InputError(
                    f"{path}: this is an input, or another input's output. Rename the input, or "
                    "choose another folder for outputs."
                )
            self._taken.add(identity)
        return path


def _distinct_stems(sources: Sequence[Source], origins: Sequence[str]) -> list[str]:
    """Namesakes keep their extension; failing that, their input's name; then a number."""
    stems = [source.stem for source in sources]
    spellings = (
        lambda i: sources[i].name,
        lambda i: f"{origins[i]}/{sources[i].stem}".lstrip("/"),
        lambda i: f"{sources[i].name}-{i + 1}",
    )
    for spell in spellings:
        # Compared without case, as Windows and macOS do.
        counts = Counter(stem.casefold() for stem in stems)
        stems = [spell(i) if counts[stem.casefold()] > 1 else stem for i, stem in enumerate(stems)]
    return stems


def _identity(path: str | Path) -> int:
    return hash(os.path.realpath(path))


def _is_same(first: Path, second: Path) -> bool:
    return second.exists() and first.samefile(second)
