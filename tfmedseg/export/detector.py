"""A detector as a SavedModel or TFLite file: a whole mammogram in, its boxes out."""

import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

from tfmedseg.box_geometry import overlaps
from tfmedseg.breast import as_grey
from tfmedseg.data import Dataset
from tfmedseg.data.box_truth import true_boxes
from tfmedseg.export import saved_model, tflite
from tfmedseg.export.agreement import Agreement, Sample, spread
from tfmedseg.export.detector_graph import OUTPUTS, find
from tfmedseg.export.freezing import frozen, frozen_network
from tfmedseg.export.splice import described
from tfmedseg.inference import finding
from tfmedseg.inference.detecting import require_grey
from tfmedseg.inference.runtimes import KerasRuntime
from tfmedseg.io.atomic import write_bytes
from tfmedseg.mammogram_phantom import mammogram_phantom
from tfmedseg.model_folder import ModelInfo
from tfmedseg.parallel import usable_cores

LEFT_TO_CALLER = (
    "decoding the file to float32 pixels of any range, and outlining each box. "
    "The breast's crop, resizing, normalisation, box decoding and NMS are in the graph"
)
_CHECKED_IMAGES = 48
_GENERATED_SIZES = [(400, 240), (1024, 832), (512, 512), (150, 100), (801, 467), (300, 200)]

Finder = Callable[[tf.Tensor], tuple[tf.Tensor, ...]]
Runner = Callable[..., Mapping[str, Any]]


def export_detector(
    network: keras.Model,
    info: ModelInfo,
    format: str,
    precision: str,
    draft_path: Path,
    data: Dataset | None,
) -> Agreement:
    def finder(run: Callable[[tf.Tensor], tf.Tensor]) -> Finder:
        return lambda image: find(image, run, info)

    if format == "savedmodel":
        run = _write_saved_model(finder(frozen_network(network)), draft_path)
    else:
        run = _write_tflite(finder(partial(network, training=False)), info, precision, draft_path)
    return _compare(run, KerasRuntime(network), info, data)


def _write_tflite(finder: Finder, info: ModelInfo, precision: str, path: Path) -> Runner:
    def of_one(image: tf.Tensor) -> list[tf.Tensor]:
        return [output[tf.newaxis] for output in finder(image[0])]

    function = frozen(of_one, tf.TensorSpec((1, None, None, None), name="image"))
    content = described(tflite.convert(function, precision), info, OUTPUTS)
    write_bytes(path, content)
    return Interpreter(model_content=content, num_threads=usable_cores()).get_signature_runner()


def _write_saved_model(finder: Finder, folder: Path) -> Runner:
    # Traced once, though both signatures call it.
    traced = tf.function(finder, [tf.TensorSpec((None, None, None))], autograph=False)

    def of_each(decode: Callable[[tf.Tensor], tf.Tensor], items: tf.Tensor) -> dict[str, tf.Tensor]:
        types = tf.float32, tf.float32, tf.int32, tf.int32
        outputs = tf.map_fn(lambda item: traced(decode(item)), items, fn_output_signature=types)
        return dict(zip(OUTPUTS, outputs, strict=True))

    def decoded(content: tf.Tensor) -> tf.Tensor:
        return saved_model.decode(content, lambda image: tf.cast(image, tf.float32))[0]

    signatures = {
        "serving_default": tf.function(
            lambda image: of_each(tf.identity, image),
            [tf.TensorSpec((None, None, None, None), name="image")],
            autograph=False,
        ),
        "serving_bytes": tf.function(
            lambda image_bytes: of_each(decoded, image_bytes),
            [tf.TensorSpec((None,), tf.string, name="image_bytes")],
            autograph=False,
        ),
    }
    saved_model.save(folder, signatures, next(_samples(None))[0])
    loaded = tf.saved_model.load(str(folder))
    return lambda image: loaded.signatures["serving_default"](image=tf.constant(image))


def _compare(
    run: Runner, runtime: KerasRuntime, info: ModelInfo, data: Dataset | None
) -> Agreement:
    """Dice is between the boxes: those that Keras reports, or its best where it reports none."""
    dice, gaps, lost, seconds = [], [], [], []
    for image, truth in _samples(data):
        expected = finding.find(as_grey(image), info, runtime)
        start = time.perf_counter()
        outputs = {name: np.asarray(own)[0] for name, own in run(image=image[np.newaxis]).items()}
        seconds.append(time.perf_counter() - start)
        count = max(len(expected.above(info.threshold).boxes), 1)
        shared = overlaps(expected.boxes[:count], outputs["boxes"])
        dice += _best_dice(expected.boxes[:count], outputs["boxes"]).tolist()
        if truth is not None:
            lost += list(_best_dice(truth, expected.boxes) - _best_dice(truth, outputs["boxes"]))
        gaps += list(expected.confidences[:count] - outputs["confidences"][shared.argmax(axis=1)])
        gaps.append(expected.confidences.max(initial=0) - outputs["confidences"].max())
    return Agreement(
        images=len(seconds),
        dice=float(np.mean(dice or [1])),
        probability_gap=float(np.mean(np.abs(gaps))),
        dice_lost=float(np.mean(lost or [0])) if data else None,
        milliseconds=float(np.median(seconds)) * 1000,
    )


def _best_dice(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    best = overlaps(boxes, others).max(axis=1, initial=0)
    return np.asarray(2 * best / (1 + best))


def _samples(data: Dataset | None) -> Iterator[Sample]:
    """Validation images and their boxes, which leaves the test split untouched; else generated."""
    if data:
        for example in spread(list(data.val or data.examples), _CHECKED_IMAGES):
            scan = example.case.read_scan()
            yield require_grey(scan)[..., np.newaxis].astype(np.float32), true_boxes(example, scan)
        return
    for seed, size in enumerate(_GENERATED_SIZES * 2):
        image = mammogram_phantom(size, seed, masses=1 + seed % 3 // 2)[0]
        image = 255 - image if seed % 5 == 4 else image
        yield image[:, :: -1 if seed % 4 > 1 else 1, np.newaxis].astype("f", order="C"), None
