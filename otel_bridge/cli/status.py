"""Say why traces do or do not arrive, and what to do next. Exits with 1 if something is wrong."""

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
from otel_bridge.live import spool
from otel_bridge.live.install.claude_settings import ClaudeSettings, installed_files, usual_files
from otel_bridge.live.install.hook_lines import is_ours, needed_files
from otel_bridge.live.worker.report import LOG, Report, is_running
from otel_bridge.model.errors import BridgeError
from otel_bridge.settings.folders import config_file
from otel_bridge.settings.load import Settings, saved_endpoint
from otel_bridge.views.text import clock, counted, duration, inert


class Line(NamedTuple):
    topic: str
    text: str
    remedy: str = ""
    is_fault: bool = True  # if there is a remedy


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--settings", type=Path, metavar="FILE", help="look for the hooks in this file too")
    add_delivery_arguments(parser, content=False)


def run(arguments: Namespace) -> int:
    settings, report = settings_of(arguments), Report.read(settings_of(arguments).state)
    lines = [*_hooks(settings.state, arguments.settings), *_worker(settings.state, report)]
    lines += [*_endpoints(settings, report), *_spans(settings)]
    lines += [
        Line("Settings", f"{config_file()}; content level {settings.content}"),
        Line("State", str(settings.state)),
    ]
    remedies = sorted((line for line in lines if line.remedy), key=lambda line: not line.is_fault)
    services = settings.service_name or "claude-code"
    all_well = f"All is well. Look for the service {services} in your backend (Jaeger: http://localhost:16686)."
    topic = ""
    for line in [*lines, Line("Next step", remedies[0].remedy if remedies else all_well)]:
        print(f"{line.topic if line.topic != topic else '':<12}{inert(line.text)}")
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
            for gone in {
                file for _, hook in claude.hooks() if is_ours(hook) for file in needed_files(hook) if not file.exists()
            }:
                yield Line("Hooks", f"they need {gone}, which is gone", f"Run `otel-bridge install --settings {path}`.")
    if not found:
        yield Line("Hooks", "not installed", "Run `otel-bridge install` to trace Claude Code as it runs.", False)
    for conflict in conflicts(*found):
        yield Line("Hooks", conflict, conflict, is_fault="disableAllHooks" in conflict)


def _worker(state: Path, report: Report) -> Iterator[Line]:
    if report.last_event_ns:
        ago = duration(max(time.time_ns() - report.last_event_ns, 0))
        yield Line("Last event", f"{report.last_event} at {clock(report.last_event_ns)}, {ago} ago")
    else:
        yield Line("Last event", "none yet", "Start a new Claude Code session, and send a prompt.", False)
    running, unread = is_running(state), len(spool.waiting(state))
    if running:
        yield Line("Worker", f"running as process {report.pid}, with {counted(report.open_sessions, 'open session')}")
    else:
        yield Line("Worker", "not running; the next hook starts it")
    if report.error:
        yield Line("Worker", report.error, f"Mend what stops the worker (see {state / LOG}), then `otel-bridge flush`.")
    if unread:
        yield Line("Worker", f"{counted(unread, 'event')} not read yet", "" if running else "Run `otel-bridge flush`.")
    if dropped := spool.dropped_events(state):
        text = f"{counted(dropped, 'event')} dropped at the spool's cap, or on a full disk"
        yield Line("Worker", text, "Run `otel-bridge import` to take their rounds from the transcripts.", False)
    for reason, number in report.ignored_events.items():
        yield Line("Worker", f"{counted(number, 'event')} ignored: {reason}")
    if report.damaged_rows:
        yield Line("Worker", f"{counted(report.damaged_rows, 'transcript line')} left out; {state / LOG} names them")


def _endpoints(settings: Settings, report: Report) -> Iterator[Line]:
    endpoint = settings.endpoint
    if problem := probe(endpoint, PROBE_SECONDS):
        start = "Start the backend (`docker compose up -d`)" if endpoint.is_local else "Check the backend"
        remedy = f"{start}, or name another with `otel-bridge install --endpoint URL`."
        yield Line("Endpoint", f"{endpoint.name} is not reachable: {problem}", remedy)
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
        counts = f"{balance.delivered:,} delivered, {balance.waiting:,} waiting, {balance.undeliverable:,} refused or dropped"
        move = (
            "" if name == settings.endpoint.name else f", or `otel-bridge flush --from {name}` to send them elsewhere"
        )
        remedy = f"Run `otel-bridge flush`{move}." if balance.waiting else ""
        if name:
            yield Line("Spans", f"{name}: {counts}", remedy, bool(balance.problem))
        if balance.waiting and balance.problem:
            yield Line("Spans", f"the last attempt failed: {balance.problem}")
        for index, loss in enumerate(describe_losses(balance)):
            yield Line(
                "Spans", loss, "Run `otel-bridge flush --retry-refused`." if index < len(balance.refused) else ""
            )
