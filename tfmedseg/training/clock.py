"""Turns a time limit into progress along the schedule."""

import statistics
import time
from collections import deque

from tfmedseg.export.agreement import CALIBRATION_IMAGES, CHECKED_IMAGES

# Converting and scoring may run this far past the limit.
_GRACE_SECONDS = 45
_CONVERSION_SECONDS = 10
_CONVERSION_SECONDS_PER_PARAMETER = 6e-7
_SCORING_SECONDS_PER_PIXEL = 5e-8
# Predicting an image costs at most this share of training on it; calibrating, all of it.
_PREDICTION_SHARE = 0.4


class Clock:
    """Keeps back what finishing will need, judging by how long the steps take."""

    def __init__(
        self,
        minutes: float | None,
        started: float,
        parameters: int,
        cases: int,
        pixels: int,
        may_quantise: bool,
        head_images: int,
    ) -> None:
        """`cases` and `pixels` are the validation split's totals."""
        self._may_quantise, self._head_images = may_quantise, head_images
        self._limit = minutes * 60 if minutes else float("inf")
        self._started = started
        self._conversion = _CONVERSION_SECONDS + parameters * _CONVERSION_SECONDS_PER_PARAMETER
        self._cases = cases
        self._scoring = pixels * _SCORING_SECONDS_PER_PIXEL
        self._image_seconds: deque[float] = deque(maxlen=25)

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._started

    def charge(self, seconds: float) -> None:
        """Counts the time that the run spent before it was resumed."""
        if seconds:
            self._started = time.monotonic() - seconds

    def record(self, seconds_per_image: float) -> None:
        self._image_seconds.append(seconds_per_image)

    def training_left(self) -> float:
        images = 2 * self._cases + self._head_images
        needed = self._conversion + self._scoring + images * self._prediction()
        if self._may_quantise and self._quantising() < self._limit / 4:
            needed += self._quantising()
        return self._limit - max(needed - _GRACE_SECONDS, 0) - self.elapsed

    def can_quantise(self) -> bool:
        needed = self._conversion + self._scoring + self._cases * self._prediction()
        end = self.elapsed + needed + self._quantising()
        return self._may_quantise and end < self._limit + _GRACE_SECONDS + 10

    def _prediction(self) -> float:
        return statistics.median(self._image_seconds or [0]) * _PREDICTION_SHARE

    def _quantising(self) -> float:
        checked = min(self._cases, CHECKED_IMAGES)
        images = CALIBRATION_IMAGES * (1 / _PREDICTION_SHARE + 2) + 2 * checked
        return (
            self._conversion + images * self._prediction() + self._scoring * checked / self._cases
        )
