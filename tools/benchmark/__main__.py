"""`python -m tools.benchmark`: Markdown on stdout, progress on stderr."""

import argparse
import json
import sys
import tempfile
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

from tools import benchmark, zoo
from tools.benchmark import machine, measure
from tools.benchmark.cases import Case, inference_cases
from tools.benchmark.process import BenchmarkError
from tools.benchmark.runtimes import RUNTIMES
from tools.benchmark.tables import LEGEND, Table, markdown

MEASUREMENTS: dict[str, Callable[[list[Case], argparse.Namespace], list[Table]]] = {
    "latency": lambda cases, options: measure.latency(cases, options.rounds),
    "startup": lambda cases, options: measure.startup(cases, options.starts),
}


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tools.benchmark", description=benchmark.__doc__)
    for flag, names in ("--models", zoo.NAMES), ("--runtimes", RUNTIMES), ("--tables", MEASUREMENTS):
        summary = f"any of {', '.join(names)} (default: all)"
        parser.add_argument(flag, nargs="+", choices=names, default=list(names), metavar="NAME", help=summary)
    parser.add_argument("--threads", nargs="+", type=count, default=[1, 2], metavar="N", help="default: 1 2")
    parser.add_argument("--rounds", type=count, default=12, metavar="N", help="latency rounds (default: 12)")
    parser.add_argument("--starts", type=count, default=3, metavar="N", help="cold starts (default: 3)")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every sample to this file")
    return parser.parse_args(arguments)


def main(arguments: list[str] | None = None) -> None:
    options = parse(arguments)
    runtimes = [runtime for name, runtime in RUNTIMES.items() if name in options.runtimes]
    setup = machine.describe(runtimes)
    print(*(f"- {key}: {value}" for key, value in setup.items()), "", LEGEND, sep="\n", flush=True)

    tables = []
    with tempfile.TemporaryDirectory() as folder:
        cases: list[Case] = []
        for model in options.models:
            cases += inference_cases(model, options.threads, runtimes, Path(folder))
        for name in options.tables:
            for table in MEASUREMENTS[name](cases, options):
                print(f"\n{markdown(table)}", flush=True)
                tables.append(asdict(table))
    if options.json:
        options.json.write_text(json.dumps({"setup": setup, "tables": tables}) + "\n")


if __name__ == "__main__":
    try:
        main()
    except BenchmarkError as error:
        sys.exit(str(error))
    except ModuleNotFoundError as error:
        sys.exit(f"{error}: build Lite, and install requirements/peers.txt")
