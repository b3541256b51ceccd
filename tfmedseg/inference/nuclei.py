"""What a prediction gives for a model of nuclei."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property, reduce
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from tfmedseg.errors import InputError
from tfmedseg.inference import melanoma
from tfmedseg.inference.nuclei_split import split_nuclei
from tfmedseg.inference.nuclei_table import measure_nuclei, outline_nucleus
from tfmedseg.inference.regions import Region
from tfmedseg.inference.segmentation import Segmentation, draw_classes
from tfmedseg.io import Scan
from tfmedseg.io.geojson import write_features
from tfmedseg.io.intensity import for_display
from tfmedseg.io.write import require_replaceable

# 40x, for splitting where neither the scan nor the model has a pixel size.
_USUAL_MICRONS = 0.25


class Nuclei(Segmentation):
    """A segmentation whose touching nuclei are told apart, when they are first asked for."""

    def __init__(
        self,
        scan: Scan,
        planes: np.ndarray,
        class_names: tuple[str, ...],
        threshold: float,
        model_spacing: tuple[float, ...] | None,
    ) -> None:
        """`model_spacing` is the pixel size to assume, in mm, where the scan has none."""
        if scan.kind != "image":
            raise InputError(f"{scan.name}: nuclei are counted in single images. Give one frame.")
        super().__init__(scan, planes, class_names, threshold)
        self._spacing = scan.spacing or model_spacing

    @cached_property
    def instances(self) -> np.ndarray:
        """An int32 label image, in which `regions[i]` is `i + 1`. Specks are left at 0."""
        return split_nuclei(self.mask, microns(self._spacing))[0]

    @cached_property
    def regions(self) -> list[Region]:
        """One for each nucleus, from the top down; in µm where the scan's pixel size is known."""
        confidence = confidence_of(self.probabilities)
        names, spacing = self.class_names, self.scan.spacing
        return measure_nuclei(self.instances, self.mask, confidence, names, spacing)

    @property
    def counts(self) -> dict[str, int]:
        """Of nuclei, by class name."""
        found = Counter(region.class_name for region in self.regions)
        return {name: found[name] for name in self.class_names[1:]}

    @property
    def tumour_share(self) -> float | None:
        """Of all nuclei; None if there are none, or no class is named for a tumour."""
        return tumour_share(self.counts, self.class_names)

    def melanoma_regions(self, sizes: melanoma.MelanomaSizes | None = None) -> np.ndarray:
        """A boolean mask of the regions that the tumour nuclei fill."""
        melanoma.require_melanoma_model(self.class_names, self._spacing)
        nuclei = np.isin(self.mask, melanoma.tumour_classes(self.class_names))
        return melanoma.melanoma_regions(nuclei, self._spacing or (), sizes)

    def save(self, path: str | PathLike[str], overwrite: bool = False) -> None:
        """As `Segmentation.save`; `.geojson` holds one object a nucleus."""
        if Path(path).suffix.lower() != ".geojson":
            return super().save(path, overwrite)
        labelled = enumerate(self.regions, 1)
        outlines = (outline_nucleus(self.instances, *own) for own in labelled)
        return self._write(Path(path), outlines, overwrite)

    def save_melanoma_regions(
        self,
        path: str | PathLike[str],
        sizes: melanoma.MelanomaSizes | None = None,
        overwrite: bool = False,
    ) -> None:
        """Writes their outlines and areas as GeoJSON."""
        outlines = melanoma.outline_regions(self.melanoma_regions(sizes), self._spacing or ())
        self._write(Path(path), outlines, overwrite)

    def overlay(self) -> np.ndarray:
        """With a line between touching nuclei."""
        labels, parted = self.instances, self.mask.copy()
        parted[1:][(labels[1:] != labels[:-1]) & (labels[:-1] > 0)] = 0
        parted[:, 1:][(labels[:, 1:] != labels[:, :-1]) & (labels[:, :-1] > 0)] = 0
        return draw_classes(for_display(self.scan.pixels), parted, len(self.class_names))

    def _write(self, path: Path, features: Any, overwrite: bool) -> None:
        require_replaceable(path, self.scan, overwrite)
        write_features(path, features)


def microns(spacing: Sequence[float] | None) -> float:
    return 1000 * float(np.prod(spacing)) ** 0.5 if spacing else _USUAL_MICRONS


def confidence_of(probabilities: np.ndarray) -> np.ndarray:
    """At each pixel that is not background, the probability of the class that it was given."""
    return np.asarray(reduce(np.maximum, np.moveaxis(probabilities, -1, 0)))


def tumour_share(counts: Mapping[str, int], class_names: Sequence[str]) -> float | None:
    tumour = [counts[class_names[index]] for index in melanoma.tumour_classes(class_names)]
    return sum(tumour) / sum(counts.values()) if tumour and any(counts.values()) else None
