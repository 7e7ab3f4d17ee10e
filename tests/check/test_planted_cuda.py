"""The same for CUDA: on the test driver, or on a real card if CEDE_TEST_GPU is 1."""

import pytest
from check_harness import cases, check, env_for, expect_clean_twins, expect_fault, suite

from cuda.cuda_harness import ON_GPU
from harness import BUILD, foreign

CASES = cases("cuda")
PYTORCH = BUILD / "tests/check/libc10_cuda.so"


@pytest.fixture(autouse=True)
def own_cache(board, tmp_path):
    board.env["XDG_CACHE_HOME"] = str(tmp_path)


@pytest.mark.parametrize("flags", [[], ["--no-instrument"]], ids=str)
def test_no_twin_is_flagged(board, flags):
    expect_clean_twins(board, "cuda", CASES, flags)


@pytest.mark.parametrize("name", CASES)
def test_case(board, name):
    expect_fault(board, "cuda", name, CASES[name])


@pytest.mark.parametrize(
    "name",
    [name for name in CASES if name.startswith(("write_", "kernel_then", "kernels_overlap"))],
)
def test_case_without_instrumenting(board, name):
    expect_fault(board, "cuda", name, CASES[name], ["--no-instrument"])


def test_an_instrumented_kernel_names_the_block_and_the_line(board):
    command = suite("cuda"), "load_past_end", "bad"
    report, result = check(board, *command, env=env_for("cuda"))
    (finding,) = report["findings"]
    source = {"file": "take.cu", "line": 12, "block": [4095, 0, 0], "thread": [0, 0, 0]}
    assert source.items() <= finding["source"].items() and finding["offset_bytes"] == 16384
    assert (finding["by"]["argument"], finding["by"]["access"]) == (1, "read")
    assert report["launches"]["instrumented"] == 1
    assert "take.cu:12" in result.stderr and "in block 4095,0,0, thread 0,0,0" in result.stderr


@pytest.mark.parametrize("name", ["write_past_end", "fill_then_graph"])
@pytest.mark.parametrize(
    ("flags", "depth"),
    [
        ([], "instrumented"),
        (["--no-instrument"], "red_zones"),
        (["--no-instrument", "--instrument"], "instrumented"),
        (["--instrument", "--no-instrument"], "red_zones"),
        (["--launch", "9"], "filtered_out"),
    ],
)
def test_the_summary_gives_the_depth(board, name, flags, depth):
    report, _ = check(board, suite("cuda"), name, "good", flags=flags, env=env_for("cuda"))
    assert {key: count for key, count in report["launches"].items() if count} == {depth: 1}


@pytest.mark.parametrize(("name", "count"), [("write_past_end", 0), ("write_past_odd_size", 1)])
def test_a_kernel_that_is_given_unwritten_bytes_is_counted(board, name, count):
    report, _ = check(board, suite("cuda"), name, "good", env=env_for("cuda"))
    assert (report["errors"], report["given_unwritten"]) == (0, count)


def test_a_finding_says_what_and_where(board):
    report, _ = check(board, suite("cuda"), "write_past_odd_size", "bad", env=env_for("cuda"))
    assert len(report["findings"]) == (2 if ON_GPU else 1)  # instrumented, the read is seen too
    for finding in report["findings"]:
        assert [finding["by"][key] for key in ("kernel", "launch", "argument")] == ["bump", 0, 0]
        assert finding["offset_bytes"] == finding["allocation"]["size_bytes"] == 4004
        assert finding["allocation"]["call"] == "cuMemAlloc"


@pytest.mark.parametrize(("flags", "value"), [([], "1"), (["--keep-caching"], "")])
def test_pytorch_caching(board, flags, value):
    script = "echo $PYTORCH_NO_CUDA_MEMORY_CACHING"
    _, result = check(board, "sh", "-c", script, flags=flags, env=foreign())
    assert result.stdout == f"{value}\n"


def test_pytorch_may_allocate_and_free_while_it_captures(board):
    name, env = "write_past_temporary_in_graph", {"PLANTED_PYTORCH": str(PYTORCH)}
    expect_fault(board, "cuda", name, CASES[name], env=env)
    expect_clean_twins(board, "cuda", [name], env=env)


def test_no_other_program_may(board):
    env = env_for("cuda") | {"PLANTED_PYTORCH": "libm.so.6"}
    _, result = check(board, suite("cuda"), "write_past_temporary_in_graph", "good", env=env)
    assert result.returncode == 3 and "cuMemAlloc" in result.stderr


def test_a_failure_without_pytorchs_cache_gets_a_hint(board):
    env = env_for("cuda")
    env |= {"LD_PRELOAD": f"{env.get('LD_PRELOAD', '')} {PYTORCH}"}
    for flags in [], ["--keep-caching"]:
        _, result = check(board, suite("cuda"), "leak", "none", "good", flags=flags, env=env)
        assert (result.returncode, "give --keep-caching" in result.stderr) == (2, not flags)
