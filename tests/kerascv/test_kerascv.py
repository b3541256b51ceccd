"""KerasCV needs an older Keras, so `make test-kerascv` runs these in an environment of its own."""

from importlib.util import find_spec

import cv2
import numpy as np
import pytest

import tfmedseg
from tests.files import save
from tfmedseg.box_geometry import overlaps
from tfmedseg.data import Augmentation
from tfmedseg.errors import UsageError
from tfmedseg.mammogram_phantom import mammogram_phantom
from tfmedseg.models import build_model

HAS_KERASCV = find_spec("keras_cv") is not None


@pytest.mark.skipif(HAS_KERASCV, reason="KerasCV is installed")
def test_its_absence_names_the_extra():
    with pytest.raises(UsageError, match="kerascv extra"):
        build_model("kerascv-yolov8", (64, 64, 1))


@pytest.mark.skipif(not HAS_KERASCV, reason="KerasCV is not installed; see make test-kerascv")
def test_it_trains_on_boxes_and_predicts(tmp_path, monkeypatch):
    monkeypatch.setattr("tfmedseg.training.fitting.precision_policy", lambda _: "float32")
    rows = ["image,x,y,width,height"]
    for seed in range(30):
        image, mask = mammogram_phantom((96, 64), seed)
        save(tmp_path / "data" / f"{seed}.png", image)
        rows.append(",".join(map(str, [f"{seed}.png", *cv2.boundingRect(mask.view("u1"))])))
    (tmp_path / "data" / "boxes.csv").write_text("\n".join(rows))
    detector = tfmedseg.train(
        tmp_path / "data",
        tmp_path / "run",
        model="kerascv-yolov8",
        size=64,
        epochs=1,
        repeats=70,
        learning_rate=3e-3,
        sampling={"view": [96, 64], "mosaic": 0, "veil": 0},
        augmentation=Augmentation(zoom=1.1),
        progress=False,
    )
    assert detector.info.scores["val"]["map50"]["mean"] > 0.5
    image, mask = mammogram_phantom((192, 128), 99)
    x, y, width, height = cv2.boundingRect(mask.view("u1"))
    boxes = detector.predict(image).candidates.boxes[:1]
    assert overlaps(boxes, np.array([[x, y, x + width, y + height]])) > 0.4
    on_keras = tfmedseg.Segmenter.load(tmp_path / "run", "keras").predict(image)
    np.testing.assert_allclose(on_keras.candidates.boxes[:1], boxes, atol=0.1)
    assert b"keras_cv" not in (tmp_path / "run" / "model.keras").read_bytes()
