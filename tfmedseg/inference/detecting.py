"""What a detector gives: each finding's box, confidence and outline."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import cv2
import numpy as np

from tfmedseg.breast import as_grey
from tfmedseg.contour import corners_within, trace
from tfmedseg.errors import InputError
from tfmedseg.inference.finding import Finding, Found, find
from tfmedseg.inference.inputs import Input, PixelSize, scan_for
from tfmedseg.inference.regions import Region, measure_regions
from tfmedseg.inference.runtimes import Runtime
from tfmedseg.inference.segmentation import Segmentation
from tfmedseg.io import Scan
from tfmedseg.io.write import CLASS_COLOURS
from tfmedseg.model_folder import ModelInfo
from tfmedseg.preprocessing import Preprocessing


class Detection(Segmentation):
    """A mask of outlines, and the boxes that they grew from.

    Attributes:
        boxes: Left, top, right and bottom in the scan's pixels, the most confident first.
        confidences: One for each box.
        candidates: These and the findings below the threshold.
    """

    def __init__(
        self,
        scan: Scan,
        candidates: Found,
        class_names: tuple[str, ...],
        threshold: float = 0.0,
        contour: str = "default",
    ) -> None:
        self.scan, self.class_names, self.candidates = scan, class_names, candidates
        self.boxes, self.confidences, self._classes = candidates.above(threshold)
        grey = require_grey(scan)
        self._patches = [trace(grey, box.tolist(), contour) for box in self.boxes]
        self.mask = self._painted(np.zeros(scan.shape, np.uint8), self._classes)

    @cached_property
    def probabilities(self) -> np.ndarray:
        """Each finding's confidence over its outline; channels as for a segmenter."""
        lesion = self._painted(np.zeros(self.scan.shape, np.float32), self.confidences)[..., None]
        if len(self.class_names) == 2:
            return lesion
        planes = lesion * (self.mask[..., None] == np.arange(len(self.class_names)))
        planes[..., :1] = 1 - lesion
        return np.asarray(planes)

    @cached_property
    def regions(self) -> list[Region]:
        """One for each box, with that box and the area and diameter of its outline."""
        regions = []
        for index, (_, inside) in enumerate(self._patches):
            names = "", self.class_names[self._classes[index]]
            parts = measure_regions(inside, inside[..., None], names, self.scan.spacing)
            left, top, right, bottom = np.rint(self.boxes[index]).astype(int).tolist()
            box = {"x": left, "y": top, "width": right - left, "height": bottom - top}
            area, confidence = sum(part.area for part in parts), float(self.confidences[index])
            regions.append(replace(parts[0], area=area, confidence=confidence, **box))
        return regions

    def frames(self) -> Iterator[Segmentation]:
        yield self

    def overlay(self) -> np.ndarray:
        """The outlines, and each box with its confidence."""
        picture, scale = np.ascontiguousarray(super().overlay()), max(self.mask.shape) / 1000
        for box, confidence, index in zip(self.boxes, self.confidences, self._classes, strict=True):
            left, top, right, bottom = np.rint(box).astype(int).tolist()
            pen = CLASS_COLOURS[index].tolist(), max(round(scale), 1)
            cv2.rectangle(picture, (left, top), (right - 1, bottom - 1), *pen)
            height = round(16 * max(scale, 0.6))
            place = left, top - height // 3 if top > 2 * height else bottom + height
            if confidence < 1:  # A box that the user gave has none to show.
                cv2.putText(picture, f"{confidence:.2f}", place, 0, height / 28, *pen)
        return picture

    def _painted(self, canvas: np.ndarray, values: np.ndarray) -> np.ndarray:
        for (place, inside), value in zip(self._patches[::-1], values[::-1], strict=True):
            canvas[place][inside] = value
        return canvas


def detect(scan: Scan, info: ModelInfo, runtime: Runtime) -> Detection:
    found = find(require_grey(scan), info, runtime)
    return Detection(scan, found, info.class_names, info.threshold, Finding.of(info).contour)


def outline_boxes(
    source: Input,
    boxes: Sequence[Sequence[float]],
    recipe: str = "default",
    pixel_size: PixelSize = None,
) -> Detection:
    """Outlines the lesions in boxes that the caller gives, as left, top, right and bottom."""
    # Any image model's steps read a file alike.
    scan = scan_for(Preprocessing((1, 1), 1), source, pixel_size)
    corners = np.reshape([corners_within(box, scan.shape[-2:]) for box in boxes], (-1, 4))
    found = Found(corners, np.ones(len(corners)), np.ones(len(corners), int))
    return Detection(scan, found, ("background", "lesion"), contour=recipe)


def require_grey(scan: Scan) -> np.ndarray:
    if scan.kind != "image":
        raise InputError(
            f"{scan.name}: this is a {scan.kind}, and boxes lie on single images. Give one plane."
        )
    return as_grey(scan.pixels)
