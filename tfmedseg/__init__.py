"""Find and outline tumours in medical images. For research, not diagnosis.

>>> import tfmedseg
>>> result = tfmedseg.Segmenter.load("breast-ultrasound").predict("scan.png")
>>> result.save("mask.png")
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tfmedseg import contour, io, layers, losses, metrics, models, registration, studies
    from tfmedseg.data import load_dataset
    from tfmedseg.errors import TfmedsegError
    from tfmedseg.evaluation import evaluate
    from tfmedseg.export import export_model
    from tfmedseg.inference import Segmentation, Segmenter
    from tfmedseg.io import Scan, read_scan
    from tfmedseg.models import load_model
    from tfmedseg.training import Recipe, train

__version__ = "0.4.0"

__all__ = [
    "Recipe",
    "Scan",
    "Segmentation",
    "Segmenter",
    "TfmedsegError",
    "contour",
    "evaluate",
    "export_model",
    "io",
    "layers",
    "load_dataset",
    "load_model",
    "losses",
    "metrics",
    "models",
    "read_scan",
    "registration",
    "studies",
    "train",
]

# Names load on first use, because TensorFlow takes seconds and prediction does not need it.
_HOMES = {
    "Recipe": "training",
    "Scan": "io",
    "Segmentation": "inference",
    "Segmenter": "inference",
    "TfmedsegError": "errors",
    "evaluate": "evaluation",
    "export_model": "export",
    "load_dataset": "data",
    "load_model": "models",
    "read_scan": "io",
    "train": "training",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"tfmedseg.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"tfmedseg.{name}")
    raise AttributeError(f"module 'tfmedseg' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
