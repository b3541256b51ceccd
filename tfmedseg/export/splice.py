"""Joins three TFLite graphs into one.

Converting them as one would quantise the resizing too, and need the calibration data again.
Joining keeps the network exactly as the model folder runs it.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from tfmedseg.model_folder import ModelInfo

_OUTPUTS = ("mask", "probabilities")


def splice(before: bytes, network: bytes, after: bytes, info: ModelInfo) -> bytes:
    """image -> `before` -> `network` -> `after`, which also takes the image, for its size."""
    model = schema.ModelT.InitFromPackedBuf(before)
    graph = model.subgraphs[0]
    (image,), (prepared,) = graph.inputs, graph.outputs
    (coarse,) = _append(model, network, [prepared])
    mask, probabilities = _append(model, after, [coarse, image])
    graph.outputs = [mask, probabilities]
    return _described(model, info, _OUTPUTS)


def described(content: bytes, info: ModelInfo, outputs: Sequence[str] = _OUTPUTS) -> bytes:
    """Gives a graph from an image to `outputs` its signature and class names."""
    return _described(schema.ModelT.InitFromPackedBuf(content), info, outputs)


def _described(model: Any, info: ModelInfo, outputs: Sequence[str]) -> bytes:
    graph = model.subgraphs[0]
    (image,) = graph.inputs
    signature = schema.SignatureDefT()
    signature.signatureKey = "serving_default"
    signature.inputs = _name(graph, image=image)
    signature.outputs = _name(graph, **dict(zip(outputs, graph.outputs, strict=True)))
    model.signatureDefs = [signature]
    model.metadata = [_metadata(model, info)]
    return packed(model)


def packed(model: Any) -> bytes:
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def _append(model: Any, content: bytes, inputs: list[int]) -> list[int]:
    """Adds another model's ops, reading from the tensors `inputs`; gives its outputs."""
    other = schema.ModelT.InitFromPackedBuf(content)
    (source,), target = other.subgraphs, model.subgraphs[0]
    moved = {-1: -1, **dict(zip(source.inputs.tolist(), inputs, strict=True))}
    for index, tensor in enumerate(source.tensors):
        if index not in moved:
            moved[index] = len(target.tensors)
            tensor.buffer += len(model.buffers)
            target.tensors.append(tensor)
    for operator in source.operators:
        operator.opcodeIndex += len(model.operatorCodes)
        operator.inputs = [moved[index] for index in operator.inputs]
        operator.outputs = [moved[index] for index in operator.outputs]
        target.operators.append(operator)
    model.buffers += other.buffers
    model.operatorCodes += other.operatorCodes
    return [moved[index] for index in source.outputs]


def _name(graph: Any, **tensors: int) -> list[Any]:
    entries = []
    for name, index in tensors.items():
        entries.append(entry := schema.TensorMapT())
        entry.name = graph.tensors[index].name = name
        entry.tensorIndex = index
    return entries


def _metadata(model: Any, info: ModelInfo) -> Any:
    buffer, metadata = schema.BufferT(), schema.MetadataT()
    buffer.data = np.frombuffer(json.dumps({"class_names": info.class_names}).encode(), np.uint8)
    metadata.name, metadata.buffer = "tfmedseg", len(model.buffers)
    model.buffers.append(buffer)
    return metadata


def is_export(path: Path) -> bool:
    content = path.read_bytes()
    return content[4:8] == b"TFL3" and b'{"class_names": ' in content
