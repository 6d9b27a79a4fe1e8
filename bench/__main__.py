"""Measures berth against its targets. Exits with 1 if one is missed."""

import argparse
import os
import sys

from bench.measures import MEASURES, Figure

CORES = 2


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def describe(figure: Figure) -> str:
    spread = f"{number(min(figure.samples))} to {number(max(figure.samples))}"
    line = f"{figure.name:<34}{number(figure.median):>9} {figure.unit:<11}{spread:<22}"
    for word, target in (("at least", figure.at_least), ("at most", figure.at_most)):
        if target:
            line += f"{word} {number(target)}: {'met' if figure.met else 'MISSED'}"
    return line.rstrip()


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("--only", choices=MEASURES, action="append", help="can be repeated")
    parser.add_argument("--rounds", type=int, default=5, help="default: 5")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")

    # The targets are for two cores, shared by server, agent, jobs and this client.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
    print(f"{'MEASURE':<34}{'MEDIAN':>9} {'':<11}{'RANGE':<22}TARGET")
    met = True
    for name in arguments.only or MEASURES:
        try:
            for figure in MEASURES[name](arguments.rounds):
                print(describe(figure), flush=True)
                met &= figure.met
        except RuntimeError as problem:
            print(f"{name}: not measured: {problem}", flush=True)
            met = False
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
