"""The one resize that training and every runtime share.

Each axis is averaged by area where it shrinks and interpolated linearly where it grows.
`tfmedseg.export.graph` builds the same from TensorFlow ops.
"""

import cv2
import numpy as np


def resize(image: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """Resizes (height, width, channels), or a volume with channels last, to `size`."""
    if len(size) == 3:
        for axis in sorted(range(3), key=lambda axis: size[axis] / image.shape[axis]):
            image = _resize_axis(image, axis, size[axis])
        return image
    # OpenCV averages only when neither axis grows, so shrink first and then grow.
    shrunk = (min(size[0], image.shape[0]), min(size[1], image.shape[1]))
    for step, method in ((shrunk, cv2.INTER_AREA), (size, cv2.INTER_LINEAR)):
        if image.shape[:2] != tuple(step):
            image = cv2.resize(image, step[::-1], interpolation=method).reshape(*step, -1)
    return image


def resize_labels(labels: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """Gives each new pixel the class that covers most of it."""
    if labels.shape == tuple(size):
        return labels
    resized, best = np.zeros(size, np.uint8), np.zeros(size, np.uint8)
    for index in range(int(labels.max()) + 1):
        cover = resize((labels == index)[..., None] * np.uint8(255), size)[..., 0]
        resized[cover > best] = index
        np.maximum(best, cover, out=best)
    return resized


def _resize_axis(volume: np.ndarray, axis: int, length: int) -> np.ndarray:
    if volume.shape[axis] == length:
        return volume
    leading = np.moveaxis(volume, axis, 0)
    resized = np.empty((length, *leading.shape[1:]), volume.dtype)
    for index in range(leading.shape[1]):
        sheet = np.ascontiguousarray(leading[:, index]).reshape(len(leading), -1, 1)
        resized[:, index] = resize(sheet, (length, sheet.shape[1])).reshape(
            length, -1, volume.shape[3]
        )
    return np.moveaxis(resized, 0, axis)
