"""From a folder, manifest or COCO file to cases."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path

from tfmedseg.data import names
from tfmedseg.data.case import Case, Findings
from tfmedseg.data.pairing import pair_by_name
from tfmedseg.data.settings import SETTINGS_FILE, DataSettings
from tfmedseg.errors import InputError
from tfmedseg.io import Source, coco, find_scans
from tfmedseg.io.discover import strip_suffix, walk
from tfmedseg.io.tables import read_json, read_table

SPLIT_FILE = "split.csv"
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
_UNLABELLED_TEST_FOLDER = "imagesTs/"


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


def find_cases(path: Path, settings: DataSettings, findings: Findings) -> list[Case]:
    root = path if path.is_dir() else path.parent
    if not path.exists():
        raise InputError(f"{path}: there is no such folder or file. Check the path.")
    manifest = _find_manifest(path, settings)
    if manifest:
        cases = _from_manifest(*manifest, settings, findings)
    else:
        sources = [source for source in find_scans(root) if not _is_ignored(source.name, settings)]
        cases = _from_folder(path, root, sources, settings, findings)
    if not cases and not findings.problems:
        raise InputError(f"{path}: no images were found. Give a folder of images and masks.")
    split_file = next((p for p in root.iterdir() if p.name.lower() == SPLIT_FILE), None)
    if split_file and not (manifest and manifest[0] == split_file):
        cases = _with_split_file(cases, split_file, findings)
    return _labelled(cases, root, findings)


def _from_folder(
    path: Path, root: Path, sources: list[Source], settings: DataSettings, findings: Findings
) -> list[Case]:
    named = root / settings.masks if settings.masks else None
    if path.is_file() or (named and named.is_file()):
        return _from_coco([named or path], root, sources, settings, findings, required=True)
    pairs = pair_by_name(sources, settings.masks, findings)
    if not any(pairs.values()):
        if named:
            raise InputError(f"{named}: no masks there match an image. Check the masks setting.")
        documents = [
            Path(folder, name)
            for folder, files in walk(root)
            for name in files
            if name.lower().endswith(".json") and name != SETTINGS_FILE
        ]
        documents = [
            file for file in documents if not _is_ignored(str(file.relative_to(root)), settings)
        ]
        return _from_coco(documents, root, list(pairs), settings, findings, required=False)
    return [
        _case(image, tuple(Path(mask.files[0]) for mask in masks), settings)
        for image, masks in pairs.items()
    ]


def _case(source: Source, masks: tuple[Path | coco.Outlines, ...], settings: DataSettings) -> Case:
    return Case(source, masks, settings, split=names.folder_split(names.folder_of(source.name)))


def _from_coco(
    files: Sequence[Path],
    root: Path,
    sources: list[Source],
    settings: DataSettings,
    findings: Findings,
    required: bool,
) -> list[Case]:
    index, drawn, categories = SourceIndex(sources), defaultdict(list), {"background": None}
    for file in files:
        document = read_json(file)
        if not coco.is_coco(document):
            if required:
                raise InputError(f"{file}: this is no COCO file. Give a data folder or manifest.")
            continue
        outlines, used = coco.read_outlines(document, file)
        categories |= dict.fromkeys(used)
        for item in outlines:
            beside = (file.parent.relative_to(root) / item.image).as_posix()
            source = index.find(beside) or index.find(item.image)
            if source:
                drawn[source].append(item)
            elif not _is_ignored(item.image, settings):
                findings.problems.append(f"{file}: no one image is called {item.image}. Add it.")
    if len(categories) > 1:
        class_names = settings.class_names or tuple(categories)
        if unknown := set(list(categories)[1:]) - set(class_names):
            raise InputError(f"{files[0]}: class_names lacks {names.listing(sorted(unknown))}.")
        settings = replace(settings, class_names=class_names)
    return [_case(source, tuple(drawn[source]), settings) for source in sources]


def _find_manifest(path: Path, settings: DataSettings) -> tuple[Path, list[dict[str, str]]] | None:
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
        if file.suffix.lower() != ".csv" or file.name[0] == "." or _is_ignored(file.name, settings):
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


def _from_manifest(
    path: Path, rows: list[dict[str, str]], settings: DataSettings, findings: Findings
) -> list[Case]:
    cases: dict[str, Case] = {}
    for row in rows:
        image, mask = (row[column].replace("\\", "/") for column in ("image", "mask"))
        if not image:
            raise InputError(f"{path}, line {row['line']}: the image is blank. Fill it in.")
        file = path.parent / image
        name = Path(os.path.relpath(file, path.parent)).as_posix()
        if _is_ignored(name, settings):
            continue
        series = find_scans(file) if file.is_dir() else []
        source = Source(name, series[0].files if len(series) == 1 else (str(file),))
        earlier = cases.get(name) or _case(source, (), settings)
        masks = (
            tuple(dict.fromkeys((*earlier.masks, path.parent / mask))) if mask else earlier.masks
        )
        case = _with_row(replace(earlier, masks=masks), row, path)
        if name in cases:
            _require_agreement(earlier, case, path)
        cases[name] = case
    return list(cases.values())


def _with_split_file(cases: list[Case], path: Path, findings: Findings) -> list[Case]:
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


def _labelled(cases: list[Case], root: Path, findings: Findings) -> list[Case]:
    bare = [case.name for case in cases if not case.masks]
    withheld = [name for name in bare if name.startswith(_UNLABELLED_TEST_FOLDER)]
    if withheld:
        findings.notes.append(f"Left out, as they have no masks: {names.listing(withheld)}.")
    findings.problems += [
        f"{root / name}: this image has no mask. Add one (all black if nothing is there), say "
        "where the masks are with --masks, or leave it out with --ignore."
        for name in bare
        if not name.startswith(_UNLABELLED_TEST_FOLDER)
    ]
    return [case for case in cases if case.masks]


def _is_ignored(name: str, settings: DataSettings) -> bool:
    return any(
        name == pattern or fnmatch(name, pattern) or name.startswith(pattern.rstrip("/") + "/")
        for pattern in settings.ignore
    )


def _normalised(path: str) -> str:
    return unicodedata.normalize("NFC", path).replace("\\", "/").removeprefix("./")
