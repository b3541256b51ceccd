"""The convolution unit of every encoder, padded and named as in timm so that its weights fit."""

from keras import KerasTensor, layers

from tfmedseg.layers.blocks import norm

PREFIX = "encoder_"


def layer_name(timm_name: str) -> str:
    return PREFIX + timm_name.replace(".", "_")


def conv_unit(
    x: KerasTensor,
    filters: int | None,
    kernel: int,
    stride: int,
    names: tuple[str, str],
    activation: str | None = "relu",
) -> KerasTensor:
    """Convolution (depthwise where `filters` is None) and normalisation, under timm's `names`."""
    conv_name, norm_name = map(layer_name, names)
    if stride > 1 and kernel > 1:
        # "same" pads one side more at stride 2, which would shift the pretrained features.
        x = layers.ZeroPadding2D(kernel // 2, name=f"{conv_name}_pad")(x)
    options = {
        "strides": stride,
        "padding": "same" if stride == 1 else "valid",
        "use_bias": False,
        "name": conv_name,
    }
    if filters is None:
        x = layers.DepthwiseConv2D(kernel, **options)(x)
    else:
        x = layers.Conv2D(filters, kernel, **options)(x)
    return norm(x, norm_name, activation)
