"""A data set in a few numbers, from which training picks its settings."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tfmedseg.data.survey import Facts
from tfmedseg.preprocessing import Preprocessing


@dataclass(frozen=True)
class Fingerprint:
    """Of the training cases only, so that nothing is learned from held-out ones."""

    cases: int
    median_shape: tuple[int, ...]
    is_colour: bool
    is_8_bit: bool
    mean: tuple[float, ...]
    deviation: tuple[float, ...]
    median_spacing: tuple[float, ...] | None
    digest: str

    @classmethod
    def of(cls, facts: Sequence[Facts]) -> "Fingerprint":
        rank = len(facts[0].shape)
        shapes = [fact.shape for fact in facts if len(fact.shape) == rank]
        spacings = [fact.spacing for fact in facts if fact.spacing and len(fact.spacing) == rank]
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
            median_spacing=tuple(np.median(spacings, axis=0).tolist()) if spacings else None,
            digest=hashlib.sha256(digests.encode()).hexdigest()[:16],
        )

    def preprocessing(self, size: tuple[int, int], channels: int | None = None) -> Preprocessing:
        """Colour is evidence in 8-bit photos; brightness in grey scans is the operator's choice."""
        if (channels or (3 if self.is_colour else 1)) == 1:
            return Preprocessing(size, 1)
        if self.is_colour and self.is_8_bit:
            return Preprocessing(size, 3, "dataset", self.mean, self.deviation)
        return Preprocessing(size, 3)
