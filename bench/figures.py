"""The settings, results and errors that all benchmarks share."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Settings:
    rounds: int
    traces: Path | None
    armada_simulator: Path | None
    hyperqueue: Path | None
    nomad: Path | None
    baseline: Path | None


class NotGivenError(RuntimeError):
    """A measure needs a file that is not part of the project."""


@dataclass
class Figure:
    name: str
    samples: list[float]
    unit: str
    at_least: float | None = None
    at_most: float | None = None

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    @property
    def met(self) -> bool:
        too_low = self.at_least is not None and self.median < self.at_least
        return not too_low and (self.at_most is None or self.median <= self.at_most)


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def require(condition: bool, problem: str) -> None:
    if not condition:
        raise RuntimeError(problem)
