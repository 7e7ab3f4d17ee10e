import pytest

pytest.register_assert_rewrite("cuda_harness")
