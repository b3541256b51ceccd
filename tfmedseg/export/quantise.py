"""From a float TFLite network to int8, with ranges that suit residual networks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from tensorflow.lite.python.convert import mlir_quantize
from tensorflow.lite.python.optimize.calibrator import Calibrator

from tfmedseg.export.splice import packed

_SAMPLES_PER_IMAGE = 6000


def quantise(network: bytes, images: Sequence[np.ndarray]) -> bytes:
    """Float32 in and out; each tensor's range comes from the standardised `images`."""
    calibrated = Calibrator(network).calibrate(lambda: ([image[np.newaxis]] for image in images))
    model = schema.ModelT.InitFromPackedBuf(calibrated)
    graph = model.subgraphs[0]
    ranges = [tensor.quantization for tensor in graph.tensors]
    sums = [
        operator.inputs.tolist()
        for operator in graph.operators
        if _is_rectified_sum(operator)
        and len({tuple(graph.tensors[index].shape) for index in operator.inputs}) == 1
        and all(ranges[index] and ranges[index].min is not None for index in operator.inputs)
    ]
    values = _sample(network, images, {index for pair in sums for index in pair})
    for pair in sums:
        for own, other in (pair, pair[::-1]):
            low, high = ranges[own].min[0], ranges[own].max[0]
            ranges[own].min = [_useful_low(values[own], values[other], low, high)]
    return bytes(mlir_quantize(packed(model)))


def _is_rectified_sum(operator: Any) -> bool:
    options = operator.builtinOptions
    is_sum = isinstance(options, schema.AddOptionsT)
    return is_sum and options.fusedActivationFunction == schema.ActivationFunctionType.RELU


def _useful_low(own: np.ndarray, other: np.ndarray, low: float, high: float) -> float:
    """A branch's deep negatives can take half its range, only for the ReLU to erase them."""
    exact = np.maximum(own + other, 0)

    def error(bound: float) -> float:
        clipping = np.mean((np.maximum(np.maximum(own, bound) + other, 0) - exact) ** 2)
        return float(clipping + np.mean(exact > 0) * ((high - bound) / 255) ** 2 / 12)

    return float(min(low * np.linspace(0.05, 1, 20), key=error) if low < 0 else low)


def _sample(network: bytes, images: Sequence[np.ndarray], tensors: set[int]) -> dict[int, Any]:
    interpreter = Interpreter(model_content=network, experimental_preserve_all_tensors=True)
    interpreter.allocate_tensors()
    samples: dict[int, list[np.ndarray]] = {index: [] for index in tensors}
    for image in images if tensors else ():
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], image[np.newaxis])
        interpreter.invoke()
        for index, taken in samples.items():
            values = interpreter.get_tensor(index).ravel()
            # An odd step visits every channel.
            taken.append(values[:: len(values) // _SAMPLES_PER_IMAGE | 1].copy())
    return {index: np.concatenate(taken) for index, taken in samples.items()}
