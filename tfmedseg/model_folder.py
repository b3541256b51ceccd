"""The model folder: what `train` writes and what a preset is."""

import json
from dataclasses import asdict, dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from tfmedseg.errors import InputError, UsageError
from tfmedseg.io.atomic import write_bytes
from tfmedseg.io.tables import read_json
from tfmedseg.preprocessing import Preprocessing

FORMAT_VERSION = 1
INFO_FILE = "model.json"
KERAS_FILE = "model.keras"
TFLITE_FILE = "model.tflite"
CARD_FILE = "README.md"
RUN_FILE = "run.json"
PRECISIONS = ("float32", "float16", "int8")

_PACKAGE = Path(__file__).parent
# Beside the package in a checkout, inside it once installed.
_PRESETS = _PACKAGE / "saved_models"
PRESETS = _PRESETS if _PRESETS.is_dir() else _PACKAGE.parent / "saved_models"


@dataclass(frozen=True)
class ModelInfo:
    """All that turns a network into masks, and where it came from.

    Attributes:
        threshold: For one class, the probability above which a pixel is lesion.
        precision: Of `model.tflite`.
        cases: Pixel digests of the cases in each split, so that scoring can avoid seen ones.
    """

    architecture: str
    class_names: tuple[str, ...]
    preprocessing: Preprocessing
    threshold: float = 0.5
    precision: str = "float32"
    description: str = ""
    fingerprint: dict[str, Any] = field(default_factory=dict, repr=False)
    cases: dict[str, list[str]] = field(default_factory=dict, repr=False)
    training: dict[str, Any] = field(default_factory=dict, repr=False)
    scores: dict[str, Any] = field(default_factory=dict, repr=False)

    @property
    def seen(self) -> set[str]:
        """Digests of the cases that shaped the weights or their choice."""
        return {*self.cases.get("train", ()), *self.cases.get("val", ())}


def preset_names() -> list[str]:
    return sorted(path.parent.name for path in PRESETS.glob(f"*/{INFO_FILE}"))


def locate(model: str | PathLike[str]) -> Path:
    """The folder of a preset's name or of a path."""
    path = Path(model)
    if (path / INFO_FILE).is_file():
        return path
    if str(model) in preset_names():
        return PRESETS / model
    if (path / RUN_FILE).is_file():
        raise InputError(f"{path}: this run is not finished. Continue it with train --resume.")
    if path.exists():
        raise InputError(
            f"{path}: this is no model folder ({INFO_FILE} is not in it). Give the folder that "
            "train or Segmenter.save wrote."
        )
    raise UsageError(
        f"{model}: there is no such preset or model folder. Presets: {', '.join(preset_names())}."
    )


def read_info(folder: Path) -> ModelInfo:
    path = folder / INFO_FILE
    stored = read_json(path)
    try:
        version = stored["format_version"]
        if version <= FORMAT_VERSION:
            return _parse(stored)
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{path}: it is damaged ({error!r}). Restore it from a copy.") from error
    raise InputError(
        f"{path}: its format, {version}, is newer than this tfmedseg reads ({FORMAT_VERSION}). "
        "Upgrade tfmedseg."
    )


def write_info(folder: Path, info: ModelInfo) -> None:
    document = {"format_version": FORMAT_VERSION, **asdict(info)}
    document["postprocessing"] = {"threshold": document.pop("threshold")}
    document["cases"] = {split: " ".join(sorted(d)) for split, d in document.pop("cases").items()}
    write_bytes(folder / INFO_FILE, f"{json.dumps(document, indent=2)}\n".encode(), durable=True)


def _parse(stored: dict[str, Any]) -> ModelInfo:
    steps = stored["preprocessing"]
    height, width = map(int, steps["size"])
    preprocessing = Preprocessing(
        (height, width),
        steps["channels"],
        steps["normalisation"],
        tuple(map(float, steps["mean"])),
        tuple(map(float, steps["deviation"])),
    )
    threshold, names = float(stored["postprocessing"]["threshold"]), stored["class_names"]
    if not 0 < threshold < 1 or stored["precision"] not in PRECISIONS:
        raise ValueError("the threshold or precision is out of range")
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise ValueError("class_names is no list of names")
    return ModelInfo(
        architecture=stored["architecture"],
        class_names=tuple(names),
        preprocessing=preprocessing,
        threshold=threshold,
        precision=stored["precision"],
        description=stored["description"],
        fingerprint=stored["fingerprint"],
        cases={split: digests.split() for split, digests in stored["cases"].items()},
        training=stored["training"],
        scores=stored["scores"],
    )
