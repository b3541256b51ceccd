"""Gives every case its split and group, and reports what would leak."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tfmedseg.data import names
from tfmedseg.data.case import Case, Findings
from tfmedseg.data.dataset import Example
from tfmedseg.data.labels import LabelMap
from tfmedseg.data.patients import Patients, find_patients
from tfmedseg.data.repeats import find_repeats
from tfmedseg.data.splitting import assign_splits, link_groups
from tfmedseg.data.survey import Facts


@dataclass(frozen=True)
class Part:
    """One of the folders or files that the user gave; `split` if its own name says one."""

    root: Path
    cases: list[Case]
    facts: list[Facts]
    label_map: LabelMap
    split: str | None


def place(parts: Sequence[Part], seed: int, findings: Findings) -> tuple[list[Example], list[str]]:
    """The examples, and in words how any split was drawn."""
    across = {part.split for part in parts} - {None}
    examples: list[Example] = []
    evidence: list[list[tuple[Patients, str]]] = []
    wanted: list[Sequence[str]] = []
    decisions = []
    for part in parts:
        # A lone folder called "test" is just a name; beside "train" it is a split.
        fallback = part.split if len(across) > 1 else None
        given: list[str | None] = [case.split or fallback for case in part.cases]
        named = (across if fallback else set(given)) - {None}
        if named == {"train"}:  # With nothing held out, that is no split yet.
            given, named = [None] * len(given), set()
        is_carved = "train" in named and "val" not in named
        choices = [s for s in names.SPLITS if s == "train" or s not in named]
        wanted += [("train", "val") if is_carved else choices] * len(given)
        kinds = find_patients(part.cases, part.facts)
        for index, (case, facts, split) in enumerate(
            zip(part.cases, part.facts, given, strict=True)
        ):
            is_fixed = bool(split) and not (is_carved and split == "train")
            examples.append(
                Example(part.root, case, facts, part.label_map, split or "", 0, is_fixed)
            )
            evidence.append([(kind, own) for kind in kinds if (own := kind.ids[index])])
        if not all(example.is_split_given for example in examples[-len(given) :]):
            decisions.append(_decision(part.root, is_carved, kinds, seed))

    same_patient = list(_same_patient(examples, evidence, findings))
    if not all(example.is_split_given for example in examples):
        findings.repeats = find_repeats([example.facts for example in examples])
    groups = link_groups(len(examples), [*same_patient, *(findings.repeats or ())])
    folder_names = {part.root: part.root.resolve().name for part in parts}
    strata = [
        f"{folder_names[own.root]} {sorted(own.classes)} {'' if ids else names.folder_of(own.name)}"
        for own, ids in zip(examples, evidence, strict=True)
    ]
    digests = [example.facts.digest for example in examples]
    splits = assign_splits(
        _following_groups(examples, groups), groups, strata, digests, wanted, seed
    )
    examples = [
        replace(example, split=split, group=group)
        for example, split, group in zip(examples, splits, groups, strict=True)
    ]
    _note_copies(examples, findings)
    findings.notes += crossing_repeats(examples, findings.repeats or ())
    return examples, decisions


def crossing_repeats(examples: Sequence[Example], pairs: Iterable[tuple[int, int]]) -> list[str]:
    """A note, if a given split parts images that look alike."""
    repeats = ((examples[a], examples[b]) for a, b in pairs)
    crossing = [f"{a.name} ~ {b.name}" for a, b in repeats if a.split != b.split]
    note = f"{len(crossing)} pairs of images in different splits look like repeats"
    return [f"{note}: {names.listing(crossing, 3)}."] if crossing else []


def _following_groups(examples: Sequence[Example], groups: Sequence[int]) -> list[str | None]:
    """Each case's given split, or else that of another in its group."""
    cases = list(zip(examples, groups, strict=True))
    held = {(group, example.split) for example, group in cases if example.is_split_given}

    def split_of(example: Example, group: int) -> str | None:
        if example.is_split_given:
            return example.split
        # A case that is named for training may become val, but must not change a given test split.
        allowed = ("train", "val") if example.split else names.SPLITS
        return next((split for split in allowed if (group, split) in held), None)

    return [split_of(*case) for case in cases]


def _same_patient(
    examples: Sequence[Example], evidence: Sequence[list[tuple[Patients, str]]], findings: Findings
) -> Iterator[tuple[int, int]]:
    """Equal ids join cases across folders too, but only within one do they prove a leak."""
    first: dict[tuple[str, ...], int] = {}
    suspected = []
    for index, (example, ids) in enumerate(zip(examples, evidence, strict=True)):
        for kind, patient in ids:
            earlier = first.setdefault((kind.origin, patient), index)
            other = examples[earlier]
            yield first.setdefault((kind.origin, patient, example.split), index), index
            if not (example.split and other.split) or example.split == other.split:
                yield earlier, index
            elif kind.is_guessed or example.root != other.root:
                suspected.append(
                    f"{other.name} ({other.split}) and {example.name} ({example.split})"
                )
            else:
                findings.problems.append(
                    f"{example.root}: {other.name} ({other.split}) and {example.name} "
                    f"({example.split}) are of one patient, by {kind.origin}. That would leak; "
                    "move one, or tell patients apart with --patient-pattern."
                )
    if suspected:
        findings.notes.append(
            f"The given split may leak; these look like one patient: {names.listing(suspected, 2)}."
        )


def _decision(root: Path, is_carved: bool, kinds: Sequence[Patients], seed: int) -> str:
    drawn = f"{root}: {'val' if is_carved else 'the split'} is drawn with seed {seed}, keeping"
    if not kinds:
        return f"{drawn} repeated images together. No patient ids were found; see patient_pattern."
    origins = " and ".join(f"{len(set(kind.ids) - {None})} from {kind.origin}" for kind in kinds)
    return f"{drawn} patients ({origins}) and repeated images together."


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
