"""The driver's end of worker.py's protocol."""

import contextlib
import json
import os
import queue
import signal
import subprocess
import sys
import threading
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from jobs import Figures
from outcome import Failure
from worker import REPLY

LOAD_TIMEOUT_S = 150  # imports from a cold disk, compilers, autotuners
SLACK_S = 20  # beyond the time that a command is meant to take

# A training job needs about 14 GB while it warms up, and a run may have nine workers that load it.
LOADS_AT_ONCE: defaultdict[str, threading.Semaphore] = defaultdict(lambda: threading.Semaphore(3))


@dataclass
class Reply:
    times: list[float] = field(default_factory=list)  # on the monotonic clock
    latencies_us: list[float] = field(default_factory=list)
    results: list[str] = field(default_factory=list)
    figures: Figures = field(default_factory=dict)
    error: str = ""


class Worker:
    """Starts without waiting. Once it has ended or hung, every command raises that Failure."""

    def __init__(self, name: str, prefix: Sequence[str], module: str, env: Mapping[str, str]):
        self.name = name
        self.replies: queue.SimpleQueue[Reply | None] = queue.SimpleQueue()
        self.loads: dict[str, Reply] = {}
        self.imported = False
        self.failure: Failure | None = None
        self.process = subprocess.Popen(
            [*prefix, sys.executable, Path(__file__).with_name("worker.py"), module],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=env,
            start_new_session=True,
        )
        threading.Thread(target=self._listen, daemon=True).start()

    def wait_for_imports(self) -> None:
        if not self.imported:
            self.imported = True
            self._receive("start-up", LOAD_TIMEOUT_S)

    def load(self, job: str) -> None:
        if job not in self.loads:
            self.wait_for_imports()
            with LOADS_AT_ONCE[job]:
                self.loads[job] = self._ask(f"load {job}", LOAD_TIMEOUT_S)
        if error := self.loads[job].error:
            raise Failure(f"{self.name} cannot load {job}: {error}")

    def serve(self, job: str, seconds: float) -> Reply:
        self.load(job)
        return self._ask(f"serve {job} {seconds}", seconds + SLACK_S)

    def repeat(self, job: str, start: float, period: float, seconds: float) -> Reply:
        self.load(job)
        return self._ask(f"repeat {job} {start} {period} {seconds}", 2 * seconds + SLACK_S)

    def call(self, function: str, *numbers: float, seconds: float = 0) -> Figures:
        self.wait_for_imports()
        command = " ".join(map(str, ["call", function, *numbers]))
        return self._ask(command, seconds + SLACK_S).figures

    def flood(self, job: str) -> None:
        self.load(job)
        self._ask(f"flood {job}", SLACK_S)

    def stop(self) -> Reply:
        return self._ask("stop", SLACK_S)

    def leave(self) -> None:
        """Ends it as a program normally ends."""
        assert self.process.stdin
        self.process.stdin.close()
        if self.wait() is None:
            self.kill()
            self.wait()

    def kill(self) -> None:
        if self.process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)

    def wait(self) -> int | None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(SLACK_S)
        return self.process.returncode

    def _listen(self) -> None:
        assert self.process.stdout
        for line in self.process.stdout:
            _, marked, fields = line.partition(REPLY.encode())
            if marked and line.endswith(b"\n"):
                self.replies.put(Reply(**json.loads(fields)))
        self.replies.put(None)

    def _ask(self, command: str, timeout_s: float) -> Reply:
        assert self.process.stdin
        if self.failure:
            raise self.failure
        with contextlib.suppress(BrokenPipeError):  # _receive tells how it ended
            os.write(self.process.stdin.fileno(), f"{command}\n".encode())
        return self._receive(f"`{command}`", timeout_s)

    def _receive(self, activity: str, timeout_s: float) -> Reply:
        try:
            if reply := self.replies.get(timeout=timeout_s):
                return reply
            fate = f"ended with status {self.wait()}"
        except queue.Empty:
            fate = f"was silent for {timeout_s:.0f} s"
        self.kill()
        self.wait()
        self.failure = Failure(f"{self.name} {fate} in {activity}")
        raise self.failure
