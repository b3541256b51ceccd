"""The architectures by name. Listing them loads no Keras."""

import inspect
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from tfmedseg.errors import UsageError

if TYPE_CHECKING:
    import keras


class Architecture(NamedTuple):
    """Where a builder lives, and what its network does.

    Attributes:
        ranks: 2 if it builds for images, 3 for volumes.
        is_local: It pools nothing over the whole input, so any window gives the same answer.
        task: The module of `tfmedseg.training.tasks` that trains it.
    """

    builder: str
    summary: str
    ranks: tuple[int, ...] = (2,)
    is_local: bool = False
    task: str = "segmentation"

    def load(self) -> Any:
        module, _, name = f"tfmedseg.{self.builder}".rpartition(".")
        return getattr(import_module(module), name)


# TensorFlow allows no "+" in the name of a model.
PLUS = "-plus"
_Local = partial(Architecture, is_local=True)
_Detector = partial(Architecture, task="detection")

ARCHITECTURES = {
    "bas-segnet": Architecture("models.bas_segnet.BASSegNet", "ResNet-50, ASPP and edge cues"),
    "bas-segnet-small": Architecture("models.bas_segnet.BASSegNetSmall", "For a CPU, on ResNet-18"),
    "bas-segnet-atto": Architecture("models.bas_segnet.BASSegNetAtto", "For a CPU, on ConvNeXt"),
    "mc-cbam-unet": Architecture("models.mc_cbam_unet.MCCBAMUNet", "Residual U-Net with attention"),
    "ins-net": _Local("models.ins_net.INSNet", "Two paths, for nuclei"),
    "ece-net": _Local("models.ece_net.ECENet", "A lighter INS-Net"),
    "mcrip-unet": Architecture("models.mcrip_unet.MCRIPUNet", "An encoder a sequence", (3, 2)),
    "rspu-net": Architecture("models.rspu_net.RSPUNet", "Residual SE, pyramid pooling", (3,)),
    "ump-unet": Architecture("models.ump_unet.UMPUNet", "Transformer and shape branch", (3,)),
    "edd-net": Architecture("models.edd_net.EDDNet", "Registration", (3,), task="registration"),
    "voxelmorph": Architecture(
        "models.voxelmorph.VoxelMorph", "Registration baseline", (3,), task="registration"
    ),
    "yolo11n": _Detector("detection.yolo11.YOLO11n", "Detector, 2.6 M parameters"),
    "yolo11s": _Detector("detection.yolo11.YOLO11s", "Detector, 9.4 M parameters"),
    "yolo11m": _Detector("detection.yolo11.YOLO11m", "Detector, 20 M parameters"),
    "kerascv-yolov8": _Detector("detection.kerascv.KerasCVYOLOv8", "Detector; the kerascv extra"),
    "unet": _Local("models.unet.UNet", "The plain baseline", (2, 3)),
    "unet-small": _Local("models.unet.UNetSmall", "A pretrained U-Net for tiles on a CPU"),
    "unet++": _Local("models.unet_plus_plus.UNetPlusPlus", "Baseline with nested skips"),
    "resunet": _Local("models.resunet.ResUNet", "Residual baseline"),
    "segnet": _Local("models.segnet.SegNet", "Baseline that unpools"),
    "pspnet": Architecture("models.pspnet.PSPNet", "Baseline with pyramid pooling"),
    "deeplabv3+": Architecture("models.deeplab.DeepLabV3Plus", "Baseline with ASPP"),
    "fgdc-net": Architecture("models.fgdc_net.FGDCNet", "Nuclei baseline without skips"),
    "acf-net": Architecture("models.acf_net.ACFNet", "Nuclei baseline, self-attention"),
}


def require_architecture(name: str) -> Architecture:
    if name not in ARCHITECTURES:
        raise UsageError(f"Unknown model {name!r}. Choose from {', '.join(ARCHITECTURES)}.")
    return ARCHITECTURES[name]


def options_of(name: str) -> list[str]:
    return list(inspect.signature(require_architecture(name).load()).parameters)[2:]


def build_model(
    name: str, input_shape: Sequence[int | None], num_classes: int = 1, **options: Any
) -> "keras.Model":
    known = options_of(name)
    if unknown := options.keys() - set(known):
        raise UsageError(f"{name} has no option {min(unknown)!r}. It has {', '.join(known)}.")
    model = ARCHITECTURES[name].load()(input_shape, num_classes, **options)
    model.name = name.replace("+", PLUS)
    return model
