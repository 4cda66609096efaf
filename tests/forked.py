"""The command in a process of its own, forked from one that has done the slow imports."""

import multiprocessing
import os
import resource
import sys

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["lm_zoo.training.run", "lm_zoo.language_model", __name__])


class Forked:
    """Once it is `full_at` its start or its first save, no file may grow past 200 bytes."""

    def __init__(self, arguments, folder, full_at=None):
        self._log, theirs = _CONTEXT.Pipe(duplex=False)
        self.process = _CONTEXT.Process(target=_main, args=(arguments, folder, full_at, theirs))
        self.process.start()
        theirs.close()

    def finish(self, *statuses):
        """All that it printed. It must end with one of `statuses`, and with no traceback."""
        with self._log, open(self._log.fileno(), errors="replace", closefd=False) as file:
            log = file.read()
        self.process.join()
        assert self.process.exitcode in (statuses or [0]), log
        assert "Traceback" not in log, log
        return log


def _main(arguments, folder, full_at, log):
    import jax

    import tests.alignment.stages  # noqa: F401  (registers a reward)
    from lm_zoo.cli.main import main
    from lm_zoo.ngram import store
    from lm_zoo.training.checkpoints import CheckpointWriter

    def when_full(function):
        def call(*inputs):
            resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))
            return function(*inputs)

        return call

    os.chdir(folder)
    for stream in (1, 2):
        os.dup2(log.fileno(), stream)
    sys.stdout = open(1, "w", closefd=False)  # noqa: SIM115
    os.environ["MALLOC_ARENA_MAX"] = "1"  # or `train` would start itself afresh
    os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=0"
    jax.config.update("jax_num_cpu_devices", 1)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    if full_at == "save":
        CheckpointWriter.save, store.save = when_full(CheckpointWriter.save), when_full(store.save)
    sys.argv = ["lm-zoo", *arguments]
    (when_full(main) if full_at == "start" else main)()
