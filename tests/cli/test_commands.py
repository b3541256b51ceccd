import csv
import json
import shlex
import subprocess
import time

import nibabel
import numpy as np
import pytest
from PIL import Image

from tests import files
from tests.files import PRESET, run, save
from tfmedseg.cli.options import DataOptions
from tfmedseg.phantom import ultrasound_phantom, volume_phantom

IMAGE = ultrasound_phantom((120, 150))[0]


def written(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def predict(*inputs, out, **options):
    return run("predict", *inputs, "--model", PRESET, "--out", out, **options)


def test_demo_runs_twice_and_list_names_its_preset(tmp_path):
    for _ in range(2):
        done = run("demo", cwd=tmp_path)
        assert (done.returncode, done.stderr) == (0, "")
    assert "tfmedseg-demo/overlay.png" in written(tmp_path)
    assert PRESET in [row["name"] for row in json.loads(run("list", "--json").stdout)["presets"]]


def test_a_batch_loses_nothing(tmp_path):
    scans, out = tmp_path / "scans", tmp_path / "scans/masks"
    for name in ("a.png", "a.jpg", "=cmd.png", "deep/[b]old.v2.TIF"):
        save(scans / name, IMAGE)
    files.dicom(scans / "loop.dcm", np.stack([IMAGE] * 2))
    (scans / "broken.png").write_bytes(b"")
    for _ in range(2):
        done = predict(scans, out=out)
        assert done.returncode == 1
        assert len(done.stderr.splitlines()) == 1 and "broken.png" in done.stderr
        assert written(out) == {
            *("a.png.png", "a.jpg.png", "=cmd.png", "deep/[b]old.v2.png"),
            *("loop/frame_0001.png", "loop/frame_0002.png", "regions.csv"),
        }
    assert "[b]old" in done.stdout
    table = (out / "regions.csv").read_text("utf-8-sig")
    assert "'=cmd.png" in [row["image"] for row in csv.DictReader(table.splitlines())]
    assert files.PATIENT_NAME not in table + done.stdout


def test_namesakes_from_two_inputs_stay_apart(tmp_path):
    for name in ("left", "right"):
        save(tmp_path / name / "a.png", IMAGE)
    assert predict(tmp_path / "left", tmp_path / "right", out=tmp_path / "out").returncode == 0
    assert written(tmp_path / "out") == {"left/a.png", "right/a.png", "regions.csv"}


def test_inputs_and_truths_survive(tmp_path):
    files.phantoms(tmp_path, 1)
    paths = [tmp_path / "images/0.png", tmp_path / "masks/0.png"]
    before = [path.read_bytes() for path in paths]
    assert [predict(paths[0], out=path.parent).returncode for path in paths] == [1, 1]
    assert [path.read_bytes() for path in paths] == before


def test_predictions_score_as_the_model_does(tmp_path):
    data = files.phantoms(tmp_path / "data", 5)
    predict(
        data / "images", "--overlay", "--format", "png", "--format", "geojson", out=tmp_path / "out"
    )
    by_model, by_files = (
        json.loads(run("evaluate", data, *source, "--json").stdout)
        for source in (("--model", PRESET), ("--predictions", tmp_path / "out"))
    )
    assert by_model == by_files
    table = run("evaluate", data, "--model", PRESET, "--cases", tmp_path / "cases.csv").stdout
    assert "every case" in table and "Pooled" in table
    assert len((tmp_path / "cases.csv").read_text().splitlines()) == 6


def test_killing_predict_leaves_only_whole_files(tmp_path):
    for index in range(300):
        save(tmp_path / f"scans/{index}.png", IMAGE)
    out = tmp_path / "out"
    call = files.command("predict", tmp_path / "scans", "--model", PRESET, "--out", out)
    with subprocess.Popen(call) as process:
        while len(list(out.glob("*"))) < 20 and process.poll() is None:
            time.sleep(0.005)
        process.kill()
    assert 20 <= len(written(out)) < 300
    assert all(np.array(Image.open(path)).shape == IMAGE.shape for path in out.iterdir())


@pytest.mark.parametrize(
    ("call", "code", "cause"),
    [
        ("predict images --model nonesuch --out out", 2, PRESET),
        (f"predict absent --model {PRESET} --out out", 1, "absent"),
        (f"predict images --model {PRESET} --out images", 2, "input"),
        (f"predict images --model {PRESET} --out out --pixel-size 0", 2, "pixel size"),
        ("train . --out out", 1, "0.png"),
        ("train . --out out --minutes 1 --epochs 1", 2, "minutes"),
        ("train . --out out --model nonesuch", 2, "unet"),
        ("inspect .", 1, "0.png"),
        ("evaluate .", 2, "--predictions"),
        (f"export {PRESET} --format onnx --out out", 2, "tflite"),
    ],
)
def test_a_mistake_gets_one_line(call, code, cause, tmp_path):
    files.pairs(tmp_path, [files.box()[1:], files.box()])
    done = run(*call.split(), cwd=tmp_path)
    assert done.returncode == code
    assert len(done.stderr.splitlines()) == 1 and cause in done.stderr
    assert not (tmp_path / "out").exists()


def test_prediction_and_scoring_load_no_tensorflow(tmp_path):
    code = f"""
import sys, tfmedseg, tfmedseg.cli, tfmedseg.training, tfmedseg.export
tfmedseg.evaluate(sys.argv[1], tfmedseg.Segmenter.load("{PRESET}", "litert"))
print(sorted({{"keras", "tensorflow"}} & set(sys.modules)))
"""
    assert files.run_python(code, files.phantoms(tmp_path, 2)).strip() == "[]"


def test_images_and_volumes_can_go_to_one_folder(tmp_path):
    save(tmp_path / "a.png", IMAGE)
    nibabel.save(nibabel.Nifti1Image(volume_phantom()[0][..., 0], np.eye(4)), tmp_path / "b.nii")
    out = tmp_path / "out"
    for name, model in (("a.png", PRESET), ("b.nii", "hippocampus"), ("a.png", PRESET)):
        assert run("predict", tmp_path / name, "--model", model, "--out", out).returncode == 0
        rows = csv.DictReader((out / "regions.csv").read_text("utf-8-sig").splitlines())
        assert {row["image"] for row in rows} == {name}


def test_the_suggested_evaluate_reads_the_data_alike(tmp_path):
    data = files.pairs(tmp_path / "my $data", [files.box(7)] * 3)
    save(data / "-extra/unlabelled.png", IMAGE)
    reading = DataOptions(mask_values="7=1", class_names="background,a mass", ignore=["-extra/*"])
    done = run(*shlex.split(reading.evaluate_command(data, PRESET))[1:], "--json")
    assert list(json.loads(done.stdout)["classes"]) == ["a mass"]
