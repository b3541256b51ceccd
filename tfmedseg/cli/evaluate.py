from pathlib import Path
from typing import Annotated, Any

from typer import Option

from tfmedseg.cli import options
from tfmedseg.cli.output import print_json, print_notes, print_table, say
from tfmedseg.errors import UsageError

_TITLES = {
    "dice": "Dice",
    "iou": "IoU",
    "precision": "Precision",
    "recall": "Recall",
    "accuracy": "Accuracy",
    "hd": "HD ({unit})",
    "hd95": "HD95 ({unit})",
    "asd": "Average surface distance ({unit})",
    "volume_difference": "Volume difference ({volume_unit})",
    "relative_volume_difference": "Volume difference / truth",
}


@options.with_groups
def evaluate(
    data: options.DataFolder,
    model: Annotated[str | None, Option(help=options.MODEL_HELP)] = None,
    predictions: Annotated[Path | None, Option(help="Or any tool's folder of masks.")] = None,
    prediction_values: Annotated[
        str | None, Option(help="As --mask-values, for the predictions.", metavar="MAP")
    ] = None,
    split: Annotated[str | None, Option(help="train, val, test or all.")] = None,
    cases: Annotated[Path | None, Option(help="Write each case's scores to this CSV.")] = None,
    runtime: options.RuntimeName = "auto",
    as_json: options.Json = False,
    *,
    reading: options.DataOptions,
) -> None:
    """Score a model or a folder of masks against the truth."""
    from tfmedseg import evaluation
    from tfmedseg.evaluation.selection import require_split_name
    from tfmedseg.inference import Segmenter

    if (model is None) == (predictions is None):
        raise UsageError("Give either --model or --predictions.")
    require_split_name(split)
    segmenter = None if model is None else Segmenter.load(model, runtime)
    values = (
        options.parse_pairs(prediction_values.split(","), "--prediction-values")
        if prediction_values
        else None
    )
    dataset = reading.load(data)
    result = evaluation.evaluate(
        dataset, segmenter, predictions=predictions, prediction_values=values, split=split
    )
    print_notes(result.notes)
    if as_json:
        print_json(result.to_dict())
    else:
        say(f"Scored {result.scored}: {result.cases} cases.")
        for name, scores in result.classes.items():
            _print_class(name, scores, {"unit": result.unit, "volume_unit": result.volume_unit})
    if cases:
        result.save_cases(cases)


def _print_class(name: str, scores: dict[str, Any], units: dict[str, str]) -> None:
    say()
    say(f"{name}: in {scores['with_lesion']} cases, missed in {scores['missed']}")
    pooled = {metric: f"{value:.3f}" for metric, value in scores["pooled"].items()}
    rows = [
        [
            _TITLES[metric].format(**units),
            f"{own['mean']:.3f}",
            f"{own['low']:.3f} to {own['high']:.3f}",
            pooled.get(metric, ""),
        ]
        for metric, own in scores["metrics"].items()
    ]
    if rows:
        rows.append(["IoU averaged with background", "", "", pooled["iou_with_background"]])
        print_table(["", "Mean over cases", "95% interval", "Pooled over pixels"], rows)
    say(f"False alarms: {scores['false_alarms']} of {scores['without_lesion']} cases without it")
