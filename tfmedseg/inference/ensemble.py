"""The folds of a cross-validation as one model."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tfmedseg.errors import InputError, UsageError
from tfmedseg.inference.runtimes import Runtime
from tfmedseg.io.tables import read_json
from tfmedseg.model_folder import FOLDS_FILE, INFO_FILE, ModelInfo, read_info
from tfmedseg.preprocessing import Preprocessing

if TYPE_CHECKING:
    from tfmedseg.inference.segmenter import Segmenter


class EnsembleRuntime:
    """Averages its members. A batch comes standardised for the first of them."""

    def __init__(self, members: Sequence["Segmenter"]) -> None:
        self._members = members
        self.input_shape = members[0].runtime.input_shape
        self.classes = members[0].runtime.classes

    def __call__(self, batch: np.ndarray) -> np.ndarray:
        given = self._members[0].info.preprocessing
        outputs = (
            member.runtime(_restandardised(batch, given, member.info.preprocessing))
            for member in self._members
        )
        return sum(outputs, np.zeros((), np.float32)) / np.float32(len(self._members))


def fold_folder(folder: Path, number: int) -> Path:
    return folder / f"fold-{number}"


def fold_folders(folder: Path) -> list[Path]:
    """Of a finished cross-validation."""
    stored = read_json(folder / FOLDS_FILE)
    count = stored.get("folds") if isinstance(stored, dict) else None
    if not isinstance(count, int) or count < 2:
        raise InputError(f"{folder / FOLDS_FILE}: it is damaged. Restore it from a copy.")
    folds = [fold_folder(folder, number) for number in range(1, count + 1)]
    for fold in folds:
        if not (fold / INFO_FILE).is_file():
            raise InputError(f"{fold}: this fold is not finished. Continue with cv --resume.")
    return folds


def ensemble_info(folder: Path) -> ModelInfo:
    """It has seen every fold's cases, so it has no test cases of its own."""
    infos = [read_info(fold) for fold in fold_folders(folder)]
    seen = sorted({digest for info in infos for digest in info.seen})
    return replace(
        infos[0],
        threshold=float(np.mean([info.threshold for info in infos])),
        cases={"train": seen, "val": [], "test": []},
        training={**infos[0].training, "folds": len(infos)},
        scores={},
    )


def load_ensemble(
    folder: Path, load_member: Callable[[Path], "Segmenter"]
) -> tuple[ModelInfo, Runtime]:
    info = ensemble_info(folder)
    if info.task != "segmentation":
        raise UsageError(
            f"{folder}: only segmenters can be averaged. Give one fold: {fold_folder(folder, 1)}."
        )
    members = [load_member(fold) for fold in fold_folders(folder)]
    for member in members:
        if _must_agree(member.info) != _must_agree(info):
            raise InputError(
                f"{member.folder}: it takes other inputs or gives other classes than the first "
                "fold, so they cannot be averaged. Give one fold as the model."
            )
    return info, EnsembleRuntime(members)


def _must_agree(info: ModelInfo) -> tuple[object, ...]:
    steps = info.preprocessing
    return info.class_names, steps.size, steps.channels, steps.normalisation, steps.sequences


def _restandardised(batch: np.ndarray, given: Preprocessing, wanted: Preprocessing) -> np.ndarray:
    """Each fold took its constants from its own training cases."""
    if (given.mean, given.deviation) == (wanted.mean, wanted.deviation):
        return batch
    constants = np.array([given.mean, given.deviation, wanted.mean, wanted.deviation], np.float32)
    # A sequence without a deviation goes by its own moments, the same for every fold.
    is_own = (constants[1] == 0) | (constants[3] == 0)
    constants[:, is_own] = 1
    return wanted.standardise(batch * constants[1] + constants[0], (constants[2], constants[3]))
