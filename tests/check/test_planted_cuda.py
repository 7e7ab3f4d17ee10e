"""The same for CUDA: on the test driver, or on a real card if CEDE_TEST_GPU is 1."""

import pytest
from check_harness import cases, check, env_for, expect_fault_and_clean_twin, suite

from harness import foreign

CASES = cases("cuda")


@pytest.fixture(autouse=True)
def own_cache(board, tmp_path):
    board.env["XDG_CACHE_HOME"] = str(tmp_path)


@pytest.mark.parametrize("name", CASES)
def test_case(board, name):
    expect_fault_and_clean_twin(board, "cuda", name, CASES[name])


@pytest.mark.parametrize(
    ("name", "depth"), [("write_past_end", "red_zones"), ("fill_then_graph", "api_only")]
)
def test_the_summary_gives_the_depth(board, name, depth):
    report, _ = check(board, suite("cuda"), name, "good", env=env_for("cuda"))
    assert {key: count for key, count in report["launches"].items() if count} == {depth: 1}


def test_a_finding_says_what_and_where(board):
    report, _ = check(board, suite("cuda"), "write_past_odd_size", "bad", env=env_for("cuda"))
    (finding,) = report["findings"]
    assert [finding["by"][key] for key in ("kernel", "launch", "argument")] == ["bump", 0, 0]
    assert finding["offset_bytes"] == finding["allocation"]["size_bytes"] == 4004
    assert finding["allocation"]["call"] == "cuMemAlloc"


@pytest.mark.parametrize(("flags", "value"), [([], "1"), (["--keep-caching"], "")])
def test_pytorch_caching(board, flags, value):
    script = "echo $PYTORCH_NO_CUDA_MEMORY_CACHING"
    _, result = check(board, "sh", "-c", script, flags=flags, env=foreign())
    assert result.stdout == f"{value}\n"
