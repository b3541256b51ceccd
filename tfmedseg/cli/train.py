import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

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
    for line in _validation_lines(info.task, info.scores["val"]):
        say(line)
    if info.task == "registration":
        say(f"Next: tfmedseg register MOVING FIXED --model {shlex.quote(str(out))}")
    else:
        for folder in data:
            say(f"Next: {reading.evaluate_command(folder, out)}")


def _validation_lines(task: str, scores: dict[str, Any]) -> Iterator[str]:
    if task == "registration":
        after, before = scores["dice"]["mean"], scores["unregistered"]["mean"]
        yield f"Validation Dice: {after:.3f}, against {before:.3f} unregistered"
    elif task == "detection":
        if scores["lesions"]:
            yield f"Validation mAP50: {scores['map50']['mean']:.3f}"
    else:
        for name, own in scores["classes"].items():
            if own["metrics"]:
                yield f"Validation Dice for {name}: {own['metrics']['dice']['mean']:.3f}"
