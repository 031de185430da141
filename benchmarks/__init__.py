"""These benchmarks measure speed and memory, as ratios within one run.

Each makes its own data, and has a function `run() -> Iterable[Figure]`. `python -m benchmarks [NAME...]` runs them.
"""
