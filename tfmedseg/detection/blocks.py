"""YOLO11's blocks. Where it splits a 1x1 convolution's output in two, these use two of them."""

from collections.abc import Sequence

import keras
from keras import KerasTensor, layers

from tfmedseg.box_geometry import BINS, STRIDES
from tfmedseg.errors import UsageError
from tfmedseg.layers.blocks import conv_norm, norm
from tfmedseg.layers.detection import Attend

# Few anchors lie on a lesion, and boxes are a few cells wide. Starting there saves many steps.
CLASS_PRIOR = -6.0
BIN_PRIOR = [-0.35 * cells for cells in range(BINS)] * 4
_HEAD_WIDTH = 64


def detector_input(input_shape: Sequence[int | None], num_classes: int) -> KerasTensor:
    if len(input_shape) != 3 or any(not side or side % STRIDES[-1] for side in input_shape[:2]):
        raise UsageError(
            f"A detector takes a fixed height and width that are multiples of {STRIDES[-1]}, and "
            f"channels; not {tuple(input_shape)}."
        )
    if num_classes < 1:
        raise UsageError(f"num_classes must be 1 or more, not {num_classes}.")
    return keras.Input(input_shape, name="image")


def unit(x: KerasTensor, width: int, kernel: int, name: str, stride: int = 1) -> KerasTensor:
    return conv_norm(x, width, kernel, name, "silu", stride=stride)


def depthwise(x: KerasTensor, name: str, activation: str | None = "silu") -> KerasTensor:
    x = layers.DepthwiseConv2D(3, padding="same", use_bias=False, name=name)(x)
    return norm(x, f"{name}_norm", activation)


def join(parts: list[KerasTensor], name: str) -> KerasTensor:
    return layers.Concatenate(name=f"{name}_join")(parts)


def c3k2(x: KerasTensor, width: int, deep: bool, name: str, share: float = 0.5) -> KerasTensor:
    inner = int(width * share)
    kept, changed = (unit(x, inner, 1, f"{name}_{part}") for part in ("kept", "changed"))
    y = _c3k(changed, f"{name}_deep") if deep else _residual_pair(changed, inner // 2, name)
    return unit(join([kept, changed, y], name), width, 1, name)


def sppf(x: KerasTensor, name: str) -> KerasTensor:
    pooled = [unit(x, x.shape[-1] // 2, 1, f"{name}_narrow")]
    for index in range(3):
        pooled.append(layers.MaxPooling2D(5, 1, "same", name=f"{name}_pool{index}")(pooled[-1]))
    return unit(join(pooled, name), x.shape[-1], 1, name)


def c2psa(x: KerasTensor, name: str) -> KerasTensor:
    half = x.shape[-1] // 2
    kept, y = (unit(x, half, 1, f"{name}_{part}") for part in ("kept", "changed"))
    queries, keys, values = (
        conv_norm(y, width, 1, f"{name}_{part}", None)
        for part, width in (("queries", half // 2), ("keys", half // 2), ("values", half))
    )
    attended = Attend(max(half // _HEAD_WIDTH, 1), name=f"{name}_attend")([queries, keys, values])
    attended = _add(attended, depthwise(values, f"{name}_position", None), f"{name}_placed")
    y = _add(y, conv_norm(attended, half, 1, f"{name}_projection", None), f"{name}_attention")
    hidden = unit(y, 2 * half, 1, f"{name}_hidden")
    y = _add(y, conv_norm(hidden, half, 1, f"{name}_mixed", None), f"{name}_mlp")
    return unit(join([kept, y], name), 2 * half, 1, name)


def _c3k(x: KerasTensor, name: str) -> KerasTensor:
    half = x.shape[-1] // 2
    kept, y = (unit(x, half, 1, f"{name}_{part}") for part in ("kept", "changed"))
    for index in range(2):
        y = _residual_pair(y, half, f"{name}{index}")
    return unit(join([kept, y], name), 2 * half, 1, name)


def _residual_pair(x: KerasTensor, inner: int, name: str) -> KerasTensor:
    y = unit(unit(x, inner, 3, f"{name}_a"), x.shape[-1], 3, f"{name}_b")
    return _add(x, y, name)


def _add(first: KerasTensor, second: KerasTensor, name: str) -> KerasTensor:
    return layers.Add(name=f"{name}_sum")([first, second])
