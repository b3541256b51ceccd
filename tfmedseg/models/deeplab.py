"""DeepLabV3+: an encoder, ASPP, and a decoder at stride 4."""

from collections.abc import Sequence

import keras

from tfmedseg.layers import aspp
from tfmedseg.layers.blocks import conv_norm, double_conv
from tfmedseg.models.encoders import initialise_encoder
from tfmedseg.models.heads import probability_head
from tfmedseg.models.u_shape import encoder_features, join

_SKIP_FILTERS = 48


def DeepLabV3Plus(
    input_shape: Sequence[int | None] = (256, 256, 3),
    num_classes: int = 1,
    *,
    filters: int = 256,
    levels: int = 3,
    encoder: str = "resnet50",
    encoder_weights: str | None = "imagenet",
    aspp_rates: Sequence[int] = (6, 12, 18),
    dropout: float = 0.1,
) -> keras.Model:
    """Builds DeepLabV3+. See `UNet` for the other arguments.

    >>> model = DeepLabV3Plus(input_shape=(256, 256, 1), encoder="resnet18")

    Args:
        filters: Width of the ASPP and the decoder.
        levels: Where the encoder is cut: 2 is stride 8, 3 is 16 and 4 is 32.
        aspp_rates: Dilations of the ASPP's 3x3 branches.
        dropout: Rate after the ASPP.
    """
    image = keras.Input(input_shape, name="image")
    features = encoder_features(image, encoder, levels)
    detail = conv_norm(features[1], _SKIP_FILTERS, 1, "decoder_skip")
    x = join(aspp(features[-1], filters, aspp_rates, dropout), [detail], "decoder")
    x = double_conv(x, filters, "decoder")
    model = keras.Model(image, probability_head(x, image, num_classes), name="deeplabv3-plus")
    initialise_encoder(model, encoder, encoder_weights)
    return model
