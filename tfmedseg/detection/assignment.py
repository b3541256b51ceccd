"""Task-aligned assignment: which anchors answer for which true box."""

import math
from typing import NamedTuple

from keras import KerasTensor, ops

from tfmedseg.box_geometry import ANCHOR, CLASS_LOGITS, CORNERS, IGNORED, STRIDES

_EPSILON = 1e-7
_NEVER = -1e9


class Assignment(NamedTuple):
    """For each anchor.

    Attributes:
        boxes: The true box that it answers for, if any.
        scores: The target of each class's probability; all 0 for background.
        is_counted: False where it lies on an ignored box.
    """

    boxes: KerasTensor
    scores: KerasTensor
    is_counted: KerasTensor


def iou(first: KerasTensor, second: KerasTensor) -> KerasTensor:
    sides = ops.minimum(first[..., 2:4], second[..., 2:4]) - ops.maximum(
        first[..., :2], second[..., :2]
    )
    shared = _area(ops.relu(sides))
    return shared / (_area(_sides(first)) + _area(_sides(second)) - shared + _EPSILON)


def complete_iou(first: KerasTensor, second: KerasTensor) -> KerasTensor:
    """IoU, less the distance of the centres and the difference of the proportions.

    Keras's own `compute_ciou` lets a gradient through the proportions' weight.
    """
    overlap = iou(first, second)
    both = ops.maximum(first[..., 2:], second[..., 2:]) - ops.minimum(
        first[..., :2], second[..., :2]
    )
    apart = (first[..., :2] + first[..., 2:] - second[..., :2] - second[..., 2:]) / 2
    distance = ops.sum(ops.square(apart), -1) / (ops.sum(ops.square(both), -1) + _EPSILON)
    own, other = (
        ops.arctan(sides[..., 0] / (sides[..., 1] + 1e-3)) for sides in map(_sides, (first, second))
    )
    unlike = ops.square((own - other) * (2 / math.pi))
    return overlap - distance - unlike * ops.stop_gradient(unlike / (1.001 - overlap + unlike))


def covers(truth: KerasTensor, points: KerasTensor) -> KerasTensor:
    """(batch, box, point). A box counts as at least one cell wide, so that none goes unseen."""
    centres = (truth[:, :, None, :2] + truth[:, :, None, 2:4]) / 2
    reach = ops.maximum(_sides(truth), STRIDES[0])[:, :, None] / 2
    return ops.all(ops.abs(points[:, None] - centres) <= reach, axis=-1)


def assign(
    truth: KerasTensor, raw: KerasTensor, top: int = 10, alpha: float = 0.5, beta: float = 6.0
) -> Assignment:
    """Each box takes the `top` anchors on it by probability ** alpha * IoU ** beta.

    Args:
        truth: (batch, box, 5): corners and class.
    """
    raw, kinds = ops.stop_gradient(raw), truth[..., 4:]
    logits = raw[..., CLASS_LOGITS]
    classes = ops.cast(kinds == ops.arange(1, logits.shape[-1] + 1, dtype=raw.dtype), raw.dtype)
    is_on = covers(truth, raw[..., ANCHOR])
    overlap = iou(truth[:, :, None], raw[:, None, :, CORNERS])
    # In logarithms: a young network's IoU ** 6 is too small for float32 to normalise.
    likelihood = ops.sum(classes[:, :, None] * ops.log_sigmoid(logits)[:, None], axis=-1)
    alignment = alpha * likelihood + beta * ops.log(overlap + _EPSILON)
    alignment = ops.where(is_on & (kinds > 0), alignment, _NEVER)
    least = ops.min(ops.top_k(alignment, min(top, raw.shape[1]))[0], axis=-1, keepdims=True)
    is_taken = (alignment >= least) & (alignment > _NEVER)

    # An anchor that several boxes take goes to the one that it overlaps most.
    owner = ops.argmax(ops.where(is_taken, overlap, -1.0), axis=1)
    is_taken &= owner[:, None] == ops.arange(truth.shape[1], dtype=owner.dtype)[:, None]
    taken = ops.cast(is_taken, raw.dtype)
    alignment = ops.where(is_taken, alignment, _NEVER)
    relative = ops.exp(alignment - ops.max(alignment, axis=-1, keepdims=True))
    quality = taken * relative * ops.max(taken * overlap, axis=-1, keepdims=True)
    return Assignment(
        # Not matrix products, which a GPU rounds to ten bits.
        boxes=ops.sum(taken[..., None] * truth[:, :, None, :4], axis=1),
        scores=ops.sum(quality[..., None] * classes[:, :, None], axis=1),
        is_counted=ops.any(is_taken, axis=1) | ~ops.any(is_on & (kinds == IGNORED), axis=1),
    )


def _sides(boxes: KerasTensor) -> KerasTensor:
    return boxes[..., 2:4] - boxes[..., :2]


def _area(sides: KerasTensor) -> KerasTensor:
    return sides[..., 0] * sides[..., 1]
