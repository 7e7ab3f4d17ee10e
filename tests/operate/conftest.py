import shutil
import tempfile
from pathlib import Path

import pytest

from harness import Board

pytest.register_assert_rewrite("operate.workers", "operate.servers")


@pytest.fixture
def place():
    """A directory that other users can enter, with a path short enough for sockets."""
    path = Path(tempfile.mkdtemp(prefix="cede-", dir="/tmp"))
    path.chmod(0o755)
    yield path
    shutil.rmtree(path)


@pytest.fixture
def board(place):
    board = Board(place / "board")
    yield board
    board.close()
