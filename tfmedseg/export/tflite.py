"""Keras to TFLite."""

import contextlib
import io
import warnings
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

from tfmedseg.data import Dataset
from tfmedseg.export import graph, windows
from tfmedseg.export.agreement import Predictor, calibration_images
from tfmedseg.export.freezing import frozen
from tfmedseg.export.quantise import quantise
from tfmedseg.export.splice import described, splice
from tfmedseg.model_folder import ModelInfo
from tfmedseg.models.rebuild import for_inference, with_banded_kernels
from tfmedseg.parallel import usable_cores
from tfmedseg.preprocessing import Preprocessing


def convert_network(
    model: keras.Model, steps: Preprocessing, precision: str, data: Dataset | None = None
) -> bytes:
    """The network alone, for one image. With `data`, int8 covers the activations too."""
    shape = (*steps.size, steps.channels)
    network = with_banded_kernels(for_inference(model, shape))
    image = tf.TensorSpec((1, *shape), name="image")
    function = frozen(lambda x: network(x, training=False), image)
    if not (data and precision == "int8"):
        return convert(function, precision)
    with warnings.catch_warnings(action="ignore"):
        return quantise(convert(function), calibration_images(data, steps))


def convert(function: Any, precision: str = "float32") -> bytes:
    """Builtin ops only, float32 in and out. `precision` is that of the weights."""
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function])
    if precision != "float32":
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if precision == "float16":
        converter.target_spec.supported_types = [tf.float16]
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        return bytes(converter.convert())


def self_contained(network: bytes, info: ModelInfo) -> bytes:
    """A converted network between the steps that take a raw image and give its mask."""
    steps = info.preprocessing
    image = tf.TensorSpec((1, None, None, None), tf.uint8, name="image")
    coarse = tf.TensorSpec((1, *steps.size, info.output_channels), name="coarse")

    def before(image: tf.Tensor) -> tf.Tensor:
        return tf.reshape(graph.prepare(image, steps), (1, *steps.size, steps.channels))

    def after(coarse: tf.Tensor, image: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        outputs = graph.finish(coarse, tf.shape(image)[1:3], info.threshold)
        return outputs["mask"], outputs["probabilities"]

    return splice(
        convert(frozen(before, image)), network, convert(frozen(after, coarse, image)), info
    )


def with_sliding_window(network: keras.Model, info: ModelInfo, precision: str) -> bytes:
    """A tiled model, converted whole: its network runs inside the loops."""
    network = with_banded_kernels(network)

    def segment(image: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        values = graph.prepare(image, info.preprocessing)
        outputs = windows.segment(values, lambda x: network(x, training=False), info)
        return outputs["mask"], outputs["probabilities"]

    function = frozen(segment, windows.input_spec(info.preprocessing, 1))
    return described(convert(function, precision), info)


def tflite_predictor(content: bytes) -> Predictor:
    run = Interpreter(model_content=content, num_threads=usable_cores()).get_signature_runner()

    def predict(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        outputs = run(image=np.ascontiguousarray(image[np.newaxis]))
        return outputs["mask"][0], outputs["probabilities"][0]

    return predict
