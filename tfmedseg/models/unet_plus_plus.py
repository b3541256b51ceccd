"""UNet++: nested U-Nets with dense skips."""

from collections.abc import Sequence

import keras

from tfmedseg.layers.blocks import double_conv
from tfmedseg.models.encoders import initialise_encoder
from tfmedseg.models.heads import probability_head
from tfmedseg.models.u_shape import descend, encoder_features, join


def UNetPlusPlus(
    input_shape: Sequence[int | None] = (256, 256, 3),
    num_classes: int = 1,
    *,
    filters: int = 32,
    levels: int = 4,
    encoder: str | None = None,
    encoder_weights: str | None = "imagenet",
) -> keras.Model:
    """Builds UNet++, without deep supervision. See `UNet` for the arguments.

    >>> model = UNetPlusPlus(input_shape=(256, 256, 1), encoder="resnet18")
    """
    image = keras.Input(input_shape, name="image")
    features = (
        encoder_features(image, encoder, levels) if encoder else descend(image, filters, levels)
    )
    rows = [[x] for x in features]
    for column in range(1, levels + 1):
        for level in range(levels + 1 - column):
            name = f"up{level}_{column}"
            x = join(rows[level + 1][-1], rows[level], name)
            rows[level].append(double_conv(x, filters * 2**level, name))
    model = keras.Model(
        image, probability_head(rows[0][-1], image, num_classes), name="unet-plus-plus"
    )
    if encoder:
        initialise_encoder(model, encoder, encoder_weights)
    return model
