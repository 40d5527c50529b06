"""Damages the tests' models, and reports whatever ends in neither a result nor a useful LiteError."""

import argparse
import math
import sys
from pathlib import Path

from tools.fuzz import campaign, corpus, trial
from tools.fuzz.cases import Cases
from tools.fuzz.formats import FORMATS


def main() -> int:
    options = _parser().parse_args()
    if options.gather or not options.corpus.exists():
        corpus.gather(options.corpus)
    seeds = range(options.seed, options.seed + (options.cases or 1 << 62))
    seconds = 60 * (options.minutes or (math.inf if options.cases else 1))
    are_clean = [_fuzz(name, options.corpus, seeds, seconds) for name in options.formats]
    return 0 if all(are_clean) else 1


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m tools.fuzz", description=__doc__)
    parser.add_argument("formats", nargs="+", choices=list(FORMATS))
    parser.add_argument("--minutes", type=float, help="of CPU time for each format (default: 1)")
    parser.add_argument("--seed", type=int, default=0, help="of the first case; the others count up from it")
    parser.add_argument("--cases", type=int, help="stop after this many")
    parser.add_argument("--corpus", type=Path, default=corpus.FOLDER, help="holds a folder of files a format")
    parser.add_argument("--gather", action="store_true", help="make the corpus anew, by running the tests")
    return parser


def _fuzz(name: str, folder: Path, seeds: range, seconds: float) -> bool:
    samples = corpus.load(folder / name)
    if not samples:
        sys.exit(f"{folder / name} holds no files. Make them with --gather.")
    cases = Cases(name, samples)
    tally = campaign.run(lambda seed: trial.outcome(cases[seed], seed), seeds, seconds, campaign.Limits())
    for cause, found in sorted(tally.seeds.items(), key=lambda item: -len(item[1])):
        path = folder.parent / "findings" / f"{name}-{found[0]}.model"
        cases[found[0]].save(path)
        print(f"== {len(found)} x {cause}\n{tally.details[cause]}")
        print(f"The file is {path}. Again: python -m tools.fuzz {name} --seed {found[0]} --cases 1\n")
    count = tally.outcomes.total()
    shares = ", ".join(f"{outcome} {n / count:.1%}" for outcome, n in tally.outcomes.most_common())
    minutes, causes = tally.cpu_seconds / 60, len(tally.seeds)
    print(f"{name}: {count} cases in {minutes:.2f} CPU minutes, {causes} causes; {shares}", flush=True)
    return not tally.seeds


if __name__ == "__main__":
    sys.exit(main())
