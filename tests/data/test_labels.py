import cv2
import nibabel
import numpy as np
import pytest
from PIL import Image

from tests.files import box, noise, pairs, paletted, save
from tfmedseg import load_dataset
from tfmedseg.errors import InputError

ON = box(255)
OTHER = {"at": (24, 28)}
BLACK, RED, GREEN, WHITE = (0, 0, 0), (255, 0, 0), (0, 255, 0), (255, 255, 255)
BINARY = {
    "0/1": box(1),
    "0/255": ON,
    "1-bit": Image.fromarray(ON > 0),
    "16-bit": box(65535, dtype=np.uint16),
    "RGB": np.dstack([ON] * 3),
    "RGBA": np.dstack([ON] * 3 + [ON * 0 + 255]),
    "alpha only": np.dstack([ON * 0] * 3 + [ON]),
    "white under transparent": np.dstack([ON * 0 + 255] * 3 + [ON]),
    "palette": paletted(box(1), [BLACK, WHITE]),
    "reversed palette": paletted(1 - box(1), [WHITE, BLACK]),
    "soft edges": cv2.GaussianBlur(ON, (0, 0), 0.6),
}


def labels(root, **settings):
    return [example.read()[1] for example in load_dataset(root, **settings).examples]


@pytest.mark.parametrize("form", BINARY)
def test_binary_forms(form, tmp_path):
    np.testing.assert_equal(labels(pairs(tmp_path, [BINARY[form], box(0)])), [box(1), box(0)])


def test_binary_forms_may_be_mixed(tmp_path):
    np.testing.assert_equal(labels(pairs(tmp_path, BINARY.values())), [box(1)] * len(BINARY))


def test_jpeg_masks(tmp_path):
    np.testing.assert_equal(labels(pairs(tmp_path, [ON, box(0)], ".jpg")), [box(1), box(0)])


@pytest.mark.parametrize(
    "encode",
    [
        lambda indices: indices,
        lambda indices: np.array([0, 128, 255], np.uint8)[indices],
        lambda indices: np.array([0, 0.5, 1], np.float32)[indices],
        lambda indices: np.array([BLACK, GREEN, RED], np.uint8)[indices],
        lambda indices: paletted(indices, [BLACK, RED, GREEN]),
    ],
)
def test_classes_are_decided_once_for_the_set(encode, tmp_path):
    expected = [box(1) + box(2, **OTHER), box(2), box(1)]
    np.testing.assert_equal(labels(pairs(tmp_path, map(encode, expected), ".tif")), expected)


def test_optimised_palettes_go_by_colour(tmp_path):
    masks = [paletted(box(1), [BLACK, RED]), paletted(box(1), [BLACK, GREEN])]
    np.testing.assert_equal(labels(pairs(tmp_path, masks)), [box(2), box(1)])


def test_given_mapping_and_names(tmp_path):
    pairs(tmp_path, [np.array([BLACK, GREEN, RED], np.uint8)[box(1) + box(2, **OTHER)]])
    mapping = {"#ff0000": "malignant", "#00ff00": "benign"}
    assert load_dataset(tmp_path, mask_values=mapping).class_names[1:] == ("malignant", "benign")
    np.testing.assert_equal(labels(tmp_path, mask_values=mapping), [box(2) + box(1, **OTHER)])
    np.testing.assert_equal(labels(tmp_path, mask_values={"*": 1}), [box(1) + box(1, **OTHER)])


@pytest.mark.parametrize(
    ("masks", "settings", "cause"),
    [
        ([ON] * 5 + [box(37)], {}, r"5\.png.*37 fits no class"),
        ([box(1) + box(255, **OTHER)] * 2, {}, "255 fits no class"),
        ([ON, box(128)], {"mask_values": {255: 1}}, r"1\.png.*128 fits no class"),
        ([box(1), box(2)], {"class_names": ["none", "mass"]}, "2 fits no class"),
        ([ON, box(254)], {}, "254 fits no class"),
        ([np.maximum(ON, box(128, at=(7, 10)))], {}, "128 fits no class"),
        ([box(1)], {"mask_values": {1: 1, 255: "ignore"}}, "mixes"),
        ([noise(0)], {}, "no class"),
        ([255 - ON] * 2, {}, "background"),
        ([ON[:-1]], {}, r"masks/0\.png.*39 x 48.*40 x 48"),
    ],
)
def test_refusals(masks, settings, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        load_dataset(pairs(tmp_path, masks), **settings)


def test_grey_levels_in_jpeg_are_not_merged_in_silence(tmp_path):
    pairs(tmp_path, [ON + box(128, **OTHER)], ".jpg")
    with pytest.raises(InputError, match="mask-values"):
        load_dataset(tmp_path)
    (found,) = labels(tmp_path, mask_values={128: 1, 255: 2})
    assert np.mean(found == box(2) + box(1, **OTHER)) > 0.99


def test_a_coloured_jpeg_mask_keeps_its_noise_out(tmp_path):
    pairs(tmp_path, [np.dstack([ON, ON * 0, ON * 0])], ".jpg")
    assert np.mean(labels(tmp_path, mask_values={"*": 1})[0] == box(1)) > 0.99


def test_zeros_and_ones_in_jpeg_are_refused(tmp_path):
    with pytest.raises(InputError, match="PNG"):
        load_dataset(pairs(tmp_path, [box(1)], ".jpg"), mask_values={"*": 1})


def test_volume_masks_follow_their_affine(tmp_path):
    mask = np.zeros((6, 7, 8), np.uint8)
    mask[1:3, 2:4, 1:6] = 1
    nibabel.Nifti1Image(noise(0, mask.shape), np.eye(4)).to_filename(tmp_path / "a.nii")
    flipped = nibabel.Nifti1Image(mask, np.eye(4)).as_reoriented([[2, -1], [0, 1], [1, -1]])
    flipped.to_filename(tmp_path / "a_seg.nii")
    np.testing.assert_equal(labels(tmp_path), [mask])
    nibabel.Nifti1Image(mask, np.diag([2, 1, 1, 1])).to_filename(tmp_path / "a_seg.nii")
    with pytest.raises(InputError, match="geometry"):
        load_dataset(tmp_path)


def test_real_masks_as_published(shared, tmp_path):
    for example in load_dataset(shared / "originals/busi").examples:
        parts = [np.array(Image.open(path).convert("L")) > 0 for path in example.case.masks]
        np.testing.assert_equal(example.read()[1], parts[0] | parts[1])
    source = shared / "originals/jpeg_masks"
    save(tmp_path / "a.png", Image.open(source / "imgx1.jpg"))
    (tmp_path / "a_mask.jpg").symlink_to(source / "imgy1.jpg")
    np.testing.assert_equal(labels(tmp_path), [np.array(Image.open(source / "imgy1.jpg")) > 127])
