"""What a data folder cannot say by its layout: `dataset.json`, or the same as arguments."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from tfmedseg.errors import InputError, TfmedsegError, UsageError
from tfmedseg.io.scan import is_pixel_size, spacing_from
from tfmedseg.io.sequences import canonical, listed_sequences
from tfmedseg.io.tables import read_json

SETTINGS_FILE = "dataset.json"


@dataclass(frozen=True)
class DataSettings:
    """Every field is optional.

    Attributes:
        masks: The folder that holds the masks, or a COCO file, below the data folder.
        class_names: Background first.
        mask_values: From a grey level, palette index or `#rrggbb` to a class's number or name.
            `*` stands for every other value but 0.
        pixel_size: In millimetres: one number, or one for each axis. It overrides the files'.
        patient_pattern: A regular expression whose first group finds the patient in a path.
        ignore: Glob patterns of paths to leave out.
        sequences: Which of a volume's sequences to use. Where nothing names them, their names.
        channel_names: From `dataset.json`: what `_0000`, `_0001` and a 4D file's channels are.
    """

    masks: str | None = None
    class_names: Sequence[str] | None = None
    mask_values: Mapping[Any, int | str] | None = None
    pixel_size: float | Sequence[float] | None = None
    patient_pattern: str | None = None
    ignore: Sequence[str] = ()
    sequences: Sequence[str] | None = None
    channel_names: Sequence[str] | None = None

    def ignores(self, name: str) -> bool:
        return any(
            name == pattern or fnmatch(name, pattern) or name.startswith(pattern.rstrip("/") + "/")
            for pattern in self.ignore
        )

    def spacing(self, rank: int) -> tuple[float, ...] | None:
        if self.pixel_size is None:
            return None
        return spacing_from(self.pixel_size, rank)


def load_settings(root: Path, given: Mapping[str, Any]) -> DataSettings:
    """The folder's `dataset.json`, overridden by what the caller gives."""
    given = {key: value for key, value in given.items() if value is not None}
    _validate(given, "The call", UsageError)
    path = root / SETTINGS_FILE
    stored = _read_settings(path) if path.is_file() else {}
    _validate(stored, str(path), InputError)
    return DataSettings(**{**stored, **given})


def _read_settings(path: Path) -> dict[str, Any]:
    document = read_json(path)
    if not isinstance(document, dict):
        raise InputError(f'{path}: expected an object such as {{"masks": "labels"}}.')
    labels = document.get("labels")
    if isinstance(labels, dict):
        # The Decathlon and nnU-Net use the same file name, with many keys of their own.
        own = {key: document[key] for key in document.keys() & _EXPECTED.keys() - {"channel_names"}}
        document = {
            **_from_labels(labels, path),
            "channel_names": listed_sequences(document, path),
            **own,
        }
    return {key: value for key, value in document.items() if value is not None}


def _from_labels(labels: dict[str, Any], path: Path) -> dict[str, Any]:
    try:
        pairs = sorted(
            (int(key), str(value)) if key.isdigit() else (int(str(value).removesuffix(".0")), key)
            for key, value in labels.items()
        )
    except ValueError as error:
        raise InputError(
            f'{path}: "labels" must pair each class with one number. '
            "Overlapping regions are not read; name each value of the masks instead."
        ) from error
    if "ignore" in labels:
        raise InputError(
            f'{path}: "ignore" in "labels" marks voxels that nobody labelled, and partly labelled '
            "scans are not read. Label them, or rename it to learn it as a class."
        )
    return {"class_names": [name for _, name in pairs], "mask_values": dict(pairs)}


def _are_texts(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(item, str) for item in value)


def _is_pattern(value: Any) -> bool:
    try:
        return bool(re.compile(value).groups)
    except (re.error, TypeError):
        return False


_EXPECTED = {
    "masks": ("a folder's or COCO file's path", lambda value: isinstance(value, str)),
    "class_names": (
        "a list of two or more different names, background first",
        lambda value: _are_texts(value) and len(set(value)) == len(value) > 1,
    ),
    "mask_values": (
        'a mapping such as {"0": 0, "128": 1, "255": 2}',
        lambda value: (
            isinstance(value, Mapping) and all(type(to) in (int, str) for to in value.values())
        ),
    ),
    "pixel_size": ("millimetres, as positive numbers", is_pixel_size),
    "patient_pattern": ("a regular expression with a group", _is_pattern),
    "sequences": (
        "a list of different names",
        lambda value: _are_texts(value) and len(set(map(canonical, value))) == len(value) > 0,
    ),
    "channel_names": ("a list of names", _are_texts),
    "ignore": ("a list of glob patterns", _are_texts),
}


def _validate(values: Mapping[str, Any], origin: str, error: type[TfmedsegError]) -> None:
    for key, value in values.items():
        if key not in _EXPECTED:
            raise error(f'{origin}: unknown setting "{key}". Use {", ".join(_EXPECTED)}.')
        expected, is_valid = _EXPECTED[key]
        if not is_valid(value):
            raise error(f'{origin}: "{key}" must be {expected}, not {value!r}.')
