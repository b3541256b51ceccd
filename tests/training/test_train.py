import csv
import json
import os
import shutil
import signal
import subprocess
import time

import keras
import numpy as np
import pytest

import tfmedseg
from tests import files
from tfmedseg import Segmenter, load_dataset, train
from tfmedseg.errors import InputError, UsageError
from tfmedseg.training import callbacks, clock, fitting
from tfmedseg.training.optimiser import RecipeAdamW
from tfmedseg.training.papers import PAPER_RECIPES

TINY = {"model": "unet", "options": {"filters": 4}, "size": 32, "progress": False}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return files.phantoms(tmp_path_factory.mktemp("phantoms"), 24)


def log_of(run):
    with (run / "log.csv").open() as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def run(folder, tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    train(folder, out, epochs=40, learning_rate=1e-2, **TINY)
    return out


def test_run_learns_and_keeps_its_best_epoch(run, folder):
    names = {path.name for path in run.iterdir() if not path.name.startswith(".")}
    assert names == {
        *("model.keras", "model.tflite", "model.json", "README.md"),
        *("run.json", "log.csv", "curves.png"),
    }
    trained = Segmenter.load(run).info.training
    handicap = 0.1 / trained["recipe"]["learning_rate"]
    scores = [float(r["val_dice"]) - handicap * float(r["learning_rate"]) for r in log_of(run)]
    assert scores[trained["best_epoch"] - 1] == max(scores)
    result = tfmedseg.evaluate(folder, run)
    assert "recorded test" in result.scored
    assert result.dice > 0.7


def test_nothing_is_overwritten_and_a_changed_call_is_no_resume(run, folder, tmp_path):
    before = (run / "model.keras").read_bytes()
    with pytest.raises(UsageError, match="--resume"):
        train(folder, run)
    with pytest.raises(UsageError, match="other files"):
        train(folder, folder, resume=True)
    with pytest.raises(UsageError, match="epochs"):
        train(folder, run, resume=True, epochs=41)
    with pytest.raises(InputError, match="other images"):
        train(files.phantoms(tmp_path, 9), run, resume=True)
    train(folder, run, resume=True)
    assert (run / "model.keras").read_bytes() == before


def test_a_resumed_run_repeats_the_unbroken_one(run, folder, tmp_path, monkeypatch):
    def stop_in_epoch_three(folder, history):
        if len(history) == 3:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(callbacks, "write_log", stop_in_epoch_three)
        train(folder, tmp_path, epochs=40, learning_rate=1e-2, **TINY)
    train(folder, tmp_path, resume=True, progress=False)
    expected, found = ([float(row["loss"]) for row in log_of(r)] for r in (run, tmp_path))
    assert len(found) == 40
    assert found[:6] == pytest.approx(expected[:6], rel=1e-2)


def test_a_killed_process_resumes_and_no_patient_is_named(tmp_path):
    data, out = files.phantoms(tmp_path / "data", 12), tmp_path / "run"
    for index, path in enumerate(list((data / "images").iterdir())):
        pixels = tfmedseg.read_scan(path).pixels[..., 0]
        files.dicom(path.with_suffix(".dcm"), pixels, PatientID=f"{files.PATIENT_ID}{index // 2}")
        path.unlink()
    call = ["train", data, "--out", out, "--model", "unet", "--option", "filters=2", "--size", 32]
    call += ["--recipe", "paper", "--epochs", 30]
    with subprocess.Popen(files.command(*call), stdout=subprocess.DEVNULL) as process:
        while not (out / "log.csv").exists() and process.poll() is None:
            time.sleep(0.02)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    done = files.run(*call, "--resume")
    assert done.returncode == 0, done.stderr
    assert all(line.startswith("Note:") for line in done.stderr.splitlines())
    assert [int(row["epoch"]) for row in log_of(out)] == list(range(1, 31))
    written = b"".join(path.read_bytes() for path in out.iterdir()) + str(done).encode()
    assert files.PATIENT_ID.encode() not in written
    assert files.PATIENT_NAME.encode() not in written


def test_minutes_end_the_schedule_in_mixed_precision(folder, tmp_path, monkeypatch):
    left = iter(np.linspace(0.5, -5, 100))
    monkeypatch.setattr(clock.Clock, "training_left", lambda self: next(left))
    monkeypatch.setattr(fitting, "precision_policy", lambda _: "mixed_bfloat16")
    options = {"encoder_weights": None}
    train(folder, tmp_path, minutes=60, size=32, options=options, progress=False)
    assert len(log_of(tmp_path)) == 4
    assert {layer.compute_dtype for layer in tfmedseg.load_model(tmp_path).layers} == {"float32"}


def test_fine_tuning_a_preset_to_other_classes_and_colour(tmp_path):
    data = files.phantoms(tmp_path / "data", 10, classes=3, colour=True)
    tuned = train(
        data, tmp_path / "run", start_from=files.PRESET, epochs=1, size=48, progress=False
    )
    assert tuned.predict(data / "images/0.png").probabilities.shape == (64, 80, 3)
    before, after = (
        tfmedseg.load_model(model).weights[0].numpy() for model in (files.PRESET, tmp_path / "run")
    )
    np.testing.assert_allclose(after.sum(axis=2), before[:, :, 0], atol=1e-5)


def test_copies_of_held_out_images_are_not_trained_on(folder, tmp_path, monkeypatch):
    data = shutil.copytree(folder, tmp_path / "data")
    shutil.copy(data / "images/0.png", data / "images/23.png")
    splits = ["test", "val", *["train"] * 22]
    rows = "".join(f"{index}.png,{split}\n" for index, split in enumerate(splits))
    (data / "split.csv").write_text("image,split\n" + rows)

    def fit(folder, plan, data, *_):
        raise StopIteration([example.name for example in data.train])

    monkeypatch.setattr(fitting, "fit", fit)
    with pytest.raises(StopIteration) as stopped:
        train(data, tmp_path / "run", **TINY)
    assert len(stopped.value.value) == 21
    assert "images/23.png" not in stopped.value.value


@pytest.mark.parametrize(
    ("changes", "is_on"),
    [({}, False), ({"own_process": True}, True), ({"own_process": True, "batch_size": 1}, False)],
)
def test_onednn_never_meets_a_batch_of_one(changes, is_on, folder, tmp_path, monkeypatch):
    def fit(*_):
        raise StopIteration

    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(fitting, "fit", fit)
    with pytest.raises(StopIteration):
        train(folder, tmp_path, **TINY, **changes)
    assert ("TF_ENABLE_ONEDNN_OPTS" in os.environ) == is_on


def test_a_pretrained_encoder_learns_at_its_own_rate():
    encoder, decoder = keras.Variable([1.0]), keras.Variable([1.0])
    recipe = tfmedseg.Recipe(learning_rate=0.1, weight_decay=0.5, encoder_rate=0.2)
    RecipeAdamW(recipe, [encoder]).apply([np.float32([3]), np.float32([3])], [decoder, encoder])
    assert [encoder.numpy()[0], decoder.numpy()[0]] == pytest.approx([0.98, 0.85], abs=1e-4)


def test_paper_recipes():
    bas, cbam = (PAPER_RECIPES[model] for model in ("bas-segnet", "mc-cbam-unet"))
    assert (bas.epochs, bas.batch_size, bas.size) == (200, 16, (256, 256))
    assert (cbam.epochs, cbam.learning_rate, cbam.schedule) == (50, 1e-4, "plateau")


def test_plain_fit_becomes_a_segmenter(folder, tmp_path):
    data = load_dataset(folder)
    model = tfmedseg.models.UNet(input_shape=(None, None, 1), num_classes=1, filters=4)
    model.compile("adamw", tfmedseg.losses.BoundaryAwareLoss(), metrics=[tfmedseg.metrics.Dice()])
    history = model.fit(
        data.train.batches(8, size=48, augment=True),
        validation_data=data.val.batches(8, size=48),
        callbacks=[keras.callbacks.ReduceLROnPlateau()],
        epochs=2,
        verbose=0,
    )
    assert len(history.history["val_dice"]) == 2
    segmenter = Segmenter.from_model(model, data)
    segmenter.save(tmp_path / "mine")
    assert json.loads((tmp_path / "mine/model.json").read_text())["preprocessing"]["size"] == [
        48,
        48,
    ]
    results = [
        s.predict(folder / "images/0.png") for s in (segmenter, Segmenter.load(tmp_path / "mine"))
    ]
    np.testing.assert_allclose(*(result.probabilities for result in results), atol=1e-4)
