"""YOLO11, with its own backbone or an ImageNet encoder."""

from collections.abc import Callable, Sequence

import keras
from keras import KerasTensor, initializers, layers

from tfmedseg.box_geometry import BINS, STRIDES
from tfmedseg.detection.blocks import (
    BIN_PRIOR,
    CLASS_PRIOR,
    c2psa,
    c3k2,
    depthwise,
    detector_input,
    join,
    sppf,
    unit,
)
from tfmedseg.errors import UsageError
from tfmedseg.layers.blocks import conv
from tfmedseg.layers.detection import BoxDecoder
from tfmedseg.models.encoders import encode, initialise_encoder


def _builder(name: str, widths: tuple[int, ...], is_deep: bool) -> Callable[..., keras.Model]:
    """`widths` are those at strides 2 to 32."""

    def build(
        input_shape: Sequence[int | None] = (640, 640, 3),
        num_classes: int = 1,
        *,
        encoder: str | None = None,
        encoder_weights: str | None = "imagenet",
        neck_width: int | None = None,
    ) -> keras.Model:
        """Builds the detector.

        >>> model = YOLO11n(input_shape=(640, 640, 1), num_classes=1)

        Args:
            input_shape: Height and width, which are multiples of 32, and channels.
            num_classes: Without the background.
            encoder: A named encoder (see `BASSegNet`) in place of the backbone.
            encoder_weights: "imagenet" or None; used only with `encoder`.
            neck_width: One width for all of the neck and head, a multiple of 16.
        """
        if neck_width is not None and (neck_width < 16 or neck_width % 16):
            raise UsageError(f"neck_width must be a multiple of 16, not {neck_width}.")
        image = detector_input(input_shape, num_classes)
        features = encode(image, encoder)[2:] if encoder else _backbone(image, widths, is_deep)
        usual = widths[1] * 2, widths[3], widths[4]
        levels = _neck(features, (neck_width,) * 3 if neck_width else usual, is_deep)
        box_width = neck_width * 3 // 4 if neck_width else max(4 * BINS, usual[0] // 4)
        class_width = max(levels[0].shape[-1], min(num_classes, 100))
        maps = [
            _head(x, box_width, class_width, num_classes, stride)
            for x, stride in zip(levels, STRIDES, strict=True)
        ]
        boxes = BoxDecoder(dtype="float32", name="boxes")([image, *maps])
        model = keras.Model(image, boxes, name=name)
        if encoder:
            initialise_encoder(model, encoder, encoder_weights)
        return model

    build.__name__ = build.__qualname__ = name.replace("yolo", "YOLO")
    return build


def _backbone(x: KerasTensor, widths: tuple[int, ...], is_deep: bool) -> list[KerasTensor]:
    x = unit(x, widths[0], 3, "stem", stride=2)
    features = []
    for level, width in enumerate(widths[1:], 2):
        x = unit(x, width, 3, f"down{level}", stride=2)
        if level < 4:
            x = c3k2(x, 2 * width, is_deep, f"stage{level}", share=0.25)
        else:
            x = c3k2(x, width, True, f"stage{level}")
        features.append(x)
    return features[1:]


def _neck(features: list[KerasTensor], widths: tuple[int, ...], is_deep: bool) -> list[KerasTensor]:
    """Coarse features go down to stride 8, and fine ones back up."""
    *skips, x = features
    if x.shape[-1] != widths[-1]:
        x = unit(x, widths[-1], 1, "bridge")
    descent = [c2psa(sppf(x, "sppf"), "c2psa")]
    for level in (1, 0):
        x = layers.UpSampling2D(name=f"finer{level}_resize")(descent[0])
        x = join([x, skips[level]], f"finer{level}_in")
        descent.insert(0, c3k2(x, widths[level], is_deep, f"finer{level}"))
    levels = descent[:1]
    for level in (1, 2):
        x = unit(levels[-1], widths[level - 1], 3, f"coarser{level}_down", stride=2)
        x = join([x, descent[level]], f"coarser{level}_in")
        levels.append(c3k2(x, widths[level], is_deep or level == 2, f"coarser{level}"))
    return levels


def _head(x: KerasTensor, box_width: int, width: int, classes: int, stride: int) -> KerasTensor:
    sides = scores = x
    for part in "ab":
        sides = unit(sides, box_width, 3, f"sides_{stride}{part}")
        name = f"scores_{stride}{part}"
        scores = unit(depthwise(scores, f"{name}_depthwise"), width, 1, name)
    small = initializers.RandomNormal(stddev=0.01)
    outputs = [
        conv(y, n, 1, name, kernel_initializer=small, bias_initializer=initializers.Constant(bias))
        for y, n, name, bias in (
            (sides, 4 * BINS, f"bins_{stride}", BIN_PRIOR),
            (scores, classes, f"logits_{stride}", CLASS_PRIOR),
        )
    ]
    return join(outputs, f"head_{stride}")


YOLO11n = _builder("yolo11n", (16, 32, 64, 128, 256), is_deep=False)
YOLO11s = _builder("yolo11s", (32, 64, 128, 256, 512), is_deep=False)
YOLO11m = _builder("yolo11m", (64, 128, 256, 512, 512), is_deep=True)
