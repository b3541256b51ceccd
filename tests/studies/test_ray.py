"""On two nodes on loopback, which start without asking anything of the outside."""

import csv
import json
import socket
from contextlib import nullcontext
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from tests import files
from tfmedseg import Segmenter, load_dataset
from tfmedseg.errors import InputError, UsageError
from tfmedseg.inference.batch import BatchJob
from tfmedseg.studies import Range, cluster, tune, tuning
from tfmedseg.studies.ray_session import session

pytestmark = pytest.mark.skipif(not find_spec("ray"), reason="the ray extra is not installed")


@pytest.fixture(scope="module")
def nodes():
    """The head that `--ray local` starts, and a second node."""
    with pytest.MonkeyPatch.context() as patch, socket.create_server(("127.0.0.1", 0)) as proxy:
        # Should a later Ray try the web after all, it gets no further than this socket.
        for scheme in ("http", "https"):
            patch.setenv(f"{scheme}_proxy", f"http://127.0.0.1:{proxy.getsockname()[1]}")
        patch.setenv("no_proxy", "127.0.0.1,localhost")
        with session("local") as ray:
            from ray.cluster_utils import Cluster

            # A head of `Cluster`'s own would tell Ray's makers that usage reports are off.
            both = Cluster()
            both.head_node = ray._private.worker._global_node
            second = both.add_node(wait=False, num_cpus=int(ray.cluster_resources()["CPU"]))
            try:
                assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"] * 2
                yield SimpleNamespace(address=both.address, second=second)
            finally:
                second.kill_all_processes(check_alive=False)
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()


def test_a_trial_trains_with_its_draw_and_never_sees_the_test_split(nodes, command, tmp_path):
    root, out = files.phantoms(tmp_path / "data", 12), tmp_path / "out"
    held = {example.facts.digest for example in load_dataset(root).test}
    tiny = (
        "--model unet --option filters=4 --option levels=2 --size 32 --epochs 2 --trials 1".split()
    )
    search = "--search learning_rate=1e-4:1e-2:log --search batch_size=2,4".split()
    done = command("tune", root, "--out", out, "--ray", nodes.address, *tiny, *search, "--json")
    (best,) = json.loads(done.stdout)["trials"]
    assert (best["status"], best["epochs"]) == ("finished", 2)
    info = Segmenter.load(best["folder"]).info
    assert held and not held & {digest for split in info.cases.values() for digest in split}
    assert best["settings"].items() <= info.training["recipe"].items()
    assert 1e-4 <= best["settings"]["learning_rate"] <= 1e-2
    assert len((out / "trials.csv").read_text().splitlines()) == 2


def test_poor_trials_stop_early_and_a_failed_one_ends_no_other(nodes, tmp_path, monkeypatch):
    def run_without_networks(drawn, **arguments):
        from tfmedseg.studies import tuning as in_worker

        def train(data, folder, on_epoch, epochs, **_):
            folder.mkdir()
            score = {"trial-1": 0.8, "trial-2": 0.9, "trial-3": 0.1}.get(folder.name)
            if not score:
                raise InputError("the loss became NaN")
            for epoch in range(1, epochs + 1):
                on_epoch({"epoch": epoch, "val_loss": 1, "val_dice": score})
            return score

        in_worker.train = train
        in_worker.evaluate = lambda data, score, split: SimpleNamespace(headline=score)
        in_worker._run(drawn, **arguments)

    monkeypatch.setattr(tuning, "_run", run_without_networks)
    data, out = files.phantoms(tmp_path / "data", 12), tmp_path / "out"
    trials = tune(data, out, trials=4, epochs=9, ray=nodes.address).trials
    ends = {trial.folder.name: (trial.status, trial.epochs) for trial in trials}
    assert (trials[0].folder.name, trials[0].score, trials[0].epochs) == ("trial-2", 0.9, 9)
    assert (ends["trial-3"], ends["trial-4"]) == (("stopped", 1), ("failed", 0))
    assert all(trial.folder.exists() == (trial.status == "finished") for trial in trials)


@pytest.mark.parametrize(
    ("space", "cause"),
    [
        ({"speed": [1, 2]}, "cannot be searched"),
        ({"batch_size": [4]}, "two or more"),
        ({"size": [32, 64]}, "both set and searched"),
    ],
)
def test_a_wrong_space_is_refused_before_anything_starts(space, cause, tmp_path):
    with pytest.raises(UsageError, match=cause):
        tune(tmp_path / "data", tmp_path / "out", space, size=32)
    with pytest.raises(UsageError, match="above 0"):
        Range(0, 1, log=True)


def test_a_worker_that_cannot_see_the_outputs_says_so(nodes, tmp_path):
    with cluster.connect(nodes.address, tmp_path) as joined:
        assert list(joined.map(abs, [-1, -2])) == [1, 2]
        blind = cluster.Cluster(tmp_path / "unseen", tmp_path, joined.resources, 1)
        with pytest.raises(InputError, match=r"^\S+: a worker cannot see it"):
            list(blind.map(abs, [-1]))


def test_no_case_is_lost_when_a_node_is_killed_midway(nodes, segmenter, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scans = files.phantoms(tmp_path, 120, size=(120, 150)).joinpath("images").relative_to(tmp_path)
    (scans / "broken.png").write_bytes(b"")
    job = BatchJob([scans], scans.with_name("out"), segmenter.info)
    outcomes = []
    for outcome in job.record(cluster.predict_on_cluster(job, files.PRESET, nodes.address)):
        if not outcomes:
            nodes.second.kill_all_processes(allow_graceful=False)
            assert len(list(tmp_path.glob("out/*.png"))) < 120
        outcomes.append(outcome)
    assert [outcome.name for outcome in outcomes] == [source.name for source in job.sources]
    assert [outcome.name for outcome in outcomes if outcome.error] == ["broken.png"]
    regions = 0
    for number in range(120):
        expected = segmenter.predict(scans / f"{number}.png")
        assert np.array_equal(np.array(Image.open(f"out/{number}.png")) > 0, expected.mask)
        regions += len(expected.regions)
    with open("out/regions.csv") as table:
        assert len(list(csv.DictReader(table))) == regions


def test_an_input_that_kills_its_worker_takes_no_other_with_it(segmenter, tmp_path, monkeypatch):
    def dying(work, chunks):
        return (None if 1 in chunk else work(chunk) for chunk in chunks)

    stand_in = SimpleNamespace(slots=1, marker=tmp_path, map=dying)
    monkeypatch.setattr(cluster, "connect", lambda *_: nullcontext(stand_in))
    job = BatchJob([files.phantoms(tmp_path, 9) / "images"], tmp_path / "out", segmenter.info)
    outcomes = list(cluster.predict_on_cluster(job, files.PRESET, "unused"))
    assert [outcome.name for outcome in outcomes if outcome.error] == ["1.png"]
    assert (len(outcomes), len(list(tmp_path.glob("out/*.png")))) == (9, 8)


def test_a_wrong_address_is_refused_at_once(tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        scan = files.save(tmp_path / "a.png", files.noise(0))
        where = "--out", tmp_path / "out", "--ray", f"127.0.0.1:{deaf.getsockname()[1]}"
        done = files.run("predict", scan, "--model", files.PRESET, *where, timeout=60)
    assert done.returncode == 1 and done.stderr.endswith("refused). Check --ray.\n")
