import json
import plistlib
import shutil

import numpy as np
import pytest

import tfmedseg
from tests.files import dicom, noise, save
from tfmedseg.data.box_truth import have_outlines, true_boxes
from tfmedseg.errors import InputError
from tfmedseg.training.launch import default_model

# Of 0.png, which is 48 wide and 40 high. 1.png has none.
BOX = [12, 10, 36, 20, 1]
HEADING = "image,x_min,y_min,x_max,y_max\n"
COCO = {
    "images": [{"id": i, "file_name": f"{i}.png", "height": 40, "width": 48} for i in (0, 1)],
    "categories": [{"id": 3, "name": "mass"}],
    "annotations": [
        {"image_id": 0, "category_id": 3, "bbox": [12, 10, 24, 10], "segmentation": []}
    ],
}


def folder(root, files):
    for index in range(2):
        save(root / "images" / f"{index}.png", noise(index))
    for name, text in files.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(text)
    return root


def boxes(data):
    return [true_boxes(e, e.case.read_scan()).round(3).tolist() for e in data.examples]


@pytest.mark.parametrize(
    ("files", "name"),
    [
        ({"boxes.csv": HEADING + "0.png,12,10,36,20\n1.png,,,,\n"}, "lesion"),
        ({"boxes.csv": "File;X;Y;Width;Height;Label\nimages/0.png;12,0;10;24;10;cyst\n"}, "cyst"),
        ({"a.csv": "filename,width,height,xmin,ymin,xmax,ymax\n0,48,40,12,10,36,20\n"}, "lesion"),
        ({"labels/0.txt": "0 0.5 0.375 0.5 0.25\n", "labels/1.txt": ""}, "lesion"),
        ({"images/0.txt": "1 .5 .375 .5 .25", "data.yaml": "names: [other, no]"}, "no"),
        ({"labels/0.txt": "0 .25 .25 .75 .25 .5 .5", "labels/classes.txt": "mass\n"}, "mass"),
        ({"instances.json": json.dumps(COCO)}, "mass"),
    ],
)
def test_every_format_gives_the_same_box(tmp_path, files, name):
    data = tfmedseg.load_dataset(folder(tmp_path, files))
    assert boxes(data) == [[BOX], []]
    assert data.class_names == ("background", name)
    assert default_model(data) == "yolo11n"


def test_a_table_can_be_the_data_and_a_mask_gives_a_box_for_each_region(tmp_path):
    folder(tmp_path, {"boxes.csv": HEADING + "0.png,12,10,36,20\n"})
    data = tfmedseg.load_dataset(tmp_path / "boxes.csv")
    assert "count as normal" in " ".join(data.notes) and not have_outlines(data.examples)
    for example in data.examples:
        mask = example.read()[1]
        mask[30:, :5] = 1
        save(tmp_path / "masks" / example.name.removeprefix("images/"), mask)
    assert boxes(tfmedseg.load_dataset(tmp_path))[0] == [BOX, [0, 30, 5, 40, 1]]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"b.csv": HEADING + "0.png,12,10,6,20\n"}, "inside out"),
        ({"b.csv": HEADING + "0.png,120,100,360,200\n"}, "outside"),
        ({"b.csv": HEADING + "0.png,0.2,0.2,0.7,0.5\n"}, "one pixel"),
        ({"b.csv": HEADING + "0.png,12,10,nan,20\n"}, "line 2"),
        ({"b.csv": 'image,x,y,width,height\n0.png,"1,012",10,24,10\n'}, "thousands"),
        ({"b.csv": "patient," + HEADING + "a,0.png,12,10,36,20\n"}, "each normal image"),
        ({"b.csv": "patient," + HEADING + "a,0.png,12,10,36,20\n,1.png,,,,\n"}, "line 3"),
        ({"b.csv": "patient," + HEADING + "a,0.png,1,1,9,9\nb,0.png,2,2,9,9\n"}, "another patient"),
        ({"b.csv": "split," + HEADING + "x,0.png,12,10,36,20\nval,1.png,,,,\n"}, "unknown"),
        ({"b.csv": HEADING + "0.png,12,10,,20\n"}, "line 2"),
        ({"b.csv": HEADING + "0.png,12,10,36,20\n01.png,1,1,9,9\n"}, "no one image"),
        ({"b.csv": "image,width,height,x1,y1,x2,y2\n0.png,96,80,12,10,36,20\n"}, "Scale"),
        (dict.fromkeys(("a.csv", "b.csv"), HEADING + "0.png,12,10,36,20\n"), "also has boxes"),
        ({"regions.csv": "image,x,y,width,height,confidence\n0.png,1,1,9,9,1\n"}, "no mask"),
        ({"labels/0.txt": "0 24 15 24 10\n"}, "between 0 and 1"),
        ({"labels/0.txt": "2 .5 .5 .5 .5\n", "classes.txt": "mass\n"}, "no name"),
        ({"0.xml": "<plist><dict><key>Images"}, "OsiriX"),
    ],
)
def test_doubtful_boxes_are_refused(tmp_path, files, cause):
    with pytest.raises(InputError, match=cause):
        tfmedseg.load_dataset(folder(tmp_path, files))


def test_a_table_gives_patients_and_splits(tmp_path):
    rows = "Patient ID,Split," + HEADING + "a,Test,0.png,12,10,36,20\na,test,1.png,,,,\n"
    first, second = tfmedseg.load_dataset(folder(tmp_path, {"b.csv": rows})).examples
    assert (first.split, second.split, first.group) == ("test", "test", second.group)


@pytest.mark.parametrize(
    ("settings", "names", "classes"),
    [
        ({}, ("0", "1", "2"), [1, 2, 3]),
        ({"mask_values": {"*": 1}}, ("lesion",), [1, 1, 1]),
        ({"mask_values": {"0": "mass", "1": 0, "2": "cyst"}}, ("cyst", "mass"), [2, 1]),
        ({"mask_values": {0: 2, "*": 1}, "class_names": ["-", "b", "a"]}, ("b", "a"), [2, 1, 1]),
    ],
)
def test_mask_values_rename_merge_and_drop_classes(tmp_path, settings, names, classes):
    labels = "".join(f"{index} 0.{2 + 3 * index} .5 .2 .2\n" for index in range(3))
    data = tfmedseg.load_dataset(folder(tmp_path, {"labels/0.txt": labels}), **settings)
    assert data.class_names[1:] == names
    assert [box[4] for box in boxes(data)[0]] == classes


def test_a_lone_class_number_is_not_taken_for_the_first_of_several(tmp_path):
    folder(tmp_path, {"labels/0.txt": "1 .5 .5 .2 .2"})
    with pytest.raises(InputError, match="--mask-values"):
        tfmedseg.load_dataset(tmp_path, class_names=["background", "cyst", "mass"])


def test_an_ignored_image_takes_its_boxes_with_it(tmp_path):
    folder(tmp_path, {"b.csv": HEADING + "0.png,12,10,36,20\n2.png,1,1,9,9\n"})
    save(tmp_path / "images" / "2.png", noise(2))
    assert boxes(tfmedseg.load_dataset(tmp_path, ignore=["images/2.png"])) == [[BOX], []]


def test_inbreast_keeps_masses_their_outlines_and_patients(tmp_path):
    for number in (20586908, 20586934):
        name = f"{number}_6c613a14b80a8591_MG_R_CC_ANON.dcm"
        dicom(tmp_path / "AllDICOMs" / name, noise(number), PatientID="", Modality="MG")
    regions = [
        {"Name": "Calcification", "Point_px": ["(3.0, 4.0)"]},
        {"Name": "Mass", "Point_px": ["(12.0, 10.0)", "(36.0, 10.0)", "(20.0, 20.0)"]},
    ]
    (tmp_path / "AllXML").mkdir()
    (tmp_path / "AllXML/20586908.xml").write_bytes(plistlib.dumps({"Images": [{"ROIs": regions}]}))
    data = tfmedseg.load_dataset(tmp_path)
    assert boxes(data) == [[BOX], []] and have_outlines(data.examples)
    assert 100 < data.examples[0].read()[1].sum() < 160
    assert data.examples[0].group == data.examples[1].group


def test_mias_counts_y_from_the_bottom_and_leaves_out_unplaced_masses(tmp_path):
    for number in range(1, 4):
        save(tmp_path / f"mdb00{number}.pgm", noise(number, (1024, 1024)))
    rows = ["1 G CIRC B 500 100 20", "2 D CALC M *NOTE 3*", "3 F CIRC B", "4 F NORM "]
    (tmp_path / "Info.txt").write_text("".join(f"mdb00{row}\n" for row in rows))
    assert boxes(tfmedseg.load_dataset(tmp_path)) == [[[480, 904, 520, 944, 1]], []]


def test_the_publishers_own_files(shared, tmp_path):
    data = tfmedseg.load_dataset(shared / "originals/mammography/mias")
    assert list(map(len, boxes(data))) == [0, 2, 1]
    scan, mask = data.examples[2].read()
    assert scan.pixels[mask > 0].mean() > scan.pixels[mask[::-1] > 0].mean() + 30
    shutil.copy(shared / "originals/mammography/inbreast/50995762.xml", tmp_path)
    save(tmp_path / "50995762.png", np.zeros((3328, 2560), np.uint8))
    assert list(map(len, boxes(tfmedseg.load_dataset(tmp_path)))) == [1]
