"""Scores a detector: its boxes always, and its outlines where the data has some."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from tfmedseg.data import Dataset, Example
from tfmedseg.data.box_truth import have_outlines, true_boxes
from tfmedseg.evaluation.lookup import case_names
from tfmedseg.evaluation.matching import Tally, coco_precision
from tfmedseg.evaluation.scoring import class_order, score_case
from tfmedseg.evaluation.selection import Selection
from tfmedseg.evaluation.summary import CaseScore, summarise_classes
from tfmedseg.inference import Segmenter
from tfmedseg.inference.detecting import detect
from tfmedseg.inference.finding import Found
from tfmedseg.io.tables import encode_rows, write_table
from tfmedseg.parallel import ordered_map

FALSE_ALARM_RATES = (0.125, 0.25, 0.5, 1, 2, 4)
_THRESHOLDS = [step / 10 for step in range(1, 10)]
_RESAMPLES = 1000
_LEAST_GROUPS = 5


@dataclass(frozen=True)
class DetectionEvaluation:
    """`figures` are the summary's scores. `tallies` hold the curves, by "iou" and by "centre"."""

    scored: str
    figures: dict[str, Any]
    rows: Sequence[dict[str, Any]]
    tallies: Mapping[str, Tally]
    notes: Sequence[str]

    @property
    def cases(self) -> int:
        return len(self.rows)

    @property
    def headline(self) -> float:
        """mAP50; NaN if no image has a lesion."""
        return float(self.figures["map50"]["mean"]) if self.figures["lesions"] else float("nan")

    @property
    def per_image(self) -> dict[str, float]:
        """The F1 score at the model's threshold, of each image with a lesion."""
        return {row["case"]: row["f1"] for row in self.rows if row["lesions"]}

    def summary(self) -> dict[str, Any]:
        return {"scored": self.scored, "cases": self.cases, **self.figures, "notes": self.notes}

    def to_dict(self) -> dict[str, Any]:
        return {**self.summary(), "per_case": self.rows}

    def save_cases(self, path: str | PathLike[str]) -> None:
        """Writes one CSV row for each image."""
        with write_table(Path(path), list(self.rows[0])) as file:
            file.write(encode_rows(row.values() for row in self.rows))

    def save_froc(self, path: str | PathLike[str]) -> None:
        """Writes the whole FROC curves as a CSV table."""
        headings = ["hit_by", "confidence", "false_alarms_per_image", "sensitivity"]
        with write_table(Path(path), headings) as file:
            for name, tally in self.tallies.items():
                points = np.column_stack([tally.confidences, *tally.curve()]).tolist()
                file.write(encode_rows([name, *point] for point in points))


@dataclass(frozen=True)
class Seen:
    """One image's true boxes and findings, and the scores of its outlines."""

    truth: np.ndarray
    found: Found
    outlines: Sequence[CaseScore]


def evaluate_detector(
    data: Dataset, segmenter: Segmenter, selection: Selection
) -> DetectionEvaluation:
    examples, threshold = selection.examples, segmenter.info.threshold
    seen = look_at(data, segmenter, examples)
    truths, founds = [one.truth for one in seen], [one.found for one in seen]
    tally, loose = Tally.of(truths, founds), Tally.of(truths, founds, by_centre=True)
    tallies, names = {"iou": tally, "centre": loose}, case_names(data)
    rows = [
        _row(names[example], Tally.of([one.truth], [one.found]).at(threshold))
        for example, one in zip(examples, seen, strict=True)
    ]
    normal = [row for row in rows if not row["lesions"]]
    figures = {
        "lesions": int(tally.lesions.sum()),
        **tally.at(threshold),
        "normal_images": len(normal),
        "normal_images_marked": sum(row["false_alarms"] > 0 for row in normal),
        "sweep": [tally.at(level) for level in _THRESHOLDS],
    }
    if figures["lesions"]:
        interval = partial(_interval, _resamples([example.group for example in examples]))
        at_half, figures["map50_95"] = coco_precision(truths, founds)
        figures["map50"] = {**interval(tally.mean_average_precision), "mean": at_half}
        figures["froc"] = [
            {"false_alarms_per_image": rate}
            | {name: interval(partial(own.sensitivity, rate)) for name, own in tallies.items()}
            for rate in FALSE_ALARM_RATES
        ]
    if scores := [score for one in seen for score in one.outlines]:
        figures["unit"] = "mm" if all(example.facts.spacing for example in examples) else "px"
        figures["outlines"] = summarise_classes(scores, data.class_names[1:])
        for row, one in zip(rows, seen, strict=True):
            own = [score.metrics for score in one.outlines if score.metrics]
            for name in ("dice", "hd95"):
                row[name] = float(np.mean([metrics[name] for metrics in own])) if own else None
    return DetectionEvaluation(selection.description, figures, rows, tallies, selection.notes)


def look_at(data: Dataset, segmenter: Segmenter, examples: Sequence[Example]) -> list[Seen]:
    order, is_outlined = class_order(segmenter, data), have_outlines(examples)
    is_metric = all(example.facts.spacing for example in examples)

    def look(example: Example) -> Seen:
        scan = example.case.read_scan()
        result = detect(scan, segmenter.info, segmenter.runtime)
        scores: Iterator[CaseScore] = iter(())
        if is_outlined:
            name, mask = example.name, order[result.mask]
            scores = score_case(name, example, scan, mask, data.class_names, is_metric)
        found = result.candidates._replace(classes=order[result.candidates.classes])
        return Seen(true_boxes(example, scan), found, list(scores))

    # The first alone: Keras compiles on its first call, and would do so in every thread.
    return [look(examples[0]), *ordered_map(look, examples[1:])]


def _row(case: str, counts: dict[str, Any]) -> dict[str, Any]:
    found, missed, false = (counts[name] for name in ("found", "missed", "false_alarms"))
    f1 = 2 * found / (2 * found + missed + false) if found + missed else None
    return {
        "case": case,
        "lesions": found + missed,
        "found": found,
        "false_alarms": false,
        "f1": f1,
    }


def _resamples(groups: Sequence[int]) -> np.ndarray:
    """How often each image counts in each draw of patients."""
    distinct, members = np.unique(groups, return_inverse=True)
    members = members if len(distinct) >= _LEAST_GROUPS else np.arange(len(groups))
    count = members.max() + 1
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), _RESAMPLES)
    return draws[:, members]


def _interval(resamples: np.ndarray, measure: Callable[[np.ndarray], float]) -> dict[str, float]:
    low, high = np.percentile([measure(weights) for weights in resamples], [2.5, 97.5]).tolist()
    return {"mean": measure(np.ones(resamples.shape[1])), "low": low, "high": high}
