"""MobileNetV4-Conv-Small: ReLU and convolutions only, so it is fast and quantises well."""

from keras import KerasTensor, layers

from tfmedseg.models.encoders.units import conv_unit, layer_name

# Two convolutions a stage: (3x3 width, 1x1 width).
_PLAIN_STAGES = [(32, 32), (96, 64)]
# A stage's width, and its blocks: (first depthwise kernel, middle one, expanded width).
_INVERTED_STAGES = [
    (96, [(5, 5, 192), *[(0, 3, 192)] * 4, (3, 0, 384)]),
    (128, [(3, 3, 576), (5, 5, 512), (0, 5, 512), (0, 5, 384), (0, 3, 512), (0, 3, 512)]),
]


def mobilenet_v4_small(x: KerasTensor) -> list[KerasTensor]:
    """Features at strides 2, 4, 8, 16 and 32."""
    features = [x := conv_unit(x, 32, 3, 2, ("conv_stem", "bn1"))]
    for stage, (wide, narrow) in enumerate(_PLAIN_STAGES):
        for index, unit in enumerate([(wide, 3, 2), (narrow, 1, 1)]):
            name = f"blocks.{stage}.{index}"
            x = conv_unit(x, *unit, (f"{name}.conv", f"{name}.bn1"))
        features.append(x)
    for stage, (width, blocks) in enumerate(_INVERTED_STAGES, len(_PLAIN_STAGES)):
        for index, block in enumerate(blocks):
            x = _inverted_block(x, *block, width, 1 if index else 2, f"blocks.{stage}.{index}")
        features.append(x)
    return features


def _inverted_block(
    x: KerasTensor, first: int, middle: int, expanded: int, width: int, stride: int, name: str
) -> KerasTensor:
    def names(part: str) -> tuple[str, str]:
        return f"{name}.{part}.conv", f"{name}.{part}.bn"

    y = conv_unit(x, None, first, 1, names("dw_start"), activation=None) if first else x
    y = conv_unit(y, expanded, 1, 1, names("pw_exp"))
    if middle:
        y = conv_unit(y, None, middle, stride, names("dw_mid"))
    y = conv_unit(y, width, 1, 1, names("pw_proj"), activation=None)
    return layers.Add(name=layer_name(name))([x, y]) if stride == 1 else y
