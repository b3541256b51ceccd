"""Carries a scan to the orientation and pixel size that a model was trained for, and back."""

from dataclasses import dataclass

import numpy as np

from tfmedseg.errors import InputError
from tfmedseg.io.scan import Scan, check_size

# Scanners differ by a few percent, which is not worth the blur of resampling.
_SAME_SIZE = 0.03
_MOST_ENLARGEMENT = 16


@dataclass(frozen=True)
class Grid:
    """Arrays keep any channels last.

    Attributes:
        axes: For each of the model's axes, the scan's axis that lies nearest.
        flipped: The model's axes along which the scan runs backwards.
        upright_shape: The scan's shape in the model's orientation.
        shape: The same at the model's pixel size.
    """

    axes: tuple[int, ...]
    flipped: tuple[int, ...]
    upright_shape: tuple[int, ...]
    shape: tuple[int, ...]

    @classmethod
    def of(cls, scan: Scan, spacing: tuple[float, ...] | None) -> "Grid":
        """A scan of unknown pixel size is taken to have the model's."""
        axes, flipped = orientation(scan)
        upright = tuple(scan.shape[axis] for axis in axes)
        if not (spacing and scan.spacing):
            return cls(axes, flipped, upright, upright)
        factors = np.array(scan.spacing)[list(axes)] / spacing
        factors[np.abs(factors - 1) < _SAME_SIZE] = 1
        sizes = " x ".join(f"{step:.3g}" for step in scan.spacing), f"{min(spacing):.3g}"
        if factors.min() > _MOST_ENLARGEMENT:
            raise InputError(
                f"{scan.name}: its pixels, {sizes[0]} mm, are far too coarse for a model of "
                f"{sizes[1]} mm. If the file is wrong, give the true size in mm with --pixel-size."
            )
        shape = tuple(max(round(side * f), 1) for side, f in zip(upright, factors, strict=True))
        check_size(shape[-2:], shape[0] if len(shape) == 3 else 1, f"{scan.name} at {sizes[1]} mm")
        return cls(axes, flipped, upright, shape)

    def upright(self, array: np.ndarray) -> np.ndarray:
        """A view of the scan's pixels or labels in the model's orientation."""
        return np.flip(np.moveaxis(array, self.axes, range(len(self.axes))), self.flipped)

    def as_stored(self, array: np.ndarray) -> np.ndarray:
        """The inverse of `upright`."""
        return np.moveaxis(np.flip(array, self.flipped), range(len(self.axes)), self.axes)


def orientation(scan: Scan) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """`Grid.axes` and `Grid.flipped`: volumes run right, anterior, superior."""
    if scan.kind != "volume" or scan.affine is None:
        return tuple(range(len(scan.shape))), ()
    from nibabel.orientations import io_orientation

    directions = io_orientation(scan.affine)
    axes = tuple(np.argsort(directions[:, 0]).tolist())
    return axes, tuple(own for own, axis in enumerate(axes) if directions[axis, 1] < 0)
