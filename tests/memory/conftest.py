import pytest

pytest.register_assert_rewrite("memory.puppets")
