"""Whole slides, read a box at a time through OpenSlide."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from tfmedseg.errors import InputError
from tfmedseg.io.discover import SLIDE_SUFFIXES
from tfmedseg.io.microscopy import described_microns
from tfmedseg.io.read import decoding
from tfmedseg.io.scan import MAX_PIXELS
from tfmedseg.resize import resize

# Coarser than this, in µm, a resolution tag is a screen's or a printer's.
_COARSEST_PIXEL = 10
# Levels are rarely exact: "4" may be 4.0003.
_LEVEL_TOLERANCE = 1.03
_LARGEST_READ = 2048


class Box(NamedTuple):
    """In the slide's own pixels; `bottom` and `right` lie just outside."""

    top: int
    left: int
    bottom: int
    right: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    def grown(self, margin: int, shape: tuple[int, int]) -> "Box":
        """As far as an image of `shape` reaches."""
        ends = min(self.bottom + margin, shape[0]), min(self.right + margin, shape[1])
        return Box(max(self.top - margin, 0), max(self.left - margin, 0), *ends)

    def within(self, outer: "Box") -> tuple[slice, slice]:
        return (
            slice(self.top - outer.top, self.bottom - outer.top),
            slice(self.left - outer.left, self.right - outer.left),
        )


def boxes_over(shape: tuple[int, int], side: int) -> Iterator[Box]:
    for top in range(0, shape[0], side):
        for left in range(0, shape[1], side):
            yield Box(top, left, top + side, left + side).grown(0, shape)


def is_slide(path: Path) -> bool:
    """A scanner's own format, or a tiled 8-bit TIFF that has levels or is too large to load."""
    if path.suffix.lower() not in (".tif", ".tiff"):
        return path.suffix.lower() in SLIDE_SUFFIXES
    import tifffile

    try:
        with tifffile.TiffFile(path) as tiff:
            first = tiff.pages.first
            if not (first.is_tiled and first.dtype == np.uint8):
                return False
            has_levels = first.subifds or any(page.shape != first.shape for page in tiff.pages)
            return bool(has_levels or first.imagewidth * first.imagelength > MAX_PIXELS)
    except Exception:  # The ordinary reader will say what is wrong with it.
        return False


class Slide:
    """Safe across threads.

    Attributes:
        shape: Height and width at full size.
        spacing: In mm, down and across, where the file gives it.
    """

    def __init__(self, path: Path) -> None:
        import openslide

        self.path = path
        with decoding(path):
            try:
                self._slide = openslide.OpenSlide(path)
            except openslide.OpenSlideUnsupportedFormatError as error:
                raise InputError(
                    f"{path}: OpenSlide does not know this file. It is damaged, lacks the folder "
                    "that belongs beside it, or is of another kind. Copy it again, or export it as "
                    "a tiled RGB TIFF."
                ) from error
        self.shape: tuple[int, int] = self._slide.dimensions[::-1]
        self._downsamples = self._slide.level_downsamples
        microns = self._microns("y"), self._microns("x")
        is_known = all(0 < size < _COARSEST_PIXEL for size in microns)
        self.spacing = tuple(size / 1000 for size in microns) if is_known else None

    def close(self) -> None:
        self._slide.close()

    def read(self, box: Box, shrink: float = 1) -> np.ndarray:
        """RGB, from the coarsest level that is at most `shrink` times smaller than the slide."""
        level = self._level(shrink)
        factor = self._downsamples[level]
        height, width = (max(round(side / factor), 1) for side in box.shape)
        with decoding(self.path):
            rgba = np.asarray(self._slide.read_region((box.left, box.top), level, (width, height)))
        rgb = cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB)
        if rgba[..., 3].min() < 255:  # What was not scanned is glass.
            rgb[rgba[..., 3] < 128] = 255
        return rgb

    def shrunk(self, factor: int) -> np.ndarray:
        """The whole slide, read in parts, so that one without levels fits in memory too."""
        whole = np.empty((*(math.ceil(side / factor) for side in self.shape), 3), np.uint8)
        reach = _LARGEST_READ * self._downsamples[self._level(factor)]
        for box in boxes_over(self.shape, max(int(reach // factor), 1) * factor):
            top, left, bottom, right = (math.ceil(edge / factor) for edge in box)
            whole[top:bottom, left:right] = resize(
                self.read(box, factor), (bottom - top, right - left)
            )
        return whole

    def _level(self, shrink: float) -> int:
        # After one thread meets a torn tile, every call to OpenSlide fails.
        with decoding(self.path):
            return int(self._slide.get_best_level_for_downsample(shrink * _LEVEL_TOLERANCE))

    def _microns(self, axis: str) -> float:
        properties = self._slide.properties
        # OpenSlide passes OME-TIFF's on unread.
        described = described_microns(properties.get("openslide.comment", ""), axis)
        return described or float(properties.get(f"openslide.mpp-{axis}", 0))
