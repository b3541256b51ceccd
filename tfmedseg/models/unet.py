"""The plain U-Net, and the U shape that its relatives share."""

from collections.abc import Callable, Sequence

import keras
from keras import KerasTensor, layers

from tfmedseg.layers import ResizeLike
from tfmedseg.layers.blocks import double_conv
from tfmedseg.models.encoders import encode, initialise_encoder
from tfmedseg.models.heads import probability_head

Block = Callable[[KerasTensor, int, str], KerasTensor]


def UNet(
    input_shape: Sequence[int | None] = (256, 256, 3),
    num_classes: int = 1,
    *,
    filters: int = 32,
    encoder: str | None = None,
    encoder_weights: str | None = "imagenet",
) -> keras.Model:
    """Builds a four-level U-Net with batch normalisation.

    >>> model = UNet(input_shape=(256, 256, 1), num_classes=1)

    Args:
        input_shape: Height, width and channels. Height and width may be None.
        num_classes: 1 for a lesion against background; else all classes, background included.
        filters: Width of the first level; it doubles at each level down.
        encoder: A named encoder (see `BASSegNet`) in place of the U-Net's own.
        encoder_weights: "imagenet" or None; used only with `encoder`.
    """
    return u_shape(input_shape, num_classes, filters, encoder, encoder_weights, "unet")


def u_shape(
    input_shape: Sequence[int | None],
    num_classes: int,
    filters: int,
    encoder: str | None,
    encoder_weights: str | None,
    name: str,
    block: Block = double_conv,
    bridge: Callable[..., layers.Layer] | None = None,
) -> keras.Model:
    """`bridge` makes the layer that sits on each skip and on the bottleneck."""
    image = keras.Input(input_shape, name="image")
    if encoder:
        features = encode(image, encoder)
    else:
        features = [block(image, filters, "down0")]
        for level in range(1, 5):
            x = layers.MaxPooling2D(padding="same", name=f"pool{level}")(features[-1])
            features.append(block(x, filters * 2**level, f"down{level}"))
    if bridge:
        features = [bridge(name=f"bridge{level}")(x) for level, x in enumerate(features)]

    *skips, x = features
    for level, skip in reversed(list(enumerate(skips))):
        x = ResizeLike(name=f"up{level}_resize")([x, skip])
        x = layers.Concatenate(name=f"up{level}_join")([x, skip])
        x = block(x, filters * 2**level, f"up{level}")

    model = keras.Model(image, probability_head(x, image, num_classes), name=name)
    if encoder:
        initialise_encoder(model, encoder, encoder_weights)
    return model
