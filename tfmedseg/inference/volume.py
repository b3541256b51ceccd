"""What a prediction gives for a volume."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from tfmedseg.grid import Grid
from tfmedseg.inference.segmentation import Segmentation, draw_classes
from tfmedseg.io import Scan
from tfmedseg.io.intensity import for_display
from tfmedseg.resize import resize

_OVERLAY_SIDE = 400


@dataclass(frozen=True)
class VolumeRegion:
    """One connected lesion or structure.

    Attributes:
        volume: In ml where `unit` is "mm", else in voxels.
        longest_diameter: In `unit`.
        unit: "mm" where the voxel size is known, else "px".
        confidence: The mean probability of the region's class over its voxels.
        i, j, k: Its centre, as indices into the mask.
    """

    class_name: str
    volume: float
    longest_diameter: float
    unit: str
    confidence: float
    i: int
    j: int
    k: int


class VolumeSegmentation(Segmentation):
    """A mask on its volume's own grid."""

    def __init__(
        self,
        scan: Scan,
        grid: Grid,
        coarse: np.ndarray,
        class_names: tuple[str, ...],
        threshold: float,
    ) -> None:
        """`coarse` holds the probabilities on the model's grid."""
        self.scan, self.class_names = scan, class_names
        self._grid, self._coarse = grid, coarse
        # One class at a time: all of them at the scan's size may not fit in memory.
        mask, best = np.zeros(grid.upright_shape, np.uint8), self._upright(0)
        if coarse.shape[-1] == 1:
            np.greater(best, threshold, out=mask.view(bool))
        for index in range(1, coarse.shape[-1]):
            own = self._upright(index)
            mask[own > best] = index
            best = np.maximum(best, own)
        self.mask = np.ascontiguousarray(grid.as_stored(mask))

    @cached_property
    def probabilities(self) -> np.ndarray:
        return self._grid.as_stored(resize(self._coarse, self._grid.upright_shape))

    @cached_property
    def regions(self) -> list[Any]:
        """Each connected region, largest first."""
        classes = range(1, len(self.class_names))
        regions = (region for index in classes for region in self._regions_of(index))
        return sorted(regions, key=lambda region: -region.volume)

    def overlay(self) -> np.ndarray:
        """The axial, coronal and sagittal planes with the most of the mask, side by side.

        The patient's right is on the picture's left, as radiologists view it.
        """
        mask, pixels = (self._grid.upright(x) for x in (self.mask, self.scan.pixels[..., :1]))
        extent = np.array(self.scan.spacing or (1, 1, 1))[list(self._grid.axes)] * mask.shape
        sides = np.maximum(np.rint(extent / extent.max() * _OVERLAY_SIDE), 1).astype(int)
        panels = []
        for axis in (2, 1, 0):
            others = tuple(other for other in range(3) if other != axis)
            areas = np.count_nonzero(mask, axis=others)
            at = int(areas.argmax()) if areas.any() else len(areas) // 2
            size = sides[list(others)].tolist()
            picture, labels = (
                cv2.resize(
                    np.ascontiguousarray(plane[::-1, ::-1].swapaxes(0, 1)), size, interpolation=how
                )
                for plane, how in (
                    (for_display(pixels.take(at, axis).astype(np.float32)), cv2.INTER_LINEAR),
                    (mask.take(at, axis), cv2.INTER_NEAREST_EXACT),
                )
            )
            above, odd = divmod(_OVERLAY_SIDE - size[1], 2)
            draw_classes(picture, labels, len(self.class_names))
            panels.append(np.pad(picture, [(above, above + odd), (4, 4), (0, 0)]))
        return np.hstack(panels)

    def _upright(self, channel: int) -> np.ndarray:
        return resize(self._coarse[..., channel : channel + 1], self._grid.upright_shape)[..., 0]

    def _regions_of(self, index: int) -> Iterator[VolumeRegion]:
        from scipy import ndimage

        labels, count = ndimage.label(self.mask == index, np.ones((3, 3, 3)))
        if not count:
            return
        likelihood = self._grid.as_stored(self._upright(min(index, self._coarse.shape[-1] - 1)))
        spacing = np.array(self.scan.spacing or (1.0, 1.0, 1.0))
        voxel = math.prod(spacing) / 1000 if self.scan.spacing else 1
        for label, box in enumerate(ndimage.find_objects(labels), 1):
            inside = labels[box] == label
            centre = np.rint(ndimage.center_of_mass(inside)).astype(int) + [s.start for s in box]
            yield VolumeRegion(
                self.class_names[index],
                float(np.count_nonzero(inside) * voxel),
                _longest_diameter(inside, spacing),
                "mm" if self.scan.spacing else "px",
                float(likelihood[box][inside].mean()),
                *centre.tolist(),
            )


def _longest_diameter(inside: np.ndarray, spacing: np.ndarray) -> float:
    """Between the middles of voxel faces."""
    from scipy.spatial import ConvexHull, distance

    rows, columns = np.nonzero(inside.any(axis=2))
    first = inside.argmax(axis=2)[rows, columns]
    last = inside.shape[2] - 1 - inside[..., ::-1].argmax(axis=2)[rows, columns]
    ends = np.vstack([np.column_stack([rows, columns, end]) for end in (first, last)])
    faces = (ends[:, None] + np.vstack([np.eye(3), -np.eye(3)]) / 2).reshape(-1, 3) * spacing
    return float(distance.pdist(faces[ConvexHull(faces).vertices]).max())
