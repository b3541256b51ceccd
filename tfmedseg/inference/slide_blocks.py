"""Which parts of a slide go through the network."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from tfmedseg.inference.tiling import window_starts
from tfmedseg.io.slide import Box, Slide, boxes_over
from tfmedseg.io.slide_mask import TILE
from tfmedseg.preprocessing import Preprocessing

# Tissue is looked for at about this many µm a pixel, where a lone nucleus still shows.
_SEARCH_MICRONS = 4
_MOST_SEARCHED_PIXELS = 50_000_000
_SAMPLES_A_CELL = 8
_BAND = 32 * _SAMPLES_A_CELL
# Of 255. Glass, however bright, is even and grey; so is a scanner's black or white padding.
_LEAST_CONTRAST = 16
_LEAST_CHROMA = 24
# In the model's pixels: a block, and the context that is seen around it and then discarded.
_BLOCK_SIDE = 2400
_CONTEXT = 64
_LARGEST_BLOCK = 3072


@dataclass(frozen=True, eq=False)
class Blocks:
    """Sizes are in the slide's pixels.

    Attributes:
        tissue: One flag for each `cell` squared.
        shrink: The slide's pixels to one of the model's.
    """

    shape: tuple[int, int]
    tissue: np.ndarray
    cell: int
    shrink: float
    steps: Preprocessing

    @classmethod
    def of(cls, slide: Slide, steps: Preprocessing, microns: float, shrink: float) -> "Blocks":
        least = math.sqrt(math.prod(slide.shape) / _MOST_SEARCHED_PIXELS)
        power = max(round(math.log2(_SEARCH_MICRONS / microns)), math.ceil(math.log2(least)), 0)
        # Cells must divide tiles.
        factor = min(2**power, TILE)
        samples = min(_SAMPLES_A_CELL, TILE // factor)
        return cls(
            slide.shape,
            _find_tissue(slide.shrunk(factor), samples),
            factor * samples,
            shrink,
            steps,
        )

    @property
    def context(self) -> int:
        return math.ceil(_CONTEXT * self.shrink)

    def __iter__(self) -> Iterator[Box]:
        """The blocks that hold tissue. They begin at multiples of `TILE`."""
        side = max(int(min(_BLOCK_SIDE * self.shrink, _LARGEST_BLOCK) // TILE), 1) * TILE
        return (block for block in boxes_over(self.shape, side) if self._around_tissue(block))

    def pieces(self, block: Box) -> list[Box]:
        """Boxes that cover the block's tissue, halved for as long as that saves windows."""
        box = self._around_tissue(block)
        if box is None:
            return []
        if self._windows(box) == 1 or max(box.shape) <= self.cell or self._cells(box).all():
            return [box]
        half = math.ceil(max(box.shape) / self.cell / 2) * self.cell
        if box.shape[0] > box.shape[1]:
            halves = box._replace(bottom=box.top + half), box._replace(top=box.top + half)
        else:
            halves = box._replace(right=box.left + half), box._replace(left=box.left + half)
        parts = [piece for part in halves for piece in self.pieces(part)]
        return parts if sum(map(self._windows, parts)) < self._windows(box) else [box]

    def _cells(self, box: Box) -> np.ndarray:
        top, left, bottom, right = (math.ceil(edge / self.cell) for edge in box)
        return self.tissue[top:bottom, left:right]

    def _around_tissue(self, box: Box) -> Box | None:
        x, y, width, height = (n * self.cell for n in cv2.boundingRect(self._cells(box)))
        top, left = box.top + y, box.left + x
        return Box(top, left, top + height, left + width).grown(0, self.shape) if width else None

    def _windows(self, box: Box) -> int:
        tiling = self.steps.tiling
        assert tiling
        lengths = (round(side / self.shrink) for side in box.grown(self.context, self.shape).shape)
        return math.prod(
            len(window_starts(length, side, tiling.overlap, tiling.alignment))
            for length, side in zip(lengths, self.steps.size, strict=True)
        )


def _find_tissue(picture: np.ndarray, samples: int) -> np.ndarray:
    """In bands: all at once would take a dozen bytes a pixel."""
    bands = []
    for top in range(0, len(picture), _BAND):
        above = min(top, 1)
        found = _is_tissue(picture[top - above : top + _BAND + 1])[above : above + _BAND]
        for axis in (0, 1):
            found = np.logical_or.reduceat(found, np.arange(0, found.shape[axis], samples), axis)
        bands.append(found)
    return np.vstack(bands).astype(np.uint8)


def _is_tissue(picture: np.ndarray) -> np.ndarray:
    red, green, blue = cv2.split(picture)
    darkest, brightest = cv2.min(cv2.min(red, green), blue), cv2.max(cv2.max(red, green), blue)
    contrast = cv2.morphologyEx(darkest, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    return np.asarray((contrast > _LEAST_CONTRAST) | (brightest - darkest > _LEAST_CHROMA))
