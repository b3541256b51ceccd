"""From any image to a network's input, the same way in training and in prediction."""

from dataclasses import dataclass

import numpy as np

from tfmedseg.io.intensity import unit_range, with_channels
from tfmedseg.resize import resize

# Keeps a blank image from being stretched into noise. On a scale of 0 to 1.
LEAST_DEVIATION = 1e-3


@dataclass(frozen=True)
class Preprocessing:
    """Convert to grey or RGB, resize the whole image, standardise.

    Attributes:
        size: The network's height and width.
        channels: 1 or 3.
        normalisation: "image" standardises each image by its own mean and deviation, which
            makes gain and bit depth irrelevant. "dataset" uses `mean` and `deviation`, one for
            each channel on a scale of 0 to 1, and so keeps absolute colour.
    """

    size: tuple[int, int]
    channels: int
    normalisation: str = "image"
    mean: tuple[float, ...] = ()
    deviation: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        if not all(0 < side <= 8192 for side in self.size):
            raise ValueError(f"size must lie between 1 and 8192, not {self.size}")
        if self.channels not in (1, 3) or self.normalisation not in ("image", "dataset"):
            raise ValueError("channels must be 1 or 3, and normalisation 'image' or 'dataset'")
        is_given = len(self.mean) == len(self.deviation) == self.channels
        if self.normalisation == "dataset" and not (is_given and min(self.deviation) > 0):
            raise ValueError("mean and deviation need one value for each channel")

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        return self.standardise(self.scale(pixels, self.size))

    def fits(self, input_shape: tuple[int | None, ...]) -> bool:
        """Whether a network of this input shape takes what is prepared here."""
        given = (*self.size, self.channels)
        pairs = zip(input_shape, given, strict=False)
        return len(input_shape) == len(given) and all(own in (None, side) for own, side in pairs)

    def scale(self, pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """Float32 between 0 and 1, at `size`."""
        black, white = unit_range(pixels, absolute=self.normalisation == "dataset")
        if pixels.dtype != np.uint8:
            pixels = pixels.astype(np.float32, copy=False)
        pixels = with_channels(pixels, min(self.channels, pixels.shape[-1]))
        image = resize(pixels.astype(np.float32, copy=False), size)
        return with_channels((image - np.float32(black)) / np.float32(white - black), self.channels)

    def standardise(self, image: np.ndarray) -> np.ndarray:
        if self.normalisation == "image":
            return (image - image.mean()) / np.maximum(image.std(), np.float32(LEAST_DEVIATION))
        return (image - np.array(self.mean, np.float32)) / np.array(self.deviation, np.float32)
