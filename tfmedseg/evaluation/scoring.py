"""Scores a model, or a folder of masks, at the truth's resolution."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from tfmedseg.data import Dataset, Example, load_dataset
from tfmedseg.errors import InputError, UsageError
from tfmedseg.evaluation.lookup import case_names
from tfmedseg.evaluation.measures import METRICS, Counts, score_lesion
from tfmedseg.evaluation.predictions import MaskValues, PredictionFolder
from tfmedseg.evaluation.selection import select_cases
from tfmedseg.evaluation.summary import CaseScore, summarise_classes
from tfmedseg.inference import Segmenter
from tfmedseg.io import Scan, Source
from tfmedseg.io.tables import encode_rows, write_table
from tfmedseg.parallel import ordered_map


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
    if prediction_values and predictions is None:
        raise UsageError("--prediction-values describes a folder of masks. Leave it out.")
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
    has_spacing = [example.facts.spacing is not None for example in examples]
    names, is_metric = case_names(data), all(has_spacing)
    if any(has_spacing) and not is_metric:
        notes.append("Only some cases have a pixel size, so all distances are in px.")

    def score(example: Example, scan: Scan, mask: np.ndarray) -> list[CaseScore]:
        return list(score_case(names[example], example, scan, mask, data.class_names, is_metric))

    if segmenter:
        predicted = _predict(segmenter, examples, class_order(segmenter, data))
        by_case = ordered_map(lambda item: score(*item), predicted)
    else:
        folder = PredictionFolder(Path(predictions or ""), data, examples, prediction_values)
        notes += folder.notes
        # Read and scored in one step, so that no scan waits in memory between the two.
        by_case = ordered_map(lambda example: score(example, *_read(folder, example)), examples)
    scores = [score for own in by_case for score in own]
    classes = summarise_classes(scores, data.class_names[1:])
    metric = "mm", "ml" if examples[0].facts.kind == "volume" else "mm²"
    unit, volume_unit = metric if is_metric else ("px", "px")
    return Evaluation(scored, len(examples), unit, volume_unit, classes, scores, notes)


def class_order(segmenter: Segmenter, data: Dataset) -> np.ndarray:
    """For each of the model's classes, the data's index of it: by name, else by position."""
    own, theirs = segmenter.info.class_names, data.class_names
    places = {name.casefold(): index for index, name in enumerate(theirs)}
    named = [places.get(name.casefold()) for name in own]
    if len(own) == len(theirs):
        if set(range(1, len(own))) <= set(named):  # Background goes by many names.
            return np.array([index or 0 for index in named], np.uint8)
        if all(index in (None, position) for position, index in enumerate(named)):
            return np.arange(len(own), dtype=np.uint8)
    raise InputError(
        f"{data.roots[0]}: its classes are {list(theirs)}, but the model's are {list(own)}. "
        "Map the masks onto the model's with --mask-values and --class-names."
    )


def _predict(
    segmenter: Segmenter, examples: Sequence[Example], order: np.ndarray
) -> Iterator[tuple[Example, Scan, np.ndarray]]:
    results = segmenter.predict_many(map(_as_input, examples))
    is_in_order = np.array_equal(order, range(len(order)))
    for example, result in zip(examples, results, strict=True):
        if isinstance(result, InputError):
            raise result
        yield example, result.scan, result.mask if is_in_order else order[result.mask]


def _as_input(example: Example) -> Source | Scan:
    """Only the case knows the pixel size and the sequences that the data's settings give."""
    is_plain = not (example.case.settings.pixel_size or example.facts.sequences)
    return example.case.source if is_plain else example.case.read_scan()


def _read(folder: PredictionFolder, example: Example) -> tuple[Scan, np.ndarray]:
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
    # NIfTI stores its axes in reverse, and arrays of two layouts compare slowly.
    truth, mask = np.ascontiguousarray(truth), np.ascontiguousarray(mask)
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
