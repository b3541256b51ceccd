"""What a prediction gives."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from tfmedseg.errors import UsageError
from tfmedseg.inference.regions import Region, measure_regions
from tfmedseg.io import Scan, write_mask
from tfmedseg.io.intensity import for_display
from tfmedseg.io.write import CLASS_COLOURS, write_picture

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TINT = 0.25
_STRIP = 128


class Segmentation:
    """A mask in its scan's own geometry.

    Attributes:
        mask: uint8 class indices, 0 for background, with the scan's shape.
        scan: What was segmented.
        class_names: Background first.
    """

    def __init__(
        self, scan: Scan, planes: np.ndarray, class_names: tuple[str, ...], threshold: float
    ) -> None:
        """`planes` holds each frame's probabilities at the network's size."""
        self.scan = scan
        self.class_names = class_names
        self._planes = planes
        self._threshold = threshold
        self.mask = np.zeros(scan.shape, np.uint8)
        for plane, mask in zip(planes, self._mask_planes(), strict=True):
            self._fill(mask, plane)

    @cached_property
    def probabilities(self) -> np.ndarray:
        """Float32, the mask's shape plus channels: one for a lone class, else one a class."""
        enlarged = [self._enlarged(plane) for plane in self._planes]
        return np.stack(enlarged) if self.scan.kind == "cine" else enlarged[0]

    @cached_property
    def regions(self) -> list[Region]:
        """Each connected lesion, largest first within a frame."""
        regions = []
        for frame, (plane, mask) in enumerate(zip(self._planes, self._mask_planes(), strict=True)):
            if mask.any():
                number = frame + 1 if self.scan.kind == "cine" else None
                regions += measure_regions(
                    mask, self._enlarged(plane), self.class_names, self.scan.spacing, number
                )
        return regions

    def frames(self) -> Iterator["Segmentation"]:
        """One result for each frame of a cine loop; an image is its own only frame."""
        if self.scan.kind != "cine":
            yield self
            return
        for pixels, plane in zip(self.scan.pixels, self._planes, strict=True):
            image = replace(self.scan, pixels=pixels, kind="image")
            yield Segmentation(image, plane[np.newaxis], self.class_names, self._threshold)

    def save(self, path: str | PathLike[str], overwrite: bool = False) -> None:
        """Writes the mask as `.png`, `.nii.gz`, `.dcm` (DICOM SEG) or `.geojson`.

        A file that is not an earlier output of tfmedseg is replaced only with `overwrite`.
        """
        write_mask(path, self.mask, self.scan, self.class_names, overwrite)

    def overlay(self) -> np.ndarray:
        """The image as 8-bit RGB, with each class tinted and outlined."""
        if self.scan.kind == "cine":
            raise UsageError(f"{self.scan.name}: this is a cine loop. Show each of its frames().")
        return draw_classes(for_display(self.scan.pixels), self.mask, len(self.class_names))

    def save_overlay(self, path: str | PathLike[str], overwrite: bool = False) -> None:
        write_picture(Path(path), self.overlay(), self.scan, overwrite)

    def plot(self, axes: "Axes | None" = None) -> "Axes":
        """Draws the overlay with Matplotlib; for a cine loop, its frame with the most lesion."""
        from matplotlib import pyplot

        axes = axes or pyplot.subplots()[1]
        axes.imshow(max(self.frames(), key=lambda frame: np.count_nonzero(frame.mask)).overlay())
        axes.set_axis_off()
        return axes

    def _mask_planes(self) -> np.ndarray:
        return self.mask.reshape(-1, *self.mask.shape[-2:])

    def _enlarged(self, plane: np.ndarray) -> np.ndarray:
        return _stretched(plane, *self.scan.shape[-2:])

    def _fill(self, mask: np.ndarray, plane: np.ndarray) -> None:
        """Enlarges strip by strip, which stays in the cache and passes over empty strips."""
        width = mask.shape[1]
        wide = _stretched(plane, len(plane), width)
        for left in range(0, width, _STRIP):
            strip, own = wide[:, left : left + _STRIP], mask[:, left : left + _STRIP]
            if plane.shape[-1] > 1:
                own[:] = _stretched(strip, *own.shape).argmax(axis=-1)
            elif strip.max() > self._threshold:
                np.greater(
                    _stretched(strip, *own.shape)[..., 0], self._threshold, out=own.view(bool)
                )


def draw_classes(picture: np.ndarray, mask: np.ndarray, classes: int) -> np.ndarray:
    """Tints and outlines each class on the RGB `picture` itself."""
    for index in range(1, classes):
        inside = mask == index
        colour = CLASS_COLOURS[index]
        picture[inside] = (1 - _TINT) * picture[inside] + _TINT * colour
        contours, _ = cv2.findContours(
            inside.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE
        )
        # Lines grow with the picture, unless they would then hide what they outline.
        typical = (np.count_nonzero(inside) / max(len(contours), 1)) ** 0.5
        thickness = max(1, round(min(max(mask.shape) / 400, typical / 15)))
        cv2.drawContours(picture, contours, -1, colour.tolist(), thickness)
    return picture


def _stretched(plane: np.ndarray, height: int, width: int) -> np.ndarray:
    if plane.shape[:2] == (height, width):
        return plane
    return cv2.resize(plane, (width, height)).reshape(height, width, -1)
