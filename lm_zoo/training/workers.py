"""Batches from other processes, for objectives whose noise takes more Python than one core runs.

`multiprocessing` would either fork JAX's threads or run a user's script a second time.
"""

import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable
from typing import Any

from lm_zoo.errors import ZooError


class Worker:
    """Calls a function in a process of its own, which ends with this one. One call at a time."""

    def __init__(self, function: Callable[..., Any]) -> None:
        environment = {"PYTHONPATH": os.pathsep.join(sys.path), "JAX_PLATFORMS": "cpu"}
        self._process: Any = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | environment,
            start_new_session=True,
        )
        self._unsent = pickle.dumps(function)

    def __call__(self, *arguments: Any) -> Any:
        try:
            self._process.stdin.write(self._unsent + pickle.dumps(arguments))
            self._process.stdin.flush()
            self._unsent, result = b"", pickle.load(self._process.stdout)
        except (BrokenPipeError, EOFError, pickle.UnpicklingError):
            raise ZooError("a process that builds batches has died; run again") from None
        if isinstance(result, Exception):
            raise result
        return result

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()


def _serve() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a scheduler's notice is for the run to act on
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    requests, results, sys.stdout = sys.stdin.buffer, sys.stdout.buffer, sys.stderr
    function = pickle.load(requests)
    while requests.peek(1):  # type: ignore[union-attr]
        try:
            result = function(*pickle.load(requests))
        except Exception as error:
            result = error
        pickle.dump(result, results)
        results.flush()


if __name__ == "__main__":
    _serve()
