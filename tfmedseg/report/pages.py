"""The page for one evaluation."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from tfmedseg.data import Dataset, Example
from tfmedseg.evaluation import Evaluation
from tfmedseg.evaluation.lookup import CaseFinder
from tfmedseg.evaluation.predictions import MaskValues, PredictionFolder
from tfmedseg.evaluation.scoring import class_order
from tfmedseg.inference import Segmenter
from tfmedseg.io import Scan
from tfmedseg.report import charts, html
from tfmedseg.report.gallery import Answer, Predictor, gallery, ranked
from tfmedseg.report.html import tag
from tfmedseg.report.tables import Table, class_table, metric_title

_FALSE_ALARMS_SHOWN = 3


def write_report(
    path: str | PathLike[str],
    result: Evaluation,
    data: Dataset,
    model: Segmenter | None = None,
    *,
    predictions: Path | None = None,
    prediction_values: MaskValues | None = None,
) -> None:
    """Writes one self-contained page. `result` is what `evaluate` gave for the other arguments."""
    finder, folder = CaseFinder(data), model.folder if model else predictions
    name = folder.resolve().name if folder else "the model"
    if model:
        predict = model_predictor(model, data)
    else:
        examples = list(dict.fromkeys(finder[score.case].example for score in result.scores))
        masks = PredictionFolder(Path(predictions or ""), data, examples, prediction_values)

        def predict(example: Example, scan: Scan) -> Answer:
            return Answer(masks.read(example, scan))

    dice, claimed = _by_case(result)
    shown = [
        (finder[case], f"Dice {dice[case]:.3f}") for case in sorted(dice, key=dice.__getitem__)
    ]
    alarms = sorted(claimed.keys() - dice.keys(), key=lambda case: (-claimed[case], case))
    largest = [(finder[case], "no lesion") for case in alarms[:_FALSE_ALARMS_SHOWN]]
    units = result.unit, result.volume_unit
    parts = [
        tag("p", f"Scored {result.scored}: {result.cases} cases."),
        *summary([class_table(*own, *units) for own in result.classes.items()], result.notes),
        *figures(_distributions(result), {name: [folder]} if model and folder else {}),
        *gallery({**ranked(shown), "Largest false alarms": largest}, {"Prediction": predict}),
        tag("h2", "Every case"),
        tag("details", tag("summary", "Show the table"), html.table(_case_table(result))),
    ]
    roots = ", ".join(root.resolve().name for root in data.roots)
    html.write_page(Path(path), f"Scores of {name} on {roots}", parts)


def model_predictor(segmenter: Segmenter, data: Dataset) -> Predictor:
    order = class_order(segmenter, data)

    def predict(_: Example, scan: Scan) -> Answer:
        result = segmenter.predict(scan)
        return Answer(order[result.mask], result.probabilities)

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


def _by_case(result: Evaluation) -> tuple[dict[str, float], dict[str, int]]:
    """The mean Dice of each case with a lesion, and the pixels wrongly claimed in each."""
    dice: dict[str, list[float]] = defaultdict(list)
    claimed: dict[str, int] = defaultdict(int)
    for score in result.scores:
        if score.metrics:
            dice[score.case].append(score.metrics["dice"])
        elif score.counts.claimed:
            claimed[score.case] += score.counts.claimed
    return {case: float(np.mean(own)) for case, own in dice.items()}, claimed


def _distributions(result: Evaluation) -> dict[str, dict[str, list[float]]]:
    panels: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for score in result.scores:
        for metric, value in (score.metrics or {}).items():
            if metric in ("dice", "hd95"):
                panels[metric_title(metric, result.unit)][score.class_name].append(value)
    return panels


def _case_table(result: Evaluation) -> Table:
    titles = {name: metric_title(name, result.unit) for name in ("dice", "iou", "hd95")}
    rows = [
        [score.case, score.class_name, score.outcome]
        + [f"{score.metrics[name]:.3f}" if score.metrics else "" for name in titles]
        for score in result.scores
    ]
    return Table("", ["Case", "Class", "Outcome", *titles.values()], rows)
