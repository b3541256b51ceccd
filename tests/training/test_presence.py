import shutil
from dataclasses import replace

import keras
import numpy as np
import pytest

import tfmedseg
from tests import files
from tfmedseg import load_dataset, train
from tfmedseg.errors import UsageError
from tfmedseg.model_folder import locate, read_info, write_info
from tfmedseg.training import launch, network
from tfmedseg.training.presence import coarsest_features, presence_views, shares_of
from tfmedseg.training.tasks import task_of

SLIM = {"encoder": "resnet18", "encoder_stride": 16, "encoder_weights": None}


def mixed(root, count, normal, classes=2):
    files.phantoms(root, count, classes)
    for index in range(normal):
        noise = np.random.default_rng([count, index]).integers(256, size=(64, 80), dtype=np.uint8)
        files.save(root / f"images/{index}.png", noise)
        files.save(root / f"masks/{index}.png", np.zeros((64, 80), np.uint8))
    return root


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return load_dataset(mixed(tmp_path_factory.mktemp("mixed"), 40, 20, classes=3))


def plan_for(data, options=None, **changes):
    return launch.plan_run({"options": options or {}}, None, changes, None, data)


def test_the_head_tells_normal_images_and_is_left_behind_in_fine_tuning(data, tmp_path):
    segmenter = train(data, tmp_path / "run", options=SLIM, size=32, epochs=8, progress=False)
    model = tfmedseg.load_model(tmp_path / "run")
    gate = keras.Model(model.input, model.get_layer("presence").output)
    images = np.stack([segmenter.info.preprocessing(case.read()[0].pixels) for case in data.test])
    has_lesion = np.array([bool(case.classes) for case in data.test])
    openness = gate.predict_on_batch(images).ravel()
    assert openness[has_lesion].min() > 0.95
    assert np.median(openness[~has_lesion]) < 0.5
    np.testing.assert_allclose(segmenter.runtime(images).sum(axis=-1), 1, atol=0.02)

    lesions = files.phantoms(tmp_path / "lesions", 10, classes=3)
    train(lesions, tmp_path / "tuned", start_from=tmp_path / "run", epochs=1, progress=False)
    layers = [layer.name for layer in tfmedseg.load_model(tmp_path / "tuned").layers]
    assert "presence" not in layers and layers[-1] == "probabilities"


@pytest.mark.parametrize(
    ("changes", "sees_normal_images"),
    [({}, False), ({"least_presence": 0}, True), ({"options": {"presence_gate": True}}, True)],
)
def test_outlines_are_learned_from_lesions_alone(data, changes, sees_normal_images):
    plan = plan_for(data, **changes)
    task = task_of(plan.model)
    batches = task.batches(data.train, plan, task.describe(plan, data))
    masks = np.concatenate([batches.batch(0, step)[1] for step in range(len(batches))])
    assert masks[..., 0].all(axis=(1, 2)).any() == sees_normal_images


def test_too_few_normal_images_get_no_head_unasked(tmp_path):
    data = load_dataset(mixed(tmp_path, 30, 5))
    assert plan_for(data).recipe.least_presence == 0
    assert plan_for(data, least_presence=0.3).recipe.least_presence == 0.3
    with pytest.raises(UsageError, match="whole images"):
        plan_for(data, least_presence=0.3, patches=True)


def test_a_folder_says_nothing_of_presence(tmp_path):
    data = load_dataset(mixed(tmp_path / "a", 60, 44), mixed(tmp_path / "b", 61, 16))
    examples, _ = presence_views(data)
    assert len(set(map(id, examples))) == len(data.train)
    has_lesion, shares = np.array([bool(e.classes) for e in examples]), shares_of(examples)
    for root in data.roots:
        own = [example.root == root for example in examples]
        assert np.average(has_lesion[own], weights=shares[own]) == pytest.approx(0.5)


def test_a_preset_that_was_fitted_by_hand_can_be_fine_tuned(tmp_path):
    data = load_dataset(mixed(tmp_path / "data", 40, 20))
    folder = shutil.copytree(locate(files.PRESET), tmp_path / "by-hand")
    write_info(folder, parent := replace(read_info(folder), training={}))
    plan = launch.plan_run({"start_from": str(folder)}, None, {}, parent, data)
    model, _ = network.starting_point(plan, data)
    assert [features.shape[1] for features in coarsest_features(model)] == [5, 10]


@pytest.mark.parametrize(
    ("model", "value"), [("unet", 0.1), ("yolo11n", 0.1), ("bas-segnet-atto", 1)]
)
def test_a_head_that_cannot_be_fitted_is_refused(data, model, value, tmp_path):
    with pytest.raises(UsageError, match="least_presence"):
        train(data, tmp_path / "run", model=model, least_presence=value, progress=False)
    assert not list(tmp_path.glob("run/*.json"))
