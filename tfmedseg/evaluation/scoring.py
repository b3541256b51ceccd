"""Scores a model, or a folder of masks, at the truth's resolution."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from tfmedseg.data import Dataset, Example, load_dataset
from tfmedseg.errors import InputError, UsageError
from tfmedseg.evaluation.measures import METRICS, Counts, score_lesion
from tfmedseg.evaluation.predictions import MaskValues, PredictionFolder
from tfmedseg.evaluation.selection import select_cases
from tfmedseg.evaluation.summary import CaseScore, summarise_class
from tfmedseg.inference import Segmenter
from tfmedseg.io import Scan, Source
from tfmedseg.io.tables import encode_rows, write_table
from tfmedseg.parallel import ordered_map

Predicted = tuple[Scan, np.ndarray]


@dataclass(frozen=True)
class Evaluation:
    """Scores for each case, and their summary for each class.

    Attributes:
        scored: Which cases, in words.
        unit: Of distances: "mm" or "px".
        volume_unit: Of volume differences: "mm²", "ml" or "px".
        classes: For each class, counts, `metrics` (mean, low, high) and `pooled` figures.
    """

    scored: str
    cases: int
    unit: str
    volume_unit: str
    classes: dict[str, dict[str, Any]]
    scores: Sequence[CaseScore]
    notes: Sequence[str]

    @property
    def dice(self) -> float:
        """The mean over cases with a lesion, then over classes; NaN if no case has one."""
        means = [c["metrics"]["dice"]["mean"] for c in self.classes.values() if c["metrics"]]
        return float(np.mean(means)) if means else float("nan")

    @property
    def headline(self) -> float:
        """The one figure by which models of any task are ranked."""
        return self.dice

    def summary(self) -> dict[str, Any]:
        names = ("scored", "cases", "unit", "volume_unit", "classes", "notes")
        return {name: getattr(self, name) for name in names}

    def to_dict(self) -> dict[str, Any]:
        return {**self.summary(), "per_case": [score.row() for score in self.scores]}

    def save_cases(self, path: str | PathLike[str]) -> None:
        """Writes one CSV row for each case and class."""
        with write_table(Path(path), ["case", "class", "outcome", *METRICS, "unit"]) as file:
            file.write(encode_rows([*score.row().values(), self.unit] for score in self.scores))


def evaluate(
    data: Dataset | str | PathLike[str],
    model: Segmenter | str | PathLike[str] | None = None,
    *,
    predictions: str | PathLike[str] | None = None,
    prediction_values: MaskValues | None = None,
    split: str | None = None,
) -> Any:
    """Scores `model`, or the masks in the folder `predictions`, as an `Evaluation`.

    A detector gives a `DetectionEvaluation`.

    >>> evaluate("BUSI/", "breast-ultrasound").dice

    Args:
        prediction_values: As `mask_values`, for predictions whose values are ambiguous.
        split: "train", "val", "test" or "all". By default a model's recorded test cases, if
            `data` is what it was trained on, and else every case.
    """
    if (model is None) == (predictions is None):
        raise UsageError("Give either a model or a folder of predictions.")
    segmenter = model if model is None or isinstance(model, Segmenter) else Segmenter.load(model)
    data = data if isinstance(data, Dataset) else load_dataset(data)
    examples, scored, notes = selection = select_cases(
        data, split, segmenter.info if segmenter else None
    )
    if segmenter and segmenter.info.task == "detection":
        from tfmedseg.evaluation.detection import evaluate_detector

        return evaluate_detector(data, segmenter, selection)
    if data.has_boxes:
        raise InputError(f"{data.roots[0]}: it holds boxes, not outlines. Score a detector on it.")
    if segmenter:
        order = class_order(segmenter, data)
        predicted = _predict(segmenter, examples, order)
    else:
        folder = PredictionFolder(Path(predictions or ""), data, examples, prediction_values)
        predicted = ordered_map(lambda example: _read(folder, example), examples)
        notes += folder.notes
    has_spacing = [example.facts.spacing is not None for example in examples]
    if any(has_spacing) and not all(has_spacing):
        notes.append("Only some cases have a pixel size, so all distances are in px.")

    def score(item: tuple[Example, Predicted]) -> list[CaseScore]:
        example, (scan, mask) = item
        name = example.name if len(data.roots) == 1 else f"{example.root.name}/{example.name}"
        return list(score_case(name, example, scan, mask, data.class_names, all(has_spacing)))

    scores = [s for own in ordered_map(score, zip(examples, predicted, strict=True)) for s in own]
    classes = {
        name: summarise_class([score for score in scores if score.class_name == name])
        for name in data.class_names[1:]
    }
    metric = "mm", "ml" if examples[0].facts.kind == "volume" else "mm²"
    unit, volume_unit = metric if all(has_spacing) else ("px", "px")
    return Evaluation(scored, len(examples), unit, volume_unit, classes, scores, notes)


def class_order(segmenter: Segmenter, data: Dataset) -> np.ndarray:
    """For each of the model's classes, the data's index of it."""
    own, theirs = segmenter.info.class_names, data.class_names
    if set(own) == set(theirs):
        return np.array([theirs.index(name) for name in own], np.uint8)
    if len(own) != len(theirs):
        raise InputError(
            f"{data.roots[0]}: its classes are {list(theirs)}, but the model's are {list(own)}. "
            "Map the masks onto the model's with --mask-values and --class-names."
        )
    return np.arange(len(own), dtype=np.uint8)


def _predict(
    segmenter: Segmenter, examples: Iterable[Example], order: np.ndarray
) -> Iterator[Predicted]:
    for result in segmenter.predict_many(map(_as_input, examples)):
        if isinstance(result, InputError):
            raise result
        yield result.scan, order[result.mask]


def _as_input(example: Example) -> Source | Scan:
    """Only the case knows the pixel size and the sequences that the data's settings give."""
    is_plain = not (example.case.settings.pixel_size or example.facts.sequences)
    return example.case.source if is_plain else example.case.read_scan()


def _read(folder: PredictionFolder, example: Example) -> Predicted:
    scan = example.case.read_scan()
    return scan, folder.read(example, scan)


def score_case(
    name: str,
    example: Example,
    scan: Scan,
    mask: np.ndarray,
    class_names: Sequence[str],
    in_millimetres: bool,
) -> Iterator[CaseScore]:
    truth = example.label_map.apply(example.case.read_masks(scan))
    is_cine = scan.kind == "cine"
    spacing = (in_millimetres and example.facts.spacing) or (1.0,) * (truth.ndim - is_cine)
    # Time is no distance, so a loop's frames are scored one by one.
    for frame, pair in enumerate(zip(truth, mask, strict=True) if is_cine else [(truth, mask)], 1):
        for index, class_name in enumerate(class_names[1:], 1):
            true, found = (labels == index for labels in pair)
            metrics = score_lesion(true, found, spacing) if true.any() else None
            if metrics and in_millimetres and scan.kind == "volume":
                metrics["volume_difference"] /= 1000
            case = f"{name} frame {frame}" if is_cine else name
            yield CaseScore(case, example.group, class_name, Counts.of(true, found), metrics)
