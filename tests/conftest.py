"""These fixtures isolate every test from the machine, and start backends for the tests that want one."""

import os
import signal
from contextlib import closing

import pytest
from hypothesis import HealthCheck, settings

from otel_bridge.delivery.database import Database
from otel_bridge.faults import guard
from tests.support.agent_programs import AgentPrograms, path_without_agents
from tests.support.backends import Collector, Jaeger
from tests.support.colleagues import Colleague
from tests.support.live import Installed, Stepped, kill_worker
from tests.support.sink import Sink

# Properties get the same examples in every run, and no deadline, so that a busy machine fails none.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

_PREFIXES_OF_VARIABLES = ("OTEL", "XDG_", "CLAUDE", "ANTHROPIC", "CODEX", "GEMINI", "OPENCODE")


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """Give the test a scratch home, so that it sees no settings, history or state of whoever runs it."""
    folder = tmp_path_factory.mktemp("home")
    for name in list(os.environ):
        if name.startswith(_PREFIXES_OF_VARIABLES) or name in ("TRACEPARENT", "COLUMNS", "NO_COLOR"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("USERPROFILE", str(folder))
    monkeypatch.setenv("OTELBRIDGE_HOME", str(folder / "bridge"))
    monkeypatch.setenv("TZ", "UTC")
    monkeypatch.setattr("otel_bridge.sources.claude_code.live.conflicts.MANAGED_FOLDER", folder / "managed")
    monkeypatch.setenv("GEMINI_CLI_SYSTEM_SETTINGS_PATH", str(folder / "managed" / "gemini.json"))
    yield folder
    kill_worker(folder / "bridge" / "state")


@pytest.fixture(scope="session", autouse=True)
def no_agent_of_the_machine(tmp_path_factory):
    """Take the machine's own agents off the PATH, since `install` and `status` would run them for their versions."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", path_without_agents(tmp_path_factory.mktemp("path")))
        patch.delenv("VIRTUAL_ENV", raising=False)  # an Agent SDK in it counts as an installed agent
        yield


@pytest.fixture(scope="session", autouse=True)
def signals_reach_children():
    """A background job or `nohup` ignores these signals, and the programs that the tests start would inherit that."""
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        if signal.getsignal(number) is signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)


@pytest.fixture(autouse=True)
def agent_programs(tmp_path_factory, monkeypatch):
    """Put the agents that the test means on the PATH."""
    programs = AgentPrograms(tmp_path_factory.mktemp("agents"))
    monkeypatch.setenv("PATH", str(programs.folder), prepend=os.pathsep)
    return programs


@pytest.fixture(autouse=True)
def swallowed(monkeypatch):
    """Fail the test if the guard kept a fault from the host. A test that plants a fault clears this list."""
    faults = []
    monkeypatch.setattr(guard, "listeners", [faults.append])
    yield faults
    if faults:
        raise faults[0]


@pytest.fixture(autouse=True)
def no_outbox_is_moved_aside(request, home, monkeypatch):
    """An outbox that is taken for damaged fails the test, in this process or in the home of another."""
    if "outbox_may_be_moved_aside" in request.fixturenames:
        yield
        return

    moved = []
    move_aside = Database._move_aside

    def note_and_move_aside(database):
        moved.append(database.path)
        move_aside(database)

    monkeypatch.setattr(Database, "_move_aside", note_and_move_aside)
    yield
    moved += home.rglob("outbox-damaged-*")
    assert moved == [], "an outbox was moved aside as damaged"


@pytest.fixture
def outbox_may_be_moved_aside():
    """A test that damages an outbox on purpose asks for this fixture."""


@pytest.fixture(autouse=True)
def project(home, monkeypatch):
    """Change to an empty folder, in which `install` and `status` look for a project's settings."""
    (home / "project").mkdir()
    monkeypatch.chdir(home / "project")
    return home / "project"


@pytest.fixture
def installed(home, sink):
    """Install the hooks in the scratch home, with the sink as their endpoint."""
    return Installed(home, "--endpoint", sink.url)


@pytest.fixture
def colleague(tmp_path_factory):
    """Make a second home, whose name needs quotes in a shell."""
    with closing(Colleague(tmp_path_factory.mktemp("a colleague's home"))) as made:
        yield made


@pytest.fixture
def worker(installed):
    """Run the worker in this process, one step at a time."""
    with Stepped(installed) as stepped:
        yield stepped


@pytest.fixture
def sink():
    """Run an OTLP backend whose answers the test can script."""
    with Sink() as running:
        yield running


@pytest.fixture
def jaeger(tmp_path):
    """Run the real Jaeger."""
    with Jaeger(tmp_path / "jaeger") as running:
        yield running


@pytest.fixture
def collector(tmp_path, jaeger):
    """Run the real Collector, which forwards to Jaeger."""
    with Collector(tmp_path / "collector", JAEGER_ADDRESS=jaeger.grpc_address) as running:
        yield running


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    return _fail_if_skipped_in_ci(report)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    report = yield
    return _fail_if_skipped_in_ci(report)


def _fail_if_skipped_in_ci(report):
    if report.skipped and os.environ.get("CI") and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"no test may skip in CI: {report.longrepr}"
    return report
