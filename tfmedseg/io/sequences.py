"""Joins the files that hold one case's sequences, by their names and never by their order."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from tfmedseg.errors import InputError
from tfmedseg.io.discover import NIFTI_SUFFIXES, Source
from tfmedseg.io.scan import Scan

# BraTS has spelled them in two ways, and the Decathlon in a third.
_SYNONYMS = {
    **dict.fromkeys(("t1n", "t1w"), "t1"),
    **dict.fromkeys(("t1c", "t1gd"), "t1ce"),
    "t2w": "t2",
    **dict.fromkeys(("t2f", "t2flair"), "flair"),
}
KNOWN = frozenset({*_SYNONYMS.values(), "adc", "dwi", "hbv", "pd", "swi", "ct", "pet", "suv"})
_LAST_WORD = re.compile(r"(?:(.*)[_ .-])?([^_ .-]+)", re.DOTALL)
_MILLIMETRE_TOLERANCE = 0.01


def canonical(name: str) -> str:
    word = re.sub(r"[\W_]", "", name).casefold()
    return _SYNONYMS.get(word, word)


def named_sequences(sources: Iterable[Source]) -> tuple[str, ...]:
    """The well-known sequences in these names, if any case has more than one."""
    by_case: dict[str, set[str]] = defaultdict(set)
    for source in filter(_is_volume, sources):
        case, word = _case_and_word(source)
        by_case[case] |= {word} & KNOWN
    is_split = any(len(own) > 1 for own in by_case.values())
    return tuple(sorted(set().union(*by_case.values()))) if is_split else ()


def join_sequences(
    sources: Sequence[Source], wanted: Sequence[str], numbered: Sequence[str] = ()
) -> tuple[list[Source], list[Source]]:
    """Each case as one source, and the files that lie beside a case but are not `wanted`.

    Args:
        numbered: What nnU-Net's `_0000`, `_0001` and so on stand for.
    """
    meaning = {f"{index:04d}": canonical(name) for index, name in enumerate(numbered)}
    keys = [canonical(name) for name in wanted]
    cases: dict[str, dict[str, list[Source]]] = defaultdict(lambda: defaultdict(list))
    rest = []
    for source in sources:
        case, word = _case_and_word(source)
        if _is_volume(source) and (word := meaning.get(word, word)) in keys:
            cases[case][word].append(source)
        else:
            rest.append(source)
    joined = []
    for case, found in cases.items():
        parts = tuple((name, tuple(found[key])) for name, key in zip(wanted, keys, strict=True))
        files = tuple(file for _, own in parts for part in own for file in part.files)
        joined.append(Source(f"{case}{'image' * (case[-1:] in '/')}.nii.gz", files, parts))
    beside = {source for source in rest if _case_and_word(source)[0] in cases}
    return sorted([*joined, *(s for s in rest if s not in beside)]), sorted(beside)


def only_part(source: Source, name: str, found: Sequence[Source]) -> Source:
    if len(found) == 1:
        return found[0]
    fault = f"is in {' and '.join(part.name for part in found)}" if found else "is missing"
    raise InputError(
        f"{source.files[0]}: this case's {name} sequence {fault}. Give each case one file for "
        f"each of {', '.join(name for name, _ in source.parts)}, named as in "
        f"CASE_{name}.nii.gz, and give their folder."
    )


def stacked(scans: Mapping[str, Scan]) -> Scan:
    """One scan with a channel for each sequence, on the first one's grid."""
    if not scans:
        raise InputError("No sequence is given. Name a file for each.")
    first, *others = scans.values()
    channels = []
    for scan in scans.values():
        pixels = on_same_grid(scan.pixels, scan.affine, first, scan.name)
        if pixels.shape != (*first.shape, 1):
            raise InputError(
                f"{scan.name}: it is not one volume of the size of {first.name}. Register and "
                "resample a case's sequences onto one grid."
            )
        channels.append(pixels)
    files = tuple(file for scan in others for file in scan.files)
    pixels = np.concatenate(channels, axis=-1)
    return replace(first, pixels=pixels, sequences=tuple(scans), other_files=files)


def on_same_grid(
    values: np.ndarray, affine: np.ndarray | None, scan: Scan, name: str
) -> np.ndarray:
    """Reorders a volume's axes where both affines show the same grid; else they must match."""
    if affine is None or scan.affine is None or values.ndim < 3:
        return values
    from nibabel import orientations

    turn = orientations.ornt_transform(
        orientations.io_orientation(affine), orientations.io_orientation(scan.affine)
    )
    turned = affine @ orientations.inv_ornt_aff(turn, values.shape[:3])
    if not np.allclose(turned, scan.affine, rtol=1e-4, atol=_MILLIMETRE_TOLERANCE):
        raise InputError(
            f"{name}: its geometry (origin, spacing or orientation) differs from that of "
            f"{scan.name}. Resample it onto that grid."
        )
    return np.asarray(orientations.apply_orientation(values, turn))


def in_order(scan: Scan, wanted: Sequence[str], channels: int) -> np.ndarray:
    """The pixels with a model's sequences as channels. Unnamed ones are taken as they lie."""
    own = [canonical(name) for name in scan.sequences]
    if own and wanted:
        if missing := [name for name in wanted if canonical(name) not in own]:
            raise InputError(f"{scan.name}: the sequence {missing[0]} is missing. Add it.")
        order = [own.index(canonical(name)) for name in wanted]
        return scan.pixels if order == list(range(len(own))) else scan.pixels[..., order]
    if len(wanted) == 1 and scan.files:
        word = _case_and_word(Source(scan.files[0].name, ()))[1]
        if word in KNOWN - {canonical(wanted[0])}:
            raise InputError(
                f"{scan.name}: this is {word}, and the model takes {wanted[0]}. Give that."
            )
    if scan.pixels.shape[-1] != channels:
        listed = f" ({', '.join(wanted)}, as in CASE_{wanted[0]}.nii.gz)" if wanted else ""
        raise InputError(
            f"{scan.name}: it holds {scan.pixels.shape[-1]} sequences, and the model takes "
            f"{channels}{listed}. Give the folder that holds just those."
        )
    return scan.pixels


def _is_volume(source: Source) -> bool:
    return len(source.files) > 1 or source.name.lower().endswith(NIFTI_SUFFIXES)


def _case_and_word(source: Source) -> tuple[str, str]:
    folder, slash, base = source.stem.rpartition("/")
    match = _LAST_WORD.fullmatch(
        re.sub(r"(?i)(?<=t2)[_-](?=flair$)|(?<=t1)[_-](?=ce$|gd$)", "", base)
    )
    case, word = match.groups() if match else (base, "")
    return f"{folder}{slash}{case or ''}", canonical(word)


def is_sequence(source: Source) -> bool:
    return _case_and_word(source)[1] in KNOWN


def listed_sequences(document: object, path: Path) -> list[str] | None:
    """The channels that a `dataset.json` names, in the words of nnU-Net or the Decathlon."""
    keys = ("channel_names", "modality", "sequences")
    listed = (
        next(filter(None, map(document.get, keys)), None) if isinstance(document, dict) else None
    )
    if not isinstance(listed, dict):
        return [str(name) for name in listed] if isinstance(listed, list) else None
    if listed.keys() != set(map(str, range(len(listed)))):
        raise InputError(f"{path}: its channels must be numbered 0, 1 and so on. Correct them.")
    names = [listed[str(index)] for index in range(len(listed))]
    if not all(isinstance(name, str) and canonical(name) for name in names):
        raise InputError(f'{path}: each channel needs a name, such as "T1" or "CT". Add them.')
    # nnU-Net lets a name stand for a normalisation, which several channels may share.
    is_distinct = len(set(map(canonical, names))) == len(names)
    return names if is_distinct else [f"{name}{index}" for index, name in enumerate(names)]


def count_numbered(sources: Iterable[Source]) -> int:
    """One more than the highest `_0000` that ends a name."""
    words = (_case_and_word(source)[1] for source in sources)
    return max((int(word) + 1 for word in words if re.fullmatch("[0-9]{4}", word)), default=0)
