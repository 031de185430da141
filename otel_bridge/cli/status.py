"""Say why traces do or do not arrive, and what to do next. Exits with 1 if something is wrong."""

import re
import shlex
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from otel_bridge.archive.database import ArchiveError, ArchiveFile
from otel_bridge.archive.reading import ArchiveReader
from otel_bridge.archive.tidying import MEGABYTE
from otel_bridge.cli.arguments import ALL_AGENTS, add_delivery_arguments, command_environment, flags_of
from otel_bridge.cli.delivery_report import describe_losses, describe_warnings
from otel_bridge.cli.hook_arguments import (
    PROBE_SECONDS,
    add_live_agent_argument,
    agent_flag,
    live_agents,
    named_file,
)
from otel_bridge.cli.settings_report import describe_settings, settings_of_hooks, variables_from_agents
from otel_bridge.delivery.balance import Balance
from otel_bridge.delivery.outbox import Outbox
from otel_bridge.delivery.transport import probe
from otel_bridge.extension.live import Live
from otel_bridge.hook import spool
from otel_bridge.install.inventory import installed_files
from otel_bridge.install.shared_launcher import finds_launcher, shared_state
from otel_bridge.install.survey import HookSurvey, Installation, survey_hooks
from otel_bridge.settings.endpoint import HELD_PREFIX
from otel_bridge.settings.folders import HOME_VARIABLE, state_folder
from otel_bridge.settings.load import Settings, load_settings
from otel_bridge.sources.registry import load_source
from otel_bridge.views.text import clock, counted, duration, escape_controls, listed
from otel_bridge.worker.status import LOG, WorkerStatus, is_running

_TOPIC_WIDTH = 12
# The second is how Windows says it.
_NOBODY_LISTENS = re.compile("Connection refused|actively refused")


class StatusLine(NamedTuple):
    """Holds one line of the output. The first fault, or else the first advice, becomes the next step."""

    topic: str
    text: str
    fault: str = ""  # what to do about something that keeps spans from arriving
    advice: str = ""  # what to do about something that is no fault


def add_arguments(parser: ArgumentParser) -> None:
    add_live_agent_argument(parser, ALL_AGENTS)
    parser.add_argument("--settings", type=Path, metavar="FILE", help="look for the hooks in this file too")
    add_delivery_arguments(parser, content=False)


def run(arguments: Namespace) -> int:
    environment = command_environment()
    surveys = _surveys(arguments, state_folder())
    traced = [survey.live for survey in surveys if survey.installations]
    given = variables_from_agents(traced)
    settings = load_settings(environment | given, **flags_of(arguments))
    worker = WorkerStatus.read(settings.state)

    lines: list[StatusLine] = []
    wanted = traced or _agents_in_use(surveys)
    for survey in surveys:
        lines += _hook_lines(survey, is_wanted=survey.live in wanted)
    if any(installation.is_shared for survey in surveys for installation in survey.installations):
        lines += _shared_hook_lines(settings.state)
    lines.append(_last_event_line(worker, traced))
    lines += _worker_lines(settings.state, worker)
    balances = _read_balances(settings)
    lines += _endpoint_lines(settings, balances, traced)
    lines += _span_lines(settings, balances)
    lines.append(_archive_line(settings))
    lines += [StatusLine("Settings", text) for text in describe_settings(settings, traced)]
    lines.append(StatusLine("State", str(settings.state)))

    faults = [line.fault for line in lines if line.fault]
    advice = [line.advice for line in lines if line.advice]
    steps = [*faults, *advice, _where_to_look(settings, traced)]
    _print([*lines, StatusLine("Next step", steps[0])])
    return 1 if faults else 0


def _surveys(arguments: Namespace, state: Path) -> list[HookSurvey]:
    named = {}
    if file := named_file(arguments):
        live, path = file
        named[live.name] = path
    return [survey_hooks(live, state, named.get(live.name)) for live in live_agents(arguments.agent or [ALL_AGENTS])]


def _agents_in_use(surveys: list[HookSurvey]) -> list[Live]:
    """Return the agents that have a history on this machine, or all if none has."""
    agents = [survey.live for survey in surveys]
    return [live for live in agents if any(path.exists() for path in load_source(live.name).history())] or agents


def _print(lines: list[StatusLine]) -> None:
    last_topic = ""
    for line in lines:
        heading = "" if line.topic == last_topic else line.topic
        print(f"{heading:<{_TOPIC_WIDTH}}{escape_controls(line.text)}")
        last_topic = line.topic


def _where_to_look(settings: Settings, traced: list[Live]) -> str:
    service = settings.service_name or listed((live.name for live in traced), "or")
    jaeger = " (Jaeger: http://localhost:16686)" if settings.endpoint.may_be_local_jaeger else ""
    return f"Look for the service {service} in your backend{jaeger}."


def _hook_lines(survey: HookSurvey, *, is_wanted: bool) -> Iterator[StatusLine]:
    """Describe one agent's hooks. The troubles of an agent that the user has no wish to trace are only named."""
    live = survey.live
    for path, reason in survey.unusable.items():
        fault = f"Fix {path}; {live.title} cannot use it as it is." if is_wanted or path in survey.recorded else ""
        yield StatusLine("Hooks", reason, fault=fault)
    for installation in survey.installations:
        yield from _installation_lines(live, installation)
    if not survey.installations:
        advice = f"Run `otel-bridge install{agent_flag(live.name)}` to trace {live.title} as it runs."
        yield StatusLine("Hooks", f"{live.title}: not installed", advice=advice if is_wanted else "")
    if not is_wanted:
        return
    for conflict in survey.conflicts:
        step = _how_to_reinstall(live, conflict.fixed_by_install) if conflict.fixed_by_install else conflict.message
        yield StatusLine("Hooks", conflict.message, fault=step if conflict.stops_tracing else "", advice=step)


def _how_to_reinstall(live: Live, path: Path) -> str:
    return f"Run `otel-bridge install{agent_flag(live.name)} --settings {shlex.quote(str(path))}`."


def _installation_lines(live: Live, installation: Installation) -> Iterator[StatusLine]:
    ours, wrapped = installation.counts
    counts = ", ".join(filter(None, [f"{ours} of ours", f"{wrapped} wrapped", installation.remark]))
    place = f"through the plugin {installation.plugin}" if installation.plugin else f"in {installation.path}"
    yield StatusLine("Hooks", f"{live.title}: installed {place} ({counts})")
    reinstall = _how_to_reinstall(live, installation.path)
    if installation.other_state is not None:
        text = f"they use the state folder {installation.other_state}, so the lines below are not about them"
        yield StatusLine(
            "Hooks", text, fault=f"Set {HOME_VARIABLE} as it was at the time of `install`. Or: {reinstall}"
        )
    for path in installation.missing:
        yield StatusLine("Hooks", f"they need {path}, which is gone", fault=reinstall)


def _shared_hook_lines(state: Path) -> Iterator[StatusLine]:
    """Check that the hooks of a project, a plugin or an administrator reach our state folder."""
    used = shared_state(live_agents([ALL_AGENTS]))
    if used.resolve() != state.resolve():
        text = f"shared hooks use the state folder {used}, so the lines below are not about them"
        fault = f"Set {HOME_VARIABLE} as it was at the time of `install`, or run `otel-bridge install` again."
        yield StatusLine("Hooks", text, fault=fault)
    elif not finds_launcher(used):
        fault = "Put `otel-bridge` on the agent's PATH, or run `otel-bridge install`."
        yield StatusLine("Hooks", "shared hooks cannot find otel-bridge, so they do nothing", fault=fault)


def _last_event_line(worker: WorkerStatus, traced: list[Live]) -> StatusLine:
    if not worker.last_event_ns:
        titles = listed((live.title for live in traced), "or")
        notes = [live.hookless_sessions for live in traced if live.hookless_sessions]
        text = "; ".join(["none yet", *notes])
        return StatusLine("Last event", text, advice=f"Start a new {titles} session, and send a prompt.")
    agent = f" from {worker.last_agent}" if worker.last_agent else ""
    ago = duration(max(time.time_ns() - worker.last_event_ns, 0))
    return StatusLine("Last event", f"{worker.last_event}{agent} at {clock(worker.last_event_ns)}, {ago} ago")


def _worker_lines(state: Path, worker: WorkerStatus) -> Iterator[StatusLine]:
    running = is_running(state)
    if running:
        sessions = counted(worker.open_sessions, "open session")
        yield StatusLine("Worker", f"running as process {worker.pid}, with {sessions}")
    else:
        yield StatusLine("Worker", "not running; the next hook starts it")
    if worker.error:
        fault = f"Fix what stops the worker (see {state / LOG}), then run `otel-bridge flush`."
        yield StatusLine("Worker", worker.error, fault=fault)
    if unread := len(spool.waiting(state)):
        fault = "" if running else "Run `otel-bridge flush`."
        yield StatusLine("Worker", f"{counted(unread, 'event')} not read yet", fault=fault)

    dropped, last_ns = spool.dropped_events(state)
    if dropped:
        causes = "over the spool's cap, on a full disk, or while the package was gone"
        text = f"{counted(dropped, 'event')} dropped ({causes}), the last at {clock(last_ns)}"
        yield StatusLine("Worker", text, advice="Run `otel-bridge import` to take their rounds from the transcripts.")
    for reason, number in worker.ignored_events.items():
        yield StatusLine("Worker", f"{counted(number, 'event')} ignored: {reason}")
    if worker.damaged_rows:
        lines = counted(worker.damaged_rows, "transcript line")
        yield StatusLine("Worker", f"{lines} left out; {state / LOG} names them")


def _endpoint_lines(settings: Settings, balances: dict[str, Balance], traced: list[Live]) -> Iterator[StatusLine]:
    endpoint = settings.endpoint
    if endpoint.problem:
        yield StatusLine("Endpoint", endpoint.problem, fault="Correct that variable, or unset it.")
        return

    balance = balances.get(endpoint.name, Balance())
    problem = probe(endpoint, PROBE_SECONDS, has_taken_spans=balance.delivered > 0 and not balance.refused)
    if endpoint.is_local and _NOBODY_LISTENS.search(problem):
        fault = "Start the backend (`docker compose up -d`), or name another with `otel-bridge install --endpoint URL`."
        yield StatusLine("Endpoint", f"{endpoint.name} is not reachable: {problem}", fault=fault)
    elif problem:
        fault = "Check the backend, or fix the settings with `otel-bridge install --endpoint URL --header NAME=VALUE`."
        yield StatusLine("Endpoint", f"{endpoint.name} takes no spans: {problem}", fault=fault)
    elif not balance.delivered and (balance.refused or balance.rejected):
        yield StatusLine("Endpoint", f"{endpoint.name} answers, but has taken none of the spans that it was sent")
    else:
        yield StatusLine("Endpoint", f"{endpoint.name} is reachable")

    used = settings_of_hooks(traced).endpoint.name
    if used != endpoint.name and (traced or installed_files(settings.state)):
        advice = "Run `otel-bridge install` to save this endpoint, since the worker ignores OTEL_* variables."
        yield StatusLine("Endpoint", f"but hooks send to {used}", advice=advice)


def _read_balances(settings: Settings) -> dict[str, Balance]:
    with closing(Outbox(settings.state, settings.endpoint.name)) as outbox:
        return outbox.balances() if settings.state.exists() else {}


def _span_lines(settings: Settings, balances: dict[str, Balance]) -> Iterator[StatusLine]:
    if not balances:
        yield StatusLine("Spans", "none yet")
    for name, balance in balances.items():
        if name:
            counts = f"{balance.delivered:,} delivered, {balance.waiting:,} waiting"
            text = f"{name}: {counts}, {balance.undeliverable:,} refused or dropped"
            advice = _how_to_flush(name, settings) if balance.waiting else ""
            yield StatusLine("Spans", text, fault=advice if balance.problem else "", advice=advice)
        if balance.waiting and balance.problem:
            yield StatusLine("Spans", f"the last attempt failed: {balance.problem}")
        for warning in describe_warnings(balance):
            yield StatusLine("Spans", warning)
        for index, loss in enumerate(describe_losses(balance)):
            if index < len(balance.refused):
                yield StatusLine("Spans", loss, fault="Fix the cause, then run `otel-bridge flush --retry-refused`.")
            else:
                # These spans are gone from the outbox, and stay counted.
                yield StatusLine("Spans", loss, advice="If rounds are missing, run `otel-bridge import --again`.")


def _archive_line(settings: Settings) -> StatusLine:
    """Describe the archive. Its troubles are no fault, since spans arrive without it."""
    if not settings.archive_days:
        return StatusLine("Archive", "off")
    with closing(ArchiveFile(settings.state)) as file:
        try:
            contents = ArchiveReader(file).contents() if file.path.exists() else None
        except ArchiveError as error:
            return StatusLine("Archive", str(error))
    if contents is None or not contents.traces:
        return StatusLine("Archive", "empty")

    held = f"{counted(contents.traces, 'trace')} of {counted(contents.sessions, 'session')}"
    first_day = clock(contents.oldest_ns, settings.zone).partition(" ")[0]
    size = f"{contents.size / MEGABYTE:,.1f} of {settings.archive_limits.megabytes:,g} MB"
    return StatusLine("Archive", f"{held} since {first_day}, {size}, kept for {settings.archive_days:g} days")


def _how_to_flush(destination: str, settings: Settings) -> str:
    if destination.startswith(HELD_PREFIX):
        return f"Correct that variable, then run `otel-bridge flush --from {destination}`."
    if destination == settings.endpoint.name:
        return "Run `otel-bridge flush`."
    return f"Run `otel-bridge flush`, or `otel-bridge flush --from {shlex.quote(destination)}` to send them elsewhere."
