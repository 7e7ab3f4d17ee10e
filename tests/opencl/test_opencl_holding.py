"""Low-priority work really stops while an urgent program is busy."""

import pytest

from opencl import actors

pytestmark = pytest.mark.parametrize("level", [1, 2, 3], ids="level{}".format)


@pytest.mark.parametrize(
    ("flood", "route"),
    [
        *(("flood", route) for route in actors.ROUTES),
        ("flood_out_of_order", "both"),
        ("flood_after_an_abandoned_user_event", "both"),
        ("flood_beside_a_blocked_thread", "both"),
    ],
)
def test_flood_queued_before_the_urgent_program_started(board, flood, route, level):
    low = actors.start(board, flood, priority="low", level=level, route=route)
    actors.wait_until_flowing(low)
    urgent = actors.start_urgent(board, route=route)
    actors.wait_until_stalled(low)
    board.wait_for(low, "held")

    actors.ask(urgent, "rest")
    actors.wait_until_flowing(low)
    board.wait_for(low, "running")
    actors.ask(low, "drain")
    actors.expect_clean_exit(low)


def test_flood_queued_while_held_is_held_in_each_burst(board, level):
    urgent = actors.start_urgent(board)
    low = actors.start(board, "flood", priority="low", level=level)
    for _ in range(2):
        actors.wait_until_stalled(low)
        actors.ask(urgent, "rest")
        actors.wait_until_flowing(low)
        actors.ask(urgent, "busy")
    actors.expect_clean_exit(urgent)
    actors.ask(low, "drain")


def test_urgent_flood_runs_on_beside_a_low_one(board, level):
    low = actors.start(board, "flood", priority="low", level=level)
    urgent = actors.start(board, "flood", priority="high", level=level)
    actors.wait_until_stalled(low)
    actors.wait_until_flowing(urgent)
    for actor in urgent, low:
        actors.ask(actor, "drain")
        actors.expect_clean_exit(actor)
