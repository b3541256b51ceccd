"""The one training path: from a plan to a finished model folder."""

import math
import sys
from dataclasses import replace
from pathlib import Path

import keras

from tfmedseg import __version__
from tfmedseg.data import Dataset
from tfmedseg.data.fronts import for_backend
from tfmedseg.evaluation import evaluate
from tfmedseg.export.folder import write_description, write_runtime
from tfmedseg.model_folder import KERAS_FILE, ModelInfo
from tfmedseg.models.rebuild import rebuilt
from tfmedseg.models.storage import save_network
from tfmedseg.training import network
from tfmedseg.training.callbacks import Keeper, Pace, Plateau
from tfmedseg.training.checkpoint import CHECKPOINT_FILE, State, restore_checkpoint
from tfmedseg.training.clock import Clock
from tfmedseg.training.hardware import precision_policy
from tfmedseg.training.log import draw_curves, write_log
from tfmedseg.training.progress import Report
from tfmedseg.training.run_folder import Plan, write_plan


def fit(folder: Path, plan: Plan, data: Dataset, started: float, report: Report) -> None:
    keras.utils.set_random_seed(plan.seed)
    policy = precision_policy()
    model, info = network.starting_point(plan, data)
    model = network.compiled(model, plan, policy)
    write_plan(folder, plan)
    state = restore_checkpoint(folder, model)
    pixels = sum(math.prod(example.facts.shape) for example in data.val)
    clock = Clock(plan.minutes, started, model.count_params(), len(data.val), pixels)
    clock.charge(state.seconds)

    recipe, steps, epoch = plan.recipe, info.preprocessing, len(state.history)
    training = data.train.sampler(recipe.batch_size, steps, recipe.augmentation, seed=plan.seed)
    if state.progress < 1:
        model.fit(
            for_backend(training, epoch),
            validation_data=for_backend(data.val.sampler(recipe.batch_size, steps)),
            initial_epoch=epoch,
            epochs=sys.maxsize,  # `Pace` ends the run.
            callbacks=[
                Pace(plan, state, clock, len(training), report),
                *([Plateau(state)] if recipe.schedule == "plateau" else []),
                Keeper(folder, state, clock),
            ],
            shuffle=False,
            verbose=0,
        )
    report(1, state.history)
    info = replace(info, training=_record(plan, data, state, policy))
    _finish(folder, model, info, state, data, clock)


def _finish(
    folder: Path, model: keras.Model, info: ModelInfo, state: State, data: Dataset, clock: Clock
) -> None:
    write_log(folder, state.history)
    draw_curves(folder, state.history, state.best_epoch)
    model.set_weights(state.best_weights)
    model = rebuilt(model)
    save_network(model, folder / KERAS_FILE)
    segmenter = write_runtime(folder, model, info, data if clock.can_quantise() else None)
    scores = {"val": evaluate(data, segmenter, split="val").summary()}
    write_description(folder, folder.resolve().name, replace(segmenter.info, scores=scores))
    (folder / CHECKPOINT_FILE).unlink()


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
