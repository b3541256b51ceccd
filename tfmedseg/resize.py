"""The one resize that training and every runtime share.

Each axis is averaged by area where it shrinks and interpolated linearly where it grows.
`tfmedseg.export.graph` builds the same from TensorFlow ops.
"""

import cv2
import numpy as np

# Below this, a float copy of the image costs less than a loop over its bands.
_BANDED_VALUES = 1 << 19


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


def resize_as_float(image: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """`resize` of a 2D image in float32, without a float copy of a large one."""
    if image.size > _BANDED_VALUES and len(image) >= 4 * size[0]:
        image = _average_rows(image, size[0])
    return resize(image.astype(np.float32, copy=False), size)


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


def _average_rows(image: np.ndarray, count: int) -> np.ndarray:
    """Each band of rows is converted and summed while it is in the cache."""
    step = len(image) / count
    tops = np.arange(count)[:, None] * step
    rows = tops.astype(int) + np.arange(int(step) + 2)
    covered = np.minimum(rows + 1, tops + step) - np.maximum(rows, tops)
    weights = (np.maximum(covered, 0) / step).astype(np.float32)
    averaged = np.empty((count, image[0].size), np.float32)
    for top, shares, row in zip(rows[:, 0], weights, averaged, strict=True):
        band = image[top : top + len(shares)].reshape(-1, len(row)).astype(np.float32, copy=False)
        np.einsum("i,ij->j", shares[: len(band)], band, out=row)
    return averaged.reshape(count, *image.shape[1:])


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
