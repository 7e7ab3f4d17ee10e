"""NVIDIA's Multi-Process Service as a peer. The daemon is private: only programs that are given
its pipe directory find it, and the card's compute mode stays as it is."""

import contextlib
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass

from outcome import Failure
from remote import SLACK_S
from rig import Rig
from schedulers import Scheduler

CONTROL = "nvidia-cuda-mps-control"


@dataclass
class Daemon:
    rig: Rig
    prefix: tuple[str, ...]

    def scheduler(self) -> Scheduler:
        """Priority 1 is below normal."""
        urgent, batch = ((*self.prefix, f"CUDA_MPS_CLIENT_PRIORITY={n}") for n in (0, 1))
        return Scheduler("mps", urgent, batch)

    def ask(self, command: str) -> str:
        return self.rig.output(CONTROL, [*self.prefix, CONTROL], CONTROL, f"{command}\n")

    def check_in_use(self) -> None:
        """A program that cannot reach the daemon runs without it, and says nothing."""
        if not any(word.isdigit() for word in self.ask("get_server_list").split()):
            raise Failure("the MPS daemon has started no server")


def is_installed() -> bool:
    return bool(shutil.which(CONTROL))


@contextlib.contextmanager
def daemon(rig: Rig) -> Iterator[Daemon]:
    directory = rig.scratch / "mps"
    directory.mkdir(exist_ok=True)
    names = ["CUDA_MPS_PIPE_DIRECTORY", "CUDA_MPS_LOG_DIRECTORY"]
    started = Daemon(rig, ("env", *(f"{name}={directory}" for name in names)))
    try:  # the daemon would keep a pipe open
        command, null = [*started.prefix, CONTROL, "-d"], subprocess.DEVNULL
        subprocess.run(command, stdin=null, stdout=null, stderr=null, timeout=SLACK_S, check=True)
    except subprocess.SubprocessError as error:
        raise Failure(f"cannot start MPS: {error}") from error
    try:
        yield started
    finally:
        rig.close(lambda seat: seat.scheduler.name == "mps")  # it waits for its clients
        started.ask("quit")
