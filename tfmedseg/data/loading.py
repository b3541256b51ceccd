"""From folders to a checked, split `Dataset`."""

import warnings
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from tfmedseg.data import names
from tfmedseg.data.case import Findings
from tfmedseg.data.dataset import Dataset
from tfmedseg.data.labels import UNNAMED_CLASSES, decide_labels, doubtful_masks
from tfmedseg.data.layout import find_cases
from tfmedseg.data.placing import Part, place
from tfmedseg.data.settings import load_settings
from tfmedseg.data.survey import survey
from tfmedseg.errors import InputError, UsageError
from tfmedseg.io.discover import Location


class DataWarning(UserWarning):
    """Something was passed over while loading a data set."""


def load_dataset(
    *folders: Location | Sequence[Location], seed: int = 0, **settings: Any
) -> Dataset:
    """Pairs, checks and splits one or more folders (or manifests) of images and masks.

    >>> data = load_dataset("BUSI/")
    >>> batches = data.train.batches(8, size=256, augment=True)

    Args:
        seed: For the split, where the folder gives none.
        settings: Fields of `DataSettings`. They override the folder's `dataset.json`.

    Raises:
        InputError: Naming the first file that cannot be used.
    """
    findings = Findings()
    lists = ([item] if isinstance(item, str | PathLike) else item for item in folders)
    paths = [Path(path) for listed in lists for path in listed]
    data = assemble(paths, settings, seed, findings, fail_fast=True)
    assert data
    for note in findings.notes:
        warnings.warn(note, DataWarning, stacklevel=2)
    return data


def assemble(
    paths: Sequence[Path],
    settings: Mapping[str, Any],
    seed: int,
    findings: Findings,
    fail_fast: bool,
) -> Dataset | None:
    """Without `fail_fast`, gives what is usable and leaves the problems in `findings`."""
    if not paths or len({path.resolve() for path in paths}) < len(paths):
        raise UsageError("Give one or more data folders, each once.")
    loaded = (_load_folder(path, settings, findings, fail_fast) for path in paths)
    folders = [folder for folder in loaded if folder]
    if not folders:
        return None
    class_names = _shared_classes(folders)
    examples, decisions = place(folders, seed, findings)
    if fail_fast:
        findings.raise_problems(paths[0])
    return Dataset(examples, class_names, [*decisions, *findings.notes])


def _load_folder(
    path: Path, given: Mapping[str, Any], findings: Findings, fail_fast: bool
) -> Part | None:
    root = path if path.is_dir() else path.parent
    cases = find_cases(path, load_settings(root, given), findings)
    if fail_fast:
        findings.raise_problems(path)
    facts = survey(cases, findings, fail_fast)
    if not facts:
        return None
    summaries = [mask for fact in facts.values() for mask in fact.masks]
    try:
        label_map = decide_labels(summaries, cases[0].settings)
    except InputError as error:
        if fail_fast:
            raise
        findings.problems.append(str(error))
        return None
    findings.notes += doubtful_masks(summaries, label_map)
    split = names.folder_split(path.resolve().stem)
    return Part(root, list(facts), list(facts.values()), label_map, split)


def _shared_classes(folders: Sequence[Part]) -> tuple[str, ...]:
    all_names = [folder.label_map.class_names for folder in folders]
    chosen = next((own for own in all_names if own != UNNAMED_CLASSES), UNNAMED_CLASSES)
    for folder, own in zip(folders, all_names, strict=True):
        if own != chosen and not (own == UNNAMED_CLASSES and len(chosen) == 2):
            raise InputError(
                f"{folder.root}: its classes {list(own)} differ from the other folders' "
                f"{list(chosen)}. Give each the same class_names and mask_values in dataset.json."
            )
    return chosen
