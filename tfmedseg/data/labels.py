"""Decides, once for a whole data set, which class each mask value means."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np

from tfmedseg.data.mask_values import (
    JPEG_NOISE,
    MAX_CLASSES,
    WHITES,
    MaskSummary,
    brightness_of,
    distinct_values,
    rounded,
    summarise,
)
from tfmedseg.data.names import listing
from tfmedseg.data.settings import DataSettings
from tfmedseg.errors import InputError
from tfmedseg.io.masks import COLOUR, StoredMask, colour_value, describe_value, to_rgb

UNNAMED_CLASSES = ("background", "lesion")
_MOST_GUESSED_CLASSES = 32
_REMEDY = 'Map the values with --mask-values ("mask_values" in dataset.json), e.g. 128=1,255=2'


@dataclass(frozen=True)
class LabelMap:
    """From stored values to class indices. `other` is the class of any unlisted value."""

    class_names: tuple[str, ...]
    classes: Mapping[float, int] = field(default_factory=dict)
    by_colour: bool = False
    other: int | None = None

    def apply(self, masks: Sequence[StoredMask]) -> np.ndarray:
        """The union of the masks, as uint8 class indices."""
        return np.maximum.reduce([self._apply(mask) for mask in masks])

    def _apply(self, mask: StoredMask) -> np.ndarray:
        summary, values = summarise(mask), mask.values
        present = distinct_values(values)
        is_all_listed = not mask.is_lossy and set(present.tolist()) <= self.classes.keys()
        if summary.is_blurred and summary.values and not is_all_listed:
            white = summary.values[-1]
            off, on = (np.uint8(self.class_of(level, mask.name)) for level in (0, white))
            return np.where(brightness_of(values) > white / 2, on, off)
        if mask.is_lossy:
            return self._through_noise(values)
        meant = summary.seen(self.by_colour) if summary.colours else present.tolist()
        targets = np.array([self.class_of(value, mask.name) for value in meant], np.uint8)
        if values.dtype != np.uint8:
            return targets[np.searchsorted(present, rounded(values))]
        table = np.zeros(256, np.uint8)
        table[present] = targets
        return cv2.LUT(values.reshape(len(values), -1), table).reshape(values.shape)

    def classes_in(self, summaries: Sequence[MaskSummary]) -> frozenset[int]:
        """The foreground classes that the masks hold; all, where they are too blurred to tell."""
        if any(summary.values is None for summary in summaries):
            return frozenset(range(1, len(self.class_names)))
        seen = ((value, s.name) for s in summaries for value in s.seen(self.by_colour))
        return frozenset(self.class_of(*item) for item in seen) - {0}

    def class_of(self, value: float, name: str) -> int:
        index = self.classes.get(value, self.other)
        if index is None:
            known = listing(map(describe_value, self.classes))
            raise InputError(
                f"{name}: the mask value {describe_value(value)} fits no class (known values: "
                f"{known}). Correct the mask. Or else: {_REMEDY}."
            )
        return index

    def _through_noise(self, values: np.ndarray) -> np.ndarray:
        """A JPEG mask's pixels go to the nearest listed value."""
        if self.other is not None:
            brightness = brightness_of(values)
            brightness = brightness.astype(np.uint8)
            nearby = cv2.dilate(brightness, np.ones((7, 7), np.uint8))
            return ((brightness > nearby / 2) & (nearby > JPEG_NOISE)) * np.uint8(self.other)
        present, inverse = np.unique(values, return_inverse=True)
        known = np.array(list(self.classes))
        offsets = to_rgb(present)[:, None] - to_rgb(known)[None]
        nearest = np.abs(offsets).sum(axis=-1).argmin(axis=1)
        labels = np.array(list(self.classes.values()), np.uint8)[nearest][inverse]
        # An edge from 0 to 255 passes through 128; the median removes that thin false ring.
        return cv2.medianBlur(labels, 3) if labels.ndim == 2 else labels


def decide_labels(summaries: Sequence[MaskSummary], settings: DataSettings) -> LabelMap:
    if settings.mask_values:
        return _as_given(summaries, settings.mask_values, settings.class_names)
    for summary in summaries:
        if summary.values is None:
            raise InputError(
                f"{summary.name}: its mask values fit no class; they are neither a few clean "
                f"levels nor black and white with soft edges. Save it as PNG. Or else: {_REMEDY} "
                "(in a JPEG the nearest wins), or '*=1' for all but 0."
            )
    by_colour = not _indices_are_classes(summaries)
    files = Counter(value for summary in summaries for value in summary.seen(by_colour))
    levels = sorted(files.keys() - {0})
    given = tuple(settings.class_names or ())
    _require_dark_background(summaries, by_colour)
    is_binary = set(levels) <= WHITES and all(
        len(set(summary.seen(by_colour)) - {0}) <= 1 for summary in summaries
    )
    if given and set(levels) <= set(range(len(given))):
        return LabelMap(given, {index: index for index in range(len(given))}, by_colour)
    if is_binary and len(given) <= 2:
        classes = {0.0: 0, **dict.fromkeys(map(float, WHITES), 1)}
        return LabelMap(given or _default_names([1]), classes, by_colour)
    stray = _stray_value(levels, files, len(given) - 1) or _edge_value(levels, summaries)
    if stray:
        name = next(summary.name for summary in summaries if stray in summary.seen(by_colour))
        raise InputError(
            f"{name}: the mask value {describe_value(stray)} fits no class (the masks hold "
            f"{listing(map(describe_value, sorted(files)))}). Correct the mask. Or else: {_REMEDY}."
        )
    if given and len(given) != len(levels) + 1:
        raise InputError(
            f"{summaries[0].name}: {len(given)} classes are named, but the masks hold only "
            f"{listing(map(describe_value, sorted(files)))}. {_REMEDY}."
        )
    classes = {value: index for index, value in enumerate([0, *levels])}
    return LabelMap(given or _default_names(levels), classes, by_colour)


def _stray_value(levels: list[float], files: Counter[float], named: int) -> float | None:
    """A value that is more likely a mistake or an "ignore" mark than a class."""
    rarest = min(reversed(levels), key=files.__getitem__)
    if len(levels) > (named if named > 0 else _MOST_GUESSED_CLASSES):
        return rarest
    if named > 0 or len(levels) == 1:
        return None
    steps = np.diff([0, *levels])
    if np.ptp(steps) <= 0.02 * steps.max():
        return None
    if levels[-1] in WHITES and levels[:-1] == list(range(1, len(levels))):
        return levels[-1]
    commonest = max(files[level] for level in levels)
    return rarest if files[rarest] <= max(1, commonest // 50) and commonest > 2 else None


def _edge_value(levels: list[float], summaries: Sequence[MaskSummary]) -> float | None:
    """A grey level or colour that comes from smoothing or rounding, not from a class."""
    if 1 < levels[-1] <= _MOST_GUESSED_CLASSES or len(levels) == 1:
        return None
    filled = {v for s in summaries for v in s.colours or set(s.values or ()) - s.thin}
    filled |= {index for s in summaries if s.colours for index in s.values or ()}
    near_white = [level for level in levels if 250 < level < 255 and 255 in levels]
    return next(iter(near_white or [level for level in levels if level not in filled]), None)


def doubtful_masks(summaries: Sequence[MaskSummary], label_map: LabelMap) -> list[str]:
    """Notes on masks that can be right, but seldom are."""
    kinds = {
        "are unedited predictions of tfmedseg": [s.name for s in summaries if s.is_predicted],
        "have a class all round their border, as if inverted": [
            s.name
            for s in summaries
            if not s.colours and s.border and label_map.classes.get(s.border)
        ],
    }
    return [f"{len(own)} masks {kind}: {listing(own, 3)}." for kind, own in kinds.items() if own]


def _require_dark_background(summaries: Sequence[MaskSummary], by_colour: bool) -> None:
    def is_framed(summary: MaskSummary) -> bool:
        meaning = dict(zip(summary.values or (), summary.seen(by_colour), strict=True))
        return bool(meaning.get(summary.border, 0)) or 0 not in meaning.values()

    framed = [summary for summary in summaries if is_framed(summary)]
    if len(framed) > len(summaries) / 2:
        raise InputError(
            f"{framed[0].name}: the background does not seem to be 0 (black) in these masks. "
            "Say which value it is with --mask-values, e.g. 255=0,0=1."
        )


def _indices_are_classes(summaries: Sequence[MaskSummary]) -> bool:
    """Optimisers reorder each file's palette; then only the colours mean anything."""
    pairs = {
        pair
        for s in summaries
        if s.colours and s.values
        for pair in zip(s.values, s.colours, strict=True)
    }
    colour_of = dict(pairs)
    plain = {value for s in summaries if not s.colours for value in s.values or ()} - {0}
    return (
        len(pairs) == len(colour_of) == len(set(colour_of.values()))
        and all(index == 0 for index, colour in pairs if colour == 0)
        and (plain <= colour_of.keys() or (plain <= WHITES and colour_of.keys() <= {0, 1}))
    )


def _as_given(
    summaries: Sequence[MaskSummary], mapping: Mapping[Any, int | str], given: Sequence[str] | None
) -> LabelMap:
    targets = [
        int(to) if str(to).isdigit() and to not in (given or ()) else to for to in mapping.values()
    ]
    spelled = [to for to in targets if isinstance(to, str)]
    numbers = [to for to in targets if isinstance(to, int)]
    if given:
        class_names = tuple(given)
    elif spelled and any(numbers):
        raise InputError(
            "mask_values mixes class numbers with names. Use one, or give class_names."
        )
    elif spelled:
        background = next((to for key, to in mapping.items() if str(key) == "0"), None)
        first = (
            background if background in spelled and "background" not in spelled else "background"
        )
        class_names = tuple(dict.fromkeys([str(first), *spelled]))
    else:
        class_names = _default_names(range(1, min(max(*numbers, 1) + 1, MAX_CLASSES)))
    classes, other = {0.0: 0}, None
    for key, to in zip(mapping, targets, strict=True):
        if to not in class_names and to not in range(len(class_names)):
            raise InputError(f"mask_values: {to!r} is none of the classes {list(class_names)}.")
        index = class_names.index(to) if isinstance(to, str) else to
        if key == "*":
            other = index
        else:
            classes[_parse_value(key)] = index
    indices = {index for s in summaries if s.colours for index in s.values or ()}
    by_colour = max(classes) >= COLOUR or not (other is not None or indices <= classes.keys())
    by_colour |= other is not None and not _indices_are_classes(summaries)
    label_map = LabelMap(class_names, classes, by_colour, other)
    for summary in summaries:
        for value in summary.seen(by_colour):
            label_map.class_of(value, summary.name)
    return label_map


def _parse_value(key: Any) -> float:
    text = str(key).strip()
    if isinstance(key, tuple) and len(key) == 3:
        return colour_value(*key)
    if re.fullmatch(r"#[0-9a-fA-F]{6}", text):
        return colour_value(*bytes.fromhex(text[1:]))
    try:
        return round(float(text), 3)
    except ValueError as error:
        raise InputError(f'mask_values: "{text}" is no number, #rrggbb colour or *.') from error


def _default_names(levels: Sequence[float]) -> tuple[str, ...]:
    if len(levels) == 1:
        return UNNAMED_CLASSES
    return "background", *(f"class {describe_value(level)}" for level in levels)
