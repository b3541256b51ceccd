"""Random changes that imitate other scanners, applied to an image and its labels together."""

from dataclasses import dataclass

import cv2
import numpy as np


@dataclass(frozen=True)
class Augmentation:
    """How far each change may go.

    Attributes:
        upright: Keep up and down, as in ultrasound, where shadows fall away from the probe.
            Otherwise any quarter turn and flip is allowed.
        rotation: Degrees either way.
        zoom: Largest factor, in or out.
        stretch: Largest change of the aspect ratio.
        shift: As a share of the image's size.
        appearance: Scales the chance of each change of gain, gamma, colour, sharpness and noise,
            and of burned-in marks. 0 turns them off.
    """

    upright: bool = True
    rotation: float = 15.0
    zoom: float = 1.35
    stretch: float = 1.2
    shift: float = 0.1
    appearance: float = 1.0

    def __call__(
        self,
        image: np.ndarray,
        labels: np.ndarray,
        size: tuple[int, int],
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Takes a float32 image in [0, 1] and class indices; gives both at `size`."""
        matrix = self._placement(labels.shape, size, rng)
        image = cv2.warpAffine(image, matrix, size[::-1], flags=cv2.INTER_LINEAR)
        labels = cv2.warpAffine(labels, matrix, size[::-1], flags=cv2.INTER_NEAREST)
        image = image.reshape(*size, -1)
        for chance, change in _APPEARANCE:
            if rng.random() < chance * self.appearance:
                image = change(image, rng).reshape(*size, -1)
        return np.clip(image, 0, 1), labels

    def _placement(
        self, source: tuple[int, ...], size: tuple[int, int], rng: np.random.Generator
    ) -> np.ndarray:
        angle = np.radians(rng.uniform(-self.rotation, self.rotation))
        if not self.upright:
            angle += rng.integers(4) * np.pi / 2
        zoom = self.zoom ** rng.uniform(-1, 1)
        stretch = self.stretch ** rng.uniform(-0.5, 0.5)
        scale = np.diag([rng.choice([-1, 1]) * zoom * stretch, zoom / stretch])
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        before, after = np.array(source[::-1]), np.array(size[::-1])
        linear = np.diag(after) @ turn @ scale @ np.diag(1 / before)
        centre = (after - 1) / 2 + after * rng.uniform(-self.shift, self.shift, 2)
        return np.column_stack([linear, centre - linear @ ((before - 1) / 2)])


def _gamma(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return cv2.pow(image, 1.6 ** rng.uniform(-1, 1))


def _gain(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A smooth field: gain by depth in ultrasound, uneven light in a photo."""
    coarse = np.exp(rng.normal(0, 0.2, (4, 1)) + rng.normal(0, 0.08, (4, 3))).astype(np.float32)
    return image * cv2.resize(coarse, image.shape[1::-1])[..., None]


def _colour(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if image.shape[-1] == 1:
        return image
    saturation = rng.uniform(0.7, 1.3)
    mixing = saturation * np.eye(3) + (1 - saturation) / 3
    return cv2.transform(image, rng.uniform(0.88, 1.12, (3, 1)) * mixing)


def _sharpness(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    blurred = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.5, 1.2))
    amount = rng.uniform(-0.8, 1)
    return cv2.addWeighted(image, 1 - amount, blurred, amount, 0)


def _speckle(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    height, width = image.shape[:2]
    grain = rng.standard_normal((height, int(width / rng.uniform(1, 2.5)) + 1), np.float32)
    return image * (1 + rng.uniform(0.02, 0.15) * cv2.resize(grain, (width, height))[..., None])


def _marks(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Calipers at random places, so that real ones stop betraying where the lesion is."""
    image = np.ascontiguousarray(image)
    for _ in range(rng.integers(2, 5)):
        x, y = (int(rng.integers(extent)) for extent in image.shape[1::-1])
        shape = int(rng.choice([cv2.MARKER_CROSS, cv2.MARKER_TILTED_CROSS]))
        cv2.drawMarker(image, (x, y), (rng.uniform(0.6, 1),) * 3, shape, int(rng.integers(3, 7)))
    return image


_APPEARANCE = [
    (0.7, _gamma),
    (0.5, _gain),
    (0.7, _colour),
    (0.4, _sharpness),
    (0.3, _speckle),
    (0.25, _marks),
]
