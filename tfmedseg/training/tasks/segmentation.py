"""Training a segmenter: on whole images, on patches of images, or on patches of volumes."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from tfmedseg.data import Dataset, Split
from tfmedseg.data.fingerprint import Fingerprint
from tfmedseg.data.sampler import Batches
from tfmedseg.errors import InputError, UsageError
from tfmedseg.model_folder import ModelInfo
from tfmedseg.models.registry import ARCHITECTURES
from tfmedseg.preprocessing import Tiling
from tfmedseg.training.papers import PAPER_RECIPES
from tfmedseg.training.recipes import Recipe, whole_image_recipe
from tfmedseg.training.run_folder import Plan
from tfmedseg.training.tasks.task import Task

if TYPE_CHECKING:
    import keras

_WHOLE_SIDES = {"bas-segnet-small": 128, "bas-segnet-atto": 160}
_USUAL_WHOLE_SIDE, _PATCH_SIDE = 256, 128
_PATCH_VOXELS = 96**3 // 3
_MOST_SQUEEZE = 1.6
_DEFAULT_STEPS = 5000
# A network that pools nothing globally predicts on larger windows, which repeat less work.
_LOCAL_WINDOW = (320, 320)
# A window this much larger than the median volume takes most volumes in one pass, not eight.
_VOLUME_MARGIN = 1.15

_ON_PATCHES = Recipe(patches=True, loss="DiceCrossEntropyLoss", loss_options={}, frozen_stride=0)
_ON_VOLUMES = replace(_ON_PATCHES, batch_size=2, learning_rate=1e-2, weight_decay=0.1)


class Segmentation(Task):
    score = "dice"

    def default_options(self, model: str, data: Dataset) -> dict[str, Any]:
        if not data.fingerprint.is_volume:
            return {}
        levels = 2 if max(data.fingerprint.median_shape) <= 64 else 3
        return {"filters": 16, "levels": levels, "downsample": 2, "light": True}

    def recipe(self, name: str, model: str, data: Dataset) -> Recipe:
        if name == "paper":
            if model not in PAPER_RECIPES:
                raise UsageError(f"{model} has no paper recipe. Leave out --recipe.")
            paper = PAPER_RECIPES[model]
            return replace(paper, size=None, patches=True) if data.fingerprint.is_volume else paper
        if data.fingerprint.is_volume:
            return _ON_VOLUMES
        return _ON_PATCHES if data.fingerprint.has_many_objects else whole_image_recipe(model, data)

    def fitted(self, recipe: Recipe, model: str, data: Dataset) -> Recipe:
        facts = data.fingerprint
        rank = 2 + facts.is_volume
        if model in ARCHITECTURES and rank not in ARCHITECTURES[model].ranks:
            able = [
                n for n, a in ARCHITECTURES.items() if rank in a.ranks and a.task == "segmentation"
            ]
            raise UsageError(
                f"{model} does not take {'volumes' if facts.is_volume else '2D images'}. Choose "
                f"from {', '.join(able)}."
            )
        if data.has_boxes:
            raise InputError(
                f"{data.roots[0]}: it holds boxes, not outlines. Leave out --model, and train "
                "picks a detector."
            )
        patches = facts.is_volume or (
            facts.has_many_objects if recipe.patches is None else recipe.patches
        )
        spacing = (recipe.spacing or facts.median_spacing) if patches else None
        size = recipe.size or (
            _patch_size(facts, spacing) if patches else _whole_size(facts, model)
        )
        facts.preprocessing(size)
        cases = len(data.train.with_lesions()) if recipe.least_presence else facts.cases
        if recipe.least_presence and (patches or cases == len(data.train)):
            raise UsageError(
                "least_presence needs whole images, and normal ones among the training split. "
                "Set least_presence=0."
            )
        samples = cases * recipe.repeats * (facts.patches_a_case(size) if patches else 1)
        usual = data.augmentation(patches)
        changes = recipe.augmentation or usual
        changes = replace(
            changes,
            mirror=changes.mirror and usual.mirror,
            upright=changes.upright or facts.is_volume,
        )
        return replace(
            recipe,
            size=size,
            patches=patches,
            spacing=spacing and tuple(np.broadcast_to(spacing, rank).tolist()),
            epochs=recipe.epochs
            or min(max(_DEFAULT_STEPS * recipe.batch_size // samples, 10), 300),
            augmentation=changes,
        )

    def describe(self, plan: Plan, data: Dataset) -> ModelInfo:
        recipe, facts = plan.recipe, data.fingerprint
        assert recipe.size
        size, tiling = recipe.size, Tiling(recipe.spacing) if recipe.patches else None
        is_local = plan.model in ARCHITECTURES and ARCHITECTURES[plan.model].is_local
        if tiling and is_local and not facts.is_volume:
            size, tiling = max(size, _LOCAL_WINDOW), Tiling(recipe.spacing, 0.2, alignment=32)
        elif tiling and is_local:
            roomy = _rounded(_median_sides(facts, recipe.spacing) * _VOLUME_MARGIN, 8, 16)
            if math.prod(roomy) <= 2 * math.prod(size):
                size = tuple(map(max, roomy, size))
        return data.describe_model(plan.model, facts.preprocessing(size, tiling=tiling))

    def batches(self, split: Split, plan: Plan, info: ModelInfo) -> Batches:
        recipe = plan.recipe
        assert recipe.size
        steps = replace(info.preprocessing, size=recipe.size)
        if split.name != "train":
            return split.sampler(recipe.batch_size, steps)
        split = split.with_lesions() if recipe.least_presence else split
        return split.sampler(
            recipe.batch_size, steps, recipe.augmentation, seed=plan.seed, repeats=recipe.repeats
        )

    def objectives(self, plan: Plan, info: ModelInfo) -> tuple["keras.Loss", list["keras.Metric"]]:
        from tfmedseg import losses, metrics

        name, options = plan.recipe.loss, plan.recipe.loss_options
        if name not in losses.__all__:
            raise UsageError(f"Unknown loss {name!r}. Choose from {', '.join(losses.__all__)}.")
        try:
            return getattr(losses, name)(**options), [metrics.Dice()]
        except TypeError as error:
            raise UsageError(f"{name} cannot be built with {options}: {error}") from error


def _whole_size(facts: Fingerprint, model: str) -> tuple[int, ...]:
    """No larger than the data, and square unless the data is far from it."""
    shape = np.array(facts.median_shape, float)
    if shape.max() < _MOST_SQUEEZE * shape.min():
        shape[:] = round(math.sqrt(shape.prod()))
    side = _WHOLE_SIDES.get(model, _USUAL_WHOLE_SIDE)
    return _rounded(shape * min(side / math.sqrt(shape.prod()), 1), 16, 32)


def _patch_size(facts: Fingerprint, spacing: tuple[float, ...] | None) -> tuple[int, ...]:
    """The whole of a small volume; else a box that is about as long each way in millimetres."""
    if not facts.is_volume:
        return _rounded(np.minimum(facts.median_shape, _PATCH_SIDE), 32, 32)
    steps = np.broadcast_to(spacing or 1.0, 3)
    sides = np.rint(_median_sides(facts, spacing) / 8) * 8
    while sides.prod() > _PATCH_VOXELS:
        sides[np.argmax(sides * steps * (sides > 16))] -= 8
    return _rounded(sides, 8, 16)


def _median_sides(facts: Fingerprint, spacing: tuple[float, ...] | None) -> np.ndarray:
    """Of a volume, in voxels of `spacing`."""
    steps = np.broadcast_to(spacing or 1.0, 3)
    return np.asarray(np.array(facts.median_shape) * (facts.median_spacing or steps) / steps)


def _rounded(sides: np.ndarray, step: int, least: int) -> tuple[int, ...]:
    return tuple(max(round(side / step) * step, least) for side in sides.tolist())


TASK = Segmentation()
