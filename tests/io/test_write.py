import itertools
import json
import os

import highdicom
import nibabel
import numpy as np
import pydicom
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from tests import files
from tfmedseg.errors import InputError
from tfmedseg.io import Scan, read_scan, write_mask
from tfmedseg.io.atomic import atomic_file
from tfmedseg.io.sequences import stacked
from tfmedseg.io.tables import encode_rows

NAMES = ("background", "tumour", "кіста")
ORIENTATIONS = list(
    itertools.product(itertools.permutations(range(3)), itertools.product([1, -1], repeat=3))
)


@pytest.mark.parametrize("seed", range(len(ORIENTATIONS)))
def test_volume_round_trip_in_every_orientation(seed, tmp_path):
    rng = np.random.default_rng(seed)
    order, signs = ORIENTATIONS[seed]
    tilt = Rotation.from_rotvec(rng.uniform(-0.2, 0.2, 3)).as_matrix()
    steps = rng.uniform(0.3, 4, 3)
    affine = nibabel.affines.from_matvec(
        tilt @ np.eye(3)[:, order] * signs * steps, rng.uniform(-200, 200, 3)
    )
    shape = rng.permutation([5, 7, 9])
    nibabel.Nifti1Image(rng.random(shape, np.float32), affine).to_filename(tmp_path / "a.nii.gz")
    scan, mask = read_scan(tmp_path / "a.nii.gz"), rng.integers(0, 3, shape)

    write_mask(tmp_path / "mask.nii.gz", mask, scan, NAMES)
    back = read_scan(tmp_path / "mask.nii.gz")
    np.testing.assert_array_equal(back.pixels[..., 0], mask)
    np.testing.assert_allclose(back.affine, affine, atol=1e-4)
    assert back.spacing == pytest.approx(steps, rel=1e-5)


def test_png_is_black_and_white_or_indexed(tmp_path):
    scan = Scan.from_array(files.noise(0))
    write_mask(tmp_path / "two.png", files.box(1), scan)
    write_mask(tmp_path / "three.png", files.box(2), scan, NAMES)
    two, three = Image.open(tmp_path / "two.png"), Image.open(tmp_path / "three.png")
    assert (two.mode, three.mode) == ("L", "P")
    np.testing.assert_array_equal(two, files.box(255))
    np.testing.assert_array_equal(three, files.box(2))


def test_geojson_follows_pixel_edges_and_holes(tmp_path):
    mask = files.box(1)
    mask[12:15, 14:18] = 0
    write_mask(tmp_path / "a.geojson", mask, Scan.from_array(mask))
    (feature,) = json.loads((tmp_path / "a.geojson").read_text())["features"]
    outer, hole = feature["geometry"]["coordinates"]
    assert set(map(tuple, outer)) == {(10, 8), (26, 8), (26, 20), (10, 20)}
    assert set(map(tuple, hole)) == {(14, 12), (18, 12), (18, 15), (14, 15)}
    assert outer[0] == outer[-1]


def test_dicom_seg_refers_to_each_slice(tmp_path):
    scan = read_scan(files.series(tmp_path / "mr", files.noise(0, (5, 6, 8))))
    mask = files.noise(1, scan.shape) % 3
    write_mask(tmp_path / "seg.dcm", mask, scan, NAMES)
    stored = highdicom.seg.segread(tmp_path / "seg.dcm")
    sources = [pydicom.dcmread(path).SOPInstanceUID for path in scan.files]
    back = stored.get_pixels_by_source_instance(sources, combine_segments=True)
    np.testing.assert_array_equal(back, mask)
    assert stored.get_segment_description(2).segment_label == NAMES[2]


@pytest.mark.parametrize("shape", [(7, 9), (3, 7, 9)])
def test_dicom_seg_of_an_image_and_of_a_loop(shape, tmp_path):
    path = files.dicom(tmp_path / "us.dcm", files.noise(0, shape))
    mask = files.noise(1, shape) % 2
    write_mask(tmp_path / "seg.dcm", mask, read_scan(path))
    stored, source = pydicom.dcmread(tmp_path / "seg.dcm"), pydicom.dcmread(path)
    np.testing.assert_array_equal(stored.pixel_array, mask)
    last = stored.PerFrameFunctionalGroupsSequence[-1].DerivationImageSequence[0]
    reference = last.SourceImageSequence[0]
    assert reference.ReferencedSOPInstanceUID == source.SOPInstanceUID
    assert reference.ReferencedSOPClassUID == source.SOPClassUID
    assert reference.get("ReferencedFrameNumber") == (3 if len(shape) == 3 else None)


def test_every_real_dicom_image_takes_a_seg(shared, tmp_path):
    for path in set((shared / "originals/dicom").glob("*.dcm")) - {
        shared / "originals/dicom/liver.dcm"
    }:
        scan = read_scan(path)
        mask = scan.pixels[..., 0] > scan.pixels.mean()
        write_mask(tmp_path / path.name, mask, scan)
        np.testing.assert_array_equal(pydicom.dcmread(tmp_path / path.name).pixel_array, mask)


def test_only_unedited_outputs_are_replaced(tmp_path):
    scan = read_scan(files.save(tmp_path / "scan.png", files.noise(0)))
    files.save(tmp_path / "truth.png", files.box())
    for name in ("own.png", "own.png", "own.nii.gz", "own.nii.gz"):
        write_mask(tmp_path / name, files.box(1), scan)
    from PIL.PngImagePlugin import PngInfo

    kept = PngInfo()
    kept.add_text("Software", Image.open(tmp_path / "own.png").info["Software"])
    files.save(tmp_path / "corrected.png", files.box(at=(2, 2)), pnginfo=kept)
    for name, overwrite in (("scan.png", True), ("truth.png", False), ("corrected.png", False)):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(InputError, match=name):
            write_mask(tmp_path / name, files.box(1), scan, overwrite=overwrite)
        assert (tmp_path / name).read_bytes() == before


@pytest.mark.parametrize("has_unnamed_files", [True, False])
def test_full_disk_leaves_the_earlier_file(has_unnamed_files, tmp_path, monkeypatch):
    if not has_unnamed_files:
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    (tmp_path / "a").write_bytes(b"earlier")
    with pytest.raises(InputError, match="No space"), atomic_file(tmp_path / "a") as file:
        file.write(b"half")
        raise OSError(28, "No space left on device")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"a": b"earlier"}


def test_names_cannot_become_formulas():
    assert encode_rows([["=cmd.png", "@a", "-1.png", -1.5]]) == b"'=cmd.png,'@a,'-1.png,-1.5\r\n"


def test_a_slice_keeps_its_place_in_nifti(tmp_path):
    folder = files.series(tmp_path / "mr", files.noise(0, (1, 6, 8)))
    write_mask(tmp_path / "a.nii", np.zeros((6, 8), int), read_scan(folder / "0"))
    np.testing.assert_allclose(
        read_scan(tmp_path / "a.nii").affine @ [4, 2, 0, 1], [-10, -21.5, 28, 1]
    )


def test_an_earlier_version_s_outline_is_ours_until_edited(tmp_path):
    path, scan = tmp_path / "a.geojson", Scan.from_array(files.noise(0))
    text = '{"type": "FeatureCollection", "software": "tfmedseg 0d4cbb29", "features": []}'
    path.write_text(text.replace("[]", "[{}]"))
    with pytest.raises(InputError, match="edited"):
        write_mask(path, files.box(1), scan)
    path.write_text(text)
    write_mask(path, files.box(1), scan)
    assert len(json.loads(path.read_text())["features"]) == 1


def test_an_edited_outline_is_kept(tmp_path):
    path, scan = tmp_path / "a.geojson", Scan.from_array(files.noise(0))
    for _ in range(2):
        write_mask(path, files.box(1), scan)
    path.write_text(path.read_text().replace("26", "27"))
    with pytest.raises(InputError, match="edited"):
        write_mask(path, files.box(1), scan)


def test_no_sequence_of_the_input_is_overwritten(tmp_path):
    paths = {name: tmp_path / f"{name}.nii" for name in ("t1", "flair")}
    for path in paths.values():
        files.nifti(path, np.ones((4, 5, 6), np.float32))
    scan = stacked({name: read_scan(path) for name, path in paths.items()})
    for path in paths.values():
        with pytest.raises(InputError, match="the input itself"):
            write_mask(path, np.zeros(scan.shape, np.uint8), scan, overwrite=True)
