from collections import Counter, defaultdict

import cv2
import pytest

from tests.files import box, dicom, noise, pairs, save
from tfmedseg import load_dataset
from tfmedseg.data.repeats import find_repeats
from tfmedseg.data.splitting import link_groups
from tfmedseg.errors import InputError


def sides(data, key):
    found = defaultdict(set)
    for example in data.examples:
        found[key(example.name)].add(example.split)
    return found


@pytest.mark.parametrize(
    "name",
    [
        "{p}_{n}",
        "{p}/scan{n}",
        "view{n}-patient{i}",
        "{p}-{n}",
        "100{i}_{side}_{n}",
        "{p}/{side}/{n}",
    ],
)
def test_a_patient_stays_in_one_split(name, tmp_path):
    patient_of = {}
    for index in range(40):
        i, n = divmod(index, 4)
        stem = name.format(p="ABCDEFGHIJ"[i] * 3, i=i, n=n, side="LR"[n % 2])
        save(tmp_path / f"images/{stem}.png", noise(index))
        save(tmp_path / f"masks/{stem}.png", box())
        patient_of[f"images/{stem}.png"] = i
    found = sides(load_dataset(tmp_path), patient_of.get)
    assert Counter(map(tuple, found.values())) == {("train",): 7, ("val",): 1, ("test",): 2}


def test_dicom_patients_stay_together(tmp_path):
    for index in range(20):
        dicom(tmp_path / f"images/{index}.dcm", noise(index), PatientID=f"x{index % 5}")
        save(tmp_path / f"masks/{index}.png", box())
    found = sides(load_dataset(tmp_path), lambda name: int(name[7:-4]) % 5)
    assert all(len(splits) == 1 for splits in found.values())


def test_split_is_seeded_and_stratified(tmp_path):
    pairs(tmp_path, [box()] * 40 + [box(0)] * 10)
    first, again, other = (load_dataset(tmp_path, seed=seed) for seed in (0, 0, 1))
    assert [e.name for e in first.test] == [e.name for e in again.test]
    assert [e.name for e in first.test] != [e.name for e in other.test]
    assert Counter(e.split for e in first.examples if not e.classes) == {
        "train": 7,
        "val": 1,
        "test": 2,
    }


@pytest.mark.parametrize("most_for_one_tree", [0, 100])
def test_repeats_stay_together_also_across_folders(tmp_path, monkeypatch, most_for_one_tree):
    monkeypatch.setattr("tfmedseg.data.repeats._MOST_FOR_ONE_TREE", most_for_one_tree)
    for index in range(20):
        image = cv2.resize(noise(index, (24, 24)), (200, 160), interpolation=cv2.INTER_CUBIC)
        copy = cv2.putText(
            (image[3:, 4:] if index % 2 else image[:, ::-1]).copy(), "LT", (5, 20), 0, 0.6, 255
        )
        for folder, pixels in (("a", image), ("b", copy)):
            save(tmp_path / f"{folder}/images/{index}.jpg", pixels)
            save(tmp_path / f"{folder}/masks/{index}.png", box(size=pixels.shape))
    data = load_dataset(tmp_path / "a", tmp_path / "b")
    assert all(len(splits) == 1 for splits in sides(data, str).values())
    assert len(data.test) == 8


def test_val_is_carved_from_train_and_test_is_left(tmp_path):
    pairs(tmp_path / "train", [box()] * 16)
    save(tmp_path / "test/images/0.png", noise(99))
    save(tmp_path / "test/masks/0.png", box())
    data = load_dataset(tmp_path)
    assert (len(data.train), len(data.val), len(data.test)) == (14, 2, 1)


def test_most_of_busis_known_repeats_are_caught(shared):
    examples = load_dataset(shared / "busi").examples
    repeats = find_repeats([example.facts for example in examples])
    assert all(examples[a].group == examples[b].group for a, b in repeats)
    assert len(examples) - len(set(link_groups(len(examples), repeats))) >= 183


def test_folders_and_manifests_named_as_splits_are_splits(tmp_path):
    for index, name in enumerate(("train", "val", "test")):
        save(tmp_path / f"{name}/images/a.png", noise(index))
        save(tmp_path / f"{name}/masks/a.png", box())
    found = load_dataset(*sorted(tmp_path.iterdir())).examples
    assert [e.split for e in found] == [e.root.name for e in found] == ["test", "train", "val"]
    for name, folder in (("train", "val"), ("val", "test"), ("test", "train")):
        (tmp_path / f"{name}.csv").write_text(
            f"image,mask\n{folder}/images/a.png,{folder}/masks/a.png"
        )
    assert load_dataset(tmp_path).test[0].name == "train/images/a.png"


def test_a_patient_in_two_folders_stays_together(tmp_path):
    for index in range(20):
        save(tmp_path / f"{index % 2}/{index // 2}.png", noise(index))
        save(tmp_path / f"{index % 2}/{index // 2}_mask.png", box())
    data = load_dataset(tmp_path / "0", tmp_path / "1", patient_pattern=r"(\d+)")
    assert all(len(splits) == 1 for splits in sides(data, str).values())


def test_a_given_split_that_shares_dicom_patients_is_refused(tmp_path):
    for index in range(4):
        folder = tmp_path / ("train", "test")[index // 2]
        dicom(folder / f"images/{index}.dcm", noise(index), PatientID=f"x{index % 2}")
        save(folder / f"masks/{index}.png", box())
    with pytest.raises(InputError, match="leak"):
        load_dataset(tmp_path)


def test_val_is_carved_by_patient_also_where_test_shares_them(tmp_path):
    for index in range(32):
        name = f"{'train' if index % 4 else 'test'}/patient{index // 4}_{index}"
        save(tmp_path / f"{name}.png", noise(index))
        save(tmp_path / f"{name}_mask.png", box())
    data = load_dataset(tmp_path)
    assert len({example.name.split("_")[0] for example in data.val}) * 3 == len(data.val)
    assert "may leak" in data.notes[-1]


def labelled(root, stems):
    for index, stem in enumerate(stems):
        save(root / f"{stem}.png", noise(index))
        save(root / f"{stem}_mask.png", box())
    return root


@pytest.mark.parametrize(
    ("name", "patients"),
    [
        ("patient{i}/{n}_t1", 3),
        ("{p}/slice_{n}_t1", 3),
        ("{p}_slice{n}_t1", 3),
        ("{p}/{n}_t1", 13),
        ("case{i}x{n}_patient{i}", 3),
        ("case{n}_patient{i}", 3),
    ],
)
def test_a_patient_with_many_slices_stays_in_one_split(name, patients, tmp_path, monkeypatch):
    monkeypatch.setattr("tfmedseg.data.patients._MOST_IMAGES_A_PATIENT", 4)
    patient_of = {
        name.format(p=chr(65 + i) * 3, i=i, n=n): i for i in range(patients) for n in range(6)
    }
    found = sides(load_dataset(labelled(tmp_path, patient_of)), lambda own: patient_of[own[:-4]])
    assert all(len(splits) == 1 for splits in found.values())


def test_loose_images_of_a_test_patient_are_not_trained_on(tmp_path):
    loose = [f"scans/patient{i}_{n}" for i in range(8) for n in range(2)]
    data = load_dataset(labelled(tmp_path, [*loose, *(f"test/patient{i}_9" for i in range(3))]))
    found = sides(data, lambda name: name.partition("patient")[2][0])
    assert [patient for patient, splits in found.items() if "test" in splits] == ["0", "1", "2"]
    assert all(len(splits) == 1 for splits in found.values())


def test_a_group_column_goes_before_case_ids(tmp_path):
    labelled(tmp_path, range(30))
    rows = [f"{n},{n}.png,{n}_mask.png,g{n % 5}" for n in range(30)]
    (tmp_path / "manifest.csv").write_text("\n".join(["case_id,image,mask,group", *rows]))
    assert len({example.group for example in load_dataset(tmp_path).examples}) == 5


def test_a_near_copy_across_a_given_split_is_noted(tmp_path):
    labelled(tmp_path, [*(f"train/a{n}" for n in range(10)), "test/b0", "test/b1"])
    copy = noise(0)
    copy[0, 0] ^= 1
    save(tmp_path / "test/b1.png", copy)
    assert any("test/b1.png ~ train/a0.png" in note for note in load_dataset(tmp_path).notes)
