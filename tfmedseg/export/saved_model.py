"""A SavedModel for TF Serving."""

from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2

from tfmedseg.export import graph, windows
from tfmedseg.export.agreement import Predictor, samples_for
from tfmedseg.model_folder import ModelInfo

_WARM_UP_FILE = "assets.extra/tf_serving_warmup_requests"


def write_saved_model(network: keras.Model, info: ModelInfo, folder: Path) -> None:
    def segment(image: tf.Tensor) -> dict[str, tf.Tensor]:
        if info.preprocessing.tiling:
            return windows.segment(image, lambda x: network(x, training=False), info)
        coarse = network(graph.prepare(image, info.preprocessing), training=False)
        return graph.finish(coarse, tf.shape(image)[1:3], info.threshold)

    def segment_encoded(image_bytes: tf.Tensor) -> dict[str, tf.Tensor]:
        picture = tf.TensorSpec((None, None, 3))
        return segment(tf.map_fn(decode, image_bytes, fn_output_signature=picture))

    raw = windows.input_spec(info.preprocessing, None)
    encoded = tf.TensorSpec((None,), tf.string, name="image_bytes")
    module = tf.Module()
    module.weights = [variable.value for variable in network.variables]
    signatures = {"serving_default": tf.function(segment, [raw], autograph=False)}
    if info.preprocessing.rank == 2:
        signatures["serving_bytes"] = tf.function(segment_encoded, [encoded], autograph=False)
    tf.saved_model.save(module, str(folder), signatures)
    write_warm_up(folder, next(samples_for(None, info))[0])


def saved_model_predictor(folder: Path) -> Predictor:
    loaded = tf.saved_model.load(str(folder))

    def predict(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        outputs = loaded.signatures["serving_default"](image=tf.constant(image[np.newaxis]))
        return outputs["mask"].numpy()[0], outputs["probabilities"].numpy()[0]

    return predict


def decode(content: tf.Tensor) -> tf.Tensor:
    """On a scale of 0 to 255, without dropping the low byte of a 16-bit PNG."""
    return tf.cond(
        tf.io.is_jpeg(content),
        lambda: tf.cast(tf.io.decode_jpeg(content, 3, dct_method="INTEGER_ACCURATE"), tf.float32),
        lambda: tf.cast(tf.io.decode_png(content, 3, tf.uint16), tf.float32) / 257,
    )


def write_warm_up(folder: Path, scan: np.ndarray) -> None:
    path = folder / _WARM_UP_FILE
    requests: dict[str, tuple[str, object]] = {"serving_default": ("image", scan[np.newaxis])}
    if scan.ndim == 3:
        requests["serving_bytes"] = "image_bytes", [tf.io.encode_png(scan.astype(np.uint8)).numpy()]
    path.parent.mkdir()
    with tf.io.TFRecordWriter(str(path)) as writer:
        for signature, (name, value) in requests.items():
            log = prediction_log_pb2.PredictionLog()
            log.predict_log.request.model_spec.signature_name = signature
            log.predict_log.request.inputs[name].CopyFrom(tf.make_tensor_proto(value))
            writer.write(log.SerializeToString())
