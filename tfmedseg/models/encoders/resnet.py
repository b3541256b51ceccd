"""ResNet, with the stride on the 3x3 convolution."""

from collections.abc import Sequence

from keras import KerasTensor, layers

from tfmedseg.models.encoders.units import conv_unit, layer_name


def resnet(x: KerasTensor, depths: Sequence[int], bottleneck: bool) -> list[KerasTensor]:
    """Features at strides 2, 4, 8, 16 and 32."""
    features = [conv_unit(x, 64, 7, 2, ("conv1", "bn1"))]
    x = layers.ZeroPadding2D(1, name=layer_name("pool_pad"))(features[0])
    x = layers.MaxPooling2D(3, 2, name=layer_name("pool"))(x)
    for stage, depth in enumerate(depths):
        for index in range(depth):
            stride = 2 if stage > 0 and index == 0 else 1
            x = _block(x, 64 * 2**stage, stride, bottleneck, f"layer{stage + 1}.{index}")
        features.append(x)
    return features


def _block(x: KerasTensor, width: int, stride: int, bottleneck: bool, name: str) -> KerasTensor:
    if bottleneck:
        units = [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)]
    else:
        units = [(width, 3, stride), (width, 3, 1)]
    shortcut = x
    for number, unit in enumerate(units, 1):
        names = (f"{name}.conv{number}", f"{name}.bn{number}")
        x = conv_unit(x, *unit, names, activation="relu" if number < len(units) else None)
    if stride > 1 or shortcut.shape[-1] != x.shape[-1]:
        names = (f"{name}.downsample.0", f"{name}.downsample.1")
        shortcut = conv_unit(shortcut, x.shape[-1], 1, stride, names, activation=None)
    x = layers.Add(name=layer_name(f"{name}.sum"))([x, shortcut])
    return layers.ReLU(name=layer_name(name))(x)
