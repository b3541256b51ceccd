"""From a folder, manifest or COCO file to cases."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tfmedseg.data import names
from tfmedseg.data.case import Case, Findings
from tfmedseg.data.manifest import SourceIndex, find_manifest, from_manifest, with_split_file
from tfmedseg.data.pairing import pair_by_name
from tfmedseg.data.settings import SETTINGS_FILE, DataSettings
from tfmedseg.errors import InputError
from tfmedseg.io import Source, coco, find_scans
from tfmedseg.io.discover import walk
from tfmedseg.io.tables import read_json

SPLIT_FILE = "split.csv"
_UNLABELLED_TEST_FOLDER = "imagesTs/"


def find_cases(path: Path, settings: DataSettings, findings: Findings) -> list[Case]:
    root = path if path.is_dir() else path.parent
    if not path.exists():
        raise InputError(f"{path}: there is no such folder or file. Check the path.")
    manifest = find_manifest(path, settings)
    if manifest:
        cases = from_manifest(*manifest, settings, findings)
    else:
        sources = [source for source in find_scans(root) if not settings.ignores(source.name)]
        cases = _from_folder(path, root, sources, settings, findings)
    if not cases and not findings.problems:
        raise InputError(f"{path}: no images were found. Give a folder of images and masks.")
    split_file = next((p for p in root.iterdir() if p.name.lower() == SPLIT_FILE), None)
    if split_file and not (manifest and manifest[0] == split_file):
        cases = with_split_file(cases, split_file, findings)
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
            file for file in documents if not settings.ignores(str(file.relative_to(root)))
        ]
        return _from_coco(documents, root, list(pairs), settings, findings, required=False)
    return [
        Case.found(image, tuple(Path(mask.files[0]) for mask in masks), settings)
        for image, masks in pairs.items()
    ]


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
            elif not settings.ignores(item.image):
                findings.problems.append(f"{file}: no one image is called {item.image}. Add it.")
    if len(categories) > 1:
        class_names = settings.class_names or tuple(categories)
        if unknown := set(list(categories)[1:]) - set(class_names):
            raise InputError(f"{files[0]}: class_names lacks {names.listing(sorted(unknown))}.")
        settings = replace(settings, class_names=class_names)
    return [Case.found(source, tuple(drawn[source]), settings) for source in sources]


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
