"""Writes a segmenter's export, and measures it against Keras."""

from pathlib import Path

import keras

from tfmedseg.data import Dataset
from tfmedseg.export import agreement, saved_model, tflite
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
    if format == "savedmodel":
        saved_model.write_saved_model(for_inference(model, shape), info, out)
        candidate = saved_model.saved_model_predictor(out)
    else:
        if steps.tiling:
            content = tflite.with_sliding_window(for_inference(model, shape), info, precision)
        elif converted:
            content = tflite.self_contained(converted.read_bytes(), info)
        else:
            content = tflite.self_contained(
                tflite.convert_network(model, steps, precision, data), info
            )
        write_bytes(out, content)
        candidate = tflite.tflite_predictor(content)
    reference = agreement.predictor_of(Segmenter(info, KerasRuntime(model)))
    return agreement.compare(reference, candidate, agreement.samples_for(data, info))
