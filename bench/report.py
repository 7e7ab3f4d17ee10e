"""The table on stdout and the JSON file, both brought up to date after every row."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from outcome import Failure, need
from schedulers import Scheduler

T = TypeVar("T")
COLUMNS = "{:<52} {:>10} {:>10}  {:<9} {}"


@dataclass(frozen=True)
class Target:
    limit: float
    at_least: bool = False
    floor: float | None = None  # makes it a range

    def met(self, value: float) -> bool:
        if self.floor is not None:
            return self.floor <= value <= self.limit
        return value >= self.limit if self.at_least else value <= self.limit

    def __str__(self) -> str:
        if self.floor is not None:
            return f"{self.floor:g}..{self.limit:g}"
        return f"{'>=' if self.at_least else '<='} {self.limit:g}"


def show(value: float) -> str:
    return f"{value:.{0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 3}f}"


class Report:
    def __init__(self, cede: Scheduler, peer: Scheduler | None, path: Path | None):
        self.sides = {"cede": cede, "peer": peer}
        self.peer = peer
        self.peer_name = peer.name if peer else None
        self.path = path
        self.rows: list[dict[str, object]] = []
        self.errors: set[str] = set()
        self.group = ""
        self._save()

    def begin(self, group: str, other_peer: Scheduler | None = None) -> None:
        self.group = group
        self.sides["peer"] = peer = other_peer or self.peer
        self.peer_name = peer.name if peer else None
        heading = COLUMNS.format(group.upper(), "cede", self.peer_name or "", "unit", "target")
        print(f"\n{heading}", flush=True)

    def add(
        self,
        case: str,
        unit: str,
        samples: Mapping[Scheduler, T | Failure],
        figure: Callable[[T], float],
        target: Target | None = None,
    ) -> None:
        """One row: figure(sample) for each side. A side that fails is null, with an `error`."""
        row: dict[str, object] = {"case": f"{self.group}: {case}", "unit": unit}
        row |= {"cede": None, "peer_name": self.peer_name, "peer": None}
        values, cells, errors = {}, dict.fromkeys(self.sides, ""), []
        for side, scheduler in self.sides.items():
            try:
                if scheduler and scheduler in samples:
                    row[side] = values[side] = round(figure(need(samples[scheduler])), 4)
                    cells[side] = show(values[side])
            except Failure as failure:
                cells[side] = "error"
                errors.append(str(failure))
        verdict = ""
        if target:
            row["target"] = target.limit
            if target.floor is not None:
                row["target_floor"] = target.floor
            row["met"] = "cede" in values and target.met(values["cede"])
            verdict = f"{target!s:<9} {'met' if row['met'] else 'MISSED'}"
        print(COLUMNS.format(case, *cells.values(), unit, verdict).rstrip(), flush=True)
        if errors:
            row["error"] = "; ".join(dict.fromkeys(errors))
        for error in errors:
            self.fail(error)
        self.rows.append(row)
        self._save()

    def fail(self, error: str) -> None:
        if error not in self.errors:
            self.errors.add(error)
            note(f"error: {error}")

    def _save(self) -> None:
        if self.path:
            self.path.write_text(json.dumps(self.rows, indent=1) + "\n")


def note(text: str) -> None:
    print(f"  ({text})", flush=True)
