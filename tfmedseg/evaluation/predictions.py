"""Any tool's folder of masks, matched to a data set's cases and classes."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tfmedseg.data import Dataset, DataSettings, Example, names
from tfmedseg.data.case import on_grid_of
from tfmedseg.data.labels import LabelMap, decide_labels
from tfmedseg.data.mask_values import MaskSummary, summarise
from tfmedseg.data.pairing import pair_masks
from tfmedseg.errors import InputError
from tfmedseg.io import Scan, Source, find_scans
from tfmedseg.io.masks import StoredMask, describe_value, read_mask
from tfmedseg.parallel import ordered_map
from tfmedseg.resize import resize_labels

MaskValues = Mapping[Any, int | str]

_ASPECT_TOLERANCE = 0.02
_NETWORK_STEP = 8


class PredictionFolder:
    def __init__(
        self, folder: Path, data: Dataset, examples: Sequence[Example], values: MaskValues | None
    ) -> None:
        self._files = _match_files(folder, data, examples)
        surveyed = dict(zip(examples, ordered_map(self._survey, examples), strict=True))
        masks = [mask for own in surveyed.values() for mask in own]
        self._label_map = _decide([summary for summary, _ in masks], data, values)
        self._has_one_size = len({shape for _, shape in masks}) == 1 and len(masks) > 1
        resized = sum(self._is_rescaled(own[0][1], e.facts.shape) for e, own in surveyed.items())
        self.notes = [f"{resized} masks were resized to their truth's size."] if resized else []

    def read(self, example: Example, scan: Scan) -> np.ndarray:
        masks = [read_mask(source) for source in self._files[example]]
        if self._is_rescaled(masks[0].values.shape, scan.shape):
            height, width = scan.shape
            return resize_labels(self._label_map.apply(masks), (height, width))
        if scan.kind == "cine" and len({mask.values.shape for mask in masks}) < len(masks):
            frames = np.stack([self._label_map.apply([mask]) for mask in masks])
            return on_grid_of(scan, StoredMask(masks[0].name, frames)).values
        return self._label_map.apply([on_grid_of(scan, mask) for mask in masks])

    def _survey(self, example: Example) -> list[tuple[MaskSummary, tuple[int, ...]]]:
        return [(summarise(m), m.values.shape) for m in map(read_mask, self._files[example])]

    def _is_rescaled(self, own: tuple[int, ...], truth: tuple[int, ...]) -> bool:
        if len(own) != 2 or len(truth) != 2 or sorted(own) == sorted(truth):
            return False
        # One square size for all is a network's own, to which whole images were squeezed.
        if self._has_one_size and own[0] == own[1] and own[0] % _NETWORK_STEP == 0:
            return True
        stretch = own[0] / own[1] * truth[1] / truth[0]
        # A few pixels more or less is padding or a crop, not another resolution.
        return abs(stretch - 1) < _ASPECT_TOLERANCE and not np.allclose(own, truth, rtol=0.05)


def _match_files(
    folder: Path, data: Dataset, examples: Sequence[Example]
) -> dict[Example, list[Source]]:
    masks = [mask for mask in find_scans(folder) if not mask.stem.endswith(".overlay")]
    by_stem = {mask.stem: mask for mask in masks}
    everyone = [example.case.source for example in data.examples]
    exact = {
        source: [mask]
        for source in everyone
        if (mask := by_stem.get(source.name) or by_stem.get(source.stem))
    }
    exact |= _frames_of([e.case.source for e in data.examples if e.facts.kind == "cine"], masks)
    # Offered to all images first, so that `train/1.png` cannot stand in for `test/1.png`.
    loose = pair_masks(everyone, masks)
    taken = {mask for own in (*exact.values(), *loose.values()) for mask in own}
    wanted = [example.case.source for example in examples]
    rest = pair_masks(wanted, [mask for mask in masks if mask not in taken])
    found = [exact.get(source) or loose[source] or rest[source] for source in wanted]
    if missing := [source.name for source, own in zip(wanted, found, strict=True) if not own]:
        raise InputError(
            f"{folder}: {len(missing)} of {len(wanted)} cases have no one predicted mask: "
            f"{names.listing(missing)}. Add them (all black if nothing was found), or score "
            "fewer cases with --split."
        )
    return dict(zip(examples, found, strict=True))


def _frames_of(loops: Sequence[Source], masks: Sequence[Source]) -> dict[Source, list[Source]]:
    """A loop's folder of frames has the end of its path that no other loop has."""
    owners = defaultdict(set)
    for loop in loops:
        for ending in (*_endings(loop.name), *_endings(loop.stem)):
            owners[ending].add(loop)
    folders = defaultdict(list)
    for mask in sorted(masks, key=lambda mask: (len(mask.name), mask)):
        if re.fullmatch(r"frame_\d+", names.base_of(mask.stem)):
            folders[names.folder_of(mask.name)].append(mask)
    found, exact = defaultdict(list), {loop.stem: {loop} for loop in loops}
    for folder, frames in folders.items():
        own = exact.get(folder) or next(filter(None, map(owners.get, _endings(folder))), set())
        if len(own) == 1:
            found[min(own)].append(frames)
    return {loop: rivals[0] for loop, rivals in found.items() if len(rivals) == 1}


def _endings(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _decide(summaries: Sequence[MaskSummary], data: Dataset, values: MaskValues | None) -> LabelMap:
    """Predictions hold class indices, 0 and 255, or the truth's own values."""
    classes = data.class_names
    if values:
        return decide_labels(summaries, DataSettings(class_names=classes, mask_values=values))
    usual: dict[float, int] = {index: index for index in range(len(classes))}
    usual |= {255: 1} if len(classes) == 2 else {}
    if all(summary.is_predicted for summary in summaries):
        return LabelMap(classes, usual)
    is_white = len(classes) == 2 and all(set(s.seen(True)) <= {0, 255} for s in summaries)
    readings = {}
    for reading in (LabelMap(classes, usual, by_colour=is_white), data.examples[0].label_map):
        seen = [summary.seen(reading.by_colour) for summary in summaries]
        meanings = tuple(tuple(reading.classes.get(v, reading.other) for v in own) for own in seen)
        has_both = reading.classes is usual and any({1, 255} <= set(own) for own in seen)
        if all(own and None not in own for own in meanings) and not has_both:
            readings[meanings] = reading
    if len(readings) == 1:
        return readings.popitem()[1]
    fault = (
        "read differently as class indices and as the truth's values"
        if readings
        else "fit no class"
    )
    found = sorted({value for summary in summaries for value in summary.seen(by_colour=False)})
    raise InputError(
        f"{Path(summaries[0].name).parent}: the predictions' values "
        f"({names.listing(map(describe_value, found)) or 'many'}) {fault}. Save them as class "
        "indices, or say what they mean with --prediction-values, e.g. 0=0,255=1."
    )
