"""`--scheduler` on two worker processes over loopback, and several devices in one process."""

import asyncio
import os
import signal
from collections import Counter
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import distributed
import polars as pl
import pytest
import torch

import embstore
from embstore.compute.devices import pick_devices
from embstore.ingest.encoders import find_encoder
from embstore.ingest.encoders.spectral import Acoustic
from embstore.ingest.execute.pipeline import Pipeline
from embstore.ingest.execute.run import run_ingest
from embstore.ingest.planning.plan import plan_ingest
from embstore.probes.estimators import Logistic
from embstore.probes.estimators.attentive.training import LearnedPooling
from embstore.store.read.array import HiddenArray
from tests.support.docs import commands, example
from tests.support.faults import PROCESSES
from tests.support.stores import (
    annotate,
    contents,
    random_states,
    use_small_parcels,
    write_speakers,
    write_store,
)


def documented(command):
    """The page's example of a command on a cluster, without the scheduler's address."""
    return next(each[:-2] for each in commands("clusters.md", "--scheduler") if each[0] == command)


def work(scheduler, log):
    """A worker that logs what it does. The one that finds a file `die` dies after its task."""

    def spy(owner, name, describe=lambda *arguments: ""):
        original = getattr(owner, name)

        def logged(*arguments, **named):
            result = original(*arguments, **named)
            with log.open("a") as file:
                print(os.getpid(), name, describe(*arguments), sep="\t", file=file)
            if log.read_text().count(name) > 2:
                with suppress(FileNotFoundError):
                    log.with_name(f"die-{name}").unlink()  # Only one worker can succeed.
                    os.kill(os.getpid(), signal.SIGKILL)
            return result

        setattr(owner, name, logged)

    spy(Acoustic, "load", lambda encoder: encoder.model.name)
    spy(Pipeline, "run", lambda own, parcel: (own.feature_set.name, parcel[0][0].stretch.utterance))
    spy(HiddenArray, "fetch")
    spy(Logistic, "learn")
    spy(LearnedPooling, "label_scale")

    async def serve():
        local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": 0}
        async with distributed.Worker(scheduler, nthreads=1, **local) as worker:
            await worker.finished()

    asyncio.run(serve())


@pytest.fixture
def cluster(tmp_path):
    """The options that name it, and a function that gives the workers' log of some calls."""
    log, local = tmp_path / "log", {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=0, **local) as scheduler:
        address = scheduler.scheduler_address
        workers = [PROCESSES.Process(target=work, args=(address, log)) for _ in range(2)]
        try:
            for worker in workers:
                worker.start()
            scheduler.wait_for_workers(2, timeout=120)

            def calls(name):
                rows = (line.split("\t") for line in log.read_text().splitlines())
                return [(pid, about) for pid, call, about in rows if call == name]

            yield ["--scheduler", address], calls
        finally:
            for worker in workers:
                worker.kill()
                worker.join()


def test_a_killed_worker_and_a_repeated_part_change_nothing(cli, cluster, monkeypatch):
    use_small_parcels(monkeypatch)
    on_the_cluster, calls = cluster
    write_speakers(Path("corpus"), takes=8)
    command = [*documented("ingest"), "--model=mfcc", "--model=logmel"]
    cli(*command, "--store", "alone")
    Path("die-run").touch()
    cli(*command, *on_the_cluster)

    store, alone = embstore.open(), embstore.open("alone")
    assert contents(store) == contents(alone)
    assert store.manifest.bytes_of_shards == alone.manifest.bytes_of_shards
    assert len(list(Path("store").rglob("c.*.0.0"))) == len(list(Path("alone").rglob("c.*.0.0")))
    assert max(Counter(parcel for _, parcel in calls("run")).values()) == 2
    assert len({pid for pid, _ in calls("run")}) == 2
    assert len(calls("load")) == len(set(calls("load"))) == 3


@pytest.mark.usefixtures("empty_figures")
def test_pooling_and_fits_on_workers_give_the_same_results(cli, cluster):
    on_the_cluster, calls = cluster
    words = ["test:T EH1 S T", "test:T EH1 S", "hand:HH AE1 N D", "hand:HH AE1 N"]
    corpus = annotate([(f"s{number % 8}", words) for number in range(24)])
    write_store(Path("store"), vars(corpus), random_states(corpus.utterances))
    export = [*documented("export"), "--out"]
    probe = [*documented("probe"), "--layers", "1", "--classifier", "logistic", "--out"]
    cli(*export, "alone.parquet")
    cli(*probe, "alone")
    cli(*export, "cluster.parquet", *on_the_cluster)
    assert calls("fetch")
    Path("die-learn").touch()
    cli(*probe, "cluster", *on_the_cluster)
    assert len(calls("learn")) > 4
    pooled = [*documented("probe"), "--pooling", "time:1", "--out"]
    cli(*pooled, "alone-pooled")
    cli(*pooled, "cluster-pooled", *on_the_cluster)
    assert len(calls("label_scale")) == 4
    for name in ("{}.parquet", "{}/predictions.parquet", "{}-pooled/predictions.parquet"):
        assert pl.read_parquet(name.format("cluster")).equals(pl.read_parquet(name.format("alone")))


def test_the_slurm_script_runs_an_ingest(cli, monkeypatch):
    """Under a stand-in for SLURM, which runs the first job here and leaves the rest queued."""
    pytest.importorskip("dask_jobqueue")
    programs = {
        "sbatch": 'mkdir first 2>/dev/null && cp "$1" first/job '
        "&& { sh first/job >first/log 2>&1 & }\necho $$",
        "scancel": "",
    }
    for name, text in programs.items():
        Path(name).write_text(f"#!/bin/sh\n{text}\n")
        Path(name).chmod(0o755)
    monkeypatch.setenv("PATH", str(Path.cwd()), prepend=os.pathsep)
    write_speakers(Path("corpus"), takes=1)
    ours = SimpleNamespace(run=lambda command, check: cli(*command[3:], "--model", "mfcc"))
    script = example("clusters.md", "py")
    script = script.replace("import subprocess,", "import").replace(":8787", ":0")
    exec(script.replace('interface="ib0"', 'interface="lo"'), {"subprocess": ours})
    assert "--gres=gpu:1" in Path("first/job").read_text()
    assert embstore.open().manifest.sets[0].utterances == 3


def test_several_devices_share_the_parcels(cli, monkeypatch):
    use_small_parcels(monkeypatch)
    corpus = write_speakers(Path("corpus"), takes=8)
    cli("ingest", corpus, "--model", "mfcc", "--store", "alone")
    run, used = Pipeline.run, set()
    monkeypatch.setattr(Pipeline, "run", lambda own, parcel: used.add(id(own)) or run(own, parcel))
    plan = plan_ingest(corpus, Path("store"), [find_encoder("mfcc")])
    assert run_ingest(plan, [torch.device("cpu")] * 2).is_empty()
    assert len(used) == 2
    assert contents(embstore.open()) == contents(embstore.open("alone"))


def test_a_list_of_devices_is_checked(monkeypatch):
    monkeypatch.setattr("embstore.compute.devices._gpus", lambda: {"cuda:0": True, "cuda:1": True})
    assert list(map(str, pick_devices("cuda, cuda:1,cuda:0"))) == ["cuda:0", "cuda:1"]
    for names, cause in (("cuda:0,cuda:2", 'no device "cuda:2"'), ("cpu,cuda", "mixes")):
        with pytest.raises(embstore.InputError, match=cause):
            pick_devices(names)
