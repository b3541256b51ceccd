"""A run's whole state in one file, so that a kill never leaves parts that disagree."""

import json
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import keras
import numpy as np

from tfmedseg.errors import InputError
from tfmedseg.io.atomic import atomic_file

CHECKPOINT_FILE = "checkpoint.npz"


@dataclass
class State:
    """Where a run stands after its last whole epoch.

    Attributes:
        progress: From 0 to 1 along the schedule.
        seconds: Charged to the time limit so far.
        history: One row of the log for each epoch.
    """

    progress: float = 0.0
    seconds: float = 0.0
    best_epoch: int = 0
    history: list[dict[str, float]] = field(default_factory=list)
    best_weights: list[np.ndarray] = field(default_factory=list)


def save_checkpoint(folder: Path, model: keras.Model, state: State) -> None:
    numbers = {name: value for name, value in vars(state).items() if name != "best_weights"}
    arrays: dict[str, Any] = {
        "state": np.array(json.dumps(numbers)),
        **{f"live{i}": variable.numpy() for i, variable in enumerate(_variables(model))},
        **{f"best{i}": weights for i, weights in enumerate(state.best_weights)},
    }
    with atomic_file(folder / CHECKPOINT_FILE, durable=True) as file:
        np.savez(file, **arrays)


def restore_checkpoint(folder: Path, model: keras.Model) -> State:
    path = folder / CHECKPOINT_FILE
    if not path.exists():
        return State()
    model.optimizer.build(model.trainable_variables)
    try:
        with np.load(path, allow_pickle=False) as stored:
            for index, variable in enumerate(_variables(model)):
                variable.assign(stored[f"live{index}"])
            best = [stored[f"best{index}"] for index in range(len(model.weights))]
            return State(**json.loads(stored["state"].item()), best_weights=best)
    except (zipfile.BadZipFile, KeyError, ValueError, EOFError) as error:
        raise InputError(f"{path}: it is damaged. Delete it to start the run again.") from error


def _variables(model: keras.Model) -> list[keras.Variable]:
    # Loss scaling wraps the optimiser on some hardware only, and a run may move.
    optimiser = getattr(model.optimizer, "inner_optimizer", model.optimizer)
    return [*model.weights, *optimiser.variables]
