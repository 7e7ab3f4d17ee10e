import pytest

pytest.register_assert_rewrite("check_harness")
