"""One way to train."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from tfmedseg.data import Augmentation, Dataset
from tfmedseg.errors import UsageError
from tfmedseg.io.scan import is_pixel_size

SCHEDULES = ("decay", "plateau", "halving", "constant")
# Of normal images, and of others, to learn from by default how to tell them apart.
LEAST_OF_A_KIND = 10


@dataclass(frozen=True)
class Recipe:
    """Fields left at None are filled in from the data's fingerprint.

    Attributes:
        size: The network's input: two sides, or three for volumes.
        loss: A class in `tfmedseg.losses`, built with `loss_options`.
        weight_decay: AdamW's; 0 makes it Adam.
        schedule: "decay" warms up, holds and falls to zero as the epochs or minutes run out.
            "plateau" is ReduceLROnPlateau on the validation loss (factor 0.2, patience 5).
            "halving" halves the rate every 10 epochs.
        frozen_stride: Keeps a pretrained encoder fixed down to this stride, which saves its
            costliest gradients. 0 trains everything.
        encoder_rate: The share of the learning rate that a pretrained encoder gets. Below 1, the
            encoder has no weight decay.
        patches: Train on patches of `size` and predict through a sliding window, instead of
            shrinking each image to `size`. Volumes always are.
        spacing: The pixel size in mm that patches are resampled to.
        repeats: Passes over the data in an epoch, which spares validations and checkpoints.
        sampling: A detector's or registration network's own switches.
        least_presence: Above 0, the outlines are learned from lesions alone. A head that is fitted
            afterwards empties the mask where it finds a lesion less likely than this. It needs
            whole images, some of them normal.
    """

    size: tuple[int, ...] | None = None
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
    patches: bool | None = None
    spacing: tuple[float, ...] | None = None
    repeats: int = 1
    sampling: dict[str, Any] = field(default_factory=dict)
    encoder_rate: float = 1.0
    least_presence: float = 0.0

    def __post_init__(self) -> None:
        if self.schedule not in SCHEDULES:
            raise UsageError(f"Unknown schedule {self.schedule!r}. Use {', '.join(SCHEDULES)}.")
        for name in ("epochs", "batch_size", "learning_rate", "encoder_rate", "repeats"):
            value, kind = getattr(self, name), int | float if name.endswith("rate") else int
            if value is not None and not (isinstance(value, kind) and 0 < value < math.inf):
                raise UsageError(f"{name} must be a number above 0, not {value!r}.")
        if not (isinstance(self.least_presence, int | float) and 0 <= self.least_presence < 1):
            raise UsageError(
                f"least_presence must be 0 or a probability, not {self.least_presence}."
            )
        if self.patches not in (True, False, None):
            raise UsageError(f"patches must be true or false, not {self.patches!r}.")
        least = 16 if self.size and len(self.size) == 3 else 32
        if self.size and not all(isinstance(n, int) and least <= n <= 8192 for n in self.size):
            raise UsageError(f"size must lie between {least} and 8192, not {self.size}.")
        if self.spacing is not None and not is_pixel_size(self.spacing):
            raise UsageError(f"spacing must be millimetres above 0, not {self.spacing}.")

    def changed(self, changes: Mapping[str, Any], rank: int, usual: Augmentation) -> "Recipe":
        """Takes fields, and keys within them such as `loss_options.boundary_weight`.

        Args:
            usual: What `augmentation.zoom` and the like change, where the recipe has none.
        """
        fields: dict[str, Any] = {}
        if changes.get("loss", self.loss) != self.loss:
            fields["loss_options"] = {}
        for key, value in sorted(changes.items()):
            name, _, inner = key.partition(".")
            if name not in vars(self):
                raise UsageError(f"train has no setting {name!r}. See tfmedseg.Recipe.")
            if inner:
                current = fields.get(name, getattr(self, name))
                current = current or (usual if name == "augmentation" else {})
                if not isinstance(current, dict | Augmentation):
                    raise UsageError(f"{name} has no parts, so {key} cannot be set.")
                value = {**(current if isinstance(current, dict) else vars(current)), inner: value}
            elif name in ("size", "spacing") and isinstance(value, int | float):
                value = (value,) * rank
            fields[name] = value
        return replace(self, **_typed(fields))

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Recipe":
        return cls(**_typed(stored))


def whole_image_recipe(model: str, data: Dataset) -> Recipe:
    if model != "bas-segnet-atto":
        return Recipe()
    lesions = len(data.train.with_lesions())
    is_mixed = min(lesions, len(data.train) - lesions) >= LEAST_OF_A_KIND
    return Recipe(
        loss_options={"empty_weight": 0},  # More makes it miss whole lesions.
        frozen_stride=8,
        encoder_rate=0.15,
        least_presence=0.1 if is_mixed else 0.0,
    )


def _typed(fields: dict[str, Any]) -> dict[str, Any]:
    """JSON knows no tuples and no `Augmentation`."""
    typed = {name: tuple(v) if isinstance(v, list) else v for name, v in fields.items()}
    if isinstance(changes := fields.get("augmentation"), dict):
        if unknown := changes.keys() - vars(Augmentation()).keys():
            raise UsageError(f"Augmentation has no setting {min(unknown)!r}.")
        typed["augmentation"] = Augmentation(**changes)
    return typed
