"""A data set in a few numbers, from which training picks its settings."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tfmedseg.data.survey import Facts
from tfmedseg.errors import UsageError
from tfmedseg.preprocessing import WINDOW_REACH, Preprocessing, Tiling

# Masks with this many separate objects would lose them if shrunk whole.
_MANY_OBJECTS = 10


@dataclass(frozen=True)
class Fingerprint:
    """Of the training cases only, so that nothing is learned from held-out ones.

    A volume's axes are given in the order right, anterior, superior.

    Attributes:
        median_objects: Connected regions in a mask.
        windows: For each sequence that is CT, the range of Hounsfield units that matters.
    """

    cases: int
    median_shape: tuple[int, ...]
    is_colour: bool
    is_8_bit: bool
    mean: tuple[float, ...]
    deviation: tuple[float, ...]
    median_spacing: tuple[float, ...] | None
    digest: str
    is_volume: bool = False
    largest_shape: tuple[int, ...] = ()
    median_objects: int = 0
    sequences: tuple[str, ...] = ()
    windows: tuple[tuple[float, float] | None, ...] = ()

    @classmethod
    def of(cls, facts: Sequence[Facts]) -> "Fingerprint":
        alike = [fact for fact in facts if fact.kind == facts[0].kind]
        spacings = [fact.upright(fact.spacing) for fact in alike if fact.spacing]
        spacing = np.median(spacings, axis=0) if spacings else None
        shapes = [fact.shape_at(spacing if fact.kind == "volume" else None) for fact in alike]
        mean, square = np.array([fact.moments for fact in facts], np.float64).mean(axis=0)
        deviation = np.sqrt(np.maximum(square - mean**2, 1e-4))
        digests = "".join(sorted(fact.digest for fact in facts))
        return cls(
            cases=len(facts),
            median_shape=tuple(np.median(shapes, axis=0).astype(int).tolist()),
            is_colour=sum(fact.is_colour for fact in facts) > len(facts) / 4,
            is_8_bit=all(fact.is_8_bit for fact in facts),
            mean=tuple(mean.round(4).tolist()),
            deviation=tuple(deviation.round(4).tolist()),
            median_spacing=None if spacing is None else tuple(spacing.tolist()),
            digest=hashlib.sha256(digests.encode()).hexdigest()[:16],
            is_volume=facts[0].kind == "volume",
            largest_shape=tuple(np.max(shapes, axis=0).tolist()),
            median_objects=int(np.median([fact.objects for fact in alike])),
            sequences=facts[0].sequences,
            windows=tuple(map(_window, zip(*(fact.hounsfield for fact in alike), strict=False))),
        )

    @property
    def has_many_objects(self) -> bool:
        return not self.is_volume and self.median_objects >= _MANY_OBJECTS

    @property
    def channels(self) -> int:
        return len(self.windows) if self.is_volume else 3 if self.is_colour else 1

    def preprocessing(
        self, size: tuple[int, ...], channels: int | None = None, tiling: Tiling | None = None
    ) -> Preprocessing:
        """Colour is evidence in 8-bit photos; brightness in grey scans is the operator's choice."""
        if len(size) != 2 + self.is_volume:
            kind = "volumes need three" if self.is_volume else "images need two"
            raise UsageError(f"The size {size} does not fit this data: its {kind} sides.")
        if self.is_volume:
            return self._of_volumes(size, tiling or Tiling(self.median_spacing))
        if (channels or self.channels) == 1:
            return Preprocessing(size, 1, tiling=tiling)
        if self.is_colour and self.is_8_bit:
            return Preprocessing(size, 3, "dataset", self.mean, self.deviation, tiling=tiling)
        return Preprocessing(size, 3, tiling=tiling)

    def patches_a_case(self, size: tuple[int, ...]) -> int:
        """About as many as cover one."""
        return max(round(math.prod(self.median_shape) / math.prod(size)), 1)

    def _of_volumes(self, size: tuple[int, ...], tiling: Tiling) -> Preprocessing:
        if not any(self.windows):
            return Preprocessing(size, self.channels, sequences=self.sequences, tiling=tiling)
        ranges = [window or (0, 0) for window in self.windows]
        mean = tuple((low + high) / 2 for low, high in ranges)
        deviation = tuple((high - low) / 2 / WINDOW_REACH for low, high in ranges)
        return Preprocessing(size, self.channels, "window", mean, deviation, self.sequences, tiling)


def _window(ranges: Sequence[tuple[float, ...] | None]) -> tuple[float, float] | None:
    """What the labelled tissue spans, and half as much again on each side for its surroundings."""
    known = [own for own in ranges if own]
    if sum(own is not None for own in ranges) <= len(ranges) / 2 or not known:
        return None
    low, high = np.percentile(known, 10, axis=0)[0], np.percentile(known, 90, axis=0)[1]
    margin = max((high - low) / 2, 50)
    return float(round(low - margin)), float(round(high + margin))
