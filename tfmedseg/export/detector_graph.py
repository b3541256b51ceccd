"""The steps around a detector, as TensorFlow ops that are all TFLite builtins.

They mirror `tfmedseg.breast` and `tfmedseg.inference.finding`; a test holds them equal.
"""

from collections.abc import Callable

import tensorflow as tf

from tfmedseg import breast
from tfmedseg.box_geometry import CLASS_LOGITS, CORNERS
from tfmedseg.breast import THUMBNAIL
from tfmedseg.export.graph import to_channels
from tfmedseg.export.resizing import resize
from tfmedseg.inference.finding import LEAST_CONFIDENCE, Finding
from tfmedseg.model_folder import ModelInfo

OUTPUTS = ("boxes", "confidences", "classes", "count")


def find(
    image: tf.Tensor, network: Callable[[tf.Tensor], tf.Tensor], info: ModelInfo
) -> tuple[tf.Tensor, ...]:
    """From one float32 (height, width, channels) image to `OUTPUTS`, padded with zeros."""
    settings, (height, width) = Finding.of(info), info.preprocessing.size
    rows, columns, channels = tf.unstack(tf.shape(image))
    # Only the samples and the view are made grey, never the whole image.
    samples = to_channels(_samples(image), info.preprocessing)
    thumbnail = tf.reduce_mean(tf.reshape(samples, (THUMBNAIL, 2, THUMBNAIL, 4)), axis=(1, 3))
    sign = _sign(thumbnail) if settings.breast else 1.0
    thumbnail *= sign
    tissue = _tissue(thumbnail) if settings.breast else tf.ones_like(thumbnail)
    top, bottom = _extent(tf.reduce_sum(tissue, 1), rows)
    left, right = _extent(tf.reduce_sum(tissue, 0), columns)
    crop = tf.reshape(image, [rows, -1])[top:bottom, left * channels : right * channels]
    crop = tf.reshape(crop, [1, bottom - top, right - left, channels])
    view = to_channels(resize(crop, (height, width)), info.preprocessing)
    view, is_mirrored = sign * tf.reshape(view, (1, height, width, 1)), _is_mirrored(tissue)
    view = _standardised(tf.where(is_mirrored, tf.reverse(view, [2]), view), thumbnail, tissue)
    boxes, confidences, classes = _suppress(network(view)[0], settings)

    shares = tf.clip_by_value(boxes / [width, height, width, height], 0, 1)
    shares = tf.where(is_mirrored, tf.gather(shares, [2, 1, 0, 3], axis=1) * [-1, 1, -1, 1], shares)
    start = tf.where(is_mirrored, right, left)
    origin, extent = (
        tf.cast(tf.stack(pair * 2), tf.float32)
        for pair in ([start, top], [right - left, bottom - top])
    )
    confidences *= tf.cast(tf.reduce_max(view) > tf.reduce_min(view), tf.float32)
    is_found = tf.cast(confidences > 0, tf.float32)
    count = tf.reduce_sum(tf.cast(confidences > info.threshold, tf.int32))
    boxes = (origin + shares * extent) * is_found[:, tf.newaxis]
    return boxes, confidences, classes * tf.cast(is_found, tf.int32), count


def _samples(image: tf.Tensor) -> tf.Tensor:
    """Two rows and four columns for each cell of the thumbnail."""
    odd = 2 * tf.range(2 * THUMBNAIL) + 1
    rows, columns = (odd * tf.shape(image)[axis] for axis in (0, 1))
    columns = tf.reshape(tf.stack([columns - 1, columns], axis=1), [-1])
    lines = tf.gather(image, rows // (4 * THUMBNAIL))
    return tf.expand_dims(tf.gather(lines, columns // (4 * THUMBNAIL), axis=1), 0)


def _sign(thumbnail: tf.Tensor) -> tf.Tensor:
    low, high = tf.reduce_min(thumbnail), tf.reduce_max(thumbnail)
    dark, bright = (
        tf.reduce_mean(
            tf.cast(tf.abs(thumbnail - end) < breast.AIR_BAND * (high - low), tf.float32)
        )
        for end in (low, high)
    )
    return tf.where(bright > dark + breast.LEAST_AIR, -1.0, 1.0)


def _tissue(thumbnail: tf.Tensor) -> tf.Tensor:
    eroded = -tf.nn.max_pool2d(-thumbnail[None, :, :, None], breast.EROSION, 1, "SAME")[0, :, :, 0]
    darkest = tf.reduce_min(thumbnail)
    level = darkest + breast.TISSUE_LEVEL * (tf.reduce_max(eroded) - darkest)
    tissue = tf.cast(eroded > level, tf.float32)
    return tissue + 1 - tf.reduce_max(tissue)


def _extent(counts: tf.Tensor, length: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    stray = breast.STRAY_SHARE * tf.reduce_sum(counts)
    before, after = (
        tf.reduce_sum(tf.cast(tf.cumsum(counts, reverse=from_end) <= stray, tf.int32))
        for from_end in (False, True)
    )
    before, after = (
        tf.maximum(n - breast.MARGIN, 0) * length // THUMBNAIL for n in (before, after)
    )
    return before, length - after


def _is_mirrored(tissue: tf.Tensor) -> tf.Tensor:
    counts, places = tf.reduce_sum(tissue, 0), tf.range(THUMBNAIL, dtype=tf.float32)
    first = tf.reduce_min(tf.where(counts > 0, places, THUMBNAIL))
    last = tf.reduce_max(tf.where(counts > 0, places, 0))
    return 2 * tf.reduce_sum(counts * places) > (first + last) * tf.reduce_sum(counts)


def _standardised(view: tf.Tensor, thumbnail: tf.Tensor, tissue: tf.Tensor) -> tf.Tensor:
    weights = tissue / tf.reduce_sum(tissue)
    mean = tf.reduce_sum(weights * thumbnail)
    spread = tf.reduce_max(thumbnail) - tf.reduce_min(thumbnail)
    deviation = tf.sqrt(tf.reduce_sum(weights * tf.square(thumbnail - mean)))
    deviation = tf.maximum(deviation, breast.LEAST_DEVIATION * spread)
    view = tf.where(spread > 0, (view - mean) / deviation, 0)
    return tf.clip_by_value(view, breast.DARKEST, breast.BRIGHTEST)


def _suppress(raw: tf.Tensor, settings: Finding) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    logits = raw[:, CLASS_LOGITS]
    candidates = min(settings.candidates, raw.shape[0])
    best_logits, best = tf.math.top_k(tf.reduce_max(logits, 1), candidates)
    boxes, confidences = tf.gather(raw[:, CORNERS], best), tf.sigmoid(best_logits)
    kept, count = tf.raw_ops.NonMaxSuppressionV4(
        boxes=boxes,
        scores=confidences,
        max_output_size=settings.most_findings,
        iou_threshold=float(settings.nms_iou),
        score_threshold=LEAST_CONFIDENCE,
        pad_to_max_output_size=True,
    )
    own = tf.gather(boxes, kept)[:, tf.newaxis]
    shared = _area(tf.maximum(own[..., :2], boxes[:, :2]), tf.minimum(own[..., 2:], boxes[:, 2:]))
    both = _area(own[..., :2], own[..., 2:]) + _area(boxes[:, :2], boxes[:, 2:]) - shared
    is_self = tf.equal(kept[:, tf.newaxis], tf.range(boxes.shape[0]))
    votes = tf.cast((shared >= settings.vote_iou * both) | is_self, tf.float32) * confidences
    is_kept = tf.cast(tf.range(settings.most_findings) < count, tf.float32)
    total = tf.maximum(tf.reduce_sum(votes, 1, keepdims=True), LEAST_CONFIDENCE / 2)
    classes = tf.argmax(tf.gather(logits, tf.gather(best, kept)), 1, tf.int32) + 1
    return tf.matmul(votes, boxes) / total, tf.gather(confidences, kept) * is_kept, classes


def _area(low: tf.Tensor, high: tf.Tensor) -> tf.Tensor:
    sides = tf.maximum(high - low, 0)
    return sides[..., 0] * sides[..., 1]
