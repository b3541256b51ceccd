import struct
import zlib

import cv2
import nibabel
import numpy as np
import pydicom
import pytest
import tifffile
from PIL import Image
from pydicom import uid

from tests import files
from tests.files import dicom, save
from tfmedseg.errors import InputError
from tfmedseg.evaluation.measures import dice_between
from tfmedseg.io import find_scans, read_scan
from tfmedseg.phantom import ultrasound_phantom

# It does not reach white, so a reader cannot get by on stretching to the extremes.
GREY = (ultrasound_phantom((200, 260))[0] * 0.8).astype(np.uint8) + 10
RGB = np.dstack([GREY] * 3)
SHUFFLE = np.random.default_rng(0).permutation(256)


def with_cv2(path, pixels):
    cv2.imwrite(str(path), pixels)
    return path


def turned(path, orientation, stored):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return save(path, np.ascontiguousarray(stored), exif=exif)


def palette_dicom(path):
    table = (np.argsort(SHUFFLE) * 257).astype("<u2").tobytes()
    tags = {}
    for colour in ("Red", "Green", "Blue"):
        tags[f"{colour}PaletteColorLookupTableDescriptor"] = [256, 0, 16]
        tags[f"{colour}PaletteColorLookupTableData"] = table
    return dicom(path, SHUFFLE[GREY].astype(np.uint8), "PALETTE COLOR", **tags)


def lut_dicom(path, keyword):
    item = pydicom.Dataset()
    item.add_new("LUTDescriptor", "US", [256, 0, 16])
    item.add_new("LUTData", "US", (np.argsort(SHUFFLE) * 257).tolist())
    return dicom(path, SHUFFLE[GREY].astype(np.uint8), **{keyword: [item]})


TWELVE = np.rint(GREY * (4095 / 255)).astype(np.uint16)
FORMS = {
    "a.PNG": lambda p: save(p, GREY),
    "снимок (1) [画像].png": lambda p: save(p, RGB),
    "rgba.png": lambda p: save(p, np.dstack([RGB, np.full_like(GREY, 255)])),
    "grey-alpha.png": lambda p: save(p, Image.fromarray(GREY).convert("LA")),
    "palette.png": lambda p: save(
        p, files.paletted(SHUFFLE[GREY], np.argsort(SHUFFLE)[:, None].repeat(3, 1))
    ),
    "16.png": lambda p: save(p, GREY * np.uint16(257)),
    "12.png": lambda p: save(p, TWELVE),
    "12-rgb.png": lambda p: with_cv2(p, np.dstack([TWELVE] * 3)),
    "12-rgb.tif": lambda p: with_cv2(p, np.dstack([TWELVE] * 3)),
    "12-rgb.ppm": lambda p: with_cv2(p, np.dstack([TWELVE] * 3)),
    "a.tif": lambda p: save(p, GREY, compression="tiff_lzw"),
    "big-endian.tiff": lambda p: save(p, TWELVE.astype(">u2")),
    "float.tif": lambda p: save(p, GREY / np.float32(255)),
    "a.bmp": lambda p: save(p, RGB),
    "a.pgm": lambda p: save(p, GREY),
    "12.pgm": lambda p: with_cv2(p, TWELVE),
    "turned.png": lambda p: turned(p, 6, np.rot90(GREY)),
    "turned.tif": lambda p: turned(p, 8, np.rot90(GREY, -1)),
    "turned-raw.tif": lambda p: save(p, np.rot90(GREY).copy(), tiffinfo={274: 6}),
    "no-window.dcm": lambda p: dicom(p, GREY, WindowCenter=0, WindowWidth=1),
    "upside-down.png": lambda p: turned(p, 3, np.rot90(GREY, 2)),
    "plain.dcm": lambda p: dicom(p, GREY),
    "IM0001": lambda p: dicom(p, GREY),
    "rle.dcm": lambda p: dicom(p, GREY, syntax=uid.RLELossless),
    "j2k.dcm": lambda p: dicom(p, TWELVE, bits=12, syntax=uid.JPEG2000Lossless),
    "jpeg-ls.dcm": lambda p: dicom(p, GREY, syntax=uid.JPEGLSLossless),
    "inverted.dcm": lambda p: dicom(p, 4095 - TWELVE, "MONOCHROME1", 12),
    "rgb.dcm": lambda p: dicom(p, RGB, "RGB"),
    "ybr.dcm": lambda p: dicom(p, np.dstack([GREY, *[np.full_like(GREY, 128)] * 2]), "YBR_FULL"),
    "palette.dcm": palette_dicom,
    "rescaled.dcm": lambda p: dicom(
        p, -GREY.astype(np.int16), RescaleSlope=-2, RescaleIntercept=-1000
    ),
    "window.dcm": lambda p: dicom(
        p, GREY + np.uint16(1000), WindowCenter=[1128, 5], WindowWidth=[256, 9]
    ),
    "inverted-window.dcm": lambda p: dicom(
        p, 255 - GREY, "MONOCHROME1", WindowCenter=128, WindowWidth=256
    ),
    "modality-lut.dcm": lambda p: lut_dicom(p, "ModalityLUTSequence"),
    "voi-lut.dcm": lambda p: lut_dicom(p, "VOILUTSequence"),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_lossless_form_gives_one_mask(name, tmp_path, segmenter):
    expected = segmenter.predict(GREY).mask
    assert expected.any()
    assert dice_between(expected, segmenter.predict(FORMS[name](tmp_path / name)).mask) >= 0.99


def test_jpeg_follows_its_exif_rotation(tmp_path):
    pixels = read_scan(turned(tmp_path / "a.jpg", 6, np.rot90(GREY))).pixels[..., 0]
    assert np.abs(pixels.astype(int) - GREY).mean() < 8


def test_window_clips_what_lies_outside_it(tmp_path):
    stored = np.array([[0, 900, 1000, 1100, 4000]], np.uint16)
    scan = read_scan(dicom(tmp_path / "a.dcm", stored, WindowCenter=1000, WindowWidth=200))
    row = scan.pixels.ravel()
    assert row[0] == row[1] < row[2] < row[3] == row[4]


@pytest.mark.parametrize(
    ("dpi", "spacing"),
    [(72, None), (96, None), (300, None), (800, None), ((254, 508), (0.05, 0.1))],
)
def test_screen_resolution_is_no_pixel_size(dpi, spacing, tmp_path):
    path = save(tmp_path / "a.tif", GREY, dpi=dpi if spacing else (dpi, dpi))
    assert read_scan(path).spacing == (spacing and pytest.approx(spacing))


def test_ultrasound_region_gives_the_pixel_size(tmp_path):
    region = pydicom.Dataset()
    region.RegionSpatialFormat = 1
    region.PhysicalUnitsXDirection = region.PhysicalUnitsYDirection = 3
    region.PhysicalDeltaX, region.PhysicalDeltaY = 0.01, 0.02
    path = dicom(tmp_path / "a.dcm", GREY, SequenceOfUltrasoundRegions=[region])
    assert read_scan(path).spacing == pytest.approx((0.2, 0.1))


def test_series_is_ordered_by_position(tmp_path):
    volume = files.noise(0, (12, 6, 8))
    scan = read_scan(files.series(tmp_path, volume))
    np.testing.assert_array_equal(scan.pixels[..., 0], volume)
    assert scan.spacing == pytest.approx((2.5, 0.5, 0.75))
    # Slice 2, row 4, column 2 lies at LPS (10 - 5, 20 + 1.5, 30 - 2).
    np.testing.assert_allclose(scan.affine @ [2, 4, 2, 1], [-5, -21.5, 28, 1])


def test_two_series_are_two_scans_and_notes_are_none(tmp_path):
    folder = tmp_path / "study"
    files.series(folder, files.noise(0, (4, 6, 8)), "a", 1)
    files.series(folder, files.noise(1, (5, 6, 8)), "b", 2)
    dicom(folder / "1.2.840.7", GREY)
    for junk in (".DS_Store", "._a.png", "Thumbs.db", "notes.txt", "README", "report.docx"):
        (folder / junk).write_bytes(b"x" * 200)
    found = {source.stem: read_scan(source).shape for source in find_scans(folder)}
    assert found == {
        "1.2.840.7": GREY.shape,
        "study_series1": (4, 6, 8),
        "study_series2": (5, 6, 8),
    }


@pytest.mark.parametrize(
    ("positions", "cause"), [([0, 1, 2, 4], "unevenly"), ([0, 1, 1, 2], "one position")]
)
def test_gaps_and_doubles_in_a_series_are_refused(positions, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        read_scan(files.series(tmp_path, files.noise(0, (4, 6, 8)), positions=positions))


def test_nifti_scaling_and_units(tmp_path):
    image = nibabel.Nifti1Image(np.ones((3, 4, 5), np.int16), np.diag([500, 250, 2000, 1]))
    image.header.set_slope_inter(2, 10)
    image.header.set_xyzt_units("micron")
    image.to_filename(tmp_path / "a.nii")
    scan = read_scan(tmp_path / "a.nii")
    assert (scan.pixels == 12).all()
    assert scan.spacing == pytest.approx((0.5, 0.25, 2))


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif", "a.bmp", "a.pgm", "a.dcm", "a.nii.gz"])
@pytest.mark.parametrize("share", [0, 0.002, 0.5, 0.95])
def test_cut_files_are_refused_by_name(name, share, tmp_path):
    path = tmp_path / name
    if name == "a.nii.gz":
        nibabel.Nifti1Image(RGB, np.eye(4)).to_filename(path)
    else:
        (dicom if name == "a.dcm" else save)(path, GREY)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=f"{name}.*(empty|truncated|damaged)"):
        read_scan(path)


@pytest.mark.parametrize("syntax", [uid.RLELossless, uid.JPEG2000Lossless, uid.JPEGLSLossless])
def test_cut_compressed_dicom_is_refused(syntax, tmp_path):
    path = dicom(tmp_path / "a.dcm", GREY, syntax=syntax)
    path.write_bytes(path.read_bytes()[:-4000])
    with pytest.raises(InputError, match="truncated"):
        read_scan(path)


def test_nan_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"a\.tif.*NaN"):
        read_scan(save(tmp_path / "a.tif", np.full((8, 8), np.nan, np.float32)))


@pytest.mark.parametrize("side", [13_000, 100_000])
def test_oversized_png_is_refused_from_its_header(side, tmp_path):
    content = save(tmp_path / "a.png", GREY).read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    checksum = struct.pack(">I", zlib.crc32(header))
    (tmp_path / "a.png").write_bytes(content[:12] + header + checksum + content[33:])
    with pytest.raises(InputError, match="limit"):
        read_scan(tmp_path / "a.png")


def test_oversized_volumes_are_refused_from_their_headers(tmp_path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((3000, 3000, 3000))
    (tmp_path / "a.nii").write_bytes(header.binaryblock + bytes(100))
    dicom(tmp_path / "a.dcm", GREY, NumberOfFrames=2_000_000_000)
    for name in ("a.nii", "a.dcm"):
        with pytest.raises(InputError, match="limit"):
            read_scan(tmp_path / name)


def test_five_encodings_of_one_volume_give_one_array(shared):
    scans = [read_scan(path) for path in (shared / "originals/dicom").glob("emri_small*")]
    assert [scan.kind for scan in scans] == ["volume"] * 5
    assert all(np.array_equal(scan.pixels, scans[0].pixels) for scan in scans)


def test_real_colour_layouts_agree(shared):
    planes, pixels = (read_scan(shared / f"originals/dicom/color-{n}.dcm") for n in ("pl", "px"))
    np.testing.assert_array_equal(planes.pixels, pixels.pixels)


@pytest.mark.parametrize(
    "options",
    [
        {"imagej": True, "resolution": (2, 4), "metadata": {"unit": "um"}},
        {"ome": True, "metadata": {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.25}},
    ],
)
def test_microscopy_tiffs_give_the_pixel_size(options, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", files.noise(0, (40, 48, 3)), photometric="rgb", **options)
    assert read_scan(tmp_path / "a.tif").spacing == pytest.approx((0.00025, 0.0005))


@pytest.mark.parametrize(("photometric", "padding"), [("MONOCHROME2", 4095), ("MONOCHROME1", 0)])
def test_padding_is_dark(photometric, padding, tmp_path):
    stored = files.noise(0).astype(np.uint16) + 100
    stored[:, :10] = padding
    dataset = pydicom.dcmread(files.dicom(tmp_path / "a.dcm", stored, photometric))
    dataset.add_new("PixelPaddingValue", "US", padding)
    dataset.save_as(tmp_path / "a.dcm")
    pixels = read_scan(tmp_path / "a.dcm").pixels
    assert pixels[:, :10].max() == pixels.min() < pixels.max()


def test_links_are_followed_but_not_in_circles_or_into_the_outputs(tmp_path):
    for name in ("in/a/1.png", "in/out/2.png", "far/3.png"):
        save(tmp_path / name, files.noise(0))
    links = {"in/a/up": ".", "in/b": "far", "far/back": "in", "far/self": "far", "in/c": "in/out"}
    for link, target in links.items():
        (tmp_path / link).symlink_to(tmp_path / target)
    found = find_scans(tmp_path / "in", skip=tmp_path / "in/out")
    assert [source.name for source in found] == ["a/1.png", "b/3.png"]
