import csv

import cv2
import numpy as np
import openslide
import pytest
import tifffile
from PIL import Image

from tests import files
from tests.slides.conftest import GLASS, NAMES, area, features, make_segmenter, save_slide, tissue
from tfmedseg.errors import InputError, UsageError
from tfmedseg.inference import slide_blocks, slide_melanoma, slide_objects
from tfmedseg.inference.batch import BatchJob
from tfmedseg.inference.melanoma import MelanomaSizes, melanoma_regions
from tfmedseg.io.slide import Slide, is_slide
from tfmedseg.io.slide_mask import Spool, TiledPlane


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(slide_blocks, "_BLOCK_SIDE", 512)


def on_glass(image, shape=(1304, 1496)):
    whole = np.full((*shape, 3), GLASS, np.uint8)
    whole[200 : 200 + len(image), 304 : 304 + image.shape[1]] = image
    return whole


def test_blocks_give_what_the_whole_image_does(by_colour, tmp_path):
    image = on_glass(tissue(12, 13))
    cv2.circle(image, (60, 1200), 10, (30, 30, 150), -1)  # A lone nucleus on the glass.
    path = save_slide(tmp_path / "a.tif", image)
    result = by_colour.predict_slide(path, tmp_path / "out/a.1", overlay=True, melanoma=True)
    whole = by_colour.predict(image, pixel_size=0.00025)

    assert np.array_equal(tifffile.imread(result.files["mask"]), whole.mask)
    assert result.counts == whole.counts == {NAMES[1]: 157, NAMES[2]: 156}
    for found in (result.regions, result.regions):
        assert sorted((r.x, r.y, r.area) for r in found) == sorted(
            (r.x, r.y, r.area) for r in whole.regions
        )
    whole.save(tmp_path / "whole.geojson")
    outlines = [features(own) for own in (result.files["outlines"], tmp_path / "whole.geojson")]
    assert sorted(map(str, outlines[0])) == sorted(map(str, outlines[1]))
    regions = features(result.files["melanoma"])
    assert sum(map(area, regions)) == whole.melanoma_regions().sum() > 0
    assert Image.open(result.files["overlay"]).size == (1496, 1304)
    assert sorted((tmp_path / "out").iterdir()) == sorted(result.files.values())

    with openslide.OpenSlide(tmp_path / "out/a.1.tiff") as mask:
        assert mask.level_dimensions == ((1496, 1304), (748, 652), (374, 326), (187, 163))
        assert float(mask.properties["openslide.mpp-x"]) == pytest.approx(0.25)
        level = np.asarray(mask.read_region((0, 0), 2, (374, 326)))
    assert np.array_equal(level[..., :3].any(axis=-1), whole.mask[::4, ::4] > 0)


@pytest.mark.parametrize(("microns", "factors"), [(0.5, (1, 4)), (0.125, (1, 2)), (0.1, (1, 8))])
def test_other_magnifications_find_the_same_nuclei(by_colour, tmp_path, microns, factors):
    zoom = 0.25 / microns
    image = cv2.resize(on_glass(tissue(6, 7), (704, 904)), None, fx=zoom, fy=zoom)
    path = save_slide(tmp_path / "a.tif", image, microns, factors)
    result = by_colour.predict_slide(path, tmp_path / "out")
    assert result.counts == dict.fromkeys(NAMES[1:], 42)
    assert all(region.area == pytest.approx(36, abs=5) for region in result.regions)
    assert np.mean((tifffile.imread(result.files["mask"]) > 0) == (image[..., 1] < 102)) > 0.99


@pytest.mark.parametrize("scale", [8, 16, 32])
def test_melanoma_regions_hold_on_a_full_slide_s_coarse_level(tmp_path, monkeypatch, scale):
    """A sheet of nuclei 10 µm apart, and a ring of them that spans several parts."""
    classes = np.zeros((2048, 3072), np.uint8)
    turns = np.linspace(0, 2 * np.pi, 60, endpoint=False)
    ring = [2200, 1000] + 640 * np.column_stack([np.cos(turns), np.sin(turns)])
    for centre in [*(300 + 68 * np.argwhere(np.ones((14, 20)))), *ring.astype(int), (100, 1900)]:
        cv2.circle(classes, tuple(map(int, centre)), 14, 2, -1)
    plane, spacing = TiledPlane((8192, 8192), Spool(tmp_path)), (0.00025, 0.00025)
    plane.write(0, 0, classes)
    monkeypatch.setattr(slide_melanoma, "_MOST_PIXELS", (8192 // scale) ** 2)
    monkeypatch.setattr(slide_melanoma, "_PART", 128)
    mask = slide_objects.SlideMask(plane, plane, NAMES, spacing)
    found = list(slide_melanoma.melanoma_outlines(mask, spacing, MelanomaSizes()))
    assert len(found) == 2
    assert sum(map(area, found)) == pytest.approx(
        melanoma_regions(classes, spacing).sum(), rel=0.03
    )


def test_glass_costs_no_windows(tmp_path):
    windows = []
    for rows, shape in ((4, (1000, 1000)), (4, (3000, 2000)), (0, (700, 700))):
        segmenter = make_segmenter()
        path = save_slide(tmp_path / "a.tif", on_glass(tissue(rows, 4), shape))
        result = segmenter.predict_slide(path, tmp_path / "-".join(map(str, (rows, *shape))))
        assert len(result.regions) == 8 * rows
        windows.append(sum(segmenter.runtime.windows))
    assert windows[0] == windows[1] > windows[2] == 0


def test_other_models_give_whole_regions(tmp_path, monkeypatch):
    monkeypatch.setattr(slide_objects, "OVERVIEW_PIXELS", 600_000)
    path = save_slide(tmp_path / "a.tif", on_glass(np.full((800, 900, 3), (150, 30, 30))))
    result = make_segmenter(splits_nuclei=False).predict_slide(path, tmp_path / "out")
    (region,), (outline,) = result.regions, features(result.files["outlines"])
    assert (region.x, region.width, region.unit, area(outline)) == (304, 900, "mm", 720_000)
    assert (region.area, region.confidence) == pytest.approx((0.045, 0.8))


def test_a_batch_writes_tables_and_spares_edited_masks(by_colour, tmp_path):
    path, out = (
        save_slide(tmp_path / "a.tiff", on_glass(tissue(2, 2), (400, 504))),
        tmp_path / "out",
    )

    def run():
        job = BatchJob([path], out, by_colour.info)
        (outcome,) = job.record(job.outcomes(by_colour, [0]))
        return outcome.error

    assert run() is run() is None
    assert [
        row["unit"]
        for row in csv.DictReader((out / "regions.csv").read_text("utf-8-sig").splitlines())
    ] == ["µm"] * 8
    with tifffile.TiffFile(out / "a.tiff") as tiff:
        edited, software = 2 - tiff.asarray(), tiff.pages.first.software
    tifffile.imwrite(out / "a.tiff", edited, software=software)
    assert "edited" in str(run())
    with pytest.raises(InputError, match="the input itself"):
        by_colour.predict_slide(path, tmp_path / "a")


def test_failures_name_their_cause_and_leave_nothing(by_colour, segmenter, tmp_path):
    good = save_slide(tmp_path / "a.tif", tissue(8, 8), compression="zlib")
    with tifffile.TiffFile(good) as tiff:
        start = tiff.pages.first.dataoffsets[4]
    content = good.read_bytes()
    (tmp_path / "torn.tif").write_bytes(content[:start] + bytes(200) + content[start + 200 :])
    (tmp_path / "text.svs").write_text("no slide")
    for name, cause in (("torn.tif", "damaged"), ("text.svs", "OpenSlide"), ("no.svs", "no such")):
        with pytest.raises(InputError, match=f"{name}.*{cause}"):
            by_colour.predict_slide(tmp_path / name, tmp_path / "out/a")
    with pytest.raises(InputError, match="too coarse"):
        by_colour.predict_slide(good, tmp_path / "out/a", pixel_size=0.25)
    with pytest.raises(UsageError, match="patches"):
        segmenter.predict_slide(good, tmp_path / "out/a")
    assert not list((tmp_path / "out").glob("*"))


def test_pixel_sizes_come_from_measurements_alone(tmp_path):
    image = tissue(4, 4)
    assert Slide(save_slide(tmp_path / "screen.tif", image, 25400 / 72)).spacing is None
    sizes = {"PhysicalSizeX": 500, "PhysicalSizeXUnit": "nm", "PhysicalSizeY": 0.4}
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as tiff:
        tiff.write(image, tile=(64, 64), subifds=1, metadata=sizes)
        tiff.write(image[::2, ::2], tile=(64, 64), subfiletype=1)
    assert is_slide(tmp_path / "a.ome.tif")
    assert Slide(tmp_path / "a.ome.tif").spacing == pytest.approx((0.0004, 0.0005))


def test_ordinary_tiffs_are_no_slides_and_load_no_openslide(tmp_path):
    tifffile.imwrite(tmp_path / "tiled.tif", tissue(2, 2), tile=(64, 64))
    files.save(tmp_path / "plain.tif", tissue(2, 2))
    (tmp_path / "broken.tif").write_text("no image")
    code = (
        "import sys, pathlib; from tfmedseg.io.slide import is_slide;"
        "print(any(map(is_slide, pathlib.Path(sys.argv[1]).iterdir())), 'openslide' in sys.modules)"
    )
    assert files.run_python(code, tmp_path) == "False False\n"


def test_a_scanner_s_file(shared, by_colour, tmp_path, monkeypatch):
    monkeypatch.undo()
    path = shared / "originals/slides/CMU-1-Small-Region.svs"
    assert Slide(path).spacing == pytest.approx((0.000499, 0.000499))
    result = by_colour.predict_slide(path, tmp_path / "a", pixel_size=0.00025)
    with openslide.OpenSlide(path) as slide:
        image = np.asarray(slide.read_region((0, 0), 0, slide.dimensions))[..., :3]
    whole = by_colour.predict(image)
    assert np.mean(tifffile.imread(result.files["mask"]) != whole.mask) < 1e-5
    assert len(result.regions) == pytest.approx(len(whole.regions), rel=0.001)
