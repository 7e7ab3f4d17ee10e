"""The benchmarks' arithmetic, on runs whose true figures are known."""

import pytest

import control
import deadlines
import serving
import shares
from report import Target
from schedulers import Scheduler


def test_a_split_weighs_each_program_by_its_own_speed():
    division = shares.Division(alone=[1000, 10], together=[600, 2], accounted=[0.61, 0.17])
    assert division.percent(0) == pytest.approx(60)
    assert division.split(0) == pytest.approx(75)
    assert division.accounting_error() == pytest.approx(-3)


def test_a_job_misses_by_its_own_period():
    responses = {20: [19, 21, 5], 50: [30]}
    assert deadlines.missed_percent(responses) == 25
    assert deadlines.worst_response(responses) == pytest.approx(1.05)


def test_delays_come_from_the_steps():
    obedient = [0.999, 1.003, 1.107, 1.108]
    assert control.delays(obedient, [1.0, 1.1]) == ([pytest.approx(3)], [pytest.approx(7)])
    deaf = [0.9995 + step / 1000 for step in range(200)]
    assert control.delays(deaf, [1.0, 1.1])[0] == [pytest.approx(99.5)]


def test_training_is_not_credited_with_work_outside_the_span():
    """Half a step falls on each side, and one whole step is done in the 2 s left free."""
    base = serving.Base(rate=1, served={"busy_s": [8]}, step_s=1)
    run = serving.Run(base, {"span": [10, 20]}, steps=[8.5, 9.5, 15, 20.5, 21.5])
    assert run.time_left_used() == pytest.approx(0.5)


def test_a_range_has_two_ends():
    assert [Target(77, floor=73).met(value) for value in (72, 75, 78)] == [False, True, False]


def test_terms_follow_a_prefix_s_own_flags():
    scheduler = Scheduler("cede", batch=("cede", "run", "--level=1", "--"), takes_terms=True)
    assert scheduler.prefix(False, ["--share=3"]) == ("cede", "run", "--level=1", "--share=3", "--")
