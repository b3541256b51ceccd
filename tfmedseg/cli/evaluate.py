from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from tfmedseg.cli import options
from tfmedseg.cli.output import print_json, print_notes, print_table, say
from tfmedseg.errors import UsageError

if TYPE_CHECKING:
    from tfmedseg.evaluation import Evaluation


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
    froc: Annotated[Path | None, Option(help="Write a detector's FROC curve here.")] = None,
    report: options.Report = None,
    as_json: options.Json = False,
    *,
    running: options.ModelOptions,
    reading: options.DataOptions,
) -> None:
    """Score a model or a folder of masks against the truth."""
    from tfmedseg import evaluation
    from tfmedseg.evaluation.selection import require_split_name
    from tfmedseg.inference import Segmenter
    from tfmedseg.report.html import require_replaceable
    from tfmedseg.studies.scores import is_preset, scores_of, store_scores

    if (model is None) == (predictions is None):
        raise UsageError("Give either --model or --predictions.")
    if predictions and running != options.ModelOptions():
        raise UsageError("--tta, --ensemble, --combine and --runtime need --model.")
    require_split_name(split)
    if report:
        require_replaceable(report)
    segmenter = None if model is None else Segmenter.load(model, **running.settings())
    if froc and not (segmenter and segmenter.info.task == "detection"):
        raise UsageError("--froc needs a detector as --model.")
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
    elif isinstance(result, evaluation.Evaluation):
        print_scores(result)
    else:
        from tfmedseg.cli.detection import print_detection

        print_detection(result)
    if cases:
        result.save_cases(cases)
    if froc:
        result.save_froc(froc)
    # `compare` takes stored scores for the model's own, so an ensemble of views stores none.
    if segmenter and segmenter.folder and not (running.has_views or is_preset(segmenter.folder)):
        print_notes(store_scores(segmenter.folder, scores_of(result, dataset, segmenter, split)))
    if report:
        from tfmedseg.report.pages import write_report

        write_report(
            report, result, dataset, segmenter, predictions=predictions, prediction_values=values
        )


def print_scores(result: "Evaluation") -> None:
    from tfmedseg.report.tables import class_table

    say(f"Scored {result.scored}: {result.cases} cases.")
    for name, scores in result.classes.items():
        table = class_table(name, scores, result.unit, result.volume_unit)
        say()
        say(table.caption)
        if table.rows:
            print_table(table.headings, table.rows)
