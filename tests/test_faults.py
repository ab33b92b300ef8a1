"""kill -9, Ctrl-C and a full disk at random moments, with a reader looping beside them.

EMBSTORE_TEST_FAULTS=200 runs that many of each, in place of a handful.
"""

import os
import random
import shutil
from collections import Counter
from pathlib import Path

import pytest

import embstore
from embstore.store.maintain.verify import verify
from embstore.store.write.writer import open_writer
from tests.support.faults import FAULTS, Victim
from tests.support.stores import contents, flip_a_bit, use_small_parcels, write_speakers

ROUNDS = int(os.environ.get("EMBSTORE_TEST_FAULTS", 0))


@pytest.fixture(scope="module")
def scenarios(tmp_path_factory):
    """Each command, with the store before it, its contents before and after, and its steps."""
    folder = tmp_path_factory.mktemp("faults")
    models = ["--model", "mfcc", "--model", "logmel", "--compress"]
    commands = {
        "ingest": ["ingest", write_speakers(folder / "corpus"), *models],
        "remove": ["remove", "--speaker", "bartholomew", "--model", "logmel"],
        "repair": ["verify", "--repair"],
    }
    found, whole = {}, folder / "ingest"
    for name, command in commands.items():
        before = None if name == "ingest" else shutil.copytree(whole, folder / f"before-{name}")
        if name == "repair":
            flip_a_bit(next(before.glob("features.zarr/mfcc*/hidden/c.1.0.0")))
        if before:
            shutil.copytree(before, folder / name)
        status, output, steps = Victim([*command, "--store", folder / name]).result()
        assert status == 0, output
        found[name] = command, before, contents(embstore.open(folder / name)), steps
    assert [len(after) for _, _, after, _ in found.values()][:2] == [24, 8]
    return found


def read_while_it_runs(victim, root, truth, *, may_lose_data):
    """Whatever any snapshot held. Only a removal or damage may make a read fail."""
    seen, reads = {}, 0
    while victim.process.is_alive():
        victim.process.join(0.01)
        if (root / "manifest.json").exists():
            try:
                now = contents(embstore.open(root))
            except embstore.StoreError:
                assert may_lose_data
                continue
            assert now.items() <= truth.items()
            assert may_lose_data or seen.keys() <= now.keys()
            seen, reads = now, reads + 1
    return seen, reads


def unlisted_shards(store):
    listed = sum(store.shards(each).height for each in store.manifest.sets)
    return len(list(store.files.root.rglob("c.*.0.0*"))) - listed


@pytest.mark.parametrize("fault", FAULTS)
def test_nothing_is_lost_or_wrong_and_the_same_command_finishes(
    cli, scenarios, fault, monkeypatch, tmp_path
):
    use_small_parcels(monkeypatch)
    chance, root, truth = random.Random(fault), tmp_path / "store", scenarios["ingest"][2]
    names = ["ingest", "remove", "ingest", "repair", "ingest", "remove"]
    tally = Counter()
    while tally["faults"] < (ROUNDS or (6 if fault == "kill" else 2)):
        name = names[tally["faults"] % len(names)]
        command, before, after, steps = scenarios[name]
        command = [*command, "--store", root]
        shutil.rmtree(root, ignore_errors=True)
        if before:
            shutil.copytree(before, root)
        delay = chance.choice([0, chance.uniform(0, 0.01)])
        victim = Victim(command, fault, chance.randrange(steps), delay)
        seen, reads = read_while_it_runs(victim, root, truth, may_lose_data=name != "ingest")
        if result := victim.result():
            status, output, _ = result
            if status == 0:  # The fault came after the last write.
                continue
            assert status == 1
            assert ("Aborted!" if fault == "interrupt" else "File too large") in output
        else:
            assert fault == "kill"
        tally.update({"faults": 1, name: 1, "snapshots read": reads})

        is_done = False
        if (root / "manifest.json").exists():
            store = embstore.open(root)
            problems = [Path(problem.path).name for problem in verify(store)]
            assert problems in ([], ["c.1.0.0"] * (name == "repair"))
            if not problems:
                kept = (seen if name == "ingest" else after).items()
                assert kept <= contents(store).items() <= truth.items()
            is_done = name == "remove" and "logmel" not in store.models
        cli(*command, status=1 if is_done else 0)  # A model that is gone cannot be named again.
        store = embstore.open(root)
        assert (contents(store), verify(store), unlisted_shards(store)) == (after, [], 0)
        if name == "remove":
            assert (
                store.manifest.sets[0].frames
                == store.shards(store.manifest.sets[0])["frames"].sum()
            )
    print(fault, dict(tally))


def test_a_second_writer_is_refused_and_changes_nothing(cli, scenarios):
    root = shutil.copytree(scenarios["remove"][1], Path("store").absolute())
    before = (root / "manifest.json").read_bytes()
    with open_writer(root) as writer:
        staging = writer.staging
        for command, *_ in scenarios.values():
            status, output, _ = Victim([*command, "--store", root]).result()
            assert status == 1
            assert f"(process {os.getpid()}, since 20" in output
        assert staging.is_dir()
        cli("verify")
    assert (root / "manifest.json").read_bytes() == before
