"""Which values of a recipe's fields `tune` may try."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, get_type_hints

from tfmedseg.errors import UsageError
from tfmedseg.training import Recipe


@dataclass(frozen=True)
class Range:
    """Any number from `low` to `high`; with `log`, each decade is as likely as the next."""

    low: float
    high: float
    log: bool = False

    def __post_init__(self) -> None:
        if not (0 if self.log else -math.inf) < self.low < self.high < math.inf:
            raise UsageError(
                f"The range {self.low}:{self.high} must rise, and start above 0 for log."
            )


Space = Mapping[str, Range | Sequence[Any]]
DEFAULT_SPACE = {"learning_rate": Range(2e-4, 1e-2, True), "weight_decay": Range(1e-3, 0.2, True)}


def checked_space(space: Space | None, fixed: Mapping[str, Any]) -> Space:
    space = space or {name: own for name, own in DEFAULT_SPACE.items() if name not in fixed}
    if not space:
        raise UsageError("Nothing is left to search. Name a field with --search.")
    fields = [name for name in vars(Recipe()) if name != "epochs"]
    for name, values in space.items():
        if name.partition(".")[0] not in fields:
            raise UsageError(f"{name!r} cannot be searched. Choose from {', '.join(fields)}.")
        if name in fixed:
            raise UsageError(f"{name} is both set and searched. Choose one.")
        if not (isinstance(values, Range) or (isinstance(values, list | tuple) and values[1:])):
            raise UsageError(f"Give {name} a range, or a list of two or more values.")
    return space


def for_ray(space: Space) -> dict[str, Any]:
    from ray import tune

    def domain(name: str, values: Range | Sequence[Any]) -> Any:
        if not isinstance(values, Range):
            return tune.choice(list(values))
        # Only a field's own type tells that 0:1 means a weight's fractions too.
        if name == "size" or get_type_hints(Recipe).get(name) is int:
            return (tune.lograndint if values.log else tune.randint)(
                int(values.low), int(values.high) + 1
            )
        return (tune.loguniform if values.log else tune.uniform)(values.low, values.high)

    return {name: domain(name, values) for name, values in space.items()}
