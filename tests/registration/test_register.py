import nibabel
import numpy as np
import pytest
from scipy import ndimage

import tfmedseg
from tests import files
from tests.registration.conftest import ball, save, upright
from tfmedseg import train
from tfmedseg.errors import InputError, UsageError
from tfmedseg.evaluation.measures import class_dice
from tfmedseg.registration import (
    Atlases,
    Registrar,
    deformation,
    evaluate_registration,
    score_table,
)
from tfmedseg.registration.sampler import fixed_pairs


@pytest.mark.parametrize(("moving_axes", "fixed_axes"), [("LPS", "RAS"), ("SRA", "PIL")])
def test_storage_order_and_gain_change_nothing(tmp_path, registrar, moving_axes, fixed_axes):
    (moving, labels), (fixed, truth) = ball(1), ball(2, (22, 24, 20))
    plain = registrar.register(moving, fixed, labels)
    result = registrar.register(
        save(tmp_path / "m.nii", moving * 1000, moving_axes),
        save(tmp_path / "f.nii", fixed, fixed_axes),
        save(tmp_path / "l.nii", labels.astype(np.float32) * 1000, "ALI"),
    )
    paths = result.save(tmp_path / "out")
    assert class_dice(truth, plain.labels, 3).min() > 0.8
    assert np.mean(upright(paths["labels"]) != 1000 * plain.labels.astype(int)) < 1e-3
    assert np.allclose(upright(paths["warped"]) / 1000, plain.warped, atol=0.05)
    assert result.folded == 0
    for path in paths.values():
        assert np.allclose(nibabel.load(path).affine, nibabel.load(tmp_path / "f.nii").affine)


def test_the_saved_field_is_lps_millimetres_from_fixed_to_moving(tmp_path, registrar):
    volume = ball(1)[0]
    moving = save(tmp_path / "m.nii", volume, "PLS", origin=(8, -3, 16))
    result = registrar.register(moving, save(tmp_path / "f.nii", volume, "IRA"))
    field = nibabel.load(result.save(tmp_path / "out")["field"])
    assert field.shape == (*result.fixed.shape, 1, 3)
    assert field.header.get_intent()[0] == "vector"
    assert np.allclose(field.dataobj, [-3, -4, 5], atol=1e-3)


def test_saving_replaces_only_its_own_files(tmp_path, registrar):
    result = registrar.register(ball(1)[0], ball(2)[0], ball(1)[1])
    result.save(tmp_path / "a")
    result.save(tmp_path / "a")
    theirs = save(tmp_path / "b_labels.nii.gz", ball(3)[1])
    before = theirs.read_bytes()
    with pytest.raises(InputError, match="did not write"):
        result.save(tmp_path / "b")
    assert theirs.read_bytes() == before
    assert list(tmp_path.glob("b_*")) == [theirs]


@pytest.mark.parametrize(
    ("volume", "spacing", "cause"),
    [
        (ball(1)[0], (8, 8, 8), "it spans 160 x 192 x 144 mm"),
        (ball(1)[0] * 0, (1, 1.5, 2), "blank"),
        (ball(1)[0][..., :1], (1, 1.5, 2), "takes volumes"),
        (np.stack([ball(1)[0]] * 2, -1), (1, 1.5, 2), "one sequence"),
    ],
)
def test_unfit_volumes_are_refused(tmp_path, registrar, volume, spacing, cause):
    with pytest.raises(InputError, match=f"bad.nii.*{cause}"):
        registrar.register(save(tmp_path / "bad.nii", volume, spacing=spacing), ball(2)[0])


def test_an_image_is_no_label_map_and_a_segmenter_no_registrar(tmp_path, registrar):
    moving = save(tmp_path / "m.nii", ball(1)[0])
    with pytest.raises(InputError, match="whole numbers"):
        registrar.register(moving, moving, labels=moving)
    with pytest.raises(UsageError, match="segmentation model"):
        Registrar.load(files.PRESET)


def test_labels_are_warped_as_their_linear_shares_would_be(monkeypatch):
    monkeypatch.setattr(deformation, "_SLAB_VOXELS", 100)
    rng = np.random.default_rng(0)
    labels, positions = rng.integers(0, 4, (6, 7, 8)), rng.uniform(0, 5, (3, 9, 6, 5))
    shares = [ndimage.map_coordinates(1.0 * (labels == i), positions, order=1) for i in range(4)]
    assert np.array_equal(deformation.sample_labels(labels, positions), np.argmax(shares, axis=0))


def test_folded_voxels_are_counted(monkeypatch):
    monkeypatch.setattr(deformation, "_SLAB_VOXELS", 50)
    positions = np.indices((20, 5, 5), np.float32)
    assert deformation.folded_share(positions) == 0
    positions[0, 6:12] = positions[0, 6:12][::-1]
    assert deformation.folded_share(positions) == 4 / 20


def test_pairs_join_different_patients(balls, registrar):
    data = tfmedseg.load_dataset(balls)
    assert all(data.train[a].group != data.train[b].group for a, b in fixed_pairs(list(data.train)))
    summary = evaluate_registration(data, registrar, "test")
    assert summary["dice"]["mean"] > 0.85 > 0.7 > summary["unregistered"]["mean"]
    assert f"| test | 4 | {summary['dice']['mean']:.3f}" in list(score_table({"test": summary}))[-1]


def test_atlases_vote_without_the_scan_s_own_patient(tmp_path, balls, registrar):
    volume, truth = ball(4)
    atlases = Atlases(balls, registrar, "train")
    vote = atlases.segment(save(tmp_path / "copy.nii", volume * 7, "LIA"))
    vote.save(tmp_path / "mask.nii.gz")
    assert (vote.atlases, vote.left_out) == (10, ["images/04.nii.gz", "images/05.nii.gz"])
    assert class_dice(truth, upright(tmp_path / "mask.nii.gz"), 3).min() > 0.9
    assert atlases.segment(ball(99)[0]).atlases == 12


@pytest.mark.parametrize("change", [{"spacing": 2.0}, {"augmentation.stain": True}])
def test_settings_without_an_effect_are_refused(balls, tmp_path, change):
    with pytest.raises(UsageError, match="no effect"):
        train(balls, tmp_path / "run", model="edd-net", **change)


def test_registration_loads_no_keras():
    assert (
        files.run_python("import sys, tfmedseg.registration; print('keras' in sys.modules)")
        == "False\n"
    )
