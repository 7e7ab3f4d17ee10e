"""The APIs on which a group can run its rows, each with kernels sized for its device."""

import functools
from collections.abc import Iterator, Sequence

import enqueue
import library
from outcome import Failure
from report import note
from rig import Rig, Seat

CALIBRATE = {"opencl": enqueue.calibrate, "cuda": library.calibrate}


def is_on(api: str, seat: Seat) -> bool:
    return seat.module == api


def each(rig: Rig, scenarios: Sequence[str]) -> Iterator[str]:
    """The APIs that work here and have a row "API SCENARIO" that is wanted."""
    for api, calibrate in CALIBRATE.items():
        if not any(rig.wants(f"{api} {scenario}") for scenario in scenarios):
            continue
        try:
            calibrate(rig)
        except Failure as cause:
            note(f"skipped the {api} rows: {cause}")
            continue
        yield api
        rig.close(functools.partial(is_on, api))
