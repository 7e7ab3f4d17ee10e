"""Seeded runs of faults and orders, at random moments, among programs with all kinds of terms."""

import contextlib
import os
import random
import shutil
import signal
import time

import pytest

from cuda.cuda_harness import Puppet, needs_test_driver
from harness import until
from process.system import files

PROGRAMS, FAULTS = 6, 60
POLICIES = ["priority", "global", "nice", "fair", "oldest", "deadline", "laxity", "feedback"]
TERMS = [{}, {"share": 3}, {"limit": "40%"}, {"reserve": "10%"}, {"deadline": "5ms"}]


class Run:
    def __init__(self, board, seed):
        self.board, self.draw = board, random.Random(seed)
        self.puppets = [self.start() for _ in range(PROGRAMS)]

    def start(self):
        flags = {"priority": self.draw.randrange(2), "level": self.draw.randrange(1, 4)}
        work = self.draw.choice(["flood plain", "block", "launch 3"])
        return Puppet(self.board, "open 0", "launch 1", work, **flags, **self.draw.choice(TERMS))

    def someone(self):
        return self.draw.choice(self.puppets).program

    def some_file(self):
        return self.draw.choice([self.board.directory / "roster", *sorted(files(self.board))[:3]])

    def kill(self):
        victim = self.puppets.pop(self.draw.randrange(PROGRAMS)).program
        victim.kill()
        victim.wait()
        self.puppets.append(self.start())

    def stop(self):
        victim = self.someone()
        victim.send_signal(signal.SIGSTOP)
        time.sleep(self.draw.random() / 10)
        victim.send_signal(signal.SIGCONT)

    def scribble(self):
        if (path := self.some_file()).is_file():
            with path.open("r+b") as file:
                file.seek(self.draw.randrange(1000))
                file.write(self.draw.randbytes(self.draw.randrange(300)))

    def truncate(self):
        if (path := self.some_file()).is_file():
            os.truncate(path, self.draw.randrange(500))

    def delete_a_file(self):
        self.some_file().unlink()

    def delete_the_board(self):
        shutil.rmtree(self.board.directory, ignore_errors=True)

    def switch_policy(self):
        self.board.cede("policy", self.draw.choice(POLICIES))

    def change_terms(self):
        flag = self.draw.choice(["--priority=-3", "--priority=3", "--share=9", "--limit=60%"])
        self.board.cede("set", self.someone().pid, flag)

    def fault(self):
        faults = [self.kill, self.stop, self.scribble, self.truncate, self.delete_a_file]
        faults += [self.delete_the_board, self.switch_policy, self.change_terms]
        with contextlib.suppress(FileNotFoundError):
            self.draw.choice(faults)()
        time.sleep(self.draw.random() / 50)


@needs_test_driver
@pytest.mark.parametrize("seed", range(int(os.environ.get("CEDE_TEST_SEEDS", "2"))))
def test_survivors_get_right_results_and_find_each_other_again(board, seed):
    run = Run(board, seed)
    for _ in range(FAULTS):
        run.fault()

    assert board.cede("policy", "priority").returncode == 0
    for puppet in run.puppets:
        puppet.ask("rest")
        puppet.ask("block")
    pids = {puppet.program.pid for puppet in run.puppets}
    until(lambda: {row["pid"] for row in board.ps()} == pids, "all are on the board")
    top = Puppet(board, "open 0", "block", priority=100)
    for puppet in run.puppets:
        board.wait_for(puppet.program, "held")
    for puppet in top, *run.puppets:
        puppet.ask("rest")
        puppet.finish(warnings=FAULTS)
    assert board.ps() == []
    assert {path.name for path in files(board)} <= {"policy"}
