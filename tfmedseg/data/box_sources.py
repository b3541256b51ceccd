"""Finds the boxes of a folder that has no masks, and makes cases of them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from tfmedseg.data import names
from tfmedseg.data.box_classes import Found, with_classes
from tfmedseg.data.case import Case, Findings
from tfmedseg.data.manifest import SourceIndex
from tfmedseg.data.settings import DataSettings
from tfmedseg.errors import InputError
from tfmedseg.io import Source, find_scans, read_scan
from tfmedseg.io.boxes import Boxes
from tfmedseg.io.boxes_csv import read_box_table
from tfmedseg.io.boxes_mammography import is_osirix, read_mias, read_osirix
from tfmedseg.io.boxes_yolo import is_yolo, read_class_names, read_yolo
from tfmedseg.io.discover import is_dicom
from tfmedseg.io.read import decoding
from tfmedseg.parallel import ordered_map

_INBREAST_NAME = re.compile(r"\d{8}_([0-9a-f]{16})_MG_")
_MIAS_NAME = re.compile(r"mdb(\d{3})")


def find_boxes(
    files: Sequence[Path],
    root: Path,
    sources: list[Source],
    settings: DataSettings,
    findings: Findings,
) -> tuple[Found, list[Source]]:
    """The boxes in `files`, and the sources that can be used."""
    index = SourceIndex(sources)
    by_kind = {
        end: [f for f in files if f.suffix.lower() == end] for end in (".csv", ".txt", ".xml")
    }
    listed = [boxes for file in by_kind[".csv"] for boxes in read_box_table(file) or ()]
    for file in by_kind[".txt"]:
        films, unplaced = read_mias(file) if not index.find(file.stem) else ([], [])
        listed += films
        if lacking := [source for film in unplaced if (source := index.find(film))]:
            sources = [source for source in sources if source not in lacking]
            left_out = names.listing(source.name for source in lacking)
            findings.notes.append(f"Left out, as {file.name} does not place the mass: {left_out}.")
    listed = listed or [
        *_yolo_boxes(by_kind[".txt"], files, root, sources),
        *_osirix_boxes(by_kind[".xml"], sources),
    ]
    found, absent = match_boxes(listed, root, index)
    if absent and settings.ignore:
        absent = match_boxes(absent, root, SourceIndex(find_scans(root)))[1]
    if absent and len(found) < len(sources):
        findings.problems.append(
            f"{absent[0].path}: no one image is called {absent[0].image}, while other images have "
            "no boxes. Make the names agree (a spreadsheet may have dropped leading zeros)."
        )
    elif absent:
        missing = names.listing((boxes.image for boxes in absent), 3)
        findings.notes.append(f"{absent[0].path.name} lists images that are not here: {missing}.")
    elif found and (clear := [source for source in sources if source not in found]):
        listing = names.listing((source.name for source in clear), 3)
        if placing := next((b.path for b in listed if b.patient or b.split), None):
            findings.problems.append(
                f"{placing}: it gives patients or splits, but not for {listing}. Add a row for "
                "each normal image, with the box left blank."
            )
        findings.notes.append(f"{len(clear)} images have no boxes and count as normal: {listing}.")
        found |= {source: Boxes(listed[0].path, source.name) for source in clear}
    return found, sources


def match_boxes(listed: list[Boxes], root: Path, index: SourceIndex) -> tuple[Found, list[Boxes]]:
    found: Found = {}
    absent = []
    for boxes in listed:
        source = find_image(boxes.image, boxes.path, root, index)
        if source in found:
            raise InputError(
                f"{boxes.path}: {boxes.image} also has boxes in {found[source].name}. Choose one "
                "file with --masks, and spell each image one way."
            )
        if source:
            found[source] = boxes
        else:
            absent.append(boxes)
    return found, absent


def find_image(written: str, file: Path, root: Path, index: SourceIndex) -> Source | None:
    beside = (file.parent.relative_to(root) / written).as_posix()
    base = names.base_of(written.replace("\\", "/"))
    return index.find(beside) or index.find(written) or index.find(base)


def box_cases(
    found: Found, sources: list[Source], settings: DataSettings, findings: Findings
) -> list[Case]:
    found, class_names = with_classes(found, settings, findings)
    settings = replace(settings, class_names=class_names, mask_values=None)
    is_split = len({boxes.path for boxes in found.values()}) > 1

    def case_of(source: Source) -> Case | InputError:
        if source not in found:
            return Case.found(source, (), settings)
        boxes = found[source]
        try:
            case = Case.found(source, (boxes.sized(_shape_of(source)),), settings)
        except InputError as error:
            return error
        is_named = is_split and boxes.path.suffix.lower() in (".csv", ".json")
        split = case.split or (names.folder_split(boxes.path.stem) if is_named else None)
        if boxes.split is not None and not (split := names.SPLIT_WORDS.get(boxes.split)):
            return InputError(
                f'{boxes.name}: the split "{boxes.split}" is unknown. Write train, val or test.'
            )
        return replace(case, split=split, group=boxes.patient or _patient_of(source))

    outcomes = list(ordered_map(case_of, sources))
    findings.problems += [str(item) for item in outcomes if isinstance(item, InputError)]
    return [item for item in outcomes if isinstance(item, Case)]


def _yolo_boxes(
    texts: list[Path], files: Sequence[Path], root: Path, sources: list[Source]
) -> Iterator[Boxes]:
    """`labels/a.txt` belongs to `images/a.jpg`, and `a.txt` to the `a.jpg` beside it."""

    def place(stem: str) -> tuple[str, ...]:
        *folders, base = stem.split("/")
        return *(name for name in folders if name.lower() not in ("images", "labels")), base

    placed, index = {place(source.stem): source for source in sources}, SourceIndex(sources)
    owners = {
        file: placed.get(place(file.relative_to(root).as_posix()[:-4])) or index.find(file.stem)
        for file in texts
    }
    if any(owner and is_yolo(file) for file, owner in owners.items()):
        class_names = read_class_names(list(files))
        for file, owner in owners.items():
            if owner or is_yolo(file):
                yield read_yolo(file, owner.name if owner else file.stem, class_names)


def _osirix_boxes(files: list[Path], sources: list[Source]) -> Iterator[Boxes]:
    """INbreast names a file by the number that its image's name starts with."""
    by_number = {names.base_of(source.stem).partition("_")[0]: source.name for source in sources}
    for file in filter(is_osirix, files):
        yield read_osirix(file, by_number.get(file.stem, file.stem))


def _shape_of(source: Source) -> tuple[int, int]:
    path = Path(source.files[0])
    if len(source.files) == 1 and is_dicom(path):
        from tfmedseg.io.dicom import read_header

        with decoding(path):
            header = read_header(path)
        return header.Rows, header.Columns
    height, width = read_scan(source).shape[-2:]
    return height, width


def _patient_of(source: Source) -> str | None:
    """INbreast's names hold the patient. MIAS numbers a woman's two films in a row."""
    name = names.base_of(source.stem)
    if match := _INBREAST_NAME.match(name):
        return match[1]
    match = _MIAS_NAME.fullmatch(name)
    return f"mdb pair {(int(match[1]) + 1) // 2}" if match else None
