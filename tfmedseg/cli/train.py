import shlex
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from tfmedseg.cli import options
from tfmedseg.cli.output import complain, say


@options.with_groups
def train(
    data: options.DataFolders,
    out: Annotated[Path, Option(help="A new folder for the model.")],
    resume: Annotated[bool, Option("--resume", help="Continue the run in --out.")] = False,
    *,
    choices: options.TrainingOptions,
    reading: options.DataOptions,
) -> None:
    """Train a model. The data decides every setting that you leave out."""
    from tfmedseg import training

    try:
        segmenter = training.train(
            lambda: reading.load(*data), out, resume=resume, own_process=True, **choices.settings()
        )
    except KeyboardInterrupt:
        complain(f"{out}: interrupted. Add --resume to go on from the last whole epoch.")
        raise Exit(130) from None
    info = segmenter.info
    say(f"Wrote {out}: epoch {info.training['best_epoch']}, running in {info.precision}.")
    for name, scores in info.scores["val"]["classes"].items():
        if scores["metrics"]:
            say(f"Validation Dice for {name}: {scores['metrics']['dice']['mean']:.3f}")
    say("Next: " + shlex.join(["tfmedseg", "evaluate", str(data[0]), "--model", str(out)]))
