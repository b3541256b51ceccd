"""BAS-SegNet: a boundary-aware encoder, ASPP and decoder."""

from collections.abc import Sequence
from functools import partial

import keras
from keras import KerasTensor, layers

from tfmedseg.errors import UsageError
from tfmedseg.layers import EdgeAttention, ResizeLike, Sobel, aspp
from tfmedseg.layers.blocks import conv, conv_norm
from tfmedseg.models.encoders import encode, initialise_encoder
from tfmedseg.models.heads import probability_head


def BASSegNet(
    input_shape: Sequence[int | None] = (256, 256, 3),
    num_classes: int = 1,
    *,
    encoder: str = "resnet50",
    encoder_weights: str | None = "imagenet",
    encoder_stride: int = 32,
    aspp_rates: Sequence[int] = (12, 24, 36),
    aspp_filters: int = 256,
    pyramid_filters: Sequence[int] = (256, 256),
    skip_filters: int = 48,
    decoder_filters: Sequence[int] = (256, 256),
    dropout: float = 0.1,
    sobel_input: bool = True,
    edge_attention: bool = True,
    edge_norm: str = "l2",
    feature_pyramid: bool = True,
    presence_gate: bool = False,
    representation_head: bool = False,
    embedding_size: int = 256,
) -> keras.Model:
    """Builds BAS-SegNet; the defaults are the paper's.

    >>> model = BASSegNet(input_shape=(256, 256, 1), num_classes=1)

    Args:
        input_shape: Height, width and channels. Height and width may be None.
        num_classes: 1 for a lesion against background; else all classes, background included.
        encoder: "resnet18", "resnet34", "resnet50", "mobilenetv4", "efficientnet_b0" or
            "convnext_atto".
        encoder_weights: "imagenet" (downloaded once), None, or another of timm's weights for
            that encoder, such as "timm/resnet18.tv_in1k".
        encoder_stride: 32, or 16 to leave out the encoder's last stage.
        aspp_rates: Dilations of the ASPP's 3x3 branches.
        aspp_filters: Width of each ASPP branch and of their fusion.
        pyramid_filters: Widths of the feature pyramid at strides 16 and 8.
        skip_filters: Width to which encoder features are projected before each fusion.
        decoder_filters: One width for each 3x3 convolution at stride 4.
        dropout: Rate after the ASPP and in the decoder.
        sobel_input: Stack the image's edge magnitude as one more input channel.
        edge_attention: Reweight the stride-4 features by their edge content.
        edge_norm: See `tfmedseg.layers.Sobel`.
        feature_pyramid: Fuse the stride-16 and stride-8 features on the way up.
        presence_gate: Scale the output by a whole-image "is it there at all" score.
        representation_head: Give the named outputs `probabilities` and `embedding`, a
            unit-length vector of `embedding_size` for each stride-4 pixel.
    """
    if encoder_stride not in (16, 32):
        raise UsageError(f"encoder_stride must be 16 or 32, not {encoder_stride}.")
    image = keras.Input(input_shape, name="image")
    x = _with_edges(image, edge_norm) if sobel_input else image
    features = dict(zip((2, 4, 8, 16, 32), encode(x, encoder), strict=True))

    x = context = aspp(features[encoder_stride], aspp_filters, aspp_rates, dropout)
    for stride, filters in zip((16, 8), pyramid_filters, strict=True):
        if feature_pyramid and stride < encoder_stride:
            x = _fuse(x, features[stride], skip_filters, f"pyramid{stride}")
            x = conv_norm(x, filters, 3, f"pyramid{stride}")
            context = x if stride == 16 else context

    detail = features[4]
    if edge_attention:
        detail = EdgeAttention(edge_norm, name="edge_attention")(detail)
    fused = _fuse(x, detail, skip_filters, "decoder")
    x = _refine(fused, decoder_filters, dropout, "decoder")
    outputs = probability_head(x, image, num_classes, context if presence_gate else None)

    if representation_head:
        x = _refine(fused, decoder_filters, dropout, "representation")
        x = conv(x, embedding_size, 1, "representation")
        embedding = layers.UnitNormalization(dtype="float32", name="embedding")(x)
        outputs = {"probabilities": outputs, "embedding": embedding}

    model = keras.Model(image, outputs, name="bas-segnet")
    initialise_encoder(model, encoder, encoder_weights)
    return model


# Sized for a CPU, with dilations that fit its small map.
BASSegNetSmall = partial(
    BASSegNet,
    encoder="resnet18",
    encoder_stride=16,
    sobel_input=False,
    aspp_rates=(2, 4),
    aspp_filters=64,
    pyramid_filters=(64, 32),
    skip_filters=32,
    decoder_filters=(24,),
    dropout=0.0,
    edge_norm="l1",
    presence_gate=True,
)

# Of the encoders that are as fast, ConvNeXt carries over best to other scanners.
BASSegNetAtto = partial(
    BASSegNetSmall,
    encoder="convnext_atto",
    encoder_stride=32,
    aspp_rates=(2,),
    aspp_filters=48,
    presence_gate=False,
)


def _with_edges(image: KerasTensor, edge_norm: str) -> KerasTensor:
    grey = image if image.shape[-1] == 1 else keras.ops.mean(image, axis=-1, keepdims=True)
    return layers.Concatenate(name="with_edges")([image, Sobel(edge_norm, name="sobel")(grey)])


def _fuse(x: KerasTensor, skip: KerasTensor, skip_filters: int, name: str) -> KerasTensor:
    skip = conv_norm(skip, skip_filters, 1, f"{name}_skip", use_bias=True)
    x = ResizeLike(name=f"{name}_up")([x, skip])
    return layers.Concatenate(name=f"{name}_join")([x, skip])


def _refine(x: KerasTensor, widths: Sequence[int], dropout: float, name: str) -> KerasTensor:
    for index, filters in enumerate(widths):
        x = conv_norm(x, filters, 3, f"{name}{index}", use_bias=True)
        if dropout:
            x = layers.Dropout(dropout, name=f"{name}{index}_dropout")(x)
    return x
