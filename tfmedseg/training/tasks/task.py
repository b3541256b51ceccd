"""The questions that the one training path asks of a task."""

from abc import ABC, abstractmethod
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tfmedseg.data import Dataset, Split
from tfmedseg.data.sampler import Batches
from tfmedseg.evaluation import evaluate
from tfmedseg.inference import Segmenter
from tfmedseg.model_folder import ModelInfo
from tfmedseg.training.recipes import Recipe
from tfmedseg.training.run_folder import Plan

if TYPE_CHECKING:
    import keras


class Task(ABC):
    """Every network maps one float32 tensor to another. Keras loads only inside methods.

    Attributes:
        score: The name of a metric from `objectives` that rises as the model improves. Without
            one, the validation loss chooses the epoch to keep.
    """

    score: str | None = None

    def default_options(self, model: str, data: Dataset) -> dict[str, Any]:
        """For the architecture, where `train` chose that too."""
        return {}

    @abstractmethod
    def recipe(self, name: str, model: str, data: Dataset) -> Recipe:
        """The "default" or "paper" recipe, before the caller's changes."""

    @abstractmethod
    def fitted(self, recipe: Recipe, model: str, data: Dataset) -> Recipe:
        """Fills in what is None, `size` and `epochs` at least. Refuses data that cannot serve."""

    @abstractmethod
    def describe(self, plan: Plan, data: Dataset) -> ModelInfo:
        """The finished model's record. Its `preprocessing.size` is what the TFLite file takes."""

    def num_classes(self, data: Dataset) -> int:
        """For the builder, whose input shape is the recipe's size and the record's channels."""
        return data.num_classes

    @abstractmethod
    def batches(self, split: Split, plan: Plan, info: ModelInfo) -> Batches:
        """Shuffled and augmented if `split.name` is "train"; else the same in every epoch."""

    @abstractmethod
    def objectives(self, plan: Plan, info: ModelInfo) -> tuple["keras.Loss", list["keras.Metric"]]:
        """For `model.compile`."""

    def conclude(
        self, folder: Path, model: "keras.Model", info: ModelInfo, data: Dataset, has_time: bool
    ) -> ModelInfo:
        """Writes the TFLite file, and gives the record with its validation scores."""
        from tfmedseg.export.folder import write_runtime

        segmenter = write_runtime(folder, model, info, data if has_time else None)
        scores = {"val": evaluate(data, segmenter, split="val").summary()}
        return replace(segmenter.info, scores=scores)

    def open(self, folder: Path) -> Any:
        """What `train` gives for the finished folder."""
        return Segmenter.load(folder)
