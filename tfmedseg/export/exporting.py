"""Exports a model, and keeps the export only if it agrees with the Keras model."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from tfmedseg.data import Dataset, load_dataset
from tfmedseg.errors import InputError, UsageError
from tfmedseg.export import agreement
from tfmedseg.export.agreement import Agreement
from tfmedseg.export.splice import is_export
from tfmedseg.inference import Segmenter
from tfmedseg.inference.runtimes import KerasRuntime
from tfmedseg.io.atomic import atomic_path, write_bytes
from tfmedseg.model_folder import PRECISIONS, TFLITE_FILE, locate, read_info
from tfmedseg.models import load_model

FORMATS = ("savedmodel", "tflite")
LEFT_TO_CALLER = (
    "decoding the file to upright uint8 pixels. Resizing, normalisation and the threshold are "
    "in the graph"
)


@dataclass(frozen=True)
class Export:
    path: Path
    precision: str
    size_bytes: int
    checked_on: str
    agreement: Agreement
    left_to_caller: str = LEFT_TO_CALLER


def export_model(
    model: str | PathLike[str],
    format: str,
    out: str | PathLike[str],
    precision: str | None = None,
    data: Dataset | str | PathLike[str] | None = None,
) -> Export:
    """Writes a preset or model folder as a SavedModel version or a TFLite file.

    >>> export_model("breast-ultrasound", "tflite", "breast.tflite").agreement.dice

    Args:
        format: "savedmodel" or "tflite".
        precision: For TFLite: "float32", "float16" or "int8". By default the folder's own.
        data: To compare the export with Keras on, and to calibrate a new int8 model.
    """
    folder, out = locate(model), Path(out)
    info = read_info(folder)
    precision = precision or (info.precision if format == "tflite" else "float32")
    own = folder / TFLITE_FILE
    is_converted = precision == info.precision and own.exists()
    _check_call(format, out, precision, can_quantise=is_converted or data is not None)
    data = data if data is None or isinstance(data, Dataset) else load_dataset(data)

    from tfmedseg.export import folder as folders
    from tfmedseg.export import saved_model, tflite
    from tfmedseg.models.rebuild import for_inference

    original = load_model(folder, compile=False)
    reference = agreement.predictor_of(Segmenter(info, KerasRuntime(original), folder))
    shape = (*info.preprocessing.size, info.preprocessing.channels)
    out = _next_version(out) if format == "savedmodel" else out
    with atomic_path(out) as draft:
        if format == "savedmodel":
            saved_model.write_saved_model(for_inference(original, shape), info, draft)
            candidate = saved_model.saved_model_predictor(draft)
        else:
            network = (
                own.read_bytes()
                if is_converted
                else tflite.convert_network(original, info.preprocessing, precision, data)
            )
            write_bytes(draft, tflite.self_contained(network, info))
            candidate = tflite.tflite_predictor(draft.read_bytes())
        measured = agreement.compare(reference, candidate, agreement.samples_for(data))
        if not measured.holds(precision):
            raise InputError(
                f"{out}: not written, as the {precision} export disagrees with the Keras model "
                f"(Dice {measured.dice:.3f} between their masks, probabilities "
                f"{measured.probability_gap:.3f} apart, Dice lost {measured.dice_lost or 0:.3f}). "
                "Try another --precision."
            )
    if not own.exists() and info.precision == "float32":
        folders.write_runtime(folder, original, info)  # Trained without TensorFlow.
    size = sum(path.stat().st_size for path in (out, *out.rglob("*")) if path.is_file())
    return Export(out, precision, size, "given" if data else "generated", measured)


def _check_call(format: str, out: Path, precision: str, can_quantise: bool) -> None:
    if format not in FORMATS:
        raise UsageError(f"Unknown format {format!r}. Choose from {', '.join(FORMATS)}.")
    if precision not in PRECISIONS:
        raise UsageError(f"Unknown precision {precision!r}. Choose from {', '.join(PRECISIONS)}.")
    if format == "savedmodel" and precision != "float32":
        raise UsageError("A SavedModel is float32. Leave out --precision, or export to tflite.")
    if precision == "int8" and not can_quantise:
        raise UsageError("This model has no int8 calibration yet. Give --data to make one.")
    is_free = out.is_dir() if format == "savedmodel" else out.is_file() and is_export(out)
    if out.exists() and not is_free:
        raise UsageError(f"{out}: something else is there already. Choose another --out.")


def _next_version(folder: Path) -> Path:
    taken = [int(path.name) for path in folder.glob("*") if path.name.isdecimal()]
    return folder / str(max(taken, default=0) + 1)
