"""Options that several commands share."""

import functools
import inspect
import json
import shlex
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from tfmedseg.cli.output import print_notes
from tfmedseg.errors import UsageError

if TYPE_CHECKING:
    from tfmedseg.data import Dataset

MODEL_HELP = "A preset's name or a model folder."
Json = Annotated[bool, Option("--json", help="Print JSON instead of tables.")]
RuntimeName = Annotated[str, Option(help="litert, keras, or auto: Keras with a GPU, else LiteRT.")]
DataFolder = Annotated[Path, Argument(help="A folder of images and masks, or a CSV manifest.")]
DataFolders = Annotated[list[Path], Argument(help="Folders of images and masks, or CSV manifests.")]
Report = Annotated[
    Path | None, Option(help="Also write a page with charts and examples.", metavar="FILE.html")
]
Ray = Annotated[
    str | None, Option(help="A Ray cluster to spread over, or 'local'.", metavar="ADDRESS")
]


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer each field of a dataclass parameter as an option, and passes the dataclass."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {n: p.annotation for n, p in own.items() if is_dataclass(p.annotation)}
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @functools.wraps(command)
    def flat(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{field: given.pop(field) for field in members[name]})
        command(**given)

    parameters = [
        parameter.replace(kind=parameter.KEYWORD_ONLY)
        for name in own
        for parameter in members.get(name, {name: own[name]}).values()
    ]
    flat.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    flat.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return flat


@dataclass(frozen=True)
class ModelOptions:
    tta: Annotated[bool, Option("--tta", help="Average over mirrored and turned views.")] = False
    ensemble: Annotated[int | None, Option(help="Or over ECE-Net's 3 or 5 views.")] = None
    combine: Annotated[str, Option(help="The views, by mean or vote.")] = "mean"
    runtime: RuntimeName = "auto"

    @property
    def has_views(self) -> bool:
        return self.tta or self.ensemble not in (None, 1)

    def settings(self) -> dict[str, Any]:
        """The arguments of `Segmenter.load`."""
        if (self.tta and self.ensemble) or (self.combine == "vote" and not self.has_views):
            raise UsageError("Give either --tta or --ensemble; --combine needs one of them.")
        return {"runtime": self.runtime, "tta": self.ensemble or self.tta, "combine": self.combine}


def _data(text: str, metavar: str) -> Any:
    return Option(help=text, metavar=metavar, rich_help_panel="Data (or in dataset.json)")


@dataclass(frozen=True)
class DataOptions:
    masks: Annotated[str | None, _data("The masks' folder, or a COCO file.", "PATH")] = None
    class_names: Annotated[str | None, _data("Background first.", "A,B,...")] = None
    mask_values: Annotated[str | None, _data("Mask value to class: 128=1,#ff0000=2", "MAP")] = None
    pixel_size: Annotated[str | None, _data("In mm: one number, or one an axis.", "MM[,MM]")] = None
    patient_pattern: Annotated[str | None, _data("Its group is a path's patient.", "REGEX")] = None
    sequences: Annotated[str | None, _data("A volume's channels, in order.", "A,B,...")] = None
    ignore: Annotated[list[str] | None, _data("Paths to leave out; repeatable.", "GLOB")] = None

    def settings(self) -> dict[str, Any]:
        values = self.mask_values
        return {
            **vars(self),
            "class_names": _parse_names(self.class_names),
            "sequences": _parse_names(self.sequences),
            "mask_values": values and parse_pairs(values.split(","), "--mask-values"),
            "pixel_size": parse_numbers(self.pixel_size, "--pixel-size"),
            "ignore": self.ignore or None,
        }

    def evaluate_command(self, folder: Path, model: Path) -> str:
        """One that reads the folder as this one did."""
        words = ["tfmedseg", "evaluate", str(folder), "--model", str(model)]
        for name, given in vars(self).items():
            values = [given] if isinstance(given, str) else given or ()
            words += [f"--{name.replace('_', '-')}={value}" for value in values]
        return shlex.join(words)

    def load(self, *folders: Path) -> "Dataset":
        from tfmedseg.data import load_dataset

        with warnings.catch_warnings(action="ignore"):
            data = load_dataset(*folders, **self.settings())
        print_notes(data.notes)
        return data


def _training(text: str, *names: str, metavar: str | None = None) -> Any:
    return Option(*names, help=text, metavar=metavar, rich_help_panel="Training")


@dataclass(frozen=True)
class TrainingOptions:
    model: Annotated[str | None, _training("An architecture; see 'tfmedseg list'.")] = None
    option: Annotated[
        list[str] | None, _training("An architecture's switch; repeatable.", metavar="KEY=VALUE")
    ] = None
    recipe: Annotated[str | None, _training("default or paper.")] = None
    changes: Annotated[
        list[str] | None,
        _training(
            "Any field of the recipe, such as loss_options.boundary_weight=0; repeatable.",
            "--set",
            metavar="FIELD=VALUE",
        ),
    ] = None
    start_from: Annotated[
        str | None, _training("A preset or model folder to fine-tune.", "--from")
    ] = None
    minutes: Annotated[float | None, _training("Fit the schedule to this time.")] = None
    epochs: Annotated[int | None, _training("Or to this many epochs.")] = None
    size: Annotated[int | None, _training("Side of the network's input.")] = None
    batch_size: Annotated[int | None, _training("Images a step.")] = None
    learning_rate: Annotated[float | None, _training("At its peak.")] = None
    schedule: Annotated[
        str | None, _training("decay, plateau (ReduceLROnPlateau), halving or constant.")
    ] = None
    seed: Annotated[int | None, _training("For weights and augmentation, not the split.")] = None

    def settings(self) -> dict[str, Any]:
        """The arguments of `tfmedseg.train` that were given."""
        from tfmedseg.training import Recipe

        given = {name: value for name, value in vars(self).items() if value not in (None, [])}
        options = parse_pairs(given.pop("option", ()), "--option")
        changes = parse_pairs(given.pop("changes", ()), "--set")
        fields = vars(Recipe())
        for name in changes:
            if name.partition(".")[0] not in fields:
                raise UsageError(f"--set has no field {name!r}. Choose from {', '.join(fields)}.")
            if name in given:
                raise UsageError(f"{name} is given twice: by --set and by its own option.")
        return {**given, **changes, "options": options}


def _parse_names(text: str | None) -> list[str] | None:
    return [name.strip() for name in text.split(",")] if text else None


def parse_numbers(text: str | None, option: str) -> list[float] | None:
    try:
        return [float(part) for part in text.split(",")] if text else None
    except ValueError as error:
        raise UsageError(f"{option} takes numbers such as 0.2 or 0.2,0.3, not {text!r}.") from error


def parse_pairs(pairs: Sequence[str], option: str) -> dict[str, Any]:
    parsed = {}
    for pair in pairs:
        key, equals, value = (part.strip() for part in pair.partition("="))
        if not equals:
            raise UsageError(f"{option} takes KEY=VALUE, not {pair!r}.")
        parsed[key] = parse_value(value)
    return parsed


def parse_value(text: str) -> Any:
    """JSON where it can be (`2`, `false`, `[1,2]`), and else text."""
    try:
        return json.loads({"True": "true", "False": "false", "None": "null"}.get(text, text))
    except ValueError:
        return text
