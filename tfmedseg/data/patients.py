"""Tells which cases belong to one patient."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tfmedseg.data import names
from tfmedseg.data.case import Case
from tfmedseg.data.survey import Facts
from tfmedseg.errors import InputError

# Surest first.
_NUMBERED = [
    re.compile(rf"(?<![a-z])(?:{words})[ _-]?\d+", re.IGNORECASE)
    for words in ("patient|subject", "sub|pat|pt|p|case")
]
_BY_NUMBER = "the patient number in the paths"
_PLACE_IN_A_SCAN = re.compile(r"(?<![a-z])(?:slice|frame|tile|patch)[ _-]?\d+", re.IGNORECASE)
_LEAST_PATIENTS = 3
# A few starts of names that each have more images are likelier sites or years than patients.
_MOST_IMAGES_A_PATIENT = 100
_MOST_SITES = 12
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
    fine = [guess for guess in guesses if not _may_be_sites(guess)]
    return [headers] * _groups_some(headers, 2) + (fine[:1] or guesses[-1:])


def _groups_some(patients: Patients, least: int) -> bool:
    """One id for everyone is an anonymiser's; an id for each image groups nothing."""
    known = [patient for patient in patients.ids if patient]
    return least <= len(set(known)) < len(known)


def _may_be_sites(guess: Patients) -> bool:
    count = len(set(guess.ids))
    is_coarse = count <= _MOST_SITES and len(guess.ids) > _MOST_IMAGES_A_PATIENT * count
    return is_coarse and guess.origin != _BY_NUMBER


def _guesses(cases: Sequence[Case]) -> Iterator[Patients]:
    """Coarsest first: joining too much costs some balance, joining too little leaks."""
    yield Patients(_BY_NUMBER, [_numbered(c.name) for c in cases], True)
    folders = [names.folder_of(case.name).split("/") for case in cases]
    stems = [_leading_parts(names.base_of(case.source.stem)) for case in cases]
    for origin, paths in (("the folders", folders), ("the start of the file names", stems)):
        for depth in range(1, max(map(len, paths)) + 1):
            yield Patients(origin, [_without_categories(path[:depth]) for path in paths], True)


def _leading_parts(stem: str) -> list[str]:
    """What precedes the image's own number: the last part, or that of a slice or tile."""
    place = _PLACE_IN_A_SCAN.search(stem)
    return re.split(r"[ _.-]+", stem[: place.start() + 1] if place else stem)[:-1]


def _by_pattern(case: Case, pattern: str) -> str:
    match = re.search(pattern, case.name)
    if not match:
        raise InputError(f"{case.source.files[0]}: patient_pattern does not match. Widen it.")
    return match.group(1)


def _numbered(name: str) -> str | None:
    match = next(filter(None, (pattern.search(name) for pattern in _NUMBERED)), None)
    return names.identity(names.words(match.group())) if match else None


def _without_categories(parts: Sequence[str]) -> str | None:
    own = ((part, set(names.words(part))) for part in parts)
    return (
        "/".join(part for part, words in own if words - _NOT_PATIENTS and not words & _SITES)
        or None
    )
