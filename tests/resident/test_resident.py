"""The resident executor: its protocol on host threads, or on a real card if CEDE_TEST_GPU is 1."""

import csv
import ctypes.util
import json
import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from cuda.cuda_harness import ON_GPU, driver_env, needs_gpu, needs_test_driver
from harness import BUILD, SANITIZE, sanitizer_options, until

BUILT = BUILD / "tests/resident"
CASES = [
    "grids plans wide_plans",
    "failures time_outs bad_input later_sources later_options",
    "loops nests overruns failing_loops",
    "idling modesty default_stream",
    "suspension",
    "signals lost_signals",
]

both_ways = pytest.mark.parametrize("hooked", [False, True], ids=["linked", "run"])
needs_nvrtc = pytest.mark.skipif(
    bool(SANITIZE) or not ctypes.util.find_library("nvrtc"), reason="needs NVRTC"
)


@pytest.fixture
def environment(tmp_path):
    env = driver_env() | {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    if not ON_GPU:
        env["LD_LIBRARY_PATH"] = f"{BUILT / 'driver'}:{BUILT / 'nvrtc'}"
    env |= sanitizer_options(tsan="atexit_sleep_ms=0")
    return env


@pytest.fixture
def run(board, environment):
    def run(program, *words, hooked=False, **variables):
        start = board.start if hooked else board.start_bare
        result = start(BUILT / f"resident-{program}", *words, env=environment | variables).finish()
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run


@both_ways
def test_random_flows_match_the_serial_executor(run, hooked):
    totals = json.loads(run("random", 1 + 6 * hooked, 4, hooked=hooked))
    assert totals["hits"] and totals["prefixes"] and totals["passes"]


def test_random_flows_on_many_workers(run):
    run("random", 20, 12 if ON_GPU else 2, TEST_ALL_WORKERS="1")


@both_ways
@pytest.mark.parametrize("cases", CASES)
def test_cases(run, cases, hooked):
    run("cases", *cases.split(), hooked=hooked)


def test_more_than_the_window_the_ring_and_the_arena_hold(run):
    run("cases", "streaming", "large_batches", "moves")


@needs_test_driver
@pytest.mark.parametrize("resident", ["1", "2"])
def test_blocks_that_are_not_resident_cause_no_deadlock(run, resident):
    run("random", 30, 2, TEST_RESIDENT_THREADS=resident, TEST_ALL_WORKERS="1")
    run("cases", "loops", "nests", "suspension", "signals", TEST_RESIDENT_THREADS=resident)


@pytest.mark.parametrize(
    ("case", "level"),
    [
        ("endless_loop", 1),
        ("endless_loop", 2),
        pytest.param("endless_loop", 3, marks=needs_gpu),
        pytest.param("endless_task", 3, marks=needs_gpu),
    ],
)
def test_a_pause_stops_the_kernel(board, environment, case, level):
    program = board.start(BUILT / "resident-cases", case, env=environment, level=level)

    def state():
        program.send("")
        return program.read()

    until(lambda: state() == "running", "it runs")
    assert board.cede("pause", program.pid).returncode == 0
    until(lambda: all(state() == "still" for _ in range(5)), "it stops")
    assert board.cede("resume", program.pid).returncode == 0
    until(lambda: state() == "running", "it goes on")
    result = program.finish()
    assert result.returncode == 0, result.stderr


@both_ways
@pytest.mark.parametrize("case", ["stuck", "stuck_in_loop"])
def test_a_task_that_never_returns_is_named(run, environment, tmp_path, case, hooked):
    # The watchdog copies words that workers may be storing, and the kernel is never joined.
    (known := tmp_path / "known").write_text("race:run_copy\nthread:run_resident\n")
    environment["TSAN_OPTIONS"] += f":suppressions={known}"
    run("cases", case, hooked=hooked)


def test_a_long_loop_or_a_held_flow_does_not_time_out(run):
    run("cases", "slow_but_alive")


def test_time_spent_preempted_hardly_counts_in_a_wait(tmp_path):
    here, program = Path(__file__).parent, tmp_path / "waiting"
    folders = [f"-I{here / name}" for name in ("driver", "../../src", "../../include")]
    build = ["c++", "-std=c++17", "-w", *folders, here / "waiting.cpp", "-o", program]
    subprocess.run([*build, "-O1"], check=True)
    lines = subprocess.check_output([program], text=True).splitlines()
    # The limit is 1000 polls, and a minute's preemption counts as 250.
    assert lines == ["ready 500", "ready 500", "late 1002", "late 753"]


def test_a_trace_has_each_block_and_value(board, environment, tmp_path):
    path = tmp_path / "trace.csv"
    words = ["trace", "-o", path, "--", BUILT / "resident-cases", "traced"]
    result = board.cede(*words, env=environment)
    assert result.returncode == 0, result.stderr
    with path.open() as file:
        rows = [row for row in csv.DictReader(file) if row["multiprocessor"]]
    blocks = [row for row in rows if row["kind"] == "task"]
    names = Counter(row["name"] for row in blocks)
    assert names == {"SET": 2, "COLLATZ": 8, "ADD": 8 * 20, "NUMBER": 2 * 40000}
    assert len({row["multiprocessor"] for row in blocks}) > 1
    values = {int(row["pass"]): float(row["value"]) for row in rows if row["name"] == "value"}
    assert values == dict(enumerate([3, 10, 5, 16, 8, 4, 2, 1]))


@needs_gpu
def test_threads_of_a_block_work_together(run):
    run("cases", "cooperation")


@needs_gpu
def test_a_fault_is_reported(run):
    run("cases", "fault")


@needs_gpu
@pytest.mark.parametrize(("name", "error_max"), [("cg", 2e-8), ("attention", 1e-4)])
def test_examples(board, environment, name, error_max):
    if not (program := BUILD / f"bench/resident-{name}").exists():
        pytest.skip("needs nvcc and CEDE_BENCH_PEERS")
    result = board.start_bare(program, env=environment).finish()
    assert result.returncode == 0, result.stderr
    errors = [float(error) for error in re.findall(r"error: (.*)", result.stdout)]
    assert errors and all(error < error_max for error in errors)


@needs_nvrtc
def test_a_later_source_resets_no_variable(run):
    stand_in = {"LD_LIBRARY_PATH": str(BUILT / "driver"), "TEST_TASKS": "- CEDE_X(0, count_up)"}
    run("cases", "variables", **({} if ON_GPU else stand_in))


@needs_nvrtc
def test_the_compilers_messages_name_the_users_lines(run):
    run("cases", "compile", **({} if ON_GPU else {"LD_LIBRARY_PATH": str(BUILT / "driver")}))


@needs_test_driver
def test_compiled_code_is_kept_on_disk(run, tmp_path):
    def build(source, **variables):
        return run("cases", "cache", TEST_SOURCE=source, **variables).strip()

    assert [build("// a"), build("// a")] == ["compiled", "found"]
    (kept,) = (tmp_path / "cache/cede").iterdir()
    whole = kept.read_bytes()
    for damaged in (b"", whole[:-9], whole[:-9] + b"?" + whole[-8:], b"\xff" * 24 + whole[24:]):
        kept.write_bytes(damaged)
        assert [build("// a"), build("// a")] == ["compiled", "found"]

    assert build("// b") == build("// a", TEST_OPTION="-DN=1") == "compiled"
    assert build('# include "a.h"') == build('# include "a.h"') == "compiled"
    assert build("// a", XDG_CACHE_HOME=str(kept)) == "compiled"
