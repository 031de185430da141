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
            print(_table_row(figure), flush=True)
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


def _table_row(figure: Figure) -> str:
    value = f"{figure.value:.2f}" if abs(figure.value) < 10 else f"{figure.value:,.0f}"
    limit = "" if figure.limit is None else f"{figure.limit:g} {figure.unit}"
    if figure.is_over_limit:
        limit += " MISSED"
    return f"| {figure.what} | {value} {figure.unit} | {limit} | {figure.note} |"


if __name__ == "__main__":
    sys.exit(main())
