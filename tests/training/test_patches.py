"""The training path on patches, on volumes, and on several devices."""

import json

import keras
import numpy as np

import tfmedseg
from tests import files
from tfmedseg.data import appearance
from tfmedseg.models.rebuild import rebuilt, silence_unseen_taps
from tfmedseg.phantom import nuclei_phantom, volume_phantom
from tfmedseg.training.launch import plan_run
from tfmedseg.training.tasks import task_of

ON_TWO_DEVICES = """
import sys, tensorflow as tf, tfmedseg
from tfmedseg.training import callbacks, hardware
(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
hardware.ACCELERATOR = "CPU"
callbacks.Keeper.on_train_end = lambda self, _: print(
    self.model.distribute_strategy.num_replicas_in_sync
)
options = {"filters": 8, "levels": 1}
settings = {"epochs": 20, "size": 32, "batch_size": 4, "learning_rate": 0.02, "progress": False}
segmenter = tfmedseg.train(*sys.argv[1:], model="unet", options=options, **settings)
print(tfmedseg.evaluate(sys.argv[1], segmenter).dice)
"""


def test_many_small_objects_get_patches_stains_and_counts(tmp_path):
    data = files.tiles(tmp_path / "data", 6)
    options = {"filters": 8, "levels": 1}
    segmenter = tfmedseg.train(
        data,
        tmp_path / "run",
        model="unet",
        options=options,
        size=32,
        epochs=12,
        learning_rate=0.01,
    )
    recipe = segmenter.info.training["recipe"]
    assert recipe["patches"] and recipe["augmentation"]["stain"]
    assert tfmedseg.evaluate(data, segmenter).dice > 0.6
    image, labels = nuclei_phantom((352, 440), seed=9)
    result = segmenter.predict(image)
    assert ((result.mask > 0) == (labels > 0)).mean() > 0.95
    assert 72 <= sum(result.counts.values()) <= 88
    whole = tfmedseg.load_model(tmp_path / "run")(
        segmenter.info.preprocessing.standardise(image)[None]
    )
    assert (np.argmax(whole[0], axis=-1) == result.mask).mean() > 0.995


def test_volumes_train_and_predict_from_the_command_line(tmp_path):
    data = files.volumes(tmp_path / "data", 8, (16, 24, 16), ("t1", "flair"))
    done = files.run(
        "train", data, "--out", tmp_path / "run", "--epochs", 40, "--option", "levels=1"
    )
    assert done.returncode == 0, done.stderr
    done = files.run(
        "predict", data / "p0", "--model", tmp_path / "run", "--out", tmp_path / "out", "--json"
    )
    assert {region["unit"] for region in json.loads(done.stdout)["regions"]} == {"mm"}
    mask = tfmedseg.read_scan(tmp_path / "out/p0.nii.gz").pixels[..., 0]
    assert (mask == volume_phantom((16, 24, 16))[1]).mean() > 0.97


def test_a_small_volume_is_predicted_in_one_window(tmp_path):
    data = tfmedseg.load_dataset(files.volumes(tmp_path, 4, (35, 50, 35), ("t1", "flair")))
    plan = plan_run({}, None, {}, None, data)
    assert plan.recipe.size == (32, 48, 32)
    assert task_of(plan.model).describe(plan, data).preprocessing.size == (40, 56, 40)


def test_a_batch_is_split_over_devices(tmp_path):
    data = files.phantoms(tmp_path / "data", 12)
    replicas, dice = files.run_python(ON_TWO_DEVICES, data, tmp_path / "run").split()
    assert int(replicas) == 2 and float(dice) > 0.5


def test_taps_that_training_never_reached_are_silenced():
    model = keras.Sequential([keras.Input((2, 9, 1)), keras.layers.Conv2D(1, 7, padding="same")])
    image = np.random.default_rng(0).normal(size=(1, 2, 9, 1))
    before = model(image)
    silence_unseen_taps(model)
    np.testing.assert_allclose(model(image), before, atol=1e-6)
    assert model.weights[0].numpy().any(axis=1).ravel().tolist() == [0, 0, 1, 1, 1, 0, 0]


def test_an_odd_side_does_not_shift_the_features():
    model = tfmedseg.models.UNet((None, None, 1), filters=4, levels=2)
    model = rebuilt(model, by_whole_factor=True)
    image = np.random.default_rng(0).normal(size=(1, 96, 96, 1))
    np.testing.assert_allclose(model(image[:, :93])[0, :50], model(image)[0, :50], atol=1e-5)


def test_stains_vary_but_glass_stays_light():
    tile = np.float32([[[0.97, 0.97, 0.97], [0.3, 0.2, 0.5]]])
    rng = np.random.default_rng(0)
    glass, nucleus = np.array([appearance.stain(tile, rng)[0] for _ in range(200)]).swapaxes(0, 1)
    assert glass.min() > 0.8 and nucleus.std(axis=0).min() > 0.05
    assert (nucleus.mean(axis=1) < glass.mean(axis=1)).all()
