"""Training choices: each paper's, and our default."""

import math
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from tfmedseg.data import Augmentation
from tfmedseg.data.fingerprint import Fingerprint
from tfmedseg.errors import UsageError

DEFAULT_MODEL = "bas-segnet-small"
SCHEDULES = ("decay", "plateau", "constant")
_SMALL_MODEL_SIDE = 128
_LARGE_MODEL_SIDE = 256
_SIDE_STEP = 16
_MOST_SQUEEZE = 1.6
_DEFAULT_STEPS = 5000


@dataclass(frozen=True)
class Recipe:
    """One way to train. Fields left at None are filled in from the data's fingerprint.

    Attributes:
        size: The network's input, as height and width.
        loss: A class in `tfmedseg.losses`, built with `loss_options`.
        weight_decay: AdamW's; 0 makes it Adam.
        schedule: "decay" warms up, holds and falls to zero as the epochs or minutes run out.
            "plateau" is ReduceLROnPlateau on the validation loss (factor 0.2, patience 5).
        frozen_stride: Keeps a pretrained encoder fixed down to this stride, which saves its
            costliest gradients. 0 trains everything.
    """

    size: tuple[int, int] | None = None
    epochs: int | None = None
    batch_size: int = 8
    loss: str = "BoundaryAwareLoss"
    loss_options: dict[str, Any] = field(default_factory=lambda: {"presence_weight": 0.2})
    learning_rate: float = 2e-3
    weight_decay: float = 0.05
    beta_2: float = 0.99
    schedule: str = "decay"
    frozen_stride: int = 4
    augmentation: Augmentation | None = None

    def __post_init__(self) -> None:
        if self.schedule not in SCHEDULES:
            raise UsageError(f"Unknown schedule {self.schedule!r}. Use {', '.join(SCHEDULES)}.")
        for name in ("epochs", "batch_size", "learning_rate"):
            value = getattr(self, name)
            if value is not None and not 0 < value < math.inf:
                raise UsageError(f"{name} must be above 0, not {value}.")
        if self.size and not all(32 <= side <= 8192 for side in self.size):
            raise UsageError(f"size must lie between 32 and 8192, not {self.size}.")

    def fitted_to(self, fingerprint: Fingerprint, model: str) -> "Recipe":
        steps = math.ceil(fingerprint.cases / self.batch_size)
        side = _SMALL_MODEL_SIDE if model == DEFAULT_MODEL else _LARGE_MODEL_SIDE
        return replace(
            self,
            size=self.size or _network_size(fingerprint.median_shape, side),
            epochs=self.epochs or min(max(_DEFAULT_STEPS // steps, 10), 300),
            augmentation=self.augmentation or Augmentation(upright=not fingerprint.is_colour),
        )

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Recipe":
        size, changes = stored["size"], stored["augmentation"]
        parsed = {"size": size and tuple(size), "augmentation": changes and Augmentation(**changes)}
        return cls(**{**stored, **parsed})


_AS_PUBLISHED = Recipe(
    size=(256, 256),
    loss_options={},
    learning_rate=1e-4,
    beta_2=0.999,
    frozen_stride=0,
    augmentation=Augmentation(upright=False, zoom=1, stretch=1, shift=0, appearance=0),
)
_BAS_SEGNET = replace(
    _AS_PUBLISHED,
    epochs=200,
    batch_size=16,
    loss_options={"inner_boundary": True},
    weight_decay=0.01,
    schedule="constant",
)
_MC_CBAM = replace(
    _AS_PUBLISHED, epochs=50, loss="TverskyDiceLoss", weight_decay=0, schedule="plateau"
)
PAPER_RECIPES = {
    "bas-segnet": _BAS_SEGNET,
    "bas-segnet-small": _BAS_SEGNET,
    "mc-cbam-unet": _MC_CBAM,
    "unet": _MC_CBAM,  # That paper's baseline.
}


def named_recipe(name: str, model: str) -> Recipe:
    if name == "default":
        return Recipe()
    if name != "paper":
        raise UsageError(f"Unknown recipe {name!r}. Choose default or paper.")
    if model not in PAPER_RECIPES:
        raise UsageError(f"{model} has no paper recipe. Leave out --recipe.")
    return PAPER_RECIPES[model]


def _network_size(shape: tuple[int, ...], side: int) -> tuple[int, int]:
    """About `side` squared and no larger than the data; square unless the data is far from it."""
    if max(shape) < _MOST_SQUEEZE * min(shape):
        shape = (round(math.sqrt(shape[0] * shape[1])),) * 2
    scale = min(side / math.sqrt(shape[0] * shape[1]), 1)
    height, width = (max(round(length * scale / _SIDE_STEP), 2) * _SIDE_STEP for length in shape)
    return height, width
