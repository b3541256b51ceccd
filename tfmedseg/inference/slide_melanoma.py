"""Melanoma regions on a slide's mask, of which only a coarse level fits in memory."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from tfmedseg.inference.melanoma import (
    FINEST_STEP,
    LARGEST_RADIUS,
    MelanomaSizes,
    melanoma_regions,
    outline_regions,
    tumour_classes,
)
from tfmedseg.inference.nuclei import microns
from tfmedseg.inference.slide_objects import SlideMask
from tfmedseg.io.geojson import Feature
from tfmedseg.io.slide import boxes_over
from tfmedseg.io.slide_mask import TiledPlane
from tfmedseg.resize import resize

_MOST_PIXELS = 12_000_000
_PART = 2048


def melanoma_outlines(
    mask: SlideMask, spacing: Sequence[float], sizes: MelanomaSizes
) -> Iterator[Feature]:
    """On a full slide a coarse pixel is as large as a nucleus, so nuclei are dilated before."""
    is_tumour = np.isin(np.arange(256), tumour_classes(mask.class_names))
    coarse, scale = mask.classes.overview(_MOST_PIXELS)
    seeds = is_tumour[coarse]
    fine = max(math.floor(math.log2(FINEST_STEP / microns(spacing)) + 0.5), 0)
    if (factor := scale >> fine) > 1:
        level = list(mask.classes.levels())[fine]
        fine_spacing = [step * 2**fine for step in spacing]
        _draw_dilated(seeds, level, factor, is_tumour, fine_spacing, sizes.dilation)
        # Distances run between the centres of pixels, and these reach further past the edge.
        erosion = sizes.erosion_radius + (factor - 1) * microns(fine_spacing) / 2
        sizes = replace(sizes, dilation=0, erosion=min(erosion, LARGEST_RADIUS))
    regions = melanoma_regions(seeds, [step * scale for step in spacing], sizes)
    return outline_regions(regions, spacing, scale)


def _draw_dilated(
    coarse: np.ndarray,
    level: TiledPlane,
    factor: int,
    is_tumour: np.ndarray,
    spacing: Sequence[float],
    radius: float,
) -> None:
    margin, only_dilate = math.ceil(radius / min(spacing) / 1000) + 1, MelanomaSizes(radius, 0, 0)
    for box in boxes_over(level.shape, _PART):
        seen = box.grown(margin, level.shape)
        classes = level.read(seen)
        if classes.any():
            dilated = melanoma_regions(is_tumour[classes], spacing, only_dilate)[box.within(seen)]
            top, left, bottom, right = (math.ceil(edge / factor) for edge in box)
            cover = resize(dilated[..., None] * np.uint8(255), (bottom - top, right - left))
            coarse[top:bottom, left:right] = cover[..., 0] > 127
