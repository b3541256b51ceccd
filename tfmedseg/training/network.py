"""Builds and compiles the network that a plan asks for."""

from dataclasses import replace

import keras

from tfmedseg.data import Dataset
from tfmedseg.errors import TfmedsegError, UsageError
from tfmedseg.model_folder import ModelInfo, locate, read_info
from tfmedseg.models import build_model, load_model
from tfmedseg.models.encoders.units import PREFIX
from tfmedseg.models.rebuild import copy_matching_weights, probabilities_only, rebuilt
from tfmedseg.models.registry import options_of
from tfmedseg.training.optimiser import RecipeAdamW
from tfmedseg.training.presence import has_gate, without_presence_head
from tfmedseg.training.run_folder import Plan
from tfmedseg.training.tasks import task_of


def starting_point(plan: Plan, data: Dataset) -> tuple[keras.Model, ModelInfo]:
    assert plan.recipe.size
    task = task_of(plan.model)
    info, num_classes = task.describe(plan, data), task.num_classes(data)
    shape = (*plan.recipe.size, info.preprocessing.channels)
    if not plan.start_from:
        return _build(plan, shape, num_classes), info

    parent, source = read_info(locate(plan.start_from)), load_model(plan.start_from, compile=False)
    if has_gate(source) and (parent.has_presence_head or plan.recipe.least_presence):
        source = without_presence_head(source)  # It would not fit the features as they change.
    # What the parent has seen can never be a test case of its child.
    cases = {
        "train": sorted({*info.cases["train"], *parent.cases.get("train", ())}),
        "val": sorted({*info.cases["val"], *parent.cases.get("val", ())}),
        "test": sorted(set(info.cases["test"]) - parent.seen),
    }
    splits_nuclei = info.splits_nuclei or (parent.splits_nuclei and bool(plan.recipe.patches))
    info = replace(info, cases=cases, splits_nuclei=splits_nuclei)
    same_head = len(parent.class_names) == len(data.class_names)
    is_ours = "options" in parent.training
    if same_head and (parent.preprocessing.channels == shape[-1] or not is_ours):
        own = info.preprocessing
        steps = replace(parent.preprocessing, size=own.size, tiling=own.tiling)
        steps = own if own.rank == 3 else steps  # The sequences, or CT for MR, may be others.
        model = rebuilt(source, input_shape=(*plan.recipe.size, steps.channels))
        return probabilities_only(model), replace(info, preprocessing=steps)
    if shape[-1] != parent.preprocessing.channels and len(shape) == 4:
        raise UsageError(
            f"{plan.start_from}: it takes {parent.preprocessing.channels} sequences, and the data "
            f"has {shape[-1]}. Train without --from."
        )
    if not is_ours:
        raise UsageError(
            f"{plan.start_from}: it was fitted by hand, so its head cannot be rebuilt for "
            f"{list(data.class_names)}. Fine-tune it on the same number of classes."
        )
    if "encoder_weights" in options_of(plan.model):  # Spares a download that would be overwritten.
        plan = replace(plan, options={**plan.options, "encoder_weights": None})
    model = _build(plan, shape, num_classes)
    copy_matching_weights(source, model, with_head=same_head)
    return model, info


def compiled(model: keras.Model, plan: Plan, info: ModelInfo, policy: str) -> keras.Model:
    recipe = plan.recipe
    loss, metrics = task_of(plan.model).objectives(plan, info)
    model = model if policy == "float32" else rebuilt(model, policy)
    is_pretrained = plan.start_from or plan.options.get("encoder_weights", "imagenet")
    encoder = [layer for layer in model.layers if is_pretrained and layer.name.startswith(PREFIX)]
    # An edge channel starts at zero, and must learn its weights.
    if recipe.frozen_stride and not any(layer.name == "sobel" for layer in model.layers):
        _freeze(encoder, model.input_shape[1] // recipe.frozen_stride)
    optimiser = RecipeAdamW(recipe, [weight for layer in encoder for weight in layer.weights])
    model.compile(optimiser, loss, metrics=metrics, jit_compile=keras.backend.backend() == "jax")
    return model


def _build(plan: Plan, shape: tuple[int, ...], num_classes: int) -> keras.Model:
    try:
        return probabilities_only(build_model(plan.model, shape, num_classes, **plan.options))
    except TfmedsegError:
        raise
    except (TypeError, ValueError) as error:
        cause = str(error).splitlines()[0]
        raise UsageError(f"{plan.model} cannot be built with {plan.options}: {cause}") from error


def _freeze(encoder: list[keras.Layer], least_side: int) -> None:
    """Normalisation keeps following the data's statistics; only its gradients are spared."""
    for layer in encoder:
        if layer.output.shape[1] >= least_side:
            for weight in layer.trainable_weights:
                weight.trainable = False
