"""What a model costs to run: its parameters, and its time for a scan."""

import math
import platform
import statistics
import time
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

from tfmedseg.data import Example
from tfmedseg.inference import Segmenter
from tfmedseg.inference.runtimes import KerasRuntime, LiteRuntime, has_gpu
from tfmedseg.model_folder import KERAS_FILE
from tfmedseg.parallel import usable_cores

_MOST_TIMES = 30
_ENOUGH_SECONDS = 0.5


@dataclass(frozen=True)
class Cost:
    """`milliseconds` is the median time from the scan of median size, in memory, to its mask."""

    parameters: int | None
    milliseconds: float
    timed_on: str


def measure_cost(segmenter: Segmenter, examples: Sequence[Example]) -> Cost:
    assert segmenter.folder
    # One scan for all runs: a slow one would else be timed on fewer, of other sizes.
    by_size = sorted(examples, key=lambda e: (math.prod(e.facts.shape), e.facts.digest))
    scan = by_size[len(by_size) // 2].case.read_scan()
    if not segmenter.info.preprocessing.tiling:  # Scoring has run every batch of windows already.
        segmenter.predict(scan)  # A batch of one may have to be compiled.
    seconds: list[float] = []
    while len(seconds) < _MOST_TIMES and sum(seconds) < _ENOUGH_SECONDS:
        began = time.perf_counter()
        segmenter.predict(scan)
        seconds.append(time.perf_counter() - began)
    milliseconds = 1000 * statistics.median(seconds)
    return Cost(_parameters(segmenter.folder), milliseconds, _engine(segmenter))


def _engine(segmenter: Segmenter) -> str:
    processor = f"{usable_cores()} {platform.machine()} cores"
    if isinstance(segmenter.runtime, LiteRuntime):
        return f"LiteRT in {segmenter.info.precision} on {processor}"
    if isinstance(segmenter.runtime, KerasRuntime):
        return f"Keras on {'a GPU' if has_gpu() else processor}"
    return f"an ensemble on {processor}"


def _parameters(folder: Path) -> int | None:
    """Of a model or all its folds. Counted in the files, as importing Keras takes seconds."""
    import h5py

    sizes = []

    def count(name: str, item: object) -> None:
        if isinstance(item, h5py.Dataset) and not name.startswith(("optimizer", "metrics")):
            sizes.append(item.size)

    for path in (*folder.glob(KERAS_FILE), *folder.glob(f"fold-*/{KERAS_FILE}")):
        try:
            with zipfile.ZipFile(path) as archive:
                content = BytesIO(archive.read("model.weights.h5"))
            with h5py.File(content) as weights:
                weights.visititems(count)
        except (OSError, KeyError, zipfile.BadZipFile):
            return None  # LiteRT runs without this file.
    return int(sum(sizes)) or None
