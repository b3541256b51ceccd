"""What differs between training a segmenter, a detector and a registration network."""

from importlib import import_module

from tfmedseg.data import Dataset
from tfmedseg.models.registry import ARCHITECTURES
from tfmedseg.training.tasks.task import Task

__all__ = ["Task", "default_model", "task_of"]


def task_of(model: str) -> Task:
    """A model that was fitted by hand, under a name of its own, segments."""
    name = ARCHITECTURES[model].task if model in ARCHITECTURES else "segmentation"
    task: Task = import_module(f"{__name__}.{name}").TASK
    return task


def default_model(data: Dataset) -> str:
    if data.has_boxes:
        from tfmedseg.training.tasks.detection import DEFAULT_MODEL

        return DEFAULT_MODEL
    if data.fingerprint.is_volume:
        return "unet"
    return "unet-small" if data.fingerprint.has_many_objects else "bas-segnet-atto"
