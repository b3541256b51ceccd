"""From a folder, manifest or annotation file to cases."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from tfmedseg.data import names
from tfmedseg.data.box_sources import box_cases, find_boxes, find_image, match_boxes
from tfmedseg.data.case import Case, Findings
from tfmedseg.data.manifest import (
    SourceIndex,
    find_manifests,
    from_manifests,
    require_all_listed,
    with_split_file,
)
from tfmedseg.data.pairing import pair_by_name
from tfmedseg.data.sequences import sources_of
from tfmedseg.data.settings import SETTINGS_FILE, DataSettings
from tfmedseg.errors import InputError
from tfmedseg.io import Source, coco
from tfmedseg.io.boxes_csv import read_box_table
from tfmedseg.io.discover import walk
from tfmedseg.io.signature import REGIONS_FILE
from tfmedseg.io.tables import read_json

_SPLIT_FILES = ("split.csv", "splits.csv")
_SEQUENCE_HINT = " If it is one of a case's sequences, end its name with that, or give --sequences."
_UNLABELLED_TEST_FOLDER = "imagesTs/"


def find_cases(path: Path, settings: DataSettings, findings: Findings) -> list[Case]:
    root = path if path.is_dir() else path.parent
    if not path.exists():
        raise InputError(f"{path}: there is no such folder or file. Check the path.")
    sources = sources_of(root, settings)
    sources = _without_outputs(sources, root, settings, findings)
    is_box_table = path.is_file() and path.suffix.lower() == ".csv" and read_box_table(path)
    manifests = {} if is_box_table else find_manifests(path, settings)
    if manifests:
        cases = from_manifests(manifests, sources, settings)
        if path.is_dir():
            require_all_listed(cases, sources, next(iter(manifests)), findings)
    else:
        cases = _from_folder(path, root, sources, settings, findings)
    if not cases and not findings.problems:
        raise InputError(f"{path}: no images were found. Give a folder of images and masks.")
    beside = [
        p for p in sorted(root.iterdir()) if p not in manifests and not settings.ignores(p.name)
    ]
    if split_file := next((p for p in beside if p.name.lower() in _SPLIT_FILES), None):
        cases = with_split_file(cases, split_file, findings)
    lists = [p.name for p in beside if p.suffix in (".txt", ".csv") and names.folder_split(p.stem)]
    if lists and path.is_dir() and not any(case.split for case in cases):
        findings.problems.append(
            f"{root}: {names.listing(lists)} seem to hold a split, in a form that is not read. "
            "Write it as split.csv (image,split), or have one drawn by passing them to --ignore."
        )
    return _labelled(cases, root, findings)


def _without_outputs(
    sources: list[Source], root: Path, settings: DataSettings, findings: Findings
) -> list[Source]:
    """`predict --out DATA/predicted` must not turn its masks into images or truth."""
    holders = {names.folder_of(source.name) for source in sources}
    folders = {own for holder in holders for own in PurePosixPath(holder, "file").parents[:-1]}
    outputs = {
        str(folder)
        for folder in folders - {PurePosixPath(settings.masks or "")}
        if (root / folder / REGIONS_FILE).exists() and folder.name.lower() not in names.MASK_WORDS
    }
    if outputs:
        findings.notes.append(f"Left out, as outputs of predict: {names.listing(sorted(outputs))}.")
    starts = tuple(f"{folder}/" for folder in outputs)
    return [source for source in sources if not source.name.startswith(starts)]


def _from_folder(
    path: Path, root: Path, sources: list[Source], settings: DataSettings, findings: Findings
) -> list[Case]:
    named = root / settings.masks if settings.masks else None
    if path.is_file() or (named and named.is_file()):
        return _from_annotations([named or path], root, sources, settings, findings, required=True)
    pairs = pair_by_name(sources, settings.masks, findings)
    if not any(pairs.values()):
        files = [
            Path(folder, name)
            for folder, listed in walk(named if named and named.is_dir() else root)
            for name in listed
            if name != SETTINGS_FILE
        ]
        files = [file for file in files if not settings.ignores(str(file.relative_to(root)))]
        cases = _from_annotations(files, root, list(pairs), settings, findings, required=False)
        if named and not any(case.masks for case in cases):
            raise InputError(f"{named}: no masks there match an image. Check the masks setting.")
        return cases
    return [
        Case.found(image, tuple(m if m.files[1:] else Path(m.files[0]) for m in masks), settings)
        for image, masks in pairs.items()
    ]


def _from_annotations(
    files: Sequence[Path],
    root: Path,
    sources: list[Source],
    settings: DataSettings,
    findings: Findings,
    required: bool,
) -> list[Case]:
    """Outlines in COCO's format if there are some; else boxes, in any."""
    documents = {file: read_json(file) for file in files if file.suffix.lower() == ".json"}
    documents = {file: document for file, document in documents.items() if coco.is_coco(document)}
    if any(map(coco.has_outlines, documents.values())):
        return _from_coco(documents, root, sources, settings, findings)
    if documents:
        listed = [boxes for item in documents.items() for boxes in coco.read_boxes(*item)]
        found, absent = match_boxes(listed, root, SourceIndex(sources))
        findings.problems += [
            f"{boxes.path}: no one image is called {boxes.image}. Add it."
            for boxes in absent
            if not settings.ignores(boxes.image)
        ]
    else:
        found, sources = find_boxes(files, root, sources, settings, findings)
    if required and not (found or documents or findings.problems):
        raise InputError(
            f"{files[0]}: this is no COCO file or table of boxes. Give a data folder or manifest."
        )
    return box_cases(found, sources, settings, findings)


def _from_coco(
    documents: Mapping[Path, Any],
    root: Path,
    sources: list[Source],
    settings: DataSettings,
    findings: Findings,
) -> list[Case]:
    index, categories = SourceIndex(sources), {"background": None}
    drawn: dict[Source, list[coco.Outlines]] = defaultdict(list)
    for file, document in documents.items():
        outlines, used = coco.read_outlines(document, file)
        categories |= dict.fromkeys(used)
        for item in outlines:
            source = find_image(item.image, file, root, index)
            if source and drawn[source]:
                raise InputError(
                    f"{file}: {source.name} is also outlined in {drawn[source][0].path}. Choose "
                    "one file with --masks."
                )
            if source:
                drawn[source].append(item)
            elif not settings.ignores(item.image):
                findings.problems.append(f"{file}: no one image is called {item.image}. Add it.")
    if len(categories) > 1:
        class_names = settings.class_names or tuple(categories)
        if unknown := set(list(categories)[1:]) - set(class_names):
            raise InputError(f"{file}: class_names lacks {names.listing(sorted(unknown))}.")
        settings = replace(settings, class_names=class_names)
    cases = [Case.found(source, tuple(drawn[source]), settings) for source in sources]
    if len({item.path for own in drawn.values() for item in own}) < 2:
        return cases
    named = {source: names.folder_split(own[0].path.stem) for source, own in drawn.items() if own}
    return [replace(case, split=case.split or named.get(case.source)) for case in cases]


def _labelled(cases: list[Case], root: Path, findings: Findings) -> list[Case]:
    bare = [case.name for case in cases if not case.masks]
    withheld = [name for name in bare if name.startswith(_UNLABELLED_TEST_FOLDER)]
    if withheld:
        findings.notes.append(f"Left out, as they have no masks: {names.listing(withheld)}.")
    findings.problems += [
        f"{root / name}: this image has no mask. Add one (all black if nothing is there), say "
        "where the masks are with --masks or a manifest, or leave it out with --ignore."
        + _SEQUENCE_HINT
        * name.lower().endswith((".nii", ".nii.gz"))
        for name in bare
        if not name.startswith(_UNLABELLED_TEST_FOLDER)
    ]
    return [case for case in cases if case.masks]
