"""The schedule, and what happens after each epoch."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras

from tfmedseg.errors import InputError
from tfmedseg.training.checkpoint import State, save_checkpoint
from tfmedseg.training.clock import Clock
from tfmedseg.training.log import write_log
from tfmedseg.training.progress import Report
from tfmedseg.training.run_folder import Plan

_WARM_UP = 0.05
_DECAY = 0.7
_FLOOR = 0.01
_LEAST_CHANGE = 0.02
_HALVING_EPOCHS = 10
# Validation splits are small. Before its rate has decayed, an epoch must lead by up to this much.
_LUCK = 0.1


def decay_factor(progress: float) -> float:
    return min(progress / _WARM_UP + _FLOOR, 1, (1 - progress) / _DECAY + _FLOOR)


class Pace(keras.callbacks.Callback):
    """Advances the run by steps or by time, sets the learning rate, and stops at the end."""

    def __init__(self, plan: Plan, state: State, clock: Clock, steps: int, report: Report) -> None:
        super().__init__()
        self._plan, self._state, self._clock = plan, state, clock
        self._steps, self._report = steps, report
        self._step_began = self._factor = 0.0
        self._last_seen: float | None = None

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        self._step_began = time.monotonic()
        factor = {
            "decay": decay_factor(self._state.progress),
            "halving": 0.5 ** (len(self._state.history) // _HALVING_EPOCHS),
        }.get(self._plan.recipe.schedule)
        # On JAX each touch of the model gathers all its variables, which takes longer than a step.
        if factor and abs(factor - self._factor) > _LEAST_CHANGE * min(factor * 4, 1):
            self._factor = factor
            self.model.optimizer.learning_rate = self._plan.recipe.learning_rate * factor

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        state, recipe, now = self._state, self._plan.recipe, time.monotonic()
        if not self._plan.minutes:
            state.progress = (len(state.history) + (batch + 1) / self._steps) / (recipe.epochs or 1)
        elif self._last_seen:  # The first step compiles the graph, and says nothing about speed.
            self._clock.record((now - self._step_began) / recipe.batch_size)
            spent, left = now - self._last_seen, max(self._clock.training_left(), 0)
            state.progress = 1 - (1 - state.progress) * left / (left + spent)
        self._last_seen = now
        if state.progress >= 1:
            self.model.stop_training = True
        self._report(state.progress, state.history)


class Plateau(keras.callbacks.ReduceLROnPlateau):
    """Keras's own, made to remember its patience across a resume."""

    def __init__(self, state: State) -> None:
        super().__init__("val_loss", factor=0.2, patience=5, mode="min")
        self._losses = [row["val_loss"] for row in state.history]

    def on_train_begin(self, logs: Any = None) -> None:
        super().on_train_begin(logs)
        if self._losses:
            self.best = min(self._losses)
            self.wait = (len(self._losses) - 1 - self._losses.index(self.best)) % self.patience


@dataclass(eq=False)
class Keeper(keras.callbacks.Callback):
    """Logs each epoch, remembers the best by validation, and saves the checkpoint."""

    folder: Path
    plan: Plan
    state: State
    clock: Clock
    score: str | None
    on_epoch: Callable[[dict[str, float]], None] | None

    def __post_init__(self) -> None:
        super().__init__()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        state = self.state
        if not (math.isfinite(logs["loss"]) and math.isfinite(logs["val_loss"])):
            raise InputError(
                f"{self.folder}: the loss became NaN in epoch {epoch + 1}. Start a new run with "
                "a lower --learning-rate."
            )
        state.seconds = self.clock.elapsed
        names = ["loss", self.score] if self.score else ["loss"]
        row = {
            "epoch": epoch + 1,
            "seconds": round(state.seconds, 1),
            "learning_rate": float(self.model.optimizer.learning_rate.numpy()),
            **{name: float(logs[name]) for name in (*names, *(f"val_{own}" for own in names))},
        }
        state.history.append(row)
        if not state.best_epoch or self._merit(row) >= self._merit(
            state.history[state.best_epoch - 1]
        ):
            state.best_epoch, state.best_weights = epoch + 1, self.model.get_weights()
        save_checkpoint(self.folder, self.model, state)
        write_log(self.folder, state.history)
        if self.on_epoch:
            self.on_epoch(row)

    def _merit(self, row: dict[str, float]) -> float:
        recipe = self.plan.recipe
        if recipe.schedule != "decay":
            return row[f"val_{self.score}"] if self.score else -row["val_loss"]
        if not self.score:  # A loss rises with confidence, even as the answers improve.
            return row["epoch"]
        return row[f"val_{self.score}"] - _LUCK * row["learning_rate"] / recipe.learning_rate
