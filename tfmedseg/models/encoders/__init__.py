"""Encoders that any 2D architecture can share."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import keras
from keras import KerasTensor

from tfmedseg.errors import UsageError
from tfmedseg.models.encoders.convnext import convnext_atto
from tfmedseg.models.encoders.efficientnet import efficientnet_b0
from tfmedseg.models.encoders.imagenet import load_imagenet_weights
from tfmedseg.models.encoders.mobilenet import mobilenet_v4_small
from tfmedseg.models.encoders.resnet import resnet


class Encoder(NamedTuple):
    build: Callable[[KerasTensor], list[KerasTensor]]
    repository: str


ENCODERS = {
    "resnet18": Encoder(
        partial(resnet, depths=(2, 2, 2, 2), bottleneck=False), "timm/resnet18.a1_in1k"
    ),
    "resnet34": Encoder(
        partial(resnet, depths=(3, 4, 6, 3), bottleneck=False), "timm/resnet34.a1_in1k"
    ),
    "resnet50": Encoder(
        partial(resnet, depths=(3, 4, 6, 3), bottleneck=True), "timm/resnet50.a1_in1k"
    ),
    "mobilenetv4": Encoder(mobilenet_v4_small, "timm/mobilenetv4_conv_small.e2400_r224_in1k"),
    "efficientnet_b0": Encoder(efficientnet_b0, "timm/efficientnet_b0.ra_in1k"),
    "convnext_atto": Encoder(convnext_atto, "timm/convnext_atto.d2_in1k"),
}


def encode(x: KerasTensor, encoder: str) -> list[KerasTensor]:
    """The encoder's features at strides 2, 4, 8, 16 and 32."""
    if encoder not in ENCODERS:
        raise UsageError(f"Unknown encoder {encoder!r}. Choose from {', '.join(ENCODERS)}.")
    return ENCODERS[encoder].build(x)


def initialise_encoder(model: keras.Model, encoder: str, weights: str | None) -> None:
    if weights is None:
        return
    repository = ENCODERS[encoder].repository if weights == "imagenet" else str(weights)
    if not repository.startswith(f"timm/{encoder}"):
        raise UsageError(
            f"encoder_weights must be 'imagenet', None, or a name such as "
            f"{ENCODERS[encoder].repository!r}, not {weights!r}."
        )
    load_imagenet_weights(model, repository, model.input_shape[-1])
