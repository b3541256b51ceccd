"""One mask from Keras, SavedModel and TFLite, for every architecture and preset."""

import base64
import json
import shutil
import socket
import subprocess
import time
import urllib.request
from dataclasses import replace
from unittest.mock import Mock

import cv2
import keras
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from tensorflow_serving.apis import prediction_log_pb2

from tests import files
from tests.models.test_contract import CASES, slim
from tfmedseg import Segmenter, export_model, load_dataset
from tfmedseg.errors import InputError, UsageError
from tfmedseg.evaluation.measures import dice_between
from tfmedseg.export import agreement, graph
from tfmedseg.export.agreement import samples_for
from tfmedseg.export.quantise import with_int8_kernels
from tfmedseg.export.tflite import convert_network, tflite_predictor
from tfmedseg.inference.runtimes import LiteRuntime
from tfmedseg.model_folder import write_info
from tfmedseg.phantom import ultrasound_phantom
from tfmedseg.preprocessing import Preprocessing, Tiling

IMAGE = ultrasound_phantom((150, 210))[0]
SERVE_WITHOUT_US = """
import sys
sys.modules["tfmedseg"] = sys.modules["keras"] = None
import numpy as np, tensorflow as tf
model = tf.saved_model.load(sys.argv[1])
encoded = tf.stack([tf.io.read_file(path) for path in sys.argv[3:]])
np.save(sys.argv[2], model.signatures["serving_bytes"](image_bytes=encoded)["mask"])
"""


@pytest.mark.parametrize(
    "shape", [(20, 30, 1), (301, 407, 3), (24, 500, 4), (48, 64, 3), (1, 1, 1)]
)
@pytest.mark.parametrize(
    "steps",
    [Preprocessing((48, 64), 1), Preprocessing((48, 64), 3, "dataset", (0.4,) * 3, (0.3,) * 3)],
)
def test_graph_prepares_as_training_does(shape, steps):
    image = files.noise(0, shape)
    # OpenCV rounds grey to whole levels, which noise after averaging magnifies.
    tolerance = 0.03 if shape[-1] > steps.channels else 2e-3
    prepared = graph.prepare(tf.constant(image[None]), steps)[0]
    np.testing.assert_allclose(prepared, steps(image[..., :3]), atol=tolerance)


@pytest.mark.parametrize("size", [(1, 1), (20, 7), (48, 64), (307, 96), (960, 401)])
def test_graph_enlarges_as_prediction_does(size):
    coarse = np.random.default_rng(0).random((2, 48, 64, 3), np.float32)
    enlarged = graph.finish(tf.constant(coarse), tf.constant(size), 0.5)["probabilities"]
    np.testing.assert_allclose(enlarged, [cv2.resize(x, size[::-1]) for x in coarse], atol=1e-4)


def test_a_cine_loop_is_checked_by_its_middle_frame(segmenter, tmp_path):
    for index in range(2):
        frames = [files.noise(3 * index + frame) for frame in range(3)]
        masks = np.stack([files.box(255 * (frame == 1)) for frame in range(3)])
        files.dicom(tmp_path / f"images/{index}.dcm", np.stack(frames))
        files.nifti(tmp_path / f"masks/{index}.nii.gz", masks)
    image, truth = next(samples_for(load_dataset(tmp_path), segmenter.info))
    assert image.shape == (40, 48, 1) and truth.shape == (40, 48) and truth.any()


@pytest.mark.parametrize(("name", "rank"), CASES)
def test_architecture_converts_to_builtin_ops(name, rank):
    steps = Preprocessing((32, 48) if rank == 2 else (8, 16, 12), 3)
    model = slim(name, (*steps.size, 3), classes=3)
    batch = np.random.default_rng(0).normal(size=(1, *steps.size, 3)).astype(np.float32)
    # The converter refuses any op that is not builtin.
    converted = LiteRuntime(convert_network(model, steps, "float32"))
    np.testing.assert_allclose(converted(batch), model(batch), atol=1e-4)


@pytest.mark.parametrize("name", ["mc-cbam-unet"])
def test_a_hand_fitted_model_exports(name, tmp_path):
    keras.utils.set_random_seed(0)
    data = load_dataset(files.phantoms(tmp_path / "data", 4, classes=3, colour=True))
    model = slim(name, (48, 64, 3), classes=3)
    logits = model.get_layer("logits")
    logits.set_weights([logits.kernel * 50, logits.bias * 0])  # So that every class appears.
    Segmenter.from_model(model, data).save(tmp_path / "model")
    for format in ("tflite", "savedmodel"):
        assert export_model(tmp_path / "model", format, tmp_path / format).agreement.dice >= 0.99
    operations = Interpreter(str(tmp_path / "tflite"))._get_ops_details()
    assert not [op for op in operations if op["op_name"].startswith(("Flex", "CUSTOM"))]


@pytest.mark.parametrize("preset", ["nuclei", "tumour-nuclei"])
def test_tiled_preset_as_tflite(preset, tmp_path):
    assert export_model(preset, "tflite", tmp_path / "a.tflite").agreement.dice >= 0.99


@pytest.mark.parametrize("preset", [files.PRESET, "skin-lesion"])
def test_preset_as_tflite(preset, tmp_path):
    export = export_model(preset, "tflite", tmp_path / "a.tflite")
    assert export.agreement.dice >= 0.99
    predict, reference = tflite_predictor(export.path.read_bytes()), Segmenter.load(preset)
    for size in ((70, 90), (900, 1300)):
        image = np.dstack([ultrasound_phantom(size)[0]] * 3)
        assert dice_between(predict(image)[0], reference.predict(image).mask) >= 0.98


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    (folder / "1").mkdir()
    return export_model(files.PRESET, "savedmodel", folder).path


def test_saved_model_runs_alone_on_png_and_jpeg(served, segmenter, tmp_path):
    assert served.name == "2"
    paths = [files.save(tmp_path / name, IMAGE) for name in ("a.png", "a.jpg")]
    paths.append(files.save(tmp_path / "12-bit.png", IMAGE * np.uint16(16)))
    files.run_python(SERVE_WITHOUT_US, served, tmp_path / "masks.npy", *paths)
    for path, mask in zip(paths, np.load(tmp_path / "masks.npy"), strict=True):
        assert dice_between(mask, segmenter.predict(path).mask) >= 0.98


def test_files_of_two_sizes_in_one_request_are_refused(served):
    encoded = [tf.io.encode_png(image[..., None]) for image in (IMAGE, IMAGE[:90])]
    model = tf.saved_model.load(str(served))
    with pytest.raises(tf.errors.InvalidArgumentError, match="one size"):
        model.signatures["serving_bytes"](image_bytes=tf.stack(encoded))


def test_warm_up_requests_run(served):
    model = tf.saved_model.load(str(served))
    records = list(tf.data.TFRecordDataset(str(served / "assets.extra/tf_serving_warmup_requests")))
    assert len(records) == 2
    for record in records:
        request = prediction_log_pb2.PredictionLog.FromString(record.numpy()).predict_log.request
        inputs = {key: tf.constant(tf.make_ndarray(value)) for key, value in request.inputs.items()}
        outputs = model.signatures[request.model_spec.signature_name](**inputs)
        assert outputs.keys() == {"mask", "probabilities"}


@pytest.mark.skipif(
    not shutil.which("tensorflow_model_server"), reason="tensorflow_model_server is not on PATH"
)
def test_real_server(served, segmenter, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = [f"--rest_api_port={port}", "--model_name=m", f"--model_base_path={served.parent}"]
    encoded = base64.b64encode(files.save(tmp_path / "a.png", IMAGE).read_bytes()).decode()
    body = json.dumps({"signature_name": "serving_bytes", "instances": [{"b64": encoded}]}).encode()
    server = subprocess.Popen(["tensorflow_model_server", *options])
    try:
        for _ in range(60):
            try:
                reply = urllib.request.urlopen(f"http://127.0.0.1:{port}/v1/models/m:predict", body)
                break
            except OSError:
                time.sleep(1)
        mask = np.array(json.load(reply)["predictions"][0]["mask"])
    finally:
        server.kill()
    assert dice_between(mask, segmenter.predict(IMAGE).mask) >= 0.98


def test_an_export_that_disagrees_leaves_no_file(segmenter, tmp_path):
    folder = shutil.copytree(segmenter.folder, tmp_path / "model")
    other = Segmenter.load(folder, "keras").runtime.model
    other.get_layer("logits").bias.assign_add([20.0])
    other.save(folder / "model.keras")
    with pytest.raises(InputError, match="disagrees"):
        export_model(folder, "tflite", tmp_path / "out/a.tflite")
    assert not list((tmp_path / "out").iterdir())


def test_wrong_calls(segmenter, tmp_path):
    folder = shutil.copytree(segmenter.folder, tmp_path / "model")
    write_info(folder, replace(segmenter.info, precision="float32"))
    with pytest.raises(UsageError, match="--data"):
        export_model(folder, "tflite", tmp_path / "a.tflite", "int8")
    with pytest.raises(UsageError, match="already"):
        export_model(folder, "tflite", folder / "model.tflite")


def test_a_new_int8_calibration(tmp_path):
    data = files.phantoms(tmp_path / "data", 10, size=(200, 240))
    export = export_model(files.PRESET, "tflite", tmp_path / "a.tflite", "int8", data)
    assert export.agreement.dice >= 0.98
    assert export.size_bytes < 5e6


def test_int8_falls_back_to_kernels_alone(tmp_path, monkeypatch):
    last_resort = Mock(wraps=with_int8_kernels)
    monkeypatch.setattr("tfmedseg.export.segmenter.with_int8_kernels", last_resort)
    monkeypatch.setattr(agreement.Agreement, "holds", lambda *_: last_resort.called)
    data = files.phantoms(tmp_path / "data", 10, size=(200, 240))
    export = export_model(files.PRESET, "tflite", tmp_path / "a.tflite", "int8", data)
    assert export.agreement.dice >= 0.99
    assert export.size_bytes < 5e6


def test_int8_kernels_alone_keep_a_presets_answer(segmenter):
    network = (segmenter.folder / "model.tflite").read_bytes()
    small = with_int8_kernels(network)
    batch = segmenter.info.preprocessing(ultrasound_phantom()[0][..., None])[np.newaxis]
    expected = LiteRuntime(network)(batch)
    assert len(small) < 0.55 * len(network) and expected.max() > 0.9
    np.testing.assert_allclose(LiteRuntime(small)(batch), expected, atol=0.02)


@pytest.mark.parametrize(("rank", "format"), [(2, "savedmodel"), (3, "tflite"), (3, "savedmodel")])
def test_the_sliding_window_is_in_the_export(rank, format, tmp_path):
    keras.utils.set_random_seed(0)
    if rank == 2:
        data, steps = (
            files.tiles(tmp_path / "data", 3),
            Preprocessing((64, 96), 3, tiling=Tiling(None, 0.2, 32)),
        )
    else:
        data = files.volumes(tmp_path / "data", 3, (21, 40, 13), ("ct", "pet"))
        steps = Preprocessing((16, 16, 16), 2, "window", (50, 0), (10, 0), ("ct", "pet"), Tiling())
    model = slim("unet", (*steps.size, steps.channels), classes=3)
    logits = model.get_layer("logits")
    logits.set_weights([logits.kernel * 50, logits.bias * 0])
    data = load_dataset(data)
    Segmenter.from_model(model, data, steps).save(tmp_path / "model")
    export = export_model(tmp_path / "model", format, tmp_path / "out", data=data)
    assert export.agreement.probability_gap < 1e-4
    if format == "tflite":
        assert b"Flex" not in export.path.read_bytes()
