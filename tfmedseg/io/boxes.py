"""Boxes as an annotation, whichever format they came in."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

import cv2
import numpy as np

from tfmedseg.errors import InputError
from tfmedseg.io.masks import StoredMask
from tfmedseg.io.scan import check_size, describe_shape


class Mark(NamedTuple):
    """One lesion.

    Attributes:
        corners: Left, top, right and bottom, on the edges of pixels.
        class_name: None where the format names no classes.
        outline: (x, y) points, where the format holds more than a box.
    """

    corners: Sequence[float]
    class_name: str | None = None
    outline: np.ndarray | None = None

    @classmethod
    def around(cls, points: np.ndarray, class_name: str) -> "Mark":
        return cls((*points.min(axis=0), *points.max(axis=0)), class_name, points)


@dataclass(frozen=True, eq=False)
class Boxes:
    """One image's lesions.

    Attributes:
        shape: The image's, where the file states it or `sized` has filled it in.
        units: "pixels" from the top left, "shares" of the image's sides, or pixels with y "upward".
        patient, split: As the file writes them, if it does.
    """

    path: Path
    image: str
    marks: Sequence[Mark] = ()
    shape: tuple[int, int] | None = None
    units: Literal["pixels", "shares", "upward"] = "pixels"
    patient: str | None = None
    split: str | None = None

    @property
    def name(self) -> str:
        return f"{self.path} ({self.image})"

    def sized(self, shape: tuple[int, int]) -> "Boxes":
        """In pixels of an image of this shape, cut to its edges."""
        if self.shape not in (None, shape):
            raise InputError(
                f"{self.name}: the boxes are for an image of {describe_shape(self.shape or ())}, "
                f"but it is {describe_shape(shape)}. Scale the boxes and sizes with the images."
            )
        extent = np.array(shape[::-1], float)
        factor, origin = {
            "pixels": (1, 0),
            "shares": (extent, 0),
            "upward": ((1, -1), extent * (0, 1)),
        }[self.units]
        marks = []
        for corners, class_name, outline in self.marks:
            given = np.reshape(corners, (2, 2)).astype(float)
            low, high = np.sort(given * factor + origin, axis=0)
            middle = (low + high) / 2
            if not np.all((given[0] < given[1]) & (middle >= 0) & (middle <= extent)):
                problem = "is inside out or lies outside"
            elif (high - low).max() <= 1:
                problem = "is no larger than one pixel of"
            else:
                outline = None if outline is None else outline * factor + origin
                cut = np.clip([low, high], 0, extent).ravel().tolist()
                marks.append(Mark(cut, class_name, outline))
                continue
            raise InputError(
                f"{self.name}: the box {', '.join(f'{side:g}' for side in corners)} {problem} "
                f"the image, {describe_shape(shape)}. Check the order and unit of its numbers."
            )
        return replace(self, marks=marks, shape=shape, units="pixels")

    def table(self, class_names: Sequence[str]) -> np.ndarray:
        """A row for each box: its corners and its class's index."""
        rows = [(*mark.corners, class_names.index(mark.class_name)) for mark in self.marks]
        return np.array(rows, np.float32).reshape(-1, 5)

    def draw(self, class_names: tuple[str, ...]) -> StoredMask:
        """Filled boxes, or outlines where there are some. Larger ones first, to hide none."""
        assert self.shape
        check_size(self.shape, 1, self.name)
        labels, rows = np.zeros(self.shape, np.uint8), self.table(class_names)
        for index in np.argsort(-np.prod(rows[:, 2:4] - rows[:, :2], axis=1)):
            left, top, right, bottom, value = np.rint(rows[index]).astype(int).tolist()
            if (outline := self.marks[index].outline) is None:
                labels[top : max(bottom, top + 1), left : max(right, left + 1)] = value
            else:
                cv2.fillPoly(labels, [np.floor(outline).astype(np.int32)], value)
        return StoredMask(self.name, labels)


def parse_numbers(cells: Sequence[str], where: str) -> list[float]:
    """Takes decimal commas too, as spreadsheets in much of the world save them."""
    try:
        return list(np.asarray_chkfinite([float(cell.replace(",", ".")) for cell in cells]))
    except ValueError as error:
        raise InputError(f"{where}: {list(cells)} must all be numbers. Correct them.") from error
