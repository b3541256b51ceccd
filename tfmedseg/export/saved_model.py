"""A SavedModel for TF Serving."""

from collections.abc import Callable
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2

from tfmedseg.export import graph, windows
from tfmedseg.export.agreement import Predictor, samples_for
from tfmedseg.export.freezing import frozen_network
from tfmedseg.model_folder import ModelInfo

_WARM_UP_FILE = "assets.extra/tf_serving_warmup_requests"


def write_saved_model(network: keras.Model, info: ModelInfo, folder: Path) -> None:
    steps, run = info.preprocessing, frozen_network(network)

    def answer(values: tf.Tensor, size: tf.Tensor) -> dict[str, tf.Tensor]:
        if steps.tiling:
            return windows.segment(values, run, info)
        return graph.finish(run(values), size, info.threshold)

    def segment(image: tf.Tensor) -> dict[str, tf.Tensor]:
        return answer(graph.prepare(image, steps), tf.shape(image)[1:3])

    def segment_encoded(image_bytes: tf.Tensor) -> dict[str, tf.Tensor]:
        scaled, sizes = tf.map_fn(
            lambda content: decode(content, lambda image: graph.scale(image[tf.newaxis], steps)[0]),
            image_bytes,
            fn_output_signature=(tf.TensorSpec((None, None, steps.channels)), tf.int32),
        )
        tf.debugging.assert_equal(sizes, sizes[0], "The images of a request must have one size.")
        return answer(graph.standardise(scaled, steps), sizes[0])

    raw = windows.input_spec(steps, None)
    encoded = tf.TensorSpec((None,), tf.string, name="image_bytes")
    signatures = {"serving_default": tf.function(segment, [raw], autograph=False)}
    if steps.rank == 2:
        signatures["serving_bytes"] = tf.function(segment_encoded, [encoded], autograph=False)
    save(folder, signatures, next(samples_for(None, info))[0])


def save(folder: Path, signatures: dict[str, object], warm_up_scan: np.ndarray) -> None:
    # Nothing is left to train, and Swish's gradient cannot be saved once it is frozen.
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(tf.Module(), str(folder), signatures, options)
    _write_warm_up(folder, warm_up_scan)


def saved_model_predictor(folder: Path) -> Predictor:
    loaded = tf.saved_model.load(str(folder))

    def predict(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        outputs = loaded.signatures["serving_default"](image=tf.constant(image[np.newaxis]))
        return np.asarray(outputs["mask"])[0], np.asarray(outputs["probabilities"])[0]

    return predict


def decode(
    content: tf.Tensor, scale: Callable[[tf.Tensor], tf.Tensor]
) -> tuple[tf.Tensor, tf.Tensor]:
    """What the linear `scale` gives for levels of 0 to 255, and the image's size.

    A 16-bit PNG keeps its low byte. `scale` gets whole numbers, which are less to move than floats.
    """

    def scaled(image: tf.Tensor, unit: int) -> tuple[tf.Tensor, tf.Tensor]:
        return scale(image) / unit, tf.shape(image)[:2]

    image, size = tf.cond(
        tf.io.is_jpeg(content),
        lambda: scaled(tf.io.decode_jpeg(content, dct_method="INTEGER_ACCURATE"), 1),
        lambda: scaled(tf.io.decode_png(content, dtype=tf.uint16), 257),
    )
    return image, size


def _write_warm_up(folder: Path, scan: np.ndarray) -> None:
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
