"""Random changes that imitate other scanners, applied to a scan and its labels together."""

from dataclasses import dataclass

import cv2
import numpy as np

from tfmedseg.data import appearance
from tfmedseg.preprocessing import as_unit

# Interpolation blurs a volume's few voxels, so most patches are left unwarped.
_CHANCE_OF_WARPING = 0.4


@dataclass(frozen=True)
class Augmentation:
    """How far each change may go.

    Attributes:
        upright: Keep up and down, as in ultrasound, where shadows fall away from the probe.
            Otherwise any quarter turn and flip of an image is allowed.
        rotation: Degrees either way.
        zoom: Largest factor, in or out.
        stretch: Largest change of the aspect ratio.
        shift: As a share of the image's size.
        appearance: Scales the chance of each change of gain, gamma, colour, sharpness and noise,
            and of burned-in marks. 0 turns them off.
        stain: Vary the look as H&E slides vary: stains, focus, magnification and compression.
        mirror: Swap left and right.
    """

    upright: bool = True
    rotation: float = 15.0
    zoom: float = 1.35
    stretch: float = 1.2
    shift: float = 0.1
    appearance: float = 1.0
    stain: bool = False
    mirror: bool = True

    def __call__(
        self,
        image: np.ndarray,
        labels: np.ndarray,
        size: tuple[int, ...],
        rng: np.random.Generator,
        centre: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Gives a float32 image in [0, 1] and its class indices at `size`.

        That is the whole image, or with `centre` (row, column) the patch around it.
        """
        linear, after = self.turn_and_scale(rng), np.array(size[::-1])
        if centre is None:
            before = np.array(labels.shape[::-1])
            linear = np.diag(after) @ linear @ np.diag(1 / before)
            origin, offset = (before - 1) / 2, after * rng.uniform(-self.shift, self.shift, 2)
        else:
            origin, offset = centre[::-1], np.zeros(2)
        matrix = np.column_stack([linear, (after - 1) / 2 + offset - linear @ origin])
        border = cv2.BORDER_CONSTANT if centre is None else cv2.BORDER_REFLECT_101
        image, labels = (
            cv2.warpAffine(array, matrix, size[::-1], flags=method, borderMode=border)
            for array, method in ((image, cv2.INTER_LINEAR), (labels, cv2.INTER_NEAREST))
        )
        image = as_unit(image).reshape(*size, -1)
        for chance, change in appearance.OF_SLIDES if self.stain else appearance.OF_SCANS:
            if rng.random() < chance * self.appearance:
                image = change(image, rng).reshape(*size, -1)
        return np.clip(image, 0, 1), labels

    def of_volume(
        self,
        volume: np.ndarray,
        labels: np.ndarray,
        size: tuple[int, ...],
        rng: np.random.Generator,
        corner: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The patch at `corner` of a standardised volume whose first axis runs left to right."""
        if rng.random() < _CHANCE_OF_WARPING:
            volume, labels = self._warped(volume, labels, np.array(size), rng, corner)
        else:
            volume, labels = cut(volume, corner, size).astype(np.float32), cut(labels, corner, size)
        if self.mirror and rng.random() < 0.5:
            volume, labels = volume[::-1], labels[::-1]
        return self._volume_look(volume, rng), labels

    def turn_and_scale(self, rng: np.random.Generator) -> np.ndarray:
        angle = np.radians(rng.uniform(-self.rotation, self.rotation))
        if not self.upright:
            angle += rng.integers(4) * np.pi / 2
        zoom = self.zoom ** rng.uniform(-1, 1)
        stretch = self.stretch ** rng.uniform(-0.5, 0.5)
        side = rng.choice([-1, 1]) if self.mirror else 1
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        return np.asarray(turn @ np.diag([side * zoom * stretch, zoom / stretch]))

    def _warped(
        self,
        volume: np.ndarray,
        labels: np.ndarray,
        size: np.ndarray,
        rng: np.random.Generator,
        corner: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        from scipy import ndimage
        from scipy.spatial.transform import Rotation

        turn = Rotation.from_rotvec(rng.uniform(-self.rotation, self.rotation, 3), degrees=True)
        scale = self.zoom ** rng.uniform(-1, 1) * self.stretch ** rng.uniform(-0.5, 0.5, 3)
        linear, middle = turn.as_matrix() * scale, (size - 1) / 2
        margin = np.maximum(np.ceil(np.abs(linear) @ middle - middle), 0).astype(int) + 1
        volume, labels = (cut(x, corner - margin, size + 2 * margin) for x in (volume, labels))
        place = linear, middle + margin - linear @ middle, tuple(size)
        channels = np.moveaxis(volume, -1, 0).astype(np.float32)
        warped = [ndimage.affine_transform(channel, *place, order=1) for channel in channels]
        return np.stack(warped, axis=-1), ndimage.affine_transform(labels, *place, order=0)

    def _volume_look(self, volume: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Contrast and brightness for each sequence, a coil's bias along one axis, and noise."""
        channels, is_inside = volume.shape[-1], volume != 0
        if rng.random() < 0.3 * self.appearance:
            volume = volume + rng.uniform(-0.1, 0.1) * (np.square(np.clip(volume, -3, 3)) - 1)
        if rng.random() < 0.6 * self.appearance:
            volume = volume * rng.uniform(0.8, 1.25, channels) + rng.normal(0, 0.1, channels)
        if rng.random() < 0.3 * self.appearance:
            axis = rng.integers(3)
            slope = np.linspace(-1, 1, volume.shape[axis]) * rng.normal(0, 0.25)
            volume = volume + np.expand_dims(slope, [a for a in range(4) if a != axis])
        if rng.random() < 0.2 * self.appearance:
            volume = volume + rng.uniform(0, 0.2) * rng.standard_normal(volume.shape, np.float32)
        return (volume * is_inside).astype(np.float32)


def cut(array: np.ndarray, corner: np.ndarray, size: tuple[int, ...] | np.ndarray) -> np.ndarray:
    """A box that may reach past the array, where it holds 0."""
    patch = np.zeros((*size, *array.shape[len(size) :]), array.dtype)
    inside = array[tuple(map(slice, np.maximum(corner, 0), np.maximum(corner + size, 0)))]
    start = np.maximum(-corner, 0)
    patch[tuple(map(slice, start, start + inside.shape[: len(size)]))] = inside
    return patch
