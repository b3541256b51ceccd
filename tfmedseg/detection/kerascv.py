"""KerasCV's YOLOv8, behind the same raw output as YOLO11."""

from collections.abc import Sequence

import keras

from tfmedseg.detection.blocks import detector_input
from tfmedseg.errors import UsageError


def KerasCVYOLOv8(
    input_shape: Sequence[int | None] = (640, 640, 3), num_classes: int = 1, *, scale: str = "xs"
) -> keras.Model:
    detector_input(input_shape, num_classes)
    raise UsageError(scale)
