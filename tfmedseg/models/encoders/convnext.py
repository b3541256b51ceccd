"""ConvNeXt-Atto."""

from keras import KerasTensor, layers

from tfmedseg.models.encoders.units import layer_name

# For each stage: blocks, width.
_STAGES = [(2, 40), (2, 80), (6, 160), (2, 320)]


def convnext_atto(x: KerasTensor) -> list[KerasTensor]:
    """Features at strides 2, 4, 8, 16 and 32. Its stem has stride 4, so the first is the image."""
    features = [layers.AveragePooling2D(2, padding="same", name=layer_name("half"))(x)]
    for stage, (blocks, width) in enumerate(_STAGES):
        if stage:
            x = _norm(x, f"stages.{stage}.downsample.0")
            x = _patches(x, width, 2, f"stages.{stage}.downsample.1")
        else:
            x = _norm(_patches(x, width, 4, "stem.0"), "stem.1")
        for index in range(blocks):
            x = _block(x, f"stages.{stage}.blocks.{index}")
        features.append(x)
    return features


def _block(x: KerasTensor, name: str) -> KerasTensor:
    y = layers.DepthwiseConv2D(7, padding="same", name=layer_name(f"{name}.conv_dw"))(x)
    y = _norm(y, f"{name}.norm")
    y = layers.Conv2D(4 * x.shape[-1], 1, activation="gelu", name=layer_name(f"{name}.mlp.fc1"))(y)
    y = layers.Conv2D(x.shape[-1], 1, name=layer_name(f"{name}.mlp.fc2"))(y)
    return layers.Add(name=layer_name(name))([x, y])


def _patches(x: KerasTensor, width: int, side: int, name: str) -> KerasTensor:
    return layers.Conv2D(width, side, side, padding="same", name=layer_name(name))(x)


def _norm(x: KerasTensor, name: str) -> KerasTensor:
    return layers.LayerNormalization(epsilon=1e-6, name=layer_name(name))(x)
