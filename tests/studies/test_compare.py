import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import tfmedseg
from tests import files
from tfmedseg.data import Augmentation
from tfmedseg.errors import InputError, UsageError
from tfmedseg.model_folder import locate, read_info, write_info
from tfmedseg.report.tables import Table
from tfmedseg.studies import compare


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return files.phantoms(tmp_path_factory.mktemp("phantoms"), 12, size=(120, 150))


@pytest.fixture(scope="module")
def runs(data, copy_preset, command, tmp_path_factory):
    root = tmp_path_factory.mktemp("runs")
    made = [copy_preset(root / f"full-s{seed}", seed, 0.5 + seed / 100) for seed in (1, 2, 3)]
    made += [copy_preset(root / f"strict-s{seed}", seed, 0.99, edges=False) for seed in (1, 2)]
    made += [copy_preset(root / "=loose_&", 1, 0.02, edges=True)]
    for run in made:
        command("evaluate", data, "--model", run)
    return made


def small_files(runs, root):
    return [
        shutil.copytree(run, root / run.name, ignore=shutil.ignore_patterns("*.keras", "*.tflite"))
        for run in runs
    ]


def test_seeds_are_pooled_and_scores_are_those_of_evaluate(runs, data):
    result = compare(runs)
    assert [(own.name, len(own.runs), own.differs_by) for own in result.variants] == [
        ("full", 3, ""),
        ("strict", 2, "edges=False"),
        ("=loose_&", 1, "edges=True"),
    ]
    dice = [tfmedseg.evaluate(data, run).dice for run in runs[:3]]
    assert result.variants[0].mean == pytest.approx(np.mean(dice))
    strict = result.contrasts[0]
    assert (strict.name, strict.versus) == ("strict", "full")
    assert strict.low < strict.difference < strict.high < 0
    raw = sorted(own.t_test_p for own in result.contrasts)
    assert min(own.holm["t_test_p"] for own in result.contrasts) == 2 * raw[0]
    assert "training noise is not covered: =loose_&." in result.notes[0]
    assert len(compare(runs, all_pairs=True).contrasts) == 3


def test_two_lone_runs_get_the_paired_t_test(runs, data):
    pair = runs[0], runs[3]
    first, second = ([s.metrics["hd95"] for s in tfmedseg.evaluate(data, r).scores] for r in pair)
    (contrast,) = compare(pair, data, metric="hd95").contrasts
    assert contrast.t_test_p == pytest.approx(stats.ttest_rel(first, second).pvalue)
    assert contrast.difference == pytest.approx(np.mean(second) - np.mean(first))


def test_parameters_are_those_that_keras_counts(runs):
    counted = tfmedseg.load_model(runs[0], compile=False).count_params()
    assert compare(runs).variants[0].parameters == counted


def test_small_files_are_enough_without_any_engine(runs, tmp_path):
    code = """import sys
sys.modules.update(dict.fromkeys(["tensorflow", "keras", "ai_edge_litert"]))
from tfmedseg.studies import compare
print(compare(sys.argv[1:]).csv())"""
    printed = files.run_python(code, *small_files(runs, tmp_path))
    assert printed.split() == compare(runs).csv().split()


def test_stored_scores_name_no_file_and_presets_stay_as_they_are(runs, data):
    before = sorted(locate(files.PRESET).rglob("*"))
    assert compare([files.PRESET, runs[5]], data).variants[0].name == files.PRESET
    assert sorted(locate(files.PRESET).rglob("*")) == before
    (stored,) = (runs[5] / "scores").iterdir()
    assert ".png" not in stored.read_text()


def test_a_run_from_before_a_recipes_field_is_pooled(runs, tmp_path):
    recipe = tfmedseg.Recipe(augmentation=Augmentation())
    new, old = recipe.to_dict(), {**recipe.to_dict(), "frozen_stride": 4.0}
    del old["repeats"], old["augmentation"]["mirror"]
    copies = small_files(runs[:2], tmp_path)
    for copy, stored in zip(copies, (old, new), strict=True):
        info = read_info(copy)
        write_info(copy, replace(info, training={**info.training, "recipe": stored}))
    assert [len(own.runs) for own in compare(copies).variants] == [2]


def test_tiny_distances_keep_their_digits(runs):
    result = compare(runs, metric="hd95")
    result = replace(result, contrasts=[replace(result.contrasts[0], difference=-0.000123)])
    assert "| -0.000123 |" in result.markdown()


def test_options_without_an_effect_are_refused(runs, data, command):
    for call in (
        ["compare", *runs, "--pixel-size", 0.1],
        ["compare", *runs, "--json", "--format", "csv"],
        ["evaluate", data, "--predictions", data / "masks", "--runtime", "keras"],
        ["evaluate", data, "--model", runs[0], "--prediction-values", "255=1"],
    ):
        with pytest.raises(UsageError):
            command(*call)


def test_a_repeated_seed_is_not_pooled(runs, tmp_path):
    (copy,) = small_files(runs[:1], tmp_path)
    result = compare([runs[0], copy])
    assert len({own.name for own in result.variants}) == 2
    assert result.contrasts[0].t_test_p == 1


@pytest.mark.parametrize(
    ("change", "cause"), [("case", "different cases"), ("mask", "other masks")]
)
def test_runs_scored_on_other_cases_are_refused(
    runs, data, copy_preset, command, tmp_path, change, cause
):
    other, run = shutil.copytree(data, tmp_path / "data"), copy_preset(tmp_path / "run", 9)
    with pytest.raises(InputError, match="no scores are stored"):
        compare([runs[0], run])
    if change == "case":
        for folder in ("images", "masks"):
            (other / folder / "0.png").unlink()
    else:
        files.save(other / "masks/0.png", files.box(1, (120, 150)))
    command("evaluate", other, "--model", run)
    with pytest.raises(InputError, match=cause):
        compare([runs[0], run])


def test_views_store_no_scores(data, copy_preset, command, tmp_path):
    run = copy_preset(tmp_path / "run", 0)
    done = command("evaluate", data, "--model", run, "--ensemble", 3, "--combine", "vote", "--json")
    voted = tfmedseg.evaluate(data, tfmedseg.Segmenter.load(run, tta=3, combine="vote"))
    assert json.loads(done.stdout)["classes"] == voted.classes
    assert not (run / "scores").exists()


def test_wrong_calls_and_damaged_scores(runs, tmp_path):
    for wrong in ({"metric": "speed"}, {"class_name": "liver"}):
        with pytest.raises(UsageError, match="Choose from"):
            compare(runs, **wrong)
    with pytest.raises(UsageError, match="twice"):
        compare([runs[0], runs[0]])
    (copy,) = small_files(runs[3:4], tmp_path)
    next((copy / "scores").iterdir()).write_text('{"format_version": 1}')
    with pytest.raises(InputError, match="damaged"):
        compare([runs[0], copy])


def test_each_format_holds_the_figures_and_keeps_names_as_text(runs, command):
    mean = json.loads(command("compare", *runs, "--json").stdout)["variants"][0]["mean"]
    for format, name in (("table", "=loose_&"), ("markdown", r"=loose\_\&"), ("latex", r"\_\&")):
        printed = command("compare", *runs, "--format", format).stdout
        assert name in printed and f"{mean:.3f}" in printed
    rows = list(csv.DictReader(command("compare", *runs, "--format", "csv").stdout.splitlines()))
    assert [row["name"] for row in rows] == ["full", "strict", "'=loose_&", "strict", "'=loose_&"]
    assert float(rows[0]["mean"]) == pytest.approx(mean, abs=1e-5)


def test_markup_in_a_cell_is_escaped():
    table = Table("", ["A"], [["[x]\\input{y}|<b>\n$"]])
    assert r"{[}x{]}\textbackslash{}input\{y\}\textbar{}\textless{}b" in table.latex()
    assert r"| \[x\]\\input{y}\|\<b\> \$ |" in table.markdown()
