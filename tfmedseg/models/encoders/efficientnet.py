"""EfficientNet-B0: the most accurate encoder here for its cost on a CPU."""

from keras import KerasTensor, layers

from tfmedseg.models.encoders.units import conv_unit, layer_name

# For each stage: blocks, kernel, stride, width.
_STAGES = [
    *((1, 3, 1, 16), (2, 3, 2, 24), (2, 5, 2, 40), (3, 3, 2, 80)),
    *((3, 5, 1, 112), (4, 5, 2, 192), (1, 3, 1, 320)),
]
_EXPANSION = 6


def efficientnet_b0(x: KerasTensor) -> list[KerasTensor]:
    """Features at strides 2, 4, 8, 16 and 32."""
    x, features = conv_unit(x, 32, 3, 2, ("conv_stem", "bn1"), "silu"), []
    for stage, (blocks, kernel, stride, width) in enumerate(_STAGES):
        features += [x] * (stride == 2)
        for index in range(blocks):
            name = f"blocks.{stage}.{index}"
            x = _block(x, width, kernel, 1 if index else stride, stage > 0, name)
    return [*features, x]


def _block(
    x: KerasTensor, width: int, kernel: int, stride: int, expands: bool, name: str
) -> KerasTensor:
    convolutions = ("conv_pw", "conv_dw", "conv_pwl") if expands else ("conv_dw", "conv_pw")
    names = ((f"{name}.{own}", f"{name}.bn{n}") for n, own in enumerate(convolutions, 1))
    y = conv_unit(x, x.shape[-1] * _EXPANSION, 1, 1, next(names), "silu") if expands else x
    y = conv_unit(y, None, kernel, stride, next(names), "silu")
    y = _squeeze_and_excite(y, x.shape[-1] // 4, f"{name}.se")
    y = conv_unit(y, width, 1, 1, next(names), activation=None)
    return layers.Add(name=layer_name(name))([x, y]) if stride == 1 and x.shape[-1] == width else y


def _squeeze_and_excite(x: KerasTensor, hidden: int, name: str) -> KerasTensor:
    gate = layers.GlobalAveragePooling2D(keepdims=True, name=layer_name(f"{name}.pool"))(x)
    for part, width, activation in (("reduce", hidden, "silu"), ("expand", x.shape[-1], "sigmoid")):
        own = layer_name(f"{name}.conv_{part}")
        gate = layers.Conv2D(width, 1, activation=activation, name=own)(gate)
    return layers.Multiply(name=layer_name(name))([x, gate])
