"""Training a network that lays one volume onto another."""

import math
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tfmedseg.data import Augmentation, Dataset, Split
from tfmedseg.errors import InputError, UsageError
from tfmedseg.model_folder import ModelInfo
from tfmedseg.preprocessing import Preprocessing
from tfmedseg.registration import Registrar, evaluate_registration
from tfmedseg.registration.registrar import require_volume
from tfmedseg.registration.sampler import PairSampler
from tfmedseg.training.recipes import Recipe
from tfmedseg.training.run_folder import Plan
from tfmedseg.training.tasks.task import Task

if TYPE_CHECKING:
    import keras

_LOSS = "RegistrationLoss"
_MOST_VOXELS = 96**3
_SIDE_STEP = 16
_LEAST_SIDE = 32
_DEFAULT_STEPS = 3000
_PAIRS_AN_EPOCH = 700

_DEFAULT = Recipe(
    batch_size=4,
    loss=_LOSS,
    loss_options={"smoothness": 1.0, "label_weight": 3.0, "fold_weight": 10.0},
    weight_decay=0.01,
    frozen_stride=0,
)
_PAPER = replace(
    _DEFAULT,
    batch_size=1,
    loss_options={"smoothness": 4.0},
    learning_rate=4e-4,
    weight_decay=0,
    beta_2=0.999,
    schedule="constant",
)


class RegistrationTask(Task):
    score = "dice"

    def recipe(self, name: str, model: str, data: Dataset) -> Recipe:
        changes = replace(data.augmentation(), rotation=10, zoom=1.1, stretch=1.1, shift=0.08)
        recipe = replace(_DEFAULT, augmentation=changes) if name == "default" else _PAPER
        return replace(recipe, repeats=math.ceil(_PAIRS_AN_EPOCH / max(len(data.train), 1)))

    def fitted(self, recipe: Recipe, model: str, data: Dataset) -> Recipe:
        for example in data.examples:
            facts = example.facts
            require_volume(example.root / example.name, facts.kind, facts.shape, data.channels)
        for split in (data.train, data.val):
            if len(split) < 2:
                raise InputError(
                    f"{data.roots[0]}: registration needs pairs, and the {split.name} split has "
                    f"only {len(split)}. Add volumes, or assign two or more to it in split.csv."
                )
        if recipe.loss != _LOSS:
            raise UsageError(f"{model} trains with {_LOSS} alone. Change its loss_options instead.")
        changes = recipe.augmentation or Augmentation()
        unused = {
            **{name: getattr(recipe, name) for name in ("patches", "spacing", "sampling")},
            "least_presence": recipe.least_presence,
            "augmentation.stain": changes.stain,
            "augmentation.upright": not changes.upright,
        }
        if name := next(filter(unused.get, unused), None):
            raise UsageError(f"{name} has no effect on registration. Leave it out.")
        if recipe.size and len(recipe.size) != 3:
            raise UsageError(f"{model} takes volumes. Give size three sides, not {recipe.size}.")
        steps = math.ceil(len(data.train) * recipe.repeats / recipe.batch_size)
        return replace(
            recipe,
            size=recipe.size or _network_size(data.fingerprint.median_shape),
            epochs=recipe.epochs or math.ceil(_DEFAULT_STEPS / steps),
        )

    def describe(self, plan: Plan, data: Dataset) -> ModelInfo:
        assert plan.recipe.size
        steps = Preprocessing(plan.recipe.size, 2, sequences=("fixed", "moving"))
        cases = [example.facts for example in (*data.train, *data.val)]
        extents = [facts.upright(np.multiply(facts.shape, facts.spacing or 1)) for facts in cases]
        bounds = [np.min(extents, axis=0).tolist(), np.max(extents, axis=0).tolist()]
        info = data.describe_model(plan.model, steps)
        return replace(info, task="registration", settings={"extents": bounds})

    def batches(self, split: Split, plan: Plan, info: ModelInfo) -> PairSampler:
        recipe, steps = plan.recipe, info.preprocessing
        return PairSampler(
            split, recipe.batch_size, steps, recipe.augmentation, recipe.repeats, plan.seed
        )

    def objectives(self, plan: Plan, info: ModelInfo) -> tuple["keras.Loss", list["keras.Metric"]]:
        from tfmedseg.registration.objectives import RegistrationLoss, metrics

        classes, options = len(info.class_names), plan.recipe.loss_options
        if unknown := options.keys() - set(RegistrationLoss.OPTIONS):
            known = ", ".join(RegistrationLoss.OPTIONS)
            raise UsageError(f"{_LOSS} has no option {min(unknown)!r}. It has {known}.")
        return RegistrationLoss(**options, classes=classes), metrics(classes)

    def conclude(
        self, folder: Path, model: "keras.Model", info: ModelInfo, data: Dataset, has_time: bool
    ) -> ModelInfo:
        from tfmedseg.export.folder import write_network

        info, runtime = write_network(folder, model, info, "float32")
        scores = evaluate_registration(data, Registrar(info, runtime), "val")
        return replace(info, scores={"val": scores})

    def open(self, folder: Path) -> Registrar:
        return Registrar.load(folder)


def _network_size(shape: tuple[int, ...]) -> tuple[int, ...]:
    scale = min((_MOST_VOXELS / math.prod(shape)) ** (1 / 3), 1)
    return tuple(max(round(side * scale / _SIDE_STEP) * _SIDE_STEP, _LEAST_SIDE) for side in shape)


TASK = RegistrationTask()
