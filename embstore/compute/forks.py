"""Reading in a forked process, such as a worker of PyTorch's DataLoader.

A fork has none of its parent's threads. polars would wait for its own for ever, and tensorstore
would abort. So a fork has a new interpreter make those calls for it.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from threading import Lock
from typing import Any


class _Deputy:
    """It starts at the first call, and ends with the fork, which holds its input open."""

    def __init__(self) -> None:
        self._turn = Lock()
        self._process: subprocess.Popen[bytes] | None = None

    def call(self, *call: Any) -> Any:
        request = pickle.dumps(call)
        with self._turn:
            process, self._process = self._process or self._start(), None
            assert process.stdin and process.stdout
            try:
                process.stdin.write(request)
                process.stdin.flush()
                result, error = pickle.load(process.stdout)
            except BaseException:  # Its answer would pass for that of the next call.
                process.kill()
                raise
            self._process = process
        if error:
            raise error
        return result

    @staticmethod
    def _start() -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            [sys.executable, "-P", "-c", f"import {__name__} as forks; forks._serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            start_new_session=True,  # Ctrl-C is for the fork to handle.
        )


_deputy: _Deputy | None = None


def is_fork() -> bool:
    return _deputy is not None


def never_in_a_fork[**Arguments, Result](
    function: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    """There its arguments and its result are pickled."""

    @wraps(function)
    def call(*arguments: Arguments.args, **named: Arguments.kwargs) -> Result:
        if _deputy is None:
            return function(*arguments, **named)
        result: Result = _deputy.call(call, arguments, named)
        return result

    return call


def _serve() -> None:
    with suppress(EOFError, BrokenPipeError):
        while True:
            function, arguments, named = pickle.load(sys.stdin.buffer)
            try:
                answer = pickle.dumps((function(*arguments, **named), None))
            except Exception as error:
                answer = pickle.dumps((None, error))
            sys.stdout.buffer.write(answer)
            sys.stdout.buffer.flush()


def _enter_fork() -> None:
    global _deputy
    _deputy = _Deputy()
    if scheduler := sys.modules.get("dask.threaded"):  # It then starts threads of its own.
        vars(scheduler)["default_pool"] = None
        scheduler.pools.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_enter_fork)
