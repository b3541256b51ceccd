"""Any tool's folder of masks, matched to a data set's cases and classes."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from tfmedseg.data import Dataset, DataSettings, Example, names
from tfmedseg.data.case import on_grid_of
from tfmedseg.data.labels import LabelMap, decide_labels
from tfmedseg.data.mask_values import MaskSummary, summarise
from tfmedseg.data.pairing import pair_masks
from tfmedseg.errors import InputError
from tfmedseg.io import Scan, find_scans
from tfmedseg.io.masks import colour_value, read_mask
from tfmedseg.io.write import CLASS_COLOURS
from tfmedseg.parallel import ordered_map
from tfmedseg.resize import resize_labels

_ASPECT_TOLERANCE = 0.02


class PredictionFolder:
    def __init__(self, folder: Path, data: Dataset, examples: Sequence[Example]) -> None:
        self._files = _match_files(folder, data, examples)
        surveyed = dict(zip(examples, ordered_map(self._survey, examples), strict=True))
        masks = [mask for own in surveyed.values() for mask in own]
        self._label_map = _decide([summary for summary, _ in masks], data)
        # One square size for all is a network's own; it says that whole images were squeezed to it.
        self._has_one_size = len({shape for _, shape in masks}) == 1 and len(masks) > 1
        resized = sum(own[0][1] != example.facts.shape for example, own in surveyed.items())
        is_flat = examples[0].facts.kind == "image"
        self.notes = (
            [f"{resized} masks were resized to their truth's size."] if resized and is_flat else []
        )

    def read(self, example: Example, scan: Scan) -> np.ndarray:
        masks = [read_mask(path) for path in self._files[example]]
        if self._is_rescaled(masks[0].values.shape, scan.shape):
            height, width = scan.shape
            return resize_labels(self._label_map.apply(masks), (height, width))
        return self._label_map.apply([on_grid_of(scan, mask) for mask in masks])

    def _survey(self, example: Example) -> list[tuple[MaskSummary, tuple[int, ...]]]:
        return [(summarise(m), m.values.shape) for m in map(read_mask, self._files[example])]

    def _is_rescaled(self, own: tuple[int, ...], truth: tuple[int, ...]) -> bool:
        if len(own) != 2 or len(truth) != 2 or sorted(own) == sorted(truth):
            return False
        stretch = own[0] / own[1] * truth[1] / truth[0]
        # A few pixels less is a crop, not another resolution.
        is_scaled = abs(stretch - 1) < _ASPECT_TOLERANCE and not np.allclose(own, truth, rtol=0.05)
        return is_scaled or (self._has_one_size and own[0] == own[1])


def _match_files(
    folder: Path, data: Dataset, examples: Sequence[Example]
) -> dict[Example, list[Path]]:
    masks = [mask for mask in find_scans(folder) if not mask.stem.endswith(".overlay")]
    by_stem = {mask.stem: mask for mask in masks}
    everyone = [example.case.source for example in data.examples]
    exact = {
        source: [mask]
        for source in everyone
        if (mask := by_stem.get(source.name) or by_stem.get(source.stem))
    }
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
    return {
        example: [Path(mask.files[0]) for mask in own]
        for example, own in zip(examples, found, strict=True)
    }


def _decide(summaries: Sequence[MaskSummary], data: Dataset) -> LabelMap:
    """Predictions hold class indices, 0 and 255, or the truth's own values."""
    truth, count = data.examples[0].label_map, len(data.class_names)
    indexed = LabelMap(data.class_names, {index: index for index in range(count)})
    binary = LabelMap(data.class_names, {0: 0, 1: 1, 255: 1})
    choices = [truth, indexed]
    if count == 2:
        choices = [replace(binary, by_colour=True), binary, truth]
    elif all(summary.colours == _own_colours(summary) for summary in summaries):
        choices = [indexed]
    for choice in choices if all(summary.values for summary in summaries) else ():
        if all(set(mask.seen(choice.by_colour)) <= choice.classes.keys() for mask in summaries):
            return choice
    return decide_labels(summaries, DataSettings(class_names=data.class_names))


def _own_colours(summary: MaskSummary) -> tuple[int, ...]:
    """What the colours would be had `predict` written this mask, whose values are indices."""
    indices = [int(value) for value in summary.values or () if 0 <= value < len(CLASS_COLOURS)]
    return tuple(colour_value(*CLASS_COLOURS[index]) for index in indices)
