"""The one training path: from a plan to a finished model folder."""

import math
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import keras

from tfmedseg import __version__
from tfmedseg.data import Dataset
from tfmedseg.data.fronts import for_backend
from tfmedseg.export.agreement import can_quantise
from tfmedseg.export.folder import write_description
from tfmedseg.model_folder import KERAS_FILE
from tfmedseg.models.rebuild import rebuilt, silence_unseen_taps
from tfmedseg.models.storage import save_network
from tfmedseg.preprocessing import Preprocessing
from tfmedseg.training import network
from tfmedseg.training.callbacks import Keeper, Pace, Plateau
from tfmedseg.training.checkpoint import CHECKPOINT_FILE, State, restore_checkpoint
from tfmedseg.training.clock import Clock
from tfmedseg.training.hardware import for_devices, on_all_devices, precision_policy
from tfmedseg.training.log import draw_curves, write_log
from tfmedseg.training.presence import coarsest_features, presence_views, with_presence_head
from tfmedseg.training.progress import Report
from tfmedseg.training.run_folder import Plan, write_plan
from tfmedseg.training.tasks import task_of

# Reading a case takes about this share of the time that scoring it does.
_READING_SHARE = 0.3


def fit(
    folder: Path,
    plan: Plan,
    data: Dataset,
    started: float,
    report: Report,
    on_epoch: Callable[[dict[str, float]], None] | None,
) -> None:
    keras.utils.set_random_seed(plan.seed)
    task = task_of(plan.model)
    with on_all_devices():
        model, info = network.starting_point(plan, data)
        if plan.recipe.least_presence:
            coarsest_features(model)  # Refuses an unfit network now, not after its training.
        policy = precision_policy(model)
        model = network.compiled(model, plan, info, policy)
        write_plan(folder, plan)
        state = restore_checkpoint(folder, model)
    pixels: float = sum(math.prod(example.facts.shape) for example in data.val)
    training, validation = (
        for_devices(task.batches(split, plan, info), model) for split in (data.train, data.val)
    )
    inputs = len(validation) * plan.recipe.batch_size
    # ConvNeXt's activations do not survive fixed ranges, so trying would only take time.
    may_quantise = can_quantise(info) and not any(
        isinstance(layer, keras.layers.LayerNormalization) for layer in model.layers
    )
    viewed, repeats = presence_views(data) if plan.recipe.least_presence else ([], 0)
    pixels += _READING_SHARE * sum(math.prod(example.facts.shape) for example in viewed)
    later = len(viewed) * repeats
    clock = Clock(
        plan.minutes, started, model.count_params(), inputs, round(pixels), may_quantise, later
    )
    clock.charge(state.seconds)

    epoch = len(state.history)
    if state.progress < 1:
        model.fit(
            for_backend(training, epoch),
            validation_data=for_backend(validation),
            initial_epoch=epoch,
            epochs=sys.maxsize,  # `Pace` ends the run.
            callbacks=[
                Pace(plan, state, clock, len(training), report),
                *([Plateau(state)] if plan.recipe.schedule == "plateau" else []),
                Keeper(folder, plan, state, clock, task.score, on_epoch),
            ],
            shuffle=False,
            verbose=0,
        )
    report(1, state.history)
    write_log(folder, state.history)
    draw_curves(folder, state.history, state.best_epoch)
    model.set_weights(state.best_weights)
    model = as_stored(model, info.preprocessing)
    if plan.recipe.least_presence:
        model = with_presence_head(model, plan, info.preprocessing, data)
    save_network(model, folder / KERAS_FILE)
    info = replace(info, training=_record(plan, data, state, policy))
    info = task.conclude(folder, model, info, data, clock.can_quantise())
    write_description(folder, folder.resolve().name, info)
    (folder / CHECKPOINT_FILE).unlink()


def as_stored(model: keras.Model, steps: Preprocessing) -> keras.Model:
    """In float32, for prediction. A network that any window suits takes any size."""
    if not (steps.tiling and steps.tiling.alignment > 1):
        return rebuilt(model, input_shape=(*steps.size, steps.channels))
    silence_unseen_taps(model)
    return rebuilt(model, input_shape=(None, None, steps.channels), by_whole_factor=True)


def _record(plan: Plan, data: Dataset, state: State, policy: str) -> dict[str, object]:
    return {
        "version": __version__,
        "data": [root.resolve().name for root in data.roots],
        "started_from": plan.start_from and Path(plan.start_from).name,
        "options": plan.options,
        "recipe": plan.recipe.to_dict(),
        "seed": plan.seed,
        "policy": policy,
        "epochs": len(state.history),
        "best_epoch": state.best_epoch,
        "minutes": round(state.seconds / 60, 1),
    }
