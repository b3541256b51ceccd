from dataclasses import astuple

import cv2
import numpy as np
import pytest
from scipy import ndimage
from skimage.measure import regionprops

from tests.slides.conftest import NAMES, STROMA, area, features, make_segmenter, tissue
from tfmedseg.errors import InputError, UsageError
from tfmedseg.inference.melanoma import MelanomaSizes, melanoma_regions, tumour_classes
from tfmedseg.inference.nuclei_split import split_nuclei
from tfmedseg.inference.nuclei_table import measure_nuclei
from tfmedseg.inference.regions import measure_regions


def blobs(seed):
    return ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(300, 340)), 6) > 0.03


def discs(shape, centres, radius):
    mask = np.zeros(shape, np.uint8)
    for centre in centres:
        cv2.circle(mask, centre, radius, 1, -1)
    return mask


@pytest.mark.parametrize("microns", [0.125, 0.25, 0.5])
def test_a_chain_is_split_and_an_ellipse_is_not(microns):
    unit = round(1 / microns)
    chain = discs((20 * unit, 30 * unit), [(x * unit, 10 * unit) for x in (8, 15, 22)], 4 * unit)
    labels, peaks = split_nuclei(chain, microns)
    assert np.array_equal(labels > 0, chain > 0)
    assert np.allclose(sorted(peaks[:, 1] / unit), [8, 15, 22], atol=0.5)
    assert np.ptp(np.bincount(labels.ravel())[1:]) < 0.1 * chain.sum() / 3
    for angle in range(0, 90, 7):
        lone = np.zeros((20 * unit,) * 2, np.uint8)
        cv2.ellipse(lone, (10 * unit,) * 2, (7 * unit, 3 * unit), angle, 0, 360, 1, -1)
        assert split_nuclei(lone, microns)[0].max() == 1


def test_a_shift_changes_no_nucleus():
    mask = np.pad(blobs(0), 9)
    moved = split_nuclei(np.pad(mask, [(13, 5), (77, 2)]), 0.25)[0][13:-5, 77:-2]
    assert np.array_equal(moved, split_nuclei(mask, 0.25)[0])


def test_measures_agree_with_those_taken_one_at_a_time():
    mask = blobs(1).astype(np.uint8)
    labels, confidence = split_nuclei(mask, 0.25)[0], np.random.default_rng(0).random(mask.shape)
    regions = measure_nuclei(labels, mask, confidence, NAMES, (0.0002, 0.0003))
    assert len(regions) > 20
    for region, own in zip(regions, regionprops(labels), strict=True):
        alone = np.uint8(labels == own.label)
        (slow,) = measure_regions(alone, confidence[..., None], NAMES[:2], (0.2, 0.3))
        assert astuple(region)[4:9] == pytest.approx(astuple(slow)[4:9])
        assert astuple(region)[1:3] == pytest.approx(astuple(slow)[1:3], rel=0.005)


def test_nuclei_are_counted_classed_and_outlined(by_colour, tmp_path):
    image = tissue(3, 4)
    image[0, 0] = 0  # A speck.
    result = by_colour.predict(image, pixel_size=0.00025)
    assert (result.counts, result.tumour_share) == (dict.fromkeys(NAMES[1:], 12), 0.5)
    assert all(r.unit == "µm" and r.area == pytest.approx(37, abs=2) for r in result.regions)
    assert all(r.confidence == pytest.approx(0.8) for r in result.regions)
    assert by_colour.predict(image).regions[0].unit == "px"
    assert result.overlay().shape == image.shape

    result.save(tmp_path / "a.geojson")
    for feature, region in zip(features(tmp_path / "a.geojson"), result.regions, strict=True):
        assert area(feature) / 16 == region.area
        assert feature["properties"]["classification"]["name"] == region.class_name
        assert np.min(feature["geometry"]["coordinates"][0], axis=0).tolist() == [
            region.x,
            region.y,
        ]


def test_outlines_replace_only_unedited_ones(by_colour, tmp_path):
    result, path = by_colour.predict(tissue(1, 1)), tmp_path / "a.geojson"
    result.save(path)
    result.save(path)
    path.write_bytes(path.read_bytes().replace(b"non-tumour", b"yes-tumour"))
    with pytest.raises(InputError, match="edited"):
        result.save(path)


def test_an_image_without_nuclei(by_colour, tmp_path):
    result = by_colour.predict(np.full((40, 50, 3), STROMA, np.uint8))
    result.save(tmp_path / "a.geojson")
    assert (result.regions, result.tumour_share, features(tmp_path / "a.geojson")) == ([], None, [])
    assert not result.melanoma_regions().any()


@pytest.mark.parametrize("microns", [0.25, 0.5, 2])
def test_a_ring_of_nuclei_fills_and_a_lone_one_is_dropped(microns):
    turns = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    centres = [*(100 + 70 * np.column_stack([np.cos(turns), np.sin(turns)])), (260, 100)]
    shape = round(200 / microns), round(300 / microns)
    nuclei = discs(
        shape, np.rint(np.divide(centres, microns)).astype(int).tolist(), round(4 / microns)
    )
    regions = melanoma_regions(nuclei, microns / 1000)
    assert ndimage.label(regions)[1] == 1
    assert regions.sum() * microns**2 == pytest.approx(np.pi * 72**2, rel=0.04)
    assert ndimage.label(melanoma_regions(nuclei, microns / 1000, MelanomaSizes(2, 0, 0)))[1] == 25


def test_the_image_s_edge_neither_erodes_a_region_nor_draws_it_out():
    nuclei = np.zeros((100, 100), bool)
    nuclei[:50, 6:60] = True
    assert np.array_equal(melanoma_regions(nuclei, 0.001), nuclei)


def test_the_tumour_class_goes_by_name():
    names = "tumour-free", "Non-Tumor", "nonneoplastic", "nodular melanoma", "not_cancer", "stroma"
    assert tumour_classes(names) == [3]
    result = make_segmenter(("background", "a", "b")).predict(tissue(1, 1))
    assert result.tumour_share is None
    with pytest.raises(UsageError, match="class of tumour nuclei"):
        result.melanoma_regions()
