"""This command runs the benchmarks and prints one Markdown table. It exits with 1 if a figure is over its limit."""

import argparse
import pkgutil
import sys
from collections.abc import Callable, Iterable
from importlib import import_module

import benchmarks
from benchmarks.figure import Figure


def main() -> int:
    known = _find_benchmarks()
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(known)} (default: all)")
    names = parser.parse_args().names or list(known)
    for name in names:
        if name not in known:
            parser.error(f"there is no benchmark {name}; choose from {', '.join(known)}")

    status = 0
    print("| What | Measured | Limit | Note |")
    print("|---|---|---|---|")
    for name in names:
        for figure in known[name]():
            print(figure.table_row(), flush=True)
            if figure.is_over_limit:
                status = 1
    return status


def _find_benchmarks() -> dict[str, Callable[[], Iterable[Figure]]]:
    """Return the function `run` of each module that has one, by the module's name."""
    known = {}
    for found in pkgutil.iter_modules(benchmarks.__path__):
        module = import_module(f"benchmarks.{found.name}")
        if hasattr(module, "run"):
            known[found.name] = module.run
    return known


if __name__ == "__main__":
    sys.exit(main())
