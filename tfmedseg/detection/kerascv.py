"""KerasCV's YOLOv8, behind the same raw output as YOLO11."""

from collections.abc import Sequence

import keras
import numpy as np

from tfmedseg.box_geometry import STRIDES
from tfmedseg.detection.blocks import BIN_PRIOR, CLASS_PRIOR, detector_input, join
from tfmedseg.errors import UsageError
from tfmedseg.layers.detection import BoxDecoder

# Each stage's width and depth. KerasCV's presets ask Kaggle for these, even without weights.
_SCALES = {
    "xs": ([32, 64, 128, 256], [1, 2, 2, 1]),
    "s": ([64, 128, 256, 512], [1, 2, 2, 1]),
    "m": ([96, 192, 384, 576], [2, 4, 4, 2]),
}


def KerasCVYOLOv8(
    input_shape: Sequence[int | None] = (640, 640, 3), num_classes: int = 1, *, scale: str = "xs"
) -> keras.Model:
    """Builds `keras_cv.models.YOLOV8Detector`, with random weights.

    >>> model = KerasCVYOLOv8(input_shape=(640, 640, 1), num_classes=1, scale="s")

    Its layers are all Keras's own, so a trained model loads and exports without KerasCV.
    """
    detector_input(input_shape, num_classes)
    if scale not in _SCALES:
        raise UsageError(f"Unknown scale {scale!r}. Choose from {', '.join(_SCALES)}.")
    try:
        from keras_cv import models
    except ImportError as error:
        raise UsageError(
            f"KerasCV cannot be imported ({error}). It needs a Keras older than 3.16, so install "
            "tfmedseg with its kerascv extra, in an environment of its own."
        ) from error
    widths, depths = _SCALES[scale]
    backbone = models.YOLOV8Backbone(
        widths, depths, include_rescaling=False, input_shape=tuple(input_shape)
    )
    detector = models.YOLOV8Detector(backbone, num_classes, "xyxy", fpn_depth=depths[0])
    maps = []
    for level, stride in enumerate(STRIDES, 1):
        bins, logits = (
            detector.get_layer(f"yolo_v8_head_{level}_{part}_3_conv") for part in ("box", "class")
        )
        bins.bias.assign(np.array(BIN_PRIOR))
        logits.bias.assign(np.full(num_classes, CLASS_PRIOR))
        logits.name = f"logits_{stride}"
        maps.append(join([bins.output, logits.output], f"head_{stride}"))
    (image,) = detector.inputs
    boxes = BoxDecoder(dtype="float32", name="boxes")([image, *maps])
    return keras.Model(image, boxes, name="kerascv-yolov8")
