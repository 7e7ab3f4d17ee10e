import pytest

pytest.register_assert_rewrite("ptx_harness", "ptx_interpreter")


@pytest.fixture(scope="session")
def plain_ptx(tmp_path_factory):
    from ptx_harness import nvcc

    return nvcc("plain.cu", tmp_path_factory.mktemp("ptx") / "plain.ptx", "-ptx", "-lineinfo")
