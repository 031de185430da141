"""This module saves what an idle session needs to go on after a restart. Journals on users' disks hold it."""

from typing import Any

import msgspec

from otel_bridge.sources.codex.assembly.headers import Header
from otel_bridge.sources.codex.assembly.records import TokenUsage
from otel_bridge.sources.codex.assembly.session import CodexSession
from otel_bridge.sources.codex.assembly.state import LATEST_TURNS, EndedTurn
from otel_bridge.sources.codex.assembly.thread import Thread


class _SavedThread(msgspec.Struct):
    header: Header
    last_ns: int
    model: str
    cwd: str
    asks_a_person: bool
    total: TokenUsage | None
    recorded_usage: TokenUsage | None
    context_tokens: int | None
    scripts: list[list[Any]]
    ended_turns: list[tuple[int, int, str]]
    awaited_items: list[str]


class _SavedSession(msgspec.Struct):
    clock_ns: int
    turn: int | None
    last_round: str | None
    cache: list[Any] | None
    project: tuple[str, bool]
    turns: dict[str, str]
    launches: dict[str, list[list[Any]]]
    threads: list[_SavedThread]


def save_session(session: CodexSession) -> Any:
    """Return the state of a session in which no work is open, as JSON can hold it."""
    builder = session.state.builder
    saved = _SavedSession(
        clock_ns=session.clock_ns,
        turn=builder.turn,
        last_round=None if builder.last_round is None else builder.last_round.anchor.save(),
        cache=builder.cache.save(),
        project=builder.projects.save(),
        turns={turn_id: anchor.save() for turn_id, anchor in list(session.state.turns.items())[-LATEST_TURNS:]},
        launches=session.state.subagents.save(),
        threads=[_saved_thread(thread) for thread in session.threads.values()],
    )
    return msgspec.to_builtins(saved)


def restore_session(session: CodexSession, checkpoint: Any) -> None:
    """Give a new session the state that `save_session` returned. Raise ValueError if that is damaged."""
    saved = msgspec.convert(checkpoint, _SavedSession)
    builder = session.state.builder
    session.clock_ns = saved.clock_ns
    builder.turn = saved.turn
    if saved.last_round is not None:
        builder.last_round = builder.restore_anchor(saved.last_round).run
    builder.cache.restore(saved.cache)
    builder.projects.restore(saved.project)
    for turn_id, anchor in saved.turns.items():
        session.state.turns[turn_id] = builder.restore_anchor(anchor)
    session.state.subagents.restore(saved.launches, builder)

    for each in saved.threads:
        thread = session.thread(each.header)
        thread.last_ns = each.last_ns
        state = thread.state
        state.model = each.model
        state.cwd = each.cwd
        state.asks_a_person = each.asks_a_person
        state.total = each.total
        state.recorded_usage = each.recorded_usage
        state.context_tokens = each.context_tokens
        state.awaited_items = each.awaited_items
        state.scripts.restore(each.scripts, builder)
        for start_ns, end_ns, anchor in each.ended_turns:
            state.ended_turns.append(EndedTurn(start_ns, end_ns, builder.restore_anchor(anchor)))


def _saved_thread(thread: Thread) -> _SavedThread:
    state = thread.state
    return _SavedThread(
        header=state.header,
        last_ns=thread.last_ns,
        model=state.model,
        cwd=state.cwd,
        asks_a_person=state.asks_a_person,
        total=state.total,
        recorded_usage=state.recorded_usage,
        context_tokens=state.context_tokens,
        scripts=state.scripts.save(),
        ended_turns=[(start_ns, end_ns, anchor.save()) for start_ns, end_ns, anchor in state.ended_turns],
        awaited_items=state.awaited_items,
    )
