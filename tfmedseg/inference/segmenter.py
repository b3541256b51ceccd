"""A trained model as one object: a file in, a mask in that file's geometry out."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tfmedseg.errors import InputError, UsageError
from tfmedseg.inference.runtimes import KerasRuntime, LiteRuntime, Runtime, has_gpu
from tfmedseg.inference.segmentation import Segmentation
from tfmedseg.io import Scan, Source, read_scan
from tfmedseg.io.scan import describe_shape, spacing_from
from tfmedseg.model_folder import TFLITE_FILE, ModelInfo, locate, read_info
from tfmedseg.models import load_model
from tfmedseg.parallel import ordered_map
from tfmedseg.preprocessing import Preprocessing

if TYPE_CHECKING:
    import keras

    from tfmedseg.data import Dataset

Input = str | PathLike[str] | np.ndarray | Scan | Source
PixelSize = float | Sequence[float] | None

RUNTIMES = ("auto", "litert", "keras")
_BATCH_SIZE = 16
# Large scans go through in smaller batches, since each waits whole for its mask.
_BATCH_BYTES = 32 << 20


class _Prepared(NamedTuple):
    scan: Scan
    planes: np.ndarray


class Segmenter:
    """Segments images and cine loops.

    >>> result = Segmenter.load("breast-ultrasound").predict("scan.dcm")
    >>> result.save("mask.png")
    """

    def __init__(self, info: ModelInfo, runtime: Runtime, folder: Path | None = None) -> None:
        steps = info.preprocessing
        if not steps.fits(runtime.input_shape) or max(runtime.classes, 2) != len(info.class_names):
            raise InputError(
                f"{folder or 'The model'}: the network takes {runtime.input_shape} and gives "
                f"{runtime.classes} channels, which does not fit inputs of "
                f"{(*steps.size, steps.channels)} and the "
                f"classes {list(info.class_names)}. Use the settings it was trained with."
            )
        self.info = info
        self.runtime = runtime
        self.folder = folder

    @classmethod
    def load(cls, model: str | PathLike[str], runtime: str = "auto") -> "Segmenter":
        """Opens a preset or model folder.

        Args:
            runtime: "litert", "keras", or "auto": Keras with a GPU, else LiteRT.
        """
        if runtime not in RUNTIMES:
            raise UsageError(f"Unknown runtime {runtime!r}. Choose from {', '.join(RUNTIMES)}.")
        folder = locate(model)
        info, lite = read_info(folder), folder / TFLITE_FILE
        if runtime == "litert" or (runtime == "auto" and lite.exists() and not has_gpu()):
            return cls(info, LiteRuntime.load(lite), folder)
        return cls(info, KerasRuntime(load_model(folder, compile=False)), folder)

    @classmethod
    def from_model(
        cls, model: "keras.Model", data: "Dataset", preprocessing: Preprocessing | None = None
    ) -> "Segmenter":
        """Wraps a model that was fitted on `data`'s batches, with their preprocessing."""
        runtime = KerasRuntime(model)
        info = data.describe_model(
            model.name, preprocessing or data.prepared_for(runtime.input_shape)
        )
        segmenter = cls(info, runtime)
        sample = info.preprocessing(data.examples[0].read()[0].pixels)
        output = runtime(sample[np.newaxis])
        if not (output.min() >= 0 and output.max() <= 1.001):
            raise UsageError("The model must give probabilities. End it in a sigmoid or softmax.")
        return segmenter

    def save(self, folder: str | PathLike[str]) -> None:
        """Writes a new model folder."""
        from tfmedseg.export.folder import save_segmenter

        save_segmenter(self, Path(folder))

    def predict(self, source: Input, pixel_size: PixelSize = None) -> Segmentation:
        """Segments a file, an array (rows, columns, and RGB last if any) or a `Scan`.

        Args:
            pixel_size: Millimetres, in place of what the file says.
        """
        prepared = self._prepare(source, pixel_size)
        return self._finish(prepared._replace(planes=self._infer(prepared.planes)))

    def predict_many(
        self, sources: Iterable[Input], pixel_size: PixelSize = None
    ) -> Iterator[Segmentation | InputError]:
        """Segments a stream in order, on all cores. A bad input yields its error, not raises it."""

        if isinstance(sources, str | PathLike):
            raise UsageError(
                "predict_many takes a list; for a folder, tfmedseg.io.find_scans(folder)."
            )

        pixel_size = None if pixel_size is None else spacing_from(pixel_size, 2)

        def prepare(source: Input) -> _Prepared | InputError:
            try:
                return self._prepare(source, pixel_size)
            except InputError as error:
                return error

        def finish(item: _Prepared | InputError) -> Segmentation | InputError:
            return item if isinstance(item, InputError) else self._finish(item)

        batches = _in_batches(ordered_map(prepare, sources))
        return ordered_map(finish, (item for batch in batches for item in self._infer_all(batch)))

    def _prepare(self, source: Input, pixel_size: PixelSize) -> _Prepared:
        if isinstance(source, Scan):
            scan = source
        elif isinstance(source, str | PathLike | Source):
            scan = read_scan(source)
        else:
            scan = Scan.from_array(source)
        if scan.kind == "volume" or scan.pixels.shape[-1] not in (1, 3):
            raise InputError(
                f"{scan.name}: this is a volume or stack ({describe_shape(scan.shape)}), and the "
                "model takes 2D images, grey or with RGB last. Give one plane at a time."
            )
        if pixel_size is not None:
            scan = replace(scan, spacing=spacing_from(pixel_size, 2))
        frames = scan.pixels if scan.kind == "cine" else [scan.pixels]
        return _Prepared(scan, np.stack([self.info.preprocessing(frame) for frame in frames]))

    def _infer(self, planes: np.ndarray) -> np.ndarray:
        starts = range(0, len(planes), _BATCH_SIZE)
        return np.concatenate([self.runtime(planes[at : at + _BATCH_SIZE]) for at in starts])

    def _infer_all(self, batch: list[_Prepared | InputError]) -> Iterator[_Prepared | InputError]:
        planes = [item.planes for item in batch if isinstance(item, _Prepared)]
        outputs = self._infer(np.concatenate(planes)) if planes else np.empty(0)
        for item in batch:
            if isinstance(item, _Prepared):
                own, outputs = np.split(outputs, [len(item.planes)])
                item = item._replace(planes=own.copy())
            yield item

    def _finish(self, inferred: _Prepared) -> Segmentation:
        if np.isnan(inferred.planes.max()):
            raise InputError(f"{self.folder or 'The model'}: it gives NaN. Train it again.")
        return Segmentation(*inferred, self.info.class_names, self.info.threshold)


def _in_batches(items: Iterable[_Prepared | InputError]) -> Iterator[list[_Prepared | InputError]]:
    batch, size = [], 0
    for item in items:
        batch.append(item)
        size += item.scan.pixels.nbytes if isinstance(item, _Prepared) else 0
        if len(batch) == _BATCH_SIZE or size > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    yield batch
