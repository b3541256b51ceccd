import json

import numpy as np
import pytest

from tests import files
from tests.files import box, noise, pairs, save, series
from tfmedseg import load_dataset
from tfmedseg.data import inspect_dataset
from tfmedseg.errors import InputError

LAYOUTS = [
    ("benign/benign ({n}).png", "benign/benign ({n})_mask.png"),
    ("images/{n}.jpg", "masks/{n}.png"),
    ("original/{n}.PNG", "GT/{n}.bmp"),
    ("Slide_0{n}/a.png", "GT_0{n}/a.png"),
    ("Training_Data/ISIC_{n}.jpg", "Training_GroundTruth/ISIC_{n}_segmentation.png"),
    ("bilder/{n}.png", "umrisse/{n}.png"),
    ("p{n}/échos/1.png", "p{n}/dessins/1.png"),
    ("scans/p{n}/1.png", "drawn/p{n}/1.png"),
    ("case{n}/image.png", "case{n}/mask.png"),
    ("img_{n}.png", "mask_{n}.png"),
    ("images/{n}.png", "images/{n}_mask.png"),
    ("segmentation_data/{n}.png", "segmentation_data/{n}_mask.png"),
    ("{split}/images/{m}.png", "{split}/masks/{m}.png"),
    ("images/{split}/{m}.png", "labels/{split}/{m}.png"),
    ("{split}_x/{m}.png", "{split}_y/{m}.png"),
    (
        "ISIC-2017_Training_Data/{n}.jpg",
        "ISIC-2017_Training_Part1_GroundTruth/{n}_segmentation.png",
    ),
    ("imagesTr/c_00{n}_0000.png", "labelsTr/c_00{n}.png"),
    ("Images/bus_000{n}-l.png", "Masks/roi{n}.png"),
    ("Kvasir-SEG/frames/{n}.png", "Kvasir-SEG/masks/{n}.png"),
    ("images/画像{n}.png", "masks/画像{n}.png"),
]


def truths(data):
    return {example.name: example.read()[1] for example in data.examples}


@pytest.mark.parametrize(("image", "mask"), LAYOUTS)
def test_each_image_gets_its_own_mask(image, mask, tmp_path):
    expected, splits = {}, {}
    for n in range(6):
        parts = {"n": n, "m": n % 2, "split": ("train", "val", "test")[n // 2]}
        name = image.format(**parts)
        save(tmp_path / name, noise(n))
        save(tmp_path / mask.format(**parts), box(at=(n + 1, 3)))
        expected[name], splits[name] = box(1, at=(n + 1, 3)), parts["split"]
    data = load_dataset(tmp_path)
    np.testing.assert_equal(truths(data), expected)
    if "{split}" in image:
        assert {example.name: example.split for example in data.examples} == splits


def test_numbered_masks_are_merged_and_normals_kept(tmp_path):
    for name, mask in {"a": box(), "a_1": box(0), "b": box(0)}.items():
        save(tmp_path / f"{name}.png", noise(len(name) + ord(name[0])))
        save(tmp_path / f"{name}_mask.png", mask)
    save(tmp_path / "a_mask_1.png", box(at=(24, 28)))
    expected = {"a.png": box(1) | box(1, at=(24, 28)), "a_1.png": box(0), "b.png": box(0)}
    np.testing.assert_equal(truths(load_dataset(tmp_path)), expected)


def test_an_image_without_a_mask_is_named(tmp_path):
    save(pairs(tmp_path, [box()] * 3) / "images/lonely.png", noise(9))
    with pytest.raises(InputError, match=r"lonely\.png.*no mask"):
        load_dataset(tmp_path)
    assert "lonely.png" in inspect_dataset(tmp_path)["problems"][0]
    assert len(load_dataset(tmp_path, ignore=["*lonely*"])) == 3


def test_a_mask_is_never_borrowed_from_another_split_or_patient(tmp_path):
    for first, second in (("train", "test"), ("p1", "p2")):
        root = tmp_path / first
        save(root / first / "images/1.png", noise(0))
        save(root / second / "masks/1.png", box())
        with pytest.raises(InputError, match="no mask"):
            load_dataset(root)


def test_rival_mask_folders_need_a_choice(tmp_path):
    pairs(tmp_path, [box()] * 3)
    for n in range(3):
        save(tmp_path / f"masks_second_reader/{n}.png", box(at=(1, 1)))
    with pytest.raises(InputError, match="--masks"):
        load_dataset(tmp_path)
    (tmp_path / "dataset.json").write_text('{"masks": "masks_second_reader"}')
    np.testing.assert_equal(truths(load_dataset(tmp_path))["images/0.png"], box(1, at=(1, 1)))


@pytest.mark.parametrize(
    "text",
    [
        "image,group,split\nimages/0.png,01,train\nimages/1.png,1,val\nimages/2.png,2,test\n",
        "\ufeffImage;Group;SPLIT\r\nimages\\0.png;01;Train\r\n;;\r\n1.png;1;validation\r\n2;2;test",
        'Study\n\nset\tPatient ID\timage\ntrain\t01\t"0.png"\nval\t1\t./images/1.png\ntest\t2\t2\n',
    ],
)
def test_split_file_as_spreadsheets_save_it(text, tmp_path):
    (pairs(tmp_path, [box()] * 3) / "split.csv").write_text(text)
    found = [(example.case.group, example.split) for example in load_dataset(tmp_path).examples]
    assert found == [("01", "train"), ("1", "val"), ("2", "test")]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("0,a,train\n1,b,tset\n", "line 3.*tset"),
        ("0,a,train\n", r"not listed: images/1\.png"),
        ("0,a,train\n1,a,test\n", "leak"),
        ("0,a,train\n1,b,val\n0,a,test\n", "disagree"),
    ],
)
def test_faulty_split_file_is_explained(rows, cause, tmp_path):
    (pairs(tmp_path, [box()] * 2) / "split.csv").write_text("image,group,split\n" + rows)
    with pytest.raises(InputError, match=cause):
        load_dataset(tmp_path)


def test_manifest_pairs_unrelated_names(tmp_path):
    save(tmp_path / "x/one.png", noise(0))
    save(tmp_path / "y/eins.png", box())
    (tmp_path / "cases.csv").write_text("Image Path;Mask Path\nx\\one.png;y/eins.png\n")
    for place in (tmp_path, tmp_path / "cases.csv"):
        np.testing.assert_equal(truths(load_dataset(place)), {"x/one.png": box(1)})


def test_coco_polygons(tmp_path):
    for n in range(2):
        save(tmp_path / f"images/{n}.png", noise(n))
    document = {
        "images": [{"id": n, "file_name": f"{n}.png", "height": 40, "width": 48} for n in range(2)],
        "categories": [{"id": 7, "name": "mass"}, {"id": 0, "name": "unused"}],
        "annotations": [
            {"image_id": 0, "category_id": 7, "segmentation": [[10, 8, 26, 8, 26, 20, 10, 20]]}
        ],
    }
    (tmp_path / "coco.json").write_text(json.dumps(document))
    data = load_dataset(tmp_path)
    assert data.class_names == ("background", "mass")
    np.testing.assert_equal(truths(data), {"images/0.png": box(1), "images/1.png": box(0)})


def test_a_misspelt_setting_is_refused(tmp_path):
    (pairs(tmp_path, [box()]) / "dataset.json").write_text('{"pixelsize": 0.1}')
    with pytest.raises(InputError, match="pixelsize"):
        load_dataset(tmp_path)


@pytest.mark.parametrize(
    ("name", "sizes"),
    [("tnbc", (35, 5, 10)), ("consep", (23, 4, 14)), ("hippocampus", (184, 24, 52))],
)
def test_real_layouts(name, sizes, shared):
    data = load_dataset(shared / name)
    assert (len(data.train), len(data.val), len(data.test)) == sizes


@pytest.mark.parametrize("stray", ["masks/0_pred.png", "masks/0.tif"])
def test_a_stray_file_never_joins_the_truth(stray, tmp_path):
    save(pairs(tmp_path, [box()] * 2) / stray, box(at=(1, 1)))
    with pytest.raises(InputError, match="same images"):
        load_dataset(tmp_path)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("review.csv", b"image,mask\nimages/0.png,masks/0.png\n", "does not list"),
        ("data.csv", b"image,mask,note\n0.png,0.png,caf\xe9\n", "UTF-8"),
        ("manifest.csv", b"image,mask\n", "expected rows"),
        ("train.txt", b"0\n", "hold a split"),
        ("split.csv", b"image,patient\n0,a\n1,\n", "line 3.*blank"),
    ],
)
def test_a_table_is_never_half_used(name, content, cause, tmp_path):
    (pairs(tmp_path, [box()] * 2) / name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        load_dataset(tmp_path)


def test_slices_with_their_own_masks_are_images(tmp_path):
    series(tmp_path / "images", noise(0, (3, 40, 48)))
    for n in range(3):
        save(tmp_path / f"masks/{n}.png", box())
    assert list(truths(load_dataset(tmp_path))) == ["images/0", "images/1", "images/2"]


def test_an_organs_outline_does_not_hide_its_lesion(tmp_path):
    save(tmp_path / "a.png", noise(0))
    rings = [[10, 8, 26, 8, 26, 20, 10, 20], [0, 0, 40, 0, 40, 30, 0, 30]]
    document = {
        "images": [{"id": 0, "file_name": "C:\\scans\\a.png", "height": 40, "width": 48}],
        "categories": [{"id": 1, "name": "mass"}, {"id": 2, "name": "breast"}],
        "annotations": [
            {"image_id": 0, "category_id": n, "segmentation": [ring]}
            for n, ring in enumerate(rings, 1)
        ],
    }
    (tmp_path / "coco.json").write_text(json.dumps(document))
    np.testing.assert_equal(truths(load_dataset(tmp_path))["a.png"] == 1, box() > 0)


def test_predictions_inside_the_folder_are_not_data(tmp_path, segmenter):
    pairs(tmp_path, [box()] * 2)
    files.predict(segmenter, tmp_path, tmp_path / "out", overlay=True)
    np.testing.assert_equal(
        truths(load_dataset(tmp_path)), {f"images/{n}.png": box(1) for n in (0, 1)}
    )


@pytest.mark.parametrize(
    "header",
    [
        {"WindowCenter": 2000, "WindowWidth": 1000},
        {"RescaleSlope": 1, "RescaleIntercept": -1024},
        {"photometric": "MONOCHROME1"},
    ],
)
def test_a_dicom_mask_ignores_the_display_settings_of_its_image(header, tmp_path):
    files.dicom(tmp_path / "images/a.dcm", noise(0).astype(np.uint16) * 16, **header)
    files.dicom(tmp_path / "masks/a.dcm", box(1, dtype=np.uint16), **header)
    np.testing.assert_array_equal(load_dataset(tmp_path).examples[0].read()[1], box(1))


def test_a_mask_may_be_a_dicom_series(tmp_path):
    truth = np.stack([box(0), box(1), box(1, at=(2, 3))])
    series(tmp_path / "images/one", np.stack([noise(seed) for seed in range(3)]))
    series(tmp_path / "masks/one", truth, prefix="m")
    (example,) = load_dataset(tmp_path).examples
    scan, labels = example.read()
    first_is_first = np.array_equal(scan.pixels[0, ..., 0], noise(0))
    np.testing.assert_array_equal(labels, truth if first_is_first else truth[::-1])


def test_outputs_of_predict_are_left_out_at_any_depth(tmp_path):
    pairs(tmp_path, [box()] * 4)
    for index in range(4):
        save(tmp_path / f"out/first/{index}.png", box(at=(1, 1)))
    (tmp_path / "out/first/regions.csv").write_text("image,class_name\n")
    data = load_dataset(tmp_path)
    assert len(data) == 4 and "Left out, as outputs of predict: out/first." in data.notes
