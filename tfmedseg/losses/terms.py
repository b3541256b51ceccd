"""The terms that losses are summed from.

Each takes float32 truth and probabilities of one shape (batch, *space, classes) and gives one
value for each image. One channel means lesion against background; of several, the first is the
background. Truth may be soft, such as another model's probabilities: each term is then least where
the prediction equals it.
"""

from keras import KerasTensor, ops

_EPSILON = 1e-7
# Predicting this share of an image for a class that is not there costs half the full loss.
_FALSE_ALARM_SHARE = 0.01
# A soft target is nowhere exactly 0. A class that stays below this counts as absent.
_FAINTEST_PRESENT = 0.25


def aligned(truth: KerasTensor, predicted: KerasTensor) -> tuple[KerasTensor, KerasTensor]:
    """Casts both to float32, and turns class indices into one channel a class."""
    predicted = ops.cast(predicted, "float32")
    truth = ops.cast(truth, "float32")
    if len(truth.shape) < len(predicted.shape):
        truth = ops.expand_dims(truth, -1)
    classes = predicted.shape[-1]
    if classes == 1 and truth.shape[-1] not in (1, None):
        raise ValueError(
            f"The masks have {truth.shape[-1]} classes but the model has one output channel. "
            "Build it with num_classes=data.num_classes."
        )
    if classes == 1:
        # A 0/255 mask would otherwise train without complaint and give nonsense.
        truth = ops.minimum(truth, 1.0)
    elif truth.shape[-1] == 1:
        truth = ops.one_hot(ops.cast(truth[..., 0], "int32"), classes, dtype="float32")
    return truth, predicted


def foreground(x: KerasTensor) -> KerasTensor:
    return x if x.shape[-1] == 1 else x[..., 1:]


def space_axes(x: KerasTensor) -> tuple[int, ...]:
    return tuple(range(1, len(x.shape) - 1))


def image_mean(x: KerasTensor) -> KerasTensor:
    return ops.mean(x, axis=tuple(range(1, len(x.shape))))


def cross_entropy_map(truth: KerasTensor, predicted: KerasTensor) -> KerasTensor:
    if predicted.shape[-1] == 1:
        return _binary_cross_entropy(truth, predicted)
    return -ops.sum(truth * ops.log(predicted + _EPSILON), axis=-1, keepdims=True)


def focal_weight(
    truth: KerasTensor, predicted: KerasTensor, alpha: float | None, gamma: float
) -> KerasTensor:
    """What focal loss multiplies cross-entropy by; `alpha` weighs the foreground."""
    miss = ops.sum(ops.abs(truth - predicted), axis=-1, keepdims=True)
    # Of several classes, what one lacks the others have too much, so it is counted twice.
    miss /= min(predicted.shape[-1], 2)
    weight = ops.power(ops.maximum(miss, _EPSILON), gamma)
    if alpha is None:
        return weight
    is_foreground = ops.sum(foreground(truth), axis=-1, keepdims=True)
    return (alpha * is_foreground + (1 - alpha) * (1 - is_foreground)) * weight


def recall_weight(truth: KerasTensor, predicted: KerasTensor) -> KerasTensor:
    """For each pixel, the share of its class that the whole batch misses. It has no gradient."""
    true, claimed = _winner(truth), _winner(predicted)
    pixels = (0, *space_axes(true))
    missed = ops.divide_no_nan(ops.sum(true * (1 - claimed), pixels), ops.sum(true, pixels))
    return ops.sum(true * missed, axis=-1, keepdims=True)


def tversky(
    truth: KerasTensor,
    predicted: KerasTensor,
    false_negative_weight: float = 0.5,
    empty_weight: float = 1.0,
) -> KerasTensor:
    """One minus the Tversky index, averaged over foreground classes; 0.5 gives Dice."""
    # For a hard mask the minimum is the product, which would push soft targets to 0 and 1.
    hit, true, claimed = (
        foreground(ops.mean(x, axis=space_axes(x)))
        for x in (ops.minimum(truth, predicted), truth, predicted)
    )
    total = false_negative_weight * true + (1 - false_negative_weight) * claimed
    # The index is 0 whatever is predicted on an empty mask, which would teach nothing.
    excess = claimed - hit
    false_alarm = empty_weight * excess / (excess + _FALSE_ALARM_SHARE)
    is_there = foreground(ops.max(truth, axis=space_axes(truth))) >= _FAINTEST_PRESENT
    return ops.mean(ops.where(is_there, 1 - hit / (total + _EPSILON), false_alarm), axis=-1)


def boundary_band(truth: KerasTensor, inner_only: bool) -> KerasTensor:
    """1 on the pixels next to a class border: dilation (or the mask itself) minus erosion."""
    truth = foreground(truth)
    eroded = -ops.max_pool(-truth, 3, 1, padding="same")
    outer = truth if inner_only else ops.max_pool(truth, 3, 1, padding="same")
    return ops.max(outer - eroded, axis=-1, keepdims=True)


def presence(truth: KerasTensor, predicted: KerasTensor) -> KerasTensor:
    """Cross-entropy between each class's peak probability and whether the image holds it."""
    is_there, peak = (ops.max(foreground(x), axis=space_axes(x)) for x in (truth, predicted))
    return ops.mean(_binary_cross_entropy(is_there, peak), axis=-1)


def _winner(x: KerasTensor) -> KerasTensor:
    """One channel a class, background included, with 1 for the likeliest."""
    if x.shape[-1] == 1:
        x = ops.concatenate([1 - x, x], axis=-1)
    return ops.one_hot(ops.argmax(x, axis=-1), x.shape[-1], dtype="float32")


def _binary_cross_entropy(truth: KerasTensor, predicted: KerasTensor) -> KerasTensor:
    # Clipping would cut the gradient of the worst mistakes. The relu keeps graph optimisers
    # from folding epsilon into the 1, where float32 would lose it.
    against = ops.relu(1 - predicted)
    return -truth * ops.log(predicted + _EPSILON) - (1 - truth) * ops.log(against + _EPSILON)
