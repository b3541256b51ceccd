"""The architectures by name. Listing them loads no Keras."""

import inspect
from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from tfmedseg.errors import UsageError

if TYPE_CHECKING:
    import keras


class Architecture(NamedTuple):
    module: str
    builder: str
    summary: str

    def load(self) -> Any:
        return getattr(import_module(f"tfmedseg.models.{self.module}"), self.builder)


ARCHITECTURES = {
    "bas-segnet": Architecture("bas_segnet", "BASSegNet", "ResNet-50, ASPP and edge cues"),
    "bas-segnet-small": Architecture("bas_segnet", "BASSegNetSmall", "BAS-SegNet sized for a CPU"),
    "mc-cbam-unet": Architecture("mc_cbam_unet", "MCCBAMUNet", "Residual U-Net with attention"),
    "unet": Architecture("unet", "UNet", "The plain baseline"),
}


def require_architecture(name: str) -> Architecture:
    if name not in ARCHITECTURES:
        raise UsageError(f"Unknown model {name!r}. Choose from {', '.join(ARCHITECTURES)}.")
    return ARCHITECTURES[name]


def build_model(
    name: str, input_shape: Sequence[int | None], num_classes: int = 1, **options: Any
) -> "keras.Model":
    builder = require_architecture(name).load()
    known = list(inspect.signature(builder).parameters)[2:]
    if unknown := options.keys() - set(known):
        raise UsageError(f"{name} has no option {min(unknown)!r}. It has {', '.join(known)}.")
    model = builder(input_shape, num_classes, **options)
    model.name = name
    return model
