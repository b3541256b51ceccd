"""Multi-atlas segmentation: every atlas is registered onto the scan, and their labels vote."""

from dataclasses import dataclass
from os import PathLike

import numpy as np

from tfmedseg.data import Dataset, Example, load_dataset
from tfmedseg.errors import InputError
from tfmedseg.evaluation.selection import select_cases
from tfmedseg.io import Scan, write_mask
from tfmedseg.io.discover import Location
from tfmedseg.parallel import ordered_map
from tfmedseg.registration.registrar import PRESET, Prepared, Registrar, Volume

_SAME_VOLUME = 0.9999


@dataclass(frozen=True, eq=False)
class Vote:
    """The atlases' verdict on one scan.

    Attributes:
        mask: Class indices on the scan's grid.
        atlases: How many voted.
        left_out: The names of atlases that are this very scan, or of its patient.
        folded: The mean share of folded voxels.
    """

    scan: Scan
    mask: np.ndarray
    class_names: tuple[str, ...]
    atlases: int
    left_out: list[str]
    folded: float

    def save(self, path: str | PathLike[str]) -> None:
        write_mask(path, self.mask, self.scan, self.class_names)


class Atlases:
    """The labelled volumes of a data folder, read once.

    >>> Atlases("hippocampus/", split="train").segment("patient.nii.gz").save("mask.nii.gz")
    """

    def __init__(
        self, data: Dataset | Location, model: Location | Registrar = PRESET, split: str = "all"
    ) -> None:
        self._registrar = Registrar.load(model)
        self._data = data if isinstance(data, Dataset) else load_dataset(data)
        examples = select_cases(self._data, split, None).examples
        self._atlases = list(ordered_map(self._read, examples))

    def segment(self, volume: Volume) -> Vote:
        """A scan that is among the atlases gets no vote from itself or its patient."""
        target, names = self._registrar.prepare(volume), self._data.class_names
        own = {e.group for e, atlas, _ in self._atlases if _is_same(atlas, target)}
        voters = [(atlas, labels) for e, atlas, labels in self._atlases if e.group not in own]
        if not voters:
            raise InputError(f"{target.scan.name}: it is its own only atlas. Add other patients.")

        def carry(voter: tuple[Prepared, np.ndarray]) -> tuple[np.ndarray, float]:
            result = self._registrar.register(voter[0], target)
            return result.warp_labels(voter[1]), result.folded

        voxels = np.arange(target.scan.pixels.size)
        votes, folded = np.zeros((len(voxels), len(names)), np.min_scalar_type(len(voters))), 0.0
        for labels, share in ordered_map(carry, voters):
            votes[voxels, labels.ravel()] += 1
            folded += share / len(voters)
        mask = votes.argmax(axis=1).astype(np.uint8).reshape(target.scan.shape)
        left_out = [example.name for example, *_ in self._atlases if example.group in own]
        return Vote(target.scan, mask, names, len(voters), left_out, folded)

    def _read(self, example: Example) -> tuple[Example, Prepared, np.ndarray]:
        scan, labels = example.read()
        return example, self._registrar.prepare(scan), labels


def _is_same(first: Prepared, second: Prepared) -> bool:
    """Also in another orientation or intensity scale."""
    return bool(np.corrcoef(first.small.ravel(), second.small.ravel())[0, 1] > _SAME_VOLUME)
