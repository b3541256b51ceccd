"""Pairs images with masks by their names and folders."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tfmedseg.data import names
from tfmedseg.data.case import Findings
from tfmedseg.errors import InputError
from tfmedseg.io import Source
from tfmedseg.io.masks import read_mask, to_rgb

_SAMPLES_PER_FOLDER = 3
_MOST_MASK_LEVELS = 16
_MOST_NAMESAKES = 8
_FIRST_CHANNEL = "0000."  # nnU-Net ends an image's name so, but not its mask's.


class _Mask(NamedTuple):
    source: Source
    keys: tuple[str, ...]
    # Masks of one origin are parts of one truth; two origins are two opinions.
    origin: str
    is_guessed: bool = False


def pair_by_name(
    sources: Sequence[Source], mask_folder: str | None, findings: Findings
) -> dict[Source, list[Source]]:
    """Every image with its masks; an image that has none maps to an empty list."""
    images, masks = _sort_roles(_with_labelled_slices(sources), mask_folder)
    found, orphans = _match(images, masks)
    if orphans:
        listed = names.listing(mask.source.name for mask in orphans)
        findings.notes.append(f"{len(orphans)} masks belong to no one image: {listed}.")
    return _choose_origin(found, mask_folder, findings)


def pair_masks(images: Sequence[Source], masks: Sequence[Source]) -> dict[Source, list[Source]]:
    """The same for files whose roles are known. An image with rival masks gets none."""
    found, _ = _match(images, [_as_mask(mask) for mask in masks])
    return {
        image: [mask.source for mask in own] if len({mask.origin for mask in own}) == 1 else []
        for image, own in found.items()
    }


def _match(
    images: Sequence[Source], masks: list[_Mask]
) -> tuple[dict[Source, list[_Mask]], list[_Mask]]:
    found: dict[Source, list[_Mask]] = {image: [] for image in images}
    for nearness in map(cache, _NEARNESS):
        index = defaultdict(list)
        for image in images if masks else ():
            index[nearness(names.folder_of(image.name)), _key(image)].append(image)
        unmatched = []
        for mask in masks:
            place = nearness(names.folder_of(mask.source.name))
            owners = next((index[place, key] for key in mask.keys if (place, key) in index), [])
            if 1 < len(owners) <= _MOST_NAMESAKES:
                stem = names.base_of(mask.source.stem)
                owners = [owner for owner in owners if _is_spelled_in(owner, stem)]
            if len(owners) == 1:
                found[owners[0]].append(mask)
            else:
                unmatched.append(mask)
        masks = unmatched
    # Last, a name that only one image has, unless the folders name different splits or cases.
    namesakes = defaultdict(list)
    for image in images if masks else ():
        namesakes[_key(image)].append(image)
    orphans = []
    for mask in masks:
        owners = next((namesakes[key] for key in mask.keys if key in namesakes), [])
        if len(owners) == 1 and not _contradict(owners[0], mask.source):
            found[owners[0]].append(mask)
        else:
            orphans.append(mask)
    numbered = None if any(found.values()) else _by_numbers(images, orphans)
    return (numbered, []) if numbered else (found, orphans)


def _contradict(image: Source, mask: Source) -> bool:
    (own, own_split), (other, split) = (_marks(names.folder_of(s.name)) for s in (image, mask))
    shared = min(len(own), len(other))
    return own[:shared] != other[:shared] or bool(own_split and split and own_split != split)


def _by_numbers(images: Sequence[Source], masks: list[_Mask]) -> dict[Source, list[_Mask]] | None:
    """For names that share only numbers (`bus_01` and `roi_1`), if those pair every file."""

    def numbers(source: Source) -> tuple[int, ...]:
        return tuple(
            int(word) for word in names.words(names.base_of(source.stem)) if word.isdigit()
        )

    owners = {numbers(image): image for image in images}
    partners = {numbers(mask.source): mask for mask in masks}
    if not len(images) == len(masks) == len(owners) > 1 or owners.keys() != partners.keys():
        return None
    if any(_contradict(owners[key], partners[key].source) for key in owners):
        return None
    return {owners[key]: [partners[key]] for key in owners}


def _with_labelled_slices(sources: Sequence[Source]) -> list[Source]:
    """A DICOM series whose slices have masks of their own is a set of images."""
    keys = {_key(source) for source in sources if len(source.files) == 1}

    def opened(series: Source) -> list[Source]:
        folder = re.sub(r"_series\d+$", "", series.name)
        slices = [Source(f"{folder}/{Path(file).name}", (file,)) for file in series.files]
        return slices if all(_key(one) in keys for one in slices) else [series]

    return [one for s in sources for one in (opened(s) if len(s.files) > 1 else [s])]


@lru_cache(maxsize=1 << 16)
def _key(source: Source) -> str:
    return names.identity(names.words(names.base_of(source.stem)))


def _is_spelled_in(image: Source, mask_stem: str) -> bool:
    """Tells `a-1` from `a_1` and `-1` from `1`, whose words are the same."""
    stem = names.base_of(image.stem)
    return mask_stem == stem or mask_stem.startswith(f"{stem}_")


def _as_mask(source: Source) -> _Mask:
    stem = names.words(names.base_of(source.stem))
    is_numbered = len(stem) > 2 and stem[-1].isdigit() and stem[-2] in names.MASK_WORDS
    keys = (names.identity(stem[:-1]),) * is_numbered + (
        _key(source),
        _key(source) + _FIRST_CHANNEL,
    )
    affix = "_".join(word for word in stem if word in names.AFFIX_WORDS)
    pattern = (f"*{affix}*" if affix else "*") + source.name[len(source.stem) :].lower()
    return _Mask(source, keys, f"{names.folder_of(source.name) or '.'}/{pattern}")


def _sort_roles(
    sources: Sequence[Source], mask_folder: str | None
) -> tuple[list[Source], list[_Mask]]:
    def mask_words(source: Source) -> int:
        return len(names.MASK_WORDS.intersection(names.words(names.base_of(source.stem))))

    plainest: dict[tuple[str, str], int] = {}
    for source in sources:
        place = names.folder_of(source.name), _key(source)
        plainest[place] = min(plainest.get(place, 99), mask_words(source))
    candidates = [_as_mask(source) for source in sources]
    beside_image = {
        mask.source
        for mask in candidates
        for key in mask.keys
        if plainest.get((names.folder_of(mask.source.name), key), 99) < mask_words(mask.source)
    }
    mixed_folders = {names.folder_of(source.name) for source in beside_image}

    # What every path starts with, such as `Kvasir-SEG/`, tells no file from another.
    shared = len(posixpath.commonpath([names.folder_of(s.name) for s in sources] or [""]))
    images, masks = [], []
    for candidate in candidates:
        source, folder = candidate.source, names.folder_of(candidate.source.name)
        role = None if folder in mixed_folders else names.folder_role(folder[shared:])
        if _is_below(folder, mask_folder) or role == "mask" or (not role and mask_words(source)):
            masks.append(candidate)
        else:
            images.append(source)
    guessed = _mask_like_twins(images)
    masks += [
        _as_mask(image)._replace(is_guessed=True)
        for image in images
        if names.folder_of(image.name) in guessed
    ]
    return [image for image in images if names.folder_of(image.name) not in guessed], masks


def _is_below(folder: str, mask_folder: str | None) -> bool:
    if not mask_folder:
        return False
    wanted = mask_folder.replace("\\", "/").removeprefix("./").strip("/")
    return f"/{wanted}/" in f"/{folder}/"


def _mask_like_twins(images: Sequence[Source]) -> set[str]:
    """Folders that repeat another's file names and whose pixels look like labels."""
    repeats = Counter(_key(image) for image in images)
    twins = defaultdict(list)
    for image in images:
        folder = names.folder_of(image.name)
        if repeats[_key(image)] > 1:
            twins[folder].append(image)
    if len(twins) < 2:
        return set()
    flat = {
        folder
        for folder, files in twins.items()
        if names.folder_role(folder) != "image"
        and all(map(_looks_like_labels, files[:_SAMPLES_PER_FOLDER]))
    }
    return flat if len(flat) < len(twins) else set()


def _looks_like_labels(source: Source) -> bool:
    try:
        mask = read_mask(source)
    except InputError:  # The survey names it, as an image or as a mask.
        return True
    if not mask.is_lossy and len(np.unique(mask.values)) <= _MOST_MASK_LEVELS:
        return True
    levels = to_rgb(mask.values).max(axis=-1)
    return bool(
        levels.min() == 0
        and np.mean((levels < 16) | (levels == levels.max()) | (levels > 239)) > 0.95
    )


def _choose_origin(
    found: dict[Source, list[_Mask]], mask_folder: str | None, findings: Findings
) -> dict[Source, list[Source]]:
    pairs, passed_over, rivals = {}, set(), set()
    for image, masks in found.items():
        if mask_folder:
            kept = [m for m in masks if _is_below(names.folder_of(m.source.name), mask_folder)]
        else:
            kept = [mask for mask in masks if not mask.is_guessed] or masks
            passed_over |= {mask.origin for mask in masks if mask not in kept}
        origins = {mask.origin for mask in kept}
        rivals |= origins if len(origins) > 1 else set()
        pairs[image] = [mask.source for mask in kept]
    if not mask_folder:
        # Filling gaps from a folder that lost elsewhere would mix two kinds of label.
        for image, masks in found.items():
            if masks and all(mask.origin in passed_over for mask in masks):
                pairs[image] = []
    if passed_over:
        findings.notes.append(
            f"{names.listing(sorted(passed_over))} also looks like masks and is not used. "
            "Choose it with --masks."
        )
    if rivals:
        findings.problems.append(
            f"Masks for the same images are in {names.listing(sorted(rivals))}. Choose with "
            '--masks FOLDER or --ignore PATTERN ("masks" or "ignore" in dataset.json).'
        )
    return pairs


def _marks(part: str) -> tuple[tuple[str, ...], str | None]:
    """What twin folders share whatever they are called: `Slide_01` and `GT_01`."""
    return tuple(word for word in names.words(part) if word.isdigit()), names.folder_split(part)


# From the closest relation between an image's folder and its mask's to the loosest.
_NEARNESS: list[Callable[[str], Hashable]] = [
    lambda folder: folder,
    lambda folder: names.identity(names.words(folder)),
    lambda folder: (names.folder_of(folder), _marks(names.base_of(folder))),
    lambda folder: (_marks(folder.partition("/")[0]), folder.partition("/")[2]),
    _marks,
]
