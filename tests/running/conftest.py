"""These fixtures start `otel-bridge run` around a stand-in for Claude Code."""

import os
import sys
from pathlib import Path

import pytest

from tests.running.jobs import TRACEPARENT, Job
from tests.support.places import ROOT


@pytest.fixture
def stand_in(agent_programs):
    """Make `claude` the stand-in. As with the real one, its process has that name."""
    script = Path(__file__).with_name("stand_in.py")
    python = os.path.realpath(sys.executable)
    path = agent_programs.script("claude", "")
    imports = os.pathsep.join([str(ROOT), *sys.path])
    variables = f'PYTHONHOME="{sys.base_prefix}" PYTHONPATH="{imports}"'
    path.write_text(f'#!/bin/bash\n{variables} exec -a claude "{python}" "{script}" "$@"\n')
    return path


@pytest.fixture
def start(project, sink):
    """Return a function that starts a job whose endpoint is the sink, unless its variables say otherwise."""

    def start_job(command, *flags, prefix=(), **variables):
        outside_ci = {name: value for name, value in os.environ.items() if name not in ("GITHUB_ACTIONS", "GITLAB_CI")}
        environment = outside_ci | {"OTEL_EXPORTER_OTLP_ENDPOINT": sink.url, "TRACEPARENT": TRACEPARENT} | variables
        return Job(flags, command, environment, project, prefix)

    return start_job


@pytest.fixture
def run(start):
    """Return a function that runs a job to its end."""

    def run_job(*arguments, **variables):
        with start(*arguments, **variables) as job:
            return job.result()

    return run_job
