"""From folders to a checked, split `Dataset`."""

import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from tfmedseg.data import names
from tfmedseg.data.case import Case, Findings
from tfmedseg.data.dataset import Dataset, Example
from tfmedseg.data.labels import LabelMap, decide_labels
from tfmedseg.data.layout import find_cases
from tfmedseg.data.patients import find_patients
from tfmedseg.data.repeats import find_repeats
from tfmedseg.data.settings import load_settings
from tfmedseg.data.splitting import assign_splits, link_groups
from tfmedseg.data.survey import Facts, survey
from tfmedseg.errors import InputError, UsageError

Location = str | PathLike[str]


class DataWarning(UserWarning):
    """Something was passed over while loading a data set."""


@dataclass(frozen=True)
class _Folder:
    root: Path
    cases: list[Case]
    facts: list[Facts]
    label_map: LabelMap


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
    examples, decisions = _split(folders, seed, findings)
    if fail_fast:
        findings.raise_problems(paths[0])
    return Dataset(examples, class_names, [*decisions, *findings.notes])


def _load_folder(
    path: Path, given: Mapping[str, Any], findings: Findings, fail_fast: bool
) -> _Folder | None:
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
    return _Folder(root, list(facts), list(facts.values()), label_map)


def _shared_classes(folders: Sequence[_Folder]) -> tuple[str, ...]:
    all_names = [folder.label_map.class_names for folder in folders]
    chosen = next((n for n in all_names if n != ("background", "lesion")), all_names[0])
    for folder, own in zip(folders, all_names, strict=True):
        if own != chosen and not len(own) == len(chosen) == 2:
            raise InputError(
                f"{folder.root}: its classes {list(own)} differ from the other folders' "
                f"{list(chosen)}. Give each the same class_names and mask_values in dataset.json."
            )
    return chosen


def _split(
    folders: Sequence[_Folder], seed: int, findings: Findings
) -> tuple[list[Example], list[str]]:
    examples: list[Example] = []
    patients: list[tuple[Path, str] | str | None] = []
    given: list[str | None] = []
    wanted: list[tuple[str, ...]] = []
    decisions = []
    for folder in folders:
        own, origin = find_patients(folder.cases, folder.facts)
        _check_patients(folder, own, origin, findings)
        named = {case.split for case in folder.cases} - {None}
        choices = tuple(s for s in names.SPLITS if s == "train" or s not in named)
        is_carved = "train" in named and "val" not in named
        choices = ("train", "val") if is_carved else choices
        for case, facts, patient in zip(folder.cases, folder.facts, own, strict=True):
            split = None if is_carved and case.split == "train" else case.split
            examples.append(Example(folder.root, case, facts, folder.label_map, "", 0, bool(split)))
            patients.append(
                patient if patient == facts.patient or not patient else (folder.root, patient)
            )
            given.append(split)
            wanted.append(choices)
        if is_carved or not named:
            together = f"patients (from {origin}) and repeated" if origin else "repeated"
            decisions.append(
                f"{folder.root}: {'val' if is_carved else 'the split'} is drawn with seed {seed}, "
                f"keeping {together} images together."
                + ("" if origin else " No patient ids were found; see patient_pattern.")
            )

    facts_list = [example.facts for example in examples]
    groups = link_groups(patients, find_repeats(facts_list) if None in given else [])
    strata = [
        _stratum(example, patient) for example, patient in zip(examples, patients, strict=True)
    ]
    splits = assign_splits(given, groups, strata, [f.digest for f in facts_list], wanted, seed)
    examples = [
        replace(example, split=split, group=group)
        for example, split, group in zip(examples, splits, groups, strict=True)
    ]
    _note_copies(examples, findings)
    return examples, decisions


def _stratum(example: Example, patient: object) -> str:
    category = "" if patient else names.folder_of(example.name)
    return f"{example.root.resolve().name} {sorted(example.classes)} {category}"


def _check_patients(
    folder: _Folder, patients: Sequence[str | None], origin: str | None, findings: Findings
) -> None:
    """A patient whom the user named must not straddle splits. Guessed ids prove nothing."""
    if not any(case.group or case.settings.patient_pattern for case in folder.cases):
        return
    seen: dict[str, Case] = {}
    for case, patient in zip(folder.cases, patients, strict=True):
        if patient and case.split and seen.setdefault(patient, case).split != case.split:
            findings.problems.append(
                f"{folder.root}: {seen[patient].name} ({seen[patient].split}) and {case.name} "
                f"({case.split}) are of one patient, by {origin}. That would leak; move one."
            )


def _note_copies(examples: Sequence[Example], findings: Findings) -> None:
    copies: dict[str, dict[str, str]] = defaultdict(dict)
    for example in examples:
        copies[example.facts.digest][example.split] = example.name
    leaks = [" = ".join(by_split.values()) for by_split in copies.values() if len(by_split) > 1]
    if leaks:
        findings.notes.append(
            f"The given split puts {len(leaks)} identical images on two sides: "
            f"{names.listing(leaks, 3)}."
        )
