"""Tells which cases belong to one patient."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tfmedseg.data import names
from tfmedseg.data.case import Case
from tfmedseg.data.survey import Facts
from tfmedseg.errors import InputError

_NUMBERED = re.compile(r"(?<![a-z])(?:patient|subject|sub|pat|pt|p|case)[ _-]?\d+", re.IGNORECASE)
_LEAST_PATIENTS = 3
# A start of a name that more images share is likelier a site or a year, if a longer one will do.
_MOST_IMAGES_A_PATIENT = 100
_NOT_PATIENTS = frozenset(
    "benign malignant normal healthy tumor tumour cancer lesion melanoma nevus cyst glioma "
    "meningioma pituitary positive negative dcis idc ilc fibroadenoma carcinoma keratosis "
    "seborrheic mel nv bcc akiec bkl df vasc no".split()
) | {*names.SPLIT_WORDS, *names.IMAGE_WORDS}
_SITES = frozenset({"hospital", "site", "center", "centre", "clinic", "scanner", "fold"})


class Patients(NamedTuple):
    """Each case's id by one kind of evidence, or None."""

    origin: str
    ids: list[str | None]
    is_guessed: bool = False


def find_patients(cases: Sequence[Case], facts: Sequence[Facts]) -> list[Patients]:
    """What the user says; else the headers and the paths, each of which may join cases."""
    if pattern := cases[0].settings.patient_pattern:
        return [Patients("patient_pattern", [_by_pattern(case, pattern) for case in cases])]
    if any(case.group for case in cases):
        return [Patients("the table's group column", [case.group for case in cases])]
    headers = Patients("the DICOM headers", [fact.patient for fact in facts])
    guesses = [guess for guess in _guesses(cases) if _groups_some(guess, _LEAST_PATIENTS)]
    fine = [g for g in guesses if len(cases) <= _MOST_IMAGES_A_PATIENT * len(set(g.ids))]
    return [headers] * _groups_some(headers, 2) + (fine[:1] or guesses[-1:])


def _groups_some(patients: Patients, least: int) -> bool:
    """One id for everyone is an anonymiser's; an id for each image groups nothing."""
    known = [patient for patient in patients.ids if patient]
    return least <= len(set(known)) < len(known)


def _guesses(cases: Sequence[Case]) -> Iterator[Patients]:
    """Coarsest first: joining too much costs some balance, joining too little leaks."""
    yield Patients("the patient number in the paths", [_numbered(c.name) for c in cases], True)
    folders = [names.folder_of(case.name).split("/") for case in cases]
    stems = [re.split(r"[ _.-]+", names.base_of(case.source.stem))[:-1] for case in cases]
    for origin, paths in (("the folders", folders), ("the start of the file names", stems)):
        for depth in range(1, max(map(len, paths)) + 1):
            yield Patients(origin, [_without_categories(path[:depth]) for path in paths], True)


def _by_pattern(case: Case, pattern: str) -> str:
    match = re.search(pattern, case.name)
    if not match:
        raise InputError(f"{case.source.files[0]}: patient_pattern does not match. Widen it.")
    return match.group(1)


def _numbered(name: str) -> str | None:
    match = _NUMBERED.search(name)
    return names.identity(names.words(match.group())) if match else None


def _without_categories(parts: Sequence[str]) -> str | None:
    own = ((part, set(names.words(part))) for part in parts)
    return (
        "/".join(part for part, words in own if words - _NOT_PATIENTS and not words & _SITES)
        or None
    )
