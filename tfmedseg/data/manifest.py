"""Cases, patients and splits from CSV tables."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from tfmedseg.data import names
from tfmedseg.data.case import Case, Findings
from tfmedseg.data.settings import DataSettings
from tfmedseg.errors import InputError
from tfmedseg.io import Source, find_scans
from tfmedseg.io.discover import strip_suffix
from tfmedseg.io.tables import CASE_COLUMNS, read_table

_COLUMNS = {
    "image": CASE_COLUMNS["image"],
    "mask": [*CASE_COLUMNS["mask"], "labelpath", "gt", "label"],
    "group": CASE_COLUMNS["patient"],
    "split": CASE_COLUMNS["split"],
}
Rows = list[dict[str, str]]


class SourceIndex:
    """Finds a scan by how a table writes it: a path, or a file name or stem that is unique."""

    def __init__(self, sources: Iterable[Source]) -> None:
        self._by_spelling: list[dict[str, list[Source]]] = [defaultdict(list) for _ in range(4)]
        for source in sources:
            # A case of several sequences goes by any of its files too.
            for own in (source, *(part for _, parts in source.parts for part in parts)):
                spellings = own.name, own.stem, *map(names.base_of, (own.name, own.stem))
                for index, spelling in zip(self._by_spelling, spellings, strict=True):
                    index[_normalised(spelling)].append(source)

    def find(self, written: str) -> Source | None:
        text = _normalised(written)
        for index in self._by_spelling:
            if len(index.get(text, [])) == 1:
                return index[text][0]
        return None


def find_manifests(path: Path, settings: DataSettings) -> dict[Path, Rows]:
    """The file given, or the folder's one manifest, or its one for each split."""
    if path.is_file() and path.suffix.lower() != ".json":
        if rows := _manifest_rows(path):
            return {path: rows}
        raise InputError(f"{path}: expected a data folder, or a CSV with rows of image and mask.")
    if path.is_file() or settings.masks:
        return {}
    found = {}
    for file in sorted(path.iterdir()):
        if file.suffix.lower() != ".csv" or file.name[0] == "." or settings.ignores(file.name):
            continue
        # Other tables, such as clinical notes, may be in any state.
        heading = file.read_bytes()[:1024].replace(b"\0", b"").lower()
        is_meant = "manifest" in file.name.lower()
        if is_meant or any(word.encode() in heading for word in _COLUMNS["mask"]):
            rows = _manifest_rows(file)
            if rows:
                found[file] = rows
            elif is_meant:
                raise InputError(f"{file}: expected rows below the headings image and mask.")
    splits = {names.folder_split(file.stem) for file in found} - {None}
    if len(found) > max(len(splits), 1):
        listed = names.listing(file.name for file in found)
        raise InputError(f"{path}: several manifests are here ({listed}). Give one as the data.")
    return found


def _manifest_rows(path: Path) -> list[dict[str, str]] | None:
    rows = read_table(path, _COLUMNS) or []
    # A "label" column may as well hold diagnoses.
    masks = (row.get("mask", "") for row in rows)
    return rows if any(strip_suffix(mask) != mask for mask in masks) else None


def from_manifests(
    manifests: dict[Path, Rows], sources: Sequence[Source], settings: DataSettings
) -> list[Case]:
    by_role = {
        role: SourceIndex(s for s in sources if names.folder_role(names.folder_of(s.name)) == role)
        for role in ("image", "mask")
    }
    joined = {os.path.abspath(file): s for s in sources if s.parts for file in s.files}
    cases: dict[str, Case] = {}
    for path, rows in manifests.items():
        _require_whole_groups(rows, path)
        for row in rows:
            if not row["image"]:
                raise InputError(f"{path}, line {row['line']}: the image is blank. Fill it in.")
            file, mask = (_located(row[role], path.parent, by_role[role]) for role in by_role)
            name = Path(os.path.relpath(file, path.parent)).as_posix()
            if settings.ignores(name):
                continue
            series = find_scans(file) if file.is_dir() else []
            source = Source(name, series[0].files if len(series) == 1 else (str(file),))
            source = joined.get(os.path.abspath(source.files[0]), source)
            case = Case.found(source, (mask,) if row["mask"] else (), settings)
            if len(manifests) > 1:
                case = replace(case, split=names.folder_split(path.stem))
            case = _with_row(case, row, path)
            earlier = cases.get(case.name, case)
            _require_agreement(earlier, case, path)
            cases[case.name] = replace(case, masks=tuple(dict.fromkeys(earlier.masks + case.masks)))
    return list(cases.values())


def require_all_listed(
    cases: Sequence[Case], sources: Sequence[Source], manifest: Path, findings: Findings
) -> None:
    """A table that merely lies in the folder must not shrink the data set unasked."""
    files = (file for case in cases for file in (*case.source.files, *case.masks))
    listed = {os.path.abspath(str(file)) for file in files}
    if rest := [s.name for s in sources if os.path.abspath(s.files[0]) not in listed]:
        findings.problems.append(
            f"{manifest}: it does not list {names.listing(rest, 4)}. Give the CSV itself as the "
            "data to use only its rows, or leave it or those files out with --ignore."
        )


def _located(written: str, folder: Path, index: SourceIndex) -> Path:
    path = folder / written.replace("\\", "/")
    source = None if path.exists() else index.find(written)
    return Path(source.files[0]) if source else path


def _require_whole_groups(rows: Rows, path: Path) -> None:
    blank = [row["line"] for row in rows if row.get("group") == ""]
    if 0 < len(blank) < len(rows):
        raise InputError(
            f"{path}, line {blank[0]}: the patient or group is blank (merged cells save so). "
            "Fill it in on every row."
        )


def with_split_file(cases: list[Case], path: Path, findings: Findings) -> list[Case]:
    rows = read_table(path, _COLUMNS)
    if not rows or not {"split", "group"} & rows[0].keys():
        raise InputError(f"{path}: expected rows below the headings image, group and split.")
    _require_whole_groups(rows, path)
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
    if moved := [c.name for c in cases if c.split and listed.get(c.source, c).split != c.split]:
        findings.notes.append(
            f"{path.name} overrides the folder's split of {names.listing(moved, 3)}."
        )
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
