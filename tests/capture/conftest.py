import pytest

pytest.register_assert_rewrite("capture_harness")
