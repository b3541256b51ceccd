"""The folds of a cross-validation as one model."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tfmedseg.errors import InputError, UsageError
from tfmedseg.inference.presence import mean_of_present
from tfmedseg.inference.runtimes import Runtime
from tfmedseg.io.tables import read_json
from tfmedseg.model_folder import FOLDS_FILE, INFO_FILE, ModelInfo, read_info
from tfmedseg.preprocessing import WINDOW_REACH, Preprocessing

if TYPE_CHECKING:
    from tfmedseg.inference.segmenter import Segmenter


class EnsembleRuntime:
    """Averages its members. A batch comes standardised by `given`."""

    def __init__(self, members: Sequence["Segmenter"], given: Preprocessing) -> None:
        self._members, self._given = members, given
        self.input_shape = members[0].runtime.input_shape
        self.classes = members[0].runtime.classes

    def __call__(self, batch: np.ndarray) -> np.ndarray:
        outputs = (
            member.runtime(_restandardised(batch, self._given, member.info.preprocessing))
            for member in self._members
        )
        if any(member.info.has_presence_head for member in self._members):
            return mean_of_present(np.stack(list(outputs)))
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
    steps = _widest([member.info.preprocessing for member in members])
    return replace(info, preprocessing=steps), EnsembleRuntime(members, steps)


def _must_agree(info: ModelInfo) -> tuple[object, ...]:
    steps = info.preprocessing
    return info.class_names, steps.size, steps.channels, steps.normalisation, steps.sequences


def _widest(steps: Sequence[Preprocessing]) -> Preprocessing:
    """What one fold's window of CT clips, another fold may need."""
    if steps[0].normalisation != "window":
        return steps[0]
    means = np.array([own.mean for own in steps])
    reaches = WINDOW_REACH * np.array([own.deviation for own in steps])
    low, high = (means - reaches).min(axis=0), (means + reaches).max(axis=0)
    mean, deviation = (low + high) / 2, (high - low) / 2 / WINDOW_REACH
    return replace(steps[0], mean=tuple(mean.tolist()), deviation=tuple(deviation.tolist()))


def _restandardised(batch: np.ndarray, given: Preprocessing, wanted: Preprocessing) -> np.ndarray:
    """Each fold took its constants from its own training cases."""
    if (given.mean, given.deviation) == (wanted.mean, wanted.deviation):
        return batch
    constants = np.array([given.mean, given.deviation, wanted.mean, wanted.deviation], np.float32)
    # A sequence without a deviation goes by its own moments, the same for every fold.
    is_own = (constants[1] == 0) | (constants[3] == 0)
    constants[:, is_own] = 1
    own = wanted.standardise(batch * constants[1] + constants[0], (constants[2], constants[3]))
    # Where a window reaches past its scan, whole planes are 0, as each fold saw them in training.
    for axis in range(1, batch.ndim - 1) if wanted.tiling else ():
        across = tuple(other for other in range(1, batch.ndim) if other != axis)
        own *= batch.any(axis=across, keepdims=True)
    return own
