"""The subcommands that print: help, ps, doctor and demo."""

import json
import re
import subprocess
import unicodedata

import pytest

from harness import CEDE, PATIENCE_S
from opencl import actors
from process.system import only_line

SUBCOMMANDS = {
    "run": ["--priority", "--name", "--level", "CEDE_PRIORITY"],
    "ps": ["--json", "--wide"],
    "top": ["--interval"],
    "set": ["--priority", "--share", "--limit", "--reserve", "--deadline"],
    "pause": ["PID|NAME"],
    "resume": ["PID|NAME"],
    "policy": ["--at-once", "--custom"],
    "serve": ["--listen", "--socket", "/metrics"],
    "doctor": [],
    "demo": [],
}


def output(board, *words):
    """What a subcommand prints, which must be valid UTF-8."""
    result = subprocess.run([CEDE, *words], env=board.env, capture_output=True, timeout=PATIENCE_S)
    assert (result.returncode, result.stderr) == (0, b"")
    return result.stdout.decode()


@pytest.mark.parametrize("subcommand", SUBCOMMANDS)
def test_help(board, subcommand):
    assert re.search(rf"^ +{subcommand}\b", output(board, "--help"), re.M)
    text = output(board, subcommand, "--help")
    for word in f"cede {subcommand}", *SUBCOMMANDS[subcommand]:
        assert word in text


@pytest.mark.parametrize("words", ["frobnicate", "ps --frob", "doctor --frob", "demo --frob"])
def test_unknown_word_is_one_line(board, words):
    result = board.cede(*words.split())
    assert (result.returncode, result.stdout) == (2, "")
    assert words.split()[-1] in only_line(result.stderr)


def test_ps_without_a_board(board):
    assert json.loads(output(board, "ps", "--json")) == []
    assert str(board.directory) in only_line(board.cede("ps").stderr)


def test_ps_table_has_a_line_for_each_program(board):
    idle = actors.start(board, "work 1", name="trainer", priority="low")
    board.wait_for(idle, "idle")
    busy = actors.start_urgent(board, name="server")
    _heading, *lines = output(board, "ps").splitlines()
    rows = [set(line.split()) for line in lines]
    assert len(rows) == 2
    assert any({str(idle.pid), "trainer", "idle"} <= row for row in rows)
    assert any({str(busy.pid), "server", "running"} <= row for row in rows)
    assert len({row["device"] for row in board.ps()}) == 1


def test_ps_table_has_the_terms_that_are_set(board):
    def columns(*flags):
        heading, *lines = output(board, "ps", *flags).splitlines()
        return dict(zip(heading.split(), lines[0].split(), strict=False)), lines[0]

    actors.start(board, "work 1", name="plain")
    found, line = columns()
    assert not {"SHARE", "LIMIT", "RESERVE", "DEADLINE", "CAP"} & found.keys()
    assert len(line) <= 100
    terms = {"share": "75", "limit": "12.5%", "reserve": "0.1%", "deadline": "20ms"}
    actors.start(board, "work 1", name="full", priority=1, memory="1536 mb", **terms)
    found, line = columns()
    assert found.items() >= {(flag.upper(), text) for flag, text in terms.items()}
    assert found["CAP"] == "1.5G"
    found, line = columns("--wide")
    assert found["API"] == "opencl" and board.ps()[0]["device"] in line


@pytest.mark.parametrize(
    ("name", "is_kept"),
    [
        ('a "quoted\\" %s%n', True),
        ("añejo 模型", True),
        ("a\nb\r\tc", False),
        ("a\x1b[2J\x07\x7f\x9b", False),
        ("a\udcff\udcc3", False),  # bytes that are not UTF-8
        ("a" + "模" * 42, False),  # a table may shorten these, but not inside a character
        ("ab" + "模" * 41, False),
    ],
    ids=["quotes", "unicode", "newlines", "escapes", "invalid", "long", "long-shifted"],
)
def test_ps_prints_any_name_as_text(board, name, is_kept):
    actors.start(board, "work 1", name=name)
    (row,) = json.loads(output(board, "ps", "--json"))
    table = output(board, "ps")
    assert [c for c in table if unicodedata.category(c) == "Cc"] == ["\n", "\n"]
    assert row["name"].startswith("a")
    if is_kept:
        assert row["name"] == name
        assert name in table


def test_doctor_gives_the_level_of_the_opencl_device(board):
    assert re.search(r"(?is)opencl.*level 3", output(board, "doctor"))


def test_doctor_names_an_unusable_board(board):
    board.directory.write_text("")
    result = board.cede("doctor")
    assert re.search(rf"{board.directory}.*Not a directory", result.stdout + result.stderr)


def test_demo_draws_three_bars(board):
    result = board.cede("demo")
    assert result.returncode == 0, result.stderr
    assert len(re.findall(r"(?m)^.*[#█▉▊▋▌▍▎▏].*$", result.stdout)) == 3, result.stdout
