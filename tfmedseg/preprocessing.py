"""From any scan to a network's input, the same way in training and in prediction."""

from dataclasses import dataclass

import numpy as np

from tfmedseg.io.intensity import unit_range, with_channels
from tfmedseg.resize import resize, resize_as_float

# Keeps a blank image from being stretched into noise. On a scale of 0 to 1.
LEAST_DEVIATION = 1e-3
# A "window" reaches this many deviations either side of its mean.
WINDOW_REACH = 3.0
NORMALISATIONS = ("image", "dataset", "window")

Moments = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Tiling:
    """How a model that takes windows covers a scan.

    Attributes:
        spacing: The pixel size that it was trained for, in mm along each axis (right, anterior
            and superior for volumes). None takes every scan at its own size.
        overlap: The least share of a window that the next one repeats.
        alignment: Windows start at multiples of this, since a strided network answers a little
            differently to a shifted input.
    """

    spacing: tuple[float, ...] | None = None
    overlap: float = 0.25
    alignment: int = 1

    def __post_init__(self) -> None:
        if not (0 <= self.overlap <= 0.9 and self.alignment >= 1 and min(self.spacing or [1]) > 0):
            raise ValueError("overlap must lie between 0 and 0.9, and the spacing above 0")


@dataclass(frozen=True)
class Preprocessing:
    """Convert to the network's channels, resize, standardise.

    Attributes:
        size: The network's input: two sides for images, three for volumes.
        channels: 1 or 3 for images; for volumes, the number of sequences.
        normalisation: "image" standardises each image, or each sequence of a volume, by its own
            mean and deviation, which makes gain and bit depth irrelevant. "dataset" uses `mean`
            and `deviation`, one for each channel on a scale of 0 to 1, and so keeps absolute
            colour. "window" does so in the file's own units and clips, for CT; a sequence whose
            deviation is 0 goes by its own.
        sequences: The name of each channel of a volume, where there are several.
        tiling: None shrinks the whole image to `size`.
    """

    size: tuple[int, ...]
    channels: int
    normalisation: str = "image"
    mean: tuple[float, ...] = ()
    deviation: tuple[float, ...] = ()
    sequences: tuple[str, ...] = ()
    tiling: Tiling | None = None

    def __post_init__(self) -> None:
        if self.rank not in (2, 3) or not all(0 < side <= 8192 for side in self.size):
            raise ValueError(f"size must be 2 or 3 sides between 1 and 8192, not {self.size}")
        if self.normalisation not in NORMALISATIONS:
            raise ValueError(f"normalisation must be one of {NORMALISATIONS}")
        if self.channels not in ((1, 3) if self.rank == 2 else range(1, 65)):
            raise ValueError("channels must be 1 or 3 for images, and at most 64 for volumes")
        is_given = len(self.mean) == len(self.deviation) == self.channels
        if self.normalisation != "image" and not is_given:
            raise ValueError("mean and deviation need one value for each channel")
        if self.normalisation == "dataset" and not min(self.deviation) > 0:
            raise ValueError("each deviation must lie above 0")
        spacing = self.tiling and self.tiling.spacing
        if spacing and len(spacing) != self.rank:
            raise ValueError("the spacing needs one value for each axis")

    @property
    def spacing(self) -> tuple[float, ...] | None:
        """The pixel size that scans are resampled to, if any."""
        return self.tiling.spacing if self.tiling else None

    @property
    def rank(self) -> int:
        return len(self.size)

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        return self.standardise(self.scale(pixels, self.size))

    def fits(self, input_shape: tuple[int | None, ...]) -> bool:
        """Whether a network of this input shape takes what is prepared here."""
        given = (*self.size, self.channels)
        pairs = zip(input_shape, given, strict=False)
        return len(input_shape) == len(given) and all(own in (None, side) for own, side in pairs)

    def scale(self, pixels: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
        """At `size`: an image between 0 and 1, a volume in its own units.

        Float32, except that a tiled 8-bit image stays so, as it may be large.
        """
        if self.rank == 3:
            return resize(pixels.astype(np.float32, copy=False), size)
        if self.tiling and pixels.dtype == np.uint8:
            return resize(with_channels(pixels, self.channels), size)
        black, white = unit_range(pixels, absolute=self.normalisation == "dataset")
        if pixels.dtype != np.uint8:
            pixels = pixels.astype(np.float32, copy=False)
        pixels = with_channels(pixels, min(self.channels, pixels.shape[-1]))
        image = resize_as_float(pixels, size)
        return with_channels((image - np.float32(black)) / np.float32(white - black), self.channels)

    def moments(self, scaled: np.ndarray) -> Moments:
        """What `standardise` subtracts and divides by, for the whole of a scaled scan."""
        given = np.array(self.mean, np.float32), np.array(self.deviation, np.float32)
        if self.normalisation == "dataset":
            return given
        if self.rank == 2:
            unit = as_unit(scaled)
            return unit.mean(), np.maximum(unit.std(), np.float32(LEAST_DEVIATION))
        own = np.array([_volume_moments(scaled[..., i]) for i in range(self.channels)], "f").T
        mean, deviation = np.where(given[1] > 0, given, own) if self.mean else own
        return mean, deviation

    def standardise(self, scaled: np.ndarray, moments: Moments | None = None) -> np.ndarray:
        """`moments` are those of the scan that `scaled` is a part of."""
        mean, deviation = moments or self.moments(scaled)
        values = (as_unit(scaled) - mean) / deviation
        if self.normalisation == "window":
            reach = np.where(self.deviation, WINDOW_REACH, np.inf).astype(np.float32)
            np.clip(values, -reach, reach, out=values)
        return np.asarray(values)


def as_unit(pixels: np.ndarray) -> np.ndarray:
    """Unsigned integers as float32 between 0 and 1; floats as they are."""
    is_whole = pixels.dtype.kind == "u"
    return pixels * np.float32(1 / np.iinfo(pixels.dtype).max) if is_whole else pixels


def _volume_moments(volume: np.ndarray) -> tuple[float, float]:
    mean = float(volume.mean(dtype=np.float64))
    # Slice by slice, as a float64 copy of a large volume would outweigh all else.
    square = np.mean([np.square(plane - mean, dtype=np.float64).mean() for plane in volume])
    return mean, float(np.sqrt(square)) or 1.0
