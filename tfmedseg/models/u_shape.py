"""The way down and the way up that U-shaped networks share, in 2D or 3D."""

from collections.abc import Callable, Sequence

import keras
from keras import KerasTensor, layers

from tfmedseg.errors import UsageError
from tfmedseg.layers import ResizeLike, SubPixel
from tfmedseg.layers.blocks import conv, conv_norm, double_conv, pool, spatial_rank
from tfmedseg.models.encoders import encode, initialise_encoder
from tfmedseg.models.heads import probability_head

Block = Callable[[KerasTensor, int, str], KerasTensor]
_SUB_PIXEL_FILTERS = 4


def u_shape(
    input_shape: Sequence[int | None],
    num_classes: int,
    name: str,
    *,
    filters: int,
    levels: int = 4,
    downsample: int = 1,
    encoder: str | None = None,
    encoder_weights: str | None = None,
    block: Block = double_conv,
    bridge: Callable[..., layers.Layer] | None = None,
    sum_skips: bool = False,
) -> keras.Model:
    """`bridge` makes the layer that sits on each skip and on the bottleneck."""
    image = keras.Input(input_shape, name="image")
    if encoder and downsample != 1:
        raise UsageError(f"{encoder} halves its input by itself. Leave out downsample.")
    if encoder:
        features = encoder_features(image, encoder, levels)
    else:
        features = descend(stem(image, filters, downsample), filters, levels, block)
    if bridge:
        features = [bridge(name=f"bridge{level}")(x) for level, x in enumerate(features)]
    x = undo_stem(ascend(features, filters, block, sum_skips)[0], image, downsample)
    model = keras.Model(image, probability_head(x, image, num_classes), name=name)
    if encoder:
        initialise_encoder(model, encoder, encoder_weights)
    return model


def encoder_features(image: KerasTensor, encoder: str, levels: int) -> list[KerasTensor]:
    if spatial_rank(image) != 2:
        raise UsageError(f"{encoder} is a 2D encoder. Leave it out for volumes.")
    features = encode(image, encoder)
    if levels not in range(1, len(features)):
        raise UsageError(f"With an encoder, levels is 1 to {len(features) - 1}, not {levels}.")
    return features[: levels + 1]


def is_halved(downsample: int) -> bool:
    if downsample not in (1, 2):
        raise UsageError(f"downsample must be 1 or 2, not {downsample}.")
    return downsample == 2


def stem(image: KerasTensor, filters: int, downsample: int, name: str = "stem") -> KerasTensor:
    """The image itself, or features at half its size. An even kernel keeps them centred."""
    return conv_norm(image, filters, 4, name, stride=2) if is_halved(downsample) else image


def undo_stem(x: KerasTensor, image: KerasTensor, downsample: int) -> KerasTensor:
    """A few features for each pixel of the image, each place in a cell with weights of its own."""
    if not is_halved(downsample):
        return x
    x = conv(x, _SUB_PIXEL_FILTERS * 2 ** spatial_rank(x), 1, "sub_pixel")
    return SubPixel(name="sub_pixel_spread")([x, image])


def descend(
    x: KerasTensor, filters: int, levels: int, block: Block = double_conv, prefix: str = ""
) -> list[KerasTensor]:
    """Features at the size of `x`, and after each of `levels` poolings."""
    if levels < 1:
        raise UsageError(f"levels must be 1 or more, not {levels}.")
    features = [block(x, filters, f"{prefix}down0")]
    for level in range(1, levels + 1):
        x = pool(features[-1], f"{prefix}pool{level}")
        features.append(block(x, filters * 2**level, f"{prefix}down{level}"))
    return features


def ascend(
    features: Sequence[KerasTensor],
    filters: int,
    block: Block = double_conv,
    sum_skips: bool = False,
) -> list[KerasTensor]:
    """The decoder's features, finest first, down to the bottleneck that it starts from."""
    *skips, bottom = features
    decoded = [bottom]
    for level, skip in reversed(list(enumerate(skips))):
        x = (_summed if sum_skips else join)(decoded[0], [skip], f"up{level}")
        decoded.insert(0, block(x, filters * 2**level, f"up{level}"))
    return decoded


def join(coarse: KerasTensor, skips: Sequence[KerasTensor], name: str) -> KerasTensor:
    coarse = ResizeLike(name=f"{name}_resize")([coarse, skips[0]])
    return layers.Concatenate(name=f"{name}_join")([coarse, *skips])


def _summed(coarse: KerasTensor, skips: Sequence[KerasTensor], name: str) -> KerasTensor:
    coarse = conv_norm(coarse, skips[0].shape[-1], 1, f"{name}_narrow")
    coarse = ResizeLike(name=f"{name}_resize")([coarse, skips[0]])
    return layers.Add(name=f"{name}_join")([coarse, *skips])
