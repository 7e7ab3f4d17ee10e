"""`cede run`: its settings, its failures, and what it leaves to the program."""

import os
import re
import signal

import pytest

from harness import CEDE, HOOK, PATIENCE_S, foreign
from opencl import actors
from process.system import BYSTANDER, only_line

VARIABLES = {"CEDE_PRIORITY": "low", "CEDE_NAME": "by-variable", "CEDE_LEVEL": "1"}


def settings(board, *words, env=None):
    """The priority, name and level of an actor started by `cede run WORDS actor`."""
    actors.bare_answers()
    actor = board.start_bare(CEDE, "run", *words, actors.ACTOR, env=env)
    actors.ask(actor, "work 1")
    (row,) = board.ps()
    actors.expect_clean_exit(actor)
    return row["priority"], row["name"], row["level"]


@pytest.mark.parametrize(
    ("words", "env", "expected"),
    [
        ("--", {}, (0, "actor", 3)),
        ("", {}, (0, "actor", 3)),
        ("--priority low --name x --level 1 --", {}, (-10, "x", 1)),
        ("--priority=High --level=auto --", {}, (10, "actor", 3)),
        ("--priority -3 --", {}, (-3, "actor", 3)),
        ("--", VARIABLES, (-10, "by-variable", 1)),
        ("--priority normal --name by-flag --level 2 --", VARIABLES, (0, "by-flag", 2)),
        ("--priority 7 --", {"CEDE_PRIORITY": "nonsense"}, (7, "actor", 3)),
    ],
    ids=str,
)
def test_settings(board, words, env, expected):
    assert settings(board, *words.split(), env=env) == expected


def test_level_out_of_reach_is_a_ceiling(board):
    actor = board.start(*actors.meddled("nvidia"), actors.ACTOR, env=foreign(), level=3)
    actors.ask(actor, "work 1")
    assert board.wait_for(actor, "idle")["level"] == 2
    assert "level 2" in only_line(actor.finish().stderr)


def test_children_inherit_the_settings(board):
    flags = ["--priority=high", "--name=job", "--level=1", "--"]
    shell = ["sh", "-c", '"$0"; exit']
    assert settings(board, *flags, *shell, env=foreign()) == (10, "job", 1)


def test_nested_run_overrides_only_what_it_names(board):
    outer = ["--priority=low", "--name=outer", "--"]
    assert settings(board, *outer, CEDE, "run", "--priority=4", "--") == (4, "outer", 3)


@pytest.mark.parametrize("nesting", [[], [CEDE, "run", "--"]], ids=["once", "nested"])
@pytest.mark.parametrize(
    ("variable", "value"), [("LD_PRELOAD", "libm.so.6"), ("OPENCL_LAYERS", "/their/layer.so")]
)
def test_existing_libraries_are_kept(board, variable, value, nesting):
    theirs = [*filter(None, [foreign().get(variable)]), value]
    env = foreign() | {variable: ":".join(theirs)}
    result = board.start(*nesting, "printenv", variable, env=env).finish()
    assert (result.returncode, result.stderr) == (0, "")
    assert sorted(re.split("[: ]", result.stdout.strip())) == sorted([*theirs, str(HOOK)])


@pytest.mark.parametrize(
    ("words", "env", "status", "cause"),
    [
        ("run --frobnicate -- true", {}, 125, "--frobnicate"),
        ("run --priority urgent -- true", {}, 125, "urgent"),
        ("run --priority 3x -- true", {}, 125, "3x"),
        ("run --priority 99999999999999999999 -- true", {}, 125, "99999999999999999999"),
        ("run --priority", {}, 125, "--priority"),
        pytest.param(f"run --name {'x' * 5000} -- true", {}, 125, "name", id="long name"),
        ("run --level 0 -- true", {}, 125, "level"),
        ("run --level 4 -- true", {}, 125, "level"),
        ("run -- true", {"CEDE_PRIORITY": "urgent"}, 125, "CEDE_PRIORITY"),
        ("run -- true", {"CEDE_LEVEL": "best"}, 125, "CEDE_LEVEL"),
        ("run", {}, 125, "program"),
        ("run --priority low --", {}, 125, "program"),
        ("run -- /etc/passwd", {}, 126, "/etc/passwd"),
        ("run -- /etc", {}, 126, "/etc"),
        ("run -- no-such-program", {}, 127, "no-such-program"),
        ("run -- /no/such/program", {}, 127, "/no/such/program"),
    ],
    ids=str,
)
def test_own_failure_is_one_line(board, words, env, status, cause):
    result = board.cede(*words.split(), env=env)
    assert (result.returncode, result.stdout) == (status, "")
    assert cause.lower() in only_line(result.stderr).lower()


def test_arguments_pid_and_status_are_the_programs_own(board):
    arguments = ["--help", "--priority=x", "--", "two words", ""]
    script = 'printf "%s\\n" $$ "$@"; exit 42'
    shell = board.start("sh", "-c", script, "sh", *arguments, env=foreign())
    result = shell.finish()
    assert (result.returncode, result.stdout.splitlines()) == (42, [str(shell.pid), *arguments])


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGALRM, signal.SIGPIPE], ids=str)
def test_signal_ends_the_program_itself(board, number):
    actor = actors.start(board, "work 1")
    actor.send_signal(number)
    assert actor.wait(PATIENCE_S) == -number


def test_signal_masks_and_dispositions_are_as_bare(board):
    def signals(program):
        program.send("started")
        program.read()
        with open(f"/proc/{program.pid}/status") as status:
            return re.findall(r"Sig(?:Blk|Ign|Cgt):.*", status.read())

    assert signals(board.start(BYSTANDER)) == signals(board.start_bare(BYSTANDER)) != []


def test_relative_board_survives_a_change_of_directory(board, tmp_path):
    env = foreign() | {"CEDE_DIR": os.path.relpath(board.directory)}
    elsewhere = tmp_path / "a/b/c/d/e/f/g/h"
    elsewhere.mkdir(parents=True)
    assert settings(board, "--", "env", f"--chdir={elsewhere}", env=env) == (0, "actor", 3)
