import json
import os
import shutil
import subprocess
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image

from tests import files
from tfmedseg import evaluate, load_dataset
from tfmedseg.errors import InputError, UsageError
from tfmedseg.inference.finding import Found
from tfmedseg.model_folder import read_info, write_info
from tfmedseg.phantom import ultrasound_phantom
from tfmedseg.report.gallery import uncertainty
from tfmedseg.report.pages import write_report

NAME, CLASS = "<script>.png", "<img src=x onerror=document.write(1)>$\\frac$"
LOG = "epoch,loss,val_loss,val_dice\n1,0.9,0.8,0.4\n2,0.5,0.6,0.7\n"
# Runs in a page around the report, since the report itself allows no script.
PROBE = """<iframe src="report.html" onload="const page = this.contentDocument;
document.body.textContent = [page.scripts.length, page.images.length,
  [...page.images].filter(image => image.naturalWidth > 0).length,
  page.body.innerText.includes('<script>.png')].join(' ')"></iframe>"""


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text.append(data)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = files.phantoms(tmp_path_factory.mktemp("phantoms"), 9, size=(120, 150))
    for folder in ("images", "masks"):
        (root / folder / "0.png").rename(root / folder / NAME)
    files.save(root / "masks" / NAME, files.box(1, (120, 150)))
    files.save(root / "masks/1.png", files.box(0, (120, 150)))
    return root


@pytest.fixture(scope="module")
def run(copy_preset, tmp_path_factory):
    folder = copy_preset(tmp_path_factory.mktemp("runs") / "<b>run", 0)
    (folder / "log.csv").write_text(LOG)
    return folder


@pytest.fixture(scope="module")
def report(data, run, command, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    command("evaluate", data, "--model", run, "--class-names", f"rest,{CLASS}", "--report", path)
    return path


def test_the_page_is_whole_and_names_stay_text(report):
    page = Page(report)
    assert not page.tags & {"script", "b", "link"}
    assert all(source.startswith("data:image/") for source in page.sources)
    assert len(page.sources) == 2 + 4 * 7  # Two charts; six ranked cases and a false alarm.
    assert page.text[page.text.index("Worst cases") + 1] == f"images/{NAME}: Dice 0.000"
    assert page.text[page.text.index("Largest false alarms") + 1] == "images/1.png: no lesion"
    assert CLASS in page.text


def test_a_browser_shows_every_picture_and_finds_no_script(report, tmp_path):
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    if not browser:
        pytest.skip("Chromium is not installed")
    probe = report.with_name("probe.html")
    probe.write_text(PROBE)
    flags = """--headless --disable-gpu --disable-quic --no-first-run --disable-sync --dump-dom
    --disable-background-networking --disable-component-update --allow-file-access-from-files"""
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    offline = "--host-resolver-rules=MAP * ~NOTFOUND"
    call = [browser, *flags.split(), offline, f"--user-data-dir={tmp_path}", probe.as_uri()]
    shown = subprocess.run(call, capture_output=True, text=True, timeout=90).stdout
    assert "<body>0 30 30 true" in shown


def test_a_folder_of_masks_has_no_uncertainty(data, command, tmp_path):
    command("evaluate", data, "--predictions", data / "masks", "--report", tmp_path / "a.html")
    text = " ".join(Page(tmp_path / "a.html").text)
    assert "Dice 1.000" in text and "Uncertainty" not in text


def test_a_comparison_shows_cases_only_with_data(data, run, copy_preset, command, tmp_path):
    other, path = copy_preset(tmp_path / "other", 0, 0.9, edges=False), tmp_path / "a.html"
    command("compare", run, other, "--data", data, "--report", path)
    assert len(Page(path).sources) == 2 + 6 * 6
    command("compare", run, other, "--report", path)
    page = Page(path)
    assert len(page.sources) == 2 and "<b>run" in page.text and "b" not in page.tags


def test_other_files_survive(data, command, tmp_path):
    (tmp_path / "mine.html").write_text("<p>Mine</p>")
    for name, error in (("mine.html", InputError), ("0.png", UsageError)):
        with pytest.raises(error):
            command("evaluate", data, "--model", files.PRESET, "--report", tmp_path / name)
    assert (tmp_path / "mine.html").read_text() == "<p>Mine</p>"


def test_uncertainty_runs_from_sure_to_even():
    assert uncertainty(np.array([[0.0], [0.5], [1.0]])) == pytest.approx([0, 1, 0], abs=1e-6)
    assert uncertainty(np.array([[1 / 3] * 3, [0, 1, 0]])) == pytest.approx([1, 0], abs=1e-6)


def test_a_volume_shows_its_fullest_slice(command, tmp_path):
    for number in range(3):
        labels = np.zeros((20, 24, 10), np.uint8)
        labels[4:8, 4:8, 2:8], labels[2:12, 2:12, 6] = 1, 1
        noise = np.random.default_rng(number).integers(0, 900, labels.shape, np.int16)
        for folder, values in (("images", noise), ("masks", labels)):
            files.nifti(tmp_path / f"data/{folder}/{number}.nii.gz", values, np.diag([1, 1, 3, 1]))
    masks, path = tmp_path / "data/masks", tmp_path / "a.html"
    command("evaluate", masks.parent, "--predictions", masks, "--report", path)
    assert Page(path).text.count("Image, axial slice 7") == 3


def test_a_loop_is_drawn_from_its_frames_alone(segmenter, tmp_path, monkeypatch):
    frames, truths = zip(*(ultrasound_phantom((64, 80), seed) for seed in (5, 6)), strict=True)
    files.dicom(tmp_path / "data/images/loop.dcm", np.stack(frames))
    first, second = map(Image.fromarray, truths)
    files.save(tmp_path / "data/masks/loop.tif", first, save_all=True, append_images=[second])
    data, path, masks = (
        load_dataset(tmp_path / "data"),
        tmp_path / "a.html",
        tmp_path / "data/masks",
    )
    write_report(path, evaluate(data, predictions=masks), data, predictions=masks)
    pictures = Page(path).sources[1:]
    assert pictures[1] == pictures[2] != pictures[4] == pictures[5]
    result, predict, shapes = evaluate(data, segmenter), segmenter.predict, []
    monkeypatch.setattr(segmenter, "predict", lambda s: shapes.append(s.shape) or predict(s))
    write_report(path, result, data, segmenter)
    assert shapes == [(64, 80)] * 2


def test_detectors_are_reported_and_compared_by_f1(data, run, command, tmp_path, monkeypatch):
    """Every image gets one box, at the first one's lesion."""
    found = Found(np.array([[10.0, 8, 26, 20]]), np.array([0.8]), np.array([1]))
    monkeypatch.setattr("tfmedseg.inference.detecting.find", lambda *_: found)
    runs, path = [shutil.copytree(run, tmp_path / name) for name in "ab"], tmp_path / "a.html"
    for folder, threshold in zip(runs, (0.5, 0.9), strict=True):
        shutil.rmtree(folder / "scores", ignore_errors=True)
        write_info(folder, replace(read_info(folder), task="detection", threshold=threshold))
    command("evaluate", data, "--model", runs[0], "--report", path)
    text = Page(path).text
    assert "mAP50" in text and text[text.index("Best cases") + 1] == f"images/{NAME}: F1 1.000"
    printed = command("compare", *runs, "--data", data, "--json", "--report", path).stdout
    assert [own["mean"] for own in json.loads(printed)["variants"]] == [1 / 8, 0]
    assert "mAP50" in Page(path).text
    assert [own["false_alarms"] for own in json.loads(printed)["variants"]] == [1, 0]
    normal = files.pairs(tmp_path / "normal", [files.box(0)] * 2)
    command("evaluate", normal, "--model", runs[0], "--class-names", "background,lesion")
