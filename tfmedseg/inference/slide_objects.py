"""The objects in a slide's finished mask.

Nuclei are split on the stitched mask, not on each block's own prediction. Neighbouring blocks
thus see the same nucleus, and only the one that holds its peak counts it.
"""

import math
import pickle
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tfmedseg.inference.nuclei_split import split_nuclei
from tfmedseg.inference.nuclei_table import measure_nuclei, outline_nucleus
from tfmedseg.inference.regions import Region, measure_regions
from tfmedseg.io.geojson import Feature, outline_features
from tfmedseg.io.slide import Box
from tfmedseg.io.slide_mask import Spool, TiledPlane

OVERVIEW_PIXELS = 25_000_000
# In µm: more than a large nucleus and its neighbour.
_MARGIN = 50
_WIDEST_MARGIN = 1024


class StoredRegions:
    """Regions that wait in a temporary file. They can be gone through any number of times."""

    def __init__(self, spool: Spool) -> None:
        self.counts: Counter[str] = Counter()
        self._spool = spool
        self._places: list[tuple[int, int]] = []

    def extend(self, regions: Sequence[Region]) -> None:
        self._places.append(self._spool.add(pickle.dumps(regions)))
        self.counts.update(region.class_name for region in regions)

    def __len__(self) -> int:
        return self.counts.total()

    def __iter__(self) -> Iterator[Region]:
        for place in self._places:
            yield from pickle.loads(self._spool.get(*place))


@dataclass(frozen=True, eq=False)
class SlideMask:
    """Class indices, and their probabilities out of 255."""

    classes: TiledPlane
    confidence: TiledPlane
    class_names: tuple[str, ...]
    spacing: tuple[float, ...] | None

    def nuclei(self, block: Box, microns: float) -> tuple[list[Region], Iterable[Feature]]:
        box = block.grown(min(math.ceil(_MARGIN / microns), _WIDEST_MARGIN), self.classes.shape)
        mask = self.classes.read(box)
        instances, peaks = split_nuclei(mask, microns)
        confidence = self.confidence.read(box) / np.float32(255)
        regions = measure_nuclei(instances, mask, confidence, self.class_names, self.spacing)
        peaks += (box.top, box.left)
        is_own = ((peaks >= block[:2]) & (peaks < block[2:])).all(axis=1)
        own = [(index + 1, regions[index]) for index in np.flatnonzero(is_own).tolist()]
        return (
            [replace(region, x=region.x + box.left, y=region.y + box.top) for _, region in own],
            (outline_nucleus(instances, *nucleus, (box.left, box.top)) for nucleus in own),
        )

    def areas(self) -> tuple[list[Region], Iterable[Feature]]:
        """Connected regions may span the slide, so they are measured on a level that fits."""
        (mask, scale), (confidence, _) = (
            plane.overview(OVERVIEW_PIXELS) for plane in (self.classes, self.confidence)
        )
        steps = [step * scale for step in self.spacing or (1, 1)]
        regions = [
            replace(
                region,
                unit="mm" if self.spacing else "px",
                confidence=region.confidence / 255,
                **{name: getattr(region, name) * scale for name in ("x", "y", "width", "height")},
            )
            for region in measure_regions(mask, confidence[..., None], self.class_names, steps)
        ]
        return regions, outline_features(mask, self.class_names, scale)
