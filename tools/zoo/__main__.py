"""`python -m tools.zoo [names]`: fill the cache and print where everything is."""

import argparse

from tools import zoo


def main() -> None:
    files = {"photo": zoo.photo, "labels": zoo.labels}
    known = [*zoo.NAMES, *files]
    parser = argparse.ArgumentParser(prog="python -m tools.zoo", description=zoo.__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(known)} (default: all)")
    names = parser.parse_args().names or known
    if unknown := [name for name in names if name not in known]:
        parser.error(f"unknown: {', '.join(unknown)}; choose from {', '.join(known)}")
    for name in names:
        print(f"{name:20}{files[name]() if name in files else zoo.path(name)}", flush=True)


if __name__ == "__main__":
    main()
