"""Training a detector, on crops of the breast."""

import math
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tfmedseg.box_geometry import STRIDES
from tfmedseg.breast import find_breast
from tfmedseg.contour import RECIPES
from tfmedseg.data import Augmentation, Dataset, Split
from tfmedseg.data.box_sampler import BoxSampler, Cropping
from tfmedseg.data.box_truth import count_lesions
from tfmedseg.data.sampler import Batches
from tfmedseg.errors import UsageError
from tfmedseg.evaluation import evaluate
from tfmedseg.evaluation.detection import look_at
from tfmedseg.evaluation.matching import Tally
from tfmedseg.inference import Segmenter
from tfmedseg.inference.finding import MOST_FINDINGS, Finding
from tfmedseg.model_folder import ModelInfo
from tfmedseg.preprocessing import Preprocessing
from tfmedseg.training.recipes import Recipe
from tfmedseg.training.run_folder import Plan
from tfmedseg.training.tasks.task import Task

if TYPE_CHECKING:
    import keras

DEFAULT_MODEL = "yolo11n"
FALSE_ALARMS_AN_IMAGE = 0.5
_VIEW_PIXELS = 768 * 384
_CROP_SIDE = 256
_DEFAULT_STEPS = 5000
_LOSS = "DetectionLoss"

_DEFAULT = Recipe(
    loss=_LOSS,
    # Boxes around masses are loose, and finding a mass is harder than framing it.
    loss_options={"box_weight": 3.0, "class_weight": 1.0, "distribution_weight": 0.6},
    learning_rate=1e-3,
    augmentation=Augmentation(upright=False, rotation=20, stretch=1.4),
)
# The values that the paper tuned on CBIS-DDSM.
_PAPER = Recipe(
    size=(640, 640),
    epochs=200,
    batch_size=16,
    loss=_LOSS,
    loss_options={"box_weight": 0.0473, "class_weight": 0.794},
    learning_rate=4.81e-4,
    weight_decay=3.18e-4,
    beta_2=0.999,
    frozen_stride=0,
    augmentation=Augmentation(rotation=0, zoom=1.31, stretch=1, shift=0.01, appearance=0),
    sampling={
        **{"view": [640, 640], "breast": False, "clear": 0, "mosaic": 0.456, "veil": 0},
        **{"threshold": 0.4, "nms_iou": 0.5, "vote_iou": 1, "contour": "paper"},
    },
)


class Detection(Task):
    """`Recipe.sampling` takes the fields of `Cropping` and `Finding`, and a fixed `threshold`."""

    score = "ap50"

    def default_options(self, model: str, data: Dataset) -> dict[str, Any]:
        return {"encoder": "efficientnet_b0", "neck_width": 64}

    def recipe(self, name: str, model: str, data: Dataset) -> Recipe:
        return _PAPER if name == "paper" else _DEFAULT

    def fitted(self, recipe: Recipe, model: str, data: Dataset) -> Recipe:
        _require_suitable(recipe, model, data)
        # Mammograms are grey, and much of each is air.
        air = np.median([np.mean(example.facts.thumbnail < 24) for example in data.train])
        is_breast = bool(air > 0.2 and not data.fingerprint.is_colour)
        sampling = {"breast": is_breast, **_room_for_lesions(data), **recipe.sampling}
        view = sampling.get("view") or _view_size(data, sampling["breast"])
        sampling["view"] = list(view) if isinstance(view, list | tuple) else [view] * 2
        _require_valid(sampling)
        size = recipe.size or tuple(min(side, _CROP_SIDE) for side in sampling["view"])
        view = list(map(max, sampling["view"], size))
        if recipe.sampling.get("view") and view != sampling["view"]:
            raise UsageError(
                f"Crops of {list(size)} do not fit in the sampling.view of {sampling['view']}. "
                "Give a smaller --size, or a larger view."
            )
        sampling["view"] = view
        steps = math.ceil(len(data.train) * recipe.repeats / recipe.batch_size)
        return replace(
            recipe,
            size=size,
            epochs=recipe.epochs or min(max(_DEFAULT_STEPS // steps, 10), 300),
            augmentation=recipe.augmentation or _DEFAULT.augmentation,
            patches=None,
            sampling=sampling,
        )

    def describe(self, plan: Plan, data: Dataset) -> ModelInfo:
        sampling = plan.recipe.sampling
        info = data.describe_model(plan.model, Preprocessing(tuple(sampling["view"]), 1))
        settings, threshold = asdict(Finding.among(sampling)), sampling.get("threshold", 0.25)
        return replace(info, task="detection", threshold=threshold, settings=settings)

    def num_classes(self, data: Dataset) -> int:
        return len(data.class_names) - 1

    def batches(self, split: Split, plan: Plan, info: ModelInfo) -> Batches:
        recipe, cropping = plan.recipe, _cropping(plan.recipe.sampling)
        assert recipe.size
        changes = recipe.augmentation if split.name == "train" else None
        return BoxSampler(
            list(split),
            recipe.size,
            recipe.batch_size,
            cropping,
            changes,
            plan.seed,
            recipe.repeats,
        )

    def objectives(self, plan: Plan, info: ModelInfo) -> tuple["keras.Loss", list["keras.Metric"]]:
        from tfmedseg.detection import AveragePrecision, DetectionLoss

        options = plan.recipe.loss_options
        if plan.recipe.loss != _LOSS:
            raise UsageError(f"A detector's loss is {_LOSS}, not {plan.recipe.loss}.")
        try:
            return DetectionLoss(**options), [AveragePrecision()]
        except (TypeError, ValueError) as error:
            raise UsageError(f"{_LOSS} cannot be built with {options}: {error}") from error

    def conclude(
        self, folder: Path, model: "keras.Model", info: ModelInfo, data: Dataset, has_time: bool
    ) -> ModelInfo:
        from tfmedseg.export.folder import write_network

        info, runtime = write_network(folder, model, info)
        if "threshold" not in info.training["recipe"]["sampling"]:
            info = replace(info, threshold=choose_threshold(data, Segmenter(info, runtime)))
        scores = evaluate(data, Segmenter(info, runtime), split="val").summary()
        return replace(info, scores={"val": scores})


def choose_threshold(data: Dataset, segmenter: Segmenter) -> float:
    """On the validation split. A model that finds nothing there keeps its own."""
    seen = look_at(data, segmenter, list(data.val))
    tally = Tally.of([one.truth for one in seen], [one.found for one in seen])
    chosen = tally.threshold_for(FALSE_ALARMS_AN_IMAGE) or segmenter.info.threshold
    return min(round(chosen, 4), 0.99)


def _require_suitable(recipe: Recipe, model: str, data: Dataset) -> None:
    if other := next((e for e in data.examples if e.facts.kind != "image"), None):
        raise UsageError(
            f"{model} takes single 2D images, and {other.name} is a {other.facts.kind}. "
            "Leave out --model."
        )
    stain = recipe.augmentation and recipe.augmentation.stain
    if recipe.patches or recipe.spacing or recipe.least_presence or stain:
        raise UsageError(
            "patches, spacing, least_presence and augmentation.stain are for segmenters. A "
            "detector sees grey crops of --size, cut from sampling.view."
        )


def _room_for_lesions(data: Dataset) -> dict[str, int]:
    """Lesions past `most_boxes` would be taught as background, and past `most_findings` missed."""
    most = max(map(count_lesions, data.train))
    if most <= Finding.most_findings:
        return {}
    room = min(2 * most, MOST_FINDINGS)
    return {"most_boxes": room, "most_findings": room}


def _view_size(data: Dataset, is_breast: bool) -> list[int]:
    """The usual breast's proportions, and no more pixels than it has."""
    shapes = [
        np.divide(find_breast(small, is_breast).shape, small.shape) * example.facts.shape
        for example in data.train
        for small in [example.facts.thumbnail.squeeze()]
    ]
    shape = np.median(shapes, axis=0)
    cells = shape * min(math.sqrt(_VIEW_PIXELS / shape.prod()), 1) / STRIDES[-1]
    return [max(round(side), 2) * STRIDES[-1] for side in cells.tolist()]


def _cropping(sampling: dict[str, Any]) -> Cropping:
    return Cropping(**{f.name: sampling[f.name] for f in fields(Cropping) if f.name in sampling})


def _require_valid(sampling: dict[str, Any]) -> None:
    known = {"threshold", *(f.name for kind in (Cropping, Finding) for f in fields(kind))}
    if unknown := sampling.keys() - known:
        raise UsageError(f"sampling has no {min(unknown)!r}. It has {', '.join(sorted(known))}.")
    try:
        _cropping(sampling)
        if Finding.among(sampling).contour not in RECIPES:
            raise ValueError(f"contour must be one of {', '.join(RECIPES)}")
        if not 0 < sampling.get("threshold", 0.5) < 1:
            raise ValueError("threshold must lie between 0 and 1")
    except (TypeError, ValueError) as error:
        raise UsageError(f"sampling cannot be {sampling}: {error}.") from error


TASK = Detection()
