"""Builds and compiles the network that a plan asks for."""

from dataclasses import replace

import keras

from tfmedseg import losses, metrics
from tfmedseg.data import Dataset
from tfmedseg.errors import TfmedsegError, UsageError
from tfmedseg.model_folder import ModelInfo, locate, read_info
from tfmedseg.models import build_model, load_model
from tfmedseg.models.encoders.units import PREFIX
from tfmedseg.models.rebuild import copy_matching_weights, probabilities_only, rebuilt
from tfmedseg.training.run_folder import Plan


def starting_point(plan: Plan, data: Dataset) -> tuple[keras.Model, ModelInfo]:
    assert plan.recipe.size
    info = data.describe_model(plan.model, data.fingerprint.preprocessing(plan.recipe.size))
    shape = (*plan.recipe.size, data.channels)
    if not plan.start_from:
        return _build(plan, shape, data.num_classes), info

    parent, source = read_info(locate(plan.start_from)), load_model(plan.start_from, compile=False)
    # What the parent has seen can never be a test case of its child.
    cases = {
        "train": sorted({*info.cases["train"], *parent.cases.get("train", ())}),
        "val": sorted({*info.cases["val"], *parent.cases.get("val", ())}),
        "test": sorted(set(info.cases["test"]) - parent.seen),
    }
    info = replace(info, cases=cases)
    same_head = len(parent.class_names) == len(data.class_names)
    is_ours = "options" in parent.training
    if same_head and (parent.preprocessing.channels == data.channels or not is_ours):
        steps = replace(parent.preprocessing, size=plan.recipe.size)
        model = rebuilt(source, input_shape=(*steps.size, steps.channels))
        return probabilities_only(model), replace(info, preprocessing=steps)
    if not is_ours:
        raise UsageError(
            f"{plan.start_from}: it was fitted by hand, so its head cannot be rebuilt for "
            f"{list(data.class_names)}. Fine-tune it on the same number of classes."
        )
    unweighted = replace(plan, options={**plan.options, "encoder_weights": None})
    model = _build(unweighted, shape, data.num_classes)
    copy_matching_weights(source, model, with_head=same_head)
    return model, info


def compiled(model: keras.Model, plan: Plan, policy: str) -> keras.Model:
    recipe = plan.recipe
    if recipe.loss not in losses.__all__:
        raise UsageError(f"Unknown loss {recipe.loss!r}. Choose from {', '.join(losses.__all__)}.")
    model = model if policy == "float32" else rebuilt(model, policy)
    if plan.start_from or plan.options.get("encoder_weights", "imagenet"):
        _freeze_early_layers(model, recipe.frozen_stride)
    optimiser = keras.optimizers.AdamW(
        recipe.learning_rate, weight_decay=recipe.weight_decay, beta_2=recipe.beta_2
    )
    loss = getattr(losses, recipe.loss)(**recipe.loss_options)
    use_xla = keras.backend.backend() == "jax"
    model.compile(optimiser, loss, metrics=[metrics.Dice()], jit_compile=use_xla)
    return model


def _build(plan: Plan, shape: tuple[int, ...], num_classes: int) -> keras.Model:
    try:
        return probabilities_only(build_model(plan.model, shape, num_classes, **plan.options))
    except TfmedsegError:
        raise
    except (TypeError, ValueError) as error:
        cause = str(error).splitlines()[0]
        raise UsageError(f"{plan.model} cannot be built with {plan.options}: {cause}") from error


def _freeze_early_layers(model: keras.Model, stride: int) -> None:
    """Normalisation keeps following the data's statistics; only its gradients are spared."""
    if not stride or any(layer.name == "sobel" for layer in model.layers):
        return  # An edge channel starts at zero, and must learn its weights.
    least = model.input_shape[1] // stride
    for layer in model.layers:
        if layer.name.startswith(PREFIX) and layer.output.shape[1] >= least:
            for weight in layer.trainable_weights:
                weight.trainable = False
