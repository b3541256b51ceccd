import shlex
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from tfmedseg.cli import options
from tfmedseg.cli.evaluate import print_scores
from tfmedseg.cli.output import complain, print_json, print_notes, print_table, say


@options.with_groups
def cv(
    data: options.DataFolders,
    out: Annotated[Path, Option(help="A new folder for the folds.")],
    folds: Annotated[int | None, Option(help="How many; 5 by default.")] = None,
    include_test: Annotated[
        bool, Option("--include-test", help="Also fold a test split that the data names.")
    ] = False,
    resume: Annotated[bool, Option("--resume", help="Continue the folds in --out.")] = False,
    ray: options.Ray = None,
    as_json: options.Json = False,
    *,
    choices: options.TrainingOptions,
    reading: options.DataOptions,
) -> None:
    """Cross-validate by patient. Each case is scored by the one fold that never saw it."""
    from tfmedseg import studies

    try:
        result = studies.cross_validate(
            lambda: reading.load(*data),
            out,
            folds=folds,
            include_test=include_test,
            resume=resume,
            ray=ray,
            progress=not as_json,
            own_process=True,
            **choices.settings(),
        )
    except KeyboardInterrupt:
        complain(f"{out}: interrupted. Add --resume to go on from the last whole epoch.")
        raise Exit(130) from None
    print_notes(result.notes)
    if as_json:
        print_json(result.to_dict())
        return
    title = "Dice" if result.out_of_fold else "mAP50"
    rows = [[number, f"{own.headline:.3f}"] for number, own in enumerate(result.folds, 1)]
    print_table(
        ["Fold", title], [*rows, ["Mean", f"{result.mean:.3f} (SD {result.deviation:.3f})"]]
    )
    if result.out_of_fold:
        print_scores(result.out_of_fold)
        command = ["tfmedseg", "predict", "INPUT", "--model", str(out), "--out", "DIR"]
        say(f"The folds predict together with: {shlex.join(command)}")
