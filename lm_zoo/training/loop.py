"""The one loop: step, log, evaluate, save, and stop when told to."""

import contextlib
import logging
import math
import time

import jax

from lm_zoo import hosts
from lm_zoo.config import Config
from lm_zoo.data.corpus import Corpus
from lm_zoo.errors import DivergedError, StoppedError, UserError
from lm_zoo.objectives.objective import Terms
from lm_zoo.progress import Report, progress_bar
from lm_zoo.scaling.chips import utilisation
from lm_zoo.scaling.costs import Costs
from lm_zoo.training.checkpoints import CheckpointWriter, saved_steps
from lm_zoo.training.feed import Feed
from lm_zoo.training.metrics import Line, MetricsLog
from lm_zoo.training.stopping import Stop, stop_requests
from lm_zoo.training.trainer import Trainer
from lm_zoo.training.validation import Validation
from lm_zoo.training.workdir import Workdir

log = logging.getLogger(__name__)

STEPS_BETWEEN_CLOCKS = 20


class Loop:
    """Steps count from 1: step n takes batch n - 1, and checkpoint n is the state after it."""

    def __init__(
        self,
        config: Config,
        trainer: Trainer,
        corpus: Corpus,
        validation: Validation,
        workdir: Workdir,
        step: int,
        elapsed_seconds: float,
    ) -> None:
        self.config, self.trainer, self.corpus, self.workdir = config, trainer, corpus, workdir
        self.first_step, self.timeline = step, config.timeline()
        self.last_step = min(config.steps or 0, config.stop_at or config.steps or 0)
        self.metrics = MetricsLog(workdir.path, step, writes=hosts.is_leader())
        self.validation = validation
        validation.resume(self.metrics.kept)
        shares = range(1, config.evaluations + 1)
        self.evaluated_at = {math.ceil((config.steps or 0) * n / len(shares)) for n in shares}
        self.period = config.steps_per_rollout
        self.feed = Feed(trainer.objective, corpus, trainer.placement)
        self.writer = CheckpointWriter(
            workdir.checkpoints, config.keep_checkpoints, config.milestones
        )
        self.tracing = contextlib.ExitStack()
        self.costs: Costs | None = Costs(config)
        self.saved_at = time.monotonic()
        self.started_at = self.saved_at - elapsed_seconds
        self.rate_from = (self.saved_at, step)

    def run(self, stop: Stop | None = None) -> Line:
        """The last line of the metrics."""
        with (
            contextlib.nullcontext(stop) if stop else stop_requests() as asked,
            contextlib.closing(self.metrics),
            contextlib.closing(self.writer),
            contextlib.closing(self.feed),
            self.tracing,
            progress_bar("Training", self.last_step, self.first_step) as report,
        ):
            step = self._train(asked, report)
        if step < self.last_step:
            raise StoppedError(f"stopped and saved at step {step}; the same command resumes")
        return self.metrics.last

    def _train(self, stop: Stop, report: Report) -> int:
        config, step = self.config, self.first_step
        unread: tuple[int, Terms] | None = None
        while step < self.last_step:
            metrics = self._update(step)
            step += 1
            if unread:  # a step late, so that the devices never wait for the host
                self._record(*unread, report)
            unread = (step, metrics)
            if step % self.period and step < self.last_step:
                continue  # the next batch comes from weights that a checkpoint would not hold

            stopping, since = stop(), range(step - (step - 1) % self.period, step + 1)
            evaluating = any(n in self.evaluated_at or _due(n, config.eval_every) for n in since)
            saving = stopping or any(map(self._checkpoint_is_due, since))
            if evaluating or saving:
                self._record(*unread, report, evaluate=evaluating)
                unread = None
                saving |= self.validation.best.get("step") == step
            if saving and not (evaluating or stopping):
                # No loss has tried these weights yet, and saving them deletes an older checkpoint.
                self._require_finite(step, self.trainer.validate(self.corpus.valid, batches=1))
            if saving:
                self._save(step)
            self.writer.check()
            if stopping:
                break
        return step

    def _update(self, done: int) -> Terms:
        (rows, phase), traced = self.timeline.at(done), self.config.profile_steps
        if traced[:1] == [done + 1] and hosts.is_leader():
            self.tracing.enter_context(jax.profiler.trace(self.metrics.folder / "tensorboard"))
        with jax.profiler.StepTraceAnnotation("train", step_num=done + 1):
            metrics = self.trainer.update(self.feed.batch(done), phase.dropout, of=len(rows))
        if traced[-1:] == [done + 1]:
            jax.block_until_ready(metrics)
            self.tracing.close()
        return metrics

    def _record(self, step: int, metrics: Terms, report: Report, evaluate: bool = False) -> None:
        config = self.config
        line: Line = {"step": step}
        line |= {k: float(x) for k, x in self.trainer.placement.unreplicate(metrics).items()}
        self._require_finite(step, line)

        now, (since, since_step) = time.monotonic(), self.rate_from
        tokens = self.timeline.tokens(step)
        speed = (tokens - self.timeline.tokens(since_step)) / (now - since)
        report(step, f"loss {line['loss']:.3f}  {speed:,.0f} tokens/s")
        if step == self.first_step + 1:  # compilation is over
            self.rate_from = (now, step)
        if not (evaluate or step == self.last_step or _due(step, config.log_every)):
            return

        line |= {
            "tokens": tokens,
            "elapsed_seconds": now - self.started_at,
            "tokens_per_second": speed,
        }
        line |= self._utilisation(speed, self.timeline.at(step - 1)[1].seq_len)
        if evaluate:
            line |= self.validation.scores(self.trainer, self.corpus)
            self._require_finite(step, line)
            shown = [name for name in line if name == "loss" or name.startswith("valid_")]
            summary = ", ".join(f"{name} {line[name]:.4f}" for name in shown)
            if (theirs := config.reference.at(tokens)) is not None:
                line["reference_gap"] = line["valid_loss"] - theirs
                summary += f", {line['reference_gap']:+.4f} against {config.reference.name}"
            log.info("Step %d: %s", step, summary)
            line |= self.validation.rank(line)
        self.metrics.write(line)
        self.rate_from = (time.monotonic() if evaluate else now, step)

    def _utilisation(self, speed: float, seq_len: int) -> Line:
        devices = self.trainer.placement.devices
        per_flop = utilisation(speed, devices[0].device_kind, len(devices))
        try:
            if per_flop is not None and self.costs:
                return {"mfu": per_flop * self.costs.flops_per_token(seq_len)}
        except UserError as error:  # a user's own kernel, say, which still trains
            log.warning("No MFU is logged: %s", error)
            self.costs = None
        return {}

    def _checkpoint_is_due(self, step: int) -> bool:
        config = self.config
        overdue = 0 < 60 * config.checkpoint_minutes < time.monotonic() - self.saved_at
        if hosts.count() > 1:  # clocks differ, and asking the others makes the devices wait
            overdue = step % STEPS_BETWEEN_CLOCKS == 0 and hosts.any_host(overdue)
        chosen = step == self.last_step or step in config.milestones
        return overdue or chosen or _due(step, config.checkpoint_every)

    def _save(self, step: int) -> None:
        self.metrics.sync()
        progress = {"step": step, "elapsed_seconds": time.monotonic() - self.started_at}
        self.writer.best.step = self.validation.best.get("step")
        self.writer.save(step, self.trainer.snapshot(), progress)
        self.saved_at = time.monotonic()

    def _require_finite(self, step: int, values: Line) -> None:
        for name, value in values.items():
            if not math.isfinite(value):
                self.writer.wait()
                good = saved_steps(self.workdir.checkpoints)
                kept = f"the checkpoint of step {good[-1]} is kept" if good else "nothing was saved"
                raise DivergedError(
                    f"{name} is {value} at step {step}, so the run stopped and {kept}; "
                    "try a lower optimizer.learning_rate in a new workdir"
                )


def _due(step: int, every: int) -> bool:
    return every > 0 and step % every == 0
