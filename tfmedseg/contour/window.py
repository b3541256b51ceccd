"""The part of an image that a contour works on."""

from typing import NamedTuple

import numpy as np

from tfmedseg.resize import resize


class Window(NamedTuple):
    """Whole pixels of the image."""

    left: int
    top: int
    right: int
    bottom: int

    @classmethod
    def around(cls, box: np.ndarray, shape: tuple[int, ...], margin: float = 0) -> "Window":
        """`margin` is a share of the box's sides."""
        room = (box[2:] - box[:2]) * margin
        corners = np.concatenate([np.floor(box[:2] - room), np.ceil(box[2:] + room)])
        return cls(*np.clip(corners, 0, shape[::-1] * 2).astype(int).tolist())

    @property
    def place(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    def cut(self, grey: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
        return resize(grey[self.place].astype(np.float32)[..., np.newaxis], size)[..., 0]

    def enlarged(self, level: np.ndarray) -> np.ndarray:
        return resize(level.astype(np.float32)[..., np.newaxis], self.shape)[..., 0]

    def radii(self, box: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
        """Over the window at `size`: 0 at the box's centre, 1 on the ellipse that fits in it."""
        x, y = (
            (start + (np.arange(count) + 0.5) * (end - start) / count - (low + high) / 2)
            / ((high - low) / 2)
            for start, end, count, low, high in zip(
                self[:2], self[2:], size[::-1], box[:2], box[2:], strict=True
            )
        )
        return np.hypot(x.astype(np.float32), y.astype(np.float32)[:, np.newaxis])
