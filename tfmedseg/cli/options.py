"""Options that several commands share."""

import json
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from tfmedseg.cli.output import print_notes
from tfmedseg.errors import UsageError

if TYPE_CHECKING:
    from tfmedseg.data import Dataset


def _data_option(text: str, metavar: str) -> Any:
    return Option(help=text, metavar=metavar, rich_help_panel="Data (or in dataset.json)")


MODEL_HELP = "A preset's name or a model folder."
Json = Annotated[bool, Option("--json", help="Print JSON instead of tables.")]
RuntimeName = Annotated[str, Option(help="litert, keras, or auto: Keras with a GPU, else LiteRT.")]
Masks = Annotated[str | None, _data_option("The masks' folder, or a COCO file.", "PATH")]
ClassNames = Annotated[str | None, _data_option("Background first.", "A,B,...")]
MaskValues = Annotated[str | None, _data_option("Mask value to class: 128=1,#ff0000=2", "MAP")]
PixelSize = Annotated[str | None, _data_option("In mm: one number, or one an axis.", "MM[,MM]")]
PatientPattern = Annotated[str | None, _data_option("Its group finds a path's patient.", "REGEX")]
Ignore = Annotated[list[str] | None, _data_option("Paths to leave out; repeatable.", "GLOB")]


def data_settings(parameters: dict[str, Any]) -> dict[str, Any]:
    """Picks the data options out of a command's parameters."""
    names, values = parameters["class_names"], parameters["mask_values"]
    return {
        "masks": parameters["masks"],
        "class_names": names and [name.strip() for name in names.split(",")],
        "mask_values": values and parse_pairs(values.split(","), "--mask-values"),
        "pixel_size": parse_numbers(parameters["pixel_size"], "--pixel-size"),
        "patient_pattern": parameters["patient_pattern"],
        "ignore": parameters["ignore"] or None,
    }


def load_data(folders: Sequence[Path], parameters: dict[str, Any]) -> "Dataset":
    from tfmedseg.data import load_dataset

    with warnings.catch_warnings(action="ignore"):
        data = load_dataset(*folders, **data_settings(parameters))
    print_notes(data.notes)
    return data


def parse_numbers(text: str | None, option: str) -> list[float] | None:
    try:
        return [float(part) for part in text.split(",")] if text else None
    except ValueError as error:
        raise UsageError(f"{option} takes numbers such as 0.2 or 0.2,0.3, not {text!r}.") from error


def parse_pairs(pairs: Sequence[str], option: str) -> dict[str, Any]:
    """Each value is JSON where it can be (`2`, `false`, `[1,2]`), and else text."""
    parsed = {}
    for pair in pairs:
        key, equals, value = (part.strip() for part in pair.partition("="))
        if not equals:
            raise UsageError(f"{option} takes KEY=VALUE, not {pair!r}.")
        spelled = {"True": "true", "False": "false", "None": "null"}.get(value, value)
        try:
            parsed[key] = json.loads(spelled)
        except ValueError:
            parsed[key] = value
    return parsed
