"""Say why traces do or do not arrive, and what to do next. Exits with 1 if something is wrong."""

import shlex
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from otel_bridge.cli.arguments import add_delivery_arguments, settings_of
from otel_bridge.cli.delivery_report import describe_losses
from otel_bridge.cli.install import PROBE_SECONDS, conflicts, count_hooks
from otel_bridge.delivery.outbox import Outbox
from otel_bridge.delivery.transport import probe
from otel_bridge.hook import spool
from otel_bridge.hook.launcher_files import HOOK, WORKER, gone_for_the_worker, launcher_folder
from otel_bridge.install.hook_lines import is_ours, needed_files
from otel_bridge.model.errors import BridgeError
from otel_bridge.settings.folders import HOME_VARIABLE, config_file
from otel_bridge.settings.load import Settings, saved_endpoint
from otel_bridge.sources.claude_code.live.settings_file import ClaudeSettings, installed_files, usual_files
from otel_bridge.sources.claude_common import SERVICE
from otel_bridge.views.text import clock, counted, duration, escape_controls
from otel_bridge.worker.status import LOG, WorkerStatus, is_running


class Line(NamedTuple):
    topic: str
    text: str
    remedy: str = ""
    is_fault: bool = True  # if there is a remedy


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--settings", type=Path, metavar="FILE", help="look for the hooks in this file too")
    add_delivery_arguments(parser, content=False)


def run(arguments: Namespace) -> int:
    settings = settings_of(arguments)
    report = WorkerStatus.read(settings.state)
    lines = [*_hooks(settings.state, arguments.settings), *_worker(settings.state, report)]
    lines += [*_endpoints(settings, report), *_spans(settings)]
    lines += [
        Line("Settings", f"{config_file()}; content level {settings.content}"),
        Line("State", str(settings.state)),
    ]
    remedies = sorted((line for line in lines if line.remedy), key=lambda line: not line.is_fault)
    jaeger = " (Jaeger: http://localhost:16686)" if settings.endpoint.is_local else ""
    all_well = f"Look for the service {settings.service_name or SERVICE} in your backend{jaeger}."
    topic = ""
    for line in [*lines, Line("Next step", remedies[0].remedy if remedies else all_well)]:
        print(f"{line.topic if line.topic != topic else '':<12}{escape_controls(line.text)}")
        topic = line.topic
    return int(any(line.is_fault for line in remedies))


def _hooks(state: Path, named: Path | None) -> Iterator[Line]:
    found = []
    for path in dict.fromkeys(
        [*usual_files().values(), *installed_files(state), *([named.absolute()] if named else [])]
    ):
        try:
            claude = ClaudeSettings(path)
        except BridgeError as error:
            yield Line("Hooks", str(error), f"Mend {path}; Claude Code ignores it as it is.")
            continue
        if (counts := count_hooks(claude, original=True)).total():
            found.append(claude)
            yield Line("Hooks", f"installed in {path} ({counts['ours']} of ours, {counts['wrapped']} wrapped)")
            yield from _launcher(state, claude)
    if not found:
        yield Line("Hooks", "not installed", "Run `otel-bridge install` to trace Claude Code as it runs.", False)
    for conflict in conflicts(*found):
        yield Line("Hooks", conflict, conflict, is_fault="disableAllHooks" in conflict)


def _launcher(state: Path, claude: ClaudeSettings) -> Iterator[Line]:
    remedy = f"Run `otel-bridge install --settings {shlex.quote(str(claude.path))}`."
    needed = {file for _, hook in claude.hooks() if is_ours(hook) for file in needed_files(hook)}
    gone = {file for file in needed if not file.exists()}
    for script in needed - gone:
        if script.name == HOOK and script.parent.resolve() != launcher_folder(state).resolve():
            text = f"they use the state folder {script.parents[1]}, so the lines below are not about them"
            yield Line("Hooks", text, f"Set {HOME_VARIABLE} as it was at the time of `install`. Or: {remedy}")
            return
    try:
        gone.update(gone_for_the_worker(state))
    except OSError:
        gone.add(launcher_folder(state) / WORKER)
    for file in sorted(gone):
        yield Line("Hooks", f"they need {file}, which is gone", remedy)


def _worker(state: Path, report: WorkerStatus) -> Iterator[Line]:
    if report.last_event_ns:
        ago = duration(max(time.time_ns() - report.last_event_ns, 0))
        yield Line("Last event", f"{report.last_event} at {clock(report.last_event_ns)}, {ago} ago")
    else:
        yield Line("Last event", "none yet", "Start a new Claude Code session, and send a prompt.", False)
    running = is_running(state)
    unread = len(spool.waiting(state))
    if running:
        yield Line("Worker", f"running as process {report.pid}, with {counted(report.open_sessions, 'open session')}")
    else:
        yield Line("Worker", "not running; the next hook starts it")
    if report.error:
        yield Line("Worker", report.error, f"Mend what stops the worker (see {state / LOG}), then `otel-bridge flush`.")
    if unread:
        yield Line("Worker", f"{counted(unread, 'event')} not read yet", "" if running else "Run `otel-bridge flush`.")
    dropped, last_ns = spool.dropped_events(state)
    if dropped:
        causes = "over the spool's cap, on a full disk, or while the package was gone"
        text = f"{counted(dropped, 'event')} dropped ({causes}), the last at {clock(last_ns)}"
        yield Line("Worker", text, "Run `otel-bridge import` to take their rounds from the transcripts.", False)
    for reason, number in report.ignored_events.items():
        yield Line("Worker", f"{counted(number, 'event')} ignored: {reason}")
    if report.damaged_rows:
        yield Line("Worker", f"{counted(report.damaged_rows, 'transcript line')} left out; {state / LOG} names them")


def _endpoints(settings: Settings, report: WorkerStatus) -> Iterator[Line]:
    endpoint = settings.endpoint
    problem = probe(endpoint, PROBE_SECONDS)
    if endpoint.is_local and "refused" in problem:
        remedy = (
            "Start the backend (`docker compose up -d`), or name another with `otel-bridge install --endpoint URL`."
        )
        yield Line("Endpoint", f"{endpoint.name} is not reachable: {problem}", remedy)
    elif problem:
        remedy = (
            "Check the backend, or mend the settings with `otel-bridge install --endpoint URL --header NAME=VALUE`."
        )
        yield Line("Endpoint", f"{endpoint.name} takes no spans: {problem}", remedy)
    else:
        yield Line("Endpoint", f"{endpoint.name} is reachable")
    used = report.endpoint if is_running(settings.state) and report.endpoint else saved_endpoint(config_file()).name
    if used != endpoint.name and installed_files(settings.state):
        remedy = "Run `otel-bridge install` to save this endpoint, since hooks see no OTEL_* variable."
        yield Line("Endpoint", f"but hooks send to {used}", remedy, False)


def _spans(settings: Settings) -> Iterator[Line]:
    with closing(Outbox(settings.state, settings.endpoint.name)) as outbox:
        balances = outbox.balances() if settings.state.exists() else {}
    if not balances:
        yield Line("Spans", "none yet")
    for name, balance in balances.items():
        counts = f"{balance.delivered:,} delivered, {balance.waiting:,} waiting"
        counts += f", {balance.undeliverable:,} refused or dropped"
        is_current = name == settings.endpoint.name
        move = "" if is_current else f", or `otel-bridge flush --from {name}` to send them elsewhere"
        remedy = f"Run `otel-bridge flush`{move}." if balance.waiting else ""
        if name:
            yield Line("Spans", f"{name}: {counts}", remedy, bool(balance.problem))
        if balance.waiting and balance.problem:
            yield Line("Spans", f"the last attempt failed: {balance.problem}")
        for index, loss in enumerate(describe_losses(balance)):
            if index < len(balance.refused):
                yield Line("Spans", loss, "Mend the cause, then run `otel-bridge flush --retry-refused`.")
            else:  # they are gone from the outbox, and stay counted
                yield Line("Spans", loss, "If rounds are missing, run `otel-bridge import --again`.", False)
