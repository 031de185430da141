"""A store holds sessions in one of OpenCode's formats. This module reads a family from any of them."""

import heapq
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from itertools import repeat
from typing import NamedTuple, Protocol

from otel_bridge.assembly.assembler import Output
from otel_bridge.model.findings import Location
from otel_bridge.sources.opencode.assembly.conversation import Conversation
from otel_bridge.sources.opencode.assembly.family import Family
from otel_bridge.sources.opencode.assembly.records import Message, Session


class Store(Protocol):
    """Reads messages. It reports damaged records to `out`, and raises OSError if it cannot be read at all."""

    def snapshot(self) -> AbstractContextManager[object]:
        """Return the context within which `messages` may be called."""
        return nullcontext()

    def messages(self, session_id: str, out: Output, since_ms: int, settled: Container[str]) -> Iterator[Message]:
        """Yield a session's messages with their parts, the oldest first. Older and settled ones may be left out."""


class Member(NamedTuple):
    """Says where one session of a family is read from."""

    session: Session
    store: Store
    label: str  # as in messages


def families_of(members: Iterable[Member]) -> list[list[Member]]:
    """Group sessions into families, each parent before its children. A session whose parent is gone heads one."""
    children: dict[str, list[Member]] = defaultdict(list)
    in_order = sorted(members, key=lambda member: member.session.time.created)
    for member in in_order:
        children[member.session.parent_id].append(member)
    known = {member.session.id for member in in_order}

    families = []
    for head in in_order:
        if head.session.parent_id not in known:
            family = [head]
            for member in family:
                family += children.pop(member.session.id, ())
            families.append(family)
    return families


@contextmanager
def unsettled_messages(
    family: Family, members: Sequence[Member], out: Output
) -> Iterator[Iterator[tuple[Conversation, Message]]]:
    """Yield the messages that the family may have to be fed, in the order of their creation."""

    def messages_of(member: Member, conversation: Conversation) -> Iterator[tuple[Conversation, Message]]:
        inbox = conversation.inbox
        return zip(repeat(conversation), member.store.messages(member.session.id, out, inbox.since_ms, inbox.settled))

    with ExitStack() as stack:
        for store in dict.fromkeys(member.store for member in members):
            stack.enter_context(store.snapshot())
        streams = [messages_of(each, family.conversation(each.session, Location(each.label, 0))) for each in members]
        yield heapq.merge(*streams, key=lambda item: item[1].time.created)
