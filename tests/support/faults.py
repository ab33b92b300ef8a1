"""Commands that are killed, interrupted or starved of disk at a chosen step of their writing."""

import multiprocessing
import os
import resource
import signal
import sys
import threading
from itertools import count

import pytest
from click.testing import CliRunner

from embstore.cli import main
from tests.support.stores import use_small_parcels

# Forked from a process that has imported everything, a victim spends its life on the store.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(
    [__name__, "embstore.ingest.execute.run", "rich.progress", "tests.test_cluster"]
)

FAULTS = {
    "kill": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "interrupt": lambda: signal.pthread_kill(threading.main_thread().ident, signal.SIGINT),
    "full disk": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)),
}
_CHANGES = {"os.rename", "os.remove", "os.mkdir", "os.rmdir"}


class Victim:
    """Runs `embstore`. The fault comes `delay` seconds after its `step`th change to a file."""

    def __init__(self, arguments, fault=None, step=None, delay=0):
        self._answer, sender = PROCESSES.Pipe(duplex=False)
        self.process = PROCESSES.Process(
            target=_run, args=(list(map(str, arguments)), fault, step, delay, sender)
        )
        self.process.start()

    def result(self):
        """The exit status, the output and the number of steps, or None if it died."""
        self.process.join()
        return self._answer.recv() if self.process.exitcode == 0 else None


def _run(arguments, fault, step, delay, sender):
    use_small_parcels(pytest.MonkeyPatch())
    signal.signal(signal.SIGINT, signal.default_int_handler)
    steps, timer = count(), threading.Timer(delay, lambda: FAULTS[fault]())

    def watch(event, details):
        is_change = event in _CHANGES or (event == "open" and details[2] & os.O_CREAT)
        if is_change and next(steps) == step:
            timer.start() if delay else FAULTS[fault]()

    sys.addaudithook(watch)
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    timer.cancel()
    sender.send((result.exit_code, result.output, next(steps)))
    os._exit(0)
