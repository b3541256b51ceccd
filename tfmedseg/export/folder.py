"""Writes model folders."""

import shutil
from dataclasses import replace
from pathlib import Path

import keras

from tfmedseg import model_folder
from tfmedseg.data import Dataset
from tfmedseg.errors import UsageError
from tfmedseg.export.agreement import can_quantise, compare, predictor_of, samples_for
from tfmedseg.export.card import model_card
from tfmedseg.inference import Segmenter
from tfmedseg.inference.runtimes import KerasRuntime, LiteRuntime, Runtime
from tfmedseg.io.atomic import atomic_path, write_bytes
from tfmedseg.model_folder import CARD_FILE, INFO_FILE, KERAS_FILE, TFLITE_FILE, ModelInfo
from tfmedseg.models.storage import load_network, save_network


def write_network(
    folder: Path, model: keras.Model, info: ModelInfo, precision: str = "float32"
) -> tuple[ModelInfo, Runtime]:
    """Writes `model.tflite`. Without TensorFlow that is left to a later `export`."""
    if keras.backend.backend() != "tensorflow":
        return info, KerasRuntime(model)
    from tfmedseg.export.tflite import convert_network

    content = convert_network(model, info.preprocessing, precision)
    write_bytes(folder / TFLITE_FILE, content, durable=True)
    return replace(info, precision=precision), LiteRuntime(content)


def write_runtime(
    folder: Path,
    model: keras.Model,
    info: ModelInfo,
    data: Dataset | None = None,
    precision: str = "float32",
) -> Segmenter:
    """The same for a segmenter, but in int8 where `data` shows that to be harmless."""
    segmenter = Segmenter(*write_network(folder, model, info, precision))
    if not (data and can_quantise(info) and isinstance(segmenter.runtime, LiteRuntime)):
        return segmenter
    from tfmedseg.export.tflite import convert_network

    small = convert_network(model, info.preprocessing, "int8", data)
    rival = Segmenter(replace(info, precision="int8"), LiteRuntime(small))
    if not compare(predictor_of(segmenter), predictor_of(rival), samples_for(data, info)).holds(
        "int8"
    ):
        return segmenter
    write_bytes(folder / TFLITE_FILE, small, durable=True)
    return rival


def write_description(folder: Path, title: str, info: ModelInfo, about: str = "") -> None:
    """The last step: `model.json` is what marks a folder as whole."""
    write_bytes(folder / CARD_FILE, model_card(title, info, about).encode(errors="replace"))
    model_folder.write_info(folder, info)


def save_segmenter(segmenter: Segmenter, folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder}: something is there already. Give a new or empty folder.")
    with atomic_path(folder.resolve()) as draft:
        draft.mkdir()
        if isinstance(segmenter.runtime, KerasRuntime):
            save_network(segmenter.runtime.model, draft / KERAS_FILE)
            # Read back now, while a model that cannot be reloaded can still be mended.
            info = write_runtime(draft, load_network(draft / KERAS_FILE), segmenter.info).info
            write_description(draft, folder.resolve().name, info)
        elif segmenter.folder:
            for name in (KERAS_FILE, TFLITE_FILE, CARD_FILE):
                if (segmenter.folder / name).exists():
                    shutil.copyfile(segmenter.folder / name, draft / name)
            model_folder.write_info(draft, segmenter.info)
        else:
            raise UsageError(f"Only a segmenter from a Keras model or a {INFO_FILE} can be saved.")
