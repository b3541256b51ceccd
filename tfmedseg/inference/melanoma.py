"""From tumour nuclei to the regions that they fill: dilate, fill holes, erode, drop small areas."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from tfmedseg.errors import UsageError
from tfmedseg.io.geojson import feature, polygons
from tfmedseg.io.scan import spacing_from
from tfmedseg.resize import resize

REGION_NAME = "tumour region"
# Regions span hundreds of µm, so finer pixels than this would only cost time.
FINEST_STEP = 1.0
LARGEST_RADIUS = 1000
_TUMOUR = re.compile(r"tumou?r|melanoma|malignant|neoplas|cancer|carcinoma", re.IGNORECASE)
_DENIAL = re.compile(r"(?<![a-z])(non|not?(?![a-z])|benign)", re.IGNORECASE)


@dataclass(frozen=True)
class MelanomaSizes:
    """In µm.

    Attributes:
        dilation: Nuclei with gaps of less than twice this join up.
        erosion: By default the same, so that a region ends at its outermost nuclei.
        least_area: In µm²; smaller regions are dropped.
    """

    dilation: float = 7.5
    erosion: float | None = None
    least_area: float = 500.0

    def __post_init__(self) -> None:
        radii = self.dilation, self.erosion_radius
        if not (all(0 <= radius <= LARGEST_RADIUS for radius in radii) and self.least_area >= 0):
            raise UsageError(
                f"Radii must lie between 0 and {LARGEST_RADIUS} µm, and areas above 0: {self}."
            )

    @property
    def erosion_radius(self) -> float:
        return self.dilation if self.erosion is None else self.erosion


def melanoma_regions(
    nuclei: np.ndarray, pixel_size: float | Sequence[float], sizes: MelanomaSizes | None = None
) -> np.ndarray:
    """A boolean mask of regions, from one of tumour nuclei. `pixel_size` is in mm."""
    sizes, steps = sizes or MelanomaSizes(), 1000 * np.array(spacing_from(pixel_size, 2))
    step = max(steps.min(), FINEST_STEP)
    shape = tuple(max(round(side), 1) for side in nuclei.shape * steps / step)
    # The frame lets a region grow past the image, so that erosion takes back only what grew.
    frame = math.ceil(sizes.dilation / step) + 2
    seeds = np.pad(_resized(nuclei > 0, shape), frame)
    grown = (_distance(~seeds) <= sizes.dilation / step).view(np.uint8)
    cv2.floodFill(grown, None, (0, 0), (2,))
    shrunk = _distance(grown != 2)[frame:-frame, frame:-frame] > sizes.erosion_radius / step
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(shrunk.view(np.uint8))
    is_kept = boxes[:, cv2.CC_STAT_AREA] * step**2 >= sizes.least_area
    is_kept[0] = False
    return _resized(is_kept[labels], nuclei.shape)


def outline_regions(
    regions: np.ndarray, spacing: Sequence[float], scale: int = 1
) -> Iterator[dict[str, Any]]:
    """As annotations for QuPath, on an image `scale` times as large, whose `spacing` is given."""
    for rings in polygons(regions, scale=scale):
        outer, *holes = (cv2.contourArea(np.array(ring, np.int32)) for ring in rings)
        area = (outer - sum(holes)) * math.prod(spacing) * 1e6
        yield feature(rings, REGION_NAME, measurements={"Area µm^2": round(area, 1)})


def tumour_classes(class_names: Sequence[str]) -> list[int]:
    """Those whose name says so."""
    named = enumerate(class_names[1:], 1)
    return [index for index, name in named if _TUMOUR.search(name) and not _DENIAL.search(name)]


def require_melanoma_model(class_names: Sequence[str], spacing: Sequence[float] | None) -> None:
    if not tumour_classes(class_names):
        raise UsageError(
            f"Melanoma regions need a class of tumour nuclei, and {list(class_names[1:])} names "
            "none. Use tumour-nuclei, or a model with 'tumour' or 'melanoma' in a class's name."
        )
    if not spacing:
        raise UsageError("Melanoma regions are sized in µm. Give the pixel size, in mm.")


def _distance(inside: np.ndarray) -> np.ndarray:
    return cv2.distanceTransform(inside.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)


def _resized(mask: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return resize(mask[..., None] * np.uint8(255), shape)[..., 0] > 127
