"""The loss and metrics of a displacement field. This module alone here loads Keras.

Each takes the field as its prediction. The target has four channels: the fixed volume, the moving
one, and their class indices in the same order.
"""

import math
from typing import Any

import keras
from keras import KerasTensor, ops

from tfmedseg.layers.warp import warp
from tfmedseg.registration.deformation import determinant

_AXES = (1, 2, 3)
# Volumes have unit variance. Flat windows would otherwise correlate their noise.
_LEAST_VARIANCE = 1e-3
# Folds are pushed back before they happen, so that unseen pairs stay clear of them too.
_LEAST_DETERMINANT = 0.2


@keras.saving.register_keras_serializable("tfmedseg")
class RegistrationLoss(keras.losses.Loss):
    """1 - local correlation, plus the weighted terms below.

    Args:
        smoothness: Weight of the field's mean squared gradient.
        label_weight: Weight of 1 - Dice between the fixed and the warped labels. At 0, training
            never looks at labels.
        fold_weight: Weight of the Jacobian determinant's mean shortfall from 0.2.
        window: The side of the cubes in which intensities are correlated.
        classes: How many the labels have, with background.
    """

    OPTIONS = ("smoothness", "label_weight", "fold_weight", "window")

    def __init__(
        self,
        smoothness: float = 4.0,
        label_weight: float = 0.0,
        fold_weight: float = 0.0,
        window: int = 7,
        classes: int = 2,
        name: str = "registration",
        **options: Any,
    ) -> None:
        super().__init__(name=name, **{**options, "dtype": "float32"})
        self.smoothness, self.label_weight, self.fold_weight = smoothness, label_weight, fold_weight
        self.window, self.classes = window, classes

    def call(self, target: KerasTensor, field: KerasTensor) -> KerasTensor:
        slopes = _slopes(field)
        roughness = sum(_mean(ops.square(slope)) for slope in slopes) / len(slopes)
        similarity = _local_correlation(target[..., :1], warp(target[..., 1:2], field), self.window)
        loss = 1 - similarity + self.smoothness * roughness
        if self.label_weight:
            loss += self.label_weight * (1 - _dice(*_labels(target, field, self.classes)))
        if self.fold_weight:
            loss += self.fold_weight * _mean(ops.relu(_LEAST_DETERMINANT - _jacobian(slopes)))
        return loss

    def get_config(self) -> dict[str, Any]:
        own = (*self.OPTIONS, "classes")
        return {**super().get_config(), **{name: getattr(self, name) for name in own}}


def metrics(classes: int) -> list[keras.Metric]:
    """The labels' Dice after warping, and the share of folded voxels."""

    def dice(target: KerasTensor, field: KerasTensor) -> KerasTensor:
        fixed, warped = _labels(target, field, classes)
        return _dice(fixed, ops.round(warped))

    def folded(target: KerasTensor, field: KerasTensor) -> KerasTensor:
        return _mean(ops.cast(_jacobian(_slopes(field)) <= 0, "float32"))

    return [keras.metrics.MeanMetricWrapper(own, name=own.__name__) for own in (dice, folded)]


def _mean(x: KerasTensor) -> KerasTensor:
    return ops.mean(x, axis=tuple(range(1, len(x.shape))))


def _slopes(field: KerasTensor) -> list[KerasTensor]:
    corner = field[:, :-1, :-1, :-1]
    onward = field[:, 1:, :-1, :-1], field[:, :-1, 1:, :-1], field[:, :-1, :-1, 1:]
    return [neighbour - corner for neighbour in onward]


def _jacobian(slopes: list[KerasTensor]) -> KerasTensor:
    rows = [ops.unstack(slope, axis=-1) for slope in slopes]
    return determinant(
        [[x + float(i == j) for j, x in enumerate(row)] for i, row in enumerate(rows)]
    )


def _labels(target: KerasTensor, field: KerasTensor, classes: int) -> tuple[KerasTensor, ...]:
    indices = ops.arange(1, classes, dtype="float32")
    fixed, moving = (ops.cast(target[..., i : i + 1] == indices, "float32") for i in (2, 3))
    return fixed, warp(moving, field)


def _dice(first: KerasTensor, second: KerasTensor) -> KerasTensor:
    both, either = ops.sum(first * second, _AXES), ops.sum(first + second, _AXES)
    return _mean((2 * both + 1) / (either + 1))


def _local_correlation(first: KerasTensor, second: KerasTensor, window: int) -> KerasTensor:
    """The squared correlation, averaged over every window that fits."""
    sums = ops.concatenate([first, second, first * first, second * second, first * second], -1)
    sides = [min(window, side) for side in first.shape[1:-1]]
    for axis, side in zip(_AXES, sides, strict=True):
        running = ops.cumsum(ops.pad(sums, [(int(own == axis), 0) for own in range(5)]), axis)
        before = (slice(None),) * axis
        sums = running[(*before, slice(side, None))] - running[(*before, slice(None, -side))]
    a, b, aa, bb, ab = ops.unstack(sums / math.prod(sides), axis=-1)
    variances = (ops.relu(aa - a * a) + _LEAST_VARIANCE) * (ops.relu(bb - b * b) + _LEAST_VARIANCE)
    return _mean(ops.square(ab - a * b) / variances)
