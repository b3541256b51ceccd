"""Tells which cases belong to one patient."""

import re
from collections.abc import Callable, Sequence

from tfmedseg.data import names
from tfmedseg.data.case import Case
from tfmedseg.data.survey import Facts
from tfmedseg.errors import InputError

_NUMBERED = re.compile(r"(?<![a-z])(?:patient|subject|sub|pat|pt|p|case)[ _-]?\d+", re.IGNORECASE)
_LAST_PART = re.compile(r"[ _.-]+[^ _.-]+$")
_LEAST_PATIENTS = 3
_NOT_PATIENTS = frozenset(
    "benign malignant normal healthy tumor tumour cancer lesion melanoma nevus cyst glioma "
    "meningioma pituitary positive negative".split()
) | {*names.SPLIT_WORDS, *names.IMAGE_WORDS}


def find_patients(
    cases: Sequence[Case], facts: Sequence[Facts]
) -> tuple[list[str | None], str | None]:
    """Each case's patient, or None, and in words where they came from."""
    if any(case.group for case in cases):
        return [case.group for case in cases], "the table's group column"
    if pattern := cases[0].settings.patient_pattern:
        return [_by_pattern(case, pattern) for case in cases], "patient_pattern"
    guesses: dict[str, Callable[[Case, Facts], str | None]] = {
        "the DICOM headers": lambda _, fact: fact.patient,
        "the patient number in the paths": lambda case, _: _numbered(case.name),
        "the folders": lambda case, _: _unless_category(names.folder_of(case.name)),
        "the start of the file names": lambda case, _: _name_start(case),
    }
    for origin, guess in guesses.items():
        patients = [guess(case, fact) for case, fact in zip(cases, facts, strict=True)]
        known = [patient for patient in patients if patient]
        # One id for everyone is an anonymiser's; an id for each image groups nothing.
        least = 2 if "DICOM" in origin else _LEAST_PATIENTS
        if least <= len(set(known)) < len(known):
            return patients, origin
    return [None] * len(cases), None


def _by_pattern(case: Case, pattern: str) -> str:
    match = re.search(pattern, case.name)
    if not match:
        raise InputError(f"{case.source.files[0]}: patient_pattern does not match. Widen it.")
    return match.group(1)


def _numbered(name: str) -> str | None:
    match = _NUMBERED.search(name)
    return names.identity(names.words(match.group())) if match else None


def _name_start(case: Case) -> str | None:
    stem = names.base_of(case.source.stem)
    start = _LAST_PART.sub("", stem)
    return _unless_category(start) if start != stem else None


def _unless_category(text: str) -> str | None:
    return text if set(names.words(text)) - _NOT_PATIENTS else None
