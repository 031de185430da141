"""Runs the benchmarks and prints one Markdown table. Exits 1 if a figure is over its limit."""

import argparse
import pkgutil
import sys
from importlib import import_module

import benchmarks

modules = (
    import_module(f"benchmarks.{each.name}")
    for each in pkgutil.iter_modules(benchmarks.__path__)
    if each.name != "__main__"
)
known = {module.__name__.rpartition(".")[2]: module.run for module in modules if hasattr(module, "run")}
parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(known)} (default: all)")
names = parser.parse_args().names or known
if unknown := set(names) - set(known):
    parser.error(f"there is no benchmark {min(unknown)}; choose from {', '.join(known)}")

missed = False
print("| What | Measured | Limit | Note |\n|---|---|---|---|")
for name in names:
    for what, value, unit, limit, note in known[name]():
        is_over = limit is not None and value > limit
        missed |= is_over
        shown = f"{value:.2f}" if abs(value) < 10 else f"{value:,.0f}"
        bound = "" if limit is None else f"{limit:g} {unit}" + " MISSED" * is_over
        print(f"| {what} | {shown} {unit} | {bound} | {note} |", flush=True)
sys.exit(missed)
