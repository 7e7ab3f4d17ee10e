import pytest

pytest.register_assert_rewrite("trace_harness")
