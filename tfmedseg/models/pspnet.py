"""PSPNet: an encoder and pyramid pooling, with no decoder."""

from collections.abc import Sequence

import keras
from keras import layers

from tfmedseg.layers import pyramid_pooling
from tfmedseg.models.encoders import initialise_encoder
from tfmedseg.models.heads import probability_head
from tfmedseg.models.u_shape import encoder_features


def PSPNet(
    input_shape: Sequence[int | None] = (256, 256, 3),
    num_classes: int = 1,
    *,
    filters: int = 512,
    levels: int = 2,
    encoder: str = "resnet50",
    encoder_weights: str | None = "imagenet",
    pyramid_bins: Sequence[int] = (1, 2, 3, 6),
    dropout: float = 0.1,
) -> keras.Model:
    """Builds PSPNet. See `UNet` for the other arguments.

    >>> model = PSPNet(input_shape=(256, 256, 1), encoder="resnet18")

    Args:
        filters: Width of the pyramid's fusion.
        levels: Where the encoder is cut: 2 is stride 8, 3 is 16 and 4 is 32.
        pyramid_bins: Cells a side of each grid that the features are averaged over.
        dropout: Rate before the logits.
    """
    image = keras.Input(input_shape, name="image")
    x = pyramid_pooling(encoder_features(image, encoder, levels)[-1], filters, pyramid_bins)
    x = layers.SpatialDropout2D(dropout, name="dropout")(x)
    model = keras.Model(image, probability_head(x, image, num_classes), name="pspnet")
    initialise_encoder(model, encoder, encoder_weights)
    return model
