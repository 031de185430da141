"""These helpers give the real framework's recordings, registries that hold what it held then, and made-up events."""

import json
from dataclasses import make_dataclass
from uuid import UUID

from otel_bridge.assembly.assembler import Options, Output
from otel_bridge.entities import Subscriber
from otel_bridge.model.findings import Location
from otel_bridge.privacy.level import Level
from otel_bridge.sources.entity_events.assembly.assembler import EntityAssembler
from tests.support.event_logs import read_lines
from tests.support.places import RECORDINGS

FOLDER = RECORDINGS / "entity-events"
TRUTH = json.loads((FOLDER / "truth.json").read_text())
CASES = list(TRUTH)
EPOCH = 1_800_000_000


def log(case):
    return FOLDER / f"{case}.jsonl"


def events(case):
    return read_lines(log(case))


def assemble(records):
    out = Output()
    assembler = EntityAssembler(out, Options(Level.FULL))
    for line, record in enumerate(records, 1):
        assembler.feed(record, Location("log", line))
    assembler.close()
    return out


def event(id, type, ms, parent=None, **fields):
    """Make an event whose time is `ms` milliseconds after a fixed moment."""
    common = {"id": id, "type": type, "phase": "pending", "lineage_id": "L", "parent_id": parent}
    return common | {"timestamp": EPOCH * 1_000_000 + round(ms * 1000)} | fields


def entity(kind, ecs_id, lineage_id, **fields):
    fields = {"ecs_id": UUID(ecs_id), "lineage_id": lineage_id} | fields
    return make_dataclass(kind, list(fields))(**fields)


class Registries:
    """This answers as both of the framework's registries do."""

    def __init__(self, entities=(), signatures=None):
        self._entities = {each.ecs_id: each for each in entities}
        self._signatures = signatures or {}
        self.ecs_id_to_root_id = {ecs_id: ecs_id for ecs_id in self._entities}

    def get_stored_entity(self, root_id, ecs_id):
        return self._entities.get(ecs_id)

    def get_function_info(self, name):
        return {"signature": self._signatures[name]} if self._signatures.get(name) else None


def registries(case):
    """Return the registries of a recorded case, as keywords for the subscriber."""
    calls = TRUTH[case]["calls"]
    described = list(TRUTH[case]["inputs"])
    for call in calls:
        described += call["outputs"]

    held = []
    for each in described:
        fields = {"old_ids": each["old_ids"], **each["fields"]}
        held.append(entity(each["class"], each["ecs_id"], each["entity_lineage_id"], **fields))

    record_ids = {each["subject_id"] for each in events(case) if each["subject_type"] == "FunctionExecution"}
    for ecs_id in record_ids:
        error_message = calls[0]["returned"].get("error_message")
        held.append(entity("FunctionExecution", ecs_id, ecs_id, error_message=error_message))

    both = Registries(held, {call["function"]: call["signature"] for call in calls})
    return {"functions": both, "entities": both}


def recorded(case, folder):
    """Run a case through the subscriber, and return the path of the log that it wrote."""
    path = folder / f"{case}.jsonl"
    with Subscriber(record=path, **registries(case)) as subscriber:
        for each in events(case):
            subscriber.feed(each)
    return path
