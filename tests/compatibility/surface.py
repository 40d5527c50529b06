"""Adds today's names to the promised ones. Run `python -m tests.compatibility.surface` for a release."""

import re
from pathlib import Path

from tests.compatibility import c_surface, python_surface
from tools.api import INTERNAL

FOLDER = Path(__file__).parent
FACTS = {
    "python": python_surface.names,
    "commands": python_surface.commands,
    "ops": python_surface.ops,
    "header": c_surface.header,
    "kernels": c_surface.kernels,
}
# Members that only Lite's other packages use, and the constructors of what only Lite makes.
_INTERNAL = re.compile(
    rf"""lite\.({"|".join(INTERNAL)})\b
    |lite\.(CompiledOp|CpuInfo|FitEvent|LayerReport|Memory\w+|Model|\w+Description|Node\w+|Plan|PreprocessInfo
        |QuantizationReport|Server|Tensor|debug\.[A-Z]\w+)\ (needs|takes)""",
    re.VERBOSE,
)


def path_of(part):
    return FOLDER / "promised" / f"{part}.txt"


def promised(part):
    return set(path_of(part).read_text().splitlines())


def main():
    for part, facts in FACTS.items():
        new = {fact for fact in facts() if not _INTERNAL.match(fact)}
        path_of(part).write_text("".join(f"{fact}\n" for fact in sorted(promised(part) | new)))


if __name__ == "__main__":
    main()
