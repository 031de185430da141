"""Speed and memory, as ratios within one run. Each module makes its own data and has `run() -> Iterable[Figure]`."""
