# This workflow has not run on GitHub yet. `.ci/run` itself has run only on Debian, and nothing has run on macOS.
name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/setup-go@v5
        with:
          go-version: stable
          cache: false
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - uses: mamba-org/setup-micromamba@v2
      - name: Keep the real programs between runs
        uses: actions/cache@v4
        with:
          path: ~/.cache/otel-bridge-tests
          key: programs-${{ hashFiles('tests/backends/get-programs.sh', 'tests/backends/*/go.*', 'tests/backends/*/*.go') }}
      # Some tests run programs in their own network or PID namespace, which Ubuntu allows only to root by default.
      - name: Allow user namespaces
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run

  macos:
    runs-on: macos-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: make test
