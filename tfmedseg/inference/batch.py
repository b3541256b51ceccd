"""Segments files and folders into an output folder."""

import itertools
import operator
import os
import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple

from tfmedseg.errors import InputError, TfmedsegError, UsageError
from tfmedseg.inference.inputs import PixelSize, sources_for
from tfmedseg.inference.nuclei import Nuclei
from tfmedseg.inference.regions import Region
from tfmedseg.inference.segmentation import Segmentation
from tfmedseg.inference.segmenter import Segmenter
from tfmedseg.inference.volume import VolumeRegion
from tfmedseg.io import Source
from tfmedseg.io.signature import REGIONS_FILE
from tfmedseg.io.slide import is_slide
from tfmedseg.io.tables import encode_rows, write_table
from tfmedseg.model_folder import ModelInfo
from tfmedseg.parallel import ordered_map

FORMATS = {"png": ".png", "nifti": ".nii.gz", "dicom-seg": ".seg.dcm", "geojson": ".geojson"}
COUNTS_FILE = "counts.csv"
_HEADINGS = {
    rank: ["image", *(field.name for field in fields(kind))]
    for rank, kind in ((2, Region), (3, VolumeRegion))
}
_ROWS_AT_ONCE = 10_000
_CLAIMING = threading.Lock()


class Outcome(NamedTuple):
    """One input's regions, or why it failed."""

    name: str
    regions: Iterable[Any] = ()
    error: TfmedsegError | None = None
    counts: Mapping[str, int] = {}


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
        info: ModelInfo,
        formats: Sequence[str] = (),
        overlay: bool = False,
        melanoma: bool = False,
        progress: bool = False,
    ) -> None:
        self._info, self._melanoma, self._progress = info, melanoma, progress
        is_volume = info.preprocessing.rank == 3
        formats = formats or ["nifti" if is_volume else "png"]
        if is_volume and {"png", "geojson"} & set(formats):
            raise UsageError("A volume's mask is written as nifti or dicom-seg. Choose those.")
        if unknown := set(formats) - FORMATS.keys():
            raise UsageError(f"Unknown format {min(unknown)!r}. Choose from {', '.join(FORMATS)}.")
        if out.exists() and (not out.is_dir() or any(_is_same(out, path) for path in inputs)):
            raise UsageError(f"{out}: this is a file or an input. Give another folder for outputs.")
        self.out = out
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

    def outcomes(
        self, segmenter: Segmenter, positions: Iterable[int], pixel_size: PixelSize = None
    ) -> Iterator[Outcome]:
        """Writes the masks of the sources at `positions`, and yields their outcomes in order."""

        def takes_streaming(index: int) -> bool:
            is_tiled = self._info.preprocessing.tiling is not None
            return is_tiled and is_slide(Path(self.sources[index].files[0]))

        for are_slides, group in itertools.groupby(positions, takes_streaming):
            indices = list(group)
            if are_slides:
                yield from (self._write_slide(segmenter, i, pixel_size) for i in indices)
                continue
            results = segmenter.predict_many((self.sources[i] for i in indices), pixel_size)
            # Results that wait to be written hold their probabilities, which tiling makes large.
            spread = map if self._info.preprocessing.tiling else ordered_map
            yield from spread(self._write, zip(indices, results, strict=True))

    def record(self, outcomes: Iterable[Outcome]) -> Iterator[Outcome]:
        """Passes the outcomes on. The tables of their regions appear at the end."""
        if not self.sources:
            return
        headings = _HEADINGS[self._info.preprocessing.rank]
        values, classes = operator.attrgetter(*headings[1:]), self._info.class_names[1:]
        counted = []
        with write_table(self.out / REGIONS_FILE, headings, _HEADINGS.values()) as file:
            for outcome in outcomes:
                counts = Counter(dict.fromkeys(classes, 0))
                regions = iter(outcome.regions)
                while some := list(itertools.islice(regions, _ROWS_AT_ONCE)):
                    file.write(encode_rows([outcome.name, *values(region)] for region in some))
                    counts.update(region.class_name for region in some)
                if self._info.splits_nuclei and not outcome.error:
                    total = max(counts.total(), 1)
                    counted += [[outcome.name, c, counts[c], counts[c] / total] for c in classes]
                yield outcome._replace(counts=counts)
        if counted:
            with write_table(
                self.out / COUNTS_FILE, ["image", "class_name", "nuclei", "share"]
            ) as file:
                file.write(encode_rows(counted))

    def _find(self, path: Path) -> list[Source]:
        try:
            found = sources_for(self._info.preprocessing.sequences, path, skip=self.out)
        except InputError as error:
            self.problems.append(error)
            return []
        if not found:
            self.problems.append(InputError(f"{path}: no images are in it. Check the path."))
        return found

    def _write(self, item: tuple[int, Segmentation | InputError]) -> Outcome:
        index, result = item
        name, stem = self._name(index), self._stems[index]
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
                if self._melanoma and isinstance(frame, Nuclei):
                    frame.save_melanoma_regions(self._claim(f"{plane}.melanoma.geojson"))
            for suffix in whole:
                result.save(self._claim(stem + suffix))
        except TfmedsegError as error:
            return Outcome(name, error=error)
        return Outcome(name, result.regions)

    def _write_slide(self, segmenter: Segmenter, index: int, pixel_size: PixelSize) -> Outcome:
        stem = self._stems[index]
        try:
            for suffix in (".tiff", ".geojson"):
                self._claim(stem + suffix)
            result = segmenter.predict_slide(
                self.sources[index].files[0],
                self.out / stem,
                pixel_size=pixel_size,
                overlay=self._overlay,
                melanoma=self._melanoma,
                progress=self._progress,
            )
        except TfmedsegError as error:
            return Outcome(self._name(index), error=error)
        return Outcome(self._name(index), result.regions)

    def _name(self, index: int) -> str:
        source, stem = self.sources[index], self._stems[index]
        return source.name if stem in (source.stem, source.name) else stem

    def _claim(self, name: str) -> Path:
        path = self.out / name
        identity = _identity(path)
        with _CLAIMING:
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
