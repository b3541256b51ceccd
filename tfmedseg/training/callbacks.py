"""The schedule, and what happens after each epoch."""

import math
import time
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


def decay_factor(progress: float) -> float:
    return min(progress / _WARM_UP + _FLOOR, 1, (1 - progress) / _DECAY + _FLOOR)


class Pace(keras.callbacks.Callback):
    """Advances the run by steps or by time, sets the learning rate, and stops at the end."""

    def __init__(self, plan: Plan, state: State, clock: Clock, steps: int, report: Report) -> None:
        super().__init__()
        self._plan, self._state, self._clock = plan, state, clock
        self._steps, self._report = steps, report
        self._step_began = 0.0
        self._last_seen: float | None = None

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        self._step_began = time.monotonic()
        if self._plan.recipe.schedule == "decay":
            rate = self._plan.recipe.learning_rate * decay_factor(self._state.progress)
            self.model.optimizer.learning_rate = rate

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        state, recipe, now = self._state, self._plan.recipe, time.monotonic()
        if not self._plan.minutes:
            state.progress = (len(state.history) + (batch + 1) / self._steps) / (recipe.epochs or 1)
        elif self._last_seen:  # The first step compiles the graph, and says nothing about speed.
            self._clock.record((now - self._step_began) / recipe.batch_size)
            spent, left = now - self._last_seen, max(self._clock.training_left(), 0)
            state.progress = 1 - (1 - state.progress) * left / (left + spent)
        self._last_seen = now
        self.model.stop_training = state.progress >= 1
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


class Keeper(keras.callbacks.Callback):
    """Logs each epoch, remembers the best by validation Dice, and saves the checkpoint."""

    def __init__(self, folder: Path, state: State, clock: Clock) -> None:
        super().__init__()
        self._folder, self._state, self._clock = folder, state, clock

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        state = self._state
        if not (math.isfinite(logs["loss"]) and math.isfinite(logs["val_loss"])):
            raise InputError(
                f"{self._folder}: the loss became NaN in epoch {epoch + 1}. Start a new run with "
                "a lower --learning-rate."
            )
        state.seconds = self._clock.elapsed
        row = {
            "epoch": epoch + 1,
            "seconds": round(state.seconds, 1),
            "learning_rate": float(self.model.optimizer.learning_rate),
            **{name: float(logs[name]) for name in ("loss", "dice", "val_loss", "val_dice")},
        }
        if row["val_dice"] >= max((old["val_dice"] for old in state.history), default=0):
            state.best_epoch, state.best_weights = epoch + 1, self.model.get_weights()
        state.history.append(row)
        save_checkpoint(self._folder, self.model, state)
        write_log(self._folder, state.history)
