"""The page for one evaluation."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from tfmedseg.data import Dataset
from tfmedseg.evaluation import Evaluation
from tfmedseg.evaluation.detection_tables import main_figures
from tfmedseg.evaluation.lookup import CaseFinder, ScoredCase
from tfmedseg.evaluation.predictions import MaskValues, PredictionFolder
from tfmedseg.evaluation.scoring import class_order
from tfmedseg.inference import Segmenter
from tfmedseg.io import Scan
from tfmedseg.report import charts, html
from tfmedseg.report.gallery import Answer, Predictor, gallery, ranked
from tfmedseg.report.html import tag
from tfmedseg.report.tables import Table, class_table, figure, metric_title

if TYPE_CHECKING:
    from tfmedseg.evaluation.detection import DetectionEvaluation

_FALSE_ALARMS_SHOWN = 3


class _View(NamedTuple):
    """What a page needs of either kind of evaluation.

    Attributes:
        scores: Of each case with a lesion, by the metric called `title`.
        alarms: How much was wrongly claimed in each case.
    """

    title: str
    scores: Mapping[str, float]
    alarms: Counter[str]
    tables: Sequence[Table]
    distributions: Mapping[str, Mapping[str, Sequence[float]]]
    cases: Table
    charts: Sequence[Element] = ()


def write_report(
    path: str | PathLike[str],
    result: "Evaluation | DetectionEvaluation",
    data: Dataset,
    model: Segmenter | None = None,
    *,
    predictions: Path | None = None,
    prediction_values: MaskValues | None = None,
) -> None:
    """Writes one self-contained page. `result` is what `evaluate` gave for the other arguments."""
    finder, folder = CaseFinder(data), model.folder if model else predictions
    name = folder.resolve().name if folder else "the model"
    view = _of_masks(result) if isinstance(result, Evaluation) else _of_boxes(result)
    if model:
        predict = model_predictor(model, data)
    else:
        examples = list(dict.fromkeys(finder[row[0]].example for row in view.cases.rows))
        masks = PredictionFolder(Path(predictions or ""), data, examples, prediction_values)

        def predict(case: ScoredCase, scan: Scan) -> Answer:
            if case.frame:
                return Answer(
                    masks.read(case.example, case.example.case.read_scan())[case.frame - 1]
                )
            return Answer(masks.read(case.example, scan))

    worst_first = sorted(view.scores.items(), key=lambda item: item[1])
    shown = [(finder[case], f"{view.title} {score:.3f}") for case, score in worst_first]
    alarms = [case for case, _ in view.alarms.most_common() if case not in view.scores]
    largest = [(finder[case], "no lesion") for case in alarms[:_FALSE_ALARMS_SHOWN]]
    parts = [
        tag("p", f"Scored {result.scored}: {result.cases} cases."),
        *summary(view.tables, result.notes),
        *view.charts,
        *figures(view.distributions, {name: [folder]} if model and folder else {}),
        *gallery({**ranked(shown), "Largest false alarms": largest}, {"Prediction": predict}),
        tag("h2", "Every case"),
        tag("details", tag("summary", "Show the table"), html.table(view.cases)),
    ]
    roots = ", ".join(root.resolve().name for root in data.roots)
    html.write_page(Path(path), f"Scores of {name} on {roots}", parts)


def model_predictor(segmenter: Segmenter, data: Dataset) -> Predictor:
    order = class_order(segmenter, data)

    def predict(_: ScoredCase, scan: Scan) -> Answer:
        result = segmenter.predict(scan)
        boxes = getattr(result, "boxes", None)
        return Answer(order[result.mask], result.probabilities if boxes is None else None, boxes)

    return predict


def summary(tables: Iterable[Table], notes: Sequence[str]) -> Iterator[Element]:
    yield from map(html.table, tables)
    yield tag("ul", *(tag("li", note) for note in notes))


def figures(
    scores: Mapping[str, Mapping[str, Sequence[float]]], runs: Mapping[str, Sequence[Path]]
) -> Iterator[Element]:
    if scores:
        yield tag("h2", "Scores of the cases with a lesion")
        yield charts.distributions(scores)
    if (curves := charts.training_curves(runs)) is not None:
        yield tag("h2", "Training")
        yield curves


def _of_masks(result: Evaluation) -> _View:
    titles = {name: metric_title(name, result.unit) for name in ("dice", "hd95")}
    dice: dict[str, list[float]] = defaultdict(list)
    panels: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    alarms: Counter[str] = Counter()
    rows = []
    for score in result.scores:
        cells = [figure(score.metrics[name]) if score.metrics else "" for name in titles]
        rows.append([score.case, score.class_name, score.outcome, *cells])
        if score.metrics:
            dice[score.case].append(score.metrics["dice"])
            for name, title in titles.items():
                panels[title][score.class_name].append(score.metrics[name])
        elif score.counts.claimed:
            alarms[score.case] += score.counts.claimed
    return _View(
        title="Dice",
        scores={case: float(np.mean(own)) for case, own in dice.items()},
        alarms=alarms,
        tables=[
            class_table(*own, result.unit, result.volume_unit) for own in result.classes.items()
        ],
        distributions=panels,
        cases=Table("", ["Case", "Class", "Outcome", *titles.values()], rows),
    )


def _of_boxes(result: "DetectionEvaluation") -> _View:
    scores, counts = result.per_image, ("case", "lesions", "found", "false_alarms")
    rows = [[str(row[name]) for name in counts] for row in result.rows]
    curves = {"By IoU 0.5": result.tallies["iou"], "By centre": result.tallies["centre"]}
    return _View(
        title="F1",
        scores=scores,
        alarms=+Counter({row["case"]: row["false_alarms"] for row in result.rows}),
        tables=[Table("", ["", "Value (95% interval)"], [*main_figures(result.summary()).items()])],
        distributions={"F1": {"Images": list(scores.values())}} if scores else {},
        cases=Table("", ["Case", "Lesions", "Found", "False alarms"], rows),
        charts=[charts.froc({name: own.curve() for name, own in curves.items()})] if scores else [],
    )
