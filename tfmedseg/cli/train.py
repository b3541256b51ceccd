import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Exit, Option

from tfmedseg.cli import options
from tfmedseg.cli.output import complain, say


def train(
    context: Context,
    data: Annotated[list[Path], Argument(help="Folders of images and masks, or CSV manifests.")],
    out: Annotated[Path, Option(help="A new folder for the model.")],
    model: Annotated[str | None, Option(help="An architecture; see 'tfmedseg list'.")] = None,
    option: Annotated[
        list[str] | None, Option(help="An architecture's switch; repeatable.", metavar="KEY=VALUE")
    ] = None,
    recipe: Annotated[str | None, Option(help="default or paper.")] = None,
    start_from: Annotated[
        str | None, Option("--from", help="A preset or model folder to fine-tune.")
    ] = None,
    minutes: Annotated[float | None, Option(help="Fit the schedule to this time.")] = None,
    epochs: Annotated[int | None, Option(help="Or to this many epochs.")] = None,
    size: Annotated[int | None, Option(help="Side of the network's input.")] = None,
    batch_size: Annotated[int | None, Option(help="Images a step.")] = None,
    learning_rate: Annotated[float | None, Option(help="At its peak.")] = None,
    schedule: Annotated[
        str | None, Option(help="decay, plateau (ReduceLROnPlateau) or constant.")
    ] = None,
    seed: Annotated[int | None, Option(help="For weights and augmentation, not the split.")] = None,
    resume: Annotated[bool, Option("--resume", help="Continue the run in --out.")] = False,
    masks: options.Masks = None,
    class_names: options.ClassNames = None,
    mask_values: options.MaskValues = None,
    pixel_size: options.PixelSize = None,
    patient_pattern: options.PatientPattern = None,
    ignore: options.Ignore = None,
) -> None:
    """Train a model. The data decides every setting that you leave out."""
    from tfmedseg import training

    try:
        segmenter = training.train(
            lambda: options.load_data(data, context.params),
            out,
            model=model,
            options=options.parse_pairs(option or (), "--option"),
            recipe=recipe,
            start_from=start_from,
            minutes=minutes,
            seed=seed,
            resume=resume,
            own_process=True,
            epochs=epochs,
            size=size,
            batch_size=batch_size,
            learning_rate=learning_rate,
            schedule=schedule,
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
