"""Exports a model, and keeps the export only if it agrees with the Keras model."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from tfmedseg.data import Dataset, load_dataset
from tfmedseg.errors import InputError, UsageError
from tfmedseg.export.agreement import Agreement
from tfmedseg.io.atomic import atomic_path
from tfmedseg.model_folder import PRECISIONS, TFLITE_FILE, locate, read_info
from tfmedseg.models import load_model
from tfmedseg.preprocessing import Preprocessing

FORMATS = ("savedmodel", "tflite")


@dataclass(frozen=True)
class Export:
    path: Path
    precision: str
    size_bytes: int
    checked_on: str
    agreement: Agreement
    left_to_caller: str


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
    if info.task == "registration":
        raise UsageError(f"{model}: a registration model is not exported. Use its {TFLITE_FILE}.")
    _check_call(format, out, precision, is_calibrated=is_converted or data is not None)
    data = data if data is None or isinstance(data, Dataset) else load_dataset(data)

    from tfmedseg.export.folder import write_network
    from tfmedseg.export.segmenter import export_segmenter

    original = load_model(folder, compile=False)
    out = _next_version(out) if format == "savedmodel" else out
    with atomic_path(out) as draft:
        if info.task == "detection":
            from tfmedseg.export.detector import LEFT_TO_CALLER, export_detector

            measured = export_detector(original, info, format, precision, draft, data)
            left_to_caller = LEFT_TO_CALLER
        else:
            converted = own if is_converted else None
            measured = export_segmenter(original, info, format, precision, draft, data, converted)
            left_to_caller = _left_to_caller(info.preprocessing)
        if not measured.holds(precision):
            raise InputError(
                f"{out}: not written, as the {precision} export disagrees with the Keras model "
                f"(Dice {measured.dice:.3f} between their answers, probabilities "
                f"{measured.probability_gap:.3f} apart, Dice lost {measured.dice_lost or 0:.3f}). "
                "Try another --precision."
            )
    if not own.exists() and info.precision == "float32":
        write_network(folder, original, info)  # Trained without TensorFlow.
    size = sum(path.stat().st_size for path in (out, *out.rglob("*")) if path.is_file())
    return Export(out, precision, size, "given" if data else "generated", measured, left_to_caller)


def _check_call(format: str, out: Path, precision: str, is_calibrated: bool) -> None:
    if format not in FORMATS:
        raise UsageError(f"Unknown format {format!r}. Choose from {', '.join(FORMATS)}.")
    if precision not in PRECISIONS:
        raise UsageError(f"Unknown precision {precision!r}. Choose from {', '.join(PRECISIONS)}.")
    if format == "savedmodel" and precision != "float32":
        raise UsageError("A SavedModel is float32. Leave out --precision, or export to tflite.")
    if precision == "int8" and not is_calibrated:
        raise UsageError("int8 must be checked on real scans. Give --data.")
    from tfmedseg.export.splice import is_export

    is_free = out.is_dir() if format == "savedmodel" else out.is_file() and is_export(out)
    if out.exists() and not is_free:
        raise UsageError(f"{out}: something else is there already. Choose another --out.")


def _left_to_caller(steps: Preprocessing) -> str:
    duties = "decoding the file to upright uint8 pixels"
    if steps.rank == 3:
        duties = "reading the volume as float32, with its axes to the right, anterior and superior"
    if steps.tiling and steps.tiling.spacing:
        duties += f", at {' x '.join(f'{step:.3g}' for step in steps.tiling.spacing)} mm a pixel"
    inside = "The sliding window" if steps.tiling else "Resizing"
    return f"{duties}. {inside}, normalisation and the threshold are in the graph"


def _next_version(folder: Path) -> Path:
    taken = [int(path.name) for path in folder.glob("*") if path.name.isdecimal()]
    return folder / str(max(taken, default=0) + 1)
