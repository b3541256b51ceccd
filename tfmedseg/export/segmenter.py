"""Writes a segmenter's export, and measures it against Keras."""

from pathlib import Path

import keras

from tfmedseg.data import Dataset
from tfmedseg.export import agreement, saved_model, tflite
from tfmedseg.export.quantise import with_int8_kernels
from tfmedseg.inference import Segmenter
from tfmedseg.inference.runtimes import KerasRuntime
from tfmedseg.io.atomic import write_bytes
from tfmedseg.model_folder import ModelInfo
from tfmedseg.models.rebuild import for_inference


def export_segmenter(
    model: keras.Model,
    info: ModelInfo,
    format: str,
    precision: str,
    out: Path,
    data: Dataset | None,
    converted: Path | None,
) -> agreement.Agreement:
    """`converted` is a TFLite file of the network that has this precision already."""
    steps = info.preprocessing
    shape = (*steps.size, steps.channels)
    reference = agreement.predictor_of(Segmenter(info, KerasRuntime(model)))

    def measure(candidate: agreement.Predictor) -> agreement.Agreement:
        return agreement.compare(reference, candidate, agreement.samples_for(data, info))

    def attempt(content: bytes) -> agreement.Agreement:
        write_bytes(out, content)
        return measure(tflite.tflite_predictor(content))

    if format == "savedmodel":
        saved_model.write_saved_model(for_inference(model, shape), info, out)
        return measure(saved_model.saved_model_predictor(out))
    if steps.tiling:
        return attempt(tflite.with_sliding_window(for_inference(model, shape), info, precision))
    network = (
        converted.read_bytes()
        if converted
        else tflite.convert_network(model, steps, precision, data)
    )
    measured = attempt(tflite.self_contained(network, info))
    if converted or precision != "int8":
        return measured
    # Some networks' activations survive no fixed ranges, or no rounding. The file stays as small.
    for gentler in (
        lambda: tflite.convert_network(model, steps, "int8"),
        lambda: with_int8_kernels(tflite.convert_network(model, steps, "float16")),
    ):
        if not measured.holds(precision):
            measured = attempt(tflite.self_contained(gentler(), info))
    return measured
