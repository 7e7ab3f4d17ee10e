"""Drives the programs of puppet.h, on PoCL and on the CUDA test driver or a real card."""

from pathlib import Path

import pytest

from cuda.cuda_harness import driver_env
from harness import BUILD, CEDE

MIB = 1 << 20
OUT_OF_MEMORY = {"cuda": 2, "opencl": -4}
each_api = pytest.mark.parametrize("api", OUT_OF_MEMORY)


def program(api):
    return BUILD / f"tests/memory/memory-{api}"


def api_env(api):
    return driver_env() if api == "cuda" else {}


class Puppet:
    def __init__(self, board, api, process, opened=True):
        self.board, self.api, self.process = board, api, process
        self.ask("pid")
        # Read before a driver starts, since that may cut variables up where they lie.
        pairs = Path(f"/proc/{process.pid}/environ").read_bytes().decode().split("\0")
        self.environment = dict(pair.split("=", 1) for pair in pairs if pair)
        if opened:
            self.ask("open")

    def answer(self):
        return [int(word) for word in self.process.read().split()]

    def ask(self, *commands):
        """Returns the last one's numbers."""
        for command in commands:
            self.process.send(command)
            numbers = self.answer()
        return numbers

    def gets(self, mib, kind="plain"):
        """False if it is refused with the API's out-of-memory error."""
        (status,) = self.ask(f"take {kind} {mib}")
        assert status in (0, OUT_OF_MEMORY[self.api])
        return status == 0

    def sibling(self, *prefix, api=None, env=None):
        """Another process of its job."""
        api = api or self.api
        env = self.environment | (env or {})
        return Puppet(self.board, api, self.board.start_bare(*prefix, program(api), env=env))

    def nested(self, *flags):
        return self.sibling(CEDE, "run", *flags, "--")

    def finish(self):
        result = self.process.finish()
        assert (result.returncode, result.stdout, result.stderr) == (0, "", "")

    def kill(self):
        self.process.kill()
        self.process.wait()


def start(board, api, env=None, opened=True, **flags):
    process = board.start(program(api), env=api_env(api) | (env or {}), **flags)
    return Puppet(board, api, process, opened)


def start_bare(board, api):
    return Puppet(board, api, board.start_bare(program(api), env=api_env(api)))


def charges(board):
    """The MiB that each process has on each device, in rising order."""
    return sorted(row["memory_bytes"] / MIB for row in board.ps())


def charged(board):
    return sum(charges(board))
