"""metrics.jsonl, and its mirror for TensorBoard."""

import json
import os
import time
from pathlib import Path
from typing import Any

from tensorboard.compat.proto import event_pb2, summary_pb2
from tensorboard.summary.writer.record_writer import RecordWriter

from lm_zoo.storage import write_whole

Line = dict[str, Any]


def read_metrics(workdir: Path) -> list[Line]:
    path = workdir / "metrics.jsonl"
    lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []  # a kill may cut the last
    return [json.loads(line) for line in lines if line.endswith(b"}") and b"\0" not in line]


class MetricsLog:
    """Opens at a checkpoint's step and forgets later ones, so that each step is logged once."""

    def __init__(self, workdir: Path, step: int) -> None:
        kept = [line for line in read_metrics(workdir) if line["step"] <= step]
        self.last: Line = kept[-1] if kept else {}
        write_whole(workdir / "metrics.jsonl", "".join(map(_serialise, kept)).encode())
        self._file = (workdir / "metrics.jsonl").open("a")

        board = workdir / "tensorboard"
        board.mkdir(exist_ok=True)
        for stale in board.glob("events.out.tfevents.*.lm-zoo"):
            stale.unlink()
        self._events = RecordWriter(
            (board / f"events.out.tfevents.{time.time_ns()}.lm-zoo").open("wb")
        )
        self._write_event(file_version="brain.Event:2")
        # Tells a TensorBoard that is already watching to forget what it has read.
        self._write_event(session_log=event_pb2.SessionLog(status=event_pb2.SessionLog.START))
        for line in kept:
            self._mirror(line)

    def write(self, line: Line) -> None:
        self.last = line
        self._file.write(_serialise(line))
        self._file.flush()
        self._mirror(line)
        self._events.flush()

    def sync(self) -> None:
        """Before a checkpoint: the steps that it covers will never be logged again."""
        os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()
        self._events.close()

    def _mirror(self, line: Line) -> None:
        scalar = summary_pb2.Summary.Value
        values = [scalar(tag=name, simple_value=x) for name, x in line.items() if name != "step"]
        self._write_event(step=line["step"], summary=summary_pb2.Summary(value=values))

    def _write_event(self, **content: Any) -> None:
        self._events.write(event_pb2.Event(wall_time=time.time(), **content).SerializeToString())


def _serialise(line: Line) -> str:
    return json.dumps(line) + "\n"
