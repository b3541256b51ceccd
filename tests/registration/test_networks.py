import json

import keras
import numpy as np
import pytest
from scipy import ndimage

import tfmedseg
from tests import files
from tests.registration.conftest import ball, save
from tfmedseg.errors import InputError
from tfmedseg.layers.warp import SpatialTransformer
from tfmedseg.model_folder import read_info
from tfmedseg.registration import Registrar
from tfmedseg.registration.objectives import RegistrationLoss, metrics


@pytest.mark.parametrize("shape", [(7, 9), (5, 6, 7)])
def test_the_transformer_matches_scipy(shape):
    rng = np.random.default_rng(0)
    images = rng.random((2, *shape, 2), np.float32)
    fields = rng.normal(0, 2, (2, *shape, len(shape))).astype(np.float32)
    warped = keras.ops.convert_to_numpy(SpatialTransformer()([images, fields]))
    positions = np.indices(shape) + np.moveaxis(fields[1], -1, 0)
    expected = ndimage.map_coordinates(images[1, ..., 1], positions, order=1, mode="nearest")
    assert np.allclose(warped[1, ..., 1], expected, atol=1e-5)


def test_the_loss_prefers_the_true_shift_and_punishes_folds():
    volume, labels = ball(0)
    moving = [np.roll(array, 2, axis=1) for array in (volume / 20, labels)]
    target = np.stack([volume / 20, moving[0], labels, moving[1]], -1)[None].astype(np.float32)
    still = np.zeros((1, *volume.shape, 3), np.float32)
    true = still + np.float32([0, 2, 0])
    for loss in (RegistrationLoss(), RegistrationLoss(label_weight=1, classes=3)):
        assert loss(target, true) < loss(target, still) < loss(target, -true)
    mirror = still - 2 * np.arange(20, dtype=np.float32)[:, None, None, None] * np.float32(
        [1, 0, 0]
    )
    penalty = [float(RegistrationLoss(fold_weight=w)(target, mirror)) for w in (0, 1)]
    assert penalty[1] - penalty[0] == pytest.approx(1.2, abs=1e-4)
    dice, folded = metrics(3)
    assert (float(dice(target, true)), float(folded(target, mirror))) == (1, 1)


@pytest.mark.parametrize("name", ["edd-net", "voxelmorph"])
def test_a_new_network_gives_nearly_no_displacement_at_any_size(name):
    model = tfmedseg.models.build_model(name, (9, 14, 11, 2), widths=(4, 4, 4), full_size=True)
    field = keras.ops.convert_to_numpy(model(np.ones((1, 9, 14, 11, 2), np.float32)))
    assert field.shape == (1, 9, 14, 11, 3)
    assert 0 < np.abs(field).max() < 0.1


@pytest.fixture(scope="module")
def run(balls, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    settings = {"size": 16, "epochs": 1, "repeats": 40, "learning_rate": 5e-3, "progress": False}
    tfmedseg.train(balls, folder, model="edd-net", options={"widths": [8, 8]}, **settings)
    return folder


def test_training_learns_and_litert_agrees_with_keras(run):
    scores = read_info(run).scores["val"]
    assert scores["dice"]["mean"] > scores["unregistered"]["mean"] + 0.15
    pair = ball(50)[0], ball(51)[0]
    fields = [Registrar.load(run, way).register(*pair).field for way in ("litert", "keras")]
    assert np.allclose(*fields, atol=1e-3)


def test_the_command_warps_and_segments(run, balls, tmp_path):
    moving, labels = balls / "images/00.nii.gz", balls / "masks/00.nii.gz"
    fixed = save(tmp_path / "new/a.nii", ball(50)[0])
    common = "--model", run, "--out", tmp_path / "out"
    done = files.run("register", moving, fixed, "--labels", labels, *common)
    assert "Folded voxels: 0." in done.stdout, done.stderr
    written = sorted(path.name for path in (tmp_path / "out").iterdir())
    assert written == [f"00_to_a_{part}.nii.gz" for part in ("field", "labels", "warped")]

    (tmp_path / "new/broken.nii").write_bytes(b"no volume")
    done = files.run("register", balls, fixed.parent, "--atlases", "--json", *common)
    report = json.loads(done.stdout)
    assert (done.returncode, report["masks"][0]["atlases"], len(report["errors"])) == (1, 20, 1)
    assert (tmp_path / "out/a.nii.gz").exists()


def test_images_cannot_train_a_registration_network(tmp_path):
    with pytest.raises(InputError, match="volumes"):
        tfmedseg.train(files.phantoms(tmp_path / "data", 12), tmp_path / "run", model="edd-net")
