import json
import shlex
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from tfmedseg.cli import options
from tfmedseg.cli.output import print_json, print_notes, print_table, say
from tfmedseg.errors import UsageError

if TYPE_CHECKING:
    from tfmedseg.studies import Trial


@options.with_groups
def tune(
    data: options.DataFolders,
    out: Annotated[Path, Option(help="A new folder for the trials.")],
    search: Annotated[
        list[str] | None,
        Option(
            help="LOW:HIGH, LOW:HIGH:log or A,B,C for a field of the recipe; repeatable. "
            "Default: the learning rate and the weight decay.",
            metavar="FIELD=VALUES",
        ),
    ] = None,
    trials: Annotated[int, Option(help="How many settings to draw.")] = 16,
    ray: options.Ray = None,
    as_json: options.Json = False,
    *,
    choices: options.TrainingOptions,
    reading: options.DataOptions,
) -> None:
    """Search a recipe's fields, stopping poor trials early. The test split is never used."""
    from tfmedseg import studies

    pairs = options.parse_pairs(search or (), "--search")
    result = studies.tune(
        lambda: reading.load(*data),
        out,
        {name: _parse_values(text) for name, text in pairs.items()},
        trials=trials,
        ray=ray,
        on_trial=lambda trial: print_notes([_progress(trial)]),
        **choices.settings(),
    )
    if as_json:
        print_json(asdict(result))
        return
    best = result.best
    headings = ["Trial", "Status", "Epochs", "Validation score", *best.settings]
    print_table(headings, (_row(trial) for trial in result.trials))
    flags = [part for n, v in best.settings.items() for part in ("--set", f"{n}={json.dumps(v)}")]
    say(f"Best: {best.folder}, with {shlex.join(flags)}")
    say("Its score chose it, and so runs high. Score the test split once, with:")
    for folder in data:
        say(reading.evaluate_command(folder, best.folder))


def _parse_values(text: Any) -> Any:
    from tfmedseg.studies import Range

    if not isinstance(text, str):
        return text
    if ":" not in text:
        return [options.parse_value(part.strip()) for part in text.split(",")]
    try:
        low, high = map(float, text.removesuffix(":log").split(":"))
    except ValueError as error:
        raise UsageError(
            f"--search takes LOW:HIGH, LOW:HIGH:log or A,B,C, not {text!r}."
        ) from error
    return Range(low, high, text.endswith(":log"))


def _progress(trial: "Trial") -> str:
    return f"{trial.folder.name} {trial.status} after {trial.epochs} epochs. {trial.error}".strip()


def _row(trial: "Trial") -> list[object]:
    score = "" if trial.score is None else f"{trial.score:.3f}"
    values = (f"{v:.3g}" if isinstance(v, float) else v for v in trial.settings.values())
    return [trial.folder.name, trial.status, trial.epochs, score, *values]
