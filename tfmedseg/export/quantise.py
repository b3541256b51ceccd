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
# Smaller kernels, such as a presence head's, save nothing and are the most easily upset.
_LEAST_ROUNDED_WEIGHTS = 2048
_PER_CHANNEL_DEQUANTIZE_VERSION = 5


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


def with_int8_kernels(float16_network: bytes) -> bytes:
    """As small as int8, but computed in float32, which TensorFlow's converter cannot write."""
    model = schema.ModelT.InitFromPackedBuf(float16_network)
    graph, codes = model.subgraphs[0], model.operatorCodes
    stored = {}
    for operator in graph.operators:
        code = codes[operator.opcodeIndex]
        if code.builtinCode == schema.BuiltinOperator.DEQUANTIZE:
            code.version = _PER_CHANNEL_DEQUANTIZE_VERSION
            stored[operator.outputs[0]] = graph.tensors[operator.inputs[0]]
        elif code.builtinCode == schema.BuiltinOperator.CONV_2D:
            kernel = stored.pop(operator.inputs[1], None)
            if kernel and np.prod(kernel.shape) >= _LEAST_ROUNDED_WEIGHTS:
                _round_to_int8(kernel, model.buffers)
    return packed(model)


def _round_to_int8(kernel: Any, buffers: list[Any]) -> None:
    rows = buffers[kernel.buffer].data.view(np.float16).reshape(kernel.shape[0], -1).astype("f4")
    scales = np.maximum(np.abs(rows).max(axis=1), 1e-12) / 127
    buffers[kernel.buffer].data = np.rint(rows / scales[:, None]).astype(np.int8).ravel().view("u1")
    kernel.type, kernel.quantization = schema.TensorType.INT8, schema.QuantizationParametersT()
    kernel.quantization.scale = scales
    kernel.quantization.zeroPoint = np.zeros(len(scales), np.int64)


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
