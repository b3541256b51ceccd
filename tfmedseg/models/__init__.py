"""Functional Keras models, such as `BASSegNet`; `ARCHITECTURES` lists them."""

from os import PathLike
from typing import TYPE_CHECKING, Any

from tfmedseg.models.registry import ARCHITECTURES, build_model

if TYPE_CHECKING:
    import keras

_BY_BUILDER = {entry.builder.rpartition(".")[2]: entry for entry in ARCHITECTURES.values()}

__all__ = ["ARCHITECTURES", "build_model", "load_model"]


def load_model(model: str | PathLike[str], compile: bool = True) -> "keras.Model":
    """The network of a `.keras` file, model folder or preset. No code in the file is run."""
    from tfmedseg.models.storage import load_network

    return load_network(model, compile)


def __getattr__(name: str) -> Any:
    if name not in _BY_BUILDER:
        raise AttributeError(f"module 'tfmedseg.models' has no attribute {name!r}")
    return _BY_BUILDER[name].load()


def __dir__() -> list[str]:
    return [*__all__, *_BY_BUILDER]
