"""A trained model as one object: a file in, a mask in that file's geometry out."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from tfmedseg.errors import InputError, UsageError
from tfmedseg.grid import Grid
from tfmedseg.inference.inputs import Input, PixelSize, scan_for
from tfmedseg.inference.nuclei import Nuclei
from tfmedseg.inference.runtimes import KerasRuntime, Runtime, open_runtime
from tfmedseg.inference.segmentation import Segmentation
from tfmedseg.inference.tiling import blend_windows
from tfmedseg.inference.views import Ensemble
from tfmedseg.inference.volume import VolumeSegmentation
from tfmedseg.io import Scan
from tfmedseg.io.scan import spacing_from
from tfmedseg.model_folder import FOLDS_FILE, ModelInfo, locate, read_info
from tfmedseg.models.registry import PLUS
from tfmedseg.parallel import ordered_map
from tfmedseg.preprocessing import Preprocessing

if TYPE_CHECKING:
    import keras

    from tfmedseg.data import Dataset
    from tfmedseg.inference.slides import SlideResult


_BATCH_SIZE = 16
# Large scans go through in smaller batches, since each waits whole for its mask.
_BATCH_BYTES = 32 << 20


Result = TypeVar("Result")


class _Prepared(NamedTuple):
    scan: Scan
    planes: np.ndarray


class Segmenter:
    """Segments images, cine loops, volumes and slides.

    >>> result = Segmenter.load("breast-ultrasound").predict("scan.dcm")
    >>> result.save("mask.png")
    """

    def __init__(
        self,
        info: ModelInfo,
        runtime: Runtime,
        folder: Path | None = None,
        tta: bool | int = False,
        combine: str = "mean",
    ) -> None:
        steps = info.preprocessing
        if info.task == "registration":
            raise UsageError(f"{folder}: this model registers volumes. Use tfmedseg register.")
        gives_classes = info.task == "detection" or max(runtime.classes, 2) == len(info.class_names)
        if not (steps.fits(runtime.input_shape) and gives_classes):
            raise InputError(
                f"{folder or 'The model'}: the network takes {runtime.input_shape} and gives "
                f"{runtime.classes} channels, which does not fit inputs of "
                f"{(*steps.size, steps.channels)} and the "
                f"classes {list(info.class_names)}. Use the settings it was trained with."
            )
        self.info = info
        self.runtime = runtime
        self.folder = folder
        self._ensemble = Ensemble.of(tta, combine, info)

    @classmethod
    def load(
        cls,
        model: str | PathLike[str],
        runtime: str = "auto",
        tta: bool | int = False,
        combine: str = "mean",
    ) -> "Segmenter":
        """Opens a preset, a model folder, or the folds of a cross-validation as one model.

        Args:
            runtime: "litert", "keras", or "auto": Keras with a GPU, else LiteRT.
            tta: Combines several views of each scan. True takes the mirrors and turns that the
                model was trained with; 3 or 5 takes ECE-Net's ensemble of that many.
            combine: "mean" of the views' probabilities, or "vote".
        """
        if Path(model, FOLDS_FILE).is_file():
            from tfmedseg.inference.ensemble import load_ensemble

            info, folds = load_ensemble(Path(model), lambda fold: cls.load(fold, runtime))
            return cls(info, folds, Path(model), tta, combine)
        folder = locate(model)
        return cls(read_info(folder), open_runtime(folder, runtime), folder, tta, combine)

    @classmethod
    def from_model(
        cls, model: "keras.Model", data: "Dataset", preprocessing: Preprocessing | None = None
    ) -> "Segmenter":
        """Wraps a model that was fitted on `data`'s batches, with their preprocessing."""
        runtime = KerasRuntime(model)
        info = data.describe_model(
            model.name.replace(PLUS, "+"), preprocessing or data.prepared_for(runtime.input_shape)
        )
        segmenter = cls(info, runtime)
        output = runtime(data.train.sampler(1, info.preprocessing).batch(0, 0)[0])
        if not (output.min() >= 0 and output.max() <= 1.001):
            raise UsageError("The model must give probabilities. End it in a sigmoid or softmax.")
        return segmenter

    def save(self, folder: str | PathLike[str]) -> None:
        """Writes a new model folder."""
        from tfmedseg.export.folder import save_segmenter

        save_segmenter(self, Path(folder))

    def predict(self, source: Input, pixel_size: PixelSize = None) -> Segmentation:
        """Segments a file, an array (with any RGB or sequences last) or a `Scan`.

        A case with a file for each sequence is given as its folder, or as `{"flair": path, ...}`.

        Args:
            pixel_size: Millimetres, in place of what the file says.
        """
        scan = scan_for(self.info.preprocessing, source, pixel_size)
        if self.info.task == "detection":
            from tfmedseg.inference.detecting import detect

            return detect(scan, self.info, self.runtime)
        if scan.kind == "volume":
            return self._segment_volume(scan)
        if self._takes_planes:
            return self._finish(_Prepared(scan, self._infer(self._planes(scan))))
        answers = [self._answer(image) for image in _images(scan)]
        return self._finish(_Prepared(scan, np.stack(answers) if answers[1:] else answers[0][None]))

    def predict_slide(
        self, slide: str | PathLike[str], out: str | PathLike[str], **options: Any
    ) -> "SlideResult":
        """Streams a whole slide into `out`.tiff and `out`.geojson; see `segment_slide`."""
        from tfmedseg.inference.slides import segment_slide

        return segment_slide(self, Path(slide), Path(out), **options)

    def predict_many(
        self, sources: Iterable[Input], pixel_size: PixelSize = None
    ) -> Iterator[Segmentation | InputError]:
        """Segments a stream in order, on all cores. A bad input yields its error, not raises it."""

        if isinstance(sources, str | PathLike):
            raise UsageError(
                "predict_many takes a list; for a folder, tfmedseg.io.find_scans(folder)."
            )

        steps = self.info.preprocessing
        pixel_size = None if pixel_size is None else spacing_from(pixel_size, steps.rank)
        if not self._takes_planes:
            one = _yielding_errors(lambda source: self.predict(source, pixel_size))
            # Windows keep all cores busy by themselves, and their scans may be large.
            return map(one, sources) if steps.tiling else ordered_map(one, sources)

        @_yielding_errors
        def prepare(source: Input) -> _Prepared:
            scan = scan_for(steps, source, pixel_size)
            return _Prepared(scan, self._planes(scan))

        def finish(item: _Prepared | InputError) -> Segmentation | InputError:
            return item if isinstance(item, InputError) else self._finish(item)

        batches = _in_batches(ordered_map(prepare, sources))
        return ordered_map(finish, (item for batch in batches for item in self._infer_all(batch)))

    @property
    def _takes_planes(self) -> bool:
        """Each image is one pass of the network, so that many can share a batch."""
        info = self.info
        return info.task == "segmentation" and not (info.preprocessing.tiling or self._ensemble)

    @property
    def _threshold(self) -> float:
        return 0.5 if self._ensemble and self._ensemble.combine == "vote" else self.info.threshold

    def _planes(self, scan: Scan) -> np.ndarray:
        return np.stack([self.info.preprocessing(image.pixels) for image in _images(scan)])

    def _answer(self, scan: Scan) -> np.ndarray:
        """An image's or volume's probabilities on the model's grid."""
        steps = self.info.preprocessing
        if steps.tiling:
            grid = Grid.of(scan, steps.tiling.spacing)
            pixels = steps.scale(grid.upright(scan.pixels), grid.shape)
        else:
            pixels = scan.pixels

        def predict(view: np.ndarray) -> np.ndarray:
            if steps.tiling:
                return blend_windows(view, steps, self._infer)
            return np.asarray(self._infer(steps(view)[np.newaxis])[0])

        ensemble = self._ensemble
        return ensemble(pixels, predict, self.info.threshold) if ensemble else predict(pixels)

    def _segment_volume(self, scan: Scan) -> Segmentation:
        grid = Grid.of(scan, self.info.preprocessing.spacing)
        answer = self._answer(scan)
        return VolumeSegmentation(scan, grid, answer, self.info.class_names, self._threshold)

    def _infer(self, planes: np.ndarray) -> np.ndarray:
        starts = range(0, len(planes), _BATCH_SIZE)
        outputs = np.concatenate([self.runtime(planes[at : at + _BATCH_SIZE]) for at in starts])
        if np.isnan(outputs.max()):
            raise InputError(f"{self.folder or 'The model'}: it gives NaN. Train it again.")
        return outputs

    def _infer_all(self, batch: list[_Prepared | InputError]) -> Iterator[_Prepared | InputError]:
        planes = [item.planes for item in batch if isinstance(item, _Prepared)]
        outputs = self._infer(np.concatenate(planes)) if planes else np.empty(0)
        for item in batch:
            if isinstance(item, _Prepared):
                own, outputs = np.split(outputs, [len(item.planes)])
                item = item._replace(planes=own.copy())
            yield item

    def _finish(self, inferred: _Prepared) -> Segmentation:
        names = self.info.class_names
        if self.info.splits_nuclei:
            return Nuclei(*inferred, names, self._threshold, self.info.preprocessing.spacing)
        return Segmentation(*inferred, names, self._threshold)


def _images(scan: Scan) -> list[Scan]:
    if scan.kind != "cine":
        return [scan]
    return [replace(scan, pixels=frame, kind="image") for frame in scan.pixels]


def _yielding_errors(work: Callable[[Input], Result]) -> Callable[[Input], Result | InputError]:
    def attempt(source: Input) -> Result | InputError:
        try:
            return work(source)
        except InputError as error:
            return error

    return attempt


def _in_batches(items: Iterable[_Prepared | InputError]) -> Iterator[list[_Prepared | InputError]]:
    batch, size = [], 0
    for item in items:
        batch.append(item)
        size += item.scan.pixels.nbytes if isinstance(item, _Prepared) else 0
        if len(batch) == _BATCH_SIZE or size > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    yield batch
