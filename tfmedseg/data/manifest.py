"""Cases, patients and splits from CSV tables."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from tfmedseg.data import names
from tfmedseg.data.case import Case, Findings
from tfmedseg.data.settings import DataSettings
from tfmedseg.errors import InputError
from tfmedseg.io import Source, find_scans
from tfmedseg.io.discover import strip_suffix
from tfmedseg.io.tables import read_table

_COLUMNS = {
    "image": (
        "image",
        "imagepath",
        "images",
        "imagefile",
        "filename",
        "file",
        "path",
        "name",
        "id",
    ),
    "mask": ("mask", "maskpath", "masks", "maskfile", "labelpath", "segmentation", "gt", "label"),
    "group": ("group", "patient", "patientid", "subject", "subjectid"),
    "split": ("split", "set", "subset"),
}


class SourceIndex:
    """Finds a scan by how a table writes it: a path, or a file name or stem that is unique."""

    def __init__(self, sources: Iterable[Source]) -> None:
        self._by_spelling: list[dict[str, list[Source]]] = [defaultdict(list) for _ in range(4)]
        for source in sources:
            spellings = source.name, source.stem, *map(names.base_of, (source.name, source.stem))
            for index, spelling in zip(self._by_spelling, spellings, strict=True):
                index[_normalised(spelling)].append(source)

    def find(self, written: str) -> Source | None:
        text = _normalised(written)
        for index in self._by_spelling:
            if len(index.get(text, [])) == 1:
                return index[text][0]
        return None


def find_manifest(path: Path, settings: DataSettings) -> tuple[Path, list[dict[str, str]]] | None:
    if path.is_file() and path.suffix.lower() != ".json":
        rows = _manifest_rows(path)
        if not rows:
            raise InputError(
                f"{path}: expected a data folder, or a CSV with the columns image and mask."
            )
        return path, rows
    if path.is_file() or settings.masks:
        return None
    found = []
    for file in sorted(path.iterdir()):
        if file.suffix.lower() != ".csv" or file.name[0] == "." or settings.ignores(file.name):
            continue
        try:
            rows = _manifest_rows(file)
        except InputError:
            if "manifest" in file.name.lower():
                raise
            continue  # Some other table, such as clinical notes.
        if rows:
            found.append((file, rows))
    if len(found) > 1:
        listed = names.listing(file.name for file, _ in found)
        raise InputError(f"{path}: several manifests are here ({listed}). Give one as the data.")
    return found[0] if found else None


def _manifest_rows(path: Path) -> list[dict[str, str]] | None:
    rows = read_table(path, _COLUMNS) or []
    # A "label" column may as well hold diagnoses.
    masks = (row.get("mask", "") for row in rows)
    return rows if any(strip_suffix(mask) != mask for mask in masks) else None


def from_manifest(
    path: Path, rows: list[dict[str, str]], settings: DataSettings, findings: Findings
) -> list[Case]:
    cases: dict[str, Case] = {}
    for row in rows:
        image, mask = (row[column].replace("\\", "/") for column in ("image", "mask"))
        if not image:
            raise InputError(f"{path}, line {row['line']}: the image is blank. Fill it in.")
        file = path.parent / image
        name = Path(os.path.relpath(file, path.parent)).as_posix()
        if settings.ignores(name):
            continue
        series = find_scans(file) if file.is_dir() else []
        source = Source(name, series[0].files if len(series) == 1 else (str(file),))
        earlier = cases.get(name) or Case.found(source, (), settings)
        masks = (
            tuple(dict.fromkeys((*earlier.masks, path.parent / mask))) if mask else earlier.masks
        )
        case = _with_row(replace(earlier, masks=masks), row, path)
        if name in cases:
            _require_agreement(earlier, case, path)
        cases[name] = case
    return list(cases.values())


def with_split_file(cases: list[Case], path: Path, findings: Findings) -> list[Case]:
    rows = read_table(path, _COLUMNS)
    if not rows or not {"split", "group"} & rows[0].keys():
        raise InputError(f"{path}: expected rows below the headings image, group and split.")
    index = SourceIndex(case.source for case in cases)
    by_source = {case.source: case for case in cases}
    listed: dict[Source, Case] = {}
    absent = []
    for row in rows:
        source = index.find(row["image"]) or index.find(
            os.path.relpath(row["image"] or ".", path.parent)
        )
        if source is None:
            absent.append(row["image"])
            continue
        case = _with_row(by_source[source], row, path)
        _require_agreement(listed.setdefault(source, case), case, path)
    if absent:
        findings.notes.append(
            f"{path.name} lists {len(absent)} images that are not here: {names.listing(absent)}."
        )
    if unlisted := [case.name for case in cases if case.masks and case.source not in listed]:
        findings.problems.append(
            f"{path}: {len(unlisted)} images are not listed: {names.listing(unlisted)}. Add "
            "them (a spreadsheet may have dropped leading zeros), or leave them out with --ignore."
        )
    return [listed.get(case.source, case) for case in cases]


def _with_row(case: Case, row: dict[str, str], path: Path) -> Case:
    if "split" in row:
        split = names.SPLIT_WORDS.get(row["split"].casefold())
        if split is None:
            raise InputError(
                f'{path}, line {row["line"]}: the split "{row["split"]}" is unknown. '
                "Write train, val or test."
            )
        case = replace(case, split=split)
    return replace(case, group=row.get("group") or case.group)


def _require_agreement(first: Case, second: Case, path: Path) -> None:
    if (first.split, first.group) != (second.split, second.group):
        raise InputError(f"{path}: {first.name} has two rows that disagree. Remove one.")


def _normalised(path: str) -> str:
    return unicodedata.normalize("NFC", path).replace("\\", "/").removeprefix("./")
