PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint programs test-real test-third-party test-cluster benchmark

demo: .venv/has-base
	$(BIN)/otel-bridge show examples/recording
	$(BIN)/otel-bridge explain examples/recording

test: .venv/has-test
	$(BIN)/pytest -q -n auto

lint: .venv/has-test .venv/has-lint .venv/has-real
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Jaeger, the Collector and the Claude Code CLI, into a cache outside the checkout. Needs Go and npm.
programs:
	sh tests/backends/get-programs.sh

test-real: .venv/has-test .venv/has-real programs
	$(BIN)/pytest -q -m 'real and not third_party'

# These read recordings that may not be redistributed, from ../shared.
test-third-party: .venv/has-test .venv/has-real programs
	$(BIN)/pytest -q -n auto -m third_party

# 200,000 spans through the team stack, with kills. `test-real` has a small version.
test-cluster: .venv/has-test programs
	$(BIN)/python -m benchmarks.cluster

benchmark: .venv/has-test
	$(BIN)/python -m benchmarks

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	touch $@

.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[$*]'
	touch $@
