"""The model folder: what `train` writes and what a preset is."""

import json
from dataclasses import asdict, dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from tfmedseg.errors import InputError, UsageError
from tfmedseg.io.atomic import write_bytes
from tfmedseg.io.tables import read_json
from tfmedseg.preprocessing import Preprocessing, Tiling

FORMAT_VERSION = 2
INFO_FILE = "model.json"
KERAS_FILE = "model.keras"
TFLITE_FILE = "model.tflite"
CARD_FILE = "README.md"
RUN_FILE = "run.json"
LOG_FILE = "log.csv"
FOLDS_FILE = "cv.json"
TASKS = ("segmentation", "detection", "registration")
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
            For a detector, the confidence above which a box is kept.
        precision: Of `model.tflite`.
        splits_nuclei: Touching objects are told apart and counted.
        settings: Further postprocessing, which only its task reads.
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
    task: str = "segmentation"
    splits_nuclei: bool = False
    settings: dict[str, Any] = field(default_factory=dict)

    @property
    def output_channels(self) -> int:
        """Of a segmenter: one for a lesion against background, else one a class."""
        return len(self.class_names) if len(self.class_names) > 2 else 1

    @property
    def has_presence_head(self) -> bool:
        return bool(self.training.get("recipe", {}).get("least_presence"))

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
            return _parse(_from_format_1(stored) if version == 1 else stored)
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{path}: it is damaged ({error!r}). Restore it from a copy.") from error
    raise InputError(
        f"{path}: its format, {version}, is newer than this tfmedseg reads ({FORMAT_VERSION}). "
        "Upgrade tfmedseg."
    )


def write_info(folder: Path, info: ModelInfo) -> None:
    document = {"format_version": FORMAT_VERSION, **asdict(info)}
    document["postprocessing"] = {
        name: document.pop(name) for name in ("threshold", "splits_nuclei", "settings")
    }
    document["tiling"] = document["preprocessing"].pop("tiling")
    document["cases"] = {split: " ".join(sorted(d)) for split, d in document.pop("cases").items()}
    write_bytes(folder / INFO_FILE, f"{json.dumps(document, indent=2)}\n".encode(), durable=True)


def _from_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    """It knew only segmenters of whole images."""
    stored["preprocessing"]["sequences"] = []
    stored["postprocessing"] |= {"splits_nuclei": False, "settings": {}}
    return {**stored, "task": "segmentation", "tiling": None}


def _parse(stored: dict[str, Any]) -> ModelInfo:
    steps, tiling = stored["preprocessing"], stored["tiling"]
    if tiling:
        spacing = tiling["spacing"] and tuple(map(float, tiling["spacing"]))
        tiling = Tiling(spacing, float(tiling["overlap"]), int(tiling["alignment"]))
    preprocessing = Preprocessing(
        tuple(map(int, steps["size"])),
        steps["channels"],
        steps["normalisation"],
        tuple(map(float, steps["mean"])),
        tuple(map(float, steps["deviation"])),
        tuple(map(str, steps["sequences"])),
        tiling,
    )
    threshold, names = float(stored["postprocessing"]["threshold"]), stored["class_names"]
    if (
        not 0 < threshold < 1
        or stored["precision"] not in PRECISIONS
        or stored["task"] not in TASKS
    ):
        raise ValueError("the threshold, precision or task is out of range")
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
        task=stored["task"],
        splits_nuclei=bool(stored["postprocessing"]["splits_nuclei"]),
        settings=dict(stored["postprocessing"]["settings"]),
    )
